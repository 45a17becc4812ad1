"""What a run needs to know of a kind of problem."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from lightning import LightningDataModule, LightningModule
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor, nn

from qtorch.data import ClassificationData
from qtorch.data.purposes import Purpose
from qtorch.models.folds import CrossValidated
from qtorch.models.minimised import MinimisedModule, optimizer_needs_fixed_objective, require_distributable
from qtorch.models.stepwise import StepwiseModule
from qtorch.nn.ablation import Ablation, ablate, circuit_parameters
from qtorch.report.compare import Additions
from qtorch.report.compare_groups import Group
from qtorch.report.page import Section
from qtorch.report.plots import learning_curves
from qtorch.training.fit import Fit, FitOptions, evaluate, fit_stepwise, fit_with_trainer

PREDICTIONS = "predictions.csv"

_STEPS_PER_VALIDATION = 25
_FULL_BATCH_WORTH = 25  # One step on the whole training set does the work of many on small batches.


class Outcome(NamedTuple):
    """A trained model's results."""

    metrics: dict[str, float]
    """For metrics.json, such as `test/rms`"""
    tables: Mapping[str, pd.DataFrame] = {}
    """By file name. The test set's results belong in `predictions.csv`"""
    sections: Callable[[], Sequence[Section]] = list
    """Draws the report's figures. It is called last, so that a fault in one costs no result"""
    findings: Sequence[str] = ()
    """Lines for the log and the top of the report"""


class Predictions(NamedTuple):
    """Predictions that take several tables."""

    table: pd.DataFrame
    further: Mapping[str, pd.DataFrame] = {}
    """Each is written beside the output, with its name added: `parameters` gives OUTPUT_parameters.csv"""


class Export(NamedTuple):
    """What an ONNX file computes."""

    function: Callable[..., Tensor]
    """From the inputs, each (rows, ...), to the output (rows, ...), in torch operations"""
    examples: Mapping[str, Tensor]
    """Some dozen typical rows of each input, by its name. The file is checked on them"""
    output: str = "output"
    """The output's name"""
    metadata: Mapping[str, Any] = {}
    """Plain values, each of which the file holds as JSON"""
    notes: Sequence[str] = ()
    """Lines for the log"""


