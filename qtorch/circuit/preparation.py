"""Prepare amplitudes with gates (Möttönen's method), for devices that can only start from zeros."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from qtorch.checks import require_circuit_size
from qtorch.circuit.operands import starting_state
from qtorch.circuit.program import Angle, Gate, Operand, Program, Reflection, Rotation


def as_gates(program: Program) -> Program:
    """The program without a preparation. It reads one more operand, from `preparation_angles`."""
    if (start := program.preparation) is None:
        return program
    require_circuit_size(gates=2 << len(start.wires))
    gates: list[Gate] = []
    count = 0
    for axis in "Y" if start.amplitudes.imaginary is None else "YZ":
        for level, target in enumerate(start.wires):
            # A rotation for each value of the earlier wires, as plain ones between CNOTs in Gray-code order.
            for step in range(1, (1 << level) + 1):
                gates.append(Rotation(((target, axis),), Angle(len(program.operands), count, 1.0, 0.0)))
                count += 1
                if level:
                    changed = min((step & -step).bit_length(), level)
                    gates.append(Reflection("X", target, ((start.wires[level - changed], 1),)))
    operand = Operand(count, program.operands[start.amplitudes.real].per_row)
    return replace(
        program, operands=(*program.operands, operand), gates=(*gates, *program.gates), preparation=None
    )


def preparation_angles(program: Program, operands: Sequence[Tensor]) -> list[Tensor]:
    """The operands that `as_gates` adds: none, or ``(1 or rows, angles)``."""
    if (start := program.preparation) is None:
        return []
    state = starting_state(
        program, operands, start if start.norm == "divide" else replace(start, norm="check")
    )
    is_real, length = start.amplitudes.imaginary is None, program.operands[start.amplitudes.real].size
    weights = (state.conj() * state).real
    smallest = (
        weights.unflatten(1, (-1, 2)).sum(2)[:, : (length + 1) // 2] if is_real else weights[:, :length]
    )
    if state.requires_grad and (smallest == 0).any():
        raise ValueError(
            "This backend prepares amplitudes with gates, whose angles have no gradient where neighbouring "
            "amplitudes are zero. Detach the amplitudes, or use the native backend without shots."
        )

    values, phases = state.real if is_real else _root(weights), torch.where(weights > 0, state, 1).angle()
    tilts, turns = [], []
    for _ in start.wires:
        (low, high), (first, second) = (each.unflatten(1, (-1, 2)).unbind(2) for each in (values, phases))
        values, phases = _root(low**2 + high**2), (first + second) / 2
        tilts.append(2 * torch.atan2(high, torch.where(values > 0, low, 1)))
        turns.append(second - first)
    return [torch.cat([_in_gray_order(each) for each in tilts[::-1] + ([] if is_real else turns[::-1])], 1)]


def _root(square: Tensor) -> Tensor:
    """A square root whose gradient is 0, not NaN, in the padding."""
    return torch.where(square > 0, square, 1).sqrt() * (square > 0)


def _in_gray_order(angles: Tensor) -> Tensor:
    """The angles of plain rotations between CNOTs that make up these rotations, one for each control value.

    They are the Walsh-Hadamard transform, which takes n log n steps where its matrix would take n².
    """
    rows, size = angles.shape
    for bit in range(size.bit_length() - 1):
        low, high = angles.reshape(rows, size >> bit + 1, 2, 1 << bit).unbind(2)
        angles = torch.stack([low + high, low - high], 2).flatten(1)
    steps = torch.arange(size, device=angles.device)
    return angles[:, steps ^ steps >> 1] / size
