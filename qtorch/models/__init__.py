"""LightningModules, one for each kind of task."""

from qtorch.models.classifier import Classifier
from qtorch.models.detector import Detector
from qtorch.models.edge_classifier import EdgeClassifier
from qtorch.models.gan import GAN
from qtorch.models.minimised import MinimisedModule
from qtorch.models.regressor import Regressor
from qtorch.models.vqe import VQE

__all__ = ["GAN", "VQE", "Classifier", "Detector", "EdgeClassifier", "MinimisedModule", "Regressor"]
