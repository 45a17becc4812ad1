"""Apply gates to a tile of amplitudes, and undo them while collecting their gradients (the adjoint method).

The adjoint vector is defined by ``d loss = Re <adjoint | d state>``.
"""

from collections.abc import Callable
from typing import NamedTuple

from qtorch.circuit.fusion import PHASE, X, Y, Z
from qtorch.engine.kernels.feed import ONE, ZERO, AnyWorkspace, Workspace, add_to, entry
from qtorch.engine.kernels.lanes import lanes_matching
from qtorch.engine.kernels.loops import walk
from qtorch.engine.kernels.primitive import inline, kernel
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.simd import (
    add_times,
    conj,
    filled,
    has_imaginary,
    imag,
    lane_count,
    real,
    sealed,
    times_i,
)
from qtorch.engine.kernels.spans import Amplitude, Amplitudes, Ints, Real, Reals

GENERAL, ABOUT_X, ABOUT_Y, DIAGONAL, DENSE, VARYING_DENSE, PHASES, TWINS, SERIES = range(9)
"""The forms of a gate. A rotation about one axis needs half the arithmetic. Any real gate is `ABOUT_Y`.
On the CPU a `GENERAL` gate has determinant 1. The last three have tables of their own."""


class Sweep(NamedTuple):
    """One gate applied at the positions ``walk(start, length, steps)`` of a tile.

    A 2 x 2 gate mixes each position with ``position ^ flip``, and its off-diagonal entries are multiplied by
    ``sign``. It acts only where an amplitude's index in the whole state has ``index & mask == bits``.
    A dense gate mixes the positions ``position ^ offset``; its entries are in the slots from ``place`` and
    from ``imaginary``. A ``lossy`` gate is a noise channel, which is undone by restoring a saved tile.
    For `PHASES`, `TWINS` and `SERIES`, ``place`` is an index into the stage's table of that kind.
    """

    form: int
    place: int
    start: int = 0
    length: int = 0
    steps: Ints = ()
    flip: int = 0
    sign: float = 1.0
    mask: int = 0
    bits: int = 0
    offsets: Ints = ()
    imaginary: int = ZERO
    lossy: int = 0


@inline
def mix_general(matrix: tuple, x: Amplitude, y: Amplitude) -> tuple[Amplitude, Amplitude]:
    """The matrix [[a, b], [c, d]] times the column (x, y)."""
    a, b, c, d = matrix
    return a * x + b * y, c * x + d * y


@inline
def add_other_parts(matrix: tuple, x: Amplitude, y: Amplitude, upper: Amplitude, lower: Amplitude) -> tuple:
    """Add all of `mix_special` but the real part of the diagonal to (upper, lower)."""
    a, b, ix, iy = matrix[0], matrix[1], times_i(x), times_i(y)
    upper = add_times(add_times(add_times(upper, imag(a), ix), real(b), y), imag(b), iy)
    return upper, add_times(add_times(add_times(lower, imag(a), -iy), real(b), -x), imag(b), ix)


@inline
def mix_special(matrix: tuple, x: Amplitude, y: Amplitude) -> tuple[Amplitude, Amplitude]:
    """`mix_general` for determinant 1. The first row fixes such a matrix, so it takes half the registers."""
    return add_other_parts(matrix, x, y, real(matrix[0]) * x, real(matrix[0]) * y)


@inline
def mix_about_x(matrix: tuple, x: Amplitude, y: Amplitude) -> tuple[Amplitude, Amplitude]:
    """`mix_general` for a real diagonal and an imaginary off-diagonal."""
    a, b, c, d = matrix
    return real(a) * x + imag(b) * times_i(y), imag(c) * times_i(x) + real(d) * y


@inline
def mix_about_y(matrix: tuple, x: Amplitude, y: Amplitude) -> tuple[Amplitude, Amplitude]:
    """`mix_general` for a real matrix."""
    a, b, c, d = matrix
    return real(a) * x + real(b) * y, real(c) * x + real(d) * y


@inline
def mix_diagonal(matrix: tuple, x: Amplitude, y: Amplitude) -> tuple[Amplitude, Amplitude]:
    """`mix_general` for a diagonal matrix."""
    return matrix[0] * x, matrix[3] * y


