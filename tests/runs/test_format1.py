import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import qtorch
from qtorch.models.vqe import VariationalState

FOLDER = Path(__file__).parent / "format1"
INPUTS = {
    "qgnn": "graph.npz",
    "vqc_angle": "jets.csv",
    "vqc_amplitude": "features.h5",
    "qcnn": "images.h5",
    "cnn": "images.h5",
    "qsvm": "features.h5",
    "annni": "points.csv",
}
ENERGIES = {
    "vqe": lambda run: run.model().item(),
    "vqe_lmg": lambda run: run.model().item(),
    "adapt_vqe": lambda run: run.data.energy(run.model.levels[0].amplitudes(run.data)),
    "rl_vqe": lambda run: float(
        VariationalState(
            run.data, run.model.trial_state(), run.data.hamiltonian(), run.model.backend
        )().detach()
    ),
}


def assert_same_table(now, then):
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("model", "source"), INPUTS.items())
def test_an_earlier_run_gives_the_predictions_it_gave_then(model, source, tmp_path):
    qtorch.Run(FOLDER / model).predict(FOLDER / "inputs" / source, tmp_path / "now.csv")
    then = pd.read_csv(FOLDER / "expected" / f"{model}.csv")
    assert then.iloc[:, -1].std() > 0.01
    assert_same_table(pd.read_csv(tmp_path / "now.csv"), then)


def test_an_earlier_phase_study_scores_its_test_points_as_it_did():
    run = qtorch.Run(FOLDER / "agassi")
    then = run.table().filter(like="probability")
    assert_same_table(run.predict(run.table()[["chi", "sigma", "lambda"]]), then)


def test_an_earlier_tracker_finds_the_tracks_it_found_then(tmp_path):
    qtorch.Run(FOLDER / "tracking_full").predict(
        FOLDER / "inputs/event000000000-hits.csv.gz", tmp_path / "now.csv"
    )
    for now, then in (
        ("now.csv", "tracking_full.csv.gz"),
        ("now_parameters.csv", "tracking_full_parameters.csv"),
    ):
        assert_same_table(pd.read_csv(tmp_path / now), pd.read_csv(FOLDER / "expected" / then))


@pytest.mark.parametrize("solver", ENERGIES)
def test_an_earlier_solver_has_the_energy_it_had_then(solver):
    run = qtorch.Run(FOLDER / solver)
    assert ENERGIES[solver](run) == pytest.approx(run.metrics["energy"], abs=1e-8)


@pytest.mark.parametrize("model", ["dnn", "adapt_vqe"])
def test_an_earlier_stopped_run_ends_as_it_did_then(model, tmp_path, caplog):
    caplog.set_level("INFO")
    folder = shutil.copytree(FOLDER / "stopped" / model, tmp_path / "run")
    metrics = qtorch.train(f"resume={folder}").metrics
    assert "Resuming after step" in caplog.text
    then = json.loads((FOLDER / "expected" / f"stopped_{model}.json").read_text())
    names = ["val/loss", "test/auc"] if model == "dnn" else ["energy", "layers"]
    assert [metrics[name] for name in names] == pytest.approx([then[name] for name in names], abs=1e-5)


def test_an_earlier_stopped_run_keeps_its_features_split_weights_and_classes(tmp_path, monkeypatch, caplog):
    """The table has a truth code, a second weight, copies, negative weights, and QCD as the second class."""
    caplog.set_level("INFO")
    folder = shutil.copytree(FOLDER / "stopped" / "table", tmp_path / "run")
    monkeypatch.chdir(FOLDER / "inputs")
    with monkeypatch.context() as patch:  # It stops once more, after today's release has saved its config.
        patch.setattr("qtorch.runs.pipeline.save_checkpoint", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            qtorch.train(f"resume={folder}")
    run = qtorch.train(f"resume={folder}")
    assert "Resuming after step 8" in caplog.text
    assert run.data.features == ["eta", "mass", "pdg", "pt", "scaleWeight"]
    then = pd.read_csv(FOLDER / "expected" / "stopped_table.csv")
    pd.testing.assert_frame_equal(run.table()[list(then)], then, atol=1e-5)


def test_an_earlier_output_is_replaced_and_a_copy_is_kept(tmp_path):
    earlier = FOLDER / "expected" / "vqc_angle.csv"
    output, run = shutil.copy(earlier, tmp_path / "scores.csv"), qtorch.Run(FOLDER / "vqc_angle")
    jets = pd.read_csv(FOLDER / "inputs" / "jets.csv")
    for rows in (5, 4):
        run.predict(jets[:rows], output)
        assert len(pd.read_csv(output)) == rows
    (copy,) = set(tmp_path.iterdir()) - {output}
    assert copy.read_bytes() == earlier.read_bytes()

    moved = output.rename(tmp_path / "moved.csv")
    run.predict(jets[:4], moved)
    assert set(tmp_path.iterdir()) == {copy, moved}


@pytest.mark.parametrize(
    "text",
    [
        "row,label,prediction,score\n0,checked,1,0.1\n",
        "row,label\n0,1\n",
        "row,score,note\n0,0.1,good\n",
        "Dear",
    ],
)
def test_a_file_that_no_release_wrote_is_kept(text, tmp_path):
    (output := tmp_path / "scores.csv").write_text(text)
    with pytest.raises(ValueError, match="--overwrite"):
        qtorch.Run(FOLDER / "vqc_angle").predict(FOLDER / "inputs" / "jets.csv", output)
    assert output.read_text() == text


def test_earlier_runs_can_be_compared():
    comparison = qtorch.compare(FOLDER)
    assert len(comparison.table) == len(list(FOLDER.glob("*/metrics.json")))
    assert {"AUC", "Off the axes", "Tagging power", "Track efficiency", "Energy"} <= set(comparison.table)
    assert {"roc", "energy_error"} <= set(comparison.figures)
