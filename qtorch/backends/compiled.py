"""Run a traced circuit: its classical arithmetic, its program, and then its readouts."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from qtorch.backends.device import Runner, joined_to
from qtorch.backends.results import arrange
from qtorch.circuit.prologue import cast
from qtorch.circuit.trace import Trace


class CompiledCircuit:
    """A trace with a backend's runner for its program, in one precision."""

    execution = "compiled"

    def __init__(self, trace: Trace, runner: Runner, dtype: torch.dtype) -> None:
        self.trace, self._runner, self.dtype = trace, runner, dtype
        plain = all(readout.finish is None for readout in trace.readouts) and trace.returns is not tuple
        shape = trace.readouts[0].shape if trace.returns is None else (trace.program.columns,)
        self._plain_shape = shape if plain else None
        # Most circuits read their inputs and weights as they are.
        self._direct = None if trace.outside else trace.prologue.copied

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
