"""Run one blueprint: give its kernel memory and workers."""

import struct
from collections import defaultdict
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from qtorch.checks import NotFiniteError
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.buffers import Buffer, borrow, give_back
from qtorch.engine.compiler import compiled_kernel
from qtorch.engine.kernels.feed import (
    CLOSE,
    FIRST_ACTION,
    MINUS_ONE,
    NOT_FINITE,
    NOT_UNITARY,
    ONE,
    OPEN,
    RUN,
    ZERO_NORM,
    Call,
    Tensor,
    Workspace,
)
from qtorch.engine.kernels.simd import PACK_BYTES
from qtorch.engine.kernels.spans import Memory, layout
from qtorch.engine.kernels.statevector import IN_TURN
from qtorch.engine.threads import Kernel

MIN_CYCLES_PER_WORKER = 80_000
"""Less work than this, forward and backward, does not pay for waking a thread."""
KEPT_BYTES = 64 << 20
"""Final states up to this size are kept for the backward pass. A larger batch is simulated again."""
SHARED_STATE_BYTES = 256 << 10
"""From this size on, workers share a state when there are too few rows to go round."""
PRIVATE_BYTES = 16 << 20
"""Above this size workers always share a state, so that memory does not grow with their number."""
TILE_GAP = 21
"""These packs lie between a worker's two tiles, to put each position of the two in different cache sets."""


class WorkSplit(NamedTuple):
    """How a number of rows is shared out. Workers are ``together`` when they all work on each state."""

    threads: int
    groups: int
    workers: int
    together: bool
    keeps_states: bool
    cycles: float


class Scratch:
    """The memory of one call. It holds each worker's workspace, the `Call`, and the table of `Tensor`."""

    def __init__(self, blueprint: Blueprint, precision: Precision, workers: int, tensors: int) -> None:
        self._memory = Memory()
        components = 1 + blueprint.is_complex

        def packs(count: int, width: int = 1) -> np.ndarray:
            zeros: np.ndarray = Buffer(count * width * PACK_BYTES).array.view(precision.dtype)
            zeros[:] = 0
            return zeros.reshape(count, width * precision.lanes)

        def workspace() -> Workspace:
            values = packs(blueprint.slots)
            values[ONE], values[MINUS_ONE] = 1, -1
            tiles = packs(2 * blueprint.tile + TILE_GAP, components)
            return Workspace(
                values,
                slopes=packs(blueprint.slots),
                square=packs(precision.lanes),
                matrices=packs(blueprint.entries, components),
                torques=packs(blueprint.entries),
                tile=tiles[: blueprint.tile],
                adjoint_tile=tiles[blueprint.tile + TILE_GAP :],
                column=packs(blueprint.column, components),
                operator=packs(blueprint.operator, components),
                operator_adjoint=packs(blueprint.operator, components),
                history=packs(blueprint.history, components),
            )

        call = struct.Struct(layout(Call) + layout(Tensor) * tensors)
        words = Buffer(call.size)
        self.address, self.loaded_for = words.address, object()
        table = self.address + struct.calcsize(layout(Call))
        self.spaces = self._memory.store([workspace() for _ in range(workers)])
        self.write_call = partial(call.pack_into, words.array.data, 0, table, tensors, *self.spaces)


