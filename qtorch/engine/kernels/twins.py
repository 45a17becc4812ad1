"""Apply two rotations about X or Y, on different wires, in one sweep.

Either kind turns pairs of real numbers in a plane: about Y, the real parts of two amplitudes and then their
imaginary parts; about X, the imaginary part of each with the real part of the other. The first rotation is
divided by its cosine and the second is multiplied by it, which saves a quarter of the arithmetic.
"""

from collections.abc import Callable
from typing import NamedTuple

from qtorch.circuit.fusion import X, Y
from qtorch.engine.kernels.feed import ZERO, Workspace
from qtorch.engine.kernels.loops import walk
from qtorch.engine.kernels.primitive import inline
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.simd import (
    add_times,
    filled,
    has_imaginary,
    imag,
    quotient,
    real,
    sealed,
    where_below,
)
from qtorch.engine.kernels.spans import Amplitudes, Ints, Real, real_at

SMALLEST_COSINE = 2.0**-60
"""It is below the rounding of float64, and float32 can still hold its inverse."""


class Turn(NamedTuple):
    """One of the two rotations, as in `Sweep`."""

    place: int
    flip: int
    sign: float


class Twins(NamedTuple):
    """Two rotations at the positions ``walk(start, length, steps)``. Positions and flips count bytes."""

    first: Turn
    second: Turn
    about_x: int
    start: int
    length: int
    steps: Ints


@inline
def plane_rotation(turn: Turn, about_x: int, space: Workspace, direction: float) -> tuple[Real, Real]:
    """The cosine and the sine by which a rotation, or its inverse, turns each pair of numbers."""
    lower = space.matrices[turn.place + 2]
    sin = -imag(lower) if about_x else real(lower)
    return real(space.matrices[turn.place]), sin * (turn.sign * direction)


@inline
def coefficients(twins: Twins, space: Workspace, direction: float) -> tuple[Real, Real, Real]:
    """The first rotation's tangent, and the second's cosine and sine times the first's cosine."""
    scale, first_sin = plane_rotation(twins.first, twins.about_x, space, direction)
    cos, sin = plane_rotation(twins.second, twins.about_x, space, direction)
    scale = where_below(scale, SMALLEST_COSINE, filled(scale, SMALLEST_COSINE), scale)
    return sealed(quotient(first_sin, scale)), sealed(cos * scale), sealed(sin * scale)


@inline
def first_turn(by: tuple, u: Real, v: Real) -> tuple[Real, Real]:
    """The point (u, v) after the first rotation, too far out by the inverse of its cosine."""
    return add_times(u, by[0], -v), add_times(v, by[0], u)


@inline
def second_turn(by: tuple, u: Real, v: Real) -> tuple[Real, Real]:
    """The point after the second rotation, which also brings it back in."""
    return add_times(by[1] * u, by[2], -v), add_times(by[1] * v, by[2], u)


@inline
def like_y(u: Real, v: Real) -> tuple[Real, Real]:
    """The pair of a rotation about Y where the other wire is 1: it lies as where that wire is 0."""
    return u, v


@inline
def like_x(u: Real, v: Real) -> tuple[Real, Real]:
    """The same for X. The imaginary part comes first, and has changed places with the real one."""
    return v, u


@inline
def corners(tile: Amplitudes, twins: Twins, i: int) -> tuple:
    """The numbers at a position, past the first flip, past the second, and past both."""
    j, flip = i ^ twins.first.flip, twins.second.flip
    return real_at(tile, i)[0], real_at(tile, j)[0], real_at(tile, i ^ flip)[0], real_at(tile, j ^ flip)[0]


@inline
def rotate_corners(tile: Amplitudes, twins: Twins, i: int, by: tuple, order: Callable) -> None:
    """Apply both rotations to the `corners` of a position."""
    a, b, c, d = corners(tile, twins, i)
    a, b = first_turn(by, a, b)
    c, d = order(*first_turn(by, *order(c, d)))
    a, c = second_turn(by, a, c)
    b, d = order(*second_turn(by, *order(b, d)))
    j, flip = i ^ twins.first.flip, twins.second.flip
    real_at(tile, i)[0], real_at(tile, j)[0] = a, b
    real_at(tile, i ^ flip)[0], real_at(tile, j ^ flip)[0] = c, d


@inline
def add_torque(total: Real, state: tuple, adjoint: tuple) -> Real:
    """Add the torque of one pair of numbers."""
    return add_times(add_times(total, adjoint[1], state[0]), adjoint[0], -state[1])


@inline
def apply_in_order(twins: Twins, tile: Amplitudes, by: tuple, order: Callable) -> None:
    """Rotate all the corners."""
    for i in walk(twins.start, twins.length, twins.steps):
        rotate_corners(tile, twins, i, by, order)


@inline
def undo_in_order(twins: Twins, space: Workspace, by: tuple, order: Callable) -> tuple[Real, Real]:
    """Rotate all the corners back in both tiles, and return the two torques."""
    # Each torque has two sums, so that a multiply-add does not wait for the one before it.
    first = second = first_rest = second_rest = space.values[ZERO]
    for i in walk(twins.start, twins.length, twins.steps):
        a, b, c, d = corners(space.tile, twins, i)
        p, q, r, s = corners(space.adjoint_tile, twins, i)
        first = add_torque(first, (a, b), (p, q))
        first_rest = add_torque(first_rest, order(c, d), order(r, s))
        second = add_torque(second, (a, c), (p, r))
        second_rest = add_torque(second_rest, order(b, d), order(q, s))
        rotate_corners(space.tile, twins, i, by, order)
        rotate_corners(space.adjoint_tile, twins, i, by, order)
    return first + first_rest, second + second_rest


@routine
def apply_twins(twins: Twins, space: Workspace) -> None:
    """Apply both rotations to the worker's tile."""
    by = coefficients(twins, space, 1.0)
    if twins.about_x and has_imaginary(space.tile[0]):
        apply_in_order(twins, space.tile, by, like_x)
    else:
        apply_in_order(twins, space.tile, by, like_y)


@routine
def undo_twins(twins: Twins, space: Workspace) -> None:
    """Undo both rotations in the worker's two tiles, and add to their gradients."""
    by = coefficients(twins, space, -1.0)
    if twins.about_x and has_imaginary(space.tile[0]):
        first, second = undo_in_order(twins, space, by, like_x)
    else:
        first, second = undo_in_order(twins, space, by, like_y)
    axis = X if twins.about_x else Y
    space.torques[twins.first.place + axis] += first * twins.first.sign
    space.torques[twins.second.place + axis] += second * twins.second.sign
