"""Events that are loaded when they are needed, so that a sample may be larger than the memory."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from qtorch.data.raw_event import RawEvent
from qtorch.data.tracking.hit_graph import HitGraph

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Event:
    """How to get one event."""

    graphs: Callable[[], list[HitGraph]]
    """One graph, or one for each sector"""
    raw: Callable[[], RawEvent] | None = None
    """All its hits with their truth, which the graphs' `rows` refer to. Graph files have none."""


class MemoryCache:
    """Keeps the values first asked for, up to `capacity` bytes, and makes the others each time.

    Every epoch visits everything, so evicting the least recent value would gain nothing.
    """

    def __init__(self, capacity: float) -> None:
        self.free_bytes = capacity
        self._values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value kept under `key`, or else what `make` returns: any nesting of arrays and graphs."""
        if key in self._values:
            return self._values[key]
        value = make()
        if (size := _bytes(value)) <= self.free_bytes:
            self.free_bytes -= size
            self._values[key] = value
        return value


def _bytes(value: object) -> int:
    if isinstance(value, HitGraph):
        value = list(vars(value).values())
    return sum(map(_bytes, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 0)
