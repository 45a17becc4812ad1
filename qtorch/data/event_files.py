"""Reading events from TrackML's files: NAME-hits.csv, NAME-truth.csv and NAME-particles.csv."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from qtorch.data.raw_event import EventTables, RawEvent, to_event
from qtorch.data.readers.formats import read_table

GENERATED_MARK = "GENERATED.txt"
"""A folder with this file holds events of the built-in simulation."""

_FILE_NAME = re.compile(r"(?!\.)(.*?)[-_]?(hits|truth|particles)\.csv(\.gz)?", re.IGNORECASE)
_COLUMNS = {
    "hits": ("hit_id", "x", "y", "z", "volume_id", "layer_id"),
    "truth": ("hit_id", "particle_id", "weight"),
    "particles": ("particle_id", "px", "py", "pz"),
}


class EventFiles(NamedTuple):
    """The files of one event."""

    name: str
    hits: Path
    truth: Path | None = None
    particles: Path | None = None

    @property
    def event_id(self) -> int:
        """The last number in the name, or 0."""
        return int(["0", *re.findall(r"\d+", self.name)][-1])

    def with_truth(self) -> list[Path]:
        """All three files. Raises if one is missing."""
        if self.truth is None or self.particles is None:
            missing = "truth" if self.truth is None else "particles"
            raise FileNotFoundError(
                f"{self.hits} has no {missing} file ({self.name}-{missing}.csv) beside it, which training "
                "and testing need. qtorch predict finds tracks from the hits alone."
            )
        return [self.hits, self.truth, self.particles]


def find_events(path: str | Path) -> list[EventFiles]:
    """The raw events in a folder, in name order, or the one that a file or its stem (event000001000) names.

    It is empty if there are none, or if the folder holds hit graphs, which then take precedence.
    """
    path = Path(path).expanduser()
    match = _FILE_NAME.fullmatch(path.name)
    if path.is_dir():
        return [] if any(path.glob("[!.]*.[nN][pP][zZ]")) else _events_in(path)
    if path.is_file() and match and match[2].lower() == "hits":
        return _events_in(path.parent, match[1], hits=path)
    if path.is_file() and not match and ".csv" in path.name.lower():
        raise ValueError(f"{path} is not named like a TrackML file, such as event000001000-hits.csv.")
    return _events_in(path.parent, match[1] if match and path.is_file() else path.name)


def _events_in(folder: Path, only: str | None = None, **given: Path) -> list[EventFiles]:
    events: dict[str, dict[str, Path]] = {}
    for file in sorted(folder.glob("*")):  # A plain file comes before its gzipped copy, and is preferred.
        if (match := _FILE_NAME.fullmatch(file.name)) and only in (None, match[1]):
            events.setdefault(match[1], {}).setdefault(match[2].lower(), file)
    names = sorted(name for name, files in events.items() if "hits" in files)
    for name, files in events.items():
        # A file such as event1-pixeltruth.csv belongs to event1, and is no event of its own.
        if "hits" not in files and not name.startswith(tuple(each + mark for each in names for mark in "-_")):
            raise FileNotFoundError(f"{min(files.values())} has no hits file beside it.")
    return [EventFiles(name, **events[name] | given) for name in names]


def read_event(files: EventFiles, truth: bool = False) -> RawEvent:
    """The event. Unless `truth` is set, only its hits file is opened."""
    paths = files.with_truth() if truth else [files.hits]
    tables = EventTables(*map(_read_table, paths, _COLUMNS.values()))
    try:
        return to_event(files.name, tables)
    except ValueError as error:
        raise ValueError(f"Cannot use the event of {files.hits}: {error}") from error


def _read_table(path: Path, names: tuple[str, ...]) -> pd.DataFrame:
    table = read_table(path, names)
    return pd.DataFrame(
        {name: table.integers(name) if name.endswith("_id") else table.numbers(name) for name in names}
    )
