"""Data modules, file readers, and the simulation behind the built-in sample."""

from qtorch.data.hit_graph import HitGraph
from qtorch.data.trackml import TrackMLData

__all__ = ["HitGraph", "TrackMLData"]
