"""One pass on IBM's service: collect the jobs that are already paid for, and submit the rest."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from qtorch.backends.ibm import account, circuits, client, jobs, journal, modes, primitives, waiting
from qtorch.backends.ibm.cost import (
    Cost,
    announcement,
    ledger_of,
    patience,
    require_room,
    seconds_left,
    shares,
)
from qtorch.backends.ibm.errors import BudgetError
from qtorch.backends.ibm.jobs import WITHOUT_RESULT, Job, NotAcceptedError
from qtorch.backends.ibm.options import Options
from qtorch.backends.ibm.plan import Piece, executions, fingerprint
from qtorch.backends.ibm.replies import RERUN

log = logging.getLogger(__name__)


class Pass(NamedTuple):
    """The jobs of one pass under their keys in the journal, and what became of them in earlier processes."""

    request: str
    pieces: dict[str, Sequence[Piece]]
    paid: dict[str, Job]
    """Those that have a result, or may yet get one"""
    lost: dict[str, Job]
    """Those that ended without one"""

    @property
    def missing(self) -> dict[str, Sequence[Piece]]:
        """Those that are still to be submitted."""
        return {key: job for key, job in self.pieces.items() if key not in self.paid}


def look_up(planned: Sequence[Sequence[Piece]], options: Options, passes: Counter[str]) -> Pass:
    """Find the earlier jobs for a pass. ``passes`` counts how often each request has been answered."""
    request = fingerprint(planned, options)
    keyed = {f"{request}-{passes[request]}-{index}": job for index, job in enumerate(planned)}
    found = Pass(request, keyed, {}, {})
    for key in keyed if options.reuse_jobs else ():
        if (job := jobs.recorded(key)) is None:
            continue
        (found.lost if job.status() in WITHOUT_RESULT else found.paid)[key] = job
        limit = job.entry.max_seconds
        if client.ran_too_long(job.remote) and limit is not None and (options.max_seconds or 0) <= limit:
            raise BudgetError(waiting.stopped(job))
    return found


def run(planned: Sequence[Sequence[Piece]], options: Options) -> list[Any]:
    """The result of each job."""
    ledger = ledger_of(options)
    started: dict[str, Job] = {}
    try:
        found = look_up(planned, options, ledger.passes)
        for job in found.paid.values():
            entry = job.entry
            log.warning(
                "Collecting job %s, submitted to %s at %s.", entry.job_id, entry.device, entry.submitted
            )
        started |= found.paid
        costs = _submit(found, options, started) if found.missing else {}
        results = [_result(started[key], costs.get(key), options) for key in found.pieces]
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) and started:
            names = ", ".join(str(job.entry.job_id) for job in started.values())
            log.warning("These jobs were not cancelled: %s. %s", names, RERUN)
        modes.close_session()
        raise
    modes.count_session_time()
    # Counted only now: a retry finds the same jobs, and a repeat of a finished pass gets fresh shots.
    ledger.passes[found.request] += 1
    return results


def _submit(found: Pass, options: Options, started: dict[str, Job]) -> dict[str, Cost]:
    """Add the missing jobs to ``started`` one by one, and return their estimates."""
    # Too many executions are refused before signing in.
    require_room(Cost(executions=sum(executions(job, options) for job in found.missing.values())), options)
    site, ledger = account.site(options.name), ledger_of(options)
    prepared = {key: primitives.prepare(job, site.device, options) for key, job in found.missing.items()}
    circuits.note(prepared.values(), site.device.name, options)
    costs = {key: primitives.estimate(pubs, site.device, options) for key, pubs in prepared.items()}
    total = sum(costs.values(), Cost())
    modes.count_session_time()
    require_room(total, options)
    modes.require_session_length(total, options)
    in_plan = account.require_time_in_plan(site.instance, total)
    allowed = _allowed_seconds(costs, found.lost, min(seconds_left(options), in_plan))

    for job in found.lost.values():
        log.warning(
            "The earlier job %s %s, so it is run again.", job.entry.job_id, waiting.fate(job, job.status())
        )
    # A warning, so that it is shown even if logging is not set up.
    log.warning("%s", announcement(total, f"{site.device.name} on {site.instance}", options))
    with modes.execution_mode(site, options) as mode:
        for key, pubs in prepared.items():
            entry = journal.Entry.new(site.device.name, costs[key].executions)._replace(
                instance=site.instance.digest, allowed_seconds=allowed[key], max_seconds=options.max_seconds
            )
            settings = {
                "max_execution_time": allowed[key],
                "environment": {"job_tags": ["qtorch", entry.tag]},
            }
            ledger.spent += costs[key]  # First, since a job may start without our knowing.
            try:
                job = jobs.submit(
                    key, entry, site.instance, partial(primitives.submit, pubs, mode, options, **settings)
                )
            except NotAcceptedError:
                ledger.spent += costs[key] * -1
                raise
            started[key] = job
            ledger.spent += costs[key] * job.extras
            log.warning(
                "Submitted job %s, which IBM stops after %s s.", job.entry.job_id, f"{allowed[key]:,}"
            )
    return costs


def _allowed_seconds(costs: Mapping[str, Cost], lost: Mapping[str, Job], left: float) -> dict[str, int]:
    """Each job's `max_execution_time`. Only one that has run out of time before gets its whole share."""
    overran = {key for key, job in lost.items() if client.ran_too_long(job.remote)}
    return {
        key: share if key in overran else min(share, patience(cost))
        for (key, cost), share in zip(costs.items(), shares(list(costs.values()), left), strict=True)
    }


def _result(job: Job, estimate: Cost | None, options: Options) -> Any:
    """Wait for a job. If this process submitted it, the bill then replaces its ``estimate`` in the ledger."""
    waiting.wait(job)
    if estimate is not None:
        stopped_at = job.entry.allowed_seconds if client.ran_too_long(job.remote) else None
        billed = waiting.billed_seconds(job) or stopped_at or estimate.seconds
        ledger_of(options).spent += Cost(seconds=billed - estimate.seconds)
    return waiting.result(job)
