"""LightningModules, one for each kind of task."""

from qtorch.models.classifier import Classifier
from qtorch.models.edge_classifier import EdgeClassifier
from qtorch.models.minimised import MinimisedModule

__all__ = ["Classifier", "EdgeClassifier", "MinimisedModule"]
