"""A compiled circuit as plain, immutable data.

A program reads numbered *operands* (real tensors) and fills a real ``(rows, columns)`` matrix. Wires count
from 0, and the first wire of any tuple is the most significant bit, as in PennyLane.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Word = tuple[tuple[int, str], ...]
"""A Pauli word as ``(wire, "X" | "Y" | "Z")`` pairs. The empty word is the identity."""

Controls = tuple[tuple[int, int], ...]
"""``(wire, bit)`` pairs that must all hold for a gate to act."""

Homes = Sequence[tuple[int, int]]
"""For each operand, the operand of another program that holds its numbers, and where they start there."""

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

    def reduced(self) -> "Angle":
        """The same rotation with whole periods taken out of its offset, which float32 can then hold."""
        is_large = 4 * math.pi < abs(self.offset) < math.inf
        return self._replace(offset=math.remainder(self.offset, 4 * math.pi)) if is_large else self


class ComplexOperand(NamedTuple):
    """The operands that hold the two parts of a complex tensor; ``imaginary`` is None for a real one."""

    real: int
    imaginary: int | None

    def moved(self, operands: Homes) -> "ComplexOperand":
        """The same tensor in another program."""
        return ComplexOperand(
            operands[self.real][0], None if self.imaginary is None else operands[self.imaginary][0]
        )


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


class PauliMarginal(Marginal):
    """Fills its columns with the expectation of every Pauli word on ``wires``. It needs a density matrix."""

    @property
    def width(self) -> int:
        """The number of columns filled."""
        return 4 ** len(self.wires)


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
    def reads_state(self) -> bool:
        """Whether the output holds a state vector or a density matrix, which no real device can give."""
        return any(marginal.amplitudes or isinstance(marginal, PauliMarginal) for marginal in self.marginals)

    @property
    def is_noisy(self) -> bool:
        """Whether it needs a density matrix: it has channels, or is part of a circuit that has."""
        has_channels = any(isinstance(gate, Channel) for gate in self.gates)
        return has_channels or any(isinstance(marginal, PauliMarginal) for marginal in self.marginals)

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


def with_per_row(program: Program, per_row: Sequence[bool]) -> Program:
    """The same program with just these operands given for each row."""
    operands = tuple(Operand(old.size, new) for old, new in zip(program.operands, per_row, strict=True))
    return program if operands == program.operands else replace(program, operands=operands)


def moved(gate: Gate, number: Mapping[int, int] | Sequence[int], operands: Homes = ()) -> Gate:
    """The same gate on other wires, and perhaps other operands; ``number`` maps old wires to new ones."""
    if isinstance(gate, Rotation):
        angle = gate.angle
        if operands and angle.operand != CONSTANT:
            operand, start = operands[angle.operand]
            angle = Angle(operand, start + angle.element, angle.scale, angle.offset)
        return Rotation(_moved_pairs(gate.word, number), angle, _moved_pairs(gate.controls, number))
    if isinstance(gate, Reflection):
        return Reflection(gate.name, number[gate.wire], _moved_pairs(gate.controls, number))
    if operands and isinstance(gate, Unitary):
        gate = replace(gate, matrix=gate.matrix.moved(operands))
    elif operands and isinstance(gate, Channel) and isinstance(gate.kraus, ComplexOperand):
        gate = replace(gate, kraus=gate.kraus.moved(operands))
    return replace(gate, wires=tuple(number[wire] for wire in gate.wires))


def _moved_pairs(pairs: tuple, number: Mapping[int, int] | Sequence[int]) -> tuple:
    return pairs and tuple([(number[wire], value) for wire, value in pairs])


def renumber(program: Program, number: Mapping[int, int]) -> Program:
    """The same program on wires ``0 .. len(number) - 1``; ``number`` maps old wires to new ones."""

    def plain(wires: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(number[wire] for wire in wires)

    start = program.preparation
    return replace(
        program,
        wires=len(number),
        gates=tuple(moved(gate, number) for gate in program.gates),
        terms=tuple(term._replace(word=_moved_pairs(term.word, number)) for term in program.terms),
        marginals=tuple(
            each._replace(wires=plain(each.wires), ones=plain(each.ones)) for each in program.marginals
        ),
        preparation=start and replace(start, wires=plain(start.wires)),
    )
