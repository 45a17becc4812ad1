"""What the tasks share that score separate examples, with one model or with one for each fold."""

import copy
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from torch import nn

from qtorch.data import ClassificationData, Examples, TableData
from qtorch.models.folds import CrossValidated
from qtorch.nn.kernel import KernelMachine
from qtorch.tasks.task import Task
from qtorch.training.fit import Fit, FitOptions, fit_in_turn

log = logging.getLogger(__name__)


class ExamplesTask(Task):
    """Trains a `NetworkModule`, such as a `Classifier`, on a `ClassificationData`."""

    data_type: ClassVar[type] = ClassificationData
    output_columns: ClassVar[tuple[str, ...]] = (*Task.output_columns, "fold")

    def build(self, new_model: Callable[[], nn.Module], data: Any, settings: Mapping[str, Any]) -> nn.Module:
        folds = getattr(data, "folds", None)
        return CrossValidated(new_model() for _ in range(folds)) if folds else new_model()

    def trainer_defaults(self, model: Any, chosen: Mapping[str, Any], steps: int) -> dict[str, Any]:
        return super().trainer_defaults(members(model)[0], chosen, steps)

    def has_batches(self, model: Any, data: ClassificationData) -> bool:
        return not isinstance(members(model)[0].network, KernelMachine)

    def fit(self, model: Any, data: Any, options: FitOptions) -> Fit:
        if isinstance(model, CrossValidated):

            def fit_fold(fold: int) -> Fit:
                log.info("Training the model for fold %d, of the folds 0 to %d.", fold, len(model) - 1)
                return self.fit(model[fold], data.for_fold(fold), options)

            return fit_in_turn(list(model), fit_fold, options)
        if self.has_batches(model, data):
            fit = super().fit(model, data, options)
        else:
            start = time.perf_counter()
            model.solve(data)
            fit = Fit({}, [], time.perf_counter() - start)
        return fit if model.chosen is None else fit._replace(validation=model.chosen.metrics)

    def columns(self, data: ClassificationData) -> Sequence[str] | None:
        return data.features if isinstance(data, TableData) and len(data.input_shape) == 1 else None

    def without_examples(self, data: ClassificationData) -> ClassificationData:
        reader = copy.copy(data)
        reader.load_state_dict(data.state_dict())
        for name in ("training", "validation", "test", "pool"):
            vars(reader).pop(name, None)
        reader.origins = {}
        return reader


def members(model: nn.Module) -> list[Any]:
    """The models of a cross-validation, or else the one."""
    return list(model) if isinstance(model, CrossValidated) else [model]


def each_split(model: nn.Module, data: Any) -> Iterator[tuple[Any, Any, np.ndarray]]:
    """Each of the `members` with its data, and the positions of its test rows among all the tested ones."""
    if not isinstance(model, CrossValidated):
        yield model, data, np.arange(len(data.test))
        return
    for fold, member in enumerate(model):
        yield member, data.for_fold(fold), np.flatnonzero(data.pool.folds == fold)


def with_all_tested(data: Any) -> Any:
    """The data, with the rows of all its folds as `test`."""
    if getattr(data, "folds", None):
        data = copy.copy(data)
        data.test = data.pool
    return data


def new_examples(data: ClassificationData, source: Path) -> Examples:
    """The examples to score in `source`. It logs what a user should know of them."""
    examples = data.open(source)
    if data.weighs_by_sample:  # The column would lack the sample's factor, which predictions.csv has.
        examples = replace(examples, weights=None)
    for line in data.unit_warnings(examples):
        log.warning("%s", line)
    if examples.rejected is not None and len(examples.rejected):
        counts = len(examples.rejected), len(examples.rejected) + len(examples)
        log.info("%s of the %s rows fail the cut, and have no score.", *(f"{n:,}" for n in counts))
    return examples


def results_table(examples: Examples, outputs: Mapping[str, Any]) -> pd.DataFrame:
    """One row for each of the input's: its position, its identifiers, and the model's `outputs` (N,)."""
    has_gaps = examples.labels is not None and pd.isna(examples.labels).any()
    results = {
        # A nullable type keeps whole numbers whole beside a missing label.
        "label": pd.array(examples.labels) if has_gaps else examples.labels,
        "weight": examples.weights,
        **({} if examples.folds is None else {"fold": examples.folds}),
        **outputs,
    }
    reserved = ["row", "score", *results, *([] if examples.rejected is None else ["passes_cut"])]

    def renamed(identifiers: pd.DataFrame) -> pd.DataFrame:
        for name in reserved:
            spare = name
            while spare in identifiers:
                spare = f"input_{spare}"
            identifiers = identifiers.rename(columns={name: spare})
        return identifiers

    table = renamed(examples.identifiers).assign(
        **{name: column for name, column in results.items() if column is not None}
    )
    if examples.rejected is not None:
        table = replace(examples, rejected=renamed(examples.rejected)).with_rejected(table)
    return table.reset_index(names="row")
