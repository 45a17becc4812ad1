"""Refuse work that cannot fit in memory before any of it is allocated."""

from pathlib import Path

import psutil


class CircuitTooLargeError(MemoryError, ValueError):
    """A circuit needs more memory than this process can have."""


def memory_limit() -> int:
    """The machine's memory in bytes, or the cap of a container or a batch system if that is less."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    cgroup = Path("/sys/fs/cgroup/memory.max")
    if cgroup.exists() and (text := cgroup.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limit for limit in limits if limit > 0)


def require_memory(size: int, subject: str, limit: int | None = None) -> None:
    """Raise `CircuitTooLargeError` if ``size`` bytes exceed the limit, by default `memory_limit`."""
    if size > 1 << 26 and size > (room := limit or memory_limit()):
        needed = f"{size / 2**30:,.1f} GiB" if size < 1 << 60 else f"2^{size.bit_length() - 1} bytes"
        raise CircuitTooLargeError(
            f"{subject} needs {needed} of memory, and this process can have {room / 2**30:,.1f} GiB. "
            "Use fewer wires, or a circuit shaped like a tree or a chain."
        )
