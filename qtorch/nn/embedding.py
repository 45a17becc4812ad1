"""Gates that load classical inputs into a circuit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

import pennylane as qml
import torch
from torch import Tensor
from torch.nn.functional import pad

from qtorch.arguments import Count, Number, checked
from qtorch.checks import require_listable


class Embedding(ABC):
    """Loads inputs onto any list of wires. It holds no weights."""

    repeatable = True
    """Whether it may follow other gates, as re-uploading requires"""

    def capacity(self, wires: int) -> int:
        """The most features that `wires` wires take. Wider inputs must be reduced first."""
        return wires

    def encode(self, features: Tensor, wires: int) -> Tensor:
        """The circuit's inputs for `features` (batch, at most `capacity`). It runs outside the circuit."""
        return features

    @abstractmethod
    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        """Apply the gates. `inputs` (..., width) is what `encode` returned."""


class AngleEmbedding(Embedding):
    """Rotates each wire by one input, in radians, about the axis "X" or "Y".

    Further inputs, up to `features_per_wire` for each wire, start again at the first wire. Each such round
    alternates between Z and `axis`, since two turns about one axis would only add up. Z cannot come first,
    as it changes only the phase of |0⟩.
    """

    @checked
    def __init__(self, axis: Literal["X", "Y"] = "Y", features_per_wire: Count = 4) -> None:
        self.axis = axis
        self.features_per_wire = features_per_wire

    def capacity(self, wires: int) -> int:
        return self.features_per_wire * wires

    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        for turn, start in enumerate(range(0, inputs.shape[-1], len(wires))):
            angles = inputs[..., start : start + len(wires)]
            qml.AngleEmbedding(angles, wires, rotation="Z" if turn % 2 else self.axis)


class EntanglingEmbedding(AngleEmbedding):
    """`AngleEmbedding`, then a ZZ rotation of neighbouring wires by the product of their first inputs."""

    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        super().__call__(inputs, wires)
        for index in range(min(len(wires), inputs.shape[-1]) - 1):
            qml.IsingZZ(inputs[..., index] * inputs[..., index + 1], [wires[index], wires[index + 1]])


class AmplitudeEmbedding(Embedding):
    """The features, padded with zeros and normalised, as the amplitudes of the state.

    A state forgets the length and the overall sign of its vector. So the first amplitude holds the constant
    `offset` before normalising, which preserves both at the price of one feature. None leaves it out, as
    inputs that are quantum states already require.
    """

    repeatable = False

    @checked
    def __init__(self, offset: Number | None = 8.0) -> None:
        self.offset = offset

    def capacity(self, wires: int) -> int:
        require_listable(wires, "Amplitude embedding")
        return 2**wires - bool(self.offset)

    def encode(self, features: Tensor, wires: int) -> Tensor:
        if self.offset:
            features = pad(features, (1, 0), value=self.offset)
        else:  # A blank input has no direction, so it becomes |0...0>.
            blank = ~features.any(dim=-1, keepdim=True)
            features = torch.cat([features[..., :1] + blank, features[..., 1:]], dim=-1)
        return pad(features, (0, 2**wires - features.shape[-1]))

    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        qml.AmplitudeEmbedding(inputs, wires, normalize=True)
