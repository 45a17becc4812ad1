"""What the tasks share whose models give each example a score for its class."""

import logging
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
import torch

from qtorch.metrics import BinaryScores, ClassScores
from qtorch.metrics.bootstrap import resampled_auc, resampled_means, standard_error
from qtorch.metrics.rates import CLIPPED, clipping_warnings
from qtorch.report.compare import Additions
from qtorch.report.compare_groups import Group, partition, series
from qtorch.report.compare_plots import EFFICIENCIES, false_positive_rates, roc_figure
from qtorch.report.numbers import with_error
from qtorch.report.page import Section
from qtorch.report.style import plain
from qtorch.tasks.task import Task

log = logging.getLogger(__name__)

ROC = "roc.csv"
TREES = "Boosted trees"
SUMMED_PT = "Summed pT"
FOREST = "Isolation forest"

_MAX_CURVES = 8


class ScoringTask(Task):
    """A task whose predictions have the columns `label` and `prediction`, and for two classes `score`."""

    headline: ClassVar[Mapping[str, str]] = {"test/auc": "AUC", "test/accuracy": "Accuracy"}
    pairing = (
        "Hit graphs (data=trackml) go with model=qgnn and the other graph models, and no other data does."
    )
    output_columns: ClassVar[tuple[str, ...]] = (*Task.output_columns, "fold")
    compared_tables = (ROC,)

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        origin = " (trained or tested on GENERATED data)" if generated else ""
        baselines = [name for name in metrics if name.startswith("baseline/") and name.endswith("auc")]
        return [
            f"Test accuracy {shown(metrics, 'test/accuracy')}, AUC {shown(metrics, 'test/auc')}{origin}",
            *(f"  {name}: {shown(metrics, name)}" for name in baselines),
        ]

    def compared_results(self, predictions: pd.DataFrame) -> np.ndarray | None:
        """The ROC curve of a run with two classes."""
        if missing := {"label", "prediction"} - set(predictions.columns):
            raise ValueError(f"it has no column {min(missing)!r}.")
        result = binary_scores(predictions)
        return None if result is None else false_positive_rates(result)

    def resampled_metrics(
        self, predictions: pd.DataFrame, metrics: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        if (result := binary_scores(predictions)) is not None:
            return {f"test/{name}": replicas for name, replicas in result.resampled().items()}
        labels = predictions["label"]
        weights = (
            column_of_numbers(predictions, "weight") if "weight" in predictions else np.ones(len(labels))
        )
        found = {"test/accuracy": resampled_means((labels == predictions["prediction"]).to_numpy(), weights)}
        columns = {label: f"probability_{label}" for label in labels.unique()}
        if len(columns) > 2 and all(name in predictions for name in columns.values()):
            areas = [
                resampled_auc(column_of_numbers(predictions, name), (labels == label).to_numpy(), weights)
                for label, name in columns.items()
            ]
            found["test/auc"] = np.mean(areas, axis=0)
        return found

    @staticmethod
    def compare(groups: Sequence[Group], swept: Sequence[str]) -> Additions:
        drawn = [group for group in groups if all(isinstance(run.results, np.ndarray) for run in group.runs)]
        if not drawn:
            return Additions({}, [])
        caption = (
            "False positive rate at fixed efficiency, and its inverse. Bands are standard errors over seeds."
        )
        for key in swept:
            if len(drawn) > _MAX_CURVES:  # Thinned by setting, as a choice by test score would flatter.
                drawn = [members[-1] for members in series(drawn, key).values()]
                caption += f" Only the last value of {key} is drawn."
        return Additions(
            {"roc": Section("ROC curves", caption, roc_figure(drawn, _baseline_curves(drawn)))}, []
        )


def shown(metrics: Mapping[str, float], name: str) -> str:
    """A metric for the log, with its error if it has one."""
    if name + CLIPPED in metrics:
        return f"{metrics[name]:g} (CLIPPED)"
    return with_error(metrics[name], metrics.get(f"{name}_error", np.nan), 4)


def log_against_labels(result: ClassScores, total: int, unit: str, can_tell: bool) -> None:
    """Log the `result` on new input of `total` examples. If one `can_tell`, it has none from training."""
    count = len(result.labels)
    if not result.has_every_class():
        if can_tell and count < total:
            log.info("Too few %s are known to be outside the training data to judge the scores by.", unit)
        return
    metrics = result.summary() | {
        f"{name}_error": standard_error(r) for name, r in result.resampled().items()
    }
    if not can_tell:
        which = "all their labels, which is no test if any were among the training data"
    elif count < total:
        which = f"the labels of the {count:,} {unit}, of {total:,}, that are known not to be training data"
    else:
        which = f"the labels of {count:,} {unit} that their model was not trained on"
    log.info("Against %s: accuracy %s, AUC %s", which, shown(metrics, "accuracy"), shown(metrics, "auc"))
    for line in clipping_warnings({name: 1 for name in metrics if name.startswith(("auc", "accuracy"))}):
        log.warning("%s", line.removeprefix("WARNING: "))


def binary_scores(predictions: pd.DataFrame) -> BinaryScores | None:
    """The scores in a predictions.csv that was read as text. None unless it has two classes."""
    if "score" not in predictions or predictions["label"].nunique() != 2:
        return None
    scores = column_of_numbers(predictions, "score")
    # Labels are the user's own names in the user's own order, so the predictions say which one is scored.
    top = scores.argmax()
    signal = (predictions["label"] == predictions["prediction"].iloc[top]) == (scores[top] > 0.5)
    weights = torch.tensor(column_of_numbers(predictions, "weight")) if "weight" in predictions else None
    return BinaryScores(torch.tensor(scores), torch.tensor(signal.to_numpy()).long(), weights)


def column_of_numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    """A column (N,) of a table that was read as text."""
    if not np.isfinite(numbers := table[name].astype(float).to_numpy()).all():
        raise ValueError(f"a {name} is not a finite number.")
    return numbers


def _baseline_curves(groups: Sequence[Group]) -> dict[str, np.ndarray]:
    """The baselines' ROC curves. They depend on the data alone, so rows with the same data share one."""

    def data_of(group: Group) -> str:
        keys = [key for key in group.shown if key.startswith("data.") and key != "data.batch_size"]
        source = [group.runs[0].data] if len({each.runs[0].data for each in groups}) > 1 else []
        settings = (f"{key.removeprefix('data.')}={group.text(key)}" for key in keys)
        return "".join(f", {each}" for each in (*source, *settings))

    curves = {}
    for data, members in partition(groups, data_of).items():
        tables = [run.tables.get(ROC, ()) for group in members for run in group.runs]
        for name in (TREES, SUMMED_PT, FOREST):
            if found := [
                table[name] for table in tables if name in table and len(table) == len(EFFICIENCIES)
            ]:
                curves[plain(name) + data] = np.mean(np.array(found, float), axis=0)
    return curves
