"""The quantum convolutional network of Cong et al. (2019), with two layouts of its gates."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count, pairwise
from typing import Annotated, Any, Literal

import pennylane as qml
import torch
from pydantic import Field
from torch import Tensor, nn

from qtorch.arguments import Count, Rounds, Wires, checked
from qtorch.nn.ansatz import Ansatz, ring_pairs
from qtorch.nn.embedding import AmplitudeEmbedding
from qtorch.nn.readout import ProbabilityReadout, wires_for
from qtorch.nn.vqc import VQC

__all__ = ["QCNN", "ChainPooling", "ConvolutionPooling", "QCNNEnsemble"]

Block = Literal["ry", "so4", "su4"]

_BLOCK_WEIGHTS = {"ry": 2, "so4": 6, "su4": 15}
_POOLING_WEIGHTS = 2


class ConvolutionPooling(Ansatz):
    """Stages of convolution and pooling that halve the wires until `kept` are left.

    Within a stage, every pair of neighbours shares one `block` of Hur et al. (2022): "ry" (2 angles),
    "so4" (6) or "su4" (15). It is applied `convolutions` times, with new weights each time. Pooling takes
    2 angles.
    """

    @checked
    def __init__(self, block: Block = "su4", convolutions: Rounds = 1, kept: Count = 1) -> None:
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
        stages = len(_stages(wires, self.kept)) - 1
        return stages * (self.convolutions * self.weights_per_block + _POOLING_WEIGHTS)

    def __call__(self, weights: Tensor, wires: Sequence[int]) -> None:
        stages, size = _stages(wires, self.kept), self.weights_per_block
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
        return _stages(wires, self.kept)[-1]


class ChainPooling(Ansatz):
    """The layout of Monaco et al. (arXiv 2208.08748) for an open chain, where each pair has its own angles.

    RY and a CNOT chain come first and last. Between them, stages of `convolutions` and one pooling halve
    the wires until `kept` are left.
    """

    @checked
    def __init__(self, convolutions: Rounds = 1, kept: Count = 2) -> None:
        self.convolutions, self.kept = convolutions, kept

    def convolve(self, angles: Iterator[Any], wires: Sequence[int]) -> None:
        """RX on the even pairs and CNOT on the odd, then the reverse, then RY. A pair shares its RX angle."""
        for shift in (0, 1):
            for first in range(-shift, len(wires), 2):
                angle = next(angles)
                for wire in wires[max(first, 0) : first + 2]:
                    qml.RX(angle, wire)
            _cnots(list(pairwise(wires))[1 - shift :: 2])
        _turn_each(angles, wires)

    def pool(self, angles: Iterator[Any], wires: Sequence[int], kept: Sequence[int]) -> None:
        """Rotate each `kept` wire, by one of two angles if the wire before it is dropped."""
        controls = {second: first for first, second in pairwise(wires) if first not in kept}
        for wire in kept:
            if wire in controls:
                for outcome in (0, 1):
                    qml.ctrl(qml.RX(next(angles), wire), controls[wire], [outcome])
            else:
                qml.RX(next(angles), wire)

    def weight_count(self, wires: Sequence[int]) -> int:
        angles = count()
        with qml.QueuingManager.stop_recording():
            self._apply(angles, wires)
        return next(angles)

    def __call__(self, weights: Tensor, wires: Sequence[int]) -> None:
        self._apply(iter(weights), wires)

    def readout(self, wires: Sequence[int]) -> Sequence[int]:
        return _stages(wires, self.kept, dropped_first=True)[-1]

    def _apply(self, angles: Iterator[Any], wires: Sequence[int]) -> None:
        stages = _stages(wires, self.kept, dropped_first=True)
        _turn_each(angles, wires)
        _cnots(pairwise(wires))
        for active, kept in pairwise(stages):
            for _ in range(self.convolutions):
                self.convolve(angles, active)
            self.pool(angles, active, kept)
        _cnots(pairwise(stages[-1]))
        _turn_each(angles, stages[-1])


class QCNN(VQC):
    """A `VQC` that pools down to just enough wires to tell the classes apart.

    `block` is one of those of `ConvolutionPooling`, or "chain" for `ChainPooling`. The defaults are those of
    `model=qcnn`: an `AmplitudeEmbedding` with fixed scales, uniform initial angles and `ProbabilityReadout`.
    """

    default_lr = 0.03
    default_sparsity = 0.0

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int,
        wires: Wires | None = 6,
        block: Literal[Block, "chain"] = "su4",
        convolutions: Rounds = 3,
        ansatz: Ansatz | None = None,
        **settings: Any,
    ) -> None:
        layout = ChainPooling if block == "chain" else partial(ConvolutionPooling, block)
        ansatz = ansatz or layout(convolutions, kept=wires_for(classes))
        defaults: dict[str, Any] = {
            "embedding": AmplitudeEmbedding(),
            "readout": ProbabilityReadout(),
            "train_scales": False,
            "initial_spread": None,
            "final_rotations": False,
        }
        super().__init__(input_shape, classes, wires, layers=1, ansatz=ansatz, **defaults | settings)


class QCNNEnsemble(nn.ModuleList):
    """`members` copies of a `QCNN` with these `settings`, each from its own initial angles.

    It returns the mean of their logits, which for `DirectReadout` are log-probabilities.
    """

    @checked
    def __init__(self, members: Annotated[Count, Field(le=100)] = 1, **settings: Any) -> None:
        super().__init__(QCNN(**settings) for _ in range(members))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to logits (batch, classes)."""
        return torch.stack([member(inputs) for member in self]).mean(0)


def _stages(wires: Sequence[int], kept: int, dropped_first: bool = False) -> list[list[int]]:
    """The active wires before each stage, and after the last. A stage drops one wire of each pair."""
    if len(wires) <= kept:
        raise ValueError(f"Pooling down to {kept} wires needs more than {len(wires)} to start with.")
    stages = [list(wires)]
    while len(active := stages[-1]) > kept:
        dropped = (active[:-1:2] if dropped_first else active[1::2])[: len(active) - kept]
        stages.append([wire for wire in active if wire not in dropped])
    return stages


def _turn_each(angles: Iterator[Any], wires: Sequence[int]) -> None:
    for wire in wires:
        qml.RY(next(angles), wire)


def _cnots(pairs: Iterable[tuple[int, int]]) -> None:
    for pair in pairs:
        qml.CNOT(pair)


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
