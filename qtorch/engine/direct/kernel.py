"""A plain state-vector simulation with its adjoint gradient, in double precision, one row at a time.

A Pauli word P is two bit masks and a phase: ``P |j> = phase (-1) ** |j & signs| |j ^ flips>``.
"""

import math

import numba
import numpy as np

from qtorch.engine.kernels.primitive import parity
from qtorch.engine.vectors import (
    neighbours_swapped,
    pairs_swapped,
    read_row,
    vector_of,
    with_vectors,
    write_row,
)

TURN, PAULI, MATRIX, TERM, CHANCES, AMPLITUDES = range(6)
"""Kinds of step: ``exp(-i angle P / 2)``, P itself and a dense gate; then the three kinds of measurement."""

STEP = np.dtype(
    [
        *((name, "i8") for name in ("kind", "flips", "signs", "controls", "required", "first", "second")),
        *((name, "f8") for name in ("scale", "offset")),
        ("phase", "c16"),
    ],
    align=True,
)
"""A gate acts where ``j & controls == required``, and a turn's angle is ``scale * values[first] + offset``.

A matrix has its two parts at ``values[first:]`` and ``values[second:]``, and a measurement writes from the
column ``first`` on. Matrices and marginals list their wires' bits in ``bits[flips:signs]``.
"""

_SIGNS = np.array([1.0, -1.0])
_inline = numba.njit(inline="always")


@_inline
def _parity(bits: int) -> float:
    return _SIGNS[parity(bits)]


@_inline
def _lowest(bits: int) -> int:
    """Of the bits that a step uses, the lowest is the length of the runs that it treats alike."""
    return bits & -bits


@numba.njit
def _factors(step: np.void, last_bit: int, same: float, crossed: complex) -> tuple[float, complex]:
    """What an amplitude takes of itself and of its partner, as far as the last bit of its index decides."""
    if (last_bit ^ step["required"]) & step["controls"] & 1:
        return 1.0, 0j
    return same, crossed * step["phase"] * _parity((last_bit ^ step["flips"]) & step["signs"] & 1)


@numba.njit
def _combine(state: np.ndarray, step: np.void, same: float, crossed: complex) -> None:
    """``state = (same + crossed P) state``, where the controls hold. A vector holds two amplitudes."""
    if len(state) == 1:
        state[0] *= same + crossed
        return
    (same0, crossed0), (same1, crossed1) = _factors(step, 0, same, crossed), _factors(step, 1, same, crossed)
    like = same0, same0, same1, same1
    own = vector_of(like)
    real = vector_of((crossed0.real, crossed0.real, crossed1.real, crossed1.real))
    imaginary = vector_of((-crossed0.imag, crossed0.imag, -crossed1.imag, crossed1.imag))
    flips, signs, controls = step["flips"] >> 1, step["signs"] >> 1, step["controls"] >> 1
    table, size, required = state.ctypes.data, len(state) >> 1, step["required"] >> 1
    length, start, crosses_lanes = _lowest(flips | signs | controls | size), 0, step["flips"] & 1
    skipped = controls | _lowest(flips) | (length - 1)  # So that each pair of runs comes once.
    while start < size:
        here = start | required
        there = here ^ flips
        up, down = _parity(there & signs), _parity(here & signs)
        up_real, up_imaginary, down_real, down_imaginary = (
            up * real,
            up * imaginary,
            down * real,
            down * imaginary,
        )
        for offset in range(length):
            a, b = read_row(like, table, here + offset), read_row(like, table, there + offset)
            x, y = (pairs_swapped(a), pairs_swapped(b)) if crosses_lanes else (a, b)
            write_row(table, here + offset, own * a + up_real * y + up_imaginary * neighbours_swapped(y))
            if flips:
                write_row(
                    table, there + offset, own * b + down_real * x + down_imaginary * neighbours_swapped(x)
                )
        start = ((start | skipped) + 1) & ~skipped


@numba.njit(fastmath=True)
def _overlap(left: np.ndarray, step: np.void, right: np.ndarray) -> complex:
    """``<left| P |right>``, where the controls hold."""
    length, start, total = _lowest(step["flips"] | step["signs"] | step["controls"] | len(left)), 0, 0j
    skipped = step["controls"] | (length - 1)
    while start < len(left):
        here = start | step["required"]
        there, part = here ^ step["flips"], 0j
        for offset in range(np.uint64(length)):
            part += left[np.uint64(here) + offset].conjugate() * right[np.uint64(there) + offset]
        total += part * _parity(there & step["signs"])
        start = ((start | skipped) + 1) & ~skipped
    return total * step["phase"]


