"""Starting the processes of a run on this machine, with torch's launcher.

Lightning would start them by repeating the command line, which a sweep or a Python caller does not have.
"""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

import cloudpickle
from torch.multiprocessing import ProcessExitedException, start_processes

from qtorch.training.placement import Placement, environment

_GRACE_SECONDS = 1
_MISTAKES = (ValueError, OSError, FloatingPointError)


def spawn(work: Callable[[Placement, Path], object], processes: int) -> None:
    """Call `work` in each of several new processes, with its place and a file through which they connect.

    If one fails, all are stopped and its error is raised here. None outlives this process.
    """
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    log_level = logging.getLogger("qtorch").getEffectiveLevel()
    with tempfile.TemporaryDirectory(prefix="qtorch-") as name:
        folder = Path(name)
        (folder / "work").write_bytes(cloudpickle.dumps(work))
        with _fresh_interpreters():
            arguments = (processes, folder, log_level, gc.get_threshold())
            context = start_processes(_work, arguments, processes, join=False)
        try:
            while not context.join(grace_period=_GRACE_SECONDS):
                pass
        except ProcessExitedException as stop:
            if (error := folder / f"error{stop.error_index}").exists():
                raise pickle.loads(error.read_bytes()) from None
            raise ChildProcessError(f"Process {stop.error_index} of this run has stopped.") from stop
        finally:
            for process in context.processes:
                process.kill()
                process.join()


@contextmanager
def _fresh_interpreters() -> Iterator[None]:
    """New processes neither run the caller's script again, nor inherit the start method of joblib's jobs."""
    script, method = sys.modules["__main__"], multiprocessing.get_start_method(allow_none=True)
    sys.modules["__main__"] = ModuleType("__main__")
    multiprocessing.set_start_method("spawn", force=True)
    try:
        with environment(PYTHONSAFEPATH="1"):  # The working folder may hold files named like libraries.
            yield
    finally:
        sys.modules["__main__"] = script
        multiprocessing.set_start_method(method, force=True)


def _work(rank: int, processes: int, folder: Path, log_level: int, gc_thresholds: Sequence[int]) -> None:
    gc.set_threshold(*gc_thresholds)  # The command raises them, which shortens the imports.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops us.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.basicConfig(level=log_level, format="%(message)s", stream=sys.stdout)
    try:
        work = pickle.loads((folder / "work").read_bytes())
        work(Placement(rank, processes, processes, rank), folder / "store")
    except _MISTAKES as error:
        with suppress(OSError):  # The disk may be full.
            (folder / f"error{rank}").write_bytes(cloudpickle.dumps(error))
        sys.stdout.flush()
        os._exit(1)  # At once, or the others could fail first for having lost this process.


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
