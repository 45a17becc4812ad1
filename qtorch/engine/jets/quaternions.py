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
