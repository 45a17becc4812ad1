"""Figures of merit, built on torchmetrics."""

from qtorch.metrics.binary import BinaryScores

__all__ = ["BinaryScores"]