class Task:
    """How one kind of model is trained, tested, applied to new data and reported.

    A model names its task in a class attribute: `task = MyTask`, or the class's dotted name. A data module
    or system may name a subclass of that task in the same way, to add results of its own. A model that names
    none gets this class, which runs Lightning's training and test loops and draws the learning curves.
    Most subclasses set `title` and `headline`, and write `test` and `predict`. A task keeps no state.
    """

    title: ClassVar[str] = "Training"
    """Begins the report's heading"""
    model_type: ClassVar[type] = nn.Module
    data_type: ClassVar[type] = object
    """The class that the data module or system must have"""
    purpose: ClassVar[Purpose | None] = None
    """What a table's rows are for, such as `regression`, `generation` or `anomalies`"""
    pairing: ClassVar[str] = ""
    """Tells a user who has paired the model with other data what goes with what"""
    headline: ClassVar[Mapping[str, str]] = {"test/loss": "Test loss"}
    """The metrics that the log and `qtorch compare` show, with their labels"""
    digits: ClassVar[Mapping[str, int]] = {}
    """The significant digits of a metric in a comparison, where five do not suit it"""
    objective: ClassVar[str] = "val/loss"
    """The metric that a sweep minimises. It must not depend on the test set"""
    tables: ClassVar[tuple[str, ...]] = ()
    """The files that `test` adds to predictions.csv. A folder that has one is refused before training"""
    output_columns: ClassVar[tuple[str, ...]] = ("prediction*", "score", "score_*", "probability_*")
    """Patterns for the model's columns in predictions.csv. The other columns identify the test set"""
    compared_tables: ClassVar[tuple[str, ...]] = ()
    """The run's further tables that `compare` needs. Those that exist are in each run's `tables`"""
    path_settings: ClassVar[tuple[str, ...]] = ("path", "test_path", "interaction", "cache")
    """The settings of the data or system that name files, so that a run can resume from another folder"""
    input_settings: ClassVar[tuple[str, ...]] = ("encoding", "decimal_comma", "header", "tree", "cut")
    """The data's settings that may be changed for new input, such as a file's format"""

    def locate(self, data: Any, directory: Path) -> list[Path]:
        """Tell a data module with a `directory` where relative names lead from, and list its `input_files`.

        This serves data that names files in more ways than `path_settings` can, such as by patterns.
        """
        if hasattr(data, "directory") and directory.is_dir() and directory != Path.cwd():
            data.directory = directory
        return data.input_files() if hasattr(data, "input_files") else []

    def setup(self, data: Any) -> None:
        """Read or compute the data or system, before the model is built."""
        if self.purpose is not None and isinstance(data, ClassificationData):
            data.purpose = self.purpose
        if isinstance(data, LightningDataModule):
            data.prepare_data()
            data.setup("fit")
        else:
            data.setup()

    def describe(self, data: Any) -> list[str]:
        """Lines on the data for the log and the report: those of its own `describe`, if it has one."""
        return data.describe() if hasattr(data, "describe") else []

    def build(self, new_model: Callable[[], nn.Module], data: Any, settings: Mapping[str, Any]) -> nn.Module:
        """The model to train, or to load saved weights into. Each call of `new_model` builds the config's."""
        return new_model()

    def ablate(self, model: Any, ablation: Ablation) -> None:
        """Apply the config's `ablation` to the model that `build` gave, in place."""
        ablate(model, ablation)

    def counted_part(self, model: Any) -> nn.Module:
        """The part of the model whose parameters the metrics count. Of a cross-validation, one fold's."""
        return model[0] if isinstance(model, CrossValidated) else model

    def count_parameters(self, model: Any) -> int:
        """The size of the model, for the metrics."""
        return sum(parameter.numel() for parameter in self.counted_part(model).parameters())

    def count_circuit_parameters(self, model: Any) -> int:
        """How many of those parameters lie inside circuits."""
        return sum(parameter.numel() for parameter in circuit_parameters(self.counted_part(model)))

    def trainer_defaults(self, model: Any, chosen: Mapping[str, Any], steps: int) -> dict[str, Any]:
        """Arguments of Lightning's trainer, which those that the config has `chosen` override.

        `steps` is the config's `tuned.steps`.
        """
        worth = _FULL_BATCH_WORTH if optimizer_needs_fixed_objective(model) else 1
        has_epochs = chosen.get("max_epochs") not in (-1, None)
        return {
            "max_steps": -1 if has_epochs else max(1, steps // worth),
            "val_check_interval": _STEPS_PER_VALIDATION // worth,
            "check_val_every_n_epoch": None,
            "gradient_clip_val": None,
        }

    def has_batches(self, model: Any, data: Any) -> bool:
        """Whether the model trains on batches, which several processes could share."""
        return isinstance(model, LightningModule) and isinstance(data, LightningDataModule)

    def require_distributable(self, model: Any, data: Any) -> None:
        """Raise a ValueError unless several processes can train the model together."""
        if not self.has_batches(model, data):
            raise ValueError(
                f"{type(getattr(model, 'network', model)).__name__} cannot run distributed, as it has no "
                "batches. Leave out trainer=ddp; --multirun trains several runs at once."
            )
        if isinstance(model, MinimisedModule):
            require_distributable(model.trial_optimizer())

    def fit(self, model: Any, data: Any, options: FitOptions) -> Fit:
        """Train `model` in place. A subclass may call this several times, and still resumes exactly."""
        if isinstance(model, StepwiseModule):
            return fit_stepwise(model, options)
        if not isinstance(model, LightningModule):
            raise ValueError(
                f"{type(model).__name__} has no training step. Put it in a LightningModule, as in "
                "qtorch.models.Classifier(network), or name a task with its own `fit`."
            )
        return fit_with_trainer(model, data if isinstance(data, LightningDataModule) else None, options)

    def test(self, model: Any, data: Any, fit: Fit) -> Outcome:
        """Judge the trained model. By default: what Lightning's test loop logs, and the learning curves."""
        metrics = {}
        if self.has_batches(model, data) and (
            is_overridden("test_step", model) and is_overridden("test_dataloader", data)
        ):
            logged = evaluate(model, data, fit.device)
            metrics = {name.replace("val/", "test/", 1): value for name, value in logged.items()}

        def sections() -> list[Section]:
            caption = "What the model logged in training."
            return [Section("Learning curves", caption, learning_curves(fit.epochs))] if fit.epochs else []

        return Outcome(metrics, sections=sections)

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        """Lines for the log on the results, which come from `generated` data or not."""
        shown = [f"{label} {metrics[name]:.5g}" for name, label in self.headline.items() if name in metrics]
        origin = " (trained or tested on GENERATED data)" if generated else ""
        return [", ".join(shown) + origin] if shown else []

    def facts(self, data: Any) -> dict[str, Any]:
        """Further plain values for run.json."""
        return {}

    def predict(self, model: Any, data: Any, source: Path) -> pd.DataFrame | Predictions:
        """The model's results for the file or folder `source`, with a row for each example.

        A DataFrame arrives as a Parquet file, and an array as `x` in an .npz file.
        """
        raise ValueError(f"{type(model).__name__} cannot score new input, as its task has no `predict`.")

    def sample(self, model: Any, data: Any, events: int) -> pd.DataFrame:
        """What `qtorch sample` writes: new `events`, drawn with the global random numbers."""
        raise ValueError(f"{type(model).__name__} cannot generate events. Train model=qgan or model=gan.")

    def stored_input(self, source: Any, folder: Path) -> Any:
        """The `source` of `Run.predict`, or its path once an object of the task's own kind is in `folder`."""
        return source

    def export(self, model: Any, data: Any) -> Export:
        """What `qtorch export` writes as an ONNX file."""
        raise ValueError(
            f"{type(model).__name__} cannot be exported. Only classifiers and regressors can, "
            "and the models of your own task if it defines `export`."
        )

    def columns(self, data: Any) -> Sequence[str] | None:
        """The names of the features, if the data is read from tables. A bare array is then refused."""
        return None

    def without_examples(self, data: Any) -> Any:
        """What a run keeps of a data module that was given as an object: enough to read new input."""
        return data

    def compared_results(self, predictions: pd.DataFrame) -> Any:
        """What `compare` keeps of a run's predictions.csv, which arrives as text.

        This and the next two are called only for qtorch's own tasks, as comparing runs no code of a run's.
        """
        return None

    def resampled_metrics(
        self, predictions: pd.DataFrame, metrics: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        """By name, the bootstrap replicas of the metrics that follow from predictions.csv, for `compare`."""
        return {}

    @staticmethod
    def compare(groups: Sequence[Group], swept: Sequence[str]) -> Additions:
        """Figures and notes to add to a comparison. `groups` may include runs of other tasks."""
        return Additions({}, [])


def find_task(model: type, data: type) -> Task:
    """The task that the model's class names, or the subclass of it that the data's class names."""
    task, particular = _named_task(model) or Task, _named_task(data)
    if particular and issubclass(particular, task) and issubclass(model, particular.model_type):
        task = particular
    if not issubclass(model, task.model_type):
        raise ValueError(f"{task.__name__} needs a {task.model_type.__name__}, and {model.__name__} is none.")
    if not issubclass(data, task.data_type):
        raise ValueError(f"{model.__name__} does not go with {data.__name__}. {task.pairing}".strip())
    return task()


def _named_task(owner: type) -> type[Task] | None:
    named = getattr(owner, "task", None)
    task = resolve_name(named) if isinstance(named, str) and "." in named else named
    if task is not None and not (isinstance(task, type) and issubclass(task, Task)):
        raise ValueError(f"{owner.__name__}.task must be a subclass of qtorch.tasks.Task, not {named!r}.")
    return task
