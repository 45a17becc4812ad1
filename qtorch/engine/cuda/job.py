"""Run one blueprint on a GPU: give its kernel memory from torch's allocator, and queue its launches."""

import struct
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, pairwise

import torch
from torch import Tensor

from qtorch.engine.blueprint import Blueprint
from qtorch.engine.cuda import driver
from qtorch.engine.cuda.compiler import Variant
from qtorch.engine.cuda.grid import Card, Grid, plan_grid
from qtorch.engine.cuda.kernels import feed
from qtorch.engine.cuda.kernels.prepare import SUMS
from qtorch.engine.cuda.kernels.statevector import GpuStatePlan
from qtorch.engine.cuda.tables import gate_tables, upload
from qtorch.engine.kernels import statevector as actions
from qtorch.engine.kernels.feed import CLOSE, OPEN
from qtorch.engine.kernels.spans import layout
from qtorch.engine.kernels.statevector import StatePlan


class CudaJob:
    """A blueprint on one device, ready to run from any number of threads and streams.

    ``tensors`` holds the 8-byte words of a table of `feed.Tensor`, with each operand and then the output.
    """

    def __init__(
        self, blueprint: Blueprint, dtype: torch.dtype, device: torch.device, card: Card, operands: int
    ) -> None:
        self.blueprint, self._dtype, self._device = blueprint, dtype, device
        plans = tables = [blueprint.forward, blueprint.backward, blueprint.resume]
        if isinstance(blueprint.forward, StatePlan):
            gates = gate_tables(blueprint.forward)
            tables = [GpuStatePlan(plan, gates) for plan in plans]
        variant = Variant(type(tables[0]), 8 * dtype.itemsize, blueprint.is_complex)
        self._kernel = driver.load_kernel(variant, device)
        self._tables, addresses = upload(tables, device)
        self._forward, self._backward, self._resume = zip(plans, addresses, strict=True)
        self._call = struct.Struct(layout(feed.Call) + layout(feed.Tensor) * (operands + 1))
        self._table_offset, self._operands = struct.calcsize(layout(feed.Call)), operands
        self._empty = partial(torch.empty, dtype=dtype, device=device)
        self.grid = lru_cache(8)(partial(plan_grid, blueprint, float_bytes=dtype.itemsize, card=card))

    def run(
        self, tensors: list[int], rows: int, backward: bool, keep: bool, kept: Tensor | None, faults: Tensor
    ) -> Tensor | None:
        """As `Job.run`, without waiting for the device. A kernel that meets bad input sets ``faults``."""
        blueprint, grid = self.blueprint, self.grid(rows)
        plan, address = self._resume if kept is not None else self._backward if backward else self._forward
        vectors = 0 if grid.on_chip else grid.slots * grid.teams * blueprint.packs << blueprint.is_complex

        # Freed memory is reused only later on this stream, so these need not outlive the call.
        scratch = self._empty(grid.scratch)
        states = self._empty(vectors * (1 + blueprint.checkpoints)) if kept is None else kept
        adjoints = self._empty(vectors) if backward and vectors else states
        prepares = blueprint.packs and plan.start.length
        norms = self._empty(SUMS * grid.groups * grid.teams).zero_() if prepares else scratch
        call = torch.empty(self._call.size, dtype=torch.uint8, device=self._device)
        words = self._call.pack(
            call.data_ptr() + self._table_offset,
            self._operands + 1,
            *span(faults),
            *span(norms),
            *chain.from_iterable(
                span(each, 1 + blueprint.is_complex) for each in (states, adjoints, scratch)
            ),
            *span(scratch),
            *chain.from_iterable(grid.areas),
            *(rows, backward, grid.teams, grid.parts, blueprint.packs, blueprint.tile, grid.on_chip),
            *tensors,
        )
        # CUDA stages a small copy from ordinary memory before it returns, without waiting for the stream.
        call.copy_(torch.frombuffer(bytearray(words), dtype=torch.uint8), non_blocking=True)

        blocks, chip_bytes = grid.slots * grid.parts, grid.chip * self._dtype.itemsize
        addresses = address, call.data_ptr()
        launches = _launches(grid, plan, backward) if blueprint.packs else [()]
        self._kernel.launch(self._tables, blocks, chip_bytes, [addresses + each for each in launches])
        resumable = vectors and grid.groups == grid.slots and not blueprint.checkpoints
        return states if keep and resumable else None


def span(tensor: Tensor | None, floats: int = 1) -> tuple[int, int]:
    """The address and length of a contiguous tensor whose items take some ``floats`` each."""
    return (0, 0) if tensor is None else (tensor.data_ptr(), tensor.numel() // floats)


def _launches(grid: Grid, plan: StatePlan, backward: bool) -> Iterator[tuple[int, ...]]:
    """The integer arguments of each launch of the state-vector kernel."""
    count = len(plan.actions)
    if grid.parts == 1:
        yield OPEN + CLOSE * backward, 0, count, 0, grid.groups
        return
    cuts = [0, *(index for index in range(1, count) if _waits_for_other_parts(plan, index)), count]
    for first in range(0, grid.groups, grid.slots):
        end = min(first + grid.slots, grid.groups)
        for start, stop in pairwise(cuts):
            opens, closes = first == start == 0, backward and end == grid.groups and stop == count
            yield OPEN * opens + CLOSE * closes, start, stop, first, end


def _waits_for_other_parts(plan: StatePlan, index: int) -> bool:
    """Whether an action uses what other blocks did in the ones before it, and so needs a new launch."""
    previous, kind = plan.actions[index - 1].kind, plan.actions[index].kind
    if kind in (actions.START, actions.START_GRADIENT, actions.STORE_GRADIENTS):
        return plan.start.length > 0
    return previous != actions.LOAD_ROW and kind not in (actions.MEASURE_OUTCOMES, actions.STORE_OUTPUTS)
