"""Compute a program's higher derivatives on the jet kernel, without autograd."""

import ctypes
import inspect
import struct
from array import array
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import types
from torch import Tensor

from qtorch.circuit.program import Program
from qtorch.circuit.split import split
from qtorch.engine import kernels
from qtorch.engine.blueprint import Precision
from qtorch.engine.buffers import borrow, give_back
from qtorch.engine.compiler import announce_compiling
from qtorch.engine.jets.amplitudes import Normalisation
from qtorch.engine.jets.kernel import run_jets
from qtorch.engine.jets.plan import plan_jets
from qtorch.engine.jets.quaternions import torque
from qtorch.engine.jets.sweeps import combine
from qtorch.engine.jets.tables import SPARE_PACKS, Call, Plan
from qtorch.engine.job import MIN_CYCLES_PER_WORKER
from qtorch.engine.kernels.primitive import KERNEL
from qtorch.engine.kernels.simd import PACK_BYTES
from qtorch.engine.kernels.spans import Memory, layout, numba_type
from qtorch.engine.memory import require_memory
from qtorch.engine.numba_internals import c_function, keep_on_disk
from qtorch.engine.threads import Kernel
from qtorch.files import source_digest

CACHED_BYTES = 256 << 10
"""Wires take the place of rows in the lanes as far as that keeps a worker's states within this size."""
WORKERS_BYTES = 1 << 30
"""Fewer workers run where their states would together exceed this."""
CYCLES_PER_PACK, CYCLES_PER_GATE = 2, 60
_CALL = struct.Struct(layout(Call))


@cache
def _compiled(bits: int) -> Any:
    tables = (types.CPointer(numba_type(table, bits, False)) for table in (Plan, Call))
    kernel = c_function(run_jets, types.int64(*tables, types.int64, types.int64, types.int64), **KERNEL)
    files = (Path(inspect.getfile(each)) for each in (run_jets, combine, torque, Plan))
    keep_on_disk(kernel, source_digest(kernels, *files), announce_compiling)
    kernel.compile()
    return kernel


def _address(memory: Any) -> int:
    """Where a writable buffer starts. An array's ``ctypes.data`` takes five times as long."""
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _span(values: np.ndarray | None) -> tuple[int, int]:
    return (0, 0) if values is None or not values.size else (_address(values), values.size)


class _Launch(NamedTuple):
    """One part's kernel, and how a call is shared out. Each worker has ``share`` packs of memory."""

    kernel: Kernel
    workers: int
    share: int
    cycles: int


