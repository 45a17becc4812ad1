"""Run the gates once on each basis state, and form each row as a combination of the results.

When all rows share every gate and differ only in a few real starting amplitudes, a matrix product costs less
than the gates. The operator is held as states in the usual way: block ``b``, lane ``l`` started as the basis
state ``b * lanes + l``. Its adjoint gathers the rows' adjoint vectors, so the usual adjoint sweep follows.
"""

from collections.abc import Sequence

from qtorch.engine.kernels.feed import ZERO, Workspace, clear
from qtorch.engine.kernels.lanes import lanes_matching, read_lane, transpose
from qtorch.engine.kernels.primitive import inline, kernel
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.simd import compose, conj, filled, lane_count, real
from qtorch.engine.kernels.spans import Amplitudes, Reals
from qtorch.engine.kernels.stages import Stage, apply_stage, undo_stage


@routine
def build_operator(stages: Sequence[Stage], space: Workspace, packs: int, length: int) -> None:
    """Evolve the first ``length`` basis states, and zero the operator's adjoint."""
    operator, zero = space.operator, space.values[ZERO]
    lanes = lane_count(zero)
    clear(operator, 0, len(operator))
    clear(space.operator_adjoint, 0, len(operator))
    for j in range(length):
        operator[j // lanes * packs + j] = compose(
            operator[0], lanes_matching(zero, lanes - 1, j % lanes), zero
        )
    for start in range(0, len(operator), packs):
        for stage in stages:
            apply_stage(stage, space, operator[start:], 0, 1)


@routine
def undo_operator(stages: Sequence[Stage], space: Workspace, packs: int) -> None:
    """Collect the gates' gradients from the operator's adjoint."""
    for start in range(0, len(space.operator), packs):
        for index in range(len(stages) - 1, -1, -1):
            undo_stage(stages[index], space, space.operator[start:], space.operator_adjoint[start:], 0, 1)


@kernel
def add_product(result: Amplitudes, matrix: Amplitudes, square: Reals, packs: int) -> None:
    """``result[i] += sum over l of (lane l of matrix[i]) * square[l]``."""
    lanes = lane_count(square[0])
    for i in range(packs):
        total = result[i]
        for lane in range(lanes):
            total += read_lane(matrix[i:], lane) * square[lane]
        result[i] = total


@inline
def starting_block(space: Workspace, block: int) -> Reals:
    """The real parts of one block of the starting amplitudes, which are kept in ``space.column``."""
    lanes = lane_count(space.square[0])
    for lane in range(lanes):
        space.square[lane] = real(space.column[block * lanes + lane])
    return space.square


@routine
def apply_operator(space: Workspace, state: Amplitudes, packs: int) -> None:
    """Add the operator times the starting amplitudes to the state."""
    for block in range(len(space.operator) // packs):
        add_product(state, space.operator[block * packs :], starting_block(space, block), packs)


@routine
def pull_back_operator(
    space: Workspace, adjoint: Amplitudes, packs: int, to_start: Amplitudes, length: int
) -> None:
    """Add to the operator's adjoint, and write the first ``length`` starting amplitudes' adjoint."""
    lanes = lane_count(adjoint[0])
    for block in range(len(space.operator) // packs):
        transpose(starting_block(space, block))
        add_product(space.operator_adjoint[block * packs :], adjoint, space.square, packs)
    for j in range(length):
        total, column = filled(adjoint[0], 0), space.operator[j // lanes * packs :]
        for i in range(packs):
            total += conj(read_lane(column[i:], j % lanes)) * adjoint[i]
        to_start[j] = total
