"""The tables that the jet kernel reads: a plan for each circuit, and a call for each use of it."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeAlias

from qtorch.engine.jets.sweeps import Masks, Permutation
from qtorch.engine.kernels.spans import Ints, Reals, Scalars, Span

Doubles: TypeAlias = Annotated[Span, float]

TURN, REFLECTION, MATRIX = range(3)
"""Kinds of gate: ``exp(A (scale * x + offset))`` for an operand's element x, A itself, and a dense gate."""
SPARE_PACKS = 3
"""A worker's memory starts with `State.signed` and one pack through which single lanes pass."""


class Gate(NamedTuple):
    """For a dense gate, ``element`` is its place among the plan's matrices. ``axis`` serves in a `Run`."""

    kind: int
    by: Permutation
    operand: int
    element: int
    scale: float
    offset: float
    axis: int = 0


class Run(NamedTuple):
    """One gate, or several turns of one wire about the axes 1 to 3, of which only the first has tangents."""

    first: int
    length: int
    wire: Masks


class Matrix(NamedTuple):
    """The operands of a dense gate's two parts, or -1, and the pack index of each outcome of its wires."""

    real: int
    imaginary: int
    places: Ints


class Expectation(NamedTuple):
    """Adds ``coefficient * state . A state`` to a column."""

    by: Permutation
    column: int
    coefficient: float


class Reading(NamedTuple):
    """Adds each number of the state whose index has ``j & controls == required``, or its square, to a column.

    Each bit of a pack's index moves that column on by its entry in ``strides``, and each of a row's lanes by
    its entry in ``offsets``.
    """

    squares: int
    column: int
    strides: Ints
    offsets: Ints
    controls: int
    required: int


class Plan(NamedTuple):
    """One part of a program. In a complex circuit, bit 0 of a pack's index marks the imaginary parts.

    ``prepared`` holds the index of each starting amplitude, and is empty for the state of all zeros.
    """

    gates: Sequence[Gate]
    runs: Sequence[Run]
    matrices: Sequence[Matrix]
    expectations: Sequence[Expectation]
    readings: Sequence[Reading]
    prepared: Ints
    packs: int
    lane_wires: int
    is_complex: int


class Source(NamedTuple):
    """An operand or a tangent, with ``stride`` numbers from row to row. An empty tangent is zero."""

    numbers: Scalars
    stride: int


class Target(NamedTuple):
    """An operand's gradient, empty if unwanted. Where rows share an operand, each worker has its own sum."""

    numbers: Doubles
    stride: int
    worker_stride: int


class Call(NamedTuple):
    """``sources`` lists the operands, and then their tangents in each direction.

    With a ``cotangent`` the call adds to the ``targets``, and otherwise to the ``output``. ``start`` is the
    jet of starting amplitudes, as (components, rows, amplitudes), and ``pulled`` receives its gradient.
    ``packs`` and ``numbers`` are the same memory, of which each worker has an equal share.
    """

    rows: int
    columns: int
    workers: int
    directions: int
    sources: Sequence[Source]
    targets: Sequence[Target]
    cotangent: Scalars
    output: Doubles
    start: Scalars
    pulled: Scalars
    packs: Reals
    numbers: Scalars
