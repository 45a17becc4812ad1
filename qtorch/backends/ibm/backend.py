"""The device that runs circuits through Qiskit Runtime."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from qtorch.backends.device import Batch, Runner
from qtorch.backends.ibm.errors import BudgetError, require_qiskit
from qtorch.backends.ibm.options import Options, checked_layout
from qtorch.backends.ibm.plan import Piece, executions, fingerprint, plan_jobs
from qtorch.backends.protocol import Backend, Capabilities
from qtorch.backends.shift import ShiftRunner
from qtorch.circuit.program import Program

log = logging.getLogger(__name__)

DEFAULT_BUDGET = 500_000
DEFAULT_FAKE = "fake_fez"
MITIGATIONS = ("unmitigated", "readout_mitigated", "zero_noise_extrapolated")

# Kept for the process and not for the object, since layers copy their backend and configs build many.
_spent: Counter[Options | None] = Counter()
_hardware_passes: Counter[str] = Counter()


class IBMBackend(Backend):
    """An IBM quantum computer or, with ``fake``, Qiskit's noisy simulation of one.

    Args:
        name: The device. None is the least busy one, or ``fake_fez``.
        fake: Simulate a snapshot of the device here, with no account and at no cost.
        shots: Repetitions of each circuit, in each basis, at each setting of its angles.
        seed: Fixes a fake device's shots. On hardware, only a run with the same seed collects earlier jobs.
        layout: The device's qubit for each wire. None lets the transpiler choose.
        optimization_level: The transpiler's effort, from 0 to 3.
        resilience_level: 0 for raw shots, 1 to mitigate readout errors, 2 to extrapolate to zero noise too.
        mode: ``job``, ``batch`` or ``session``. A session needs a paid plan, and bills the time between jobs.
        session_seconds: The longest that a session may last.
        budget: The most executions (circuits times shots) that this process may submit, through this and all
            other backends on hardware. None is 500,000 there, and no limit on a fake device.
        reuse_jobs: Collect the jobs that an earlier process submitted for the same request.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        fake: bool = False,
        shots: int = 1024,
        seed: int | None = None,
        layout: Sequence[int] | None = None,
        optimization_level: int = 2,
        resilience_level: int = 0,
        mode: str = "job",
        session_seconds: int = 600,
        budget: int | None = None,
        reuse_jobs: bool = True,
    ) -> None:
        require_qiskit()
        # Qiskit logs every transpiler pass and every job, which would bury the count of executions.
        for library in ("qiskit", "qiskit_ibm_runtime", "qiskit_aer"):
            if not (logger := logging.getLogger(library)).level:
                logger.setLevel(logging.WARNING)
        self.options = Options(
            name=DEFAULT_FAKE if fake and name is None else name,
            fake=fake,
            shots=shots,
            seed=seed,
            layout=checked_layout(layout),
            optimization_level=optimization_level,
            resilience_level=resilience_level,
            mode=mode,
            session_seconds=session_seconds,
            budget=DEFAULT_BUDGET if budget is None and not fake else budget,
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
        variants = (
            IBMBackend(**asdict(replace(self.options, resilience_level=level)))
            for level in levels or [self.options.resilience_level]
        )
        return {MITIGATIONS[each.options.resilience_level]: each for each in variants}

    @property
    def spent(self) -> int:
        """The executions that count against the budget so far."""
        return _spent[self._account]

    def reseed(self, seed: int, place: Sequence[int]) -> None:
        """As in `Backend`, for a fake device that has a seed of its own."""
        self._fake_passes = int(np.random.SeedSequence(place).generate_state(1, np.uint64)[0])

    def describe(self) -> str:
        """Where and how circuits run. It contacts nobody."""
        options = self.options
        device = options.name or "the least busy IBM device"
        return (
            f"{device}{' (simulated)' * options.fake} through Qiskit Runtime's "
            f"{'Estimator' if options.resilience_level else 'Sampler'}, {options.shots:,} shots, "
            f"resilience level {options.resilience_level}"
            + ("" if options.budget is None else f", a budget of {options.budget:,} executions")
        )

    def run(self, batches: Sequence[Batch]) -> list[np.ndarray]:
        """Estimate each batch's ``(rows, program.columns)`` outputs, in as few jobs as possible."""
        from qtorch.backends.ibm.primitives import add_outputs

        outputs = [np.zeros((len(batch.angles), batch.program.columns)) for batch in batches]
        if jobs := plan_jobs(batches, outputs, self.options):
            results = self._simulate(jobs) if self.options.fake else self._run_on_hardware(jobs)
            for job, result in zip(jobs, results, strict=True):
                add_outputs(job, result, self.options)
        return outputs

    @property
    def _account(self) -> Options | None:
        """All hardware draws on one account. Each configuration of a fake device has its own."""
        return self.options if self.options.fake else None

    def _simulate(self, jobs: list[list[Piece]]) -> list[Any]:
        from qtorch.backends.ibm import fake, primitives

        options = self.options
        device = fake.fake_device(options.name)
        prepared = [primitives.prepare(job, device, options) for job in jobs]
        cost = self._affordable_cost(jobs)
        # Only a new largest pass is worth a line among the many of a training run.
        self._announce(logging.INFO if cost > self._largest_fake_pass else logging.DEBUG, jobs, device.name)
        self._largest_fake_pass = max(cost, self._largest_fake_pass)
        self._fake_passes += 1
        _spent[self._account] += cost
        # The fingerprint holds the seed, and keeps layers that share a seed from sharing their shot noise.
        entropy = [int(fingerprint(jobs, options), 16), self._fake_passes]
        random = np.random.default_rng(None if options.seed is None else entropy)
        return [fake.simulate(pubs, device, options, random) for pubs in prepared]

    def _run_on_hardware(self, jobs: list[list[Piece]]) -> list[Any]:
        from qtorch.backends.ibm import hardware

        request = fingerprint(jobs, self.options)
        keyed = {f"{request}-{_hardware_passes[request]}-{index}": job for index, job in enumerate(jobs)}
        try:
            recorded = {key: hardware.recorded_job(key) for key in keyed if self.options.reuse_jobs}
            started = {key: job for key, job in recorded.items() if job is not None}
            if missing := {key: job for key, job in keyed.items() if key not in started}:
                started |= self._submit(missing)
            results = hardware.results(started)
        except BaseException:
            hardware.close_sessions()
            raise
        # Counted only now: a retry finds the same jobs, and a repeat of a finished pass gets fresh shots.
        _hardware_passes[request] += 1
        return [results[key] for key in keyed]

    def _submit(self, jobs: dict[str, list[Piece]]) -> dict[str, Any]:
        from qtorch.backends.ibm import account, hardware, journal, primitives

        options = self.options
        self._affordable_cost(list(jobs.values()))
        device = account.real_device(options.name)
        prepared = {key: primitives.prepare(job, device, options) for key, job in jobs.items()}
        self._announce(
            logging.WARNING, list(jobs.values()), device.name
        )  # Shown even if logging is not set up.
        started = {}
        with hardware.execution_mode(device, options) as mode:
            for key, pubs in prepared.items():
                entry = journal.Entry.new(device.name, executions(jobs[key], options))
                _spent[self._account] += entry.executions  # First, since a job may start without our knowing.
                started[key] = hardware.submit(key, entry, pubs, mode, options)
        return started

    def _affordable_cost(self, jobs: list[list[Piece]]) -> int:
        cost, budget = sum(executions(job, self.options) for job in jobs), self.options.budget
        if budget is not None and self.spent + cost > budget:
            raise BudgetError(
                f"This pass needs {cost:,} executions, and {budget - self.spent:,} of the budget of "
                f"{budget:,} are left, so it was not submitted. "
                "Use fewer shots or rows, or raise backend.budget."
            )
        return cost

    def _announce(self, level: int, jobs: list[list[Piece]], device: str) -> None:
        cost, budget = sum(executions(job, self.options) for job in jobs), self.options.budget
        circuits = sum(len(piece.angles) for job in jobs for piece in job)
        log.log(
            level,
            f"Submitting {cost:,} executions to {device}: {circuits:,} circuits "
            f"at {self.options.shots:,} shots, in {len(jobs)} job{'s' * (len(jobs) > 1)}. "
            f"That makes {self.spent + cost:,}"
            + (" so far." if budget is None else f" of the budget of {budget:,}."),
        )
