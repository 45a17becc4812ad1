"""Finding what some work would cost by doing it once on the simulator, with every pass counted.

No formula could foresee the passes of every model, optimiser and test, let alone those of users' own tasks.
"""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.optim import LBFGS, Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from qtorch.backends.device import Batch
from qtorch.backends.ibm import circuits
from qtorch.backends.ibm.circuits import DeviceCircuit
from qtorch.backends.ibm.cost import Cost, excesses, hardware_ledger, ledger_of
from qtorch.backends.ibm.errors import BudgetError
from qtorch.backends.ibm.options import Options
from qtorch.backends.ibm.plan import Piece
from qtorch.backends.native import NativeBackend
from qtorch.backends.sampling import Setting
from qtorch.circuit.program import Term

log = logging.getLogger(__name__)

_MAX_SIMULATED_WIRES = 20
_HOPELESS_SECONDS = 3600  # Beyond this and a limit, nobody needs the exact figure.


class Forecast(NamedTuple):
    """What some work would submit. Jobs that would be collected free of charge are left out."""

    jobs: int
    executions: int
    """Circuits times shots"""
    seconds: float
    """The estimate of the device's billed time"""
    circuits: list[DeviceCircuit]


class Rehearsal:
    """Answers the passes of all IBM backends in their place, and adds up what each would cost."""

    def __init__(self, limited: bool, passes: Counter[str]) -> None:
        self._limited, self._passes = limited, passes
        self.costs: defaultdict[Options, Cost] = defaultdict(Cost)
        self._circuits: dict[object, DeviceCircuit] = {}
        self._simulators: dict[int, NativeBackend] = {}
        self._coins = np.random.default_rng(0)
        self._evaluations: list[dict[Options, Cost]] = []

    def forecast(self) -> Forecast:
        """The total so far."""
        total = sum(self.costs.values(), Cost())
        return Forecast(total.jobs, total.executions, total.seconds, list(self._circuits.values()))

    def answer(self, planned: Sequence[Sequence[Piece]], options: Options) -> None:
        """Fill in the outputs of a pass."""
        from qtorch.backends.ibm import account, fake, hardware, primitives, waiting

        missing = planned
        if not options.fake:
            found = hardware.look_up(planned, options, self._passes)
            self._passes[found.request] += 1
            if not (missing := list(found.missing.values())):
                # The real results lead to the same next pass as before, which may be paid for too.
                for key, job in found.pieces.items():
                    primitives.add_outputs(job, waiting.result(found.paid[key]), options)
                return
        device = fake.fake_device(options.name) if options.fake else account.site(options.name).device
        prepared = [primitives.prepare(job, device, options) for job in missing]
        self._circuits |= circuits.note(prepared, device.name, options)
        self.costs[options] += sum((primitives.estimate(pubs, device, options) for pubs in prepared), Cost())
        if self._limited and self.total(options).seconds > _HOPELESS_SECONDS:
            self.require_room(options, "more than ")
        for job in planned:
            for piece in job:
                self._simulate(piece, options.shots)

    def total(self, options: Options) -> Cost:
        """The cost of all that shares its limits with ``options``."""
        shared = (cost for each, cost in self.costs.items() if ledger_of(each) is ledger_of(options))
        return sum(shared, Cost())

    def require_room(self, options: Options, at_least: str = "") -> None:
        """Raise a `BudgetError` if the total is beyond the limits in ``options``."""
        if found := excesses(total := self.total(options), options):
            names = " and ".join(each.partition("=")[0] for each in found)
            remedy = f"raise {names}" if at_least else f"allow it with {' '.join(found)}"
            raise BudgetError(
                f"This run would take {at_least}{total}, so nothing was submitted. "
                f"It needs {at_least}{f'. It also needs {at_least}'.join(found.values())}. "
                f"Use fewer steps, shots or rows, or {remedy}."
            )

    def before_step(self, optimizer: Optimizer, args: tuple, kwargs: dict) -> tuple[tuple, dict] | None:
        """Note the cost of each evaluation in a step of L-BFGS."""
        if not isinstance(optimizer, LBFGS):
            return None
        closure = kwargs["closure"] if "closure" in kwargs else args[1]
        self._evaluations = []

        def counted() -> Any:
            before = dict(self.costs)
            loss = closure()
            self._evaluations.append(
                {key: now + before.get(key, Cost()) * -1 for key, now in self.costs.items()}
            )
            return loss

        return (optimizer,), {"closure": counted}

    def after_step(self, optimizer: Optimizer, *_: Any) -> None:
        """A line search goes on for as long as its values call for, so count the longest that it can be."""
        if isinstance(optimizer, LBFGS) and self._evaluations:
            unused = max(0, optimizer.param_groups[0]["max_eval"] + 1 - len(self._evaluations))
            for options, cost in self._evaluations[-1].items():
                self.costs[options] += cost * unused

    def _simulate(self, piece: Piece, shots: int) -> None:
        """Shots without noise. A circuit that is too wide for that gets coin tosses."""
        setting = piece.setting
        if setting.program.wires <= _MAX_SIMULATED_WIRES:
            program = replace(
                setting.program,
                columns=piece.output.shape[1],
                terms=_about_z(setting),
                marginals=setting.marginals,
            )
            simulator = self._simulators.setdefault(shots, NativeBackend(shots=shots, seed=0))
            piece.output[:] += simulator.run([Batch(program, piece.angles)])[0]
        else:
            bits = self._coins.integers(2, size=(len(piece.angles), shots, len(setting.wires)), dtype=bool)
            setting.add_estimates(piece.output, bits, np.full((1, shots), 1 / shots))