class Job:
    """A blueprint, ready to run from any number of threads.

    ``tensors`` holds the 8-byte words of a table of `Tensor`, with each operand and then the output.
    ``entry_points`` has the addresses of the kernel and of the plan, to go forward, backward and to resume.
    """

    def __init__(self, blueprint: Blueprint, precision: Precision, operands: int) -> None:
        self.blueprint = blueprint
        self.new_scratch = partial(Scratch, blueprint, precision, tensors=operands + 1)
        self.state_bytes = blueprint.packs * PACK_BYTES << blueprint.is_complex
        self._memory = Memory()
        plan_type: type = type(blueprint.forward)
        compiled = compiled_kernel(plan_type, precision.bits, blueprint.is_complex)
        plans = blueprint.forward, blueprint.backward, blueprint.resume
        self.entry_points = [(compiled.address, self._memory.store([plan])[0]) for plan in plans]
        self._forward, self._backward, self._resume = (
            (plan, Kernel(compiled, address))
            for plan, (_, address) in zip(plans, self.entry_points, strict=True)
        )
        self._latest: tuple[int, WorkSplit] = 1, self._split(1)
        self._idle: defaultdict[int, list[Scratch]] = defaultdict(list)

    def run(
        self, tensors: list[int], rows: int, backward: bool, keep: bool, kept: Buffer | None
    ) -> Buffer | None:
        """Add to the output or, going ``backward``, to the gradients.

        A forward pass returns its final states if asked to ``keep`` them and that is worthwhile. A backward
        pass that is given them as ``kept`` uses them up, and otherwise simulates the rows again.
        """
        latest, split = self._latest
        if latest != rows or split.threads != torch.get_num_threads():
            _, split = self._latest = rows, self._split(rows)
        _, groups, workers, together, keeps_states, cycles = split
        plan, kernel = self._resume if kept else self._backward if backward else self._forward
        keeps_states = keeps_states and (keep or kept is not None)

        own = (1 if together else workers) * self.state_bytes
        room = own * (1 + self.blueprint.checkpoints)
        states = kept or borrow(groups * self.state_bytes if keeps_states else room)
        adjoints = borrow(own) if backward else states
        try:
            scratch = self._idle[workers].pop()
        except IndexError:
            scratch = self.new_scratch(workers)
        scratch.write_call(rows, backward, keeps_states, states.address, 0, adjoints.address, 0, *tensors)

        # Straight after the forward pass that kept these states, what the rows share is still loaded.
        opening = 0 if kept is not None and scratch.loaded_for is kept.token else OPEN
        scratch.loaded_for = states.token = object()
        closing = CLOSE * (backward and workers == 1 and not together)
        faults = kernel.at_once(scratch.address, workers, opening + RUN * (not together) + closing, 0, cycles)
        if together:
            for group, (number, action) in product(range(groups), enumerate(plan.actions, 1)):
                launch = kernel.in_turn if action.kind in IN_TURN else kernel.at_once
                faults |= launch(scratch.address, workers, FIRST_ACTION * number, group)
        if backward:
            if not closing:
                kernel.in_turn(scratch.address, workers, CLOSE)
            give_back(adjoints)
        self._idle[workers].append(scratch)
        if faults:
            raise fault_error(faults)
        if keeps_states and not backward:
            return states
        give_back(states)
        return None

    def groups(self, rows: int) -> int:
        """The number of groups that the rows fill."""
        return -(-rows // self.blueprint.group_rows)

    def _split(self, rows: int) -> WorkSplit:
        threads, size = torch.get_num_threads(), self.state_bytes
        groups = self.groups(rows)
        cycles = groups * self.blueprint.cycles
        workers = max(1, min(threads, int(cycles // MIN_CYCLES_PER_WORKER)))
        uneven = groups < 4 * workers and groups % workers != 0
        together = size > PRIVATE_BYTES or (uneven and size >= SHARED_STATE_BYTES)
        resumable = size > 0 and not self.blueprint.checkpoints
        keeps_states = resumable and (groups == 1 or groups * size <= KEPT_BYTES)
        return WorkSplit(
            threads, groups, workers if together else min(workers, groups), together, keeps_states, cycles
        )


def fault_error(faults: int) -> ValueError:
    """The error for what a kernel found wrong with its input."""
    if faults & NOT_UNITARY:
        return ValueError("A matrix that the circuit computes from its inputs or weights is not unitary.")
    if faults & NOT_FINITE:
        return NotFiniteError()
    if faults & ZERO_NORM:
        return ValueError("A row of amplitudes is all zero, so it cannot be normalised to a quantum state.")
    return ValueError("The amplitudes must have norm 1. Use normalize=True to normalise them automatically.")
