"""The published anomaly detectors, arXiv 2112.04958, 2502.17301 and 2301.10780.

The autoencoders' swap test against fresh wires measures the probability that the trash wires read zero, so
these circuits measure that directly. Their score is 1 minus it.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from qtorch.arguments import Count, Layers, Positive, Share, checked
from qtorch.nn.cloud_networks import Particles
from qtorch.nn.detectors import ListedWires, OneClassMachine, infidelity, trash_wires
from qtorch.nn.embedding import Embedding
from qtorch.nn.layer import QuantumLayer
from qtorch.nn.preprocessing import Standardise
from qtorch.nn.published_clouds import OneQubitAngles
from qtorch.nn.whitening import RowPreprocessing

_HALF_TURN = partial(nn.init.uniform_, a=0, b=math.pi)


class PublishedQAE(nn.Module):
    """RX(x), RY(w / 2) and a CNOT for each pair of wires. Each feature goes from [0, limit] to [0, π]."""

    limits: Tensor

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        limits: Sequence[Positive] = (1000, 900, 1000, 1000),
        trash: Count = 2,
        backend: Any = None,
    ) -> None:
        super().__init__()
        if list(input_shape) != [len(limits)]:
            raise ValueError(
                f"limits has {len(limits)} values, but an input has the shape {list(input_shape)}."
            )
        register, measured = range(len(limits)), trash_wires(len(limits), trash)

        def circuit(inputs: Tensor, weights: Tensor) -> Any:
            qml.AngleEmbedding(inputs, register, rotation="X")
            qml.AngleEmbedding(weights / 2, register, rotation="Y")
            _link_all(register)
            return qml.probs(measured)

        self.circuit = QuantumLayer(circuit, {"weights": (len(limits),)}, _HALF_TURN, backend)
        self.register_buffer("limits", torch.tensor(limits, dtype=torch.get_default_dtype()))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, features) to scores (batch,)."""
        return infidelity(self.circuit(math.pi * (inputs / self.limits).clamp(0, 1)))


class ParticleQAE(nn.Module):
    """RY and RZ by `OneQubitAngles`, a trained rotation of each wire, and a CNOT for each pair of wires."""

    @checked
    def __init__(
        self, input_shape: Sequence[int], wires: ListedWires = 10, trash: Count = 8, backend: Any = None
    ) -> None:
        super().__init__()
        self.angles = OneQubitAngles(input_shape, wires)
        register, measured = range(wires), trash_wires(wires, trash)

        def circuit(inputs: Tensor, weights: Tensor) -> Any:
            qml.AngleEmbedding(inputs[..., :wires], register, rotation="Y")
            qml.AngleEmbedding(inputs[..., wires:], register, rotation="Z")
            for wire in register:
                qml.Rot(weights[wire, 0], weights[wire, 1], weights[wire, 2], wire)
            _link_all(register)
            return qml.probs(measured)

        self.circuit = QuantumLayer(circuit, {"weights": (wires, 3)}, _HALF_TURN, backend)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, particles, features) to scores (batch,)."""
        return infidelity(self.circuit(self.angles(inputs)))


class DenseEmbedding(Embedding):
    """Each wire holds a pair (a, b). `repeats` times: U(π/2, a, b), a chain of CNOTs, and U(a, b, 0)."""

    def __init__(self, repeats: int) -> None:
        self.repeats = repeats

    def capacity(self, wires: int) -> int:
        return 2 * wires

    def encode(self, features: Tensor, wires: int) -> Tensor:
        return pad(features, (0, 2 * wires - features.shape[1]))

    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        for _ in range(self.repeats):
            for place, wire in enumerate(wires):
                qml.U2(inputs[..., 2 * place], inputs[..., 2 * place + 1], wire)
            for pair in pairwise(wires):
                qml.CNOT(pair)
            for place, wire in enumerate(wires):  # U(a, b, 0), as its fixed angle cannot join a batch.
                qml.RY(inputs[..., 2 * place], wire)
                qml.PhaseShift(inputs[..., 2 * place + 1], wire)


class PublishedOneClassQSVM(OneClassMachine):
    """A `OneClassMachine` on `DenseEmbedding`, with a wire for every two features.

    The paper's features come from a classical autoencoder and lie between ±1. Here they are
    tanh(`input_scale` × the standardised feature). A cloud with six `particles` has the paper's 16.
    """

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        repeats: Layers = 3,
        input_scale: Positive = 0.1,
        nu: Share = 0.01,
        max_rows: Count = 600,
        particles: Particles = 6,
        backend: Any = None,
    ) -> None:
        rows = RowPreprocessing(input_shape, particles)
        super().__init__(DenseEmbedding(repeats), math.ceil(rows.width / 2), nu, max_rows, backend)
        self.preprocess, self.input_scale = rows.append(Standardise([rows.width])), input_scale

    def encode(self, inputs: Tensor) -> Tensor:
        return self.embedding.encode((self.preprocess(inputs) * self.input_scale).tanh(), self.wires)


def _link_all(wires: Sequence[int]) -> None:
    for pair in combinations(wires, 2):
        qml.CNOT(pair)
