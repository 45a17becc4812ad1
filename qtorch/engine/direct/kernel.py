"""A plain state-vector simulation with its adjoint gradient, in double precision, one row at a time.

A Pauli word P is two bit masks and a phase: ``P |j> = phase (-1) ** |j & signs| |j ^ flips>``.
"""

import math

import numba
import numpy as np

from qtorch.engine.compiler import cached_jit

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

_inline = numba.njit(inline="always")


@_inline
def _parity(bits: int) -> float:
    for shift in (16, 8, 4, 2, 1):
        bits ^= bits >> shift
    return 1.0 - 2.0 * (bits & 1)


@_inline
def _run_length(step: np.void, size: int) -> int:
    """How many neighbouring amplitudes a step treats alike."""
    used = step["flips"] | step["signs"] | step["controls"] | size
    return used & -used


@numba.njit(fastmath=True)
def _combine(state: np.ndarray, step: np.void, same: float, crossed: complex) -> None:
    """``state = (same + crossed P) state``, where the controls hold. ``crossed`` is real or imaginary."""
    length, flips, signs = _run_length(step, len(state)), step["flips"], step["signs"]
    crossed, parts, start = crossed * step["phase"], state.view(np.float64), 0
    skipped = step["controls"] | (flips & -flips) | (length - 1)  # So that each pair of runs comes once.
    while start < len(state):
        here = start | step["required"]
        there = here ^ flips
        up = down = crossed
        if signs:
            up, down = crossed * _parity(there & signs), crossed * _parity(here & signs)
        if not flips:
            for index in range(np.uint64(here), np.uint64(here + length)):
                state[index] *= same + up
        elif not same and up == down == 1:
            for offset in range(np.uint64(length)):
                first, second = np.uint64(here) + offset, np.uint64(there) + offset
                state[first], state[second] = state[second], state[first]
        elif not crossed.imag:
            for offset in range(np.uint64(2 * length)):
                first, second = np.uint64(2 * here) + offset, np.uint64(2 * there) + offset
                x, y = parts[first], parts[second]
                parts[first], parts[second] = same * x + up.real * y, same * y + down.real * x
        else:
            for offset in range(np.uint64(length)):
                first, second = np.uint64(here) + offset, np.uint64(there) + offset
                a, b = state[first], state[second]
                state[first] = complex(same * a.real - up.imag * b.imag, same * a.imag + up.imag * b.real)
                state[second] = complex(
                    same * b.real - down.imag * a.imag, same * b.imag + down.imag * a.real
                )
        start = ((start | skipped) + 1) & ~skipped


@numba.njit(fastmath=True)
def _overlap(left: np.ndarray, step: np.void, right: np.ndarray) -> complex:
    """``<left| P |right>``, where the controls hold."""
    length, start, total = _run_length(step, len(left)), 0, 0j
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


@cached_jit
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


@cached_jit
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
