"""Compile the CUDA kernels to machine code, once for each kind of card, precision and kind of arithmetic."""

import inspect
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda, types

from qtorch.engine.cache import CodeFile
from qtorch.engine.compiler import SOURCES, announce_compiling
from qtorch.engine.cuda import kernels
from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.kernels.contraction import ContractionPlan, run_contraction
from qtorch.engine.cuda.kernels.feed import Call
from qtorch.engine.cuda.kernels.statevector import GpuStatePlan, run_state_vector
from qtorch.engine.kernels.spans import numba_type
from qtorch.engine.numba_internals import cache_folder
from qtorch.files import source_digest

KERNELS: dict[type, Any] = {GpuStatePlan: run_state_vector, ContractionPlan: run_contraction}
BLOCKS_PER_PROCESSOR = 6
"""The compiler limits a thread's registers so that this many blocks run side by side."""


class Variant(NamedTuple):
    """A kernel, named by the type of its plan, with the width of its floats and its kind of arithmetic."""

    plan_type: type
    bits: int
    is_complex: bool

    @property
    def arguments(self) -> int:
        """The number of the kernel's arguments: its plan's address, its call's, and 64-bit integers."""
        return len(inspect.signature(KERNELS[self.plan_type]).parameters)


class MachineCode(NamedTuple):
    """A kernel's name in a cubin, and that cubin."""

    name: bytes
    cubin: bytes


def machine_code(variant: Variant, capability: tuple[int, int]) -> MachineCode:
    """The kernel for a kind of card. Compiling it needs a current context, and reading the cache does not."""
    function, bounds = KERNELS[variant.plan_type], (warps.THREADS, BLOCKS_PER_PROCESSOR)
    key = source_digest(*SOURCES, kernels, Path(__file__)), variant, capability, bounds, _compiler_versions()
    file = CodeFile(cache_folder(function), f"{function.__name__}_sm{capability[0]}{capability[1]}", key)
    if (code := file.read()) is None:
        announce_compiling()
        code = b"\0".join(_compile(variant, capability, bounds))
        file.write(code)
    return MachineCode(*code.split(b"\0", 1))


def _compile(variant: Variant, capability: tuple[int, int], bounds: tuple[int, int]) -> MachineCode:
    plan_type, bits, is_complex = variant
    tables = (types.CPointer(numba_type(table, bits, is_complex, lanes=1)) for table in (plan_type, Call))
    signature = types.void(*tables, *[types.int64] * (variant.arguments - 2))
    assembly, _ = cuda.compile_ptx(KERNELS[plan_type], signature, cc=capability, launch_bounds=bounds)
    (name,) = re.findall(r"\.entry (\S+)\(", assembly)
    options = LinkerOptions(arch=f"sm_{capability[0]}{capability[1]}")
    linked = Linker(ObjectCode.from_ptx(assembly.encode()), options=options).link("cubin")
    return MachineCode(name.encode(), bytes(linked.code))


@cache
def _compiler_versions() -> list[str]:
    """The bindings' version is CUDA's, and code from a newer CUDA may not load on an older driver."""
    return [version(name) for name in ("numba", "numba-cuda", "cuda-bindings")]
