"""The record of submitted jobs, one small file for each, which lets a rerun find them."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from platformdirs import user_state_path

from qtorch.files import atomic_write


class Entry(NamedTuple):
    """A job. It is written first with only its ``tag``, in case the reply that carries its id never comes."""

    tag: str
    device: str
    executions: int
    submitted: str
    job_id: str | None = None
    instance: str | None = None
    """The digest of the instance that holds it"""
    allowed_seconds: int | None = None
    max_seconds: float | None = None
    """The process's limit when it was submitted"""

    @staticmethod
    def new(device: str, executions: int) -> "Entry":
        """An entry for a job that is about to be submitted."""
        return Entry(
            f"qtorch-{uuid4().hex}", device, executions, datetime.now(UTC).isoformat(timespec="seconds")
        )


def folder() -> Path:
    """Where entries are kept. It is no argument of the backend, so a checkpoint's author cannot choose it."""
    return Path(os.environ.get("QTORCH_IBM_JOBS") or user_state_path("qtorch") / "ibm_jobs").expanduser()


def read(key: str) -> Entry | None:
    """The entry last written under ``key``, if any."""
    path = folder() / f"{key}.json"
    try:
        return Entry(**json.loads(path.read_text(encoding="utf-8")))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise ValueError(f"The job record {path} is damaged. Delete it to submit that job again.") from error


def how_to_forget(key: str) -> str:
    """The sentence that ends a message on a job whose result is out of reach."""
    return f"To pay for it again, delete {folder() / f'{key}.json'}."


def write(key: str, entry: Entry) -> None:
    """Replace the entry in one step, and only once it is on the disk."""
    folder().mkdir(parents=True, exist_ok=True)
    with atomic_write(folder() / f"{key}.json") as temporary:
        temporary.write_text(json.dumps(entry._asdict()), encoding="utf-8")
