"""Run the CUDA kernels in numba-cuda's simulator, on CPU tensors.

The simulator runs a kernel's Python source, one OS thread for each CUDA thread. The kernels' primitives emit
LLVM, so this module says what each means in Python. Tables are read back from the bytes that a card gets.
"""

import ctypes
import struct
import sys
import threading
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Annotated, get_args, get_origin, get_type_hints

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernel import _get_kernel_context

from qtorch.engine import executor
from qtorch.engine.cuda import compiler, driver, simulator
from qtorch.engine.cuda.kernels import memory, views, warps
from qtorch.engine.cuda.kernels.feed import Call
from qtorch.engine.kernels.spans import Amplitude, Real, Scalar, layout

_atomic = threading.Lock()


class View:
    def __init__(self, interleaving):
        self.interleaving = interleaving

    def __getitem__(self, index):
        return (
            views.view_from(self, index.start)
            if isinstance(index, slice)
            else views.memory_at(self, index)[0]
        )

    def __setitem__(self, index, value):
        views.memory_at(self, index)[0] = value


class Device:
    """The simulator's `cuda`, with the warp shuffle that it lacks."""

    def __getattr__(self, name):
        return getattr(_get_kernel_context(), name)

    def shfl_xor_sync(self, mask, value, distance):
        thread = threading.current_thread()
        warp, lane = divmod(thread.thread_id, warps.WARP)
        meeting, lanes = vars(thread._manager).setdefault(
            warp, (threading.Barrier(warps.WARP, timeout=60), {})
        )
        lanes[lane] = value
        meeting.wait()
        other = lanes[lane ^ distance]
        meeting.wait()
        return other


def add_atomically(sums, value):
    with _atomic:
        sums[0] += value


def read_four_words(words, index):
    assert words[index:].ctypes.data % 16 == 0
    return tuple(words[index : index + 4].tolist())


def compose(like, re, im):
    return type(like)(complex(re, im) if np.iscomplexobj(like) else re)


PRIMITIVES = {
    "real": lambda pack: pack.real,
    "imag": lambda pack: pack.imag,
    "conj": lambda pack: pack.conjugate(),
    "times_i": lambda pack: compose(pack, -pack.imag, pack.real),
    "compose": compose,
    "filled": lambda like, value: type(like)(value),
    "has_imaginary": np.iscomplexobj,
    "lane_count": lambda _: 1,
    "number": lambda pack: pack,
    "all_below": lambda pack, limit: bool(abs(pack) < limit),
    "clip_to_unit": lambda pack: pack.clip(0, 1),
    "inverse_root": lambda pack: 1 / np.sqrt(pack),
    "cos_sin": lambda angle: (np.cos(angle), np.sin(angle)),
    "parity": lambda bits: int(bits).bit_count() & 1,
    "trailing_zeros": lambda bits: int(bits & -bits).bit_length() - 1,
    "recast": lambda array, like: array.view(like.dtype),
    "int32": int,
    "computed_once": lambda value: value,
    "item_bytes": lambda span: span.itemsize,
    "from_byte": lambda span, offset: span[offset // span.itemsize :],
    "read_four_words": read_four_words,
    "as_view": View,
    "interleaving_of": lambda view: view.interleaving,
    "add_atomically": add_atomically,
    "add_to": views.add_to_view,
}


def read_span(item, address, length, dtypes):
    """The array, or the list of tables, at an address."""
    if item in dtypes:
        size = length * np.dtype(dtypes[item]).itemsize
        return np.frombuffer((ctypes.c_char * size).from_address(address), dtypes[item])
    row = struct.Struct(layout(item))
    rows = row.iter_unpack(ctypes.string_at(address, length * row.size))
    return [read_table(item, iter(words), dtypes) for words in rows]


def read_table(annotation, words, dtypes):
    if annotation in (int, float):
        return next(words)
    if get_origin(annotation) in (Sequence, Annotated):
        return read_span(get_args(annotation)[-1], next(words), next(words), dtypes)
    fields = get_type_hints(annotation, include_extras=True).values()
    return annotation(*(read_table(field, words, dtypes) for field in fields))


def simulate(patch, card, launches):
    """Send CPU tensors to the CUDA kernels, on this `card`. Each launch adds its `Call` to a list."""

    def launch(variant, tables, blocks, chip_bytes, arguments):
        plan_type, bits, is_complex = variant
        real = np.dtype(f"float{bits}")
        dtypes = {
            int: np.int64,
            np.int16: np.int16,
            np.int32: np.int32,
            Scalar: real,
            Real: real,
            Amplitude: f"complex{2 * bits}" if is_complex else real,
        }
        kernel = cuda.jit(compiler.KERNELS[plan_type])[blocks, warps.THREADS, 0, -(-chip_bytes // 16) * 16]

        # Its scheduler polls without yielding, so each barrier would wait for Python to switch threads.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(2e-5)
        try:
            for plan, call, *integers in arguments:
                calls = read_span(Call, call, 1, dtypes)
                launches.append(calls[0])
                kernel(read_span(plan_type, plan, 1, dtypes), calls, *integers)
        finally:
            sys.setswitchinterval(interval)

    for name, module in list(sys.modules.items()):
        if name.startswith("qtorch.engine") and ".kernels." in name:
            for primitive in PRIMITIVES.keys() & vars(module).keys():
                patch.setattr(module, primitive, PRIMITIVES[primitive])
    patch.setattr(warps, "cuda", Device())
    patch.setattr(memory, "cuda", Device())
    patch.setattr(driver, "load_kernel", lambda variant, _: SimpleNamespace(launch=partial(launch, variant)))
    patch.setattr(simulator, "card_of", lambda _: card)
    patch.setattr(executor, "simulator_type", lambda _: simulator.CudaSimulator)
