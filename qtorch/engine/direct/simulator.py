"""Run a program gate by gate from one table, which takes a few microseconds a gate to write."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch.circuit.program import (
    CONSTANT,
    Angle,
    Controls,
    Gate,
    PauliMarginal,
    Program,
    Reflection,
    Rotation,
    Unitary,
    Word,
    with_per_row,
)
from qtorch.engine.direct import kernel
from qtorch.engine.job import fault_error
from qtorch.engine.kernels.feed import NOT_FINITE

MAX_WIRES = 20
MAX_MATRIX_WIRES = 3


def runs_directly(program: Program) -> bool:
    """Whether `DirectSimulator` has everything that a program needs."""
    start = program.preparation
    return (
        program.wires <= MAX_WIRES
        and (start is None or start.norm == "keep")
        and not any(
            isinstance(each, PauliMarginal) or (each.amplitudes and len(each.wires) < program.wires)
            for each in program.marginals
        )
        and all(
            isinstance(gate, Rotation | Reflection)
            or (isinstance(gate, Unitary) and not gate.varies and len(gate.wires) <= MAX_MATRIX_WIRES)
            for gate in program.gates
        )
    )


class DirectSimulator:
    """Has the interface of `Simulator`, for CPU tensors. It computes in float64 whatever their ``dtype``."""

    device = torch.device("cpu")

    def __init__(self, program: Program, dtype: torch.dtype) -> None:
        self.program, self.dtype = program, dtype
        # A row of values holds a zero, which constant angles read, and then each operand.
        self._starts = list(accumulate((each.size for each in program.operands), initial=1))
        self._bit = [1 << program.wires - 1 - wire for wire in range(program.wires)]
        self._listed: list[int] = []
        prepared = program.preparation.wires if program.preparation else ()
        self._still_zero = sum(self._bit) - sum(self._bit[wire] for wire in prepared)
        gates = [step for gate in program.gates for step in self._steps(gate)]
        self._still_zero = 0
        ends = [self._word(kernel.TERM, word, (), column, scale) for column, scale, word in program.terms]
        ends += [
            self._on_wires(kernel.AMPLITUDES if each.amplitudes else kernel.CHANCES, each.wires, each.column)
            for each in program.marginals
        ]
        self._tables = (
            np.array(gates, kernel.STEP),
            np.array(ends, kernel.STEP),
            np.array(self._listed, np.int64),
        )
        self._prepared: np.ndarray = np.zeros(1, np.int64)
        if start := program.preparation:
            for wire in start.wires:
                self._prepared = (self._prepared[:, None] + [0, self._bit[wire]]).ravel()
            self._prepared = self._prepared[: program.operands[start.amplitudes.real].size]

    def with_per_row(self, per_row: tuple[bool, ...]) -> "DirectSimulator":
        """The same circuit with these operands given for each row."""
        return DirectSimulator(with_per_row(self.program, per_row), self.dtype)

    def forward(
        self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...], keep: bool = False
    ) -> tuple[Tensor, list[Any]]:
        """The ``rows * columns`` outputs in the given shape, and what `backward` can resume from."""
        values = np.zeros((rows, self._starts[-1]))
        for index, (size, per_row) in enumerate(self.program.operands):
            values[:, self._span(index)] = (
                operands[index].numpy(force=True).reshape(rows if per_row else 1, size)
            )
        if not np.isfinite(values).all():
            raise fault_error(NOT_FINITE)
        states = np.zeros((rows, 1 << self.program.wires), np.complex128)
        if self.program.preparation is None:
            states[:, 0] = 1
        for index, unit in self._amplitude_parts():
            states[:, self._prepared] += unit * values[:, self._span(index)]
        output = np.zeros((rows, self.program.columns))
        kernel.forward(*self._tables, values, states, output)
        return torch.from_numpy(output.reshape(shape)).to(self.dtype), [(values, states)]

    def backward(
        self,
        operands: Sequence[Tensor],
        rows: int,
        cotangent: Tensor,
        wanted: Sequence[bool],
        kept: list[Any],
    ) -> list[Tensor | None]:
        """The gradients of the ``wanted`` operands. Empties ``kept``, whose states it uses up."""
        shape = rows, self.program.columns
        values, states = (kept or self.forward(operands, rows, shape)[1]).pop()
        adjoints, slopes = np.zeros_like(states), np.zeros_like(values)
        pulled = cotangent.numpy(force=True).reshape(shape).astype(np.float64)
        kernel.backward(*self._tables, values, states, pulled, adjoints, slopes)
        for index, unit in self._amplitude_parts():
            slopes[:, self._span(index)] += (adjoints[:, self._prepared] / unit).real

        def gradient(index: int) -> Tensor:
            own = slopes[:, self._span(index)]
            summed = own.copy() if self.program.operands[index].per_row else own.sum(0)
            return torch.from_numpy(summed.reshape(tuple(operands[index].shape))).to(self.dtype)

        return [gradient(index) if want else None for index, want in enumerate(wanted)]

    def _span(self, operand: int) -> slice:
        return slice(self._starts[operand], self._starts[operand + 1])

    def _amplitude_parts(self) -> list[tuple[int, complex]]:
        parts = self.program.preparation.amplitudes if self.program.preparation else ()
        return [(index, unit) for index, unit in zip(parts, (1, 1j), strict=False) if index is not None]

    def _steps(self, gate: Gate) -> list[tuple]:
        if isinstance(gate, Rotation):
            return [self._turn(gate.word, gate.controls, gate.angle)]
        if isinstance(gate, Reflection):
            if gate.name != "H":
                return [self._word(kernel.PAULI, ((gate.wire, gate.name),), gate.controls)]
            tilt = self._turn(((gate.wire, "Y"),), gate.controls, Angle.constant(math.pi / 2))
            return [self._word(kernel.PAULI, ((gate.wire, "Z"),), gate.controls), tilt]
        assert isinstance(gate, Unitary)
        real, imaginary = (-1 if part is None else self._starts[part] for part in gate.matrix)
        return [self._on_wires(kernel.MATRIX, gate.wires, real, imaginary)]

    def _turn(self, word: Word, controls: Controls, angle: Angle) -> tuple:
        place = 0 if angle.operand == CONSTANT else self._starts[angle.operand] + angle.element
        return self._word(kernel.TURN, word, controls, place, angle.scale, angle.offset)

    def _word(
        self,
        kind: int,
        word: Word,
        controls: Controls,
        first: int = 0,
        scale: float = 0.0,
        offset: float = 0.0,
    ) -> tuple:
        flips = signs = watched = required = 0
        for wire, letter in word:
            flips += self._bit[wire] * (letter != "Z")
            signs += self._bit[wire] * (letter != "X")
        for wire, bit in controls:
            watched, required = watched + self._bit[wire], required + self._bit[wire] * bit
        # A wire that no gate has reached is 0, which spares the other half of the state as a control does.
        self._still_zero &= ~(flips | signs | watched)
        watched |= self._still_zero
        return (
            kind,
            flips,
            signs,
            watched,
            required,
            first,
            0,
            scale,
            offset,
            (1, 1j, -1, -1j)[(flips & signs).bit_count() % 4],
        )

    def _on_wires(self, kind: int, wires: Sequence[int], first: int, second: int = 0) -> tuple:
        self._listed += [self._bit[wire] for wire in wires]
        self._still_zero &= ~sum(self._bit[wire] for wire in wires)
        return kind, len(self._listed) - len(wires), len(self._listed), 0, 0, first, second, 0.0, 0.0, 0j
