"""Generators, which map normal noise (batch, latent) to events (batch, columns) on a common scale."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn

from qtorch.arguments import Count, Layers, NonNegative, Wires, checked
from qtorch.nn.affine import affine_circuit
from qtorch.nn.layer import QuantumLayer

_REACH = 4.0  # In standard deviations, which ⟨Z⟩ = ±1 stands for.


class QuantumGenerator(nn.Module):
    """An `affine_circuit` of the noise, with a wire for each column.

    Args:
        columns: The number of quantities in an event.
        latent: The number of noise variables. By default, one more than the columns.
        layers, ring, initial_spread: As for `affine_circuit`. The spread is shared out between the variables.
    """

    default_lr = 0.002

    @checked
    def __init__(
        self,
        columns: Wires,
        latent: Count | None = None,
        layers: Layers = 4,
        ring: Wires = 4,
        initial_spread: NonNegative = 0.04,
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.columns, self.latent = columns, latent or columns + 1
        spread = initial_spread / self.latent**0.5
        self.circuit = affine_circuit(self.latent, columns, layers, ring, spread, backend)

    def forward(self, noise: Tensor) -> Tensor:
        """(batch, latent) to (batch, columns)."""
        return _REACH * self.circuit(noise)


class DenseGenerator(nn.Sequential):
    """The twin of `QuantumGenerator`: dense layers of the widths `hidden`, added to the noise itself."""

    default_lr = 0.002

    @checked
    def __init__(
        self, columns: Count, latent: Count | None = None, hidden: Sequence[Count] = (64, 64)
    ) -> None:
        latent = latent or columns + 1
        super().__init__(*dense_layers([latent, *hidden, columns], nn.SiLU))
        self.columns, self.latent = columns, latent
        self.direct = nn.Buffer(torch.eye(latent, columns), persistent=False)

    def forward(self, noise: Tensor) -> Tensor:
        """(batch, latent) to (batch, columns)."""
        return super().forward(noise) + noise @ self.direct


class StyleGenerator(nn.Module):
    """The style-based generator of arXiv 2110.06933, with 34 parameters for three columns.

    Every angle is a·z + b, with z the next of the `latent` variables in turn. Two layers of RY and RZ on each
    wire come first, then CRY from the first wire to each other, then RY on each. As in the authors' code, the
    first column is ⟨Z⟩ of the last wire.
    """

    @checked
    def __init__(self, columns: Wires, latent: Count = 5, backend: Any = None) -> None:
        super().__init__()
        self.columns, self.latent, count = columns, latent, 6 * columns - 1

        def circuit(inputs: Tensor, weights: Tensor) -> list[Any]:
            angles = (weights[n, 0] * inputs[..., n % latent] + weights[n, 1] for n in range(count))
            for wire in [*range(columns), *range(columns)]:
                qml.RY(next(angles), wire)
                qml.RZ(next(angles), wire)
            for wire in range(1, columns):
                qml.CRY(next(angles), [0, wire])
            for wire in range(columns):
                qml.RY(next(angles), wire)
            return [qml.expval(qml.Z(wire)) for wire in reversed(range(columns))]

        start = {"weights": torch.empty(count, 2).uniform_(-0.15, 0.15)}
        self.circuit = QuantumLayer(circuit, {"weights": (count, 2)}, start, backend)

    def forward(self, noise: Tensor) -> Tensor:
        """(batch, latent) to (batch, columns)."""
        return _REACH * self.circuit(noise)


def dense_layers(widths: Sequence[int], activation: type[nn.Module]) -> list[nn.Module]:
    """Linear maps between these `widths`, with the `activation` after all but the last."""
    return [part for pair in pairwise(widths) for part in (nn.Linear(*pair), activation())][:-1]
