"""The process's one connection to IBM. Credentials stay inside Qiskit, and out of error messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import qiskit_ibm_runtime
from qiskit.providers import BackendV2, QiskitBackendNotFoundError

from qtorch.backends.ibm.errors import ServiceError

_SECRET_SHAPES = re.compile(r"crn(:|%3A)[^\s'\"]+|(?<=bearer )[^\s'\"]+|(?<=://)[^\s/@]+(?=@)", re.IGNORECASE)


@cache
def service() -> Any:
    """Qiskit's client, signed in from the environment or else from the saved account."""
    try:
        return qiskit_ibm_runtime.QiskitRuntimeService()
    except Exception as error:
        # Only the kind of error: its text may quote a key, and without an account none is known to remove.
        kind = type(error).__name__
    raise ServiceError(
        f"Could not sign in to IBM Quantum ({kind}). Check the network, and save an account with "
        "QiskitRuntimeService.save_account or set QISKIT_IBM_TOKEN and QISKIT_IBM_INSTANCE."
    )


@cache
def real_device(name: str | None) -> BackendV2:
    """The device called ``name``, or the least busy one. The choice holds for the rest of the process."""
    client = service()
    with reporting("Could not look up IBM's devices"):
        try:
            device = client.least_busy() if name is None else client.backend(name)
            device.properties()  # Or the transpiler fetches them, where a failure would not be reported.
            return device
        except QiskitBackendNotFoundError:
            available = ", ".join(sorted(device.name for device in client.backends())) or "none"
    wanted = "that is online" if name is None else repr(name)
    raise ValueError(f"Your IBM account has no device {wanted}. It has: {available}.")


@contextmanager
def reporting(failure: str, advice: str = "") -> Iterator[None]:
    """Turn whatever Qiskit or its HTTP libraries raise into a `ServiceError` that holds no credentials."""
    try:
        yield
    except Exception as error:
        reason = redacted(str(getattr(error, "message", error))).rstrip(".")
        raise ServiceError(f"{failure} ({type(error).__name__}: {reason}). {advice}".strip()) from None


def redacted(text: str) -> str:
    """The text without the account's key, instance, access tokens and proxy passwords."""
    if token := (service().active_account() or {}).get("token"):
        text = text.replace(token, "[hidden]")
    return _SECRET_SHAPES.sub("[hidden]", text)
