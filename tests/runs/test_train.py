import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

from qtorch.cli.checkpoint import load_run
from qtorch.data import TrackMLData
from qtorch.nn import MPS, QuantumLayer
from tests.running import train

QUICK = ("data.simulated_events=3", "trainer.max_steps=3")


def test_the_run_folder(simulation_run):
    names = {file.name for file in simulation_run.iterdir()}
    assert names == {
        "config.yaml",
        "figures",
        "model.ckpt",
        "metrics.json",
        "predictions.csv",
        "report.html",
        "run.json",
        "test_tracks.csv",
        "logs",
    }
    config = OmegaConf.load(simulation_run / "config.yaml")
    assert config.model.network.block.backend == config.backend
    assert json.loads((simulation_run / "run.json").read_text())["generated"]
    assert "val/loss" in pd.read_csv(simulation_run / "logs" / "metrics.csv")
    assert any(isinstance(module, QuantumLayer) for module in load_run(simulation_run)[0].modules())


def test_the_metrics_follow_from_the_predictions(simulation_run):
    metrics = json.loads((simulation_run / "metrics.json").read_text())
    table = pd.read_csv(simulation_run / "predictions.csv")
    true = table.label == 1
    auc = (table.score.rank()[true].mean() - (true.sum() + 1) / 2) / (~true).sum()
    assert metrics["test/auc"] == pytest.approx(auc, abs=1e-6)
    assert metrics["test/accuracy"] == pytest.approx((table.prediction == table.label).mean())
    assert metrics["test/auc"] > 0.999 > metrics["baseline/z0_auc"] > 0.9


def test_the_report_is_self_contained_and_names_the_simulation(simulation_run):
    page = (simulation_run / "report.html").read_text(encoding="utf-8")
    figures = re.findall(r'<img src="data:image/png;base64,[^"]+" alt="([^"]+)"', page)
    assert figures == [
        "Learning curves",
        "ROC curve",
        "Confusion matrix",
        "Tracks",
        "Event display",
        "Circuit",
    ]
    assert "GENERATED" in page
    assert "://" not in page


def test_it_learns_the_real_graphs(real_data, tmp_path, no_figures):
    metrics = train(f"data.path='{real_data}/trackml/graphs'", "trainer.max_steps=250", folder=tmp_path)
    assert metrics["test/accuracy"] >= 0.997
    assert metrics["test/auc"] >= 0.9995


def test_the_seed_decides_the_numbers(tmp_path, no_figures):
    first, again, other = (
        train(*QUICK, f"seed={seed}", folder=tmp_path / str(index)) for index, seed in enumerate((0, 0, 1))
    )
    assert first == again != other


def test_the_twin_has_the_same_size_and_no_circuit(simulation_run, tmp_path):
    quantum = json.loads((simulation_run / "metrics.json").read_text())
    twin = train(*QUICK, "model=gnn", folder=tmp_path)
    assert twin["parameters"] == pytest.approx(quantum["parameters"], rel=0.01)
    assert "Circuit" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_part_is_swapped_by_config(tmp_path, no_figures):
    swaps = ("model.network.block.ansatz._target_=qtorch.nn.MPS", "model.network.block.wires=3")
    train(*QUICK, *swaps, "+trainer.precision=64", folder=tmp_path)
    block = load_run(tmp_path)[0].network.edge_encoder
    assert isinstance(block.ansatz, MPS)
    assert block.circuits.weights.shape == (8, 5)


class FewerFeatures(TrackMLData):
    def features(self, graph):
        features = super().features(graph)
        return features._replace(edge_features=features.edge_features[:, :2])


def test_the_network_follows_the_features_of_a_subclass(tmp_path, events):
    train(*QUICK, "model=gnn", f"data._target_={__name__}.FewerFeatures", folder=tmp_path)
    model, data = load_run(tmp_path, trust=True)
    assert model.network.widths == {"edge_features": 2, "pair_features": 5}
    assert model(data.features(events[0])).shape == events[0].labels.shape


def test_file_names_stay_text(graph_folder, events, tmp_path):
    name = "=1+1,<img src=x>$_$.npz"
    (tmp_path / "test").mkdir()
    shutil.copy(graph_folder / "event0_g000.npz", tmp_path / "test" / name)
    train(*QUICK, "model=gnn", f"data.test_path='{tmp_path}/test'", folder=tmp_path)
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert set(table.file) == {f"'{name}"}
    np.testing.assert_array_equal(table.label, events[0].labels)
    assert "=1+1,&lt;img src=x&gt;$_$.npz" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_finished_run_is_not_overwritten(simulation_run):
    before = {file: file.read_bytes() for file in simulation_run.rglob("*.*")}
    with pytest.raises(FileExistsError, match="already holds a run"):
        train(*QUICK, folder=simulation_run)
    assert {file: file.read_bytes() for file in simulation_run.rglob("*.*")} == before


@pytest.mark.parametrize("model", ["gnn", "qgnn"])
@pytest.mark.parametrize("rate", [1e4, 1e30])
def test_a_diverged_run_fails_and_leaves_nothing(tmp_path, model, rate):
    with pytest.raises(FloatingPointError, match="diverged"):
        train(*QUICK, f"model={model}", f"optimizer.lr={rate}", "trainer.max_steps=8", folder=tmp_path)
    assert not list(tmp_path.iterdir())
