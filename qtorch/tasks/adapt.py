"""The task of finding a nucleus's lowest states by ADAPT-VQE."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from qtorch.metrics.energies import summarise_energies
from qtorch.models.adapt import AdaptVQE
from qtorch.models.means import Reading
from qtorch.physics.shell import ShellModel
from qtorch.physics.shell.basis import occupied
from qtorch.physics.shell.excitations import cnot_count
from qtorch.physics.shell.space import DEGENERATE
from qtorch.physics.shell.system import LEAST_FIDELITY, spin_label
from qtorch.report.shell import shell_sections
from qtorch.tasks.energy import EnergyTask
from qtorch.tasks.task import Outcome
from qtorch.training.fit import Fit

_ROUNDING = 1e-13  # Relative. No target can be tighter.


class AdaptTask(EnergyTask):
    """Sets the levels that `AdaptVQE` finds beside those of exact diagonalisation."""

    title = "Nuclear shell model"
    model_type = AdaptVQE
    data_type = ShellModel
    pairing = "model=adapt_vqe goes with system=shell."
    tables = ("levels.csv", "layers.csv")

    def test(self, model: AdaptVQE, system: ShellModel, fit: Fit) -> Outcome:
        exact_energies, exact_states = model.exact_states()
        states = [ansatz.amplitudes(system) for ansatz in model.levels]
        found = pd.DataFrame(
            {
                "energy": [system.energy(state) for state in states],
                "J": [system.spin(state) for state in states],
                "fidelity": [
                    (state @ exact) ** 2 for state, exact in zip(states, exact_states, strict=False)
                ],
                "layers": [len(ansatz.angles) for ansatz in model.levels],
                "cnots": [ansatz.cnots for ansatz in model.levels],
            }
        )
        # Any mixture of a degenerate level's states is exact, so the overlap with one of them means nothing.
        partners = (abs(exact_energies[: len(found), None] - exact_energies) < DEGENERATE).sum(1)
        found["fidelity"] = found["fidelity"].where(partners == 1)
        exact = pd.DataFrame(
            {"energy_exact": exact_energies, "J_exact": [system.spin(state) for state in exact_states]}
        )
        levels = (
            exact.join(found.astype({"layers": "Int64", "cnots": "Int64"})).rename_axis("level").reset_index()
        )
        occupations = pd.DataFrame(
            {
                "occupation": system.occupations(states[0]),
                "occupation_exact": system.occupations(exact_states[0]),
            }
        )

        target = max(model.target_error, _ROUNDING)
        limit = _limit(model, len(model.levels[0].angles))
        in_levels = [system.is_in_level(state, level) for level, state in enumerate(states)]
        metrics, findings = summarise_energies(
            found["energy"].to_numpy(),
            exact_energies,
            system.unit,
            target,
            relative=True,
            limit=limit,
            in_ground_state=in_levels[0],
        )
        for level, values in enumerate(levels.drop(columns="level").to_dict("records")):
            metrics |= {_prefix(level) + name: value for name, value in values.items() if pd.notna(value)}
        for level in range(1, len(found)):
            is_near = metrics[_prefix(level) + "energy_error"] <= target * (abs(exact_energies[0]) or 1)
            metrics[_prefix(level) + "target_reached"] = float(is_near and in_levels[level])
        for name, column in occupations.items():
            metrics |= {f"{name}/{orbit.replace(' ', '_')}": value for orbit, value in column.items()}
        restarts = len({(step["level"], step["restart"]) for step in fit.epochs if step["restart"]})
        metrics |= {"restarts": restarts, "qubits": system.wires, "dimension": len(system.space)}
        findings += _circuit_findings(model, levels, in_levels, target, restarts)

        readings = model.measurement(system, model.levels)
        if readings:
            wires, encoding = model.measurement.wires(system), model.measurement.encoding
            findings.append(f"Measured on the backend, on {wires} qubits in the {encoding} encoding:")
        for name, by_level in readings.items():
            for level, reading in enumerate(by_level):
                metrics |= _reading_metrics(f"{_prefix(level)}{name}/", reading, exact_energies[level])
                findings.append(_reading_finding(name, level, reading, exact_energies[level]))
        return Outcome(
            metrics,
            {"levels.csv": levels, "layers.csv": _layers(model)},
            partial(shell_sections, fit.epochs, levels, occupations, readings, model.target_error),
            findings,
        )


def _prefix(level: int) -> str:
    return f"excited/{level}/" if level else ""


def _circuit_findings(
    model: AdaptVQE, levels: pd.DataFrame, in_levels: list[bool], target: float, restarts: int
) -> list[str]:
    lines, scale = [], abs(levels["energy_exact"][0]) or 1
    for row, ansatz, is_right in zip(levels.itertuples(), model.levels, in_levels, strict=False):
        line = (
            f"Level {row.level}: J = {spin_label(row.J)} (exact {spin_label(row.J_exact)}), starting "
            f"qubits {occupied(ansatz.start)}, layers {row.layers:,}, CNOTs {row.cnots:,}"
        )
        if (error := abs(row.energy - row.energy_exact)) > target * scale:
            line += f". It misses the target, {error:.2g} MeV off: {_cause(model, row)}."
        lines.append(line)
        if np.isnan(row.fidelity):
            lines.append(
                "  The exact level is degenerate: its J and occupations are those of one state in it."
            )
        elif not is_right:
            lines.append(
                f"  It is not the exact state: that needs its J and an overlap of {LEAST_FIDELITY:.0%}, and "
                f"the overlap is {row.fidelity:.0%}."
            )
            if not row.level and (spin := round(2 * row.J_exact) / 2) > abs(model.system.two_m) / 2:
                lines.append(f"  system.projection={spin:g} leaves out all the states of lower J.")
    if restarts:
        lines.append(
            f"Circuits that stalled too high and were begun again from another determinant: {restarts}"
        )
    return lines


def _limit(model: AdaptVQE, layers: int) -> str | None:
    """The setting that kept a circuit from growing, if any."""
    if model.ansatz == "ucc":
        return "the UCC ansatz is fixed"
    return f"it has reached model.max_layers={model.max_layers}" if layers >= model.max_layers else None


def _cause(model: AdaptVQE, row: Any) -> str:
    if row.energy < row.energy_exact:
        return "it holds some of a lower state. Lower model.target_error, or raise model.penalty"
    stall = "it stalled, and no restart came lower within model.restarts and model.max_layers"
    return _limit(model, row.layers) or stall


def _reading_metrics(prefix: str, reading: Reading, exact: float) -> dict[str, float]:
    values = {
        "energy": reading.energy,
        "energy_error": abs(reading.energy - exact),
        "energy_shot_error": reading.error,
    }
    return {prefix + name: value for name, value in values.items() if value is not None}


def _reading_finding(name: str, level: int, reading: Reading, exact: float) -> str:
    error = "" if reading.error is None else f" ± {reading.error:.4f}"
    share = f", {abs(reading.energy / exact - 1):.2%} from the exact level" if exact else ""
    return f"  Level {level}, {name.replace('_', ' ')}: {reading.energy:.4f}{error} MeV{share}"


def _layers(model: AdaptVQE) -> pd.DataFrame:
    rows = [
        (level, number, *excitation, angle, cnot_count(excitation))
        for level, ansatz in enumerate(model.levels)
        for number, (excitation, angle) in enumerate(
            zip(ansatz.excitations.tolist(), ansatz.angles.tolist(), strict=True), start=1
        )
    ]
    return pd.DataFrame(rows, columns=["level", "layer", "p", "q", "r", "s", "angle", "cnots"])
