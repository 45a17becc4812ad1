"""Load the starting amplitudes, and hand back their gradient.

Each takes two actions, because its sums over a row must be complete before they are used.
"""

from qtorch.engine.cuda.kernels.feed import Call
from qtorch.engine.cuda.kernels.rows import RowThread
from qtorch.engine.cuda.kernels.warps import add_across
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.measure import BLOCK
from qtorch.engine.kernels.prepare import DIVIDE, Start, norm_faults
from qtorch.engine.kernels.primitive import inline
from qtorch.engine.kernels.simd import compose, conj, filled, imag, inverse_root, real
from qtorch.engine.kernels.spans import Amplitude, Real, Span

NORM, NORM_AGAIN, RADIAL, SUMS = range(4)
"""A row's sums in `Call.norms`. A backward pass sums the norm again, because it may not have the first."""


@inline
def given_amplitude(start: Start, call: Call, thread: RowThread, i: int, like: Amplitude) -> Amplitude:
    """A starting amplitude as the caller gave it."""
    re, im = call.tensors[start.tensors[0]], call.tensors[start.tensors[len(start.tensors) - 1]]
    part = re.values[thread.row * re.stride + i]
    return compose(
        like, part, im.values[thread.row * im.stride + i] if len(start.tensors) > 1 else filled(part, 0)
    )


@inline
def add_to_row(call: Call, thread: RowThread, which: int, value: Real) -> None:
    """Add every thread's value to one of the row's sums."""
    add_across(
        call.norms[thread.padded_row * SUMS + which :],
        value,
        thread.teams,
        thread.teams * thread.in_block.size,
    )


@inline
def sum_norm(start: Start, call: Call, like: Amplitude, thread: RowThread, which: int) -> None:
    """Add up the squares of the starting amplitudes."""
    total, (rank, size) = filled(real(like), 0), thread.in_grid
    for first in every(rank, start.length, BLOCK * size):  # Summing by blocks limits rounding.
        recent = filled(total, 0)
        for i in every(first, min(first + BLOCK * size, start.length), size):
            value = given_amplitude(start, call, thread, i, like)
            recent += real(conj(value) * value)
        total += recent
    add_to_row(call, thread, which, total)


@inline
def load_start(start: Start, call: Call, state: Span, thread: RowThread) -> None:
    """Write the starting amplitudes into a zeroed state, after `sum_norm`."""
    if not len(start.tensors):
        if thread.in_grid.rank == 0:
            state[0] = filled(state[0], 1)
        return
    norm = call.norms[thread.padded_row * SUMS + NORM]
    faults = norm_faults(start, norm)
    if faults:
        call.faults[0] = faults
    scale = inverse_root(norm) if start.norm == DIVIDE else filled(norm, 1)
    for i in every(thread.in_grid.rank, start.length, thread.in_grid.size):
        state[i] = given_amplitude(start, call, thread, i, state[i]) * scale


@inline
def sum_radial(start: Start, call: Call, adjoint: Span, thread: RowThread) -> None:
    """Add up the part of the adjoint vector that normalising removes."""
    total = filled(real(adjoint[0]), 0)
    for i in every(thread.in_grid.rank, start.length, thread.in_grid.size):
        total += real(conj(given_amplitude(start, call, thread, i, adjoint[i])) * adjoint[i])
    add_to_row(call, thread, RADIAL, total)
    sum_norm(start, call, adjoint[0], thread, NORM_AGAIN)


@inline
def store_start_gradient(start: Start, call: Call, adjoint: Span, thread: RowThread) -> None:
    """Add the gradient of the starting amplitudes, after `sum_radial`."""
    sums = call.norms[thread.padded_row * SUMS :]
    for i in every(thread.in_grid.rank, start.length, thread.in_grid.size):
        slope = adjoint[i]
        if start.norm == DIVIDE:
            scale = inverse_root(sums[NORM_AGAIN])
            slope = (
                slope - given_amplitude(start, call, thread, i, slope) * scale * (sums[RADIAL] * scale)
            ) * scale
        for part in range(len(start.tensors)):
            tensor = call.tensors[start.tensors[part]]
            if len(tensor.gradient):
                add_across(
                    tensor.gradient[thread.row * tensor.stride + i :],
                    imag(slope) if part else real(slope),
                    1,
                    0,
                )
