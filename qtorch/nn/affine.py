"""A circuit whose every angle is a trained affine function of its inputs."""

import math
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.arguments import Count, Layers, NonNegative, Wires, checked
from qtorch.nn.layer import QuantumLayer

_OFFSET_SPREAD = 0.1  # Near the identity, so that the map starts nearly linear.
_DIRECT_SLOPE = 0.3


@checked
def affine_circuit(
    features: Count, wires: Wires, layers: Layers, ring: Wires, spread: NonNegative, backend: Any = None
) -> QuantumLayer:
    """A layer from (batch, features) to ⟨Z⟩ of each wire, (batch, wires). Each angle is w·x + b.

    A layer is RY and RZ on each wire, then CRY from each wire to the next in its ring. RY on each wire comes
    last. Rings have at most `ring` wires and share only their inputs, so the cost grows with their number
    and not exponentially. `spread` is the standard deviation of the initial w, in radians.
    """
    rings = [part.tolist() for part in np.array_split(range(wires), math.ceil(wires / ring))]
    pairs = [pair for own in rings if len(own) > 1 for pair in zip(own, [*own[1:], own[0]], strict=True)]
    per_layer = 2 * wires + len(pairs)

    def circuit(inputs: Tensor, slopes: Tensor, offsets: Tensor) -> list[Any]:
        angles = inputs @ slopes + offsets
        for start in range(0, layers * per_layer, per_layer):
            for wire in range(wires):
                qml.RY(angles[..., start + 2 * wire], wire)
                qml.RZ(angles[..., start + 2 * wire + 1], wire)
            for place, pair in enumerate(pairs, start + 2 * wires):
                qml.CRY(angles[..., place], pair)
        for wire in range(wires):
            qml.RY(angles[..., layers * per_layer + wire], wire)
        return [qml.expval(qml.Z(wire)) for wire in range(wires)]

    count = layers * per_layer + wires
    slopes, offsets = spread * torch.randn(features, count), _OFFSET_SPREAD * torch.randn(count)
    # Each wire starts on the equator, where ⟨Z⟩ is most sensitive, and follows one input.
    slopes[:, -wires:] -= _DIRECT_SLOPE * torch.eye(features, wires)
    offsets[-wires:] += math.pi / 2
    weights = {"slopes": slopes, "offsets": offsets}
    return QuantumLayer(circuit, {name: each.shape for name, each in weights.items()}, weights, backend)
