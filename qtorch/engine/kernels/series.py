"""Apply a series of general gates with a quarter less arithmetic.

Dividing a gate by the real part of its diagonal leaves 1 there, which needs no multiplication. The tile is
then off by a known factor. The last gate takes that out again, and so does any that would let it grow large.
"""

from collections.abc import Sequence
from typing import NamedTuple

from qtorch.circuit.fusion import X, Y, Z
from qtorch.engine.kernels.feed import ONE, Workspace
from qtorch.engine.kernels.gates import Sweep, add_other_parts, apply_pairs, mix_special, undo_special_pairs
from qtorch.engine.kernels.primitive import inline
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.simd import all_below, compose, conj, imag, quotient, real, where_below
from qtorch.engine.kernels.spans import Amplitude, Real

MAX_GROWTH = 2.0**32
"""A torque grows by the square of this at most, which leaves float32 ample room."""
MIN_SERIES, MAX_SERIES = 3, 8
"""A shorter series saves too little, and in a longer one some lane would often reach `MAX_GROWTH`."""


class WholeGate(NamedTuple):
    """The sweeps of a general gate without controls. Together they reach every amplitude of the tile."""

    sweeps: Sequence[Sweep]


class Series(NamedTuple):
    """Gates that follow each other."""

    gates: Sequence[WholeGate]


@inline
def mix_divided(matrix: tuple, x: Amplitude, y: Amplitude) -> tuple[Amplitude, Amplitude]:
    """`mix_special` where the real part of the diagonal is 1."""
    return add_other_parts(matrix, x, y, x, y)


@inline
def rescaled(gate: WholeGate, space: Workspace, growth: Real, is_last: bool) -> tuple:
    """Whether a gate is divided in all lanes, its first row as it is applied, and the tile's growth after it.

    Each lane decides for itself, so that a row's rounding does not depend on the other rows.
    """
    one, place = space.values[ONE], gate.sweeps[0].place
    a, b = space.matrices[place], space.matrices[place + 1]
    inverse, limit = quotient(one, real(a)), 0.0 if is_last else MAX_GROWTH
    grown = growth * inverse
    factor = where_below(grown, limit, inverse, quotient(one, growth))
    a = compose(a, where_below(grown, limit, one, real(a) * factor), imag(a) * factor)
    return all_below(grown, limit), a, b * factor, where_below(grown, limit, grown, one)


@routine
def apply_series(series: Series, space: Workspace) -> None:
    """Apply the gates to the worker's tile."""
    growth, last = space.values[ONE], len(series.gates) - 1
    for index in range(last + 1):
        gate = series.gates[index]
        divided, a, b, growth = rescaled(gate, space, growth, index == last)
        for sweep in gate.sweeps:
            row = a, b * sweep.sign
            if divided:
                apply_pairs(sweep, mix_divided, row, space.tile)
            else:
                apply_pairs(sweep, mix_special, row, space.tile)


@routine
def undo_series(series: Series, space: Workspace) -> None:
    """Undo the gates in the worker's two tiles, and add to their gradients."""
    growth, tile, adjoint = space.values[ONE], space.tile, space.adjoint_tile
    for index in range(len(series.gates) - 1, -1, -1):
        gate, shrink = series.gates[index], quotient(space.values[ONE], growth * growth)
        divided, a, b, growth = rescaled(gate, space, growth, index == 0)
        for sweep in gate.sweeps:
            row, torque = (conj(a), b * -sweep.sign), space.torques[sweep.place :]
            if divided:
                x, y, z = undo_special_pairs(sweep, mix_divided, row, tile, adjoint)
            else:
                x, y, z = undo_special_pairs(sweep, mix_special, row, tile, adjoint)
            torque[X] += shrink * x * sweep.sign
            torque[Y] += shrink * y * sweep.sign
            torque[Z] += shrink * z
