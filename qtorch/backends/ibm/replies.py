"""What IBM's service and its client say, as plain messages that hold no credentials."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from requests import RequestException, Response

from qtorch.backends.ibm.client import PASSING_FAULTS
from qtorch.backends.ibm.errors import ServiceError

log = logging.getLogger(__name__)

RERUN = "Run the same command again to collect the submitted jobs without paying twice."

secrets: set[str] = set()
"""The keys of the accounts that this process has read."""

_SECRET_SHAPES = re.compile(r"crn(:|%3A)[^\s'\"]+|(?<=bearer )[^\s'\"]+|(?<=://)[^\s/@]+(?=@)", re.IGNORECASE)
_TALKATIVE = [f"qiskit_ibm_runtime.{name}" for name in ("qiskit_runtime_service", "accounts.account")]
_MAX_REASON = 400


def redacted(text: str) -> str:
    """The text without the account's key, instance identifiers, access tokens and proxy passwords."""
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return _SECRET_SHAPES.sub("[hidden]", text)


def brief(text: str) -> str:
    """Someone else's words, fit to stand inside one of our sentences."""
    return redacted(" ".join(text.split()))[:_MAX_REASON].rstrip(".")


@contextmanager
def reporting(failure: str, advice: str = "") -> Iterator[None]:
    """Turn whatever Qiskit or its HTTP libraries raise into a `ServiceError`, and redact what they print."""
    for name in _TALKATIVE:
        logging.getLogger(name).addFilter(_redact_record)
    with warnings.catch_warnings(record=True) as caught:
        try:
            yield
        except Exception as error:
            raise ServiceError(f"{failure} ({_cause(error)}). {advice}".strip()) from None
        finally:
            for warning in caught:
                log.warning("Qiskit warns: %s", redacted(str(warning.message)))


def _failed_request(error: BaseException | None) -> RequestException | None:
    """The failed HTTP request that led to ``error``, if any."""
    while error is not None and not isinstance(error, RequestException):
        if (response := getattr(error, "http_response", None)) is not None:  # From IBM Cloud's own client.
            return RequestException(response=response)
        error = error.__cause__ or error.__context__
    return error


def may_pass(error: BaseException) -> bool:
    """Whether the request that led to ``error`` may well succeed a little later."""
    request = _failed_request(error)
    return request is not None and (
        request.response is None or request.response.status_code in PASSING_FAULTS
    )


def error_codes(error: BaseException) -> list[object]:
    """IBM's own numbers for the refusal that led to ``error``."""
    request = _failed_request(error)
    return [] if request is None else [each.get("code") for each in _errors(request.response)]


def _cause(error: Exception) -> str:
    request = _failed_request(error)
    if request is None:
        return f"{type(error).__name__}: {brief(str(getattr(error, 'message', error)))}"
    if (response := request.response) is None:
        return f"no answer from IBM: {type(request).__name__}"
    said = " ".join(str(each.get("message", "")) for each in _errors(response)) or response.reason
    return f"HTTP {response.status_code}: {brief(said)}" if said else f"HTTP {response.status_code}"


def _errors(response: Response | None) -> list[dict[str, object]]:
    try:
        return [] if response is None else [dict(each) for each in response.json()["errors"]]
    except (ValueError, KeyError, TypeError):  # A gateway answers with a page of its own.
        return []


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), None
    return True
