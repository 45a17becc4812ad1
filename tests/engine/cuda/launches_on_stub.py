"""Compile the kernels to an H100's machine code, and launch them through the bindings on a stub driver."""

import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from cuda.bindings import driver

from qtorch.engine.cuda import compiler
from qtorch.engine.cuda.compiler import ContractionPlan, GpuStatePlan, Variant
from qtorch.engine.cuda.driver import checked, load_kernel
from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.simulator import CudaSimulator
from qtorch.engine.cuda.support import UnusableGpuError
from qtorch.engine.executor import simulator_type

STREAM, CONTEXTS, SECOND = 0x5EA, (0x100, 0x101), torch.device("cuda:1")
CONTRACTION = Variant(ContractionPlan, 64, False)
stub = ctypes.CDLL("libcuda.so.1")
torch.cuda.get_device_name = lambda _: "card"
torch.cuda.get_device_capability = lambda _: (9, 0)
torch.cuda.current_stream = lambda _: mock.Mock(cuda_stream=STREAM)
compiler.announce_compiling = mock.Mock()
compile_ptx = compiler.cuda.compile_ptx


def compile_and_check_arguments(function, signature, **options):
    """The stub cannot tell what a kernel expects, so this reads it from the assembly."""
    assembly, result = compile_ptx(function, signature, **options)
    declared = assembly.partition(".entry ")[2].partition(")")[0]
    assert re.findall(r"\.param \.[a-z](\d+)", declared) == ["64"] * len(signature.args)
    return assembly, result


compiler.cuda.compile_ptx = compile_and_check_arguments


def launch_compiles(variant):
    """Launch on the second card as a new process would, and say whether the kernel had to be compiled."""
    load_kernel.cache_clear()
    compiler.announce_compiling.reset_mock()
    before, arguments = int(checked(driver.cuCtxGetCurrent())), (1 << 40, 1 << 41, 5, 0, 9, 0, 3)
    arguments = arguments[: variant.arguments]
    ctypes.c_int.in_dll(stub, "arguments").value = len(arguments)
    load_kernel(variant, SECOND).launch(mock.Mock(), 7, 4096, [arguments])
    seen = (ctypes.c_int64 * (5 + len(arguments))).in_dll(stub, "launch")
    assert list(seen) == [CONTEXTS[1], 7, warps.THREADS, 4096, STREAM, *arguments]
    assert int(checked(driver.cuCtxGetCurrent())) == before
    return compiler.announce_compiling.called


def first_use():
    simulator_type(SECOND)
    load_kernel(CONTRACTION._replace(bits=32), SECOND)


def refused(cause):
    simulator_type.cache_clear()
    load_kernel.cache_clear()
    with pytest.raises(UnusableGpuError, match=f"cannot run on cuda:1. .*{cause}"):
        first_use()


checked(driver.cuInit(0))
checked(driver.cuCtxSetCurrent(CONTEXTS[0]))
assert simulator_type(SECOND) is CudaSimulator
for variant in (Variant(GpuStatePlan, 32, True), CONTRACTION):
    assert launch_compiles(variant)
    assert not launch_compiles(variant)

with ThreadPoolExecutor(1) as new_thread:
    assert not new_thread.submit(launch_compiles, CONTRACTION).result()

(file,) = Path(os.environ["NUMBA_CACHE_DIR"]).glob("*/run_contraction*")
file.write_bytes(file.read_bytes()[:-100])
assert launch_compiles(CONTRACTION)
with mock.patch.object(compiler, "BLOCKS_PER_PROCESSOR", 2):
    assert launch_compiles(CONTRACTION)
assert not launch_compiles(CONTRACTION)

with mock.patch.object(torch.cuda, "get_device_capability", return_value=(3, 5)):
    refused("compute capability 3.5")
with mock.patch.object(compiler.cuda, "compile_ptx", side_effect=OSError("libnvvm.so is missing\nand more")):
    refused("OSError: libnvvm.so is missing. Check")
with pytest.MonkeyPatch.context() as patch:
    patch.delattr(np, "row_stack")
    refused("NumPy older than 2.5")
ctypes.c_int.in_dll(stub, "version").value = 11080
refused("The driver supports CUDA 11")
assert int(checked(driver.cuCtxGetCurrent())) == CONTEXTS[0]
