"""Data modules, file readers, and the built-in samples."""

from qtorch.data.classification import ClassificationData, Source
from qtorch.data.digits import DigitsData, MNISTData
from qtorch.data.examples import Examples
from qtorch.data.jets import JetData
from qtorch.data.particles import ParticleData
from qtorch.data.partons import PartonData
from qtorch.data.pileup import PileupData
from qtorch.data.table import TableData
from qtorch.data.tracking.hit_graph import HitGraph
from qtorch.data.tracking.trackml import TrackMLData

__all__ = [
    "ClassificationData",
    "DigitsData",
    "Examples",
    "HitGraph",
    "JetData",
    "MNISTData",
    "ParticleData",
    "PartonData",
    "PileupData",
    "Source",
    "TableData",
    "TrackMLData",
]
