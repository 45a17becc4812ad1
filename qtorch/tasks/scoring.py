"""What the tasks share whose models give each example a score for its class."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
import torch

from qtorch.metrics import BinaryScores
from qtorch.report.compare import Additions
from qtorch.report.compare_groups import Group, series
from qtorch.report.compare_plots import false_positive_rates, roc_figure
from qtorch.report.page import Section
from qtorch.tasks.task import Task

_MAX_CURVES = 8


class ScoringTask(Task):
    """A task whose predictions have the columns `label` and `prediction`, and for two classes `score`."""

    headline: ClassVar[Mapping[str, str]] = {"test/auc": "AUC", "test/accuracy": "Accuracy"}
    pairing = (
        "Hit graphs (data=trackml) go with model=qgnn and the other graph models, and no other data does."
    )

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        origin = " (trained or tested on GENERATED data)" if generated else ""
        baselines = [name for name in metrics if name.startswith("baseline/") and name.endswith("auc")]
        return [
            f"Test accuracy {metrics['test/accuracy']:.5f}, AUC {metrics['test/auc']:.6f}{origin}",
            *(f"  {name}: {metrics[name]:.4f}" for name in baselines),
        ]

    def compared_results(self, predictions: pd.DataFrame) -> np.ndarray | None:
        """The ROC curve of a run with two classes."""
        if missing := {"label", "prediction"} - set(predictions.columns):
            raise ValueError(f"it has no column {min(missing)!r}.")
        if "score" not in predictions or predictions["label"].nunique() != 2:
            return None
        numbers = predictions.filter(["score", "weight"]).astype(float)
        if not np.isfinite(numbers).all(axis=None):
            raise ValueError("a score or weight is not a finite number.")
        # Labels are the user's own names in the user's own order, so the predictions say which one is scored.
        top = numbers["score"].idxmax()
        signal = (predictions["label"] == predictions["prediction"][top]) == (numbers["score"][top] > 0.5)
        columns = {name: torch.tensor(column.to_numpy()) for name, column in numbers.items()}
        result = BinaryScores(columns["score"], torch.tensor(signal.to_numpy()).long(), columns.get("weight"))
        return false_positive_rates(result)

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
        return Additions({"roc": Section("ROC curves", caption, roc_figure(drawn))}, [])
