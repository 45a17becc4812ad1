"""Merge diagonal gates, so that many of them take one pass over the state.

A diagonal gate is a product of rotations about words of Z. Such a rotation moves freely past other diagonal
gates and past controls, and past X and CNOT if its word changes with them. It stops only at a gate that
mixes one of its wires. So each has a span of times at which it can act, and those that can meet are merged.

The outer Z rotations of a fused gate can leave it too. What remains of a ``Rot`` is then a real matrix.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qtorch.circuit.fusion import (
    FLIP,
    Factor,
    Fused,
    Operation,
    Phases,
    Relabel,
    Step,
    X,
    Y,
    joined,
    uncontrolled,
)
from qtorch.circuit.lightcone import bits
from qtorch.circuit.program import CONSTANT, Angle, Operand
from qtorch.engine import costs

WINDOW = 4000
"""Gates are merged within stretches of this many operations, which keeps planning linear in the depth."""
MAX_CONTROLS = 3
"""Each control doubles a gate's words and halves its cost, so a gate with more stays as it is."""


class Setting(NamedTuple):
    """What the merging depends on. A tile has ``tile`` packs, and ``can_keep`` phases from row to row."""

    wires: int
    operands: Sequence[Operand]
    keeps_phase: bool
    tile: int
    can_keep: bool


class _Piece(NamedTuple):
    """The factors of the operation ``owner`` that could leave it, and the cycles for each pack that it saves.

    ``time`` is the number of operations that come before these factors.
    """

    owner: int
    time: int
    factors: range
    terms: list[tuple[int, Angle]]
    saving: float


def merge_diagonals(stretches: list[list[Operation]], setting: Setting) -> Iterator[list[Step]]:
    """Each stretch of a circuit, with `Phases` in place of diagonal gates wherever that is cheaper."""
    mixed: set[int] = set()
    for stretch in stretches:
        windows = (stretch[start : start + WINDOW] for start in range(0, len(stretch), WINDOW))
        yield [step for window in windows for step in _merge(window, setting, mixed)]


def _merge(operations: list[Operation], setting: Setting, mixed: set[int]) -> Sequence[Step]:
    pieces = [piece for piece in _pieces(operations, setting, mixed) if piece.saving > 0]
    if sum(piece.saving for piece in pieces) <= costs.phases(setting.can_keep):
        return operations
    earliest, latest = (_reach(operations, pieces, setting.wires, step) for step in (-1, 1))
    times = _meetings(operations, pieces, earliest, latest, setting)
    moving = [(piece, time) for piece, time in zip(pieces, times.tolist(), strict=True) if time >= 0]
    if not moving:
        return operations

    terms, removed = defaultdict(list), defaultdict[int, set[int]](set)
    for step in (-1, 1):
        chosen = [(piece, time) for piece, time in moving if (time >= piece.time) == (step > 0)]
        for time, term in _carry(operations, chosen, setting.wires, step):
            terms[time].append(term)
    for piece, _ in moving:
        removed[piece.owner].update(piece.factors)

    steps: list[Step] = []
    for index, operation in enumerate([*operations, None]):
        if index in terms:
            steps.append(_phases(terms[index]))
        if index in removed:
            factors = operation.factors if isinstance(operation, Fused) else ()
            left = tuple(factor for place, factor in enumerate(factors) if place not in removed[index])
            steps += [operation._replace(factors=left)] if isinstance(operation, Fused) and left else []
        elif operation is not None:
            steps.append(operation)
    return joined(steps)


def mixed_wires(operation: Operation) -> tuple[int, ...]:
    """The wires on which an operation turns a basis state into a superposition."""
    if isinstance(operation, Fused):
        return (operation.wire,) if any(kind in (X, Y) for kind, _ in operation.factors) else ()
    return () if isinstance(operation, Relabel) else operation.wires


def _pieces(operations: list[Operation], setting: Setting, mixed: set[int]) -> Iterator[_Piece]:
    """Every diagonal gate, and the diagonal ends of fused gates. ``mixed`` gathers the wires mixed so far."""

    def piece(gate: Fused, index: int, time: int, factors: range, saving: float) -> _Piece:
        part = gate._replace(factors=gate.factors[factors.start : factors.stop])
        terms = [
            (sum(1 << wire for wire, _ in rotation.word), rotation.angle)
            for rotation in uncontrolled(part, setting.keeps_phase)
        ]
        return _Piece(index, time, factors, terms, saving - costs.PHASE_TERM * len(terms) / setting.tile)

    for index, gate in enumerate(operations):
        targets = mixed_wires(gate)
        if isinstance(gate, Relabel) and gate.name == "Z" and gate.control is not None:
            as_fused = Fused(gate.wire, ((gate.control, 1),), (Factor(FLIP),))
            yield piece(as_fused, index, index, range(1), costs.CZ)
        elif isinstance(gate, Fused) and not targets and len(gate.controls) <= MAX_CONTROLS:
            saving = costs.sweep(gate) + costs.GATE / setting.tile
            yield piece(gate, index, index, range(len(gate.factors)), saving)
        # The first gate on a wire meets only half of the amplitudes or fewer, and is left alone.
        elif isinstance(gate, Fused) and targets and not gate.controls and gate.wire in mixed:
            turns = [place for place, (kind, _) in enumerate(gate.factors) if kind in (X, Y)]
            core = gate._replace(factors=gate.factors[turns[0] : turns[-1] + 1])
            if saving := costs.sweep(gate) - costs.sweep(core):
                sides = {index: range(turns[0]), index + 1: range(turns[-1] + 1, len(gate.factors))}
                ends = {time: side for time, side in sides.items() if side}
                yield from (piece(gate, index, time, side, saving / len(ends)) for time, side in ends.items())
        mixed.update(targets)


