import re
import subprocess
import sys
from pathlib import Path

import pytest

from qtorch.cli.main import main
from qtorch.runs.overrides import as_typed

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


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("data.path=nowhere", "nowhere does not exist"),
        ("data.test_fraction=2", "test_fraction"),
        ("model.network.rounds=0", "rounds must be"),
        ("model.network.block.ansatz._target_=qtorch.nn.TNT", "qtorch.nn.TNT"),
        ("optimizer.lr=-1", "learning rate"),
        ("optimizer.lr=fast", "optimizer.lr must be a number"),
        ("model=qgn", "Did you mean qgnn?"),
        ("modle=gnn", "Did you mean model?"),
        ("data.pth=somewhere", "Did you mean data.path?"),
        ("lr=0.1", "Did you mean optimizer.lr?"),
        ("model.hidden=3", "Did you mean model.network.hidden?"),
        ("ansatz=mps", "has no ansatz"),
        ("qgnn", "NAME=VALUE"),
        ("--multrun", "Did you mean --multirun?"),
        ("--seed", "seed=VALUE"),
        ("seed=0,1", "Add -m"),
        ("data.simulation_seed=-1", "simulation_seed must be at least 0"),
        ("trainer.enable_progress_bar=no", "must be true or false"),
        ("trainer.max_epochs=0", "must not be 0"),
        ("model.network.block.wires=1000000000", "the limit is 10,000"),
        ("model.network.hidden=100000000000", "a quarter of the memory"),
        ("model.network._target_=no_such_module.Net", "Run in its folder"),
        ("backend=pennylane", "backend.name needs a value"),
        (f"hydra.run.dir='{TRAIN_SCRIPT}/run'", "Not a directory"),
        ("seed=abc", "seed must be"),
        ("trainer.max_steps=-1", "trainer.max_steps"),
        ("trainer.accelerator=abacus", "abacus"),
    ],
)
def test_a_mistake_exits_with_one_short_message(qtorch, override, cause, capsys):
    with pytest.raises(SystemExit, match=re.escape(cause)) as stop:
        qtorch("train", *QUICK, override, "hydra/job_logging=none")
    assert len(stop.value.code) < 400
    assert "Error" not in capsys.readouterr().err


def test_a_sweep_names_each_failure_once(qtorch):
    with pytest.raises(SystemExit) as stop:
        qtorch("train", "model.network.rounds=a,b", "-m", "seed=0,1", "hydra/hydra_logging=none")
    assert [line[-9:] for line in stop.value.code.splitlines()] == [" not 'a'.", " not 'b'."]
    assert "In run #2, #3: model.network.rounds must be a whole number" in stop.value.code


def test_a_missing_extra_is_named(qtorch, monkeypatch):
    for name in ("_TENSORBOARD_AVAILABLE", "_TENSORBOARDX_AVAILABLE"):
        monkeypatch.setattr(f"lightning.fabric.loggers.tensorboard.{name}", False)
    with pytest.raises(SystemExit, match=r"qtorch-hep\[tensorboard\]"):
        qtorch("train", *QUICK, "logger=tensorboard", "hydra/job_logging=none")


def test_simulate_writes_events(qtorch, tmp_path):
    qtorch("simulate", "events", "--events", 1, "--collisions", 2)
    assert len(list(tmp_path.glob("events/event*.csv"))) == 3


def test_a_mistyped_command_suggests_the_nearest(qtorch):
    with pytest.raises(SystemExit, match="Did you mean train"):
        qtorch("trian")


@pytest.mark.parametrize("name", ["jets (2).csv", "données.csv", "a,b.csv", "it's", "back\\", "007", "1e3"])
def test_a_path_needs_no_quotes_for_hydra(name, tmp_path, monkeypatch, configure):
    monkeypatch.chdir(tmp_path)
    Path(name).touch()
    assert configure(as_typed(f"data.path={name}")).data.path == name


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("data.features=[Jet_pt[0], max(a,b),tau2/tau1,'η']", ["Jet_pt[0]", "max(a,b)", "tau2/tau1", "η"]),
        ("data.cut=(MET > 20) & (nJet == 1)", "(MET > 20) & (nJet == 1)"),
        ("data.weight=prod(w)", "prod(w)"),
        ("data.label=1.10", "1.10"),
    ],
)
def test_expressions_and_names_need_no_quotes_for_hydra(override, value, configure):
    config = configure("model=dnn", "data=table", as_typed(override))
    assert config.data[override.partition("=")[0].removeprefix("data.")] == value


def test_help_lists_the_choices_and_loads_no_heavy_library(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text("depth: 77")
    script = (
        "import sys; from qtorch.cli.main import main; main(); "
        "assert not {'torch', 'numpy', 'pandas', 'matplotlib'} & set(sys.modules); "
        "import qtorch.runs.training; assert 'torch' not in sys.modules"  # A run is claimed first.
    )
    command = [sys.executable, "-c", script, "train", "--help", "--config-dir", tmp_path, "model=mine"]
    text = subprocess.run(command, capture_output=True, text=True, check=True, cwd=TRAIN_SCRIPT.parent).stdout
    assert all(word in text for word in ("vqc_angle", "ibm_fake", "pileup_images", "mine", "depth: 77"))


def test_help_gives_each_setting_the_comment_of_its_file(qtorch, capsys, monkeypatch):
    Path("model").mkdir()
    Path("model/mine.yaml").write_text(
        "# My model.\nmark: 'a # b'\n# In metres,\ndepth: 77  # at most.\nparts:  # Two.\n  - 1\n  - 2\n"
    )
    monkeypatch.setenv("COLUMNS", "200")
    qtorch("train", "--help", "--config-dir", ".", "model=mine", "data=table")
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    expected = {
        "model=mine: My model.",
        "mark: 'a # b'",
        "depth: 77  # In metres, at most.",
        "parts:  # Two.",
    }
    assert expected <= set(lines)
    assert any(line.startswith("split_seed: 0  # ") for line in lines)  # From a file that another includes.


def test_the_command_predicts(qtorch, simulation_run, graph_folder):
    qtorch("predict", simulation_run, graph_folder, "--output", "scores.csv")
    assert Path("scores.csv").read_text().startswith("file,edge,")


def test_predict_names_a_missing_run(qtorch, graph_folder):
    with pytest.raises(SystemExit, match=r"no trained model at .*nowhere"):
        qtorch("predict", "nowhere", graph_folder, "--output", "scores.csv")
