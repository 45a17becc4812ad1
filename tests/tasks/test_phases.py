import numpy as np
import pandas as pd
import pytest

from qtorch.runs import results
from tests.running import predict, train

ANNNI = ("model=qcnn", "data=annni", "data.spins=6", "data.grid=8", "data.cache=false", "model.members=2")
AGASSI = ("data=agassi", "data.grid=11", "data.times=40", "trainer.max_steps=300")


@pytest.fixture
def titles(monkeypatch):
    """The titles of the report's figures, which are built but not rendered."""
    found = []
    monkeypatch.setattr(
        results, "render_page", lambda sections, **_: found.extend(each.title for each in sections) or ""
    )
    return found


def assert_couplings_give_the_runs_scores(run, names):
    expected = pd.read_csv(run / "predictions.csv")[::7]
    expected[names].to_csv(run.parent / "couplings.csv", index=False)
    predict(run, run.parent / "couplings.csv", run.parent / "scores.csv")
    found = pd.read_csv(run.parent / "scores.csv")
    assert "label" not in found
    np.testing.assert_allclose(
        found.filter(like="probability"), expected.filter(like="probability"), atol=5e-3
    )


def test_a_qcnn_draws_the_annni_diagram_from_its_axes(tmp_path, titles):
    metrics = train(*ANNNI, "trainer.max_steps=80", folder=tmp_path / "run")
    assert metrics["test/accuracy_off_axes"] > 0.88
    assert 0.99 < metrics["vqe/fidelity_mean"] <= 1
    assert titles[:2] == ["Phase diagram", "Ground states"]
    assert not [name for name in metrics if name.startswith("overtraining/")]
    assert_couplings_give_the_runs_scores(tmp_path / "run", ["kappa", "h"])


@pytest.mark.parametrize(("model", "evolution"), [("cnn", "trotter"), ("dnn", "exact")])
def test_both_networks_learn_the_agassi_phases(tmp_path, titles, model, evolution):
    metrics = train(f"model={model}", *AGASSI, f"data.evolution={evolution}", folder=tmp_path / "run")
    assert metrics["test/accuracy"] > 0.8
    assert titles[0] == "Phases along cuts"
    cuts = pd.read_csv(tmp_path / "run" / "cuts.csv")
    assert (cuts.filter(like="probability").to_numpy().argmax(1) == cuts.label).mean() > 0.7
    assert_couplings_give_the_runs_scores(tmp_path / "run", ["lambda", "chi", "sigma"])


def test_two_sweeps_come_near_the_ground_state(tmp_path, titles):
    metrics = train("model=vqe", "system=annni", "system.spins=6", "system.sweeps=2", folder=tmp_path / "run")
    assert (metrics["parameters"], metrics["energy_exact"]) == pytest.approx((34, -4.527165444))
    assert metrics["energy"] == pytest.approx(metrics["energy_exact"], abs=1e-3)


def test_the_likelihood_needs_outcomes_that_are_classes(tmp_path):
    with pytest.raises(Exception, match="readout=direct"):
        train(*ANNNI, "data.states=exact", "readout=expectation", folder=tmp_path / "run")
