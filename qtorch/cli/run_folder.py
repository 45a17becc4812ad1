"""Writing results so that none is lost, overwritten or left half-written."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CONFIG = "config.yaml"
CHECKPOINT = "model.ckpt"
METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
REPORT = "report.html"
RESULTS = (CHECKPOINT, METRICS, PREDICTIONS, REPORT)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Reserve `folder` for one run. A run that fails before it has any result frees the folder again."""
    taken = FileExistsError(f"{folder} already holds a run. Choose another hydra.run.dir, or delete it.")
    if _has_results(folder):
        raise taken
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # Exclusive creation, so that only one of two simultaneous runs gets the folder.
        (folder / CONFIG).touch(exist_ok=False)
    except FileExistsError:
        raise taken from None
    try:
        yield
    finally:
        if not _has_results(folder):
            (folder / CONFIG).unlink()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` once it has been written whole."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def belongs_to_run(path: Path) -> bool:
    """Whether `path` is one of the files of an existing run folder."""
    return path.name in (CONFIG, *RESULTS) and path.exists() and path.with_name(CHECKPOINT).exists()


def _has_results(folder: Path) -> bool:
    return any((folder / name).exists() for name in RESULTS)