@numba.njit
def _outcome(index: int, bits: np.ndarray) -> int:
    outcome = 0
    for bit in bits:
        outcome = 2 * outcome + (index & bit != 0)
    return outcome


@numba.njit
def _index(outcome: int, bits: np.ndarray) -> int:
    index = 0
    for place in range(len(bits)):
        index += bits[place] * (outcome >> len(bits) - 1 - place & 1)
    return index


@numba.njit
def _multiply(state: np.ndarray, step: np.void, values: np.ndarray, bits: np.ndarray, inverse: bool) -> None:
    side = 1 << len(bits)
    places, column = np.empty(side, np.int64), np.empty(side, np.complex128)
    for outcome in range(side):
        places[outcome] = _index(outcome, bits)
    for start in range(len(state)):
        if not start & places[-1]:
            for row in range(side):
                column[row] = state[start + places[row]]
            for row in range(side):
                total = 0j
                for inner in range(side):
                    entry = inner * side + row if inverse else row * side + inner
                    imaginary = values[step["second"] + entry] if step["second"] >= 0 else 0.0
                    total += (
                        complex(values[step["first"] + entry], -imaginary if inverse else imaginary)
                        * column[inner]
                    )
                state[start + places[row]] = total


@numba.njit
def _apply(state: np.ndarray, step: np.void, values: np.ndarray, bits: np.ndarray, direction: float) -> None:
    """A gate, or with a ``direction`` of -1 its inverse."""
    if step["kind"] == MATRIX:
        _multiply(state, step, values, bits[step["flips"] : step["signs"]], direction < 0)
    elif step["kind"] == PAULI:
        _combine(state, step, 0.0, 1 + 0j)
    else:
        half = direction * (step["scale"] * values[step["first"]] + step["offset"]) / 2
        _combine(state, step, math.cos(half), -1j * math.sin(half))


@with_vectors
def forward(
    gates: np.ndarray,
    measurements: np.ndarray,
    bits: np.ndarray,
    values: np.ndarray,
    states: np.ndarray,
    output: np.ndarray,
) -> None:
    """Evolve ``states`` (rows, 2ⁿ) with each row's ``values``, and add to ``output`` (rows, columns)."""
    for row in range(len(states)):
        state, columns = states[row], output[row]
        for gate in gates:
            _apply(state, gate, values[row], bits, 1.0)
        for each in measurements:
            first, own = each["first"], bits[each["flips"] : each["signs"]]
            if each["kind"] == TERM:
                columns[first] += each["scale"] * _overlap(state, each, state).real
                continue
            for index in range(len(state)):
                amplitude, outcome = state[index], _outcome(index, own)
                if each["kind"] == CHANCES:
                    columns[first + outcome] += amplitude.real**2 + amplitude.imag**2
                else:
                    columns[first + 2 * outcome] = amplitude.real
                    columns[first + 2 * outcome + 1] = amplitude.imag


@with_vectors
def backward(
    gates: np.ndarray,
    measurements: np.ndarray,
    bits: np.ndarray,
    values: np.ndarray,
    states: np.ndarray,
    cotangent: np.ndarray,
    adjoints: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Undo `forward`. Adds the gradient of the values to ``slopes``, and of the start to ``adjoints``."""
    for row in range(len(states)):
        state, adjoint, columns = states[row], adjoints[row], cotangent[row]
        for each in measurements:
            first, own = each["first"], bits[each["flips"] : each["signs"]]
            for index in range(len(state)):
                if each["kind"] == TERM:
                    factor = 2 * columns[first] * each["scale"] * _parity(index & each["signs"])
                    adjoint[index ^ each["flips"]] += factor * each["phase"] * state[index]
                elif each["kind"] == CHANCES:
                    adjoint[index] += 2 * columns[first + _outcome(index, own)] * state[index]
                else:
                    column = first + 2 * _outcome(index, own)
                    adjoint[index] += complex(columns[column], columns[column + 1])
        for place in range(len(gates) - 1, -1, -1):
            gate = gates[place]
            if gate["kind"] == TURN and gate["scale"]:
                slopes[row, gate["first"]] += gate["scale"] * _overlap(adjoint, gate, state).imag / 2
            _apply(state, gate, values[row], bits, -1.0)
            _apply(adjoint, gate, values[row], bits, -1.0)