_running: list[Rehearsal] = []


def current() -> Rehearsal | None:
    """The rehearsal that is under way, if any."""
    return _running[-1] if _running else None


def rehearse(work: Callable[[], object], limited: bool) -> Rehearsal:
    """Call ``work`` with no job submitted. If ``limited``, it is cut short once it is far beyond a limit."""
    rehearsal = Rehearsal(limited, Counter(hardware_ledger().passes))
    with ExitStack() as stack:
        stack.enter_context(_unobserved())
        stack.enter_context(register_optimizer_step_pre_hook(rehearsal.before_step))
        stack.enter_context(register_optimizer_step_post_hook(rehearsal.after_step))
        _running.append(rehearsal)
        stack.callback(_running.pop)
        work()
    return rehearsal


def require_affordable(work: Callable[[], object], options: Options) -> None:
    """Raise a `BudgetError` unless all of ``work`` fits the limits, its session and the plan's time."""
    from qtorch.backends.ibm import account, modes

    log.info("Rehearsing on the simulator, to find the cost before the first job.")
    rehearsal = rehearse(work, limited=True)
    for each in rehearsal.costs:
        rehearsal.require_room(each)
        if not each.fake:
            modes.require_session_length(rehearsal.total(each), each)
            account.require_time_in_plan(account.site(each.name).instance, rehearsal.total(each))
    if rehearsal.costs:
        level = logging.INFO if options.fake else logging.WARNING
        log.log(level, "This run will take %s.", sum(rehearsal.costs.values(), Cost()))


@contextmanager
def _unobserved() -> Iterator[None]:
    """Leave the global generators as they were, and keep simulated scores out of the log."""
    ours, everything = logging.getLogger(__package__), logging.getLogger("qtorch")
    levels, states = (ours.level, everything.level), (random.getstate(), np.random.get_state())  # noqa: NPY002
    ours.setLevel(ours.getEffectiveLevel())
    everything.setLevel(max(logging.WARNING, everything.getEffectiveLevel()))
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)):
            yield
    finally:
        ours.setLevel(levels[0])
        everything.setLevel(levels[1])
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def _about_z(setting: Setting) -> tuple[Term, ...]:
    """The setting's terms, as they are read once its program has turned into their basis."""
    return tuple(term._replace(word=tuple((wire, "Z") for wire, _ in term.word)) for term in setting.terms)
