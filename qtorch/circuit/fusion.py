"""Rewrite a program with gates that only relabel amplitudes, and as few one-wire gates as possible."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple, TypeVar

from qtorch.circuit.lightcone import bits
from qtorch.circuit.program import Angle, Channel, Controls, Gate, Program, Reflection, Rotation, Unitary

PHASE, X, Y, Z, FLIP = range(5)
"""Kinds of factor: ``exp(-i angle s / 2)`` for s = 1, X, Y or Z; and the Pauli Z gate, which has no angle."""


class Factor(NamedTuple):
    """One step of a fused gate."""

    kind: int
    angle: Angle = Angle.constant(0.0)


class Fused(NamedTuple):
    """A 2 x 2 gate on ``wire``: its factors in time order."""

    wire: int
    controls: Controls
    factors: tuple[Factor, ...]


class Relabel(NamedTuple):
    """X, Z, CNOT or CZ: a gate that only permutes amplitudes or changes their signs."""

    name: str
    wire: int
    control: int | None = None


class Phases(NamedTuple):
    """Merged diagonal gates: ``exp(-i angle word / 2)`` for each word of Z, a bit set of wires."""

    terms: tuple[tuple[int, Angle], ...]

    @property
    def wires(self) -> tuple[int, ...]:
        """The wires of all the words."""
        return tuple({wire for word, _ in self.terms for wire in bits(word)})


Operation = Fused | Relabel | Unitary
Step = Operation | Phases
"""What a state vector on the CPU can apply."""
AnyStep = TypeVar("AnyStep", Operation, Step)


def wires_of(operation: Step) -> tuple[int, ...]:
    """Every wire that an operation involves."""
    if isinstance(operation, Fused):
        return (operation.wire, *(wire for wire, _ in operation.controls))
    if isinstance(operation, Relabel):
        return (operation.wire,) if operation.control is None else (operation.wire, operation.control)
    return operation.wires


def fuse(program: Program) -> list[Operation]:
    """The program's gates as `joined` operations."""
    return joined(each for gate in program.gates for each in _elementary(gate, program.keeps_phase))


def joined(operations: Iterable[AnyStep]) -> list[AnyStep]:
    """Make each run on the same wire under the same controls into one gate, and cancel repeated relabels."""
    kept: dict[int, AnyStep] = {}
    on_wire: defaultdict[int, list[int]] = defaultdict(lambda: [-1])
    for number, operation in enumerate(operations):
        histories = [on_wire[wire] for wire in wires_of(operation)]
        latest = {history[-1] for history in histories}
        index = latest.pop() if len(latest) == 1 else -1
        previous = kept.get(index)
        if isinstance(operation, Fused) and isinstance(previous, Fused) and previous[:2] == operation[:2]:
            kept[index] = previous._replace(factors=previous.factors + operation.factors)
        elif isinstance(operation, Relabel) and previous == operation:
            del kept[index]
            for history in histories:
                history.pop()
        else:
            kept[number] = operation
            for history in histories:
                history.append(number)
    return list(kept.values())


def is_real(program: Program, operations: list[Operation]) -> bool:
    """Whether every amplitude stays real throughout."""
    if program.preparation and program.preparation.amplitudes.imaginary is not None:
        return False
    dense = all(each.matrix.imaginary is None for each in operations if isinstance(each, Unitary))
    kinds = {factor.kind for each in operations if isinstance(each, Fused) for factor in each.factors}
    return dense and kinds <= {Y, FLIP}


def without_flips(factors: Iterable[Factor]) -> Iterator[Factor]:
    """The same factors, with each Pauli Z gate as a rotation and a phase."""
    for factor in factors:
        if factor.kind == FLIP:
            yield from (Factor(Z, Angle.constant(math.pi)), Factor(PHASE, Angle.constant(-math.pi)))
        else:
            yield factor


def uncontrolled(gate: Fused, keep_phase: bool = False) -> Iterator[Rotation]:
    """The gate as plain Pauli rotations: each control's projector is (1 ± Z) / 2."""
    subsets = [each for size in range(len(gate.controls) + 1) for each in combinations(gate.controls, size)]
    for kind, angle in without_flips(gate.factors):
        target = () if kind == PHASE else ((gate.wire, "IXYZ"[kind]),)
        for chosen in subsets:
            if (word := target + tuple((wire, "Z") for wire, _ in chosen)) or keep_phase:
                yield Rotation(word, angle.times((-1) ** sum(bit for _, bit in chosen) / len(subsets)))


def _elementary(gate: Gate, keep_phase: bool) -> Iterator[Operation]:
    assert not isinstance(gate, Channel), "channels must first become lossy matrices"
    if isinstance(gate, Unitary):
        yield gate
    elif isinstance(gate, Reflection):
        yield from _reflection(gate)
    elif gate.word:
        yield from _pauli_rotation(gate)
    elif gate.controls:
        # The last control becomes the target: its projector is (1 + Z) / 2 or (1 - Z) / 2.
        controls, (wire, bit) = gate.controls[:-1], gate.controls[-1]
        phase = (Factor(PHASE, gate.angle.times(0.5)),) if controls or keep_phase else ()
        yield Fused(wire, controls, (Factor(Z, gate.angle.times(0.5 - bit)), *phase))
    elif keep_phase:
        yield Fused(0, (), (Factor(PHASE, gate.angle),))


def _reflection(gate: Reflection) -> Iterator[Operation]:
    if gate.name == "H" or len(gate.controls) > 1:
        tilt = {"H": math.pi / 2, "X": math.pi}.get(gate.name)
        turn = () if tilt is None else (Factor(Y, Angle.constant(tilt)),)
        yield Fused(gate.wire, gate.controls, (Factor(FLIP), *turn))
        return
    control, bit = gate.controls[0] if gate.controls else (None, 1)
    yield Relabel(gate.name, gate.wire, control)
    if not bit:
        yield Relabel(gate.name, gate.wire)


def _pauli_rotation(gate: Rotation) -> Iterator[Operation]:
    """CNOTs and CZs carry any Pauli word onto one wire, so a rotation of any width is one 2 x 2 gate."""
    mixing = [wire for wire, letter in gate.word if letter != "Z"]
    if mixing:
        pivot = mixing[0]
        ladder = [Relabel("X", wire, pivot) for wire in mixing[1:]]
        ladder += [Relabel("Z", wire, pivot) for wire, letter in gate.word if letter != "X" and wire != pivot]
        ys = sum(letter == "Y" for _, letter in gate.word)
        factor = Factor(Y if ys % 2 else X, gate.angle.times(-1.0) if ys % 4 > 1 else gate.angle)
    else:
        pivot = gate.word[-1][0]
        ladder = [Relabel("X", pivot, wire) for wire, _ in gate.word[:-1]]
        factor = Factor(Z, gate.angle)
    yield from ladder
    yield Fused(pivot, gate.controls, (factor,))
    yield from reversed(ladder)
