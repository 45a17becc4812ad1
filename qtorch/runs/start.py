"""start.json: what resuming a run needs to know of the command that began it, beside its config."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qtorch.runs.config import Settings
from qtorch.runs.run_folder import START, read_start, write_json


class Start(NamedTuple):
    """How a run began."""

    choices: dict[str, Any]
    """The option taken in each config group"""
    directory: str
    """Where its relative paths lead from"""
    threads: int | None = None
    """In each process. Sums are rounded differently with another number"""
    tables_found: tuple[str, ...] = ()
    """The tables and figures that the folder held before, which the run must not replace"""

    def write(self, folder: Path) -> None:
        """Save it in a run folder."""
        write_json(folder / START, self._asdict())

    @classmethod
    def read(cls, folder: Path) -> "Start":
        """That of an unfinished run."""
        if (saved := read_start(folder)) is None:
            raise ValueError(f"{folder / START} is damaged.")
        threads = saved["threads"] and max(1, min(saved["threads"], os.cpu_count() or 1))
        return cls(saved["choices"], saved["directory"], threads, tuple(saved.get("tables_found", ())))


class Job(NamedTuple):
    """All that a process needs to take part in a run."""

    folder: Path
    settings: Settings
    start: Start
    overrides: Sequence[str]
    directory: Path
    """Where the user's own modules may lie"""
    objects: Mapping[str, Any]
    """Those given in place of a config group, by its name"""
