"""What a VQE run adds for the Lipkin–Meshkov–Glick model: its excited states."""

from functools import partial

import numpy as np
import pandas as pd

from qtorch.metrics.jackknife import jackknife_error
from qtorch.models.vqe import VQE
from qtorch.physics.lmg import BASES, LMG
from qtorch.report.energies import level_scheme
from qtorch.report.page import Section
from qtorch.tasks.task import Outcome
from qtorch.tasks.vqe import VQETask


class LMGTask(VQETask):
    """VQE for the LMG model, with excited states from the quantum equation of motion."""

    data_type = LMG
    tables = ("levels.csv",)

    def study(self, model: VQE, system: LMG, readings: np.ndarray) -> tuple[list[float], Outcome]:
        (energy,), _ = super().study(model, system, readings)
        return _excited_states(model, system, energy)


def _excited_states(model: VQE, system: LMG, energy: float) -> tuple[list[float], Outcome]:
    """The levels from the ground state's `energy` up, by the equation of motion in the system's basis."""
    state = model.state
    readings = state.measure(system.qeom_observables(), state.angles.expand(model.repeats, -1)).numpy()
    # One set of measurements serves every basis, so the report compares them all.
    levels = {basis: energy + np.append(0, system.gaps(readings.mean(0), basis)) for basis in BASES}
    exact = system.exact_energies(system.particles + 1)
    chosen = levels[system.qeom]

    errors = jackknife_error(partial(system.gaps, basis=system.qeom), readings)
    metrics = {
        f"excited/{level}/gap_shot_error": float(error)
        for level, error in enumerate([] if errors is None else errors, start=1)
    }
    findings = [f"Excited states are from the quantum equation of motion ({BASES[system.qeom]})"]
    if len(chosen) == 1:
        findings.append("It has no stable root for this state.")
    elif model.shots and errors is None:
        findings.append("The gaps have no errors, since their number changes with the shots. Use more shots.")
    table = pd.DataFrame({name: pd.Series(values) for name, values in ({"exact": exact} | levels).items()})

    def sections() -> list[Section]:
        figure = level_scheme({"Exact": exact} | {f"qEOM, {BASES[name]}": levels[name] for name in BASES})
        caption = "The multiplet J = N/2, in units of the level spacing, with each basis of operators."
        return [Section("Levels", caption, figure)]

    tables = {"levels.csv": table.reset_index(names="level")}
    return list(chosen), Outcome(metrics, tables, sections, findings)
