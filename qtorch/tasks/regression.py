"""The task of predicting one or more quantities."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from qtorch.data import Examples, TableData
from qtorch.metrics.bootstrap import standard_error
from qtorch.metrics.regression import Residuals, suffixes
from qtorch.models import Regressor
from qtorch.models.table_baselines import linear_predictions, tree_predictions
from qtorch.report.circuit import circuit_sections
from qtorch.report.page import Section
from qtorch.report.plots import learning_curves
from qtorch.report.regression import regression_sections
from qtorch.tasks.examples import (
    ExamplesTask,
    each_split,
    members,
    new_examples,
    results_table,
    with_all_tested,
)
from qtorch.tasks.exporting import examples_export
from qtorch.tasks.scoring import TREES, column_of_numbers, shown
from qtorch.tasks.task import PREDICTIONS, Export, Outcome
from qtorch.training.fit import Fit

log = logging.getLogger(__name__)

RESOLUTION = "resolution.csv"

_LABELS = {"chi2": "χ² per point", "r2": "R²", "rms": "RMS error", "bias": "Bias", "resolution": "Resolution"}
_BASELINES = {"linear": ("Linear fit", linear_predictions), "trees": (TREES, tree_predictions)}


class RegressionTask(ExamplesTask):
    """Trains a `Regressor` on a table, or one for each fold, and sets it beside a linear fit and trees.

    Where no rows are held out, the metrics are named `fit/…` in place of `test/…`.
    """

    title = "Regression"
    model_type = Regressor
    data_type = TableData
    purpose = "regression"
    pairing = "A regression takes data=table, with data.target."
    headline: ClassVar[Mapping[str, str]] = {
        **{f"test/{name}": label for name, label in _LABELS.items()},
        **{f"fit/{name}": f"{label} (fit)" for name, label in _LABELS.items()},
    }
    tables = (RESOLUTION,)

    def test(self, model: Any, data: Any, fit: Fit) -> Outcome:
        splits, data = each_split(model, data), with_all_tested(data)
        examples, names, stage = data.test, data.targets, "test" if data.holdout else "fit"
        result = _residuals(examples, model.to(fit.device).predictions(examples).numpy())
        model.cpu()
        # Trees would learn by heart the rows that judge them.
        chosen = _BASELINES if data.holdout else {"linear": _BASELINES["linear"]}
        baselines = {key: result._replace(predictions=np.empty_like(result.targets)) for key in chosen}
        for _, split, tested in splits:
            for key, (_, predict) in chosen.items():
                baselines[key].predictions[tested] = predict(split)

        metrics = {f"{stage}/{name}": value for name, value in result.summary(names).items()}
        if data.holdout:
            metrics |= {
                f"test/{name}_error": standard_error(r) for name, r in result.resampled(names).items()
            }
        for key, baseline in baselines.items():
            metrics |= {
                f"baseline/{key}_{name}": x for name, x in baseline.summary(names).items() if "/" not in name
            }
        profiles = pd.concat({name: result.profile(n) for n, name in enumerate(names)}, names=["target"])
        tables = {
            PREDICTIONS: _table(data, examples, result.predictions),
            RESOLUTION: profiles.reset_index(0),
        }

        def sections() -> list[Section]:
            caption = (
                "The loss is χ² per point, or without errors the mean squared residual over the variance."
            )
            feature = (data.features[0], examples.inputs[:, 0]) if data.input_shape == [1] else None
            results = {"Model": result, **{chosen[key][0]: each for key, each in baselines.items()}}
            # With nothing held out, the validation rows are the training rows.
            epochs = [
                {key: value for key, value in epoch.items() if data.holdout or not key.startswith("val/")}
                for epoch in fit.epochs
            ]
            return [
                *([Section("Learning curves", caption, learning_curves(epochs))] if epochs else []),
                *regression_sections(results, names, feature),
                *circuit_sections(model),
            ]

        return Outcome(metrics, tables, sections)

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        origin = " (trained or tested on GENERATED data)" if generated else ""
        rows = {"test/": "Test", "fit/": "Fit of all rows"}
        rows |= {f"baseline/{key}_": f"  {label}" for key, (label, _) in _BASELINES.items()}
        lines = [
            f"{title}: {', '.join(values)}"
            for start, title in rows.items()
            if (
                values := [
                    f"{_LABELS[key]} {shown(metrics, start + key)}"
                    for key in _LABELS
                    if start + key in metrics
                ]
            )
        ]
        return [lines[0] + origin, *lines[1:]] if lines else []

    def predict(self, model: Any, data: TableData, source: Path) -> pd.DataFrame:
        examples = new_examples(data, source)
        predictions = (
            model.predictions(examples).numpy() if len(examples) else np.empty((0, len(data.targets)))
        )
        return _table(data, examples, predictions)

    def export(self, model: Any, data: TableData) -> Export:
        return examples_export(members(model), data, "predictions", "targets", data.targets)

    def resampled_metrics(
        self, predictions: pd.DataFrame, metrics: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        names = [
            key.removeprefix("test/resolution").removeprefix("/")
            for key in metrics
            if key.startswith("test/resolution")
        ]
        if not names:
            return {}

        def columns(stem: str) -> np.ndarray:
            if missing := [stem + end for end in suffixes(names, "_") if stem + end not in predictions]:
                raise ValueError(f"it has no column {missing[0]!r}.")
            return np.column_stack(
                [column_of_numbers(predictions, stem + end) for end in suffixes(names, "_")]
            )

        weights = (
            column_of_numbers(predictions, "weight") if "weight" in predictions else np.ones(len(predictions))
        )
        errors = columns("error") if "test/chi2" in metrics else None
        result = Residuals(columns("target"), columns("prediction"), weights, errors)
        return {f"test/{name}": replicas for name, replicas in result.resampled(names).items()}


def _residuals(examples: Examples, predictions: np.ndarray) -> Residuals:
    assert examples.targets is not None
    weights = np.ones(len(examples)) if examples.weights is None else examples.weights
    return Residuals(examples.targets, predictions, weights, examples.target_errors)


def _table(data: TableData, examples: Examples, predictions: np.ndarray) -> pd.DataFrame:
    """`target`, `error` and `prediction`. With several targets, each is followed by the target's name."""
    known = {"target": examples.targets, "error": examples.target_errors, "prediction": predictions}
    columns = {
        stem + end: values[:, place]
        for place, end in enumerate(suffixes(data.targets, "_"))
        for stem, values in known.items()
        if values is not None
    }
    return results_table(examples, columns)
