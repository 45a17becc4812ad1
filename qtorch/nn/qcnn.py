"""The quantum convolutional network of Cong et al. (2019), with the blocks of Hur et al. (2022)."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
from torch import Tensor

from qtorch.checks import require_choice, require_positive
from qtorch.nn.ansatz import Ansatz, ring_pairs
from qtorch.nn.readout import wires_for
from qtorch.nn.vqc import VQC

_BLOCK_WEIGHTS = {"ry": 2, "so4": 6, "su4": 15}
_POOLING_WEIGHTS = 2


class ConvolutionPooling(Ansatz):
    """Stages of convolution and pooling that halve the wires until `kept` are left.

    Within a stage, every pair of neighbours shares one `block`: "ry" (2 angles), "so4" (6) or "su4" (15).
    It is applied `convolutions` times, with new weights each time. Pooling takes 2 angles.
    """

    def __init__(self, block: str = "su4", convolutions: int = 1, kept: int = 1) -> None:
        require_choice(_BLOCK_WEIGHTS, block=block)
        require_positive(convolutions=convolutions, kept=kept)
        self.block, self.convolutions, self.kept = block, convolutions, kept
        self.weights_per_block = _BLOCK_WEIGHTS[block]

    def convolve(self, weights: Tensor, first: int, second: int) -> None:
        """The gates on one pair of neighbours. `weights` has shape (weights_per_block,)."""
        if self.block == "su4":
            _general_block(weights, first, second)
            return
        for index in range(0, self.weights_per_block, 2):
            qml.RY(weights[index], first)
            qml.RY(weights[index + 1], second)
            if index < 4:
                qml.CNOT([first, second])

    def pool(self, weights: Tensor, dropped: int, kept: int) -> None:
        """Rotate `kept` by one of two `weights`, according to the state of `dropped`."""
        qml.CRZ(weights[0], [dropped, kept])
        qml.X(dropped)
        qml.CRX(weights[1], [dropped, kept])

    def weight_count(self, wires: Sequence[int]) -> int:
        stages = len(self._stages(wires)) - 1
        return stages * (self.convolutions * self.weights_per_block + _POOLING_WEIGHTS)

    def __call__(self, weights: Tensor, wires: Sequence[int]) -> None:
        stages, size = self._stages(wires), self.weights_per_block
        for stage, shared in enumerate(weights.reshape(len(stages) - 1, -1)):
            active = stages[stage]
            even, odd = ring_pairs(active)
            for index in range(self.convolutions):
                for pair in even + odd:
                    self.convolve(shared[index * size : (index + 1) * size], *pair)
            for kept, dropped in even:
                if dropped not in stages[stage + 1]:
                    self.pool(shared[-_POOLING_WEIGHTS:], dropped, kept)

    def readout(self, wires: Sequence[int]) -> Sequence[int]:
        return self._stages(wires)[-1]

    def _stages(self, wires: Sequence[int]) -> list[list[int]]:
        """The active wires before each stage, and after the last."""
        if len(wires) <= self.kept:
            raise ValueError(f"Pooling down to {self.kept} wires needs more than {len(wires)} to start with.")
        stages = [list(wires)]
        while len(active := stages[-1]) > self.kept:
            dropped = active[1::2][: len(active) - self.kept]
            stages.append([wire for wire in active if wire not in dropped])
        return stages


class QCNN(VQC):
    """A `VQC` of one `ConvolutionPooling`, which keeps just enough wires to tell the classes apart."""

    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int,
        wires: int | None = 8,
        block: str = "su4",
        convolutions: int = 1,
        ansatz: Ansatz | None = None,
        **settings: Any,
    ) -> None:
        ansatz = ansatz or ConvolutionPooling(block, convolutions, kept=wires_for(classes))
        super().__init__(input_shape, classes, wires, layers=1, ansatz=ansatz, **settings)


def _general_block(weights: Tensor, first: int, second: int) -> None:
    """Any two-wire unitary, from 15 angles and three CNOTs."""
    qml.U3(*weights[0:3], first)
    qml.U3(*weights[3:6], second)
    qml.CNOT([first, second])
    qml.RY(weights[6], first)
    qml.RZ(weights[7], second)
    qml.CNOT([second, first])
    qml.RY(weights[8], first)
    qml.CNOT([first, second])
    qml.U3(*weights[9:12], first)
    qml.U3(*weights[12:15], second)
