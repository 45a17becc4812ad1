"""Quantum layers, the networks built from them, and their classical twins."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtorch.nn.ansatz import MPS, TTN, Ansatz, PairwiseAnsatz
    from qtorch.nn.blocks import ClassicalBlock, QuantumBlock, parallel_circuits
    from qtorch.nn.embedding import AngleEmbedding
    from qtorch.nn.graph import Graph, SegmentGNN
    from qtorch.nn.layer import QuantumLayer

__all__ = [
    "MPS",
    "TTN",
    "AngleEmbedding",
    "Ansatz",
    "ClassicalBlock",
    "Graph",
    "PairwiseAnsatz",
    "QuantumBlock",
    "QuantumLayer",
    "SegmentGNN",
    "parallel_circuits",
]
_MODULES = ("layer", "ansatz", "embedding", "blocks", "graph")


def __getattr__(name: str) -> Any:
    """Import on first use, because PennyLane takes a second to load and brings matplotlib with it."""
    if name in __all__:
        for module in (import_module(f"{__name__}.{each}") for each in _MODULES):
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
