"""Apply and undo 2 x 2 gates in a tile in shared memory, four pairs of amplitudes at a time.

Every thread has to read the gate again, so the host works out all that it can, in 32-bit integers. A thread
then finds each amplitude's address with one exclusive-or.
"""

from collections.abc import Callable
from typing import NamedTuple

from qtorch.circuit.fusion import X, Y
from qtorch.engine.cuda.kernels.feed import Call, ThreadGroup, block_part, row_offset
from qtorch.engine.cuda.kernels.memory import computed_once, from_byte, int32, item_bytes, read_four_words
from qtorch.engine.cuda.kernels.rows import RowThread
from qtorch.engine.cuda.kernels.warps import add_four_over_warp, add_over_warp
from qtorch.engine.kernels.gates import (
    ABOUT_X,
    ABOUT_Y,
    DIAGONAL,
    add_overlaps,
    mix_about_x,
    mix_about_y,
    mix_diagonal,
    mix_general,
    no_overlaps,
    torque_of,
)
from qtorch.engine.kernels.primitive import inline
from qtorch.engine.kernels.simd import conj, filled, has_imaginary, real
from qtorch.engine.kernels.spans import Amplitudes, Int16s, Int32s, Reals

PAIRS = 4
"""The number of pairs in a *bundle*, which a thread reads, mixes and writes back in one go."""


class Gate(NamedTuple):
    """A `Sweep` as a GPU thread reads it. Of a dense gate, only the ``form`` is filled in.

    The gate's bundles begin at the positions ``starts[first:end]`` of `StageGates`. A bundle's pairs are at
    its start, exclusive-or any choice of ``stride`` and ``other_stride``. A gate with only one or two pairs
    has strides of 0, so its bundle repeats them, and ``distinct`` says how many differ.

    The gate acts on the tiles whose number has ``number & mask == bits``. ``per_row`` is 1 if each row has a
    matrix of its own, and 0 if the rows share it.
    """

    form: int
    place: int = 0
    per_row: int = 0
    sign: int = 1
    flip: int = 0
    stride: int = 0
    other_stride: int = 0
    distinct: int = 0
    first: int = 0
    end: int = 0
    mask: int = 0
    bits: int = 0


GATE_WORDS = len(Gate._fields)


class StageGates(NamedTuple):
    """The fields of a `Gate` for each of a stage's sweeps, one after the other, and their bundles' starts."""

    words: Int32s
    starts: Int16s


class GateSpace(NamedTuple):
    """What a thread needs for any 2 x 2 gate. The tiles are the block's, in which its teams interleave.

    This team's first amplitude is at ``first_byte``, and the next one ``spacing`` bytes on. The matrices and
    torques that belong to this team's row lie ``row_offset`` past their ``place``.
    """

    tile: Amplitudes
    adjoint_tile: Amplitudes
    matrices: Amplitudes
    torques: Reals
    row_offset: int
    teams: int
    first_byte: int
    spacing: int
    threads: ThreadGroup


@inline
def gate_space(call: Call, thread: RowThread, tile: Amplitudes, adjoint_tile: Amplitudes) -> GateSpace:
    """A thread's `GateSpace`, for the block's two tiles."""
    team, teams, size = thread.team, thread.teams, item_bytes(tile)
    return GateSpace(
        tile,
        adjoint_tile,
        computed_once(block_part(call.amplitudes, call.matrices)),
        computed_once(block_part(call.reals, call.torques)),
        row_offset(call.matrices, team, teams),
        int32(teams),
        computed_once(int32(team * size)),
        computed_once(int32(teams * size)),
        thread.in_block,
    )


@inline
def read_gate(words: Int32s) -> Gate:
    """The gate at the start of ``words``, in three loads."""
    return Gate(*(read_four_words(words, 0) + read_four_words(words, 4) + read_four_words(words, 8)))


@inline
def place_of(gate: Gate, space: GateSpace) -> int:
    """The index of the gate's matrix, and of its torque, for this thread's row."""
    return int32(gate.place + gate.per_row * space.row_offset)


@inline
def matrix_of(gate: Gate, space: GateSpace) -> tuple:
    """The gate's four entries, row by row."""
    entries = space.matrices[place_of(gate, space) :]
    return entries[0], entries[1] * gate.sign, entries[2] * gate.sign, entries[3]


@inline
def bundle_at(gate: Gate, space: GateSpace, start: int) -> tuple:
    """The byte offsets in a tile of the two amplitudes of each pair of a bundle."""
    spacing = space.spacing
    i, flip = int32(start * spacing + space.first_byte), int32(gate.flip * spacing)
    j, other = i ^ int32(gate.stride * spacing), int32(gate.other_stride * spacing)
    return (i, i ^ flip), (j, j ^ flip), (i ^ other, i ^ other ^ flip), (j ^ other, j ^ other ^ flip)


