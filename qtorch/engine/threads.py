"""Run a compiled kernel on several workers.

Numba's OpenMP layer shares torch's pool of threads, so the two never compete for cores. Workers are numbered,
and their results are added in that order: a run that must stay on one thread gives the same numbers.
"""

import ctypes
import math
import os
import threading
import time
from functools import cache
from typing import Any

import numba
import torch

from qtorch.engine.compiler import cached_jit
from qtorch.engine.crowding import CROWDING
from qtorch.engine.kernels.primitive import call_address

STALL_SECONDS, SLOW_CYCLE_SECONDS = 1e-3, 5e-10

_CFunction = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)
_pool = threading.Lock()
_local = threading.local()

# OpenMP threads do not survive a fork. Holding the lock for good keeps the child on its own thread.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


def _in_parallel(kernel: int, plan: int, call: int, workers: int, task: int, group: int) -> int:
    faults = 0
    for worker in numba.prange(workers):
        faults = max(faults, call_address(kernel, plan, call, worker, task, group))
    return faults


@cache
def _launcher() -> Any:
    threads = torch.get_num_threads()
    launcher = cached_jit(_in_parallel, uses_numpy=False, parallel=True, nogil=True)
    launcher.compile(numba.int64(*[numba.int64] * 6))
    launcher.disable_compile()
    numba.get_num_threads()
    torch.set_num_threads(threads)  # Starting Numba's pool resets the OpenMP thread count that torch reads.
    return launcher


class Contention:
    """Notices a busy machine, where workers often wait a time slice for each other and one is faster."""

    TOLERATED_SHARE, TOLERATED_SECONDS, PAUSE_SECONDS = 0.3, 0.02, 0.5

    def __init__(self) -> None:
        self.serial_until = self._latest = -math.inf
        self._excess = 0.0

    def note(self, lost: float, now: float) -> None:
        """Count a stall. When stalls keep taking a large share of the time, use one thread for a while."""
        forgiven = self.TOLERATED_SHARE * (now - self._latest)
        self._excess, self._latest = (
            max(0.0, self._excess + min(lost, self.TOLERATED_SECONDS) - forgiven),
            now,
        )
        if self._excess > self.TOLERATED_SECONDS:
            self.serial_until = now + self.PAUSE_SECONDS


_contention = Contention()


class Kernel:
    """A compiled kernel, bound to the address of its plan."""

    def __init__(self, compiled: Any, plan: int) -> None:
        self._address, self._function, self._plan = compiled.address, _CFunction(compiled.address), plan

    def in_turn(self, call: int, workers: int, task: int, group: int = 0) -> int:
        """Do a task for each worker, one after the other, and return the faults."""
        faults = 0
        for worker in range(workers):
            faults |= self._function(self._plan, call, worker, task, group)
        return faults

    def at_once(self, call: int, workers: int, task: int, group: int = 0, cycles: float = math.inf) -> int:
        """Do a task for all workers in parallel, unless the pool is in use or the cores are taken."""
        if workers == 1:
            return self._function(self._plan, call, 0, task, group)
        CROWDING.look(time.perf_counter())
        if (start := time.perf_counter()) < _contention.serial_until or not _pool.acquire(False):
            return self.in_turn(call, workers, task, group)
        try:
            launcher = _launcher()
            # With another number of threads than torch has, OpenMP would restart them each time.
            if getattr(_local, "threads", None) != (threads := torch.get_num_threads()):
                numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
                _local.threads, cycles = threads, math.inf
            faults = launcher(self._address, self._plan, call, workers, task, group)
        finally:
            _pool.release()
        end = time.perf_counter()
        if (lost := end - start - cycles * SLOW_CYCLE_SECONDS) > STALL_SECONDS:
            _contention.note(lost, end)
        return faults
