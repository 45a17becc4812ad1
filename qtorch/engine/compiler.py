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
from qtorch.engine.blueprint import Blueprint
from qtorch.engine.kernels.contraction import ContractionPlan, run_contraction
from qtorch.engine.kernels.feed import Call
from qtorch.engine.kernels.primitive import KERNEL
from qtorch.engine.kernels.routines import link, signature_of
from qtorch.engine.kernels.spans import numba_type
from qtorch.engine.kernels.statevector import StatePlan, routines_of, run_state_vector
from qtorch.engine.numba_internals import c_function, keep_on_disk
from qtorch.files import source_digest

log = logging.getLogger(__name__)
KERNELS: dict[type, Any] = {StatePlan: run_state_vector, ContractionPlan: run_contraction}
SOURCES = kernels, fusion
"""The code that the kernels are built from. A change to any of it makes them compile again."""


@cache
def announce_compiling() -> None:
    """Explain the wait that follows, once in each process."""
    log.warning(
        "qtorch is compiling kernels for this machine. "
        "This takes up to about 10 seconds, once for each kind of circuit."
    )


def cached_jit(
    function: Callable[..., Any],
    sources: Sequence[Path] = (),
    uses_numpy: bool = True,
    on_miss: Callable[[], None] = lambda: None,
    **options: Any,
) -> Any:
    """`numba.njit` with a cache on disk that heals itself.

    The cache follows the function's own file and the engine's kernels. ``sources`` names any other file with
    code that the function calls. One that takes and makes no arrays loads sooner without ``uses_numpy``.
    ``on_miss`` is called before the function has to be compiled.
    """
    dispatcher = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:
        digest = source_digest(*SOURCES, Path(inspect.getfile(function)), *sources)
        keep_on_disk(dispatcher, digest, on_miss, uses_numpy)
    return dispatcher


def _compile(function: Callable[..., Any], signature: Any) -> Any:
    compiled = c_function(function, signature, **KERNEL)
    keep_on_disk(compiled, source_digest(*SOURCES), announce_compiling)
    compiled.compile()
    return compiled


@cache
def compiled_kernel(plan_type: type, bits: int, is_complex: bool) -> Any:
    """The C function ``faults = kernel(plan address, call address, worker, task, group)``.

    A `StatePlan` can run only after `compile_routines`.
    """
    tables = (types.CPointer(numba_type(table, bits, is_complex)) for table in (plan_type, Call))
    return _compile(KERNELS[plan_type], types.int64(*tables, types.int64, types.int64, types.int64))


@cache
def compiled_routine(function: Callable[..., Any], bits: int, is_complex: bool) -> Any:
    """A routine's C function, which kernels can call from now on."""
    compiled = _compile(function, signature_of(function, bits, is_complex))
    link(function, bits, is_complex, compiled.address)
    return compiled


def compile_routines(blueprint: Blueprint, bits: int) -> None:
    """Compile the routines that a state vector's plan calls, and no others."""
    for function in routines_of(blueprint.forward, has_operator=blueprint.operator > 0):
        compiled_routine(function, bits, blueprint.is_complex)
