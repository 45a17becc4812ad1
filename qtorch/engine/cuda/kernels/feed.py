"""A call's tables, a team's workspace, and moving numbers between the two."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.kernels.views import interleaved
from qtorch.engine.cuda.kernels.warps import add_across, barrier, block_number, thread_number
from qtorch.engine.kernels.feed import (
    MINUS_ONE,
    NOT_FINITE,
    ONE,
    ZERO,
    Feed,
    compute_cos_sin,
    pull_back_cos_sin,
)
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.primitive import inline, trailing_zeros
from qtorch.engine.kernels.simd import all_below, filled
from qtorch.engine.kernels.spans import Amplitudes, Ints, Reals, Span


class Tensor(NamedTuple):
    """An operand in memory. ``gradient`` is empty if none is wanted, and ``stride`` is 0 if it is shared."""

    values: Reals
    gradient: Reals
    stride: int


class Area(NamedTuple):
    """Each block has ``size`` items from ``start + block * size`` on. Teams share the first ``common``."""

    start: int
    size: int
    common: int


class Call(NamedTuple):
    """What changes from one call to the next. The last tensor is the output.

    ``reals`` and ``amplitudes`` are the same scratch memory, which the areas divide. ``norms`` has three
    zeroed sums for each row. ``states`` and ``adjoints`` are unused if they are held ``on_chip``.
    """

    tensors: Sequence[Tensor]
    faults: Ints
    norms: Reals
    states: Amplitudes
    adjoints: Amplitudes
    amplitudes: Amplitudes
    reals: Reals
    values: Area
    slopes: Area
    torques: Area
    matrices: Area
    column: Area
    history: Area
    rows: int
    backward: int
    teams: int
    parts: int
    packs: int
    tile: int
    on_chip: int


class ThreadGroup(NamedTuple):
    """The ``size`` threads that share a piece of work, among which this thread has the number ``rank``."""

    rank: int
    size: int


class RowSpace(NamedTuple):
    """A row's slots, matrices and torques, named as in the CPU's `Workspace`."""

    values: Span
    slopes: Span
    matrices: Amplitudes
    torques: Reals


@inline
def block_part(memory: Span, area: Area) -> Span:
    """This block's part of an area."""
    return memory[area.start + block_number() * area.size :]


@inline
def view_of(memory: Span, area: Area, team: int, teams: int, in_step: int) -> Span:
    """A team's view of this block's part of an area in which the teams' items interleave."""
    return interleaved(block_part(memory, area), area.common, team, teams, in_step)


@inline
def row_offset(area: Area, team: int, teams: int) -> int:
    """How far a team's own items lie past those of team 0, in an area where each team's are consecutive."""
    return team * (area.size - area.common >> trailing_zeros(teams))


@inline
def row_space(call: Call, team: int, teams: int) -> RowSpace:
    """The memory of a team's row. The matrices and torques that rows share are reached through team 0."""
    offset = row_offset(call.matrices, team, teams)
    return RowSpace(
        view_of(call.reals, call.values, team, teams, 0),
        view_of(call.reals, call.slopes, team, teams, 0),
        block_part(call.amplitudes, call.matrices)[offset:],
        block_part(call.reals, call.torques)[offset:],
    )


@inline
def whole_block() -> ThreadGroup:
    """All threads of the block as one group, to work on what the rows share."""
    return ThreadGroup(thread_number(), warps.THREADS)


@inline
def clear_together(view: Span, first: int, end: int, threads: ThreadGroup) -> None:
    """Zero this thread's share of a range."""
    for index in every(first + threads.rank, end, threads.size):
        view[index] = filled(view[index], 0)


@inline
def load_feed(feed: Feed, call: Call, values: Span, row: int, threads: ThreadGroup) -> None:
    """Fill a feed's values for one row."""
    finite = True
    for index in every(threads.rank, len(feed.loads), threads.size):
        load = feed.loads[index]
        tensor = call.tensors[load.tensor]
        value = values[load.slot] = tensor.values[row * tensor.stride + load.element]
        finite &= all_below(value, math.inf)
    barrier(threads.size)
    for index in every(threads.rank, len(feed.angles), threads.size):
        compute_cos_sin(feed.angles[index], values)
    barrier(threads.size)
    if not finite:
        call.faults[0] = NOT_FINITE


@inline
def load_shared(feed: Feed, call: Call, values: Span) -> None:
    """Fill the constants, and the values that all rows share."""
    if thread_number() == 0:
        zero = filled(values[ZERO], 0)
        values[ZERO], values[ONE], values[MINUS_ONE] = zero, zero + 1, zero - 1
    load_feed(feed, call, values, 0, whole_block())


@inline
def store_slopes(
    feed: Feed, call: Call, space: RowSpace, row: int, threads: ThreadGroup, in_step: int
) -> None:
    """Add a feed's slopes to the gradients. Threads are ``in_step`` if all add to the same elements."""
    for index in every(threads.rank, len(feed.angles), threads.size):
        if feed.angles[index].source != ZERO:
            pull_back_cos_sin(feed.angles[index], space.values, space.slopes)
    barrier(threads.size)
    for index in every(threads.rank, len(feed.loads), threads.size):
        load = feed.loads[index]
        tensor = call.tensors[load.tensor]
        if len(tensor.gradient):
            element = tensor.gradient[row * tensor.stride + load.element :]
            add_across(element, space.slopes[load.slot], 1, warps.WARP * in_step)
