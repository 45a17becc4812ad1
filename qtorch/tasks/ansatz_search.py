"""The task of finding a ground state by searching for a small circuit."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pennylane as qml
import torch
from threadpoolctl import threadpool_limits

from qtorch.metrics.energies import summarise_energies
from qtorch.models.means import Reading, repeats_on
from qtorch.models.rl import AnsatzSearch
from qtorch.models.rl.baselines import Result, hardware_efficient, own_circuit, random_search
from qtorch.models.rl.records import Records
from qtorch.models.vqe import VariationalState
from qtorch.physics.system import System
from qtorch.report.ansatz_search import learning_section, size_section
from qtorch.report.page import Section
from qtorch.report.vqe import trial_circuit_section
from qtorch.tasks.energy import EnergyTask
from qtorch.tasks.task import Outcome
from qtorch.training.fit import Fit

log = logging.getLogger(__name__)

AGENT, RANDOM, LAYERED = "Agent", "Random search", "Hardware-efficient"

_REPEATS = 20  # With shots, the final circuit is measured this often, and the scatter gives the error.
_LAYERED_ALLOWANCE = 3  # The hardware-efficient circuit may grow to this many times the agent's limit.
_PREFIXES = {AGENT: "circuit/", RANDOM: "baseline/random_", LAYERED: "baseline/hardware_efficient_"}


class AnsatzSearchTask(EnergyTask):
    """Sets the agent's circuit beside a random search's and the usual fixed circuits."""

    title = "Ansatz search"
    model_type = AnsatzSearch
    pairing = "model=rl_vqe takes a small system, such as system=lih."
    tables = ("circuit.csv", "comparison.csv")

    @torch.no_grad()
    def test(self, model: AnsatzSearch, system: System, fit: Fit) -> Outcome:
        state = VariationalState(system, model.trial_state(), system.hamiltonian(), model.backend)
        energy, shot_error = Reading.of(state(repeats_on(model.backend, _REPEATS)).numpy())
        is_found = model.best_circuit().energy - model.exact <= model.target_error
        is_noisy = is_found and not model.backend.capabilities.state
        limit = "the circuit is within it, but the backend's noise raises the energy" if is_noisy else None
        metrics, findings = summarise_energies(
            [energy],
            [model.exact],
            system.unit,
            model.target_error,
            shot_error=shot_error,
            limit=limit,
            in_ground_state=state.is_ground_state(),
        )

        with threadpool_limits(1, "blas"):  # As in the agent's own search.
            searches, results = _compare(model, system)
        table = pd.DataFrame(
            {"method": name, **size._asdict(), "energy": lowest, "error": abs(lowest - model.exact)}
            for name, (size, lowest) in results.items()
        )
        for row in table.to_dict("records"):
            prefix = _PREFIXES.get(row["method"], "baseline/trial_state_")
            metrics |= {prefix + name: row[name] for name in ("gates", "cnots", "depth", "error")}
            findings.append(
                "{method}: {gates} gates, {cnots} of them CNOTs, depth {depth}, error {error:.2g} ".format(
                    **row
                )
                + system.unit
            )
        metrics |= {"search/episodes": model.stage.episodes, "search/steps": model.agent.replay.added}
        findings.append(verdict(results[AGENT], results[RANDOM], model.exact, model.target_error))
        if not model.backend.capabilities.state:
            metrics["energy_noiseless"] = results[AGENT].energy
            findings.append(
                "The search and these errors are free of shots and noise; only the energy has them."
            )

        def sections() -> Sequence[Section]:
            return [
                trial_circuit_section(state),
                learning_section(fit.epochs, system.unit, model.target_error),
                size_section(searches, table, model.exact, system.unit, model.target_error),
            ]

        return Outcome(
            metrics, {"circuit.csv": _gate_table(state), "comparison.csv": table}, sections, findings
        )


def _compare(model: AnsatzSearch, system: System) -> tuple[dict[str, Records], dict[str, Result]]:
    """Each search's records, and each method's circuit."""
    environment, steps = model.environment, model.agent.replay.added
    ceiling, generator = model.exact + model.target_error, np.random.default_rng([model.seed, 1])
    log.info("Comparing with a random search that also places %s gates", f"{steps:,}")
    searches = {
        AGENT: model.records,
        RANDOM: random_search(environment, steps, model.max_gates, ceiling, generator),
    }
    chosen = {AGENT: model.best_circuit(), RANDOM: searches[RANDOM].smallest(ceiling, environment.tolerance)}
    results = {
        name: Result(environment.gate_set.size(circuit.actions), circuit.energy)
        for name, circuit in chosen.items()
    }
    results[LAYERED] = hardware_efficient(
        environment, _LAYERED_ALLOWANCE * model.max_gates, ceiling, generator
    )
    if trial := system.trial_state():
        results[trial.name] = own_circuit(trial, system.hamiltonian(), environment.tolerance, generator)
    return searches, results


def verdict(agent: Result, random: Result, exact: float, target: float) -> str:
    """Whether learning paid: by gates where both reach the target, and otherwise by error."""
    errors = agent.energy - exact, random.energy - exact
    if max(errors) <= target:
        wins, gain = agent.size.gates < random.size.gates, "needs fewer gates"
    else:
        wins, gain = errors[0] <= target or errors[0] < errors[1] - 0.01 * target, "comes closer"
    if wins:
        return f"At an equal budget, the agent {gain} than random search."
    return "At an equal budget, random search does at least as well as the agent."


def _gate_table(state: VariationalState) -> pd.DataFrame:
    """One row for each gate, in time order."""
    gates = qml.tape.make_qscript(state.trial.circuit)(state.trial.angles).operations
    rows = [
        (gate.name, gate.wires[-1], None, float(gate.data[0]))
        if gate.data
        else (gate.name, *gate.wires[::-1], None)
        for gate in gates
    ]
    return pd.DataFrame(rows, columns=["gate", "wire", "control", "angle"]).astype({"control": "Int64"})
