"""Networks that map features (batch, features) to targets (batch, targets), each in its own unit."""

import math
from collections.abc import Sequence
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn

from qtorch.arguments import Count, Layers, NonNegative, Wires, checked
from qtorch.nn.affine import affine_circuit
from qtorch.nn.ansatz import ring_pairs
from qtorch.nn.baselines import DNN
from qtorch.nn.layer import QuantumLayer
from qtorch.nn.preprocessing import Preprocessing, Scaling, Standardise

_LEAST_WIRES = 4


class TargetUnits(Standardise):
    """From outputs of order 1 to the targets' units, (batch, targets), in float64. `Regressor` fits it."""

    def __init__(self, targets: int) -> None:
        super().__init__([targets])
        self.double()  # A target may vary only in its sixth digit.

    def forward(self, inputs: Tensor) -> Tensor:
        return self.mean + self.spread * inputs


class VQR(nn.Module):
    """The variational quantum regressor: an `affine_circuit`, and for each target a weighted sum of its ⟨Z⟩.

    Args:
        input_shape, targets: The shape of one input, and the number of outputs.
        wires: By default one for each target, and at least four.
        layers, ring, initial_spread: As for `affine_circuit`.
        scaling: As for `Preprocessing`.
    """

    default_lr = 0.03

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        targets: Count,
        wires: Wires | None = None,
        layers: Layers = 4,
        ring: Wires = 4,
        initial_spread: NonNegative = 0.1,
        scaling: Scaling = "standard",
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.preprocess = Preprocessing(input_shape, scaling)
        features, wires = math.prod(self.preprocess.output_shape), wires or max(targets, _LEAST_WIRES)
        self.circuit = affine_circuit(features, wires, layers, ring, initial_spread, backend)
        self.head, self.units = nn.Linear(wires, targets), TargetUnits(targets)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to (batch, targets)."""
        features = self.preprocess(inputs).flatten(1)
        # An angle sums over the features, and one learning rate should suit any number of them.
        return self.units(self.head(self.circuit(features / features.shape[1] ** 0.5)))


class DNNRegressor(nn.Sequential):
    """The twin of `VQR`: dense layers of the widths `hidden`, from (batch, *input_shape) to the targets."""

    default_lr = 0.02

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        targets: Count,
        hidden: Sequence[Count] = (64, 64),
        scaling: Scaling = "standard",
    ) -> None:
        super().__init__(DNN(input_shape, targets, hidden, scaling=scaling), TargetUnits(targets))


class QPDF(nn.Module):
    """Parton distributions x·f(x) of arXiv 2011.13934: (batch, 1) to (batch, targets), in float64.

    Each flavour has a wire, and the value (1 − ⟨Z⟩)/(1 + ⟨Z⟩). A layer is RY(a + b·2πx), RZ(c − d·π·log₁₀x)
    on each wire. Between layers come controlled phases on the even pairs of the ring, then on the odd ones.
    """

    @checked
    def __init__(
        self, input_shape: Sequence[int], targets: Wires, layers: Layers = 3, backend: Any = None
    ) -> None:
        super().__init__()
        if list(input_shape) != [1]:
            raise ValueError("qPDF takes one feature, the momentum fraction. Name it: data.features=[x].")
        even, odd = ring_pairs(range(targets))
        pairs = even + odd

        def circuit(inputs: Tensor, weights: Tensor, phases: Tensor) -> list[Any]:
            turns = weights[..., 0] + weights[..., 1] * inputs[..., None, None, 0]
            twists = weights[..., 2] + weights[..., 3] * inputs[..., None, None, 1]
            for layer in range(layers):
                for place, pair in enumerate(pairs if layer else ()):
                    qml.ControlledPhaseShift(phases[layer - 1, place], pair)
                for wire in range(targets):
                    qml.RY(turns[..., layer, wire], wire)
                    qml.RZ(twists[..., layer, wire], wire)
            return [qml.expval(qml.Z(wire)) for wire in range(targets)]

        shapes = {"weights": (layers, targets, 4), "phases": (layers - 1, len(pairs))}
        start = {name: 0.02 * torch.randn(shape, dtype=torch.float64) for name, shape in shapes.items()}
        # To the equator and back, so that the turns about Z, which carry log x, act from the first step.
        start["weights"][0, :, 0] += math.pi / 2
        start["weights"][-1, :, 0] -= math.pi / 2
        self.circuit = QuantumLayer(circuit, shapes, start, backend)

    def forward(self, inputs: Tensor) -> Tensor:
        """Momentum fractions (batch, 1) in (0, 1] to (batch, targets)."""
        x = inputs.double()
        z = self.circuit(torch.cat([2 * math.pi * x, -math.pi * x.clamp(min=1e-30).log10()], dim=1))
        return (1 - z) / (1 + z).clamp(min=1e-6)  # With shots, ⟨Z⟩ can be exactly −1.