class _Words:
    """Numbered words of Z on their way through a circuit, as the bit set of the words on each wire."""

    def __init__(self, wires: int) -> None:
        self.on_wire, self.negated = [0] * wires, 0

    def add(self, number: int, word: int) -> None:
        """Start to follow a word, given as the bit set of its wires."""
        for wire in bits(word):
            self.on_wire[wire] |= 1 << number

    def cross(self, operation: Operation) -> None:
        """Move past an operation in either direction. Only X and CNOT change a word."""
        if isinstance(operation, Relabel) and operation.name == "X":
            if operation.control is None:
                self.negated ^= self.on_wire[operation.wire]
            else:
                self.on_wire[operation.control] ^= self.on_wire[operation.wire]

    def word(self, number: int) -> int:
        """A word as it is now."""
        return sum(1 << wire for wire, words in enumerate(self.on_wire) if words >> number & 1)


def _travel(
    operations: list[Operation], pieces: Iterable[_Piece], words: _Words, step: int
) -> Iterator[tuple[int, Operation | None]]:
    """Move the pieces' words forward (``step`` 1) or back (-1). Yields each time, and the operation ahead."""
    starting = defaultdict(list)
    for number, (time, word) in enumerate((each.time, word) for each in pieces for word, _ in each.terms):
        starting[time].append((number, word))
    ahead = [*operations, None] if step > 0 else [None, *operations]
    for time in range(len(ahead))[::step]:
        for number, word in starting.get(time, ()):
            words.add(number, word)
        yield time, ahead[time]
        if (operation := ahead[time]) is not None:
            words.cross(operation)


def _reach(operations: list[Operation], pieces: list[_Piece], wires: int, step: int) -> np.ndarray:
    """The latest (``step`` 1) or the earliest (-1) time at which each piece can act."""
    owners = [number for number, piece in enumerate(pieces) for _ in piece.terms]
    words, stops, free = _Words(wires), dict[int, int](), -1
    for time, operation in _travel(operations, pieces, words, step):
        for wire in mixed_wires(operation) if operation else ():
            for number in bits(words.on_wire[wire] & free):
                stops.setdefault(owners[number], time)
            free &= ~words.on_wire[wire]
    return np.array([stops.get(number, len(operations) if step > 0 else 0) for number in range(len(pieces))])


def _meetings(
    operations: list[Operation],
    pieces: list[_Piece],
    earliest: np.ndarray,
    latest: np.ndarray,
    setting: Setting,
) -> np.ndarray:
    """The time at which each piece joins others, or -1. The meeting that saves most is always fixed first."""
    times, savings = np.full(len(pieces), -1), np.array([piece.saving for piece in pieces])
    shared = np.array([is_shared(piece.terms, setting.operands) for piece in pieces])
    kinds = [(True, costs.phases(False))] + ([(shared, costs.phases(True))] if setting.can_keep else [])
    # A meeting waits for the next mixing gate, so that it does not part two CNOTs that would cancel.
    allowed = np.array([*(bool(mixed_wires(operation)) for operation in operations), True])

    def best(members: np.ndarray, cost: float) -> tuple[float, int, np.ndarray]:
        arriving, leaving = (
            np.bincount(ends[members], savings[members], len(allowed) + 1) for ends in (earliest, latest + 1)
        )
        gains = np.cumsum(arriving - leaving)[:-1] * allowed
        time = int(gains.argmax())
        return gains[time] - cost, time, members & (earliest <= time) & (time <= latest)

    while True:
        options = (best((times < 0) & members, cost) for members, cost in kinds)
        gain, time, members = max(options, key=lambda option: option[0])
        if gain <= 0:
            return times
        times[members] = time


def _carry(
    operations: list[Operation], moving: list[tuple[_Piece, int]], wires: int, step: int
) -> Iterator[tuple[int, tuple[int, Angle]]]:
    """Move each piece to its time, and yield that time with each term as it is then."""
    words, due = _Words(wires), defaultdict(list)
    for number, (time, angle) in enumerate(
        (time, angle) for piece, time in moving for _, angle in piece.terms
    ):
        due[time].append((number, angle))
    for time, _ in _travel(operations, (piece for piece, _ in moving), words, step):
        for number, angle in due.get(time, ()):
            yield time, (words.word(number), angle.times(-1.0) if words.negated >> number & 1 else angle)


def _phases(terms: list[tuple[int, Angle]]) -> Phases:
    """One step for these terms, in which the constant angles of each word are added up."""
    constants: dict[int, float] = defaultdict(float)
    for word, angle in terms:
        if angle.operand == CONSTANT:
            constants[word] += angle.offset
    varying = [(word, angle) for word, angle in terms if angle.operand != CONSTANT]
    return Phases((*varying, *((word, Angle.constant(radians)) for word, radians in constants.items())))


def is_shared(terms: Iterable[tuple[int, Angle]], operands: Sequence[Operand]) -> bool:
    """Whether all rows have the same angles in these terms."""
    return not any(angle.operand != CONSTANT and operands[angle.operand].per_row for _, angle in terms)
