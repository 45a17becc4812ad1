"""A run of rotations on one wire, as a single pass over a complex state.

The quaternion ``(a, x, y, z)`` stands for the matrix ``a - i (x X + y Y + z Z)``. Products of the two agree.
"""

from typing import TypeAlias

from qtorch.engine.jets.sweeps import Masks, State, following
from qtorch.engine.kernels.primitive import inline, kernel
from qtorch.engine.kernels.simd import filled
from qtorch.engine.kernels.spans import Real

Quaternion: TypeAlias = tuple[Real, Real, Real, Real]


@inline
def product(left: Quaternion, right: Quaternion) -> Quaternion:
    (a, x, y, z), (b, u, v, w) = left, right
    return (
        a * b - x * u - y * v - z * w,
        a * u + x * b + y * w - z * v,
        a * v + y * b + z * u - x * w,
        a * w + z * b + x * v - y * u,
    )


@inline
def inverse(turn: Quaternion) -> Quaternion:
    return turn[0], -turn[1], -turn[2], -turn[3]


@inline
def turned_back(vector: Quaternion, axis: int, cos: Real, sin: Real) -> Quaternion:
    """``inverse(turn) vector turn``, for a turn about the axis 1, 2 or 3 with this half angle."""
    (a, x, y, z), same, crossed = vector, cos * cos - sin * sin, 2.0 * cos * sin
    if axis == 1:
        return a, x, same * y + crossed * z, same * z - crossed * y
    if axis == 2:
        return a, same * x - crossed * z, y, same * z + crossed * x
    return a, same * x + crossed * y, same * y - crossed * x, z


@inline
def _quartets(state: State, wire: Masks, components: int) -> tuple[int, int, int]:
    """Which packs to visit, and the steps from each to its imaginary part and to the wire's other value."""
    imaginary, flipped = 1 << state.shift, wire.flips << state.shift
    fixed = imaginary | flipped | wire.controls << state.shift
    return (state.size - imaginary) & ~fixed | components - 1, imaginary, flipped


@kernel
def turn_wire(state: State, wire: Masks, turn: Quaternion, components: int) -> None:
    """Apply a quaternion to the wire at ``wire.flips``, where the wires at ``wire.controls`` are 0."""
    (a, x, y, z), (free, imaginary, flipped), index = turn, _quartets(state, wire, components), 0
    up_re, down_re = state.packs, state.packs[flipped:]
    up_im, down_im = up_re[imaginary:], down_re[imaginary:]
    while True:
        p, q, r, s = up_re[index], up_im[index], down_re[index], down_im[index]
        up_re[index], up_im[index] = a * p + z * q - y * r + x * s, a * q - z * p - y * s - x * r
        down_re[index], down_im[index] = a * r - z * s + y * p + x * q, a * s + z * r + y * q - x * p
        index = following(index, free)
        if not index:
            return


@kernel
def tilt_wire(state: State, wire: Masks, axis: int, factor: Real, components: int, bit: int) -> None:
    """`add` for ``-i`` times the Pauli matrix of an axis, which permutes the four numbers of each quartet."""
    (free, imaginary, flipped), index = _quartets(state, wire, components), 0
    swap = imaginary * (axis != 2) | flipped * (axis != 3)
    first = -factor if axis == 2 else factor
    second, third = -factor, -factor if axis == 3 else factor
    fourth = -factor if axis == 1 else factor
    packs, both = state.packs, imaginary | flipped
    up_re, up_im, down_re, down_im = (
        packs[bit:],
        packs[bit | imaginary :],
        packs[bit | flipped :],
        packs[bit | both :],
    )
    p, q, r, s = packs[swap:], packs[swap ^ imaginary :], packs[swap ^ flipped :], packs[swap ^ both :]
    while True:
        up_re[index] += first * p[index]
        up_im[index] += second * q[index]
        down_re[index] += third * r[index]
        down_im[index] += fourth * s[index]
        index = following(index, free & ~bit)
        if not index:
            return


@kernel
def torque(state: State, wire: Masks, components: int) -> Quaternion:
    """The adjoint's `overlap` with ``-i X``, ``-i Y`` and ``-i Z`` of the state, as a pure quaternion."""
    (free, imaginary, flipped), index = _quartets(state, wire, components), 0
    up_re, down_re = state.packs, state.packs[flipped:]
    up_im, down_im = up_re[imaginary:], down_re[imaginary:]
    x = y = z = zero = filled(up_re[0], 0.0)
    while True:
        p, q, r, s = up_re[index], up_im[index], down_re[index], down_im[index]
        adjoint = index ^ 2 * components - 1
        e, f, g, h = up_re[adjoint], up_im[adjoint], down_re[adjoint], down_im[adjoint]
        x += e * s - f * r + g * q - h * p
        y += g * p + h * q - e * r - f * s
        z += e * q - f * p - g * s + h * r
        index = following(index, free)
        if not index:
            return zero, x, y, z
