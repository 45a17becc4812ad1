"""Join the cached pieces of a tape into one `Program`, with the recipe for its operands."""

import copy
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import pennylane as qml
from torch import Tensor

from qtorch.checks import require_circuit_size
from qtorch.circuit import pieces
from qtorch.circuit.lowering import MAX_DENSE_WIRES, WireNumbers, starting_places
from qtorch.circuit.pieces import Group, Piece, Target
from qtorch.circuit.program import Channel, Gate, Operand, Program, moved
from qtorch.circuit.prologue import Prologue
from qtorch.circuit.structure import OPAQUE, Structure
from qtorch.circuit.symbols import UntraceableError
from qtorch.circuit.trace import wire_order


class Unlowered(NamedTuple):
    """The operations that must be expanded with their real values first, by place, each with the reason."""

    reasons: dict[int, UntraceableError]


class Feed(NamedTuple):
    """Computes some operands from parts of the groups, each given as its number and a slice or None."""

    prologue: Prologue | None
    parts: list[tuple[int, slice | None]]


class Assembly:
    """A tape's ``program`` and ``readouts``. Its values arrive as one tensor for each of ``groups``."""

    def __init__(self, structure: Structure, wires: Sequence[Hashable]) -> None:
        self.groups = pieces.grouped(structure.slots)
        self.size = 0
        self._places = {
            place: (index, element)
            for index, group in enumerate(self.groups)
            for element, place in enumerate(group.places)
        }
        self._number = WireNumbers({label: index for index, label in enumerate(wires)})
        self._operands: list[Operand] = []
        self._feeds: list[Feed] = []
        self._as_operand: dict[int, int] = {}

    def operands(self, tensors: Sequence[Tensor], rows: int) -> list[Tensor]:
        """The program's operands, from the tensors of the groups. Those for each row have the rows first."""
        operands = []
        for prologue, parts in self._feeds:
            given = [tensors[index] if part is None else tensors[index][..., part] for index, part in parts]
            operands += given if prologue is None else prologue(given, rows)
        return operands

    def finish(
        self, ending: Piece, places: Sequence[int], parts: list["_Part"], start: "_Part | None"
    ) -> None:
        """Make the program of the measurements, of the gates of ``parts``, and of the starting state."""
        measurer = ending.measurer
        assert measurer is not None
        self._connect(ending, places)  # First, since its readouts know their operands by number.
        gates: list[Gate] = []
        for piece, labels, own in parts:
            numbers, operands = [self._number[label] for label in labels], self._connect(piece, own)
            gates += [moved(gate, numbers, operands) for gate in piece.gates]
            require_circuit_size(gates=len(gates))
        preparation = None
        if start and (preparation := start.piece.preparation):
            preparation = replace(
                preparation,
                wires=tuple(self._number[start.labels[wire]] for wire in preparation.wires),
                amplitudes=preparation.amplitudes.moved(self._connect(start.piece, start.places)),
            )
        self.readouts, self.is_hermitian = measurer.readouts, measurer.is_hermitian
        self.program = Program(
            len(self._number),
            tuple(self._operands),
            (*gates, *measurer.gates),
            measurer.columns,
            tuple(measurer.terms),
            tuple(measurer.marginals),
            preparation,
        )
        self.size += len(gates)

    def _connect(self, piece: Piece, places: Sequence[int]) -> list[tuple[int, int]]:
        """For each of a piece's operands, the program's operand that holds it, and where it starts there."""
        starts = [self._places[places[group.places[0]]] for group in piece.groups]
        if piece.copied is not None:
            return [(self._operand_of(starts[each][0]), starts[each][1]) for each in piece.copied]
        parts = [self._part(*start, group) for start, group in zip(starts, piece.groups, strict=True)]
        self._feeds.append(Feed(piece.prologue, parts))
        self._operands += piece.operands
        self.size += piece.size
        return [
            (number, 0) for number in range(len(self._operands) - len(piece.operands), len(self._operands))
        ]

    def _operand_of(self, index: int) -> int:
        if index not in self._as_operand:
            self._as_operand[index], group = len(self._operands), self.groups[index]
            self._operands.append(Operand(group.size, group.slot.per_row))
            self._feeds.append(Feed(None, [(index, None)]))
        return self._as_operand[index]

    def _part(self, index: int, element: int, own: Group) -> tuple[int, slice | None]:
        whole = len(own.places) == len(self.groups[index].places)
        return index, None if whole else slice(element, element + len(own.places))