@inline
def sweep_matrix(sweep: Sweep, space: Workspace) -> tuple[tuple, Real]:
    """A sweep's matrix, and a pack that is 1 in the lanes where its controls hold and 0 elsewhere.

    In those other lanes the matrix is the identity.
    """
    entries, active = space.matrices[sweep.place :], space.values[ONE]
    a, b, c, d = entries[0], entries[1] * sweep.sign, entries[2] * sweep.sign, entries[3]
    lanes = lane_count(a) - 1
    if sweep.mask & lanes:
        active = lanes_matching(active, sweep.mask & lanes, sweep.bits & lanes)
        a, b, c, d = a * active + (1 - active), b * active, c * active, d * active + (1 - active)
    return (a, b, c, d), active


@inline
def acts_on_tile(sweep: Sweep, base: int, lanes: int) -> bool:
    """Whether the controls outside the tile that starts at pack ``base`` hold."""
    return (base * lanes ^ sweep.bits) & sweep.mask & -lanes == 0


@inline
def apply_pairs(sweep: Sweep, mix: Callable, matrix: tuple, tile: Amplitudes) -> None:
    """Apply a 2 x 2 gate."""
    for i in walk(sweep.start, sweep.length, sweep.steps):
        j = i ^ sweep.flip
        tile[i], tile[j] = mix(matrix, tile[i], tile[j])


@inline
def no_overlaps(like: Amplitude) -> tuple:
    """The sums of `add_overlaps` before the first pair."""
    zero = filled(like, 0)
    return real(zero), real(zero), zero, zero


@inline
def add_overlaps(sums: tuple, x: Amplitude, y: Amplitude, p: Amplitude, q: Amplitude) -> tuple:
    """Add the products that make up a torque, for a pair (x, y) of the state and (p, q) of the adjoint."""
    first, second, upper, lower = sums
    return first + imag(conj(p) * x), second + imag(conj(q) * y), upper + conj(p) * y, lower + conj(q) * x


@inline
def torque_of(sums: tuple) -> tuple:
    """The parts of a gate's torque, for the phase, X, Y and Z, from the sums of `add_overlaps`."""
    first, second, upper, lower = sums
    return first + second, imag(upper + lower), real(lower - upper), first - second


@inline
def undo_pairs(sweep: Sweep, mix: Callable, inverse: tuple, tile: Amplitudes, adjoint: Amplitudes) -> tuple:
    """Undo a 2 x 2 gate in both vectors, and return its torque."""
    sums = no_overlaps(tile[0])
    for i in walk(sweep.start, sweep.length, sweep.steps):
        j = i ^ sweep.flip
        x, y, p, q = tile[i], tile[j], adjoint[i], adjoint[j]
        sums = add_overlaps(sums, x, y, p, q)
        tile[i], tile[j] = mix(inverse, x, y)
        adjoint[i], adjoint[j] = mix(inverse, p, q)
    return torque_of(sums)


@inline
def undo_special_pairs(
    sweep: Sweep, mix: Callable, row: tuple, tile: Amplitudes, adjoint: Amplitudes
) -> tuple:
    """`undo_pairs` for determinant 1, within AVX2's 16 registers. It gives the torque for X, Y and Z."""
    inverse = sealed(row[0]), sealed(row[1])
    about_x = about_y = about_z = filled(real(inverse[0]), 0)
    for i in walk(sweep.start, sweep.length, sweep.steps):
        j = i ^ sweep.flip
        x, y, p, q = tile[i], tile[j], adjoint[i], adjoint[j]
        about_x += imag(conj(p) * y + conj(q) * x)
        about_y += real(conj(q) * x - conj(p) * y)
        about_z += imag(conj(p) * x - conj(q) * y)
        tile[i], tile[j] = mix(inverse, x, y)
        # Reading the adjoint again frees four registers in between.
        adjoint[i], adjoint[j] = mix(inverse, adjoint[i], adjoint[j])
    return about_x, about_y, about_z


