"""Compile the kernels to machine code, once for each machine, precision and kind of arithmetic."""

import inspect
import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types

from qtorch.circuit import fusion
from qtorch.engine import kernels
from qtorch.engine.kernels.contraction import ContractionPlan, run_contraction
from qtorch.engine.kernels.feed import Call
from qtorch.engine.kernels.primitive import KERNEL
from qtorch.engine.kernels.spans import numba_type
from qtorch.engine.kernels.statevector import StatePlan, run_state_vector
from qtorch.engine.numba_internals import c_function, keep_on_disk
from qtorch.files import source_digest

log = logging.getLogger(__name__)
KERNELS: dict[type, Any] = {StatePlan: run_state_vector, ContractionPlan: run_contraction}
SOURCES = kernels, fusion
"""The code that the kernels are built from. A change to any of it makes them compile again."""


def announce_compiling() -> None:
    """Explain the wait that follows."""
    log.warning("qtorch is compiling a kernel for this machine. This takes a few seconds, once.")


def cached_jit(function: Callable[..., Any], sources: Sequence[Path] = (), **options: Any) -> Any:
    """`numba.njit` with a cache on disk that heals itself.

    The cache follows the function's own file and the engine's kernels. ``sources`` names any other file with
    code that the function calls.
    """
    dispatcher = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:
        keep_on_disk(dispatcher, source_digest(*SOURCES, Path(inspect.getfile(function)), *sources))
    return dispatcher


@cache
def compiled_kernel(plan_type: type, bits: int, is_complex: bool) -> Any:
    """The C function ``faults = kernel(plan address, call address, worker, task, group)``."""
    tables = (types.CPointer(numba_type(table, bits, is_complex)) for table in (plan_type, Call))
    signature = types.int64(*tables, types.int64, types.int64, types.int64)
    kernel = c_function(KERNELS[plan_type], signature, **KERNEL)
    keep_on_disk(kernel, source_digest(*SOURCES), announce_compiling)
    kernel.compile()
    return kernel
