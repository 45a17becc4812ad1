"""Figures of merit, built on torchmetrics."""

from qtorch.metrics.binary import BinaryScores
from qtorch.metrics.multiclass import ClassScores
from qtorch.metrics.tagging import TaggingPower

__all__ = ["BinaryScores", "ClassScores", "TaggingPower"]
