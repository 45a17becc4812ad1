"""A compiled circuit as plain, immutable data.

A program reads numbered *operands* (real tensors) and fills a real ``(rows, columns)`` matrix. Wires count
from 0, and the first wire of any tuple is the most significant bit, as in PennyLane.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Word = tuple[tuple[int, str], ...]
"""A Pauli word as ``(wire, "X" | "Y" | "Z")`` pairs. The empty word is the identity."""

Controls = tuple[tuple[int, int], ...]
"""``(wire, bit)`` pairs that must all hold for a gate to act."""

CONSTANT = -1
"""The operand number of a value that reads no operand."""


class Operand(NamedTuple):
    """A tensor of ``size`` numbers for each row of the batch, or ``size`` numbers shared by all rows."""

    size: int
    per_row: bool


class Angle(NamedTuple):
    """``scale * operands[operand][element] + offset``, in radians."""

    operand: int
    element: int
    scale: float
    offset: float

    @staticmethod
    def constant(radians: float) -> "Angle":
        """An angle that never changes."""
        return Angle(CONSTANT, 0, 0.0, radians)

    def times(self, factor: float) -> "Angle":
        """This angle multiplied by a number."""
        return Angle(self.operand, self.element, self.scale * factor, self.offset * factor)


class ComplexOperand(NamedTuple):
    """The operands that hold the two parts of a complex tensor; ``imaginary`` is None for a real one."""

    real: int
    imaginary: int | None


@dataclass(frozen=True, slots=True)
class Rotation:
    """``exp(-i angle word / 2)``. With the empty word it is a phase."""

    word: Word
    angle: Angle
    controls: Controls = ()


@dataclass(frozen=True, slots=True)
class Reflection:
    """A Pauli X, Pauli Z or Hadamard gate. With controls: CNOT, CZ, Toffoli and so on."""

    name: Literal["X", "Z", "H"]
    wire: int
    controls: Controls = ()


@dataclass(frozen=True, slots=True)
class Unitary:
    """A dense matrix, stored row by row. It ``varies`` when it depends on inputs or weights.

    A ``lossy`` matrix need not be unitary. It stands for a channel, and is never inverted.
    """

    wires: tuple[int, ...]
    matrix: ComplexOperand
    varies: bool
    lossy: bool = False


@dataclass(frozen=True, slots=True)
class Channel:
    """Noise, as Kraus matrices stored one after the other: fixed numbers, or an operand.

    A channel ``at_readout`` is an error of the measurement, so it follows any change of basis.
    """

    wires: tuple[int, ...]
    kraus: tuple[complex, ...] | ComplexOperand
    at_readout: bool = False


Gate = Rotation | Reflection | Unitary | Channel


@dataclass(frozen=True, slots=True)
class Preparation:
    """The starting amplitudes of some wires, padded with zeros. All other wires start in 0.

    ``norm`` says whether to divide by the norm, to refuse a norm other than 1, or to keep it as it is.
    """

    wires: tuple[int, ...]
    amplitudes: ComplexOperand
    norm: Literal["divide", "check", "keep"]


class Term(NamedTuple):
    """Adds ``coefficient * <word>`` to an output column."""

    column: int
    coefficient: float
    word: Word


class Marginal(NamedTuple):
    """Fills the columns from ``column`` on with the probability of each outcome of ``wires``.

    With ``amplitudes``, each outcome gets the real and imaginary part of one amplitude instead: the one where
    the wires in ``ones`` are 1 and all others are 0.
    """

    column: int
    wires: tuple[int, ...]
    amplitudes: bool = False
    ones: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        """The number of columns filled."""
        return (2 if self.amplitudes else 1) << len(self.wires)


@dataclass(frozen=True, slots=True)
class Program:
    """Gates in time order, and what to measure after them."""

    wires: int
    operands: tuple[Operand, ...]
    gates: tuple[Gate, ...]
    columns: int
    terms: tuple[Term, ...] = ()
    marginals: tuple[Marginal, ...] = ()
    preparation: Preparation | None = None

    @property
    def keeps_phase(self) -> bool:
        """Whether the global phase shows in the output."""
        return any(marginal.amplitudes for marginal in self.marginals)

    @property
    def is_noisy(self) -> bool:
        """Whether it has channels, and so needs a density matrix."""
        return any(isinstance(gate, Channel) for gate in self.gates)

    @property
    def has_unit_norm(self) -> bool:
        """Whether the norm is 1 for every value of the operands, so that unmeasured wires can be ignored."""
        normalized = self.preparation is None or self.preparation.norm == "divide"
        return normalized and not any(isinstance(gate, Unitary) and gate.varies for gate in self.gates)


def axes(gate: Gate) -> Word:
    """Each wire of a gate with the Pauli that commutes with the gate there; another letter if none does."""
    if isinstance(gate, Unitary | Channel):
        return tuple((wire, "U") for wire in gate.wires)
    targets = gate.word if isinstance(gate, Rotation) else ((gate.wire, gate.name),)
    return targets + tuple((wire, "Z") for wire, _ in gate.controls) if gate.controls else targets


def projector_terms(marginal: Marginal) -> list[Term]:
    """Each outcome's projector, a product of (1 + Z) / 2 and (1 - Z) / 2, multiplied out."""
    wires, size = marginal.wires[::-1], marginal.width
    words = [
        tuple((wire, "Z") for bit, wire in enumerate(wires) if subset >> bit & 1) for subset in range(size)
    ]
    return [
        Term(marginal.column + outcome, (-1) ** (outcome & subset).bit_count() / size, word)
        for outcome in range(size)
        for subset, word in enumerate(words)
    ]


def renumber(program: Program, number: Mapping[int, int]) -> Program:
    """The same program on wires ``0 .. len(number) - 1``; ``number`` maps old wires to new ones."""

    def pairs(items: tuple) -> tuple:
        return tuple((number[wire], value) for wire, value in items)

    def plain(wires: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(number[wire] for wire in wires)

    def moved(gate: Gate) -> Gate:
        if isinstance(gate, Rotation):
            return Rotation(pairs(gate.word), gate.angle, pairs(gate.controls))
        if isinstance(gate, Reflection):
            return Reflection(gate.name, number[gate.wire], pairs(gate.controls))
        return replace(gate, wires=plain(gate.wires))

    start = program.preparation
    return replace(
        program,
        wires=len(number),
        gates=tuple(map(moved, program.gates)),
        terms=tuple(term._replace(word=pairs(term.word)) for term in program.terms),
        marginals=tuple(
            each._replace(wires=plain(each.wires), ones=plain(each.ones)) for each in program.marginals
        ),
        preparation=start and replace(start, wires=plain(start.wires)),
    )
