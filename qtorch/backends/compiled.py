"""Run a traced circuit: its classical arithmetic, its program, and then its readouts."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from qtorch.backends.device import Runner, joined_to
from qtorch.backends.results import arrange
from qtorch.circuit.guards import Guard
from qtorch.circuit.prologue import cast
from qtorch.circuit.trace import Trace

Repeating = Callable[[Sequence[Tensor]], Tensor]


@runtime_checkable
class RepeatingRunner(Protocol):
    """A `Runner` that can work out once what a call's tensors need."""

    def repeating(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Repeating:
        """The same call, for other operands that pass `same_kinds`."""


class CompiledCircuit:
    """A trace with a backend's runner for its program, in one precision, right while ``guard`` holds."""

    execution = "compiled"

    def __init__(self, trace: Trace, guard: Guard, runner: Runner, dtype: torch.dtype) -> None:
        self.trace, self.guard, self._runner, self.dtype = trace, guard, runner, dtype
        plain = all(readout.finish is None for readout in trace.readouts) and trace.returns is not tuple
        shape = trace.readouts[0].shape if trace.returns is None else (trace.program.columns,)
        self._plain_shape = shape if plain else None
        # Most circuits read their inputs and weights as they are.
        self._direct = None if trace.outside else trace.prologue.copied
        self._repeater = runner if isinstance(runner, RepeatingRunner) else None

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        """The layer's output, given the inputs, of shape ``(*batch, features)``, and then the weights."""
        trace, inputs = self.trace, tensors[0]
        batch = tuple(inputs.shape)[:-1]
        rows = math.prod(batch)
        if not rows:
            return self._nothing(tensors)
        if self._direct is None:
            operands = [cast(each, self.dtype) for each in trace.prologue((*tensors, *trace.outside), rows)]
        else:
            operands = list(map(tensors.__getitem__, self._direct))
        if self._plain_shape is not None:
            return self._runner(operands, rows, (*batch, *self._plain_shape))
        output = self._runner(operands, rows, (rows, trace.program.columns))
        with torch.autocast(inputs.device.type, enabled=False):
            return arrange(
                [readout.result(output, operands) for readout in trace.readouts], trace.returns, batch
            )

    def repeating(self, tensors: Sequence[Tensor]) -> Repeating:
        """The same call, for other tensors that pass `same_kinds`. None of them lacks a gradient."""
        batch, direct = tuple(tensors[0].shape)[:-1], self._direct
        run: Repeating = self
        if self._repeater and direct is not None and self._plain_shape is not None and math.prod(batch):
            operands = [tensors[index] for index in direct]
            run = self._repeater.repeating(operands, math.prod(batch), (*batch, *self._plain_shape))
            if direct == list(range(len(tensors))):
                return run
            return lambda given: _joined(run([given[index] for index in direct]), given)
        return lambda given: _joined(run(given), given)

    def explain(self, rows: int) -> list[str]:
        """A line on each choice made for this many rows."""
        steps = len(self.trace.prologue.steps)
        arithmetic = [f"{steps} torch operation(s) compute its angles"] if steps else []
        return ["the function is compiled", *arithmetic, *self._runner.explain(rows)]

    def _nothing(self, tensors: Sequence[Tensor]) -> Tensor:
        """An empty batch, still joined to the graph so that its gradients are zeros."""
        inputs = tensors[0]
        empty = joined_to(inputs.new_zeros(0, dtype=self.dtype), tensors)
        dtypes = [
            self.dtype.to_complex() if readout.is_complex else self.dtype for readout in self.trace.readouts
        ]
        results = [
            empty.reshape(0, *each.shape).to(dtype)
            for each, dtype in zip(self.trace.readouts, dtypes, strict=True)
        ]
        return arrange(results, self.trace.returns, tuple(inputs.shape[:-1]))


def _joined(output: Tensor, tensors: Sequence[Tensor]) -> Tensor:
    return output if output.requires_grad else joined_to(output, tensors)
