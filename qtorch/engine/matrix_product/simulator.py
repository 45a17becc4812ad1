"""The CPU simulator with matrix product states among its strategies."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from numba import types

from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.compiler import SOURCES, announce_compiling
from qtorch.engine.job import KEPT_BYTES, MIN_CYCLES_PER_WORKER, Scratch, fault_error
from qtorch.engine.kernels.feed import CLOSE, OPEN, RUN, Call
from qtorch.engine.kernels.primitive import KERNEL
from qtorch.engine.kernels.spans import Memory, numba_type
from qtorch.engine.matrix_product import kernel
from qtorch.engine.matrix_product.tables import workspace_bytes
from qtorch.engine.numba_internals import c_function, keep_on_disk
from qtorch.engine.planner import Planner
from qtorch.engine.simulator import Simulator
from qtorch.engine.threads import Kernel
from qtorch.files import source_digest

WORKERS_BYTES = 1 << 30
"""More workers join in only while all their workspaces together stay under this size."""


@cache
def _compiled(bits: int) -> Any:
    tables = (types.CPointer(numba_type(table, bits, False)) for table in (kernel.ChainPlan, Call))
    function = c_function(kernel.run_chain, types.int64(*tables, *[types.int64] * 3), **KERNEL)
    keep_on_disk(function, source_digest(*SOURCES, Path(kernel.__file__)), announce_compiling)
    function.compile()
    return function


class ChainJob:
    """As `Job`, for a chain. It has no state vectors, so workers only ever share out the rows."""

    def __init__(self, blueprint: Blueprint, precision: Precision, operands: int) -> None:
        self.blueprint, self._precision, self._tensors = blueprint, precision, operands + 1
        self._memory, self._bytes = Memory(), workspace_bytes(blueprint)
        self._kernel = Kernel(_compiled(precision.bits), self._memory.store([blueprint.forward])[0])
        self._idle: dict[int, Scratch] = {}

    def run(self, tensors: Sequence[int], rows: int, backward: bool, keep: bool, kept: None) -> None:
        """Add to the output or, going ``backward``, to the gradients. Nothing is kept between the two."""
        groups = -(-rows // self.blueprint.group_rows)
        cycles = groups * self.blueprint.cycles
        limits = groups, int(cycles // MIN_CYCLES_PER_WORKER), WORKERS_BYTES // self._bytes
        workers = max(1, min(torch.get_num_threads(), *limits))
        scratch = self._idle.pop(workers, None) or Scratch(
            self.blueprint, self._precision, workers, self._tensors
        )
        scratch.write_call(rows, backward, False, 0, 0, 0, 0, *tensors)
        faults = self._kernel.at_once(scratch.address, workers, OPEN + RUN, 0, cycles)
        if backward:
            self._kernel.in_turn(scratch.address, workers, CLOSE)
        if self._bytes <= KEPT_BYTES:
            self._idle[workers] = scratch
        if faults:
            raise fault_error(faults)


class CpuSimulator(Simulator):
    """A `Simulator` that may also choose a matrix product state, which only the CPU has a kernel for."""

    def uses_chain(self) -> bool:
        """Whether a single row runs, at least in part, as a matrix product state."""
        planned = (each for each in self._planner.choices(1) if isinstance(each, Blueprint))
        return any(isinstance(each.forward, kernel.ChainPlan) for each in planned)

    def _plan(self) -> Planner:
        return Planner(self.program, self._precision, self._strategy, chains=True)

    def _job(self, blueprint: Blueprint) -> Any:
        if isinstance(blueprint.forward, kernel.ChainPlan):
            return ChainJob(blueprint, self._precision, len(self._strides))
        return super()._job(blueprint)
