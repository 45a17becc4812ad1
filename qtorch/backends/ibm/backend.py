"""The device that runs circuits through Qiskit Runtime."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import torch
from pydantic import StrictBool

from qtorch.arguments import Count, NonNegative, checked
from qtorch.backends.device import Batch, Runner
from qtorch.backends.ibm import circuits, rehearsal
from qtorch.backends.ibm.circuits import DeviceCircuit
from qtorch.backends.ibm.cost import Cost, announcement, ledger_of, require_room
from qtorch.backends.ibm.errors import require_qiskit
from qtorch.backends.ibm.options import Layout, Name, Natural, OptimizationLevel, Options, ResilienceLevel
from qtorch.backends.ibm.plan import Piece, fingerprint, plan_jobs
from qtorch.backends.ibm.rehearsal import Forecast
from qtorch.backends.protocol import Backend, Capabilities
from qtorch.backends.shift import ShiftRunner
from qtorch.circuit.program import Program

log = logging.getLogger(__name__)

DEFAULT_BUDGET = 500_000
DEFAULT_SECONDS = 180
"""Enough for the default budget in a few jobs on ibm_fez, and under a third of the free plan's time."""
DEFAULT_FAKE = "fake_fez"
MITIGATIONS = ("unmitigated", "readout_mitigated", "zero_noise_extrapolated")


