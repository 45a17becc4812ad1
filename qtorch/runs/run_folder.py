"""Writing results so that none is lost, overwritten or left half-written."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from qtorch.files import DISK_FULL, atomic_write

CONFIG = "config.yaml"
CHECKPOINT = "model.ckpt"
METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
REPORT = "report.html"
FACTS = "run.json"
CIRCUITS = "circuits.txt"
FIGURES = "figures"
RESULTS = (CHECKPOINT, METRICS, PREDICTIONS, REPORT, FACTS, CIRCUITS)

# These exist only until a run has finished.
START = "start.json"
PROGRESS = "progress.ckpt"
GIVEN_OBJECTS = ".given-objects.pkl"
_GIVEN = ".given-*"
_LOCK = ".lock"

_TEMPORARY = ".*." + "[0-9a-f]" * 32
_LOGS = ("metrics.csv", "hparams.yaml", "events.out.tfevents.*")


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Reserve `folder` for a new run. One that fails with nothing worth resuming frees it again."""
    _require_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        _require_free(folder)
        try:
            yield
        except Exception as error:
            if not _is_worth_resuming(folder, error):
                clear_logs(folder / "logs")
                _remove(folder, PROGRESS, CONFIG, _GIVEN, START)
            raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise FileExistsError(f"{folder} already holds a run, which another process is training.") from None
    with held:
        try:
            yield
        finally:
            _remove(folder, _LOCK)


def is_finished(folder: Path) -> bool:
    """Whether the run in `folder` has nothing left to do."""
    return (folder / (REPORT if (folder / START).exists() else METRICS)).exists()


def finish(folder: Path) -> None:
    """Remove what only an unfinished run needs, and the half-written files of one that was killed."""
    _remove(folder, _TEMPORARY, f"{FIGURES}/{_TEMPORARY}", PROGRESS, _GIVEN, START)


def clear_logs(logs: Path) -> None:
    """Remove what our loggers write to the folder `logs`, and the folder if that empties it."""
    _remove(logs, *_LOGS)
    remove_if_empty(logs)


def remove_if_empty(folder: Path) -> None:
    """Remove `folder`, unless it holds anything."""
    with suppress(OSError):
        folder.rmdir()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Write JSON atomically. NaN is refused."""
    write_text(path, json.dumps(values, indent=2, allow_nan=False) + "\n")


def read_start(folder: Path) -> dict[str, Any] | None:
    """The content of the folder's start.json, or None if it is damaged or not ours."""
    try:
        saved = json.loads((folder / START).read_bytes())
    except (ValueError, RecursionError):
        return None
    match saved:
        case {"choices": dict(), "directory": str(), "threads": None | int()}:
            return saved if isinstance(saved.get("tables_found", []), list) else None
    return None


def receipts_folder() -> Path:
    """Where the user's cache records the files that `qtorch predict` has written."""
    import pooch

    return Path(pooch.os_cache("qtorch")) / "outputs"


def would_replace(path: Path) -> FileExistsError:
    """The refusal to write over a file of the user's."""
    return FileExistsError(f"The run would replace {path}. Choose another folder, or move the file.")


def replaceable_files(folder: Path) -> tuple[str, ...]:
    """The files in `folder` that a task's tables or figures could be named like."""
    found = [*folder.glob("*.csv"), *folder.glob(f"{FIGURES}/*.pdf")]
    return tuple(path.relative_to(folder).as_posix() for path in found)


def has_results(folder: Path) -> bool:
    """Whether a run has written any of its results to `folder`."""
    return any((folder / name).exists() for name in RESULTS)


def _require_free(folder: Path) -> None:
    if has_results(folder) or (folder / CONFIG).exists() or (folder / PROGRESS).exists():
        unfinished = (folder / START).exists()
        choice = f"Continue it with resume={folder}, choose" if unfinished else "Choose"
        raise FileExistsError(f"{folder} already holds a run. {choice} another folder, or delete it.")
    # A run that was killed before it saved its config leaves only its start.json, and is started afresh.
    if (folder / START).exists() and read_start(folder) is None:
        raise would_replace(folder / START)
    for pattern in _LOGS:
        if other := next(folder.glob(f"logs/{pattern}"), None):
            raise would_replace(other)


def _is_worth_resuming(folder: Path, error: Exception) -> bool:
    if has_results(folder):
        return True
    if isinstance(error, FloatingPointError):  # It would diverge again.
        return False
    is_accident = isinstance(error, ChildProcessError) or getattr(error, "errno", None) in DISK_FULL
    return (folder / (CONFIG if is_accident else PROGRESS)).exists()


def _remove(folder: Path, *patterns: str) -> None:
    for pattern in patterns:
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
