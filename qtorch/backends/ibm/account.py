"""The user's IBM account: its instances, which of them may be charged, and their devices.

No setting of qtorch names an instance, so that no saved config can lead to a paid plan.
"""

import hashlib
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from qiskit.providers import QiskitBackendNotFoundError
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountManager

from qtorch.backends.ibm import client, replies
from qtorch.backends.ibm.cost import Cost
from qtorch.backends.ibm.errors import BudgetError, ServiceError
from qtorch.backends.ibm.replies import reporting

_FREE_PRICING = ("free", "trial")
_NAME_ONE = "To pay for one, put its name in QISKIT_IBM_INSTANCE."


@dataclass(frozen=True)
class Instance:
    """IBM's unit of access and billing, which has one plan."""

    name: str
    plan: str
    pricing: str
    tags: tuple[str, ...]
    crn: str = field(repr=False)

    @property
    def free(self) -> bool:
        """Whether IBM says that its plan costs nothing."""
        return self.pricing in _FREE_PRICING

    @property
    def digest(self) -> str:
        """Tells instances apart in the journal, without giving their identifiers away."""
        return hashlib.sha256(self.crn.encode()).hexdigest()[:16]

    def __str__(self) -> str:
        price = "free" if self.free else "perhaps PAID" if self.pricing == "unknown" else "PAID"
        return f"instance {self.name!r} ({self.plan} plan, {price})"


class Site(NamedTuple):
    """A device, and the instance that is charged for it."""

    device: Any
    instance: Instance


@cache
def instances() -> tuple[Instance, ...]:
    """All that the account has, the free ones first."""
    found = [
        Instance(each["name"], each["plan"], each["pricing_type"], tuple(each["tags"] or ()), each["crn"])
        for each in _listed_instances()
    ]
    if not found:
        raise ValueError("Your IBM account has no instance. Create one on the IBM Quantum Platform.")
    return tuple(sorted(found, key=lambda each: not each.free))


@cache
def service(instance: Instance) -> Any:
    """Qiskit's client for this instance alone. With several, it would move between them unasked."""
    with reporting(f"Could not connect to {instance}"):
        connection = QiskitRuntimeService(instance=instance.crn)
    client.repeat_only_questions(connection)
    return connection


@cache
def site(name: str | None) -> Site:
    """Where jobs for the device ``name``, or the least busy one, go for the rest of the process."""
    chosen = _chargeable()
    paid = [each for each in instances() if not each.free and each not in chosen]
    return _find(name, chosen, f"Paid instances are not used unless named. {_NAME_ONE}" if paid else "")


def device_to_read(name: str) -> Any:
    """The device ``name`` with its calibration, which costs nothing on any instance."""
    return _find(name, instances()).device


def seconds_in_plan(instance: Instance) -> float:
    """The time that IBM will still grant the instance. It is infinite if IBM states no limit."""
    connection = service(instance)
    with reporting(f"Could not read the usage of {instance}"):
        usage = connection.usage()
    return 0.0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds", math.inf)


def require_time_in_plan(instance: Instance, cost: Cost) -> float:
    """The plan's remaining seconds, or a `BudgetError` if too few: IBM would hold the jobs for weeks."""
    if (left := seconds_in_plan(instance)) < cost.allowance:
        state = f"has only {left:,.0f} s left" if left else "has used up its time"
        raise BudgetError(
            f"Your {instance} {state}, and this needs {math.ceil(cost.allowance):,} s, "
            "so it was not submitted. The IBM Quantum Platform shows the instance's usage and its limit."
        )
    return left


@cache
def _account() -> Any:
    try:
        account = AccountManager.get()
    except Exception as error:
        # Only the kind of error: its text may quote a key, and without an account none is known to remove.
        kind = type(error).__name__
    else:
        replies.secrets.update(filter(None, [account.token]))
        return account
    raise ServiceError(
        f"Found no usable IBM account ({kind}). Save one with QiskitRuntimeService.save_account, "
        "or set QISKIT_IBM_TOKEN."
    )


def _listed_instances() -> list[dict[str, Any]]:
    account, pauses = _account(), list(client.PAUSES[:-1])
    while True:
        try:
            with reporting("Could not sign in to IBM Quantum", "Check the API key and the network."):
                return account.list_instances()
        except ServiceError as error:
            if not (pauses and replies.may_pass(error)):
                raise
        time.sleep(pauses.pop(0))


def _chargeable() -> list[Instance]:
    """The instance or the plans that the user has named, or else the free instances."""
    account, known = _account(), instances()
    listed = f"It has: {', '.join(map(str, known))}."
    named = os.environ.get("QISKIT_IBM_INSTANCE") or account.instance
    if named and named != "auto":
        if not (matches := [each for each in known if named in (each.name, each.crn)]):
            raise ValueError(
                f"Your IBM account has no instance {replies.redacted(named)!r}, which QISKIT_IBM_INSTANCE or "
                f"the saved account names. {listed}"
            )
        return matches[:1]  # A name that a free and a paid instance share means the free one.
    tags = {tag.lower() for tag in account.tags or ()}
    nearby = [each for each in known if (account.region or "") in each.crn and tags <= set(each.tags)]
    if plans := account.plans_preference:
        chosen = [each for plan in plans for each in nearby if each.plan == plan.lower()]
    else:
        chosen = [each for each in nearby if each.free]
    if not chosen:
        filtered = plans or len(nearby) < len(known)
        wanted = "instance that fits its saved preferences" if filtered else "free instance"
        raise ValueError(f"Your IBM account has no {wanted}. {listed} {_NAME_ONE}")
    return chosen


def _find(name: str | None, candidates: Sequence[Instance], advice: str = "") -> Site:
    offers = []
    for instance in candidates:
        connection = service(instance)
        with reporting(f"Could not look up the devices of {instance}"):
            try:
                device = connection.least_busy() if name is None else connection.backend(name)
                device.properties()  # Or the transpiler fetches them, where a failure would not be reported.
                return Site(device, instance)
            except QiskitBackendNotFoundError:
                names = sorted(each.name for each in connection.backends())
        if not names or name in names:  # Qiskit reports a failed request as a missing device.
            raise ServiceError(f"IBM did not describe the devices of {instance}. Try again later.")
        offers.append(f"Your {instance} has: {', '.join(names)}.")
    wanted = "that is online" if name is None else repr(name)
    raise ValueError(f"IBM offers you no device {wanted}. {' '.join(offers)} {advice}".strip())
