"""The published classifiers of particle clouds, arXiv 2502.17301 and 2403.04990."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pennylane as qml
import torch
from pydantic import Field
from torch import Tensor, nn

from qtorch.arguments import Count, Layers, Share, Whole, Wires, checked
from qtorch.nn.cloud_networks import PairSum, Particles
from qtorch.nn.clouds import KINEMATICS, centred, cloud_features, hardest, pt_shares
from qtorch.nn.layer import QuantumLayer

_JET_DIAMETER = 1.6


class OneQubitAngles(nn.Module):
    """Clouds to the angles (batch, 2 × wires) of the hardest particles: all s·pT·Δη, and then all s·pT·Δφ.

    pT is a share of the cloud's sum, and the scale s = 2π·sigmoid(w) + 1 is trained.
    """

    def __init__(self, input_shape: Sequence[int], wires: int) -> None:
        super().__init__()
        cloud_features(input_shape)
        self.wires, self.scale = wires, nn.Parameter(torch.ones(()))

    def forward(self, inputs: Tensor) -> Tensor:
        particles = _leading(inputs, self.wires)
        return (math.tau * self.scale.sigmoid() + 1) * (particles[..., :1] * particles[..., 1:]).mT.flatten(1)


class OneParticleOneQubit(nn.Module):
    """RY and RX by `OneQubitAngles`, a ring of CNOTs, and trained RY, RZ and RX on each wire.

    Its output is ⟨Z⟩ of the "first" wire, or a trained "sum" over all, plus a bias. The logits
    (batch, 2) are 1 − output and the output, for a `Classifier` whose loss is "least_squares".
    """

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: Literal[2],
        wires: Annotated[Wires, Field(ge=2)] = 10,
        output: Literal["first", "sum"] = "first",
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.angles = OneQubitAngles(input_shape, wires)
        register, measured = range(wires), range(wires if output == "sum" else 1)

        def circuit(inputs: Tensor, weights: Tensor) -> list[Any]:
            qml.AngleEmbedding(inputs[..., :wires], register, rotation="Y")
            qml.AngleEmbedding(inputs[..., wires:], register, rotation="X")
            for wire in register:
                qml.CNOT([wire, (wire + 1) % wires])
            for angles, axis in zip(weights, "YZX", strict=True):
                qml.AngleEmbedding(angles, register, rotation=axis)
            return [qml.expval(qml.Z(wire)) for wire in measured]

        self.circuit = QuantumLayer(circuit, {"weights": (3, wires)}, backend=backend)
        self.shares = nn.Parameter(torch.full([wires], 0.1)) if output == "sum" else nn.Buffer(torch.ones(1))
        self.bias = nn.Parameter(torch.tensor(0.1))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, particles, features) to logits (batch, 2)."""
        output = self.circuit(self.angles(inputs)) @ self.shares + self.bias
        return torch.stack([1 - output, output], 1)


class PublishedQCGNN(nn.Module):
    """`PairSum` on fixed angles, with a layer for every three `wires`, and a dense network behind it.

    It takes the hardest `particles` above `least_share` of the cloud's summed pT. The angles are
    arctan(pT / Σ pT), and Δη and Δφ times π / 1.6.
    """

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: Count,
        wires: Annotated[Whole, Field(ge=3, le=15, multiple_of=3)] = 6,
        particles: Particles = 16,
        least_share: Share = 0.025,
        uploads: Layers = 2,
        backend: Any = None,
    ) -> None:
        super().__init__()
        cloud_features(input_shape)
        self.particles, self.least_share, self.uploads = particles, least_share, uploads
        self.pairs = PairSum(particles, wires, uploads, wires // 3, None, backend)
        self.head = nn.Sequential(nn.Linear(wires, 16), nn.ReLU(), nn.Linear(16, classes))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, particles, features) to logits (batch, classes)."""
        particles = _leading(inputs, self.particles)
        present = (particles[..., 0] > self.least_share).to(particles.dtype)
        angles = torch.cat([particles[..., :1].atan(), particles[..., 1:] * math.pi / _JET_DIAMETER], 2)
        return self.head(self.pairs(present, angles.repeat(1, 1, self.uploads)))


def _leading(inputs: Tensor, count: int) -> Tensor:
    """(batch, count, 3): the share of the summed pT, Δη and Δφ of the hardest particles."""
    cloud = centred(inputs[..., :KINEMATICS])
    return hardest(torch.cat([pt_shares(cloud[..., :1]), cloud[..., 1:]], 2), count)
