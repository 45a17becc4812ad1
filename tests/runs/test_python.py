"""`qtorch.train` and `qtorch.Run`, with settings, objects and data in memory."""

import json
import signal
import sys
from pathlib import Path
from typing import ClassVar

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.experimental.callback import Callback
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import qtorch
from qtorch.cli.main import main
from qtorch.data import TableData
from qtorch.models import VQE, Classifier, MinimisedModule
from qtorch.nn import DNN, VQC
from qtorch.physics.deuteron import Deuteron
from qtorch.tasks import Outcome, Task
from qtorch.training.checkpointing import Checkpointer

SHORT = ("trainer.max_steps=30", "trainer.enable_progress_bar=false")
DENSE = ("model=dnn", "model.hidden=[8]", *SHORT)


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch, frame):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Outcome, "sections", lambda _: [])
    monkeypatch.setattr(
        "qtorch.tasks.classification.boosted_tree_scores", lambda data: torch.zeros(len(data.test))
    )
    frame.to_csv("table.csv", index=False)


@pytest.fixture
def command(monkeypatch):
    for module in ("hydra.core.utils", "hydra._internal.hydra"):  # They would remove pytest's handlers.
        monkeypatch.setattr(f"{module}.configure_log", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["qtorch", *arguments])
        main()

    return run


def interrupt_at(step, monkeypatch):
    save = Checkpointer.save_if_due

    def save_and_stop(self, saved_step, state):
        self._due = 0
        save(self, saved_step, state)
        if saved_step == step:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Checkpointer, "save_if_due", save_and_stop)


def test_python_gives_the_numbers_of_the_command(command, frame):
    settings = ("model=vqc_angle", "backend.shots=100", "data.label=kind", "model.layers=1", "seed=1", *SHORT)
    command("train", *settings, "data=table", "data.path=table.csv", "hydra.run.dir=command")
    command("predict", "command", "table.csv", "--output", "scores.csv")
    from_file = qtorch.train(*settings, "data=table", "data.path=table.csv", folder="file")
    from_frame = qtorch.train(*settings, data=frame.set_index(frame.index[::-1]), folder="frame")
    for run in (from_file, from_frame):
        assert run.metrics == json.loads(Path("command/metrics.json").read_text())
        assert (run.folder / "predictions.csv").read_bytes() == Path("command/predictions.csv").read_bytes()
        assert {path.name for path in run.folder.iterdir()} == {
            path.name for path in Path("command").iterdir()
        }
    assert Path("file/config.yaml").read_bytes() == Path("command/config.yaml").read_bytes()
    for source in ("table.csv", frame):
        pd.testing.assert_frame_equal(qtorch.Run("frame").predict(source), pd.read_csv("scores.csv"))
    assert "from the DataFrame" in from_frame.report.read_text(encoding="utf-8")


def test_arrays_train_as_the_same_table_does(frame):
    inputs, labels = frame[["eta", "pt"]], frame.kind.map({0: "b", 1: "s"})
    runs = [
        qtorch.train(*DENSE, "data.classes=[b,s]", data=data)
        for data in (
            (inputs, labels),
            (inputs.to_numpy(), labels.to_numpy()),
            (torch.tensor(inputs.to_numpy().copy()), list(labels)),
        )
    ]
    assert runs[0].metrics == runs[1].metrics == runs[2].metrics
    assert runs[0].folder.parent == Path("runs/dnn").resolve()
    with pytest.raises(ValueError, match="Give a DataFrame"):
        runs[0].predict(inputs.to_numpy())
    for run in runs[1:]:
        np.testing.assert_allclose(run.predict(inputs.to_numpy()).score, runs[0].predict(inputs).score)


