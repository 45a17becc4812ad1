"""The circuits of the quantum tracking studies, arXiv 2003.08126 (2020) and 2109.12636 (2021)."""

from collections.abc import Sequence

import pennylane as qml
from torch import Tensor

from qtorch.arguments import Layers, checked
from qtorch.nn.ansatz import MPS, TTN, Ansatz, PairwiseAnsatz, ring_pairs


class SixWireTree(PairwiseAnsatz):
    """The 2020 tree: five RY, RY, CNOT blocks that end on wire 4, and a last RY. Takes 11 angles."""

    def pairs(self, wires: Sequence[int]) -> list[tuple[int, int]]:
        if len(wires) != 6:
            raise ValueError(f"This tree takes 6 wires, not {len(wires)}.")
        return [(wires[dropped], wires[kept]) for dropped, kept in ((0, 1), (2, 3), (5, 4), (1, 3), (3, 4))]

    def block(self, weights: Tensor, dropped: int, kept: int) -> None:
        # The paper gives the first angle to the lower wire, whichever is the control.
        super().block(weights if dropped < kept else weights.flip(0), dropped, kept)

    def root(self, wires: Sequence[int]) -> int:
        return wires[4]


class _CZBlocks(PairwiseAnsatz):
    def block(self, weights: Tensor, dropped: int, kept: int) -> None:
        qml.RY(weights[0], dropped)
        qml.RY(weights[1], kept)
        qml.CZ([dropped, kept])


class CZTTN(_CZBlocks, TTN):
    """The 2021 tree: `TTN` with CZ in place of CNOT."""


class CZMPS(_CZBlocks, MPS):
    """The 2021 chain: `MPS` with CZ in place of CNOT."""


class Circuit10(Ansatz):
    """RY on each wire, then `layers` times a ring of CZs and RY on each wire. Takes n (layers + 1) angles."""

    @checked
    def __init__(self, layers: Layers = 3) -> None:
        self.layers = layers

    def weight_count(self, wires: Sequence[int]) -> int:
        return len(wires) * (self.layers + 1)

    def __call__(self, weights: Tensor, wires: Sequence[int]) -> None:
        even, odd = ring_pairs(wires)
        for layer, angles in enumerate(weights.reshape(-1, len(wires))):
            for pair in even + odd if layer else ():
                qml.CZ(pair)
            qml.AngleEmbedding(angles, wires, rotation="Y")


class Circuit19(Ansatz):
    """`layers` times RX and RZ on each wire, then a ring of controlled rotations. Takes 3n × layers angles.

    As in the authors' code, each is CNOT^(θ/π): CRX(θ), with a phase of θ/2 on the control.
    """

    @checked
    def __init__(self, layers: Layers = 3) -> None:
        self.layers = layers

    def weight_count(self, wires: Sequence[int]) -> int:
        if len(wires) < 2:
            raise ValueError("Circuit 19 takes at least 2 wires.")
        return 3 * len(wires) * self.layers

    def __call__(self, weights: Tensor, wires: Sequence[int]) -> None:
        for about_x, about_z, controlled in weights.reshape(self.layers, 3, len(wires)):
            qml.AngleEmbedding(about_x, wires, rotation="X")
            qml.AngleEmbedding(about_z, wires, rotation="Z")
            for index in reversed(range(len(wires))):
                qml.CRX(controlled[index], [wires[index], wires[(index + 1) % len(wires)]])
                qml.PhaseShift(controlled[index] / 2, wires[index])
