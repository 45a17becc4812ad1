"""Measure a state, and start the adjoint vector from the cotangents of the measurements."""

from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.kernels.feed import ONE, ZERO, Tensor, Workspace, clear, share
from qtorch.engine.kernels.lanes import flip_lanes, lane_signs, number_at, read_lane, write_lane
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.primitive import inline, parity, trailing_zeros
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.simd import compose, conj, filled, imag, lane_count, lane_sum, real, times_i
from qtorch.engine.kernels.spans import Amplitude, Amplitudes, Ints, Real
from qtorch.engine.kernels.stages import position
from qtorch.engine.kernels.walsh import walsh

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


class Family(NamedTuple):
    """Terms that differ only in their signs and coefficients, as all words of Z do."""

    paulis: Sequence[Pauli]


class Families(NamedTuple):
    """A Walsh transform in the slots from ``work`` on measures a whole family on ``block`` packs."""

    families: Sequence[Family] = ()
    block: int = 1
    work: int = 0


class Outcomes(NamedTuple):
    """The table of a `Marginal`. One `walk` visits its outcomes, and another the other wires' settings.

    With rows in the lanes, ``place`` is the first slot of the results. Otherwise it is their first column.
    Probabilities of a single row are summed a pack at a time. The walks then count packs, ``column_steps``
    follows the outcomes' columns, and a lane's column is ``lane_columns[lane]`` further on.
    """

    place: int
    amplitudes: int
    length: int
    steps: Ints
    rest_length: int
    rest_steps: Ints
    start: int
    column_steps: Ints = ()
    lane_columns: Ints = ()


@inline
def partner(pauli: Pauli, state: Amplitudes, i: int) -> Amplitude:
    """``(P state)[i]`` without its sign and coefficient."""
    value = state[i ^ pauli.flip]
    if pauli.lane_flip:
        value = flip_lanes(value, pauli.lane_flip)
    return times_i(value) if pauli.imaginary else value


@routine
def measure_paulis(
    paulis: Sequence[Pauli], space: Workspace, state: Amplitudes, first: int, end: int
) -> None:
    """Add each term's expectation, over a range of packs, to its slot."""
    signs = space.values[ONE:]
    for start in range(first, end, BLOCK):
        for pauli in paulis:
            total = space.values[ZERO]
            for i in range(start, min(start + BLOCK, end)):
                total += signs[parity(i & pauli.signs)] * real(conj(state[i]) * partner(pauli, state, i))
            space.slopes[pauli.slot] += total * lane_signs(total, pauli.lane_signs) * pauli.coefficient


@routine
def seed_paulis(
    paulis: Sequence[Pauli], space: Workspace, state: Amplitudes, adjoint: Amplitudes, first: int, end: int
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
def block_weight(pauli: Pauli, space: Workspace, start: int, value: Real) -> Real:
    """The value times a term's coefficient, and its signs for the lanes and for the block at ``start``."""
    value *= space.values[ONE + parity(start & pauli.signs)] * pauli.coefficient
    return value * lane_signs(value, pauli.lane_signs) if pauli.lane_signs else value


@routine
def measure_families(table: Families, space: Workspace, state: Amplitudes, first: int, end: int) -> None:
    """`measure_paulis` for families, on a range of packs that holds whole blocks."""
    sums = space.values[table.work :]
    for start in every(first, end, table.block):
        for family in table.families:
            head = family.paulis[0]
            for i in every(start, start + table.block, 1):
                sums[i - start] = real(conj(state[i]) * partner(head, state, i))
            walsh(space, table.work, table.block)
            for pauli in family.paulis:
                total = sums[pauli.signs & table.block - 1]
                space.slopes[pauli.slot] += block_weight(pauli, space, start, total)


@routine
def seed_families(
    table: Families, space: Workspace, state: Amplitudes, adjoint: Amplitudes, first: int, end: int
) -> None:
    """Add the gradient of `measure_families` to the adjoint vector."""
    weights = space.values[table.work :]
    for start in every(first, end, table.block):
        for family in table.families:
            head = family.paulis[0]
            clear(weights, 0, table.block)
            for pauli in family.paulis:
                cotangent = 2 * space.values[pauli.slot]
                weights[pauli.signs & table.block - 1] += block_weight(pauli, space, start, cotangent)
            walsh(space, table.work, table.block)
            for i in every(start, start + table.block, 1):
                adjoint[i] += weights[i - start] * partner(head, state, i)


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


@inline
def probability(outcomes: Outcomes, state: Amplitudes, i: int) -> Real:
    """The squared amplitudes, summed over all settings of the other wires from the pack ``i`` on."""
    total = recent = zero = filled(real(state[0]), 0)
    for k in range(1, outcomes.rest_length + 1):
        recent += real(conj(state[i]) * state[i])
        if k & 1023 == 0:
            total, recent = total + recent, zero
        i ^= outcomes.rest_steps[trailing_zeros(k)]
    return total + recent


@routine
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
        elif single_row:
            space.square[0] = probability(outcomes, state, i)
            columns = output.gradient[outcomes.place + position(outcomes.column_steps, outcome) :]
            for lane in range(lane_count(state[0])):
                columns[outcomes.lane_columns[lane]] += number_at(space.square, lane)
        else:
            space.slopes[outcomes.place + outcome] = probability(outcomes, state, i)
        i ^= outcomes.steps[trailing_zeros(outcome + 1)]


@inline
def probability_cotangent(
    outcomes: Outcomes, space: Workspace, output: Tensor, outcome: int, single_row: int
) -> Real:
    """For each lane, the cotangent of the probability that it adds to."""
    if not single_row:
        return space.values[outcomes.place + outcome]
    columns = output.values[outcomes.place + position(outcomes.column_steps, outcome) :]
    for lane in range(lane_count(space.square[0])):
        write_lane(space.square, lane, filled(space.values[ZERO], columns[outcomes.lane_columns[lane]]))
    return space.square[0]


@routine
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
        if outcomes.amplitudes:
            place, total = outcomes.place + 2 * outcome, amplitude_at(adjoint, i, single_row)
            by_real = cotangent_at(space, output, place, single_row)
            total += compose(total, by_real, cotangent_at(space, output, place + 1, single_row))
            if single_row:
                write_lane(adjoint, i, total)
            else:
                adjoint[i] = total
        else:
            weight, j = 2 * probability_cotangent(outcomes, space, output, outcome, single_row), i
            for k in range(1, outcomes.rest_length + 1):
                adjoint[j] += weight * state[j]
                j ^= outcomes.rest_steps[trailing_zeros(k)]
        i ^= outcomes.steps[trailing_zeros(outcome + 1)]
