"""The engine's front door: a program as a differentiable torch function."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec

import torch
from torch import Tensor

from qtorch.circuit.lightcone import prune
from qtorch.circuit.program import Program
from qtorch.circuit.split import factorize
from qtorch.engine import eager
from qtorch.engine.autograd import differentiable, repeating
from qtorch.engine.cuda.support import explaining_failure, require_support
from qtorch.engine.matrix_product.simulator import CpuSimulator
from qtorch.engine.memory import CircuitTooLargeError
from qtorch.engine.planner import SMALL_WIRES, Strategy
from qtorch.engine.simulator import CPU, Simulator

log = logging.getLogger(__name__)


@cache
def simulator_type(device: torch.device) -> type[Simulator] | None:
    """What runs the kernels on a device, if it has any. Torch's ROCm builds call AMD's cards cuda too."""
    if device.type != "cuda" or torch.version.hip:
        return CpuSimulator if device.type == "cpu" else None
    if find_spec("numba_cuda") is None:
        log.warning('Without the cuda extra (pip install ".[cuda]"), circuits run slowly, gate by gate.')
        return None
    require_support(device)
    with explaining_failure(device):
        from qtorch.engine.cuda.simulator import CudaSimulator

    return CudaSimulator


def _chain_on_host(
    program: Program, dtype: torch.dtype, strategy: Strategy | None, on_device: Simulator | None
) -> CpuSimulator | None:
    """The CPU's matrix product state, if it is asked for or the program is too wide for another device."""
    if strategy != "matrix_product":
        if program.wires <= SMALL_WIRES:
            return None
        with suppress(CircuitTooLargeError):
            if on_device and on_device.jobs(1):
                return None
    with suppress(CircuitTooLargeError):
        if (host := CpuSimulator(program, dtype, strategy)).uses_chain():
            return host
    return None


class Executor:
    """Runs a program in float32 or float64. ``strategy`` overrides the cost estimate wherever it applies."""

    def __init__(
        self, program: Program, dtype: torch.dtype, device: torch.device, strategy: Strategy | None = None
    ) -> None:
        pruned = prune(program)
        self._columns, self._dropped = program.columns, len(program.gates) - len(pruned.gates)
        self._program, products = factorize(pruned)
        self._like = torch.empty(0, dtype=dtype, device=device)
        kind = simulator_type(device)
        self._simulator = kind(self._program, dtype, strategy, self._like.device) if kind else None
        borrows = kind is not CpuSimulator and not self._like.is_meta
        self._host = _chain_on_host(self._program, dtype, strategy, self._simulator) if borrows else None
        if self._host:
            self._simulator = None

        # Products are padded to a power of two with a column of ones, which comes after all the others.
        longest = max((len(each.factors) for each in products), default=1)
        length, ones = 1 << (longest - 1).bit_length(), self._program.columns
        factors = [each.factors + (ones,) * (length - len(each.factors)) for each in products]
        self._factors = torch.tensor(factors, dtype=torch.long, device=device)
        self._targets = torch.tensor([each.column for each in products], dtype=torch.long, device=device)
        self._coefficients = self._like.new_tensor([each.coefficient for each in products])
        self._has_products = bool(products)

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        """The ``rows * columns`` outputs in the given shape. Operands are as in `Simulator`."""
        if self._simulator and not self._has_products:
            return differentiable(self._simulator, operands, rows, shape)
        if not self._has_products:
            return self._run(operands, rows, shape)
        output = self._run(operands, rows, (rows, self._program.columns))
        products = torch.nn.functional.pad(output, (0, 1), value=1.0)[:, self._factors]
        while products.shape[2] > 1:  # The gradient of `prod` would wait for a GPU, to look for zeros.
            products = torch.mul(*products.chunk(2, 2))
        return (
            output[:, : self._columns]
            .index_add(1, self._targets, products[:, :, 0] * self._coefficients)
            .reshape(shape)
        )

    def repeating(
        self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]
    ) -> Callable[[Sequence[Tensor]], Tensor]:
        """The same call, for other operands that pass `same_kinds`."""
        if self._simulator and not self._has_products:
            return repeating(self._simulator, operands, rows, shape)
        return partial(self, rows=rows, shape=shape)

    def explain(self, rows: int) -> list[str]:
        """A line on each choice made for this many rows."""
        lines = [f"{self._dropped} gates lie outside the light cone and are dropped"] if self._dropped else []
        if self._host:
            return lines + [f"on the CPU, {job.blueprint.summary}" for job in self._host.jobs(rows)]
        if self._simulator is None:
            return [*lines, f"torch operations, gate by gate: there are no kernels for {self._like.device}"]
        return lines + [job.blueprint.summary for job in self._simulator.jobs(rows)]

    def _run(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        if self._host:
            return differentiable(self._host, [each.to(CPU) for each in operands], rows, shape).to(self._like)
        if self._simulator is None:
            return eager.evaluate(self._program, operands, rows, self._like).reshape(shape)
        return differentiable(self._simulator, operands, rows, shape)
