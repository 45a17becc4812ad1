import errno
import math
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import yaml

from qtorch.models.stepwise import StepwiseModule
from qtorch.runs import pipeline, run_folder
from qtorch.training import checkpointing
from qtorch.training.fit import FitOptions, fit_stepwise
from tests.training.shared import CIRCUIT, DENSE, GRAPHS, SHORT, assert_same_run, contents

TINY = ("data.batch_size=2", "data.validation_size=3", "data.test_size=3", "model.train_scales=false")
FILES = {"config.yaml", "model.ckpt", "metrics.json", "predictions.csv", "report.html", "run.json", "logs"}


def search(name):
    return (*CIRCUIT, f"optimizer={name}", "optimizer.evaluations=12", "trainer.max_steps=4"), [2]


CASES = {
    # Within an epoch, at its end, at a validation, and before the last step.
    "dropout": (SHORT, [2, 4, 10, 13]),
    "epochs": (
        (*DENSE, "trainer.max_epochs=4", "+trainer.accumulate_grad_batches=2", "optimizer=sgd"),
        [3, 6],
    ),
    "shots": ((*CIRCUIT, "backend.shots=50", "trainer.max_steps=5"), [3]),
    "device shots": (
        (*CIRCUIT, *TINY, "backend=default_qubit", "backend.shots=50", "trainer.max_steps=2"),
        [1],
    ),
    "qng": ((*CIRCUIT, "optimizer=qng", "trainer.max_steps=11"), [6]),
    "spsa": ((*CIRCUIT, "optimizer=spsa", "trainer.max_steps=5"), [3]),
    "lbfgs": ((*CIRCUIT, "optimizer=lbfgs", "trainer.max_steps=4"), [2]),
    "linear maps": ((*CIRCUIT, "ablation=linear", "trainer.max_steps=5"), [3]),
    "regressor": (("model=vqr", "data.train_size=300", "trainer.max_steps=30"), [27]),
    "bfgs": (("experiment=qpdf", "optimizer.max_iter=3", "trainer.max_steps=4"), [2]),
    "generator": (("model=qgan", "data.train_size=300", "trainer.max_steps=6"), [3]),
    "graphs": (GRAPHS, [3, 5]),
    "vqe": (("model=vqe", "system=lmg"), [2]),
    "vqe shots": (("model=vqe", "backend.shots=100", "trainer.max_steps=12"), [5]),
    "adapt": (("model=adapt_vqe", "model.max_layers=6"), [2, 6]),
    "agent": (("model=rl_vqe", "model.episodes=60", "model.max_gates=3", "model.agent.batch_size=4"), [1]),
    **{name: search(name) for name in ("cobyla", "powell", "nelder_mead", "cma")},
}


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_equals_an_uninterrupted_one(qtorch, stopped, caplog, case):
    arguments, (first, *later) = CASES[case]
    qtorch(*arguments, "hydra.run.dir=whole")
    stopped(first, *arguments, "hydra.run.dir=run")
    for step in later:
        stopped(step, "resume=run")
    qtorch("resume=run")
    assert f"Resuming after step {[first, *later][-1]}." in caplog.text
    assert_same_run("run", "whole")
    assert {path.name for path in Path().iterdir()} == {"run", "whole"}


@pytest.mark.parametrize(
    "stage",
    ["pipeline._prepare", "pipeline.save_checkpoint", "pipeline.write_results", "results.render_page"],
)
def test_a_stop_before_or_after_training(qtorch, monkeypatch, stage):
    qtorch(*SHORT, "hydra.run.dir=whole")
    with monkeypatch.context() as patch:
        patch.setattr(f"qtorch.runs.{stage}", lambda *_, **__: signal.raise_signal(signal.SIGINT))
        with pytest.raises(SystemExit, match="Interrupted"):
            qtorch(*SHORT, "hydra.run.dir=run")
    Path("run", f".model.ckpt.{'a' * 32}").write_text("half")
    qtorch("resume=run")
    assert_same_run("run", "whole")


