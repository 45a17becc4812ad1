"""A program in ordinary torch operations, gate by gate.

This slow twin of the kernels serves what they do not: derivatives beyond the first, forward-mode
derivatives, and tensors on devices other than a CPU or an NVIDIA GPU.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from qtorch.circuit.fusion import FLIP, Factor, Fused, Operation, Relabel, fuse
from qtorch.circuit.operands import complex_table, starting_state
from qtorch.circuit.program import CONSTANT, Controls, Marginal, Program, Unitary
from qtorch.circuit.split import split
from qtorch.circuit.states import wires_first
from qtorch.engine.memory import require_memory

_PAULIS = {"I": [[1, 0], [0, 1]], "X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}


def evaluate(program: Program, operands: Sequence[Tensor], rows: int, like: Tensor) -> Tensor:
    """The ``(rows, columns)`` outputs, differentiable to any order, with the dtype and device of ``like``."""
    tables = [
        tensor.reshape(rows if operand.per_row else 1, operand.size)
        for tensor, operand in zip(operands, program.operands, strict=True)
    ]
    output = torch.zeros(rows, program.columns, dtype=like.dtype, device=like.device)
    for part in split(program):
        simulation = _Simulation(part, tables, rows, output)
        for term in part.terms:
            output = _add(output, term.column, term.coefficient * simulation.expectation(term.word))
        for marginal in part.marginals:
            output = _add(output, marginal.column, simulation.marginal(marginal))
    return output


def _add(output: Tensor, column: int, values: Tensor) -> Tensor:
    return output + torch.nn.functional.pad(values, (column, output.shape[1] - column - values.shape[1]))


class _Simulation:
    """The final state of a program, as ``(1 or rows, 2 ** wires)``."""

    def __init__(self, program: Program, tables: list[Tensor], rows: int, like: Tensor) -> None:
        self._program, self._wires, self._tables = program, program.wires, tables
        self._options: dict[str, Any] = {"dtype": like.dtype.to_complex(), "device": like.device}
        size = max(rows, 1) * 2 * like.element_size() << program.wires
        require_memory(4 * size, f"Running {program.wires} entangled wires outside the kernels")
        self._paulis = {name: torch.tensor(matrix, **self._options) for name, matrix in _PAULIS.items()}
        self._state = self._start(program)
        for operation in fuse(program):
            self._state = self._apply(self._state, *self._matrix(operation))

    def expectation(self, word: tuple[tuple[int, str], ...]) -> Tensor:
        """``(1 or rows, 1)``."""
        moved = self._state
        for wire, letter in word:
            moved = self._apply(moved, self._paulis[letter], (wire,), ())
        return (self._state.conj() * moved).real.sum(1, keepdim=True)

    def marginal(self, marginal: Marginal) -> Tensor:
        """``(1 or rows, marginal.width)``."""
        state = wires_first(self._state, marginal.wires)
        if marginal.amplitudes:
            rest = [wire for wire in reversed(range(self._wires)) if wire not in marginal.wires]
            picked = state[:, :, sum(1 << rest.index(wire) for wire in marginal.ones)]
            return torch.stack([picked.real, picked.imag], -1).flatten(1)
        return (state.conj() * state).real.sum(2)

    def _start(self, program: Program) -> Tensor:
        start = program.preparation
        amplitudes = (
            starting_state(program, self._tables, start) if start else torch.ones(1, 1, **self._options)
        )
        wires = start.wires if start else ()
        padding = (0, (1 << self._wires - len(wires)) - 1)
        return self._wires_back(torch.nn.functional.pad(amplitudes[:, :, None], padding), wires)

    def _matrix(self, operation: Operation) -> tuple[Tensor, tuple[int, ...], Controls]:
        if isinstance(operation, Unitary):
            side = 1 << len(operation.wires)
            return (
                complex_table(self._program, self._tables, operation.matrix).unflatten(1, (side, side)),
                operation.wires,
                (),
            )
        if isinstance(operation, Relabel):
            controls = () if operation.control is None else ((operation.control, 1),)
            return self._paulis[operation.name], (operation.wire,), controls
        assert isinstance(operation, Fused)
        matrix = self._factor(operation.factors[0])
        for factor in operation.factors[1:]:
            matrix = self._factor(factor) @ matrix
        return matrix, (operation.wire,), operation.controls

    def _factor(self, factor: Factor) -> Tensor:
        if factor.kind == FLIP:
            return self._paulis["Z"]
        angle = factor.angle.times(0.5)
        value = (
            self._paulis["I"].real[0, 1]
            if angle.operand == CONSTANT
            else self._tables[angle.operand][:, angle.element]
        )
        half = (value * angle.scale + angle.offset)[..., None, None]
        return half.cos() * self._paulis["I"] - 1j * half.sin() * self._paulis["IXYZ"[factor.kind]]

    def _apply(self, state: Tensor, matrix: Tensor, targets: tuple[int, ...], controls: Controls) -> Tensor:
        wires = (*(wire for wire, _ in controls), *targets)
        blocks = wires_first(state, wires).unflatten(1, (1 << len(controls), 1 << len(targets)))
        chosen = sum(bit << place for place, (_, bit) in enumerate(reversed(controls)))
        changed = (matrix @ blocks[:, chosen])[:, None]
        if controls:
            blocks = blocks.expand(len(changed), -1, -1, -1)
            changed = torch.cat([blocks[:, :chosen], changed, blocks[:, chosen + 1 :]], 1)
        return self._wires_back(changed, wires)

    def _wires_back(self, state: Tensor, wires: tuple[int, ...]) -> Tensor:
        cube = state.reshape(len(state), *[2] * self._wires)
        moved = cube.movedim(list(range(1, len(wires) + 1)), [1 + wire for wire in wires])
        return moved.reshape(len(state), 1 << self._wires)
