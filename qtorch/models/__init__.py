"""LightningModules, one for each kind of task."""

from qtorch.models.edge_classifier import EdgeClassifier

__all__ = ["EdgeClassifier"]
