"""Gates that load classical inputs into a circuit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

Embedding = Callable[[Tensor, Sequence[int]], None]
"""Applies gates that load inputs of shape (..., len(wires)) onto the given wires."""


@dataclass(frozen=True)
class AngleEmbedding:
    """Rotates each wire by one input, in radians, about the axis "X" or "Y"."""

    axis: str = "Y"

    def __post_init__(self) -> None:
        # A rotation about Z only changes the phase of |0>, so the inputs would be ignored.
        if self.axis not in ("X", "Y"):
            raise ValueError(f"The embedding axis must be X or Y, not {self.axis!r}.")

    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        import pennylane as qml

        qml.AngleEmbedding(inputs, wires, rotation=self.axis)
