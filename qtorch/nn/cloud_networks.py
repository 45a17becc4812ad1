"""Classifiers of particle clouds: two circuits, and their classical twin.

Each maps clouds (batch, particles, features) of any length to logits (batch, classes), and sees the same
`ParticleFeatures`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import pennylane as qml
import torch
from pydantic import Field
from torch import Tensor, nn

from qtorch.arguments import Count, Layers, Whole, Wires, checked
from qtorch.nn.ansatz import Ansatz, Brickwork
from qtorch.nn.baselines import dense_layers
from qtorch.nn.clouds import CloudPreprocessing
from qtorch.nn.layer import InitMethod, QuantumLayer

Particles = Annotated[Whole, Field(ge=2, le=256)]

_SMALL_ANGLES = partial(nn.init.normal_, std=0.3)
_INITIAL_SCALE = 0.3  # So that the model starts nearly linear, and gains detail as the data demands.
_TURNS = (qml.RY, qml.RX, qml.RY)


class ParticleVQC(nn.Module):
    """One wire for each of the hardest particles.

    Before each layer of the `ansatz`, a wire turns about Y and Z. The two angles are a trained linear map of
    its particle's features, which all wires share. A linear map takes the wires' ⟨Z⟩ to the logits.

    Args:
        input_shape: (particles, features).
        wires: How many particles get a wire. The others count only in the cloud's summary.
        ansatz: By default `Brickwork`.
    """

    default_lr = 0.02

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: Count,
        wires: Wires = 8,
        layers: Layers = 2,
        ansatz: Ansatz | None = None,
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.preprocess = CloudPreprocessing(input_shape, wires)
        self.to_angles = _angle_map(1 + self.preprocess.width, 2 * layers)
        gates, register = ansatz or Brickwork(), range(wires)
        measured = gates.readout(register)

        def circuit(inputs: Tensor, weights: Tensor) -> list[Any]:
            for layer in range(layers):
                for turn, axis in enumerate("YZ"):
                    start = (2 * layer + turn) * wires
                    qml.AngleEmbedding(inputs[..., start : start + wires], register, rotation=axis)
                gates.apply_layer(weights[layer], register, layer)
            return [qml.expval(qml.Z(wire)) for wire in measured]

        shapes = {"weights": (layers, gates.weight_count(register))}
        self.circuit = QuantumLayer(circuit, shapes, _SMALL_ANGLES, backend)
        self.head = nn.Linear(len(measured), classes)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, particles, features) to logits (batch, classes)."""
        return self.head(self.circuit(self.to_angles(self.preprocess(inputs)).mT.flatten(1)))


