import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import qtorch
from qtorch.data.toys import toy_dileptons
from qtorch.tasks import Outcome

EVENTS = pd.DataFrame(toy_dileptons(2000))
FILES = ("data.background=background.csv", "data.signal=signal.csv")


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains briefly in a folder with the files of `EVENTS`, and draws only on request."""
    monkeypatch.chdir(tmp_path)
    EVENTS.to_csv("events.csv", index=False)
    for label, name in enumerate(["background.csv", "signal.csv"]):
        EVENTS[EVENTS.signal == label].drop(columns="signal").to_csv(name, index=False)

    def run(*overrides, folder="run", draws=False):
        with monkeypatch.context() as patch:
            if not draws:
                patch.setattr(Outcome, "sections", lambda _: [])
            short = ("trainer.enable_progress_bar=false", "report.pdf=false", "trainer.max_steps=50")
            return qtorch.train(*short, *overrides, folder=folder)

    return run


@pytest.mark.parametrize("model", ["qae", "one_class_qsvm", "ae"])
def test_the_signal_is_found_and_has_no_part_in_the_model(train, model):
    both, blind = train(f"model={model}", *FILES), train(f"model={model}", FILES[0], folder="blind")
    torch.testing.assert_close(both.model.state_dict(), blind.model.state_dict(), rtol=0, atol=0)
    assert "test/auc" not in blind.metrics
    assert blind.metrics["val/cut"] == both.metrics["val/cut"]

    tested, metrics = both.table(), both.metrics
    assert metrics["test/auc"] == pytest.approx(roc_auc_score(tested.label, tested.score))
    assert min(metrics["test/auc"], metrics["baseline/isolation_forest_auc"]) > 0.9
    signal = tested.score[tested.label == 1]
    assert metrics["test/signal_efficiency"] == pytest.approx((signal > metrics["val/cut"]).mean())
    np.testing.assert_allclose(qtorch.Run("blind").predict("signal.csv").score, signal, rtol=1e-4)


def test_weighted_signals_with_a_cut_and_folds_are_reported_and_compared(train):
    samples = (
        "{qcd:{files:background.csv,yield:1e6},"
        "soft:{files:signal.csv,cut:'MET<200'},hard:{files:signal.csv,cut:'MET>=200'}}"
    )
    settings = ("data.weight=b1pt", "data.cut=lep1pt>30", "data.spectators=[MET]", "data.folds=2")
    run = train("model=qae", f"+data.samples={samples}", *settings, draws=True)
    tested = run.table()
    assert len(tested) == (EVENTS.lep1pt > 30).sum()
    rows = tested[tested.label != "soft"]
    expected = roc_auc_score(rows.is_signal, rows.score, sample_weight=rows.weight)
    assert run.metrics["test/auc_hard"] == pytest.approx(expected)
    figures = re.findall(r'base64,[^"]+" alt="([^"]+)"', run.report.read_text(encoding="utf-8"))
    assert {"Scores", "Significance improvement", "Spectator MET", "Circuit"} <= set(figures)
    scored = run.predict("events.csv")
    assert scored.score.notna().equals(EVENTS.lep1pt > 30)
    comparison = qtorch.compare(run)
    assert "roc" in comparison.figures
    assert "Largest significance improvement" in comparison.table
    name = "test/significance_improvement"
    error = comparison.numbers[f"{name}_bootstrap"].item()
    assert error == pytest.approx(run.metrics[f"{name}_error"], rel=0.3)


@pytest.mark.parametrize("model", ["qae", "one_class_qsvm"])
def test_a_robust_fit_is_pulled_less_towards_anomalies_among_its_training_events(train, model):
    aucs = []
    for robust in ("false", "true"):
        settings = ("data.path=events.csv", "data.exclude=[signal]", f"model.robust={robust}")
        run = train(f"model={model}", *settings, folder=robust)
        aucs.append(roc_auc_score(EVENTS.signal, run.predict("events.csv").score))
    assert aucs[1] > aucs[0] + 0.01


def test_a_label_that_is_not_named_does_not_become_a_feature(train):
    with pytest.raises(ValueError, match=r"data\.label=signal"):
        train("model=qae", "data.path=events.csv")


def test_clouds_need_no_files(train):
    run = train("model=one_class_qsvm", "data=particles", "data.train_size=200", "data.test_size=300")
    assert run.metrics["test/auc"] > 0.55
    assert run.data.generated
