"""Move numbers between torch tensors and a worker's packs, for every strategy.

A worker has two arrays of real packs with the same numbered slots: ``values``, and ``slopes`` for the
derivative of the loss by each value. The output matrix is fed like an operand, but the other way round.
A forward pass leaves its results in ``slopes``, and a backward pass finds their cotangents in ``values``.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numba.extending import overload

from qtorch.engine.kernels.lanes import load_lanes, store_lanes, transpose
from qtorch.engine.kernels.primitive import INLINE, inline, kernel
from qtorch.engine.kernels.simd import all_below, compose, cos_sin, filled, lane_count, lane_sum
from qtorch.engine.kernels.spans import Amplitude, Amplitudes, Real, Reals, Scalars, Span, SpanType

ZERO, ONE, MINUS_ONE, FIRST_FREE_SLOT = range(4)

NOT_FINITE, ZERO_NORM, WRONG_NORM, NOT_UNITARY = 1, 2, 4, 8
"""Faults that a kernel reports in its result."""

OPEN, RUN, CLOSE = 1, 2, 4
"""A worker's task is a sum of these flags. `OPEN` loads what the rows share, `RUN` computes the worker's own
rows, and `CLOSE` adds to the shared gradients, which workers must do one at a time."""
FIRST_ACTION = 8
"""The task ``FIRST_ACTION * (k + 1)`` is action k, on one group, together with the other workers."""


class Tensor(NamedTuple):
    """An operand in memory. ``gradient`` is empty if none is wanted, and ``stride`` is 0 if it is shared."""

    values: Scalars
    gradient: Scalars
    stride: int


class Load(NamedTuple):
    """One element of a tensor, the same in every lane."""

    tensor: int
    element: int
    slot: int


class Block(NamedTuple):
    """Consecutive elements of a tensor, one row in each lane."""

    tensor: int
    element: int
    width: int
    slot: int


class CosSin(NamedTuple):
    """The cosine of ``scale * values[source] + offset`` goes to ``slot``, and the sine to the next slot."""

    source: int
    scale: float
    offset: float
    slot: int


class Feed(NamedTuple):
    """A feed says how the slots from ``first`` up to ``end`` are filled from tensors."""

    loads: Sequence[Load]
    blocks: Sequence[Block]
    angles: Sequence[CosSin]
    first: int
    end: int


class Workspace(NamedTuple):
    """One worker's memory. A strategy leaves empty what it does not use."""

    values: Reals
    slopes: Reals
    square: Reals
    matrices: Amplitudes
    torques: Reals
    tile: Amplitudes
    adjoint_tile: Amplitudes
    column: Amplitudes
    operator: Amplitudes
    operator_adjoint: Amplitudes
    history: Amplitudes


AnyWorkspace: TypeAlias = Any
"""A `Workspace`, or a GPU's tuple of views under the same names."""


class Call(NamedTuple):
    """What changes from one call to the next. The last tensor is the output.

    ``states`` has room for every group of rows if ``keeps_states``, and otherwise for every worker.
    """

    tensors: Sequence[Tensor]
    spaces: Sequence[Workspace]
    rows: int
    backward: int
    keeps_states: int
    states: Amplitudes
    adjoints: Amplitudes


def add_to(sums: Reals, index: int, value: Real) -> None:
    """Add to a sum. On a GPU, other threads may be adding to it too."""
    sums[index] += value


@overload(add_to, jit_options=INLINE, strict=False)
def _add_to_span(sums: Any, index: Any, value: Any) -> Any:
    return add_to if isinstance(sums, SpanType) else None


@kernel
def copy(source: Span, target: Span, first: int, end: int) -> None:
    """Copy a range of packs."""
    for index in range(first, end):
        target[index] = source[index]


@inline
def share(count: int, worker: int, workers: int) -> tuple[int, int]:
    """The first and the end of one worker's part of ``count`` items."""
    return count * worker // workers, count * (worker + 1) // workers


@inline
def entry(like: Amplitude, values: Reals, real: int, imaginary: int, index: int) -> Amplitude:
    """An element of a complex array held in two runs of slots. ``imaginary`` is `ZERO` for a real array."""
    return compose(like, values[real + index], values[imaginary + index if imaginary else ZERO])


