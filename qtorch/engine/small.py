"""Run calls so small that arranging them would take longer than their kernels do.

Such a call always has one worker and needs little memory. So its tables are written once, and each call only
fills in the addresses of its tensors.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, zeros_like

from qtorch.engine.buffers import Buffer
from qtorch.engine.job import MIN_CYCLES_PER_WORKER, Job, fault_error
from qtorch.engine.kernels import feed
from qtorch.engine.kernels.feed import CLOSE, OPEN, RUN, Call
from qtorch.engine.kernels.spans import layout

STATE_BYTES = 128 << 10
"""The most memory that the states of a small call may take. They stay outside the pool."""

# The words of one `feed.Tensor`. Each span is an address and a length.
_VALUES, _, _GRADIENT, _WANTS_GRADIENT, _STRIDE = range(_WORDS := len(layout(feed.Tensor)))
_ROWS = len(layout(Call.__annotations__["tensors"]) + layout(Call.__annotations__["spaces"]))
# Converting declared arguments, or letting other threads run meanwhile, costs as much as a small kernel.
_CFunction = ctypes.PYFUNCTYPE(ctypes.c_int64)


def is_small(jobs: Sequence[object], fewest_rows: int, most_rows: int) -> bool:
    """Whether `SmallCalls` suits these jobs. Near the fewest rows, a second worker would gain too little."""
    size = 0
    for job in jobs:
        if not isinstance(job, Job) or job.blueprint.checkpoints:
            return False
        if job.groups(fewest_rows) * job.blueprint.cycles >= 3 * MIN_CYCLES_PER_WORKER:
            return False
        size += job.groups(most_rows) * job.state_bytes
    return size <= STATE_BYTES


class SmallCalls:
    """The memory for one call at a time, of up to ``most_rows`` rows.

    ``strides`` are those of the operands and then of the output.
    """

    def __init__(
        self, jobs: Sequence[Job], strides: Sequence[int], most_rows: int, dtype: torch.dtype
    ) -> None:
        tables = np.zeros((2, len(strides), _WORDS), np.int64)
        tables[:, :, _STRIDE], tables[0, -1, _WANTS_GRADIENT] = strides, 1
        self._forward_table, self._backward_table = (each.ravel().data for each in tables)
        self._calls = np.zeros((len(jobs), 2, len(layout(Call))), np.int64)
        self._rows = 0
        self._shape: tuple[int, ...] | None = None
        self._output = torch.empty(0, dtype=dtype, device="cpu")  # Nothing is quicker than `zeros_like`.
        self._memory: list[object] = []
        self._kept: list | None = None
        self._forward: list[Callable[[], int]] = []
        self._backward: list[Callable[[], int]] = []
        self._resume: list[Callable[[], int]] = []
        for job, calls in zip(jobs, self._calls, strict=True):
            scratch = job.new_scratch(1)
            states, adjoints = Buffer(job.groups(most_rows) * job.state_bytes), Buffer(job.state_bytes)
            self._memory += job, scratch, states, adjoints
            for is_backward, table in enumerate(tables):
                spans = table.ctypes.data, len(table), *scratch.spaces
                calls[is_backward] = *spans, 0, is_backward, True, states.address, 0, adjoints.address, 0
            forward, backward, resume = job.entry_points
            self._forward.append(_bound(*forward, calls[0], OPEN + RUN))
            self._backward.insert(0, _bound(*backward, calls[1], OPEN + RUN + CLOSE))
            self._resume.insert(0, _bound(*resume, calls[1], RUN + CLOSE))

    def forward(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> tuple[Tensor, list]:
        """As in `Simulator`. The states stay here, so what is kept is an empty list that names this call."""
        if rows != self._rows or shape != self._shape:
            self._calls[:, :, _ROWS] = self._rows = rows
            self._shape, self._output = shape, self._output.new_empty(shape)
        table, place = self._forward_table, _VALUES
        for operand in operands:
            table[place] = operand.data_ptr()
            place += _WORDS
        output = zeros_like(self._output)
        table[place + _GRADIENT] = output.data_ptr()
        self._kept = []
        for kernel in self._forward:
            if faults := kernel():
                raise fault_error(faults)
        return output, self._kept

    def backward(
        self, operands: Sequence[Tensor], rows: int, cotangent: Tensor, wanted: Sequence[bool], kept: list
    ) -> list[Tensor | None]:
        """As in `Simulator`. If another call came after the forward pass, the rows are simulated again."""
        if rows != self._rows:
            self._calls[:, :, _ROWS] = self._rows = rows
        table, place = self._backward_table, _VALUES
        gradients: list[Tensor | None] = []
        for index, operand in enumerate(operands):
            table[place] = operand.data_ptr()
            if wanted[index]:
                gradients.append(gradient := zeros_like(operand))
                table[place + _GRADIENT], table[place + _WANTS_GRADIENT] = gradient.data_ptr(), 1
            else:
                gradients.append(None)
                table[place + _WANTS_GRADIENT] = 0
            place += _WORDS
        table[place] = cotangent.data_ptr()
        kernels, self._kept = self._resume if kept is self._kept else self._backward, None
        for kernel in kernels:
            if faults := kernel():
                raise fault_error(faults)
        return gradients


def _bound(kernel: int, plan: int, call: np.ndarray, task: int) -> Callable[[], int]:
    """A task of the first worker, with all its arguments."""
    return partial(_CFunction(kernel), *map(ctypes.c_int64, (plan, call.ctypes.data, 0, task, 0)))
