"""Run one blueprint: give its kernel memory and workers."""

from array import array
from typing import NamedTuple

import numpy as np

from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.compiler import compiled_kernel
from qtorch.engine.kernels.feed import CLOSE, MINUS_ONE, ONE, OPEN, RUN, Workspace
from qtorch.engine.kernels.simd import PACK_BYTES
from qtorch.engine.kernels.spans import Memory
from qtorch.engine.kernels.statevector import IN_TURN
from qtorch.engine.threads import Kernel, worker_count

KEPT_BYTES = 64 << 20
"""Final states up to this size wait for the backward pass. More rows than that are simulated again."""
REUSED_BYTES = 64 << 20
"""States up to this size are kept between calls, which saves the page faults of fresh memory."""
TEAM_BYTES = 256 << 10
"""From this size on, workers share a state when there are too few rows to go round."""
PRIVATE_BYTES = 16 << 20
"""Above this size workers always share a state, so that memory does not grow with their number."""


class Buffer(NamedTuple):
    """Uninitialised memory that starts on a pack boundary."""

    array: np.ndarray
    address: int

    @staticmethod
    def of(size: int) -> "Buffer":
        """``size`` bytes."""
        raw = np.empty(size + PACK_BYTES, np.uint8)
        skipped = -raw.ctypes.data % PACK_BYTES
        return Buffer(raw[skipped : skipped + size], raw.ctypes.data + skipped)


class Scratch:
    """The memory of one call's workers."""

    def __init__(self, blueprint: Blueprint, precision: Precision, workers: int) -> None:
        self._memory = Memory()
        components = 1 + blueprint.is_complex

        def packs(count: int, width: int = 1) -> np.ndarray:
            zeros = Buffer.of(count * width * PACK_BYTES).array.view(precision.dtype)
            zeros[:] = 0
            return zeros.reshape(count, width * precision.lanes)

        def workspace() -> Workspace:
            values = packs(blueprint.slots)
            values[ONE], values[MINUS_ONE] = 1, -1
            return Workspace(
                values,
                slopes=packs(blueprint.slots),
                square=packs(precision.lanes),
                matrices=packs(blueprint.entries, components),
                torques=packs(blueprint.entries),
                tile=packs(blueprint.tile, components),
                adjoint_tile=packs(blueprint.tile, components),
                column=packs(blueprint.column, components),
            )

        self.spaces = self._memory.store([workspace() for _ in range(workers)])


class Job:
    """A blueprint, ready to run from any number of threads. ``tensors`` is always a table of `Tensor`."""

    def __init__(self, blueprint: Blueprint, precision: Precision) -> None:
        self.blueprint, self._precision = blueprint, precision
        self._state_bytes = blueprint.packs * PACK_BYTES << blueprint.is_complex
        self._memory = Memory()
        compiled = compiled_kernel(type(blueprint.forward), precision.bits, blueprint.is_complex)
        plans = blueprint.forward, blueprint.backward, blueprint.resume
        self._forward, self._backward, self._resume = (
            (plan, Kernel(compiled, self._memory.store([plan])[0])) for plan in plans
        )
        self._idle: dict[int, list[Scratch]] = {}
        self._spare: dict[int, list[Buffer]] = {}

    def forward(self, tensors: array, rows: int, keep: bool) -> tuple[int, Buffer | None]:
        """Add to the output. Returns the faults and, if asked and worthwhile, the final states."""
        groups = -(-rows // self.blueprint.group_rows)
        keep = keep and self._state_bytes > 0 and (groups == 1 or groups * self._state_bytes <= KEPT_BYTES)
        kept = self._borrow(groups) if keep else None
        return self._run(self._forward, tensors, rows, False, kept), kept

    def backward(self, tensors: array, rows: int, kept: Buffer | None) -> None:
        """Add to the gradients. This uses up the states that `forward` kept."""
        self._run(self._backward if kept is None else self._resume, tensors, rows, True, kept)
        if kept is not None:
            self._give_back(kept)

    def _run(self, route: tuple, tensors: array, rows: int, backward: bool, kept: Buffer | None) -> int:
        plan, kernel = route
        groups = -(-rows // self.blueprint.group_rows)
        cycles = groups * self.blueprint.cycles * (0.75 if backward else 0.25)
        workers = worker_count(cycles)
        uneven = groups < 4 * workers and groups % workers != 0
        together = self._state_bytes > PRIVATE_BYTES or (uneven and self._state_bytes >= TEAM_BYTES)
        workers = workers if together else min(workers, groups)

        states = kept or self._borrow(1 if together else workers)
        adjoints = self._borrow(1 if together else workers) if backward else states
        try:
            scratch = self._idle.setdefault(workers, []).pop()
        except IndexError:
            scratch = Scratch(self.blueprint, self._precision, workers)
        table = (
            tensors.buffer_info()[0],
            len(tensors) // 5,
            *scratch.spaces,
            rows,
            backward,
            kept is not None,
        )
        call = array("q", (*table, states.address, 0, adjoints.address, 0))
        address = call.buffer_info()[0]

        faults = kernel.at_once(address, workers, OPEN if together else RUN, cycles=cycles)
        for group in range(groups if together else 0):
            for task, action in enumerate(plan.actions):
                launch = kernel.in_turn if action.kind in IN_TURN else kernel.at_once
                faults |= launch(address, workers, task, group)
        if backward:
            kernel.in_turn(address, workers, CLOSE)
            self._give_back(adjoints)
        if kept is None:
            self._give_back(states)
        self._idle[workers].append(scratch)
        return faults

    def _borrow(self, states: int) -> Buffer:
        try:
            return self._spare[states * self._state_bytes].pop()
        except (KeyError, IndexError):
            return Buffer.of(states * self._state_bytes)

    def _give_back(self, buffer: Buffer) -> None:
        size = len(buffer.array)
        if size <= REUSED_BYTES:
            if size not in self._spare and len(self._spare) >= 4:
                self._spare.clear()
            spare = self._spare.setdefault(size, [])
            if len(spare) < 4:
                spare.append(buffer)
