"""Starting a job exactly once, and finding it again. Only a clear answer from IBM counts as "not there"."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from qiskit_ibm_runtime import RuntimeJobNotFound

from qtorch.backends.ibm import account, client, journal
from qtorch.backends.ibm.account import Instance
from qtorch.backends.ibm.errors import ServiceError
from qtorch.backends.ibm.replies import RERUN, may_pass, reporting

log = logging.getLogger(__name__)

WITHOUT_RESULT = {"ERROR": "failed", "CANCELLED": "was cancelled"}

_PREFERENCE = {"DONE": 0, "RUNNING": 1, "ERROR": 3, "CANCELLED": 4}
_WAITING = 2


class Job(NamedTuple):
    """A job of the service, with its record in the journal."""

    key: str
    entry: journal.Entry
    instance: Instance
    remote: Any
    extras: int = 0
    """Copies of it that had begun to run when they were found, and so are billed too"""

    def status(self) -> str:
        """Qiskit's name for its state."""
        with reporting(f"Could not get the status of job {self.entry.job_id}", RERUN):
            return self.remote.status()


class NotAcceptedError(ServiceError):
    """IBM did not take a job, so nothing is billed for it."""


def recorded(key: str) -> Job | None:
    """The job that the journal holds under ``key``, unless there is none or IBM does not know it."""
    if (entry := journal.read(key)) is None:
        return None
    # Older records do not say which instance has the job.
    holders = [each for each in account.instances() if entry.instance in (None, each.digest)]
    if not holders:
        raise ServiceError(
            f"Job {entry.job_id or entry.tag} answers this request, but belongs to an instance that this "
            f"account does not have. Sign in as before to collect it. {journal.how_to_forget(key)}"
        )
    for instance in holders:
        if job := _find(key, entry, instance):
            return job
    log.warning("IBM does not know the earlier job %s, so it is still to be run.", entry.job_id or entry.tag)
    return None


def submit(key: str, entry: journal.Entry, instance: Instance, post: Callable[[], Any]) -> Job:
    """Start a job with ``post``, which must tag it with ``entry.tag``, and record it under ``key``."""
    journal.write(key, entry)
    for pause in client.PAUSES:
        try:
            with reporting(f"IBM did not confirm the job for {entry.device}"):
                remote = post()
        except ServiceError as error:
            failure, is_passing = error, may_pass(error)
        else:
            job = Job(key, entry._replace(job_id=remote.job_id()), instance, remote)
            journal.write(key, job.entry)
            return _without_extras(job)
        if is_passing:
            log.warning("%s Checking in %g s whether it arrived.", failure, pause)
            time.sleep(pause)
        # Even a plain error can come after the job was accepted.
        if found := _find(key, entry, instance):
            return found
        if not is_passing:
            break
    raise NotAcceptedError(f"{failure} IBM lists no such job. {RERUN}") from failure


def _without_extras(job: Job) -> Job:
    try:
        return _one_of([*_tagged(job.entry, job.instance, besides=job.remote), job.remote], job)
    except ServiceError as error:  # The job itself is safe, and waiting for it may still succeed.
        log.warning("%s", error)
        return job


def _find(key: str, entry: journal.Entry, instance: Instance) -> Job | None:
    service, known = account.service(instance), None
    if entry.job_id:
        with reporting(f"Could not look up job {entry.job_id}", RERUN), suppress(RuntimeJobNotFound):
            known = service.job(entry.job_id)
    copies = [*_tagged(entry, instance, besides=known), *([] if known is None else [known])]
    return _one_of(copies, Job(key, entry, instance, known)) if copies else None


def _tagged(entry: journal.Entry, instance: Instance, besides: Any) -> list[Any]:
    """The other jobs that one submission has become, the oldest first."""
    service = account.service(instance)
    with reporting(f"Could not look up the jobs tagged {entry.tag}", RERUN):
        found = service.jobs(job_tags=[entry.tag], limit=50, descending=False)
    return [each for each in found if besides is None or each.job_id() != besides.job_id()]


def _one_of(copies: list[Any], job: Job) -> Job:
    """``job`` as the copy that is furthest along. The other copies are cancelled."""
    statuses = {}
    if len(copies) > 1:
        with reporting(f"Could not look up the jobs tagged {job.entry.tag}", RERUN):
            statuses = {each.job_id(): each.status() for each in copies}
        copies.sort(key=lambda each: _PREFERENCE.get(statuses[each.job_id()], _WAITING))
    kept, *others = copies
    entry = job.entry._replace(job_id=kept.job_id(), instance=job.instance.digest)
    if entry != job.entry:
        journal.write(job.key, entry)
    billed = sum(_withdraw(each, statuses[each.job_id()], kept.job_id()) for each in others)
    return job._replace(entry=entry, remote=kept, extras=billed)


def _withdraw(extra: Any, status: str, kept: str) -> bool:
    """Cancel a copy of the job ``kept``, and say whether IBM bills it all the same."""
    if status in WITHOUT_RESULT:
        return False
    if status == "DONE":
        log.warning("Job %s is a copy of job %s, and has already run and been billed.", extra.job_id(), kept)
        return True
    try:
        with reporting(f"Could not cancel job {extra.job_id()}", "Cancel it on the IBM Quantum Platform."):
            extra.cancel()
    except ServiceError as error:
        log.warning("Job %s has a copy. %s", kept, error)
        return True
    log.warning("Cancelled job %s, a copy of job %s.", extra.job_id(), kept)
    return status == "RUNNING"
