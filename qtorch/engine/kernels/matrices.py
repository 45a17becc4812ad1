"""Build each fused gate's 2 x 2 matrix from its factors, and carry its gradient back to their angles.

A gate's gradient is its *torque*: for s = 1, X, Y and Z, the derivative of the loss by t if ``exp(-i t s)``
followed the gate. Moving back through a factor only rotates the torque, so no matrix is differentiated.
"""

from collections.abc import Sequence
from typing import NamedTuple

from qtorch.circuit.fusion import FLIP, PHASE, X, Y, Z
from qtorch.engine.kernels.feed import AnyWorkspace, Workspace, add_to, clear
from qtorch.engine.kernels.primitive import inline, kernel
from qtorch.engine.kernels.simd import filled, times_i
from qtorch.engine.kernels.spans import Amplitude, Real, Span


class MatrixFactor(NamedTuple):
    """A factor's kind, and the slot of the cosine and sine of half its angle."""

    kind: int
    slot: int


class Matrix(NamedTuple):
    """A fused gate. Its four entries, and the four parts of its torque, are stored from ``place`` on."""

    place: int
    factors: Sequence[MatrixFactor]


@inline
def rotate(kind: int, cos: Real, sin: Real, x: Amplitude, y: Amplitude) -> tuple[Amplitude, Amplitude]:
    """Apply one factor to the column (x, y)."""
    if kind == Y:
        return cos * x - sin * y, cos * y + sin * x
    if kind == FLIP:
        return x, -y
    if kind == X:
        return cos * x - sin * times_i(y), cos * y - sin * times_i(x)
    return cos * x - sin * times_i(x), cos * y - (sin if kind == PHASE else -sin) * times_i(y)


@inline
def build_matrix(gate: Matrix, space: AnyWorkspace) -> None:
    """Multiply out a gate's factors, and zero its torque."""
    matrix = space.matrices[gate.place :]
    a = d = filled(matrix[0], 1)
    b = c = filled(a, 0)
    for factor in gate.factors:
        cos, sin = space.values[factor.slot], space.values[factor.slot + 1]
        a, c = rotate(factor.kind, cos, sin, a, c)
        b, d = rotate(factor.kind, cos, sin, b, d)
    matrix[0], matrix[1], matrix[2], matrix[3] = a, b, c, d
    clear(space.torques, gate.place, gate.place + 4)


@inline
def distribute_torque(gate: Matrix, space: AnyWorkspace) -> None:
    """Turn a gate's torque into the slopes of its factors' cosines and sines."""
    torque = space.torques[gate.place :]
    phase, x, y, z = torque[PHASE], torque[X], torque[Y], torque[Z]
    for index in range(len(gate.factors) - 1, -1, -1):
        kind, slot = gate.factors[index]
        if kind == FLIP:
            x, y = -x, -y
            continue
        cos, sin = space.values[slot], space.values[slot + 1]
        full_cos, full_sin = cos * cos - sin * sin, 2 * cos * sin
        along = phase
        if kind == X:
            along, y, z = x, full_cos * y + full_sin * z, full_cos * z - full_sin * y
        elif kind == Y:
            along, z, x = y, full_cos * z + full_sin * x, full_cos * x - full_sin * z
        elif kind == Z:
            along, x, y = z, full_cos * x + full_sin * y, full_cos * y - full_sin * x
        add_to(space.slopes, slot, -sin * along)
        add_to(space.slopes, slot + 1, cos * along)


@kernel
def build_matrices(gates: Span, space: Workspace) -> None:
    """`build_matrix` for each gate."""
    for gate in gates:
        build_matrix(gate, space)


@kernel
def distribute_torques(gates: Span, space: Workspace) -> None:
    """`distribute_torque` for each gate."""
    for gate in gates:
        distribute_torque(gate, space)
