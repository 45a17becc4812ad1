"""What jobs cost, what this process has spent, and whether the limits allow more."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from qtorch.backends.ibm.errors import BudgetError
from qtorch.backends.ibm.options import Options

JOB_SECONDS = 2.0
"""What IBM bills for loading a job, beside its executions."""

_MARGIN = 1.25
_PATIENCE_FACTOR, _PATIENCE_SECONDS = 3, 10  # A job may overrun its estimate by this much.
_MAX_JOB_SECONDS = 3 * 3600  # The service's own limit.


@dataclass(frozen=True)
class Cost:
    """Jobs, their executions (circuits times shots), and the device's time in seconds."""

    jobs: int = 0
    executions: int = 0
    seconds: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.jobs + other.jobs, self.executions + other.executions, self.seconds + other.seconds)

    def __mul__(self, times: int) -> "Cost":
        return Cost(times * self.jobs, times * self.executions, times * self.seconds)

    def __str__(self) -> str:
        jobs = "1 job" if self.jobs == 1 else f"{self.jobs:,} jobs"
        return f"{self.executions:,} executions in {jobs}, about {self.seconds:,.1f} s"

    @property
    def allowance(self) -> float:
        """The seconds that must be free. A job that is stopped at its limit is billed, and gives nothing."""
        return max(_MARGIN * self.seconds, self.seconds + 1) if self.jobs else 0.0


@dataclass
class Ledger:
    """What has been spent, and how often each request has been answered."""

    spent: Cost = Cost()
    passes: Counter[str] = field(default_factory=Counter)


# Kept for the process and not for the object, since layers copy their backend and configs build many.
_ledgers: defaultdict[Options | None, Ledger] = defaultdict(Ledger)


def hardware_ledger() -> Ledger:
    """The one ledger that all hardware draws on."""
    return _ledgers[None]


def ledger_of(options: Options) -> Ledger:
    """Each configuration of a fake device has a ledger of its own."""
    return _ledgers[options] if options.fake else hardware_ledger()


def seconds_left(options: Options) -> float:
    """What remains of `max_seconds`."""
    limit = math.inf if options.max_seconds is None else options.max_seconds
    return max(0.0, limit - ledger_of(options).spent.seconds)


def excesses(cost: Cost, options: Options) -> dict[str, str]:
    """Each limit that has no room for ``cost``: the setting that would make room, and what is lacking."""
    spent, found = ledger_of(options).spent, {}
    if options.budget is not None and (total := spent.executions + cost.executions) > options.budget:
        left = max(0, options.budget - spent.executions)
        found[f"backend.budget={total}"] = (
            f"{cost.executions:,} executions, and {left:,} of the budget of {options.budget:,} are left"
        )
    if cost.allowance > seconds_left(options):
        found[f"backend.max_seconds={math.ceil(spent.seconds + cost.allowance)}"] = (
            f"{math.ceil(cost.allowance):,} s with its margin, and {math.floor(seconds_left(options)):,} s "
            f"of the limit of {options.max_seconds:,g} s are left"
        )
    return found


def require_room(cost: Cost, options: Options) -> None:
    """Raise a `BudgetError` unless a pass of this cost fits within both limits."""
    if found := excesses(cost, options):
        raise BudgetError(
            f"This pass needs {'. It also needs '.join(found.values())}, so it was not submitted. "
            f"Use fewer shots or rows, or allow it with {' '.join(found)}."
        )


def shares(costs: Sequence[Cost], seconds: float) -> list[int]:
    """Whole seconds for each of the jobs that run side by side, which add up to at most ``seconds``."""
    least = [math.ceil(cost.seconds) for cost in costs]
    spare = max(0.0, seconds - sum(least))
    return [min(each + math.floor(spare * each / sum(least)), _MAX_JOB_SECONDS) for each in least]


def patience(cost: Cost) -> int:
    """The seconds after which a job of this estimate has surely gone wrong."""
    return math.ceil(_PATIENCE_FACTOR * cost.seconds) + _PATIENCE_SECONDS


def announcement(cost: Cost, device: str, options: Options) -> str:
    """The line that comes before a submission."""
    total = ledger_of(options).spent + cost
    executions = f"{total.executions:,}" + ("" if options.budget is None else f" of {options.budget:,}")
    seconds = f"{total.seconds:,.0f}" + (
        "" if options.max_seconds is None else f" of {options.max_seconds:,g}"
    )
    return (
        f"Submitting {cost.executions:,} executions to {device}: "
        f"{'1 job' if cost.jobs == 1 else f'{cost.jobs:,} jobs'} of about {cost.seconds:,.1f} s. "
        f"That makes {executions} executions and {seconds} s so far."
    )
