import subprocess
import sys
from pathlib import Path

import pytest

from qtorch.cli.main import main

TRAIN_SCRIPT = Path(__file__).parents[2] / "train.py"
QUICK = ["data.simulated_events=3", "trainer.max_steps=3"]


@pytest.fixture
def qtorch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["qtorch", *map(str, arguments)])
        main()

    return run


def test_the_script_trains_and_the_command_predicts(qtorch, graph_folder, tmp_path):
    command = [sys.executable, TRAIN_SCRIPT, "model=qgnn", *QUICK]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "GENERATED" in finished.stdout
    assert "3/3" in finished.stderr
    (run,) = tmp_path.glob("runs/qgnn/*")
    qtorch("predict", run, graph_folder, "--output", "scores.csv")
    assert (tmp_path / "scores.csv").read_text().startswith("file,edge,")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("data.path=nowhere", "nowhere does not exist"),
        ("data.test_fraction=2", "test_fraction"),
        ("model.network.rounds=0", "rounds must be"),
        ("model.network.block.ansatz._target_=qtorch.nn.TNT", "qtorch.nn.TNT"),
        ("optimizer.lr=-1", "learning rate"),
        ("optimizer.lr=fast", "Adam"),
        ("model=qgn", "Could not find 'model/qgn'"),
        ("data.pth=somewhere", "Could not override 'data.pth'"),
        (f"hydra.run.dir='{TRAIN_SCRIPT}/run'", "Not a directory"),
        ("seed=abc", "seed must be"),
        ("trainer.max_steps=-1", "trainer.max_steps"),
        ("trainer.accelerator=abacus", "abacus"),
    ],
)
def test_a_mistake_exits_with_one_short_message(qtorch, override, cause):
    with pytest.raises(SystemExit, match=cause) as stop:
        qtorch("train", *QUICK, override, "hydra/job_logging=none")
    assert len(stop.value.code) < 400


def test_predict_names_a_missing_run(qtorch, graph_folder):
    with pytest.raises(SystemExit, match="no trained model at nowhere"):
        qtorch("predict", "nowhere", graph_folder, "--output", "scores.csv")
