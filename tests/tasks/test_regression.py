import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qtorch
from qtorch.data import PartonData
from qtorch.report.plots import learning_curves
from tests.running import train

ROWS = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (400, 2)), columns=["a", "b"])
ROWS = ROWS.assign(event=range(400), mass=91_000 + 5 * ROWS.a * ROWS.b, angle=np.sin(2 * ROWS.a))


def test_a_circuit_learns_two_targets_in_their_units(tmp_path):
    settings = ("model=vqr", "data.target=[mass,angle]", "data.cut='a > -0.9'", "trainer.max_steps=150")
    metrics = train(*settings, "report.pdf=false", data=ROWS, folder=tmp_path)
    assert metrics["test/r2"] > 0.95 > 0.6 > metrics["baseline/linear_r2"]
    run = qtorch.Run(tmp_path)
    tested, new = run.table(), run.predict(ROWS[["event", "b", "a"]])
    assert list(new) == ["row", "event", "prediction_mass", "prediction_angle", "passes_cut"]
    assert (new.prediction_mass.isna() == (ROWS.a <= -0.9)).all()
    np.testing.assert_allclose(new.prediction_mass[tested.row], tested.prediction_mass, atol=1e-4, rtol=0)
    assert (tested.prediction_mass - tested.target_mass).mean() == pytest.approx(metrics["test/bias/mass"])
    assert run.table("resolution.csv").groupby("target").rows.sum().tolist() == [len(tested)] * 2
    assert len(run.predict(ROWS[:0])) == 0
    assert "Bias and resolution" in run.report.read_text()
    assert qtorch.compare(run).numbers["test/r2_bootstrap"][0] == pytest.approx(metrics["test/r2_error"])


def test_a_fit_of_all_rows_draws_no_validation_curve(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "qtorch.tasks.regression.learning_curves", lambda rows: drawn.extend(rows) or learning_curves(rows)
    )
    monkeypatch.setattr("qtorch.tasks.regression.regression_sections", lambda *_: [])
    settings = ("model=dnn_regressor", "data.target=b", "data.holdout=false", "trainer.max_steps=2")
    train(*settings, data=ROWS[["a", "b"]], folder=tmp_path)
    assert "train/loss" in drawn[0]
    assert "val/loss" not in drawn[0]


def test_errors_and_weights_decide_whom_the_fit_follows(tmp_path, no_figures):
    is_good = ROWS.event % 2 == 0
    rows = ROWS[["a"]].assign(
        y=np.where(is_good, 1.0, 3.0), error=np.where(is_good, 1.0, 2.0), w=2.0 - is_good
    )
    settings = ("data.target=y", "data.target_error=error", "data.weight=w", "data.holdout=false")
    metrics = train(
        "model=dnn_regressor",
        "model.hidden=[]",
        "optimizer=bfgs",
        "trainer.max_steps=1",
        *settings,
        data=rows,
        folder=tmp_path,
    )
    assert qtorch.Run(tmp_path).table().prediction.mean() == pytest.approx(
        (1 + 3 * 2 / 4) / (1 + 2 / 4), abs=0.01
    )
    assert metrics["fit/chi2"] == pytest.approx(metrics["baseline/linear_chi2"], rel=1e-5)
    assert not [name for name in metrics if name.startswith("test/")]


def test_folds_predict_every_generated_row_once(tmp_path, no_figures):
    train(
        "model=dnn_regressor", "data.folds=2", "data.train_size=100", "trainer.max_steps=5", folder=tmp_path
    )
    run = qtorch.Run(tmp_path)
    tested = run.table()
    assert (tested.row.tolist(), run.data.generated) == (list(range(10_000)), True)
    np.testing.assert_allclose(
        run.predict(qtorch.data.toys.toy_showers()).prediction, tested.prediction, atol=1e-3
    )


def test_the_parton_fit_runs_without_a_file(tmp_path, no_figures):
    metrics = train("experiment=qpdf", "trainer.max_steps=8", folder=tmp_path)
    assert metrics["parameters"] == metrics["parameters_in_circuits"] == 112
    assert metrics["fit/chi2"] < metrics["baseline/linear_chi2"] / 10
    with pytest.raises(ValueError, match=r"outside \(0, 1\]"):
        qtorch.Run(tmp_path).predict(pd.DataFrame({"x": [0.5, 2.0]}))


@pytest.mark.skipif("QTORCH_TEST_DATA" not in os.environ, reason="needs the real files")
def test_qibos_file_is_read_by_position():
    path = Path(os.environ["QTORCH_TEST_DATA"], "pdf", "8flavours.dat")
    data = PartonData(path=path, target="u")
    data.setup()
    np.testing.assert_array_equal(data.training.targets[:, 0], np.loadtxt(path)[:, 11])
    np.testing.assert_array_equal(data.training.target_errors[:, 0], np.loadtxt(path)[:, 12])