@kernel
def apply_dense(sweep: Sweep, space: AnyWorkspace, tile: Amplitudes, inverse: bool) -> None:
    """Apply a dense gate, or its conjugate transpose."""
    size, column = len(sweep.offsets), space.column
    row_step, column_step, sign = (1, size, -1.0) if inverse else (size, 1, 1.0)
    for i in walk(sweep.start, sweep.length, sweep.steps):
        for c in range(size):
            column[c] = tile[i ^ sweep.offsets[c]]
        for r in range(size):
            by_real = by_imaginary = filled(column[0], 0)
            for c in range(size):
                element = entry(
                    by_real, space.values, sweep.place, sweep.imaginary, r * row_step + c * column_step
                )
                by_real += real(element) * column[c]
                by_imaginary += imag(element) * column[c]
            tile[i ^ sweep.offsets[r]] = by_real + times_i(by_imaginary) * sign


@inline
def add_dense_slopes(sweep: Sweep, slopes: Reals, before: Amplitudes, adjoint: Amplitudes) -> None:
    """Add the gradient of a dense gate's entries, from the state before it and the adjoint after it."""
    size = len(sweep.offsets)
    for i in walk(sweep.start, sweep.length, sweep.steps):
        for r in range(size):
            for c in range(size):
                slope = adjoint[i ^ sweep.offsets[r]] * conj(before[i ^ sweep.offsets[c]])
                add_to(slopes, sweep.place + r * size + c, real(slope))
                if sweep.imaginary:
                    add_to(slopes, sweep.imaginary + r * size + c, imag(slope))


@inline
def undo_dense(sweep: Sweep, space: AnyWorkspace) -> None:
    """Undo a dense gate in the two tiles, and add to its gradient. Restore a lossy gate's tile first."""
    if not sweep.lossy:
        apply_dense(sweep, space, space.tile, True)
    if sweep.form == VARYING_DENSE:
        add_dense_slopes(sweep, space.slopes, space.tile, space.adjoint_tile)
    apply_dense(sweep, space, space.adjoint_tile, True)


@routine
def apply_dense_gate(sweep: Sweep, space: Workspace) -> None:
    """`apply_dense` on the worker's tile."""
    apply_dense(sweep, space, space.tile, False)


@routine
def undo_dense_gate(sweep: Sweep, space: Workspace) -> None:
    """`undo_dense`, compiled only for circuits that have dense gates."""
    undo_dense(sweep, space)


@inline
def apply_sweep(sweep: Sweep, space: Workspace, base: int) -> None:
    """Apply a 2 x 2 gate to the worker's tile."""
    if acts_on_tile(sweep, base, lane_count(space.tile[0])):
        matrix, _ = sweep_matrix(sweep, space)
        if sweep.form == ABOUT_Y or not has_imaginary(matrix[0]):
            apply_pairs(sweep, mix_about_y, matrix, space.tile)
        elif sweep.form == ABOUT_X:
            apply_pairs(sweep, mix_about_x, matrix, space.tile)
        elif sweep.form == DIAGONAL:
            apply_pairs(sweep, mix_diagonal, matrix, space.tile)
        else:
            apply_pairs(sweep, mix_special, (matrix[0], matrix[1]), space.tile)


@inline
def undo_sweep(sweep: Sweep, space: Workspace, base: int) -> None:
    """Undo a 2 x 2 gate in the worker's two tiles, and add to its gradient."""
    tile, adjoint = space.tile, space.adjoint_tile
    if acts_on_tile(sweep, base, lane_count(tile[0])):
        (a, b, c, d), active = sweep_matrix(sweep, space)
        inverse, torque = (conj(a), conj(c), conj(b), conj(d)), space.torques[sweep.place :]
        signed = active * sweep.sign
        # The gradient of each form needs only some parts of the torque. The compiler drops the other sums.
        if sweep.form == ABOUT_Y or not has_imaginary(a):
            torque[Y] += signed * undo_pairs(sweep, mix_about_y, inverse, tile, adjoint)[Y]
        elif sweep.form == ABOUT_X:
            torque[X] += signed * undo_pairs(sweep, mix_about_x, inverse, tile, adjoint)[X]
        elif sweep.form == DIAGONAL:
            phase, _, _, z = undo_pairs(sweep, mix_diagonal, inverse, tile, adjoint)
            torque[PHASE] += active * phase
            torque[Z] += active * z
        else:
            x, y, z = undo_special_pairs(sweep, mix_special, (inverse[0], inverse[1]), tile, adjoint)
            torque[X] += signed * x
            torque[Y] += signed * y
            torque[Z] += active * z