def test_kill_9(qtorch):
    arguments = (*DENSE, "trainer.max_steps=300", "trainer.enable_progress_bar=false")
    script = "from qtorch.cli import main; from qtorch.training import checkpointing; "
    script += "checkpointing.SAVE_SECONDS = 0.02; main.train_command()"
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path}; {script}"]
    with subprocess.Popen([*command, *arguments, "threads=1", "hydra.run.dir=run"]) as process:
        while not Path("run/progress.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(SystemExit, match="another process is training"):
                qtorch("resume=run")
        finally:
            process.kill()
    assert not Path("run/model.ckpt").exists()
    with pytest.raises(SystemExit, match="Continue it with resume="):
        qtorch(*arguments, "hydra.run.dir=run")
    checkpointing.SAVE_SECONDS = 2
    qtorch("resume=run")
    qtorch(*arguments, "threads=1", "hydra.run.dir=whole")
    assert_same_run("run", "whole")


def test_a_finished_run_stays_as_it_is(qtorch, caplog):
    qtorch(*SHORT, "hydra.run.dir=run")
    before = contents(Path("run"))
    qtorch("resume=run")
    assert "already finished" in caplog.text
    qtorch(*SHORT, "resume=run")
    with pytest.raises(SystemExit, match="has finished, and without"):
        qtorch("resume=run", "trainer.max_steps=999")
    assert contents(Path("run")) == before
    assert {path.name for path in Path("run").iterdir()} == FILES


def test_overrides_may_repeat_the_run_but_not_change_it(qtorch, stopped):
    stopped(3, *SHORT, "seed=1", "hydra.run.dir=run")
    before = contents(Path("run"))
    for override in (
        "seed=0",
        "model=qgnn",
        "optimizer.lr=1",
        "+trainer.precision=64",
        "hydra.run.dir=other",
    ):
        with pytest.raises(SystemExit, match="conflicts with"):
            qtorch("resume=run", override)
    with pytest.raises(SystemExit, match="holds no run"):
        qtorch("resume=nowhere")
    assert contents(Path()) == {"run" / name: content for name, content in before.items()}
    qtorch(*SHORT, "seed=1", "hydra.run.dir=run", "resume=run")
    assert Path("run/report.html").exists()


def test_a_restarted_job_resumes(qtorch, stopped, monkeypatch):
    stopped(3, *SHORT, "hydra.run.dir=run")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    qtorch(*SHORT, "hydra.run.dir=run")
    assert Path("run/report.html").exists()


class Marker:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_a_colleagues_folder_runs_none_of_their_code(qtorch, stopped):
    stopped(3, *SHORT, "hydra.run.dir=original")

    def changed(group, **values):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("original", "run")
        settings = yaml.safe_load(Path("run/config.yaml").read_text())
        settings[group].update(values)
        Path("run/config.yaml").write_text(yaml.safe_dump(settings))

    code = {"_target_": "os.mkdir", "path": "ran"}
    for group, values, cause in [
        *((group, code, "trust=true") for group in ("model", "data", "optimizer", "logger", "backend")),
        ("trainer", {"callbacks": [code]}, "trust=true"),
        ("data", {"path": "${oc.env:HOME}"}, "interpolation"),
        ("logger", {"name": "../ran"}, "logger.name"),
        ("backend", {"_target_": "qtorch.backends.IBMBackend"}, "may cost money"),
    ]:
        changed(group, **values)
        with pytest.raises(SystemExit, match=cause):
            qtorch("resume=run")
    changed("model")
    torch.save(Marker(), "run/progress.ckpt")
    with pytest.raises(SystemExit, match="more than tensors"):
        qtorch("resume=run")
    shutil.rmtree("run/logs")
    Path("run/logs").symlink_to("../original/logs")
    with pytest.raises(SystemExit, match="is a link"):
        qtorch("resume=run")
    assert not Path("ran").exists()

    changed("trainer", callbacks=[{"_target_": "lightning.Callback"}])
    qtorch("resume=run", "trust=true")
    assert Path("run/report.html").exists()


TABLE = ("model=dnn", "data=table", "data.path=table.csv", "data.label=kind", "trainer.max_steps=4")


def test_resuming_from_elsewhere_finds_the_data_and_keeps_the_config(qtorch, stopped, monkeypatch, frame):
    frame.to_csv("table.csv", index=False)
    qtorch(*TABLE, "hydra.run.dir=whole")
    stopped(2, *TABLE, "hydra.run.dir=run")
    monkeypatch.chdir("run")
    qtorch("resume=.")
    assert_same_run(".", "../whole")


def test_changed_data_is_refused(qtorch, stopped, monkeypatch, frame):
    def assert_refused(table):
        table.to_csv("table.csv", index=False)
        with pytest.raises(SystemExit, match="data has changed"):
            qtorch("resume=run")

    frame.to_csv("table.csv", index=False)
    stopped(2, *TABLE, "data.batch_size=8", "hydra.run.dir=run")
    assert_refused(frame.assign(eta=-frame.eta))
    assert_refused(frame.assign(pt=frame.pt.mask(frame.index == 5, 900)))
    frame.to_csv("table.csv", index=False)
    qtorch("resume=run")

    shutil.rmtree("run")
    monkeypatch.setattr(
        pipeline, "digests", lambda *_: {}
    )  # As for a folder, where the next batch must tell.
    stopped(2, *TABLE, "hydra.run.dir=run")
    assert_refused(frame.assign(pt=frame.pt + 1))


@pytest.mark.parametrize("name", ["logs/metrics.csv", "start.json"])
def test_a_users_own_file_in_the_run_folder_is_kept(qtorch, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    with pytest.raises(SystemExit, match=f"would replace .*{name}"):
        qtorch(*SHORT, "hydra.run.dir=.")
    assert contents(Path()) == {Path(name): b"mine"}


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_no_half_written_file_and_the_run_resumes(qtorch, stopped, caplog):
    arguments = (*SHORT, "model.hidden=[64]")
    qtorch(*arguments, "hydra.run.dir=whole")
    stopped(3, *arguments, "hydra.run.dir=run")
    before = contents(Path("run"))
    with files_limited_to(8000), pytest.raises(SystemExit, match=f"{errno.EFBIG}.*model.ckpt"):
        qtorch("resume=run")
    assert caplog.text.count("progress could not be saved") == 1
    assert Path("run/progress.ckpt").read_bytes() == before[Path("progress.ckpt")]
    assert {path.name for path in Path("run").iterdir()} == {
        "config.yaml",
        "start.json",
        "progress.ckpt",
        "logs",
    }
    qtorch("resume=run")
    assert_same_run("run", "whole")


@pytest.mark.parametrize(
    "fault", ["optimizer.lr=1e30", "optimizer.lr=-1", "data.train_size=9999", "+trainer.limit_val_batches=0"]
)
def test_a_failed_run_leaves_nothing(qtorch, fault):
    with pytest.raises(SystemExit, match=r"^Error(?!.*traceback)"):
        qtorch(*SHORT, fault)
    assert not list(Path().iterdir())


class Walk(StepwiseModule):
    """A random walk of six steps, whose fifth can go wrong."""

    def __init__(self, fifth=lambda: 0.0):
        super().__init__()
        self.fifth = fifth
        self.position, self.taken = torch.nn.Buffer(torch.zeros(())), torch.nn.Buffer(torch.tensor(0))

    def steps(self):
        while self.taken < 6:
            self.taken += 1
            self.position += torch.randn(()) + (self.fifth() if self.taken == 5 else 0)
            yield {"position": self.position.double().numpy()[()]}


def test_a_stepwise_model_resumes_and_may_not_diverge(qtorch, tmp_path):
    def walk(model, path=None):
        torch.manual_seed(0)
        logger = checkpointing.LoggedRows()
        saved = checkpointing.Checkpointer(path, torch.load(path) if path and path.exists() else None)
        return fit_stepwise(model, FitOptions({}, logger, saved)).epochs, logger.rows

    path = tmp_path / run_folder.PROGRESS
    with pytest.raises(KeyboardInterrupt):
        walk(Walk(lambda: signal.raise_signal(signal.SIGINT)), path)
    assert torch.load(path)["step"] == 4
    assert walk(Walk(), path) == walk(Walk())
    with pytest.raises(FloatingPointError, match="diverged: position is nan at step 5"):
        walk(Walk(lambda: math.nan))


def test_a_model_with_its_own_steps_names_the_settings_that_it_ignores(qtorch, caplog):
    qtorch("model=adapt_vqe", "model.max_layers=1", "optimizer=spsa", "optimizer.lr=5", "hydra.run.dir=run")
    assert re.search(r"no effect: .*optimizer=spsa optimizer\.lr=5", caplog.text)