@inline
def read_pair(tile: Amplitudes, pair: tuple) -> tuple:
    """The amplitudes at two byte offsets."""
    return from_byte(tile, pair[0])[0], from_byte(tile, pair[1])[0]


@inline
def read_bundle(tile: Amplitudes, bundle: tuple) -> tuple:
    """A bundle's four pairs. All are read before any is written, so a repeated pair is mixed only once."""
    a, b, c, d = bundle
    return read_pair(tile, a), read_pair(tile, b), read_pair(tile, c), read_pair(tile, d)


@inline
def write_mixed(tile: Amplitudes, pair: tuple, mix: Callable, matrix: tuple, amplitudes: tuple) -> None:
    """Write the matrix times two amplitudes to their byte offsets."""
    from_byte(tile, pair[0])[0], from_byte(tile, pair[1])[0] = mix(matrix, amplitudes[0], amplitudes[1])


@inline
def write_bundle(tile: Amplitudes, bundle: tuple, mix: Callable, matrix: tuple, pairs: tuple) -> None:
    """Write the matrix times each of a bundle's pairs."""
    write_mixed(tile, bundle[0], mix, matrix, pairs[0])
    write_mixed(tile, bundle[1], mix, matrix, pairs[1])
    write_mixed(tile, bundle[2], mix, matrix, pairs[2])
    write_mixed(tile, bundle[3], mix, matrix, pairs[3])


@inline
def apply_bundles(gate: Gate, starts: Int16s, space: GateSpace, mix: Callable, matrix: tuple) -> None:
    """Apply a gate to this thread's share of its bundles."""
    k = int32(gate.first + space.threads.rank)
    while k < gate.end:
        bundle = bundle_at(gate, space, starts[k])
        write_bundle(space.tile, bundle, mix, matrix, read_bundle(space.tile, bundle))
        k = int32(k + space.threads.size)


@inline
def undo_bundles(gate: Gate, starts: Int16s, space: GateSpace, mix: Callable, inverse: tuple) -> tuple:
    """Undo a gate in this thread's share of its bundles, in both tiles, and return their torque."""
    sums, k = no_overlaps(inverse[0]), int32(gate.first + space.threads.rank)
    while k < gate.end:
        bundle = bundle_at(gate, space, starts[k])
        state, adjoint = read_bundle(space.tile, bundle), read_bundle(space.adjoint_tile, bundle)
        sums = add_overlaps(sums, *(state[0] + adjoint[0]))
        sums = add_overlaps(sums, *(state[1] + adjoint[1]))
        sums = add_overlaps(sums, *(state[2] + adjoint[2]))
        sums = add_overlaps(sums, *(state[3] + adjoint[3]))
        write_bundle(space.tile, bundle, mix, inverse, state)
        write_bundle(space.adjoint_tile, bundle, mix, inverse, adjoint)
        k = int32(k + space.threads.size)
    return torque_of(sums)


@inline
def apply_gate(gate: Gate, starts: Int16s, space: GateSpace) -> None:
    """Apply a 2 x 2 gate."""
    matrix = matrix_of(gate, space)
    if gate.form == ABOUT_Y or not has_imaginary(matrix[0]):
        apply_bundles(gate, starts, space, mix_about_y, matrix)
    elif gate.form == ABOUT_X:
        apply_bundles(gate, starts, space, mix_about_x, matrix)
    elif gate.form == DIAGONAL:
        apply_bundles(gate, starts, space, mix_diagonal, matrix)
    else:
        apply_bundles(gate, starts, space, mix_general, matrix)


@inline
def undo_gate(gate: Gate, starts: Int16s, space: GateSpace) -> None:
    """Undo a 2 x 2 gate in both tiles, and add to its torque. The whole warp must make the call."""
    a, b, c, d = matrix_of(gate, space)
    inverse, torque = (conj(a), conj(c), conj(b), conj(d)), space.torques[place_of(gate, space) :]
    weight = filled(real(a), gate.distinct) * (1 / PAIRS)
    signed, spacing = weight * gate.sign, int32(space.teams if gate.per_row else 1)
    # The gradient of each form needs only some parts of the torque. The compiler drops the other sums.
    if gate.form == ABOUT_Y or not has_imaginary(a):
        add_over_warp(
            torque[Y:], signed * undo_bundles(gate, starts, space, mix_about_y, inverse)[Y], spacing
        )
    elif gate.form == ABOUT_X:
        add_over_warp(
            torque[X:], signed * undo_bundles(gate, starts, space, mix_about_x, inverse)[X], spacing
        )
    else:
        if gate.form == DIAGONAL:
            phase, _, _, z = undo_bundles(gate, starts, space, mix_diagonal, inverse)
            x = y = filled(z, 0)
        else:
            phase, x, y, z = undo_bundles(gate, starts, space, mix_general, inverse)
        add_four_over_warp(torque, (weight * phase, signed * x, signed * y, weight * z), spacing)
