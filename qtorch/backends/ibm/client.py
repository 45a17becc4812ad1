"""All that reaches into private parts of Qiskit Runtime, which offers no public way to do these things."""

from typing import Any

from qiskit_ibm_runtime.api.session import STATUS_FORCELIST
from urllib3 import Retry

PASSING_FAULTS = (429, *STATUS_FORCELIST)
"""The HTTP statuses after which the same request may well succeed."""

RETRIES = Retry(total=6, connect=3, backoff_factor=1, status_forcelist=PASSING_FAULTS, raise_on_status=False)
"""Repeats a question for about a minute, and never a POST that may have arrived."""

PAUSES = (2.0, 8.0, 30.0)
"""For what `RETRIES` does not cover: the seconds after each failed attempt."""

_RAN_TOO_LONG = 1305


def repeat_only_questions(service: Any) -> None:
    """Qiskit repeats a POST after a gateway's error, which can start six jobs, and gives up at a 429."""
    for adapter in service._active_api_client._session.adapters.values():
        adapter.max_retries = RETRIES


def reason(job: Any) -> str | None:
    """Why IBM ended a job. `error_message` leaves that out for a cancelled one."""
    return job._reason or job.error_message()


def ran_too_long(job: Any) -> bool:
    """Whether IBM stopped the job at its `max_execution_time`, as of the last call of its `status`."""
    return job._reason_code == _RAN_TOO_LONG
