"""Rewrite a noisy program as a real, noiseless one on twice the wires.

The expectations of all ``4 ** n`` Pauli words describe a density matrix. They are held as the amplitudes of
``2 n`` wires: wire ``2 q`` is set where a word has X or Y on qubit ``q``, and wire ``2 q + 1`` where it has Z
or Y. Gates rotate these real numbers among themselves, and a channel multiplies them by its Pauli transfer
matrix.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from qtorch.circuit.fusion import FLIP, Fused, Operation, Relabel, X, Y, Z, fuse, uncontrolled
from qtorch.circuit.program import (
    Channel,
    ComplexOperand,
    Gate,
    Marginal,
    Operand,
    PauliMarginal,
    Preparation,
    Program,
    Reflection,
    Rotation,
    Unitary,
)


class Doubled(NamedTuple):
    """The rewritten program. It reads some extra operands after the original ones.

    These are the transfer matrix of each of ``maps``, then the Pauli expectations of any prepared state. Its
    amplitudes, times ``scale``, are the expectation of each term and then of each marginal's words: those
    of Z alone, unless it asks for all.
    """

    program: Program
    maps: tuple[Channel, ...]
    scale: float


def double(program: Program) -> Doubled:
    """The program that evolves the Pauli expectations of ``program``'s state."""
    operands, start = list(program.operands), program.preparation
    maps: dict[tuple, tuple[Channel, int]] = {}

    def extra(size: int, source: object) -> ComplexOperand:
        operands.append(Operand(size, isinstance(source, ComplexOperand) and operands[source.real].per_row))
        return ComplexOperand(len(operands) - 1, None)

    def dense(gate: Channel | Unitary) -> Unitary:
        channel = gate if isinstance(gate, Channel) else Channel(gate.wires, gate.matrix)
        if (key := (len(gate.wires), channel.kraus)) not in maps:
            maps[key] = channel, extra(16 ** len(gate.wires), channel.kraus).real
        varies = isinstance(channel.kraus, ComplexOperand)
        return Unitary(_both(gate.wires), ComplexOperand(maps[key][1], None), varies, lossy=True)

    fresh = [wire for wire in range(program.wires) if not start or wire not in start.wires]
    gates: list[Gate] = [Reflection("H", 2 * wire + 1) for wire in fresh]
    for is_dense, run in groupby(program.gates, lambda gate: isinstance(gate, Channel | Unitary)):
        if is_dense:
            gates += [dense(gate) for gate in run if isinstance(gate, Channel | Unitary)]
        else:
            gates += _conjugations(replace(program, gates=tuple(run)))
    loaded = start and Preparation(_both(start.wires), extra(4 ** len(start.wires), start.amplitudes), "keep")

    picks = []
    for term in program.terms:
        ones = [2 * wire for wire, letter in term.word if letter != "Z"]
        picks.append(
            Marginal(0, (), True, (*ones, *(2 * wire + 1 for wire, letter in term.word if letter != "X")))
        )
    for each in program.marginals:
        picks.append(
            Marginal(
                0, _both(each.wires) if isinstance(each, PauliMarginal) else _both(each.wires)[1::2], True
            )
        )
    columns = 0
    for index, pick in enumerate(picks):
        picks[index], columns = pick._replace(column=columns), columns + pick.width
    doubled = Program(2 * program.wires, tuple(operands), tuple(gates), columns, (), tuple(picks), loaded)
    return Doubled(doubled, tuple(channel for channel, _ in maps.values()), 2 ** (len(fresh) / 2))


def _both(wires: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(bit for wire in wires for bit in (2 * wire, 2 * wire + 1))


def _conjugations(program: Program) -> Iterator[Gate]:
    for operation in fuse(program):
        if isinstance(operation, Fused) and operation.controls:
            for piece in fuse(replace(program, gates=tuple(uncontrolled(operation)))):
                yield from _conjugation(piece)
        else:
            yield from _conjugation(operation)


def _cnot(control: int, target: int) -> Reflection:
    return Reflection("X", target, ((control, 1),))


def _conjugation(operation: Operation) -> list[Gate]:
    assert not isinstance(operation, Unitary)
    x, z = 2 * operation.wire, 2 * operation.wire + 1
    if isinstance(operation, Relabel):
        if operation.control is None:
            return [Reflection("Z", z if operation.name == "X" else x)]
        cx, cz = 2 * operation.control, 2 * operation.control + 1
        # CNOT negates X Z and Y Y, and CZ negates X Y and Y X. Both then permute the words.
        if operation.name == "X":
            negate = [_cnot(cz, x), Reflection("Z", cx, ((z, 1), (x, 0))), _cnot(cz, x)]
            return [*negate, _cnot(cx, x), _cnot(z, cz)]
        negate = [_cnot(cz, z), Reflection("Z", cx, ((x, 1), (z, 1))), _cnot(cz, z)]
        return [*negate, _cnot(cx, z), _cnot(x, cz)]

    gates: list[Gate] = []
    for kind, angle in operation.factors:
        if kind == FLIP:
            gates.append(Reflection("Z", x))
        elif kind == Z:  # Turns X towards Y.
            gates.append(Rotation(((z, "Y"),), angle.times(2.0), ((x, 1),)))
        elif kind == X:  # Turns Y towards Z.
            gates.append(Rotation(((x, "Y"),), angle.times(-2.0), ((z, 1),)))
        elif kind == Y:  # Turns Z towards X.
            gates += [_cnot(x, z), Rotation(((x, "Y"),), angle.times(2.0), ((z, 1),)), _cnot(x, z)]
    return gates
