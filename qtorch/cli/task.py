"""What the commands need to know of each kind of task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from lightning import LightningDataModule, LightningModule

from qtorch.cli.fit import Fit
from qtorch.report.page import Section


class Outcome(NamedTuple):
    """A trained model's results on the test set."""

    metrics: dict[str, float]
    predictions: pd.DataFrame
    sections: Callable[[], Sequence[Section]]
    """Draws the figures. It is called last, so that a fault in one costs no result"""


class Task(NamedTuple):
    """A kind of model, the kind of data that it takes, and how to train, test and apply it."""

    title: str
    model: type[LightningModule]
    data: type[LightningDataModule]
    fit: Callable[..., Fit]
    """Takes what `qtorch.cli.fit.fit` takes"""
    test: Callable[[Any, Any, Fit], Outcome]
    """Takes the model, the data module and the fit"""
    predict: Callable[[Any, Any, Path], pd.DataFrame]
    """Takes the model, the data module and a path to score"""
