"""Write a program back as a PennyLane tape, and read that tape's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.circuit.operands import starting_state, table
from qtorch.circuit.program import CONSTANT, Channel, ComplexOperand, Gate, Program, Reflection, Rotation


def as_tape(program: Program, operands: Sequence[Tensor], row: int | None, shots: int | None) -> Any:
    """The tape of one row, or of all by broadcasting. It measures each column of terms, then marginals."""

    def pick(values: Tensor) -> Tensor:
        return values[0] if len(values) == 1 else values if row is None else values[row]

    def operator(gate: Gate) -> Any:
        if isinstance(gate, Reflection):
            base = {"X": qml.X, "Z": qml.Z, "H": qml.Hadamard}[gate.name](gate.wire)
        elif isinstance(gate, Rotation):
            source, element, scale, offset = gate.angle
            varies = source != CONSTANT
            gate, base = _rotation(
                gate,
                pick(table(program, operands, source)[:, element]) * scale + offset if varies else offset,
            )
        else:
            side, entries = 1 << len(gate.wires), gate.kraus if isinstance(gate, Channel) else gate.matrix
            assert not isinstance(entries, ComplexOperand), "the backend refuses computed matrices"
            return qml.QubitChannel(list(np.reshape(entries, (-1, side, side))), gate.wires)
        return qml.ctrl(base, *map(list, zip(*gate.controls, strict=True))) if gate.controls else base

    start = program.preparation
    operators = [qml.StatePrep(pick(starting_state(program, operands, start)), start.wires)] if start else []
    sums: dict[int, list[Any]] = {}
    for column, coefficient, word in program.terms:
        sums.setdefault(column, []).append(
            coefficient * qml.pauli.PauliWord(dict(word)).operation(wire_order=[0])
        )
    measurements = [qml.expval(qml.sum(*each) if len(each) > 1 else each[0]) for each in sums.values()]
    measurements += [qml.probs(each.wires) for each in program.marginals]
    return qml.tape.QuantumScript([*operators, *map(operator, program.gates)], measurements, shots)


def _rotation(gate: Rotation, angle: Any) -> tuple[Rotation, Any]:
    """The operator to control, and the gate with the controls that remain."""
    if not gate.word:
        (wire, bit), rest = gate.controls[-1], Rotation((), gate.angle, gate.controls[:-1])
        phase = qml.PhaseShift(-angle / 2, wire)
        return rest, phase if bit else qml.prod(qml.X(wire), phase, qml.X(wire))
    wires, letters = zip(*gate.word, strict=True)
    named = {"X": qml.RX, "Y": qml.RY, "Z": qml.RZ}.get("".join(letters))
    return gate, named(angle, wires) if named else qml.PauliRot(angle, "".join(letters), wires)


def columns_of(program: Program, result: Any) -> Tensor:
    """``(1 or rows, program.columns)`` in float64, from the result of `as_tape`."""
    spans = [(column, 1) for column in dict.fromkeys(term.column for term in program.terms)]
    spans += [(each.column, each.width) for each in program.marginals]
    results = result if len(spans) > 1 else [result]
    values = [
        torch.as_tensor(each, dtype=torch.float64).reshape(-1, width)
        for each, (_, width) in zip(results, spans, strict=True)
    ]
    joined = torch.cat(values, 1)
    index = torch.tensor(
        [column + step for column, width in spans for step in range(width)], device=joined.device
    )
    return joined.new_zeros(len(joined), program.columns).index_add(1, index, joined)
