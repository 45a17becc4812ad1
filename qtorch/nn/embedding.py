"""Gates that load classical inputs into a circuit."""

from collections.abc import Callable, Sequence

import pennylane as qml
from torch import Tensor

Embedding = Callable[[Tensor, Sequence[int]], None]
"""Applies gates that load inputs of shape (..., len(wires)) onto the given wires."""


class AngleEmbedding:
    """Rotates each wire by one input, in radians, about the axis "X" or "Y"."""

    def __init__(self, axis: str = "Y") -> None:
        # A rotation about Z only changes the phase of |0>, so the inputs would be ignored.
        if axis not in ("X", "Y"):
            raise ValueError(f"The embedding axis must be X or Y, not {axis!r}.")
        self.axis = axis

    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        qml.AngleEmbedding(inputs, wires, rotation=self.axis)
