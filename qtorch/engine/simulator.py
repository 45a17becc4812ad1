"""Run a program on the CPU kernels: raw values and gradients, without autograd."""

from array import array
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from qtorch.circuit.program import Operand, Program, Unitary
from qtorch.engine.blueprint import Precision
from qtorch.engine.job import Buffer, Job
from qtorch.engine.kernels.feed import NOT_FINITE, ZERO_NORM
from qtorch.engine.memory import require_memory
from qtorch.engine.planner import Planner, Strategy

Kept = list[Buffer | None]


class Simulator:
    """One program in one precision.

    Operands are contiguous CPU tensors of that precision, with ``size`` numbers, or ``rows * size`` if per row.
    """

    def __init__(self, program: Program, dtype: torch.dtype, strategy: Strategy | None = None) -> None:
        self.program, self.dtype, self._strategy = program, dtype, strategy
        self._precision = Precision(torch.finfo(dtype).bits)
        self._planner = Planner(program, self._precision, strategy)
        self._strides = [operand.size * operand.per_row for operand in program.operands]
        self._matrices = {gate.matrix for gate in program.gates if isinstance(gate, Unitary) and gate.varies}
        self._jobs: dict[int, Job] = {}
        self._jobs_by_rows: dict[int, list[Job]] = {}
        self._unshared: dict[tuple[bool, ...], Simulator] = {}

    def jobs(self, rows: int) -> list[Job]:
        """The jobs that run this many rows. Beyond a few packs of rows, the choice no longer changes."""
        rows = rows if rows < 64 else 64
        if rows not in self._jobs_by_rows:
            blueprints = self._planner.blueprints(rows)
            for blueprint in blueprints:
                if id(blueprint) not in self._jobs:
                    self._jobs[id(blueprint)] = Job(blueprint, self._precision)
            self._jobs_by_rows[rows] = [self._jobs[id(blueprint)] for blueprint in blueprints]
        return self._jobs_by_rows[rows]

    def with_per_row(self, per_row: tuple[bool, ...]) -> "Simulator":
        """The same circuit with these operands given for each row."""
        if per_row not in self._unshared:
            operands = tuple(
                Operand(old.size, new) for old, new in zip(self.program.operands, per_row, strict=True)
            )
            program = replace(self.program, operands=operands)
            same = operands == self.program.operands
            self._unshared[per_row] = self if same else Simulator(program, self.dtype, self._strategy)
        return self._unshared[per_row]

    def forward(
        self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...], keep: bool = False
    ) -> tuple[Tensor, Kept]:
        """The ``rows * columns`` outputs in the given shape, and what `backward` can resume from."""
        jobs = self.jobs(rows)
        require_memory(rows * self.program.columns * self._precision.bits // 8, "The output")
        output = torch.zeros(shape, dtype=self.dtype, device="cpu")
        if not rows:
            return output, []
        for real, imaginary in self._matrices:
            _check_unitary(
                operands[real],
                None if imaginary is None else operands[imaginary],
                self.program.operands[real],
            )
        tensors = array("q")
        for operand, stride in zip(operands, self._strides, strict=True):
            tensors.extend((operand.data_ptr(), 0, 0, 0, stride))
        tensors.extend((0, 0, output.data_ptr(), 1, self.program.columns))
        kept = []
        for job in jobs:
            faults, states = job.forward(tensors, rows, keep)
            if faults:
                raise ValueError(_describe(faults))
            kept.append(states)
        return output, kept

    def backward(
        self, operands: Sequence[Tensor], rows: int, cotangent: Tensor, wanted: Sequence[bool], kept: Kept
    ) -> list[Tensor | None]:
        """The gradients of the ``wanted`` operands. Empties ``kept``, whose states it uses up."""
        gradients: list[Tensor | None] = []
        tensors = array("q")
        for operand, stride, want in zip(operands, self._strides, wanted, strict=True):
            gradient = torch.zeros_like(operand, memory_format=torch.contiguous_format) if want else None
            tensors.extend(
                (operand.data_ptr(), 0, 0 if gradient is None else gradient.data_ptr(), want, stride)
            )
            gradients.append(gradient)
        tensors.extend((cotangent.data_ptr(), 0, 0, 0, self.program.columns))
        for job in reversed(self.jobs(rows) if rows else ()):
            job.backward(tensors, rows, kept.pop() if kept else None)
        return gradients


def _describe(faults: int) -> str:
    if faults & NOT_FINITE:
        return "The circuit was given NaN or infinity, in its inputs or its weights."
    if faults & ZERO_NORM:
        return "A row of amplitudes is all zero, so it cannot be normalised to a quantum state."
    return "The amplitudes must have norm 1. Use normalize=True to normalise them automatically."


def _check_unitary(real: Tensor, imaginary: Tensor | None, operand: Operand) -> None:
    """The adjoint method undoes a gate with its conjugate transpose, which is wrong for any other matrix."""
    side = round(operand.size**0.5)
    matrix = (real if imaginary is None else torch.complex(real, imaginary)).detach().reshape(-1, side, side)
    if not (matrix @ matrix.mH - torch.eye(side)).abs().max() < 1e-3:
        raise ValueError("A matrix that the circuit computes from its inputs or weights is not unitary.")
