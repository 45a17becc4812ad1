"""Jobs on IBM's service: finding those already paid for, submitting the rest, and waiting."""

import atexit
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from qiskit_ibm_runtime import Batch, RuntimeJobNotFound, Session

from qtorch.backends.ibm import journal, primitives
from qtorch.backends.ibm.account import redacted, reporting, service
from qtorch.backends.ibm.errors import ServiceError
from qtorch.backends.ibm.options import Options
from qtorch.backends.ibm.primitives import Pub

log = logging.getLogger(__name__)

_RERUN = "Run the same command again to collect the submitted jobs without paying twice."
_WITHOUT_RESULT = {"ERROR": "failed", "CANCELLED": "was cancelled"}
_sessions: dict[str, Session] = {}


def recorded_job(key: str) -> Any | None:
    """The job submitted earlier under ``key``, if it has a result or may yet get one."""
    if (entry := journal.read(key)) is None:
        return None
    client = service()
    with reporting(f"Could not look up job {entry.job_id or entry.tag}", _RERUN):
        try:
            jobs = [client.job(entry.job_id)] if entry.job_id else client.jobs(job_tags=[entry.tag])
        except RuntimeJobNotFound:
            jobs = []
        status = jobs[0].status() if jobs else None
    if status is None or status in _WITHOUT_RESULT:
        fate = _WITHOUT_RESULT.get(status or "", "is unknown to this account")
        log.warning(
            "The earlier job %s %s, so it has to be submitted again.", entry.job_id or entry.tag, fate
        )
        return None
    log.warning("Collecting job %s, submitted to %s at %s.", jobs[0].job_id(), entry.device, entry.submitted)
    return jobs[0]


@contextmanager
def execution_mode(device: Any, options: Options) -> Iterator[Any]:
    """What the primitives take as ``mode``. A batch holds one pass; a session stays open for the next."""
    if options.mode == "job":
        yield device
    elif options.mode == "session":
        if device.name not in _sessions:
            with reporting("Could not open a session", "The free plan allows only mode=job and mode=batch."):
                _sessions[device.name] = Session(device, max_time=options.session_seconds)
        yield _sessions[device.name]
    else:
        with reporting("Could not open a batch"):
            batch = Batch(device)
        try:
            yield batch
        finally:
            _close(batch)


def submit(key: str, entry: journal.Entry, pubs: Sequence[Pub], mode: Any, options: Options) -> Any:
    """Start a job, and record it under ``key``."""
    journal.write(key, entry)
    with reporting(f"Could not submit a job to {entry.device}", _RERUN):
        job = primitives.submit(pubs, mode, options, environment={"job_tags": ["qtorch", entry.tag]})
    journal.write(key, entry._replace(job_id=job.job_id()))
    log.warning("Submitted job %s to %s.", job.job_id(), entry.device)
    return job


def results(jobs: Mapping[str, Any]) -> dict[str, Any]:
    """Wait for every job, and return its result under the same key."""
    try:
        return {key: _result(job) for key, job in jobs.items()}
    except KeyboardInterrupt:
        log.warning(
            "These jobs were not cancelled: %s. %s", ", ".join(j.job_id() for j in jobs.values()), _RERUN
        )
        raise


@atexit.register
def close_sessions() -> None:
    """Stop the clock on every open session. Jobs that were already submitted still run."""
    while _sessions:
        _close(_sessions.popitem()[1])


def _result(job: Any) -> Any:
    with reporting(f"Could not get the result of job {job.job_id()}", _RERUN):
        job.wait_for_final_state()
        if (status := job.status()) not in _WITHOUT_RESULT:
            return job.result()
        reason = job.error_message()
    detail = f": {redacted(' '.join(reason.split())).rstrip('.')}" if reason else ""
    raise ServiceError(
        f"Job {job.job_id()} {_WITHOUT_RESULT[status]}{detail}. "
        "Running the same command again resubmits it, and collects the jobs that finished."
    )


def _close(session: Session) -> None:
    try:
        with reporting(f"Could not close {session.session_id}", "It ends at its time limit."):
            session.close()
    except ServiceError as error:  # Must not hide the error that led here.
        log.warning("%s", error)
