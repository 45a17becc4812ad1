"""Load a kernel on a card and launch it, through NVIDIA's driver.

numba-cuda only compiles here. Its own launches hash the kernel's whole signature each time, and its way of
switching cards can leave a thread without a context.
"""

import ctypes
import struct
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from cuda.bindings import driver

from qtorch.engine.cuda.compiler import Variant, machine_code
from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.support import explaining_failure

MAX_ARGUMENTS = 8


def checked(result: tuple) -> Any:
    """The value that a call of the driver returned after its status, which must be success."""
    if result[0]:
        raise RuntimeError(f"NVIDIA's driver reported {result[0].name}.")
    return result[-1]


class _Arguments(threading.local):
    """Each thread's room for a kernel's arguments, and the pointers to them that the driver reads."""

    def __init__(self) -> None:
        words = (ctypes.c_int64 * MAX_ARGUMENTS)()
        first = ctypes.addressof(words)
        self._pointers = (ctypes.c_void_p * MAX_ARGUMENTS)(*range(first, first + 8 * MAX_ARGUMENTS, 8))
        self.room = words, ctypes.addressof(self._pointers)


_arguments = _Arguments()
_stream = cache(driver.CUstream)


class Kernel:
    """A kernel on one card, in the context that torch uses there. The caller's own context stays current."""

    def __init__(self, variant: Variant, device: torch.device) -> None:
        self._device, self._pack = device, struct.Struct(f"{variant.arguments}q").pack_into
        checked(driver.cuInit(0))
        self._context = checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(device.index))))
        checked(driver.cuCtxPushCurrent(self._context))
        try:
            name, cubin = machine_code(variant, torch.cuda.get_device_capability(device))
            module = checked(driver.cuModuleLoadData(cubin))
            self._function = checked(driver.cuModuleGetFunction(module, name))
        finally:
            checked(driver.cuCtxPopCurrent())

    def launch(self, tables: torch.Tensor, blocks: int, chip_bytes: int, launches: Iterable[tuple]) -> None:
        """Queue the kernel on torch's current stream, once for each tuple of arguments in ``launches``."""
        current = torch.cuda.current_stream(self._device)
        tables.record_stream(current)  # Or another stream could reuse their memory once the layer is gone.
        stream, (words, pointers) = _stream(current.cuda_stream), _arguments.room
        shape = blocks, 1, 1, warps.THREADS, 1, 1
        checked(driver.cuCtxPushCurrent(self._context))
        try:
            for arguments in launches:
                self._pack(words, 0, *arguments)
                checked(driver.cuLaunchKernel(self._function, *shape, chip_bytes, stream, pointers, 0))
        finally:
            driver.cuCtxPopCurrent()


@cache
def load_kernel(variant: Variant, device: torch.device) -> Kernel:
    """The kernel on a card. It is compiled first, unless the cache holds it."""
    with explaining_failure(device):
        return Kernel(variant, device)
