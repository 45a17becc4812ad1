"""What qtorch needs from anything that runs circuits but cannot differentiate them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from qtorch.circuit.program import Program


class Batch(NamedTuple):
    """One circuit at many settings of its angles.

    The program has only `Rotation`, `Reflection` and `Channel` gates, no preparation, and no amplitudes among
    its measurements. Every angle is a constant or exactly ``angles[row, angle.element]``, in radians. Equal
    programs compare and hash equal, so a device can compile each one once.
    """

    program: Program
    angles: np.ndarray


class Device(Protocol):
    """A source of measurement results. Gradients come from `qtorch.backends.shift`."""

    def run(self, batches: Sequence[Batch]) -> list[np.ndarray]:
        """Estimate each batch's ``(rows, program.columns)`` outputs. It is called once for each pass."""

    def describe(self) -> str:
        """Where and how circuits run, for `QuantumLayer.explain`."""