class JetSimulator:
    """The derivatives of one program that `has_jets`, in one precision, along one or more directions.

    ``tensors`` holds the operands, and then as many tangents for each direction, where None stands for zero.
    All are contiguous CPU tensors. An operand and its tangents are given for each row if ``per_row`` says so.
    """

    def __init__(self, program: Program, dtype: torch.dtype) -> None:
        self._program, self._dtype, self._precision = program, dtype, Precision(torch.finfo(dtype).bits)
        self._parts = [part for part in split(program) if part.wires]
        self._sizes = [operand.size for operand in program.operands]
        parts = program.preparation.amplitudes if program.preparation else ()
        self._amplitudes = [index for index in parts if index is not None]
        self._plans: dict[tuple, tuple[Plan, Kernel, Memory]] = {}
        self._launches: dict[tuple, list[_Launch]] = {}

    def derivative(
        self, tensors: Sequence[Tensor | None], per_row: Sequence[bool], rows: int, shape: tuple[int, ...]
    ) -> Tensor:
        """The mixed derivative of the ``rows * columns`` outputs along all directions, in the given shape."""
        require_memory(8 * rows * self._program.columns, "The output")
        output = np.zeros(shape)
        start, _ = self._start(tensors, rows)
        self._run(
            tensors, per_row, rows, torch.get_num_threads(), [None] * len(per_row), None, output, start, None
        )
        return torch.from_numpy(output.astype(self._precision.dtype, copy=False))

    def gradients(
        self,
        tensors: Sequence[Tensor | None],
        per_row: Sequence[bool],
        rows: int,
        cotangent: Tensor,
        wanted: Sequence[bool],
    ) -> list[Tensor]:
        """The gradient of ``cotangent . derivative`` for each ``wanted`` operand."""
        threads = torch.get_num_threads()
        sums = [
            np.zeros((rows if own else threads, size)) if want else None
            for size, own, want in zip(self._sizes, per_row, wanted, strict=True)
        ]
        start, normalisation = self._start(tensors, rows)
        pulled = np.zeros_like(start) if any(wanted[index] for index in self._amplitudes) else None
        self._run(tensors, per_row, rows, threads, sums, cotangent, None, start, pulled)
        totals = [
            each if each is None or own else each.sum(0) for each, own in zip(sums, per_row, strict=True)
        ]
        if pulled is not None:
            last = (normalisation.pull_back(pulled) if normalisation else pulled)[-1]
            for index, part in zip(self._amplitudes, np.hsplit(last, len(self._amplitudes)), strict=True):
                if (total := totals[index]) is not None:
                    total += part if per_row[index] else part.sum(0)
        return [
            torch.from_numpy(total.reshape(tuple(operand.shape)).astype(self._precision.dtype, copy=False))
            for total, operand in zip(totals, tensors, strict=False)
            if total is not None and operand is not None
        ]

    def _start(self, tensors: Sequence[Tensor | None], rows: int) -> tuple[Any, Normalisation | None]:
        """The jet of the starting amplitudes, if any, with the imaginary parts after the real ones."""
        if (preparation := self._program.preparation) is None:
            return None, None
        count, size = len(self._sizes), self._sizes[self._amplitudes[0]]
        shape = 1 << len(tensors) // count - 1, rows, len(self._amplitudes) * size
        require_memory(4 * self._dtype.itemsize * int(np.prod(shape)), "The derivatives of the amplitudes")
        jet: np.ndarray = np.zeros(shape, self._precision.dtype)
        for part, index in enumerate(self._amplitudes):
            for place, tensor in enumerate(tensors[index::count]):
                if tensor is not None:
                    own = jet[1 << place >> 1, :, part * size : (part + 1) * size]
                    own[:] = tensor.numpy(force=True).reshape(-1, size)
        if preparation.norm != "divide":
            return jet, None
        normalisation = Normalisation(jet)
        return normalisation.state, normalisation

    def _plan(
        self, index: int, rows: int, shift: int, moving: tuple[bool, ...]
    ) -> tuple[Plan, Kernel, Memory]:
        """Wires fill the lanes that rows leave empty, and more of them where the states are large."""
        part, lane_bits = self._parts[index], self._precision.lane_bits
        oversize = (2 * PACK_BYTES << part.wires + shift).bit_length() - CACHED_BYTES.bit_length()
        lane_wires = min(lane_bits, max(0, oversize, lane_bits - (rows - 1).bit_length()))
        size = PACK_BYTES << max(0, part.wires - lane_wires) + shift
        require_memory(size, f"A state of {part.wires} entangled wires, with its derivatives,")
        if (key := (index, lane_wires, moving)) not in self._plans:
            plan, memory = plan_jets(part, lane_wires, moving), Memory()
            kernel = Kernel(_compiled(self._precision.bits), memory.store([plan])[0])
            self._plans[key] = plan, kernel, memory
        return self._plans[key]

    def _launch(
        self, index: int, rows: int, directions: int, back: bool, moving: tuple[bool, ...], threads: int
    ) -> _Launch:
        plan, kernel, _ = self._plan(index, rows, directions + back, moving)
        side = max((len(matrix.places) for matrix in plan.matrices), default=0)
        packs = plan.packs << directions + back
        share = SPARE_PACKS + packs + 2 * len(plan.gates) + 2 * side * (side + 1)
        share += 8 - share % 8  # Workers must not share a cache line.
        require_memory(share * PACK_BYTES, "A state with its derivatives")
        groups = -(-rows // (self._precision.lanes >> plan.lane_wires))
        steps = len(plan.runs) * (1 + back) + len(plan.expectations) + len(plan.readings)
        cycles = groups * steps * (CYCLES_PER_PACK * packs + CYCLES_PER_GATE)
        limits = threads, groups, cycles // MIN_CYCLES_PER_WORKER, WORKERS_BYTES // (share * PACK_BYTES)
        return _Launch(kernel, max(1, min(limits)), share, cycles)

    def _run(
        self,
        tensors: Sequence[Tensor | None],
        per_row: Sequence[bool],
        rows: int,
        threads: int,
        sums: Sequence[np.ndarray | None],
        cotangent: Tensor | None,
        output: np.ndarray | None,
        start: np.ndarray | None,
        pulled: np.ndarray | None,
    ) -> None:
        count, back, lanes = len(per_row), cotangent is not None, self._precision.lanes
        directions = len(tensors) // count - 1
        strides = [size if own else 0 for size, own in zip(self._sizes, per_row, strict=True)]
        words: list[int] = []  # The table of `Source`, and then that of `Target`.
        for place, tensor in enumerate(tensors):
            words += (0, 0, 0) if tensor is None else (tensor.data_ptr(), 1, strides[place % count])
        for total, size, stride in zip(sums, self._sizes, strides, strict=True):
            words += *_span(total), stride, size - stride
        address, _ = (table := array("q", words)).buffer_info()
        spans = [address, len(tensors), address + 3 * table.itemsize * len(tensors), count]
        spans += 0 if cotangent is None else cotangent.data_ptr(), back
        spans += *_span(output), *_span(start), *_span(pulled)

        moving = tuple(
            [any(each is not None for each in tensors[count + index :: count]) for index in range(count)]
        )
        if (launches := self._launches.get(key := (rows, directions, back, moving, threads))) is None:
            launches = [self._launch(index, *key) for index in range(len(self._parts) if rows else 0)]
            if len(self._launches) >= 256:
                self._launches.clear()
            self._launches[key] = launches
        for kernel, workers, share, cycles in launches:
            memory = borrow(workers * share * PACK_BYTES)
            aliases = memory.address, workers * share, memory.address, workers * share * lanes
            call = bytearray(_CALL.pack(rows, self._program.columns, workers, directions, *spans, *aliases))
            kernel.at_once(_address(call), workers, back, 0, cycles)
            give_back(memory)
