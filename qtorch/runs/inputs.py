"""The files that a run reads: where they are, and whether they are still the same when it resumes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtorch.files import GIVEN_DATA
from qtorch.runs.config import Settings, subject

_MAX_HASHED_BYTES = 2**30  # A run may read less of a larger file than hashing it would.


def located(settings: Settings, keys: Sequence[str], directory: Path, folder: Path) -> Settings:
    """`settings` with the data's paths, under `keys`, leading from the `directory` where the run began.

    Data that was given in memory lies in the run's `folder`.
    """

    def locate(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(locate, value))
        if value is None or isinstance(value, bool | dict):
            return value
        path = Path(str(value)).expanduser()
        if str(value).rpartition(".")[0] == GIVEN_DATA:
            return str(folder / path)
        has_moved = not directory.is_dir() or (path.exists() and not (directory / path).exists())
        return value if has_moved or directory == Path.cwd() else str(directory / path)

    group = subject(settings)
    found = {key: locate(value) for key, value in settings[group].items() if key in keys}
    return settings | {group: settings[group] | found}


def digests(settings: Settings, keys: Sequence[str], further: Sequence[Path]) -> dict[str, str]:
    """Texts that change with the content of the files under the data's `keys`, and of any `further` ones."""
    found, seen = {}, set()
    for key in keys:
        value = settings[subject(settings)].get(key)
        paths = [Path(str(name)).expanduser() for name in (value if isinstance(value, list) else [value])]
        if value is not None and (files := list(filter(Path.is_file, paths))):
            found[key] = " ".join(map(_digest, files))
            seen |= {file.resolve() for file in files}
    if others := [file for file in further if file.resolve() not in seen]:
        found["further"] = " ".join(map(_digest, others))
    return found


def _digest(path: Path) -> str:
    if (size := path.stat().st_size) > _MAX_HASHED_BYTES:
        return f"{size} bytes"
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