@kernel
def clear(packs: Span, first: int, end: int) -> None:
    """Zero a range of packs."""
    for index in range(first, end):
        packs[index] = filled(packs[index], 0)


@kernel
def rows_to_lanes(scalars: Scalars, stride: int, rows: int, width: int, square: Reals) -> None:
    """Make ``square[c]`` hold column ``c`` of up to a pack's worth of rows and columns."""
    if stride == 1:
        square[0] = load_lanes(scalars, 0, rows)
        return
    for lane in range(lane_count(square[0])):
        square[lane] = load_lanes(scalars, lane * stride, width if lane < rows else 0)
    transpose(square)


@kernel
def add_lanes_to_rows(scalars: Scalars, stride: int, rows: int, width: int, square: Reals) -> None:
    """The reverse of `rows_to_lanes`, adding to what is there."""
    if stride == 1:
        store_lanes(scalars, 0, rows, load_lanes(scalars, 0, rows) + square[0])
        return
    transpose(square)
    # Short rows overlap as packs, and a load that follows an overlapping store would wait for it.
    for lane in range(rows):
        square[lane] += load_lanes(scalars, lane * stride, width)
    for lane in range(rows):
        store_lanes(scalars, lane * stride, width, square[lane])


@inline
def compute_cos_sin(angle: CosSin, values: Reals) -> None:
    """Compute an angle's cosine and sine."""
    values[angle.slot], values[angle.slot + 1] = cos_sin(values[angle.source] * angle.scale + angle.offset)


@inline
def pull_back_cos_sin(angle: CosSin, values: Reals, slopes: Reals) -> None:
    """Carry the slopes of a cosine and a sine back to the source of their angle."""
    cos, sin = values[angle.slot], values[angle.slot + 1]
    add_to(slopes, angle.source, (cos * slopes[angle.slot + 1] - sin * slopes[angle.slot]) * angle.scale)


@kernel
def load_feed(feed: Feed, tensors: Span, space: Workspace, row: int, rows: int) -> int:
    """Fill a feed's values for some rows, zero its slopes, and return the faults."""
    values, square = space.values, space.square
    lanes, finite = lane_count(values[ZERO]), True
    for load in feed.loads:
        tensor = tensors[load.tensor]
        values[load.slot] = filled(values[ZERO], tensor.values[row * tensor.stride + load.element])
    for block in feed.blocks:
        tensor = tensors[block.tensor]
        for done in range(0, block.width, lanes):
            width = min(lanes, block.width - done)
            start = row * tensor.stride + block.element + done
            rows_to_lanes(tensor.values[start:], tensor.stride, rows, width, square)
            for column in range(width):
                values[block.slot + done + column] = square[column]
    for angle in feed.angles:
        compute_cos_sin(angle, values)
    for slot in range(feed.first, feed.end):
        finite &= all_below(values[slot], math.inf)
        space.slopes[slot] = filled(values[slot], 0)
    return 0 if finite else NOT_FINITE


@kernel
def store_slopes(feed: Feed, tensors: Span, space: Workspace, row: int, rows: int) -> None:
    """Add a feed's slopes to the gradients of the tensors that it read."""
    values, slopes, square = space.values, space.slopes, space.square
    lanes = lane_count(values[ZERO])
    for angle in feed.angles:
        pull_back_cos_sin(angle, values, slopes)
    for load in feed.loads:
        tensor = tensors[load.tensor]
        if len(tensor.gradient):
            tensor.gradient[row * tensor.stride + load.element] += lane_sum(slopes[load.slot])
    for block in feed.blocks:
        tensor = tensors[block.tensor]
        for done in range(0, block.width if len(tensor.gradient) else 0, lanes):
            width = min(lanes, block.width - done)
            for column in range(width):
                square[column] = slopes[block.slot + done + column]
            start = row * tensor.stride + block.element + done
            add_lanes_to_rows(tensor.gradient[start:], tensor.stride, rows, width, square)
