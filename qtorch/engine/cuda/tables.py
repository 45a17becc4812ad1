"""Work out the tables that only a GPU reads, and copy a plan's tables to the device in one piece."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from qtorch.engine.cuda.kernels.gates import PAIRS, Gate, StageGates
from qtorch.engine.frame import subset_xors
from qtorch.engine.kernels.gates import DENSE, Sweep
from qtorch.engine.kernels.spans import Memory
from qtorch.engine.kernels.stages import Stage
from qtorch.engine.kernels.statevector import StatePlan

ALIGNMENT = 16
"""Each table starts on a multiple of this many bytes, so that a thread can read that many in one load."""


def gate_tables(plan: StatePlan) -> list[StageGates]:
    """The gates of each stage, as a GPU thread reads them."""
    return [_stage_gates(stage, 4 * len(plan.shared_gates)) for stage in plan.stages]


def _stage_gates(stage: Stage, shared_entries: int) -> StageGates:
    gates, starts, ranges = [], list[int](), {}
    for sweep in stage.sweeps:
        if sweep.form >= DENSE:
            gates.append(Gate(sweep.form))
            continue
        # The two largest strides stay inside a bundle, so that neighbouring threads read different banks.
        stride, other_stride, *rest = [*_strides(sweep.steps), 0, 0]
        ascending = tuple(filter(None, reversed(rest)))
        if (key := (sweep.start, ascending)) not in ranges:
            first = len(starts)
            starts += (sweep.start ^ subset_xors(ascending)).tolist()
            ranges[key] = first, len(starts)
        matrix = sweep.form, sweep.place, int(sweep.place >= shared_entries), int(sweep.sign)
        pairs = sweep.flip, stride, other_stride, min(sweep.length, PAIRS)
        gates.append(Gate(*matrix, *pairs, *ranges[key], *_tile_controls(sweep, stage)))
    return StageGates(np.array(gates, np.int32).ravel(), np.array(starts, np.int16))


def _strides(steps: Sequence[int]) -> list[int]:
    """The inverse of `counting_steps`."""
    return [earlier ^ later for earlier, later in pairwise([0, *steps[:-1]])]


def _tile_controls(sweep: Sweep, stage: Stage) -> tuple[int, int]:
    """A sweep's ``mask`` and ``bits``, for a tile's number in place of its base."""
    strides = _strides(stage.steps)
    if sweep.bits & ~sum(strides):
        return 0, 1  # A control asks for 1 on a wire that is 0 in every tile, so no number matches.

    def in_number(bits: int) -> int:
        return sum(1 << index for index, stride in enumerate(strides) if bits & stride)

    return in_number(sweep.mask), in_number(sweep.bits)


class Image(Memory):
    """Lays tables out one after the other, as they will stand from the address ``base`` on."""

    def __init__(self, base: int) -> None:
        super().__init__()
        self.base, self.content = base, bytearray()

    def place(self, buffer: np.ndarray) -> int:
        """Append a buffer, with padding up to the next boundary."""
        address = self.base + len(self.content)
        self.content += buffer.tobytes() + bytes(-buffer.nbytes % ALIGNMENT)
        return address


def upload(tables: Sequence[tuple], device: torch.device) -> tuple[Tensor, list[int]]:
    """The device memory that holds the tables, and the address of each. They are ready on every stream."""

    def lay_out(base: int) -> tuple[bytearray, list[int]]:
        image = Image(base)
        return image.content, [image.store([table])[0] for table in tables]

    memory = torch.empty(len(lay_out(0)[0]), dtype=torch.uint8, device=device)
    content, addresses = lay_out(memory.data_ptr())
    memory.copy_(torch.frombuffer(content, dtype=torch.uint8))
    return memory, addresses
