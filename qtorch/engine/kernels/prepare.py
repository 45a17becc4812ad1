"""Load the starting amplitudes, and hand back their gradient. They occupy the start of the state."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.kernels.feed import (
    NOT_FINITE,
    WRONG_NORM,
    ZERO,
    ZERO_NORM,
    Tensor,
    Workspace,
    add_lanes_to_rows,
    clear,
    rows_to_lanes,
)
from qtorch.engine.kernels.lanes import lanes_from, lanes_matching, load_lanes, store_lanes
from qtorch.engine.kernels.measure import BLOCK
from qtorch.engine.kernels.primitive import inline, kernel
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.simd import (
    all_below,
    compose,
    conj,
    filled,
    imag,
    inverse_root,
    lane_count,
    lane_sum,
    real,
)
from qtorch.engine.kernels.spans import Amplitude, Amplitudes, Ints, Real, Span

KEEP, CHECK, DIVIDE = range(3)
NORM_TOLERANCE = 1e-4


class Start(NamedTuple):
    """How a state starts. ``tensors`` hold the real and any imaginary part of the given amplitudes.

    With no tensors, every wire starts at 0. `load_start` leaves the inverse norm in ``slot``.
    """

    tensors: Ints
    length: int
    packs: int
    norm: int
    slot: int


@kernel
def overlap(left: Amplitudes, right: Amplitudes, packs: int, single_row: int) -> Real:
    """``Re <left | right>`` for the row of each lane."""
    total = filled(real(left[0]), 0)
    for start in range(0, packs, BLOCK):
        recent = filled(total, 0)
        for i in range(start, min(start + BLOCK, packs)):
            recent += real(conj(left[i]) * right[i])
        total += recent
    return filled(total, lane_sum(total)) if single_row else total


@inline
def with_part(value: Amplitude, part: int, numbers: Real) -> Amplitude:
    """The value with its real (0) or imaginary (1) part replaced."""
    return compose(value, real(value) if part else numbers, numbers if part else imag(value))


@inline
def norm_faults(start: Start, norm: Real) -> int:
    """The fault, if any, of starting amplitudes whose squares add up to ``norm``."""
    if not all_below(norm, math.inf):
        return NOT_FINITE
    if start.norm == KEEP:
        return 0
    if not all_below(inverse_root(norm), math.inf):
        return ZERO_NORM
    return 0 if start.norm == DIVIDE or all_below(inverse_root(norm) - 1, NORM_TOLERANCE) else WRONG_NORM


@inline
def start_at_zero(space: Workspace, state: Amplitudes, single_row: int) -> None:
    """Put every wire of a zeroed state at 0."""
    zero = space.values[ZERO]
    state[0] = compose(state[0], lanes_matching(zero, lane_count(zero) - 1 if single_row else 0, 0), zero)


@routine
def load_start(
    start: Start,
    tensors: Sequence[Tensor],
    space: Workspace,
    state: Amplitudes,
    row: int,
    rows: int,
    single_row: int,
) -> int:
    """Write the given starting amplitudes into a zeroed state, and return the faults."""
    zero, square = space.values[ZERO], space.square
    lanes = lane_count(zero)
    for part in range(len(start.tensors)):
        tensor = tensors[start.tensors[part]]
        for done in range(0, start.length, lanes):
            scalars, width = tensor.values[row * tensor.stride + done :], min(lanes, start.length - done)
            if single_row:
                state[done // lanes] = with_part(state[done // lanes], part, load_lanes(scalars, 0, width))
            else:
                rows_to_lanes(scalars, tensor.stride, rows, width, square)
                for column in range(width):
                    state[done + column] = with_part(state[done + column], part, square[column])

    # Lanes past the last row hold zeros, and count as normalised.
    norm = overlap(state, state, start.packs, single_row) + lanes_from(zero, lanes if single_row else rows)
    faults = norm_faults(start, norm)
    if start.norm == DIVIDE:
        scale = space.values[start.slot] = inverse_root(norm)
        for i in range(start.packs):
            state[i] *= scale
    return faults


@inline
def wants_gradient(start: Start, tensors: Span) -> bool:
    """Whether anything asks for the gradient of the starting amplitudes."""
    wanted = 0
    for index in start.tensors:
        wanted |= len(tensors[index].gradient)
    return wanted != 0


@routine
def store_start_gradient(
    start: Start,
    tensors: Sequence[Tensor],
    space: Workspace,
    state: Amplitudes,
    adjoint: Amplitudes,
    row: int,
    rows: int,
    single_row: int,
) -> None:
    """Add the gradient of the starting amplitudes, given the adjoint vector with every gate undone."""
    square, lanes = space.square, lane_count(state[0])
    if start.norm == DIVIDE:
        clear(state, 0, start.packs)
        load_start(start, tensors, space, state, row, rows, single_row)
        radial, scale = overlap(state, adjoint, start.packs, single_row), space.values[start.slot]
        for i in range(start.packs):
            adjoint[i] = (adjoint[i] - radial * state[i]) * scale
    for part in range(len(start.tensors)):
        tensor = tensors[start.tensors[part]]
        for done in range(0, start.length if len(tensor.gradient) else 0, lanes):
            scalars, width = tensor.gradient[row * tensor.stride + done :], min(lanes, start.length - done)
            if single_row:
                slope = adjoint[done // lanes]
                store_lanes(
                    scalars, 0, width, load_lanes(scalars, 0, width) + (imag(slope) if part else real(slope))
                )
            else:
                for column in range(width):
                    slope = adjoint[done + column]
                    square[column] = imag(slope) if part else real(slope)
                add_lanes_to_rows(scalars, tensor.stride, rows, width, square)