class PairSum(nn.Module):
    """The circuit of a QCGNN, which gives Σᵢⱼ ⟨ψᵢ|Z|ψⱼ⟩ over all pairs of particles for each of `wires`.

    Further wires hold the particles' indices in superposition. In each of the `uploads`, RY, RX and RY by a
    particle's three angles act on all `wires`, controlled on its index. Strongly entangling `layers` follow.
    """

    signs: Tensor

    def __init__(
        self, particles: int, wires: int, uploads: int, layers: int, initial: InitMethod, backend: Any
    ) -> None:
        super().__init__()
        index = range((particles - 1).bit_length())
        register = range(len(index), len(index) + wires)
        bits = [[bool(particle >> shift & 1) for shift in reversed(index)] for particle in range(particles)]

        def circuit(inputs: Tensor, weights: Tensor) -> Any:
            qml.AmplitudeEmbedding(inputs[..., :particles], index, pad_with=0.0, normalize=True)
            for upload in range(uploads):
                for particle in range(particles):
                    start = particles + len(_TURNS) * (particle * uploads + upload)
                    for wire in register:
                        for turn, gate in enumerate(_TURNS):
                            qml.ctrl(gate(inputs[..., start + turn], wire), index, bits[particle])
                qml.StronglyEntanglingLayers(weights[upload], register)
            for wire in index:
                qml.Hadamard(wire)
            return qml.probs([*index, *register])

        self.layer = QuantumLayer(circuit, {"weights": (uploads, layers, wires, 3)}, initial, backend)
        readings = torch.arange(2**wires)[:, None] >> torch.arange(wires).flip(0) & 1
        # The sum of all strings of I and X is a multiple of the projector on the index's reading of zero.
        self.register_buffer("signs", 2.0 ** len(index) * (1 - 2 * readings), persistent=False)

    def forward(self, present: Tensor, angles: Tensor) -> Tensor:
        """`present` (batch, particles), of 1 and then 0, and `angles` (batch, particles, uploads × 3).

        The result is (batch, wires), and is 0 for an empty cloud.
        """
        amplitudes = torch.cat([torch.ones_like(present[:, :1]), present[:, 1:]], 1)
        probabilities = self.layer(torch.cat([amplitudes, angles.flatten(1)], 1))
        return probabilities[:, : len(self.signs)] @ self.signs * present.sum(1, True)

    def sketch(self) -> QuantumLayer:
        """A version that is small enough to draw: one upload of two particles, with 8 inputs."""
        _, layers, wires, _ = self.layer.qnode_weights["weights"].shape
        return PairSum(2, wires, 1, layers, None, None).layer


class QCGNN(nn.Module):
    """A quantum complete-graph network, whose circuit takes a mean over all pairs of particles.

    The angles are a trained linear map of each particle's features, and a small dense network gives the
    logits.

    Args:
        input_shape: (particles, features).
        particles: How many of the hardest enter the circuit. Their indices take log₂ as many wires.
        wires: The wires besides those of the index.
        uploads: How often the particles are loaded, each time followed by a strongly entangling layer.
        hidden: The widths of the dense layers.
    """

    default_lr = 0.02

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: Count,
        particles: Particles = 8,
        wires: Annotated[Whole, Field(ge=1, le=16)] = 3,
        uploads: Layers = 2,
        hidden: Sequence[Count] = (16,),
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.preprocess = CloudPreprocessing(input_shape, particles)
        self.to_angles = _angle_map(1 + self.preprocess.width, len(_TURNS) * uploads)
        self.pairs = PairSum(particles, wires, uploads, 1, _SMALL_ANGLES, backend)
        self.head = nn.Sequential(*dense_layers([wires, *hidden], classes))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, particles, features) to logits (batch, classes)."""
        particles = self.preprocess(inputs)
        present = particles[..., 0]
        pairs = present.sum(1, True).square().clamp(min=1)
        return self.head(self.pairs(present, self.to_angles(particles)) / pairs)


class DeepSets(nn.Module):
    """A dense network on each particle, a mean over the particles, and a dense network on that mean.

    It uses every particle. `hidden` are the widths of the first network, and `pooled` those of the second.
    """

    default_lr = 0.01

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: Count,
        hidden: Annotated[Sequence[Count], Field(min_length=1)] = (32, 32),
        pooled: Sequence[Count] = (32,),
    ) -> None:
        super().__init__()
        self.preprocess = CloudPreprocessing(input_shape)
        self.each = nn.Sequential(*dense_layers([self.preprocess.width, *hidden[:-1]], hidden[-1]), nn.SiLU())
        self.head = nn.Sequential(*dense_layers([hidden[-1], *pooled], classes))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, particles, features) to logits (batch, classes)."""
        particles = self.preprocess(inputs)
        present, features = particles[..., :1], particles[..., 1:]
        return self.head((self.each(features) * present).sum(1) / present.sum(1).clamp(min=1))


def _angle_map(features: int, angles: int) -> nn.Linear:
    """It has no bias, so padding turns no wire. A particle's leading 1 takes the bias's place."""
    linear = nn.Linear(features, angles, bias=False)
    linear.weight.data *= _INITIAL_SCALE
    return linear
