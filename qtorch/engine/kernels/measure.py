"""Measure a state, and start the adjoint vector from the cotangents of the measurements."""

from typing import NamedTuple

from qtorch.engine.kernels.feed import ONE, ZERO, Tensor, Workspace, clear, share
from qtorch.engine.kernels.lanes import flip_lanes, lane_signs, read_lane, write_lane
from qtorch.engine.kernels.primitive import inline, kernel, parity, trailing_zeros
from qtorch.engine.kernels.simd import compose, conj, filled, imag, lane_count, lane_sum, real, times_i
from qtorch.engine.kernels.spans import Amplitude, Amplitudes, Ints, Real, Span
from qtorch.engine.kernels.stages import position

BLOCK = 128
"""Every term measures this many packs while they are cached. Summing by blocks also limits rounding."""


class Pauli(NamedTuple):
    """``(P state)[i] = coefficient * (i if imaginary) * (-1) ** parity(i & signs) * state[i ^ flip]``.

    The masks come in two parts: for the number of the pack, and for the lane.
    """

    slot: int
    coefficient: float
    imaginary: int
    flip: int
    signs: int
    lane_flip: int
    lane_signs: int


class Outcomes(NamedTuple):
    """The table of a `Marginal`. One `walk` visits its outcomes, and another the other wires' settings.

    With rows in the lanes, ``place`` is the first slot of the results. Otherwise it is their first column.
    """

    place: int
    amplitudes: int
    length: int
    steps: Ints
    rest_length: int
    rest_steps: Ints
    start: int


@inline
def partner(pauli: Pauli, state: Amplitudes, i: int) -> Amplitude:
    """``(P state)[i]`` without its sign and coefficient."""
    value = state[i ^ pauli.flip]
    if pauli.lane_flip:
        value = flip_lanes(value, pauli.lane_flip)
    return times_i(value) if pauli.imaginary else value


@kernel
def measure_paulis(paulis: Span, space: Workspace, state: Amplitudes, first: int, end: int) -> None:
    """Add each term's expectation, over a range of packs, to its slot."""
    signs = space.values[ONE:]
    for start in range(first, end, BLOCK):
        for pauli in paulis:
            total = space.values[ZERO]
            for i in range(start, min(start + BLOCK, end)):
                total += signs[parity(i & pauli.signs)] * real(conj(state[i]) * partner(pauli, state, i))
            space.slopes[pauli.slot] += total * lane_signs(total, pauli.lane_signs) * pauli.coefficient


@kernel
def seed_paulis(
    paulis: Span, space: Workspace, state: Amplitudes, adjoint: Amplitudes, first: int, end: int
) -> None:
    """Set a range of the adjoint vector to twice the cotangent-weighted sum of the terms, times the state."""
    for start in range(first, end, BLOCK):
        stop = min(start + BLOCK, end)
        clear(adjoint, start, stop)
        for pauli in paulis:
            cotangent = space.values[pauli.slot]
            weight = cotangent * lane_signs(cotangent, pauli.lane_signs) * (2 * pauli.coefficient)
            space.square[0], space.square[1] = weight, -weight
            for i in range(start, stop):
                adjoint[i] += space.square[parity(i & pauli.signs)] * partner(pauli, state, i)


@inline
def amplitude_at(state: Amplitudes, index: int, single_row: int) -> Amplitude:
    """One basis state's amplitude, whether the lanes hold different rows or a single row."""
    return read_lane(state, index) if single_row else state[index]


@inline
def report(space: Workspace, output: Tensor, place: int, value: Real, single_row: int) -> None:
    """Write one result to a slot or to a column of the output, as `Outcomes` describes."""
    if single_row:
        output.gradient[place] = lane_sum(value) / lane_count(value)
    else:
        space.slopes[place] = value


@inline
def cotangent_at(space: Workspace, output: Tensor, place: int, single_row: int) -> Real:
    """The cotangent of what `report` wrote."""
    return filled(space.values[ZERO], output.values[place]) if single_row else space.values[place]


@kernel
def measure_outcomes(
    outcomes: Outcomes,
    space: Workspace,
    output: Tensor,
    state: Amplitudes,
    single_row: int,
    worker: int,
    workers: int,
) -> None:
    """Report the probability or the amplitude of one worker's share of the outcomes."""
    first, end = share(outcomes.length, worker, workers)
    i = outcomes.start ^ position(outcomes.steps, first)
    for outcome in range(first, end):
        if outcomes.amplitudes:
            value = amplitude_at(state, i, single_row)
            report(space, output, outcomes.place + 2 * outcome, real(value), single_row)
            report(space, output, outcomes.place + 2 * outcome + 1, imag(value), single_row)
        else:
            total = recent = space.values[ZERO]
            j = i
            for k in range(1, outcomes.rest_length + 1):
                value = amplitude_at(state, j, single_row)
                recent += real(conj(value) * value)
                if k & 1023 == 0:
                    total, recent = total + recent, space.values[ZERO]
                j ^= outcomes.rest_steps[trailing_zeros(k)]
            report(space, output, outcomes.place + outcome, total + recent, single_row)
        i ^= outcomes.steps[trailing_zeros(outcome + 1)]


@kernel
def seed_outcomes(
    outcomes: Outcomes,
    space: Workspace,
    output: Tensor,
    state: Amplitudes,
    adjoint: Amplitudes,
    single_row: int,
    worker: int,
    workers: int,
) -> None:
    """Add the gradient of `measure_outcomes` to the adjoint vector."""
    first, end = share(outcomes.length, worker, workers)
    i = outcomes.start ^ position(outcomes.steps, first)
    for outcome in range(first, end):
        place = outcomes.place + (outcome << outcomes.amplitudes)
        weight = cotangent_at(space, output, place, single_row)
        j = i
        for k in range(1, outcomes.rest_length + 1):
            total = amplitude_at(adjoint, j, single_row)
            if outcomes.amplitudes:
                total += compose(total, weight, cotangent_at(space, output, place + 1, single_row))
            else:
                total += 2 * weight * amplitude_at(state, j, single_row)
            if single_row:
                write_lane(adjoint, j, total)
            else:
                adjoint[j] = total
            j ^= outcomes.rest_steps[trailing_zeros(k)]
        i ^= outcomes.steps[trailing_zeros(outcome + 1)]
