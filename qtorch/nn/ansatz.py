"""Variational circuits: the trainable gates between the embedding and the measurement."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import pennylane as qml
from torch import Tensor


class Ansatz(ABC):
    """A pattern of trainable gates on any list of wires. It holds no weights itself."""

    @abstractmethod
    def weight_count(self, wires: Sequence[int]) -> int:
        """The number of angles that the gates on `wires` take."""

    @abstractmethod
    def __call__(self, weights: Tensor, wires: Sequence[int]) -> None:
        """Apply the gates. `weights` has shape (weight_count,), in radians."""

    def readout(self, wires: Sequence[int]) -> Sequence[int]:
        """The wires to measure."""
        return wires


class PairwiseAnsatz(Ansatz):
    """Two-wire blocks that funnel every wire into the last one, then RY on that wire.

    Override `pairs` for another layout, or `block` and `weights_per_block` for other gates.
    """

    weights_per_block = 2

    @abstractmethod
    def pairs(self, wires: Sequence[int]) -> list[tuple[int, int]]:
        """The (dropped, kept) wires of each block, in time order."""

    def block(self, weights: Tensor, dropped: int, kept: int) -> None:
        """RY on both wires, then a CNOT onto the kept one. `weights` has shape (weights_per_block,)."""
        qml.RY(weights[0], dropped)
        qml.RY(weights[1], kept)
        qml.CNOT([dropped, kept])

    def weight_count(self, wires: Sequence[int]) -> int:
        return self.weights_per_block * len(self.pairs(wires)) + 1

    def __call__(self, weights: Tensor, wires: Sequence[int]) -> None:
        size = self.weights_per_block
        for index, (dropped, kept) in enumerate(self.pairs(wires)):
            self.block(weights[index * size : (index + 1) * size], dropped, kept)
        qml.RY(weights[-1], wires[-1])

    def readout(self, wires: Sequence[int]) -> Sequence[int]:
        return wires[-1:]


class TTN(PairwiseAnsatz):
    """Tree tensor network: neighbours merge level by level. Takes 2n − 1 angles on n wires."""

    def pairs(self, wires: Sequence[int]) -> list[tuple[int, int]]:
        if len(wires) < 2:
            return []
        level = list(zip(wires[::2], wires[1::2], strict=False))
        unpaired = wires[2 * len(level) :]
        return level + self.pairs([*wires[1::2], *unpaired])


class MPS(PairwiseAnsatz):
    """Matrix product state: each wire merges into the next. Takes 2n − 1 angles on n wires."""

    def pairs(self, wires: Sequence[int]) -> list[tuple[int, int]]:
        return list(pairwise(wires))
