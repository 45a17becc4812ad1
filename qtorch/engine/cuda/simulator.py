"""Compute a program's values and gradients on the CUDA kernels, without autograd."""

from collections.abc import Sequence

import torch
from torch import Tensor

from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.cuda.compiler import BLOCKS_PER_PROCESSOR
from qtorch.engine.cuda.grid import Card
from qtorch.engine.cuda.job import CudaJob, span
from qtorch.engine.job import fault_error
from qtorch.engine.kernels.feed import NOT_UNITARY
from qtorch.engine.memory import require_memory
from qtorch.engine.planner import Planner
from qtorch.engine.simulator import Kept, Simulator


def card_of(device: torch.device) -> Card:
    """A card's size. It is given two waves of blocks, which evens out their differing speeds."""
    properties = torch.cuda.get_device_properties(device)
    return Card(2 * BLOCKS_PER_PROCESSOR * properties.multi_processor_count, properties.total_memory)


class CudaSimulator(Simulator):
    """A `Simulator` for tensors on one GPU. A step brings one number back to the host: the fault flag."""

    def _plan(self) -> Planner:
        self._card = card_of(self.device)
        precision = Precision(self._precision.bits, on_gpu=True)
        return Planner(self.program, precision, self._strategy, self._card.memory)

    def _job(self, blueprint: Blueprint) -> CudaJob:
        return CudaJob(blueprint, self.dtype, self.device, self._card, len(self._strides))

    def forward(
        self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...], keep: bool = False
    ) -> tuple[Tensor, Kept]:
        """As in `Simulator`."""
        jobs = self.jobs(rows)
        require_memory(rows * self.program.columns * self.dtype.itemsize, "The output", self._card.memory)
        output = torch.zeros(shape, dtype=self.dtype, device=self.device)
        if not rows:
            return output, []
        faults = torch.zeros((), dtype=torch.int64, device=self.device)
        tensors = self._table(operands, [None] * len(operands), None, output)
        kept = [job.run(tensors, rows, False, keep, None, faults) for job in jobs]
        for matrix in self._matrices:
            faults |= ~self._is_unitary(operands, matrix) * NOT_UNITARY
        if found := int(faults):
            raise fault_error(found)
        return output, kept

    def backward(
        self, operands: Sequence[Tensor], rows: int, cotangent: Tensor, wanted: Sequence[bool], kept: Kept
    ) -> list[Tensor | None]:
        """As in `Simulator`."""
        gradients = [
            torch.zeros_like(each) if want else None for each, want in zip(operands, wanted, strict=True)
        ]
        tensors = self._table(operands, gradients, cotangent, None)
        unread = torch.empty((), dtype=torch.int64, device=self.device)  # The forward pass checked the input.
        for job in reversed(self.jobs(rows) if rows else ()):
            job.run(tensors, rows, True, False, kept.pop() if kept else None, unread)
        return gradients

    def _table(
        self,
        operands: Sequence[Tensor],
        gradients: Sequence[Tensor | None],
        cotangent: Tensor | None,
        output: Tensor | None,
    ) -> list[int]:
        words: list[int] = []
        for operand, gradient, stride in zip(operands, gradients, self._strides, strict=True):
            # A kernel would read a foreign address without any error.
            if operand.device != self.device:
                raise ValueError(
                    f"The circuit runs on {self.device}, but reads a tensor on {operand.device}."
                )
            words += *span(operand), *span(gradient), stride
        return [*words, *span(cotangent), *span(output), self.program.columns]
