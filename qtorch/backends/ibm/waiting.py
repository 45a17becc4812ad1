"""Waiting for a job, and saying what became of it."""

import logging
import time
from contextlib import suppress
from typing import Any

from qtorch.backends.ibm import account, client, journal
from qtorch.backends.ibm.errors import ServiceError
from qtorch.backends.ibm.jobs import WITHOUT_RESULT, Job
from qtorch.backends.ibm.replies import RERUN, brief, reporting

log = logging.getLogger(__name__)

REPORT_SECONDS = 60.0
"""Between two lines on a job whose state has not changed."""

_SHORTEST_POLL, _LONGEST_POLL = 0.2, 10.0
_POLL_SHARE = 0.1  # Of the wait so far, so that a quick job is seen soon and a slow one seldom asked for.


def result(job: Job) -> Any:
    """The job's result, once it has one."""
    name = job.entry.job_id
    if (status := wait(job)) in WITHOUT_RESULT:
        if client.ran_too_long(job.remote) and job.entry.max_seconds is not None:
            raise ServiceError(stopped(job))
        raise ServiceError(
            f"Job {name} {fate(job, status)}. "
            "Running the same command again submits it anew, and collects the jobs that finished."
        )
    with reporting(f"Could not get the result of job {name}", RERUN):
        outcome = job.remote.result()
    if outcome is None:
        raise ServiceError(
            f"Job {name} has finished, but IBM returns no result for it. If the job is old, IBM may have "
            f"deleted the result; otherwise try again later. {journal.how_to_forget(job.key)}"
        )
    return outcome


def fate(job: Job, status: str) -> str:
    """What happened to a job without a result, with IBM's reason."""
    reason = client.reason(job.remote)
    return f"{WITHOUT_RESULT[status]} ({brief(reason)})" if reason else WITHOUT_RESULT[status]


def stopped(job: Job) -> str:
    """The message for a job that ran out of time."""
    return (
        f"IBM stopped job {job.entry.job_id} without a result, because it ran longer than the "
        f"{job.entry.allowed_seconds:,} s that it was allowed ({brief(client.reason(job.remote) or '')}). "
        "That time is billed, and the same job would be stopped again. To pay for it anew, with all the time "
        f"that is left, raise backend.max_seconds above {job.entry.max_seconds:,g}."
    )


def billed_seconds(job: Job) -> float | None:
    """What IBM bills for a job that has ended, if it can say so yet."""
    with suppress(ServiceError), reporting("Could not read the job's usage"):
        return float(job.remote.usage() or 0) or None
    return None


def wait(job: Job) -> str:
    """The status with which the job ends. Meanwhile the log shows its state and the device's queue."""
    start, shown, shown_at = time.monotonic(), None, 0.0
    while (status := job.status()) not in ("DONE", *WITHOUT_RESULT):
        waited = time.monotonic() - start
        if status != shown or waited - shown_at >= REPORT_SECONDS:
            _report(job, status, waited)
            shown, shown_at = status, waited
        time.sleep(min(max(_SHORTEST_POLL, _POLL_SHARE * waited), _LONGEST_POLL))
    return status


def _report(job: Job, status: str, waited: float) -> None:
    line = f"Job {job.entry.job_id} is {status.lower()} on {job.entry.device}"
    if waited >= 60:
        line += f", after {waited // 60:.0f} min"
    if status == "QUEUED":
        _require_time_in_plan(job)
        with suppress(ServiceError), reporting("Could not read the device's status"):
            device = job.remote.backend().status()
            line += f". The device is {device.status_msg}, with {device.pending_jobs:,} in its queue"
    log.warning("%s.", line)  # Shown even if logging is not set up.


def _require_time_in_plan(job: Job) -> None:
    try:
        left = account.seconds_in_plan(job.instance)
    except ServiceError:  # That is no reason to stop waiting.
        return
    if not left:
        raise ServiceError(
            f"Job {job.entry.job_id} cannot start, because your {job.instance} has used up its time. The job "
            "stays in IBM's queue, and runs when there is time again. Then run the same command to collect "
            "it, or cancel it now on the IBM Quantum Platform."
        )