@pytest.mark.parametrize(
    ("overrides", "given", "cause"),
    [
        (["modle=dnn"], {}, "Did you mean model"),
        (["model=dnn", "seed=0,1"], {}, "several values"),
        (["model=dnn", "model.hidden=[a]"], {}, "Each item of model.hidden must be a whole number"),
        (["model=dnn"], {"data": np.zeros((9, 2))}, r"data=\(inputs, labels\)"),
        (["model=dnn"], {"data": (np.zeros((9, 2)), np.zeros(8))}, "equally long"),
        (["model=dnn"], {"data": (np.full((9, 2), np.nan), np.arange(9) % 2)}, "NaN"),
        ([], {"model": nn.Linear(2, 2)}, "its data or system too"),
        (["data=digits"], {"model": nn.Linear(2, 2)}, r"Classifier\(network\)"),
        (["data=digits", "optimizer.lr=1"], {"model": nn.Linear(2, 2)}, "already built"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(overrides, given, cause):
    with pytest.raises(ValueError, match=cause):
        qtorch.train(*overrides, folder="run", **given)
    assert not list(Path().glob("run/*"))


def test_objects_train_in_place_and_open_again_with_trust(frame):
    data = TableData(path="table.csv", label="kind")
    data.setup()
    model = Classifier(VQC(**data.input_sizes, layers=1))
    run = qtorch.train(*SHORT, model=model, data=data, folder="run")
    assert run.model is model
    assert run.metrics["test/auc"] > 0.8
    assert len(data.training)
    with pytest.raises(ValueError, match="trust=True"):
        qtorch.Run("run").predict(frame)
    opened = qtorch.Run("run", trust=True)
    pd.testing.assert_frame_equal(opened.predict(frame), run.predict("table.csv"))
    assert not hasattr(opened.data, "training")
    other = qtorch.train(*SHORT, model=Classifier(VQC(**data.input_sizes, layers=2)), data=data)
    assert len(qtorch.compare(run, other).table) == 2


def test_a_solver_from_objects():
    system = Deuteron(2)
    system.setup()
    run = qtorch.train("trainer.enable_progress_bar=false", model=VQE(system), data=system, folder="run")
    assert run.objective == pytest.approx(system.exact_energies()[0], abs=1e-6)
    assert qtorch.Run("run", trust=True).model().item() == pytest.approx(run.objective)


def test_objects_and_data_in_memory_resume(frame, monkeypatch):
    def train(folder):
        torch.manual_seed(0)
        return qtorch.train(
            *SHORT, "data.label=kind", model=Classifier(DNN([2], 2)), data=frame, folder=folder
        )

    with monkeypatch.context() as patch:
        interrupt_at(7, patch)
        with pytest.raises(KeyboardInterrupt):
            train("run")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.raises(ValueError, match="trust=true"):
        qtorch.train("resume=run")
    assert qtorch.train("resume=run", "trust=true").metrics == train("whole").metrics


def test_the_callers_random_numbers_and_hydra_are_left_alone(frame):
    torch.manual_seed(5)
    expected = torch.rand(3)
    torch.manual_seed(5)
    with initialize_config_module("qtorch.conf", version_base="1.3"):
        qtorch.train(*DENSE, "data.label=kind", data=frame).predict(frame)
        assert compose("train").seed == 0
    assert torch.equal(torch.rand(3), expected)


class Line(MinimisedModule):
    """It names no task."""

    def __init__(self):
        super().__init__()
        self.line = nn.Linear(1, 1)

    def training_step(self, batch):
        return self.record_training(len(batch[0]), (self.line(batch[0]) - batch[1]).square().mean())

    def validation_step(self, batch):
        self.record_validation(len(batch[0]), loss=(self.line(batch[0]) - batch[1]).square().mean())


class Points(lightning.LightningDataModule):
    def train_dataloader(self):
        x = torch.linspace(-1, 1, 16)[:, None]
        return DataLoader(TensorDataset(x, 0.5 * x), batch_size=8)

    val_dataloader = test_dataloader = train_dataloader


def test_a_module_that_names_no_task_is_trained_and_tested():
    run = qtorch.train(
        "trainer.max_steps=400", "trainer.enable_progress_bar=false", model=Line(), data=Points()
    )
    assert run.metrics["test/loss"] == pytest.approx(run.objective)
    assert run.objective < 0.05
    with pytest.raises(ValueError, match="no `predict`"):
        run.predict("table.csv")


class TwoFits(Task):
    def build(self, new_model, data, settings):
        return nn.ModuleList([new_model(), new_model()])

    def fit(self, model, data, options):
        return [Task.fit(self, member, data, options) for member in model][-1]


class Member(Line):
    task = TwoFits


def test_a_task_may_build_and_fit_several_models():
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/members.yaml").write_text(f"_target_: {__name__}.Member")
    run = qtorch.train("model=members", *SHORT, data=Points(), config_dir="conf")
    first, second = (member.line.weight.item() for member in run.model)
    assert first != second
    assert run.metrics["parameters"] == 4


def test_named_callbacks_and_lightnings_checkpoints(frame):
    callbacks = "+trainer.callbacks"
    run = qtorch.train(
        *DENSE,
        "data.label=kind",
        "trainer.val_check_interval=5",
        f"{callbacks}.stop._target_=lightning.pytorch.callbacks.EarlyStopping",
        f"{callbacks}.stop.monitor=val/loss",
        f"{callbacks}.stop.stopping_threshold=99",
        f"{callbacks}.keep._target_=lightning.pytorch.callbacks.ModelCheckpoint",
        data=frame,
    )
    (kept,) = run.folder.rglob("*step=5.ckpt")
    pd.testing.assert_frame_equal(qtorch.Run(kept).predict(frame), run.predict(frame))
    for path in (kept, run.folder / "model.ckpt"):
        loaded = Classifier.load_from_checkpoint(path, network=DNN([2], 2, hidden=[8]))
        torch.testing.assert_close(loaded.state_dict(), run.model.state_dict())
        with pytest.raises(ValueError, match=r"qtorch\.Run"):
            Classifier.load_from_checkpoint(path)


def test_validation_comes_in_steps_when_gradients_accumulate(frame):
    # An epoch has three batches, and so two steps.
    settings = ("data.batch_size=50", "+trainer.accumulate_grad_batches=2", "trainer.val_check_interval=10")
    run = qtorch.train(*DENSE, "data.label=kind", *settings, data=frame)
    assert run.table("logs/metrics.csv").dropna(subset="val/loss").step.tolist() == [9, 19, 29]


def test_relative_paths_hold_when_hydra_changes_folder_and_names_stay_as_typed(command):
    table = ("data=table", "data.path=table.csv", "data.label=kind")
    command("train", *DENSE, *table, "hydra.job.chdir=true", "hydra.run.dir=2024_01")
    assert qtorch.Run("2024_01").metrics == qtorch.train(*DENSE, *table).metrics


def test_a_run_killed_before_its_config_starts_again(frame):
    Path("run").mkdir()
    Path("run/start.json").write_text(json.dumps({"choices": {}, "directory": ".", "threads": None}))
    with pytest.raises(FileNotFoundError, match="Start it again"):
        qtorch.train("resume=run")
    assert qtorch.train(*DENSE, "data.label=kind", data=frame, folder="run").report.exists()


class Returns(Callback):
    values: ClassVar = []

    def on_job_end(self, config, job_return, **_):
        self.values.append(job_return.return_value)


def test_a_sweeps_job_returns_its_validation_loss(command):
    table = ("data=table", "data.path=table.csv", "data.label=kind")
    watch = f"+hydra.callbacks.returns._target_={__name__}.Returns"
    command("train", "-m", *DENSE, *table, "seed=0,1", "hydra.sweep.dir=sweep", watch)
    assert Returns.values == [qtorch.Run(f"sweep/{job}").metrics["val/loss"] for job in range(2)]


def test_samples_are_found_and_checked_when_a_run_resumes_elsewhere(frame, monkeypatch):
    for kind, rows in frame.drop(columns="name").groupby("kind"):
        rows.drop(columns="kind").to_csv(f"sample{kind}.csv", index=False)
    with monkeypatch.context() as patch:
        interrupt_at(3, patch)
        with pytest.raises(KeyboardInterrupt):
            qtorch.train(
                *DENSE, "data=table", "data.signal=*1.csv", "data.background=sample0.csv", folder="run"
            )
    monkeypatch.chdir("run")
    signal_file = Path("../sample1.csv")
    content = signal_file.read_text()
    signal_file.write_text(f"{content}1.0,2.0\n")
    with pytest.raises(ValueError, match="data has changed"):
        qtorch.train("resume=.")
    signal_file.write_text(content)
    assert qtorch.train("resume=.").report.exists()


def test_named_columns_are_read_as_a_dataframe_is(frame):
    columns = {name: cells.to_numpy() for name, cells in frame.items()}
    run = qtorch.train(*DENSE, "data.label=kind", data=columns, folder="run")
    for given in (columns, frame.to_records(index=False)):
        pd.testing.assert_frame_equal(run.predict(given), run.predict(frame))


class Habitual(lightning.LightningModule):
    """As Lightning's manual writes a module."""

    def __init__(self, power=2, complaint=None):
        super().__init__()
        self.save_hyperparameters()
        self.linear = nn.Linear(1, 1)

    def training_step(self, batch, _):
        if self.hparams.complaint and self.global_step:
            raise ValueError(self.hparams.complaint)
        return (self.linear(batch[0]) - batch[0]).abs().pow(self.hparams.power).mean()

    def validation_step(self, batch, index):
        self.log("val_loss", self.training_step(batch, index))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def points():
    dataset = TensorDataset(torch.linspace(0, 1, 16)[:, None])
    return lightning.LightningDataModule.from_datasets(dataset, dataset, batch_size=8)


def test_a_module_keeps_its_hyperparameters_and_its_validation_loss():
    run = qtorch.train(*SHORT, model=Habitual(power=4), data=points(), folder="run")
    assert Habitual.load_from_checkpoint("run/model.ckpt").hparams.power == 4
    assert run.objective == run.metrics["val_loss"]


def test_a_modules_own_error_is_not_taken_for_divergence():
    with pytest.raises(ValueError, match="column of NaN"):
        qtorch.train(*SHORT, model=Habitual(complaint="A column of NaN."), data=points(), folder="run")


def test_a_bare_loader_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match="from_datasets"):
        qtorch.train(model=Habitual(), data=points().train_dataloader(), folder="run")
