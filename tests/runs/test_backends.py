"""Training and predicting on other backends, by config alone."""

import json
import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from qtorch.cli.checkpoint import load_run
from qtorch.runs import results
from qtorch.training import callbacks
from tests.running import predict, train


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(results, "render_page", lambda **_: "")


@pytest.fixture(scope="module")
def tiny_graphs(tmp_path_factory, events, write_graph):
    """Three events of one true and one false edge each."""
    folder = tmp_path_factory.mktemp("tiny")
    for number, event in enumerate(events[:3]):
        chosen = [np.argmax(event.labels), np.argmin(event.labels)]
        hits, edges = np.unique(event.edges[:, chosen], return_inverse=True)
        graph = replace(event, hits=event.hits[hits], edges=edges.reshape(2, 2), labels=event.labels[chosen])
        write_graph(folder / f"event{number}_g000.npz", graph)
    return folder


@pytest.mark.parametrize(("backend", "tolerance"), [("lightning_qubit", 1e-4), ("ibm_fake", 0.1)])
def test_the_graph_network_trains_as_it_does_natively(tiny_graphs, tmp_path, backend, tolerance):
    small = ["model.network.rounds=1", "model.network.block.circuits=2", "trainer.max_steps=2"]
    losses = [
        train(f"data.path={tiny_graphs}", f"backend={name}", *small, folder=tmp_path / name)["val/loss"]
        for name in ("native", backend)
    ]
    assert losses[1] == pytest.approx(losses[0], abs=tolerance)


@pytest.fixture
def table_run(tmp_path):
    features = np.random.default_rng(0).normal(size=(200, 2))
    table = pd.DataFrame({"a": features[:, 0], "b": features[:, 1], "y": (features.sum(1) > 0).astype(int)})
    table.to_csv(tmp_path / "all.csv", index=False)
    table[["a", "b"]][:20].to_csv(tmp_path / "new.csv", index=False)
    data = ["data=table", f"data.path={tmp_path / 'all.csv'}", "data.label=y"]
    train("model=vqc_angle", "model.layers=1", *data, "trainer.max_steps=100", folder=tmp_path / "run")
    return tmp_path / "run"


def test_one_checkpoint_predicts_on_every_backend(table_run, tmp_path):
    def scores(*overrides):
        predict(table_run, tmp_path / "new.csv", tmp_path / "out.csv", overrides=overrides)
        return pd.read_csv(tmp_path / "out.csv").score.to_numpy()

    exact = scores()
    assert exact.std() > 0.1
    for name in ("default_qubit", "lightning_qubit"):
        np.testing.assert_allclose(scores(f"backend={name}"), exact, atol=1e-5)
    for overrides in (
        ["backend.shots=4000"],
        ["backend=noisy"],
        ["backend=calibrated"],
        ["backend=ibm_fake"],
    ):
        assert 0 < np.abs(scores(*overrides) - exact).mean() < 0.1
    assert json.loads((table_run / "metrics.json").read_text())["test/auc"] > 0.9


@pytest.mark.parametrize(
    "saved",
    [
        {"_target_": "qtorch.backends.IBMBackend"},
        {"_target_": "qtorch.backends.PennyLaneBackend", "name": "a.cloud"},
    ],
)
def test_a_saved_backend_that_may_cost_money_must_be_asked_for(table_run, saved):
    checkpoint = torch.load(table_run / "model.ckpt", weights_only=True)
    checkpoint["config"]["backend"] = saved
    torch.save(checkpoint, table_run / "model.ckpt")
    with pytest.raises(ValueError, match="may cost money"):
        load_run(table_run)
    assert load_run(table_run, overrides=["backend=native"])[0].training is False


def test_choosing_a_backend_does_not_excuse_one_inside_the_model(table_run):
    checkpoint = torch.load(table_run / "model.ckpt", weights_only=True)
    checkpoint["config"]["model"]["network"]["_args_"] = [{"_target_": "qtorch.backends.IBMBackend"}]
    torch.save(checkpoint, table_run / "model.ckpt")
    with pytest.raises(ValueError, match="may cost money"):
        load_run(table_run, overrides=["backend=native"])


@pytest.mark.parametrize(("steps", "message"), [(1002, "about 1:06:40"), (5, "")])
def test_a_slow_run_says_how_long_it_will_take(steps, message, monkeypatch, caplog):
    monkeypatch.setattr(callbacks, "time", SimpleNamespace(perf_counter=iter([100, 104, 108]).__next__))
    estimate = callbacks.RunTimeEstimate()
    with caplog.at_level(logging.INFO):
        for step in (1, 2, 3):
            estimate.on_train_batch_end(SimpleNamespace(global_step=step, estimated_stepping_batches=steps))
    assert [message in each for each in caplog.messages] == [True] * bool(message)


@pytest.mark.parametrize("backend", ["backend.shots=2000", "backend=noisy"])
def test_the_svm_runs_without_state_vectors(tmp_path, backend):
    data = ["data=digits", "data.classes=[0,1]", "data.train_size=30", "data.validation_size=20"]
    assert train("model=qsvm", "model.wires=3", *data, backend, folder=tmp_path)["test/auc"] > 0.95


def test_overfitting_is_not_divergence(tmp_path):
    overrides = ["model=vqc_amplitude", "data=digits", "data.train_size=50", "optimizer=lbfgs"]
    assert train(*overrides, folder=tmp_path)["test/accuracy"] > 0.5
