"""The parameter-shift gradient, written once, on the angles of gates.

Every use of an input or a weight is its own angle, and autograd carries the angles' gradient back to them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qtorch.backends.device import Batch, Device, ShiftedBatch, require_finite, require_plain_autograd
from qtorch.circuit.operands import table
from qtorch.circuit.preparation import as_gates, preparation_angles
from qtorch.circuit.program import CONSTANT, Angle, Channel, ComplexOperand, Operand, Program, Rotation
from qtorch.circuit.split import split
from qtorch.circuit.symbols import NeedsMatrixError

_NEAR, _FAR = ((math.sqrt(2) + sign) / (4 * math.sqrt(2)) for sign in (1, -1))


def shift_rule(gate: Rotation) -> tuple[tuple[float, float], ...]:
    """Pairs (c, s), such that the derivative is the sum of ``c * (f(angle + s) - f(angle - s))``."""
    if not gate.word:  # A controlled phase has only the frequency 1/2.
        return ((0.25, math.pi),)
    if gate.controls:  # A controlled rotation has the frequencies 1/2 and 1.
        return (_NEAR, math.pi / 2), (-_FAR, 3 * math.pi / 2)
    return ((0.5, math.pi / 2),)


class Unbound(NamedTuple):
    """A program as `Batch` describes it, with the gate behind each angle and the place of each column."""

    program: Program
    rotations: list[Rotation]
    columns: list[int]

    def shifts(self, wanted: Sequence[bool]) -> tuple[Tensor, Tensor, Tensor]:
        """The angle, weight and amount of each shifted circuit, for the operands that are ``wanted``."""
        shifts = [
            (index, sign * weight, sign * shift)
            for index, gate in enumerate(self.rotations)
            if wanted[gate.angle.operand]
            for weight, shift in shift_rule(gate)
            for sign in (1, -1)
        ]
        indices, weights, amounts = torch.tensor(shifts, dtype=torch.float64, device="cpu").reshape(-1, 3).T
        return indices.long(), weights, amounts

    def batch(self, angles: Tensor, centres: Tensor | None, wanted: Sequence[bool]) -> Batch:
        """What a device runs. With ``centres``, the angles are those moved by each of the `shifts`."""
        listed = angles.contiguous().numpy(force=True)
        if centres is None:
            return Batch(self.program, listed)
        shifted = [gate for gate in self.rotations if wanted[gate.angle.operand]]
        starts = accumulate((2 * len(shift_rule(gate)) for gate in shifted), initial=0)
        plain = [
            start for start, gate in zip(starts, shifted, strict=False) if gate.word and not gate.controls
        ]
        batch = ShiftedBatch(self.program, listed)
        batch.centres, batch.quarter_turns = centres.numpy(force=True), np.array(plain, np.int64)
        return batch


def unbind(program: Program) -> Unbound:
    """Give each rotation that varies an angle of its own, and number the columns in use from 0."""
    gates, rotations = [], []
    for gate in program.gates:
        if isinstance(gate, Channel) and isinstance(gate.kraus, ComplexOperand):
            raise NeedsMatrixError(
                "parameter shift has no rule for a channel that depends on inputs or weights"
            )
        if isinstance(gate, Rotation) and gate.angle.operand != CONSTANT:
            rotations.append(gate)
            gate = replace(gate, angle=Angle(0, len(rotations) - 1, 1.0, 0.0))
        gates.append(gate)
    ranges = [range(each.column, each.column + each.width) for each in program.marginals]
    columns = sorted({term.column for term in program.terms}.union(*ranges))
    place = {column: index for index, column in enumerate(columns)}
    terms = tuple(term._replace(column=place[term.column]) for term in program.terms)
    marginals = tuple(each._replace(column=place[each.column]) for each in program.marginals)
    operands = (Operand(len(rotations), True),)
    return Unbound(
        Program(max(program.wires, 1), operands, tuple(gates), len(columns), terms, marginals),
        rotations,
        columns,
    )


class ShiftRunner:
    """Runs a program on a `Device`: one call for the values, and one for all the gradients."""

    def __init__(self, program: Program, device: Device, dtype: torch.dtype) -> None:
        if program.reads_state:
            raise NeedsMatrixError("it needs the state, or something that is computed from it")
        self._original, self._program = program, as_gates(program)
        self._parts = [unbind(part) for part in split(self._program, overlap=False)]
        self._device, self._dtype = device, dtype
        starts = list(accumulate((each.size for each in self._program.operands), initial=0))
        read = [gate.angle.reduced() for part in self._parts for gate in part.rotations]
        self._places = torch.tensor([starts[each.operand] + each.element for each in read], dtype=torch.long)
        self._scales, self._offsets = torch.tensor(
            [[each.scale for each in read], [each.offset for each in read]], dtype=dtype
        )
        self._columns = torch.tensor(
            [column for part in self._parts for column in part.columns], dtype=torch.long
        )

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        """The ``rows * columns`` outputs in the given shape."""
        require_plain_autograd(self._device.describe())
        given = [*operands, *preparation_angles(self._original, operands)]
        tables = [table(self._program, given, index).cpu().expand(rows, -1) for index in range(len(given))]
        values = torch.cat([self._scales.new_zeros(rows, 0), *tables], 1)
        angles = (values.index_select(1, self._places) * self._scales + self._offsets).double()
        require_finite([angles])
        apart = angles.split([len(part.rotations) for part in self._parts], 1)
        wanted = [each.requires_grad for each in given]
        results = _Measured.apply(self._device, self._parts, wanted, [None] * len(apart), *apart)
        output = angles.new_zeros(rows, self._program.columns).index_add(
            1, self._columns, torch.cat(results, 1)
        )
        return output.to(operands[0].device if operands else None, self._dtype).reshape(shape)

    def explain(self, rows: int) -> list[str]:
        """Where the circuits run, and what a step takes."""
        shifts = sum(2 * len(shift_rule(gate)) for part in self._parts for gate in part.rotations)
        widest = max(part.program.wires for part in self._parts)
        return [
            f"{len(self._parts)} circuit(s) of up to {widest} wires on {self._device.describe()}",
            f"the gradient by parameter shift runs up to {shifts} more for each row",
        ]


class _Measured(torch.autograd.Function):
    """Each part's ``(rows, columns)`` at its angles. The gradient measures again, so it can be nested."""

    @staticmethod
    def forward(
        ctx: Any,
        device: Device,
        parts: list[Unbound],
        wanted: list[bool],
        centres: list[Tensor | None],
        *angles: Tensor,
    ) -> tuple:
        ctx.request = device, parts, wanted
        ctx.save_for_backward(*angles)
        batches = [
            part.batch(each, around, wanted)
            for part, each, around in zip(parts, angles, centres, strict=True)
        ]
        return tuple(torch.tensor(each, dtype=torch.float64, device="cpu") for each in device.run(batches))

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        (device, parts, wanted), centres = ctx.request, ctx.saved_tensors
        rules = {at: rule for at, part in enumerate(parts) if len((rule := part.shifts(wanted))[0])}
        moved = []
        for at, (indices, _, amounts) in rules.items():
            offsets = amounts[:, None] * torch.nn.functional.one_hot(indices, centres[at].shape[1])
            moved.append((centres[at] + offsets[:, None]).flatten(0, 1))
        shifted, around = [parts[at] for at in rules], [centres[at] for at in rules]
        results = _Measured.apply(device, shifted, wanted, around, *moved) if rules else ()
        gradients = [torch.zeros_like(each) for each in centres]
        for (at, (indices, weights, _)), result in zip(rules.items(), results, strict=True):
            slopes = (result.unflatten(0, (len(indices), -1)) * cotangents[at]).sum(2).T * weights
            gradients[at] = gradients[at].index_add(1, indices, slopes)
        return None, None, None, None, *gradients
