"""Keeping arrays that took long to compute."""

import hashlib
import logging
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from qtorch.files import atomic_write

log = logging.getLogger(__name__)

WORTH_KEEPING_SECONDS = 2.0

Arrays = dict[str, Any]


def cached(name: str, key: bytes, compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` returns, from the user's cache if it was kept there under this `name` and `key`."""
    path = Path(pooch.os_cache("qtorch")) / "computed" / f"{name}_{hashlib.sha256(key).hexdigest()[:24]}.npz"
    if arrays := read_arrays(path):
        log.info("Read %s", path)
        return arrays
    start = time.perf_counter()
    arrays = compute()
    if time.perf_counter() - start >= WORTH_KEEPING_SECONDS:
        try:
            save_arrays(path, arrays)
            log.info("Kept for the next run in %s", path)
        except OSError as error:
            log.warning("Could not keep the computed data for the next run: %s", error)
    return arrays


def read_arrays(path: Path) -> Arrays:
    """What `save_arrays` kept at `path`. A missing or damaged file gives nothing."""
    try:
        with path.open("rb") as stream:
            return dict(np.lib.npyio.NpzFile(stream))
    except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile):
        return {}


def save_arrays(path: Path, arrays: Arrays) -> None:
    """Write an .npz file that appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        np.savez(stream, **arrays)
