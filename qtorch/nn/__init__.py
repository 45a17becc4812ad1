"""Quantum layers, the networks built from them, and their classical twins.

PennyLane imports matplotlib, so these modules import it only when they apply a gate.
"""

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
