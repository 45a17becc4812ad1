"""The record of submitted jobs, one small file for each, which lets a rerun find them."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from platformdirs import user_state_path


class Entry(NamedTuple):
    """A job. It is written first with only its ``tag``, in case the reply that carries its id never comes."""

    tag: str
    device: str
    executions: int
    submitted: str
    job_id: str | None = None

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


def write(key: str, entry: Entry) -> None:
    """Replace the entry in one step, and only once it is on the disk."""
    folder().mkdir(parents=True, exist_ok=True)
    temporary = folder() / f"{entry.tag}.tmp"
    with temporary.open("w", encoding="utf-8") as stream:
        json.dump(entry._asdict(), stream)
        stream.flush()
        os.fsync(stream.fileno())
    temporary.replace(folder() / f"{key}.json")
