"""Compute a program's values and gradients on the CPU kernels, without autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch.circuit.operands import complex_table
from qtorch.circuit.program import ComplexOperand, Program, Unitary, with_per_row
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.job import Job, fault_error
from qtorch.engine.kernels.feed import NOT_UNITARY
from qtorch.engine.memory import require_memory
from qtorch.engine.planner import Planner, Strategy
from qtorch.engine.small import SmallCalls, is_small

CPU = torch.device("cpu")
Kept = list[Any]
"""For each job, this holds the memory of its final states, or None. After a small call it is empty."""


class Simulator:
    """One program in one precision.

    Operands are contiguous CPU tensors of that precision, with ``size`` numbers in all or in each row.
    """

    def __init__(
        self,
        program: Program,
        dtype: torch.dtype,
        strategy: Strategy | None = None,
        device: torch.device = CPU,
    ) -> None:
        self.program, self.dtype, self.device, self._strategy = program, dtype, device, strategy
        self._precision = Precision(torch.finfo(dtype).bits)
        self._numpy_dtype = np.dtype(self._precision.dtype)
        self._planner = self._plan()
        self._strides = [operand.size * operand.per_row for operand in program.operands]
        self._matrices = {
            gate.matrix
            for gate in program.gates
            if isinstance(gate, Unitary) and gate.varies and not gate.lossy
        }
        parts = program.preparation.amplitudes if program.preparation else ()
        self._shared_amplitudes = [part for part in parts if part is not None and not self._strides[part]]
        self._jobs: dict[int, Any] = {}
        self._jobs_by_rows: dict[int, list[Any]] = {}
        self._small: dict[int, list[SmallCalls] | None] = {}  # Idle ones, by the bits in the number of rows.
        self._unshared: dict[tuple[bool, ...], Simulator] = {}

    def _plan(self) -> Planner:
        return Planner(self.program, self._precision, self._strategy)

    def _job(self, blueprint: Blueprint) -> Any:
        return Job(blueprint, self._precision, len(self._strides))

    def jobs(self, rows: int) -> list[Any]:
        """The jobs that run this many rows. Plans are chosen for the nearest power of two below."""
        rows = 1 << rows.bit_length() >> 1
        if rows not in self._jobs_by_rows:
            blueprints = self._planner.blueprints(rows)
            for blueprint in blueprints:
                if id(blueprint) not in self._jobs:
                    self._jobs[id(blueprint)] = self._job(blueprint)
            self._jobs_by_rows[rows] = [self._jobs[id(blueprint)] for blueprint in blueprints]
        return self._jobs_by_rows[rows]

    def with_per_row(self, per_row: tuple[bool, ...]) -> "Simulator":
        """The same circuit with these operands given for each row."""
        if per_row not in self._unshared:
            program = with_per_row(self.program, per_row)
            same = program is self.program
            self._unshared[per_row] = (
                self if same else type(self)(program, self.dtype, self._strategy, self.device)
            )
        return self._unshared[per_row]

    def forward(
        self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...], keep: bool = False
    ) -> tuple[Tensor, Kept]:
        """The ``rows * columns`` outputs in the given shape, and what `backward` can resume from."""
        for matrix in self._matrices:
            if rows and not self._is_unitary(operands, matrix):
                raise fault_error(NOT_UNITARY)
        if (idle := self._idle_small_calls(rows)) is not None:
            small = self._take(idle, rows)
            result = small.forward(operands, rows, shape)
            idle.append(small)
            return result
        jobs, columns = self.jobs(rows), self.program.columns
        require_memory(rows * columns * self.dtype.itemsize, "The output")
        output = torch.from_numpy(np.zeros(shape, self._numpy_dtype))  # Half the time of `torch.zeros`.
        if not rows:
            return output, []
        tensors: list[int] = []
        for index, stride in enumerate(self._strides):
            tensors += operands[index].data_ptr(), 0, 0, 0, stride
        tensors += 0, 0, output.data_ptr(), 1, columns
        kept = []
        for job in jobs:
            kept.append(job.run(tensors, rows, False, keep, None))
        return output, kept

    def backward(
        self, operands: Sequence[Tensor], rows: int, cotangent: Tensor, wanted: Sequence[bool], kept: Kept
    ) -> list[Tensor | None]:
        """The gradients of the ``wanted`` operands. Empties ``kept``, whose states it uses up."""
        if self._shared_amplitudes and rows > 1 and any(wanted[index] for index in self._shared_amplitudes):
            return self._backward_by_row(operands, rows, cotangent, wanted)
        if (idle := self._idle_small_calls(rows)) is not None:
            small = self._take(idle, rows)
            result = small.backward(operands, rows, cotangent, wanted, kept)
            idle.append(small)
            return result
        gradients: list[Tensor | None] = []
        tensors: list[int] = []
        for index, stride in enumerate(self._strides):
            operand, want = operands[index], wanted[index]
            gradient = torch.from_numpy(np.zeros(tuple(operand.shape), self._numpy_dtype)) if want else None
            tensors += operand.data_ptr(), 0, 0 if gradient is None else gradient.data_ptr(), want, stride
            gradients.append(gradient)
        tensors += cotangent.data_ptr(), 0, 0, 0, self.program.columns
        for job in reversed(self.jobs(rows) if rows else ()):
            job.run(tensors, rows, True, False, kept.pop() if kept else None)
        return gradients

    def _idle_small_calls(self, rows: int) -> list[SmallCalls] | None:
        """None if this many rows make no small call."""
        try:
            return self._small[rows.bit_length()]
        except KeyError:
            fits = rows and is_small(self.jobs(rows), 1 << rows.bit_length() >> 1, _most_rows(rows))
            return self._small.setdefault(rows.bit_length(), [] if fits else None)

    def _take(self, idle: list[SmallCalls], rows: int) -> SmallCalls:
        """One that no other thread is using."""
        try:
            return idle.pop()
        except IndexError:
            strides = [*self._strides, self.program.columns]
            return SmallCalls(self.jobs(rows), strides, _most_rows(rows), self.dtype)

    def _backward_by_row(
        self, operands: Sequence[Tensor], rows: int, cotangent: Tensor, wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        """Workers write the gradient of starting amplitudes directly, so each row needs its own copy."""
        copied, copies = self._shared_amplitudes, list(operands)
        for index in copied:
            copies[index] = operands[index].detach().reshape(1, -1).repeat(rows, 1)
        per_row = tuple(each.per_row or index in copied for index, each in enumerate(self.program.operands))
        gradients = self.with_per_row(per_row).backward(copies, rows, cotangent, wanted, [])
        for index in copied:
            if (gradient := gradients[index]) is not None:
                gradients[index] = gradient.sum(0).reshape(operands[index].shape)
        return gradients

    def _is_unitary(self, operands: Sequence[Tensor], operand: ComplexOperand) -> Tensor:
        """The adjoint method undoes a gate with its conjugate transpose, which suits no other matrix."""
        table = complex_table(self.program, operands, operand).detach()
        side = round(table.shape[1] ** 0.5)
        matrix = table.unflatten(1, (side, side))
        return (matrix @ matrix.mH - torch.eye(side, device=self.device)).abs().max() < 1e-3


def _most_rows(rows: int) -> int:
    """The most rows that have the same jobs."""
    return (1 << rows.bit_length()) - 1
