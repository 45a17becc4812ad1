"""Measure a state, and start the adjoint vector from the cotangents of the measurements."""

from qtorch.engine.cuda.kernels.feed import Call, Tensor, view_of
from qtorch.engine.cuda.kernels.rows import RowThread
from qtorch.engine.cuda.kernels.warps import add_across
from qtorch.engine.kernels.feed import add_to
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.measure import BLOCK, Outcomes, Pauli, partner
from qtorch.engine.kernels.primitive import inline, parity, trailing_zeros
from qtorch.engine.kernels.simd import compose, conj, filled, imag, real
from qtorch.engine.kernels.spans import Amplitude, Ints, Span
from qtorch.engine.kernels.stages import position


@inline
def signed_partner(pauli: Pauli, state: Span, i: int) -> Amplitude:
    """``(P state)[i]`` without its coefficient."""
    value = partner(pauli, state, i)
    return -value if parity(i & pauli.signs) else value


@inline
def measure_paulis(paulis: Span, call: Call, state: Span, thread: RowThread) -> None:
    """Add each term's expectation to its slot. All terms read a tile's worth while it is in the cache."""
    sums, packs = view_of(call.reals, call.slopes, thread.team, thread.teams, 1), call.packs
    for start in every(thread.part * call.tile, packs, thread.parts * call.tile):
        for pauli in paulis:
            total = filled(real(state[0]), 0)
            for i in every(start + thread.in_block.rank, start + call.tile, thread.in_block.size):
                total += real(conj(state[i]) * signed_partner(pauli, state, i))
            add_to(sums, pauli.slot, total * pauli.coefficient * thread.live)


@inline
def seed_paulis(
    paulis: Span, call: Call, values: Span, state: Span, adjoint: Span, thread: RowThread
) -> None:
    """Set the adjoint vector to twice the cotangent-weighted sum of the terms, times the state."""
    for i in every(thread.in_grid.rank, call.packs, thread.in_grid.size):
        total = filled(state[i], 0)
        for pauli in paulis:
            total += values[pauli.slot] * pauli.coefficient * signed_partner(pauli, state, i)
        adjoint[i] = total * (2 * thread.live)


@inline
def share_outcomes(outcomes: Outcomes, thread: RowThread) -> tuple[int, int, int, int]:
    """A thread's first outcome and its step, and then its first setting of the other wires and its step."""
    rank, size = thread.in_grid
    splits = max(1, size >> trailing_zeros(outcomes.length))
    shift = trailing_zeros(splits)
    return rank >> shift, size >> shift, rank & splits - 1, splits


@inline
def step_between(steps: Ints, count: int, stride: int) -> int:
    """How `position` changes from ``count - stride`` to ``count``. The stride is a power of two."""
    below = steps[trailing_zeros(stride) - 1] if stride > 1 else 0
    return steps[trailing_zeros(count & -stride)] ^ below


@inline
def measure_outcomes(outcomes: Outcomes, output: Tensor, state: Span, thread: RowThread) -> None:
    """Add the probability or the amplitude of each outcome to the output."""
    first, step, split, splits = share_outcomes(outcomes, thread)
    results = output.gradient[thread.row * output.stride + outcomes.place :]
    for outcome in every(first, outcomes.length, step):
        i, total = outcomes.start ^ position(outcomes.steps, outcome), filled(state[0], 0)
        for start in every(split, outcomes.rest_length, BLOCK * splits):  # Summing by blocks limits rounding.
            recent = filled(total, 0)
            for k in every(start, min(start + BLOCK * splits, outcomes.rest_length), splits):
                i ^= (
                    position(outcomes.rest_steps, k)
                    if k == split
                    else step_between(outcomes.rest_steps, k, splits)
                )
                recent += state[i] if outcomes.amplitudes else conj(state[i]) * state[i]
            total += recent
        for part in range(1 + outcomes.amplitudes):
            value = (imag(total) if part else real(total)) * thread.live
            add_across(
                results[(outcome << outcomes.amplitudes) + part :], value, thread.teams, thread.teams * splits
            )


@inline
def seed_outcomes(outcomes: Outcomes, output: Tensor, state: Span, adjoint: Span, thread: RowThread) -> None:
    """Add the gradient of `measure_outcomes` to the adjoint vector."""
    first, step, split, splits = share_outcomes(outcomes, thread)
    for outcome in every(first, outcomes.length, step):
        weights = output.values[
            thread.row * output.stride + outcomes.place + (outcome << outcomes.amplitudes) :
        ]
        i = outcomes.start ^ position(outcomes.steps, outcome)
        for k in every(split, outcomes.rest_length, splits):
            i ^= (
                position(outcomes.rest_steps, k)
                if k == split
                else step_between(outcomes.rest_steps, k, splits)
            )
            slope = (
                compose(state[i], weights[0], weights[1])
                if outcomes.amplitudes
                else 2 * weights[0] * state[i]
            )
            adjoint[i] += slope * thread.live
