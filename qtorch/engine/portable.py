"""A program as few standard torch operations, for graphs that must run without qtorch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from qtorch.circuit.program import (
    CONSTANT,
    ComplexOperand,
    Gate,
    Marginal,
    Operand,
    Preparation,
    Program,
    Rotation,
    Unitary,
    axes,
    moved,
)
from qtorch.circuit.split import split
from qtorch.engine import eager

MAX_WIRES = 20
"""An exported graph holds a whole state vector for each row, which at this width is 8 MiB."""
BLOCK_WIRES = 6
"""Up to this width, one product with a dense matrix costs less than a few gates do."""


class NotExportableError(ValueError):
    """A circuit or a model cannot be written as standard operations. The message says why."""


class PortableRunner:
    """Runs a program in light cones, with each stretch of known gates as one matrix.

    ``known`` holds the values of the operands that never change, by number. A gate is known if it reads no
    others. ``like`` has the dtype and the device.
    """

    def __init__(self, program: Program, known: Mapping[int, Tensor], like: Tensor) -> None:
        if program.is_noisy:
            raise NotExportableError("The circuit cannot be exported, because it has noise channels.")
        parts = split(program)
        if (wires := max(part.wires for part in parts)) > MAX_WIRES:
            raise NotExportableError(
                f"The circuit is too wide to export: a result depends on {wires} wires, and the limit is "
                f"{MAX_WIRES}. An exported graph holds all 2^{wires} amplitudes of each row."
            )
        self._parts, self._like = [_folded(part, known, like) for part in parts], like

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        """The ``rows * columns`` outputs in the given shape."""
        outputs = (eager.evaluate(part, [*operands, *own], rows, self._like) for part, own in self._parts)
        return reduce(torch.add, outputs).reshape(shape)

    def explain(self, rows: int) -> list[str]:
        """A line on each light cone."""
        return [f"{len(part.gates)} gates on {part.wires} wires, in torch" for part, _ in self._parts]


def _folded(program: Program, known: Mapping[int, Tensor], like: Tensor) -> tuple[Program, list[Tensor]]:
    """The program with a dense gate for each block of known ones, and the operands that it reads besides."""
    gates: list[Gate] = []
    matrices: list[Tensor] = []
    for block, wires in _blocks(program, known):
        if len(block) == 1:
            gates += block
            continue
        first = len(program.operands) + len(matrices)
        real, imaginary = _matrix(block, sorted(wires), program, known, like)
        matrices += [real, imaginary] if imaginary.any() else [real]
        entries = ComplexOperand(first, first + 1 if imaginary.any() else None)
        gates.append(Unitary(tuple(sorted(wires)), entries, varies=False))
    operands = (*program.operands, *(Operand(each.numel(), per_row=False) for each in matrices))
    return replace(program, gates=tuple(gates), operands=operands), matrices


def _blocks(program: Program, known: Mapping[int, Tensor]) -> list[tuple[list[Gate], set[int]]]:
    """Gates in time order, with their wires. A known gate joins the first known block that it can reach."""
    blocks: list[tuple[list[Gate], set[int]]] = []
    latest: dict[int, int] = {}
    for gate in program.gates:
        wires, home = {wire for wire, _ in axes(gate)}, len(blocks)
        if wires and _is_known(gate, known):
            reachable = range(max(latest.get(wire, 0) for wire in wires), len(blocks))
            roomy = (place for place in reachable if len(blocks[place][1] | wires) <= BLOCK_WIRES)
            home = next((place for place in roomy if _is_known(blocks[place][0][0], known)), home)
        if home == len(blocks):
            blocks.append(([], set()))
        blocks[home][0].append(gate)
        blocks[home][1].update(wires)
        latest.update(dict.fromkeys(wires, home))
    return blocks


def _is_known(gate: Gate, known: Mapping[int, Tensor]) -> bool:
    if isinstance(gate, Unitary):
        return all(operand is None or operand in known for operand in gate.matrix)
    return not isinstance(gate, Rotation) or gate.angle.operand == CONSTANT or gate.angle.operand in known


def _matrix(
    gates: Sequence[Gate], wires: Sequence[int], program: Program, known: Mapping[int, Tensor], like: Tensor
) -> Sequence[Tensor]:
    """The real and the imaginary part of the gates' product, from their effect on every basis state."""
    side, register = 1 << len(wires), tuple(range(len(wires)))
    block = Program(
        wires=len(wires),
        operands=(*program.operands, Operand(side, per_row=True)),
        gates=tuple(moved(gate, dict(zip(wires, register, strict=True))) for gate in gates),
        columns=2 * side,
        marginals=(Marginal(0, register, amplitudes=True),),
        preparation=Preparation(register, ComplexOperand(len(program.operands), None), "keep"),
    )
    basis = torch.eye(side, dtype=torch.float64, device="cpu")
    operands = [known.get(number, basis).to(basis) for number in range(len(block.operands))]
    images = eager.evaluate(block, operands, side, basis).reshape(side, side, 2).to(like)
    return [part.T.clone(memory_format=torch.contiguous_format) for part in images.unbind(2)]
