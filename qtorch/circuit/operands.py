"""Read a program's operands with torch operations, for everything that does not use the kernels' feeds."""

from collections.abc import Sequence

import torch
from torch import Tensor

from qtorch.checks import NotFiniteError
from qtorch.circuit.program import ComplexOperand, Preparation, Program
from qtorch.torch_internals import is_fake, is_transformed


def table(program: Program, operands: Sequence[Tensor], index: int) -> Tensor:
    """An operand as ``(1 or rows, size)``."""
    return operands[index].reshape(-1, program.operands[index].size)


def complex_table(program: Program, operands: Sequence[Tensor], operand: ComplexOperand) -> Tensor:
    """A complex operand as ``(1 or rows, size)``."""
    return torch.complex(*_parts(program, operands, operand))


def _parts(program: Program, operands: Sequence[Tensor], operand: ComplexOperand) -> list[Tensor]:
    real = table(program, operands, operand.real)
    imaginary = (
        torch.zeros_like(real) if operand.imaginary is None else table(program, operands, operand.imaginary)
    )
    return list(torch.broadcast_tensors(real, imaginary))


def starting_state(program: Program, operands: Sequence[Tensor], start: Preparation) -> Tensor:
    """``(1 or rows, 2 ** wires)``: the amplitudes padded, and normalised or checked as the kernels do it."""
    return torch.complex(*starting_parts(program, operands, start).unbind(2))


def starting_parts(program: Program, operands: Sequence[Tensor], start: Preparation) -> Tensor:
    """``(1 or rows, 2 ** wires, 2)``: the real and the imaginary part of `starting_state`."""
    amplitudes = torch.stack(_parts(program, operands, start.amplitudes), 2)
    norm = (amplitudes * amplitudes).sum((1, 2), keepdim=True).sqrt()
    if not (is_transformed(norm) or is_fake(norm)):
        if not ((norm > 0) & norm.isfinite()).all():
            raise NotFiniteError()
        if start.norm == "check" and ((norm - 1).abs() > 1e-4).any():
            raise ValueError("The amplitudes must have norm 1. Use normalize=True to normalise them.")
    padding = (0, 0, 0, (1 << len(start.wires)) - amplitudes.shape[1])
    return torch.nn.functional.pad(amplitudes / norm if start.norm == "divide" else amplitudes, padding)