class _Part(NamedTuple):
    """A piece, the tape's wires that its own stand for, and the places of its values among the tape's."""

    piece: Piece
    labels: Sequence[Hashable]
    places: Sequence[int]


def assemble(
    tape: Any, structure: Structure, target: Target, device_wires: Sequence[Hashable] | None, mixed: bool
) -> Assembly | Unlowered:
    """Raises `UntraceableError` if the measurements cannot be lowered. ``mixed`` is as for `Measurer`."""
    operations, keys, slots = tape.operations, structure.operations, structure.slots
    if OPAQUE in keys:
        unknown = (place for place, key in enumerate(keys) if key is OPAQUE)
        return Unlowered(
            {at: UntraceableError(f"the engine has no gate for {operations[at].name}") for at in unknown}
        )
    if OPAQUE in structure.measurements:
        unknown = tape.measurements[structure.measurements.index(OPAQUE)]
        raise UntraceableError(f"the engine does not compute {unknown}")

    bounds = [0, *structure.ends]
    starts, start, parts, reasons = starting_places(operations), None, [], {}
    for place, (op, key) in enumerate(zip(operations, keys, strict=True)):
        if place not in starts:
            first, end = bounds[place : place + 2]
            try:
                piece = pieces.operator_piece(op, key, slots[first:end], target)
                parts.append(
                    _Part(piece, key[1] if piece.labels is None else piece.labels, range(first, end))
                )
            except UntraceableError as error:
                reasons[place] = error.with_traceback(None)
    if reasons:
        return Unlowered(reasons)
    if starts:
        own = [each for place in starts for each in range(*bounds[place : place + 2])]
        piece = pieces.preparation_piece(
            [operations[at] for at in starts], [keys[at] for at in starts], [slots[at] for at in own], target
        )
        start = _Part(piece, piece.labels or (), own)

    work = [label for part in parts if part.piece.labels for label in part.labels]
    wires = tuple(dict.fromkeys([*wire_order(tape, device_wires), *work]))
    require_circuit_size(wires=len(wires))
    noisy = any(isinstance(gate, Channel) for part in parts if part.piece.labels for gate in part.piece.gates)
    ending = pieces.measurement_piece(
        tape.measurements, structure.measurements, slots[bounds[-1] :], target, wires, noisy, mixed
    )
    assembly = Assembly(structure, wires)
    assembly.finish(ending, range(bounds[-1], len(slots)), parts, start)
    return assembly


def expanded(tape: Any, unlowered: Unlowered, dense: bool) -> Any:
    """The tape with simpler operators, built from the real values, in place of those that failed."""
    operations: list[Any] = []
    with qml.QueuingManager.stop_recording():
        for place, op in enumerate(tape.operations):
            operations += (
                _simpler(op, unlowered.reasons[place], dense) if place in unlowered.reasons else [op]
            )
            require_circuit_size(gates=len(operations))
    return tape.copy(operations=operations)


def _simpler(op: Any, reason: UntraceableError, dense: bool) -> list[Any]:
    is_users = not type(op).__module__.startswith("pennylane.")
    ways = [op.decomposition] if op.has_decomposition else []
    if op.has_matrix and len(op.wires) <= MAX_DENSE_WIRES:
        # default.qubit too prefers the matrix of a user's own gate to its decomposition.
        ways.insert(0 if is_users and dense else 1, lambda: [qml.QubitUnitary(op.matrix(), op.wires)])
    if is_users and isinstance(op, qml.operation.Channel):
        ways = [lambda: [qml.QubitChannel(op.kraus_matrices(), op.wires)]]
    for way in () if type(op) is qml.QubitUnitary else ways:
        with suppress(Exception):  # If none works, PennyLane's own simulator says what is wrong.
            return way()
    raise copy.copy(reason)
