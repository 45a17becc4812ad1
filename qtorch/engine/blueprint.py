"""What a planner hands to the runtime."""

from typing import Any, NamedTuple

import numpy as np

from qtorch.engine.kernels.simd import PACK_BYTES


class Precision(NamedTuple):
    """The width of a float and the kind of processor, which together fix the size of a pack."""

    bits: int
    on_gpu: bool = False

    @property
    def dtype(self) -> type:
        """The NumPy type of a scalar."""
        return np.float32 if self.bits == 32 else np.float64

    @property
    def lanes(self) -> int:
        """The number of scalars in a pack. A GPU thread holds one."""
        return 1 if self.on_gpu else PACK_BYTES * 8 // self.bits

    @property
    def lane_bits(self) -> int:
        """The number of bits in a lane's index."""
        return self.lanes.bit_length() - 1


class Blueprint(NamedTuple):
    """A kernel's three plans, and the memory and time that they need.

    ``forward`` computes the outputs. ``backward`` computes gradients from scratch, and ``resume`` from the
    final states that ``forward`` kept (not possible with ``checkpoints``). Sizes count slots, matrix entries
    and packs; ``cycles`` estimates a forward and a backward pass over one group of ``group_rows`` rows.
    """

    summary: str
    forward: Any
    backward: Any
    resume: Any
    group_rows: int
    cycles: float
    slots: int
    is_complex: bool = False
    entries: int = 0
    tile: int = 0
    column: int = 0
    operator: int = 0
    history: int = 0
    packs: int = 0
    checkpoints: int = 0
