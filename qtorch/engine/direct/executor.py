"""Choose between running a program directly and planning it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from qtorch.circuit.lightcone import prune
from qtorch.circuit.program import Program
from qtorch.engine.autograd import differentiable
from qtorch.engine.direct.simulator import DirectSimulator, runs_directly
from qtorch.torch_internals import mapped_copies

SMALL_AMPLITUDES = 1 << 9
"""Up to this many amplitudes over all rows, a plan would save nothing."""
PLANNING_AMPLITUDES = 1 << 19
"""Planning a gate takes about as long as applying it directly to this many amplitudes."""
PRUNED_WIRES = 12
"""Beyond this width, finding the light cone costs less than the gates that it drops."""


class LazyExecutor:
    """Runs a program directly if it is small, and otherwise on the runner that ``plan`` makes.

    If it ``may_defer`` the plan, a first call of moderate size is direct too, since a circuit may never come
    again. The two ways differ by rounding, so only without that do results repeat exactly.
    """

    def __init__(
        self,
        program: Program,
        dtype: torch.dtype,
        device: torch.device,
        plan: Callable[[], Any],
        may_defer: bool,
    ) -> None:
        self._program, self._dtype, self._plan = program, dtype, plan
        self._limit = PLANNING_AMPLITUDES if may_defer else SMALL_AMPLITUDES
        self._is_possible = device.type == "cpu" and runs_directly(program)

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        """The ``rows * columns`` outputs in the given shape."""
        is_direct, self._limit = self._is_direct(rows * mapped_copies()), SMALL_AMPLITUDES
        if is_direct:
            return differentiable(self._direct, operands, rows, shape)
        return self._planned(operands, rows, shape)

    def explain(self, rows: int) -> list[str]:
        """A line on each choice made for this many rows."""
        if self._is_direct(rows):
            return [
                f"state vector of {self._program.wires} wires, gate by gate: too small to gain from a plan"
            ]
        return self._planned.explain(rows)

    def _is_direct(self, rows: int) -> bool:
        return self._is_possible and rows << self._program.wires <= self._limit

    @cached_property
    def _direct(self) -> DirectSimulator:
        return DirectSimulator(
            prune(self._program) if self._program.wires > PRUNED_WIRES else self._program, self._dtype
        )

    @cached_property
    def _planned(self) -> Any:
        with torch.inference_mode(False):  # Or the tensors that it keeps could never take part in training.
            return self._plan()
