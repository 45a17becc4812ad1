"""The task of sorting jets, images or the rows of a table into classes."""

import copy
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qtorch.data import ClassificationData, Examples, TableData
from qtorch.metrics import BinaryScores, ClassScores
from qtorch.models import Classifier
from qtorch.models.trees import boosted_tree_scores
from qtorch.nn import QSVM
from qtorch.report.circuit import circuit_sections
from qtorch.report.classification import classification_sections
from qtorch.report.page import Section
from qtorch.tasks.scoring import ScoringTask
from qtorch.tasks.task import PREDICTIONS, Outcome
from qtorch.training.fit import Fit, FitOptions

log = logging.getLogger(__name__)

_EFFICIENCIES = (50, 80)  # Per cent of the signal, at which the background rejection is given.
_TREES = "Boosted trees"


class ClassificationTask(ScoringTask):
    """Trains a `Classifier` on a `ClassificationData`, and sets it beside boosted trees."""

    title = "Classification"
    model_type = Classifier
    data_type: ClassVar[type] = ClassificationData

    def has_batches(self, model: Classifier, data: ClassificationData) -> bool:
        return not isinstance(model.network, QSVM)

    def fit(self, model: Classifier, data: ClassificationData, options: FitOptions) -> Fit:
        if self.has_batches(model, data):
            fit = super().fit(model, data, options)
        else:
            start = time.perf_counter()
            model.solve(data)
            fit = Fit({}, [], time.perf_counter() - start)
        return fit if model.chosen is None else fit._replace(validation=model.chosen.metrics)

    def test(self, model: Classifier, data: ClassificationData, fit: Fit) -> Outcome:
        result = _scores(data, data.test, model.to(fit.device).probabilities(data.test))
        model.cpu()
        metrics = {f"test/{name}": value for name, value in result.summary().items()}
        baselines: dict[str, BinaryScores] = {}
        if result.classes == 2:
            signal = result.against_rest(1)
            metrics |= {
                f"test/rejection_at_{share}": signal.rejection(share / 100) for share in _EFFICIENCIES
            }
            baselines = self.baselines(data, signal)
            metrics |= {_auc_name(name): scores.auc() for name, scores in baselines.items()}
        further = self.study(model, data, result)

        def sections() -> list[Section]:
            return [
                *classification_sections(fit.epochs, result, baselines, list(map(str, data.classes))),
                *further.sections(),
                *circuit_sections(model),
            ]

        tables = {PREDICTIONS: _table(data, data.test, result.probabilities), **further.tables}
        return Outcome(metrics | further.metrics, tables, sections, further.findings)

    def baselines(self, data: Any, signal: BinaryScores) -> dict[str, BinaryScores]:
        """Simpler methods' scores for the test set of two classes, by name. `signal` holds the model's."""
        if len(data.input_shape) > 1:
            return {}
        return {_TREES: BinaryScores(boosted_tree_scores(data), signal.labels, signal.weights)}

    def study(self, model: Classifier, data: Any, result: ClassScores) -> Outcome:
        """Further metrics, tables and figures, from the model's `result` on the test set."""
        return Outcome({})

    def facts(self, data: ClassificationData) -> dict[str, Any]:
        return {"classes": data.classes}

    def predict(self, model: Classifier, data: ClassificationData, source: Path) -> pd.DataFrame:
        examples = data.open(source)
        probabilities = model.probabilities(examples)
        if examples.labels is not None:
            known = data.class_indices(examples) >= 0
            if not known.all():
                log.warning(
                    "%d rows have a label other than the trained classes, %s.", (~known).sum(), data.classes
                )
            result = _scores(
                data, examples.take(np.flatnonzero(known)), probabilities[torch.from_numpy(known)]
            )
            if len(result.labels.unique()) == result.classes:
                summary = result.summary()
                log.info("Against their labels: accuracy %.5f, AUC %.6f", summary["accuracy"], summary["auc"])
        return _table(data, examples, probabilities)

    def columns(self, data: ClassificationData) -> Sequence[str] | None:
        return data.features if isinstance(data, TableData) else None

    def without_examples(self, data: ClassificationData) -> ClassificationData:
        reader = copy.copy(data)
        del reader.training, reader.validation, reader.test
        reader.origins = {}
        return reader


def _auc_name(baseline: str) -> str:
    key = "trees" if baseline == _TREES else baseline.lower().replace(" ", "_")
    return f"baseline/{key}_auc"


def _scores(data: ClassificationData, examples: Examples, probabilities: Tensor) -> ClassScores:
    weights = None if examples.weights is None else torch.tensor(examples.weights)
    return ClassScores(probabilities, torch.tensor(data.class_indices(examples)), weights)


def _table(data: ClassificationData, examples: Examples, probabilities: Tensor) -> pd.DataFrame:
    """One row for each example: its position in the input, its identifiers, and the results."""
    names = ["score"] if len(data.classes) == 2 else [f"probability_{label}" for label in data.classes]
    results = {
        "label": examples.labels,
        "weight": examples.weights,
        "prediction": np.array(data.classes)[probabilities.argmax(1).numpy()],
        **dict(zip(names, probabilities[:, -len(names) :].numpy().T, strict=True)),
    }
    table = examples.identifiers.copy()
    for name in ("row", "score", *results):
        spare = name
        while spare in table:
            spare = f"input_{spare}"
        table = table.rename(columns={name: spare})
    table = table.assign(**{name: column for name, column in results.items() if column is not None})
    return table.reset_index(names="row")
