"""IBM's execution modes: lone jobs, batches, and sessions, which also bill the time between jobs."""

import atexit
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from qiskit_ibm_runtime import Batch, Session

from qtorch.backends.ibm.account import Site
from qtorch.backends.ibm.cost import Cost, Ledger, ledger_of, seconds_left
from qtorch.backends.ibm.errors import BudgetError, ServiceError
from qtorch.backends.ibm.jobs import NotAcceptedError
from qtorch.backends.ibm.options import Options
from qtorch.backends.ibm.replies import RERUN, error_codes, reporting

log = logging.getLogger(__name__)

_SESSION_CLOSED = 1217


@dataclass
class _OpenSession:
    session: Session
    site: Site
    ledger: Ledger
    length: int
    """The seconds after which IBM ends it"""
    spent_before: float
    """The ledger's seconds when it was opened"""
    began: float | None = None
    """When its first jobs began to run, by the monotonic clock. The wait before them is free"""


# One at a time, so that its length bounds all that is billed while it is open.
_open: list[_OpenSession] = []


@contextmanager
def execution_mode(site: Site, options: Options) -> Iterator[Any]:
    """What the primitives take as ``mode``. A batch holds one pass; a session stays open for the next."""
    if options.mode != "session" or (_open and _open[0].site is not site):
        close_session()
    if options.mode == "job":
        yield site.device
    elif options.mode == "batch":
        with reporting("Could not open a batch"):
            batch = Batch(site.device)
        try:
            yield batch
        finally:
            _close(batch)
    else:
        current = _open[0] if _open else _open_session(site, options)
        try:
            yield current.session
        except NotAcceptedError as error:
            if _SESSION_CLOSED not in error_codes(error):
                raise
            raise ServiceError(
                f"IBM has ended session {current.session.session_id}, which could last {current.length:,} s, "
                f"so this pass was not submitted. {RERUN} That opens a new session."
            ) from None


def require_session_length(cost: Cost, options: Options) -> None:
    """Raise a `BudgetError` if the jobs would outlast their session."""
    if options.mode == "session" and cost.allowance > options.session_seconds:
        raise BudgetError(
            f"These jobs need {math.ceil(cost.allowance):,} s, and a session lasts "
            f"{options.session_seconds:,} s, so they were not submitted. Raise backend.session_seconds."
        )


def count_session_time() -> None:
    """Bring the ledger up to the time for which a session has been running, once it has run a job."""
    for each in _open:
        if not (counted := each.ledger.spent.seconds - each.spent_before):
            continue
        if each.began is None:
            each.began = time.monotonic() - counted
        elapsed = min(time.monotonic() - each.began, each.length)
        each.ledger.spent += Cost(seconds=max(0.0, elapsed - counted))


@atexit.register
def close_session() -> None:
    """Stop the clock on the open session, if any. Jobs that were already submitted still run."""
    count_session_time()
    while _open:
        _close(_open.pop().session)


def _open_session(site: Site, options: Options) -> _OpenSession:
    length, ledger = math.floor(min(options.session_seconds, seconds_left(options))), ledger_of(options)
    with reporting("Could not open a session", "The free plan allows only mode=job and mode=batch."):
        session = Session(site.device, max_time=length)
    log.warning("Opened a session of at most %s s, which bills the time between jobs too.", f"{length:,}")
    _open.append(_OpenSession(session, site, ledger, length, ledger.spent.seconds))
    return _open[0]


def _close(session: Session) -> None:
    try:
        with reporting(f"Could not close {session.session_id}", "It ends at its time limit."):
            session.close()
    except ServiceError as error:  # Must not hide the error that led here.
        log.warning("%s", error)