class IBMBackend(Backend):
    """An IBM quantum computer or, with ``fake``, Qiskit's noisy simulation of one.

    Args:
        name: The device. None is the least busy one, or ``fake_fez``.
        fake: Simulate a snapshot of the device here, with no account and at no cost.
        shots: Repetitions of each circuit, in each basis, at each setting of its angles.
        seed: Fixes a fake device's shots. On hardware, only a run with the same seed collects earlier jobs.
        layout: The device's qubit for each wire. None lets the transpiler choose. Wires that cannot affect an
            output are left out first, and each independent group of wires starts at the head of the list. On
            hardware it needs a ``name``.
        optimization_level: The transpiler's effort, from 0 to 3.
        resilience_level: 0 for raw shots, 1 to mitigate readout errors, 2 to extrapolate to zero noise too.
        mode: ``job``, ``batch`` or ``session``. A session needs a paid plan, and bills the time between jobs.
        session_seconds: The longest that a session may last. It never outlasts ``max_seconds``.
        budget: The most executions (circuits times shots) that this process may submit, through this and all
            other backends on hardware. None is 500,000 there, and no limit on a fake device.
        max_seconds: The same for the device's time, which is what IBM bills. None is 180 on hardware.
        reuse_jobs: Collect the jobs that an earlier process submitted for the same request.

    Each pass is one job, unless it exceeds the service's 10 million executions. A job may run for three times
    its estimate plus 10 s, but never for more than is left. Mitigation rounds the shots up to whole twirls,
    and adds one circuit's worth to each job for calibration. Level 2 runs every circuit at three strengths of
    noise. Mitigated probabilities cover at most 8 wires, and can be slightly negative.

    The rehearsal before a run repeats its classical work and calls its callbacks. It has shots but no noise,
    tosses coins above 20 wires, and counts each step of L-BFGS at its longest. It cannot foresee a session's
    idle time, or a stop that depends on measured values. Such a run may meet a limit midway, and can then be
    continued. ``with backend.planned(work): work()`` gives a loop of your own the same check.

    Jobs are recorded in the folder ``QTORCH_IBM_JOBS``, or else in the user's state folder, which on Linux is
    ``~/.local/state/qtorch/ibm_jobs``. A job is collected only if the circuits, their exact angles, ``name``,
    ``shots``, ``seed``, ``layout`` and both levels agree. A circuit that is repeated within one process gets
    fresh shots. Keys and instance identifiers are removed from the service's messages.
    """

    @checked
    def __init__(
        self,
        *,
        name: Name | None = None,
        fake: StrictBool = False,
        shots: Count = 1024,
        seed: Natural | None = None,
        layout: Layout | None = None,
        optimization_level: OptimizationLevel = 2,
        resilience_level: ResilienceLevel = 0,
        mode: Literal["job", "batch", "session"] = "job",
        session_seconds: Count = 600,
        budget: Natural | None = None,
        max_seconds: NonNegative | None = None,
        reuse_jobs: bool = True,
    ) -> None:
        require_qiskit()
        self.options = Options(
            name=DEFAULT_FAKE if fake and name is None else name,
            fake=fake,
            shots=shots,
            seed=seed,
            layout=None if layout is None else tuple(layout),
            optimization_level=optimization_level,
            resilience_level=resilience_level,
            mode=mode,
            session_seconds=session_seconds,
            budget=DEFAULT_BUDGET if budget is None and not fake else budget,
            max_seconds=DEFAULT_SECONDS if max_seconds is None and not fake else max_seconds,
            reuse_jobs=reuse_jobs,
        )
        self._fake_passes = 0
        self._largest_fake_pass = 0

    @property
    def capabilities(self) -> Capabilities:
        """As in `Backend`."""
        options = self.options
        return Capabilities(shots=options.shots, noise=True, cost="high" if options.fake else "billed")

    def runner(self, program: Program, dtype: torch.dtype, device: torch.device) -> Runner:
        """As in `Backend`."""
        return ShiftRunner(program, self, dtype)

    def mitigations(self, levels: Sequence[int] | None) -> dict[str, Backend]:
        """Itself at each of these resilience levels, by default its own."""
        others = asdict(self.options)
        own = others.pop("resilience_level")
        variants = (IBMBackend(**others, resilience_level=level) for level in levels or [own])
        return {MITIGATIONS[each.options.resilience_level]: each for each in variants}

    @property
    def spent(self) -> int:
        """The executions that count against the budget so far."""
        return ledger_of(self.options).spent.executions

    @property
    def seconds(self) -> float:
        """The seconds that count against `max_seconds` so far: IBM's bill, or else the estimate."""
        return ledger_of(self.options).spent.seconds

    def device_circuits(self) -> list[DeviceCircuit]:
        """The circuits transpiled for its device and layout, since the latest run or the process began."""
        return list(circuits.seen(self.options).values())

    def reseed(self, seed: int, place: Sequence[int]) -> None:
        """As in `Backend`, for a fake device that has a seed of its own."""
        self._fake_passes = int(np.random.SeedSequence(place).generate_state(1, np.uint64)[0])

    def describe(self) -> str:
        """Where and how circuits run. It contacts nobody."""
        options = self.options
        device = options.name or "the least busy IBM device"
        return (
            f"{device}{' (simulated)' if options.fake else ''} through Qiskit Runtime's "
            f"{'Estimator' if options.resilience_level else 'Sampler'}, {options.shots:,} shots, "
            f"resilience level {options.resilience_level}"
            + ("" if options.budget is None else f", a budget of {options.budget:,} executions")
            + ("" if options.max_seconds is None else f", at most {options.max_seconds:,g} s")
        )

    def forecast(self, work: Callable[[], object]) -> Forecast:
        """What calling ``work`` would submit through this and any other IBM backend. It costs nothing.

        ``work`` is called once, and gets simulated values, so let it train only a copy of a model.
        """
        return rehearsal.rehearse(work, limited=False).forecast()

    @contextmanager
    def planned(self, work: Callable[[], object]) -> Iterator[None]:
        """As in `Backend`. It raises a `BudgetError` at the start, and closes an open session at the end."""
        options = self.options
        circuits.seen(options).clear()
        if options.budget is not None or options.max_seconds is not None:
            rehearsal.require_affordable(work, options)
        try:
            yield
        finally:
            if options.mode == "session" and not options.fake:
                from qtorch.backends.ibm.modes import close_session

                close_session()

    def run(self, batches: Sequence[Batch]) -> list[np.ndarray]:
        """Estimate each batch's ``(rows, program.columns)`` outputs, in as few jobs as possible."""
        from qtorch.backends.ibm import hardware, primitives

        options = self.options
        outputs = [np.zeros((len(batch.angles), batch.program.columns)) for batch in batches]
        if not (jobs := plan_jobs(batches, outputs, options)):
            return outputs
        if stand_in := rehearsal.current():
            stand_in.answer(jobs, options)
            return outputs
        results = self._simulate(jobs) if options.fake else hardware.run(jobs, options)
        for job, result in zip(jobs, results, strict=True):
            primitives.add_outputs(job, result, options)
        return outputs

    def _simulate(self, jobs: list[list[Piece]]) -> list[Any]:
        from qtorch.backends.ibm import fake, primitives

        options = self.options
        device = fake.fake_device(options.name)
        prepared = [primitives.prepare(job, device, options) for job in jobs]
        circuits.note(prepared, device.name, options)
        cost = sum((primitives.estimate(pubs, device, options) for pubs in prepared), Cost())
        require_room(cost, options)
        # Only a new largest pass is worth a line among the many of a training run.
        level = logging.INFO if cost.executions > self._largest_fake_pass else logging.DEBUG
        log.log(level, announcement(cost, device.name, options))
        self._largest_fake_pass = max(cost.executions, self._largest_fake_pass)
        self._fake_passes += 1
        ledger_of(options).spent += cost
        # The fingerprint holds the seed, and keeps layers that share a seed from sharing their shot noise.
        entropy = [int(fingerprint(jobs, options), 16), self._fake_passes]
        random = np.random.default_rng(None if options.seed is None else entropy)
        return [fake.simulate(pubs, device, options, random) for pubs in prepared]
