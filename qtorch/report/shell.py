"""The figures of a shell-model run."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qtorch.models.means import Reading
from qtorch.physics.shell.system import spin_label
from qtorch.report.energies import error_curves, level_scheme, step_curves
from qtorch.report.page import Section


def shell_sections(
    steps: Sequence[Mapping[str, float]],
    levels: pd.DataFrame,
    occupations: pd.DataFrame,
    readings: Mapping[str, Sequence[Reading]],
    target: float,
) -> list[Section]:
    """`levels` has the columns of levels.csv, and `occupations` the found and exact ones by orbit."""
    circuits = {
        f"Level {level:.0f}, restart {restart:.0f}" if restart else f"Level {level:.0f}": rows
        for (level, restart), rows in pd.DataFrame(steps).groupby(["level", "restart"])
    }
    errors = {name: (rows["layers"], rows["energy_relative_error"]) for name, rows in circuits.items()}
    cnots = {name: (rows["layers"], rows["cnots"]) for name, rows in circuits.items()}
    found = levels.dropna(subset="energy")
    energies = {"Exact": levels["energy_exact"].tolist(), "Circuit": found["energy"].tolist()}
    spins = {"Exact": levels["J_exact"], "Circuit": found["J"]}
    labels = {name: [f"J = {spin_label(spin)}" for spin in column] for name, column in spins.items()}
    sections = [
        Section(
            "Error against layers",
            f"As a share of the exact ground-state energy, {energies['Exact'][0]:.4f} MeV. Each curve is "
            "one circuit, against the level that it was grown for.",
            error_curves(errors, "Layers", "Relative error", target),
        ),
        Section(
            "CNOTs against layers",
            "Each Pauli rotation of weight w counts 2(w − 1), with no cancellations and no routing.",
            step_curves(cnots, "Layers", "CNOTs"),
        ),
        Section("Levels", "J is from J(J + 1) = ⟨J²⟩.", level_scheme(energies, "MeV", labels)),
        Section("Occupations", "Of each orbit, in the ground state.", _occupations(occupations)),
    ]
    if readings:
        caption = (
            "The finished circuits, measured. Bars are standard errors from shots; lines are exact levels."
        )
        sections.append(Section("On the backend", caption, _readings(readings, energies["Exact"])))
    return sections


def _occupations(occupations: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(max(4.0, 1.5 + 0.8 * len(occupations)), 3.4), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(occupations))
    axes.bar(places - 0.2, occupations["occupation_exact"], 0.4, label="Exact")
    axes.bar(places + 0.2, occupations["occupation"], 0.4, label="Circuit")
    axes.set_xticks(places, occupations.index)
    axes.set_ylabel("Nucleons")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _readings(readings: Mapping[str, Sequence[Reading]], exact: Sequence[float]) -> Figure:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for level, row in enumerate(zip(*readings.values(), strict=True)):
        places = np.arange(len(row)) + 0.04 * level
        errors = [reading.error or 0.0 for reading in row]
        axes.errorbar(
            places, [reading.energy for reading in row], errors, fmt=f"oC{level % 10}", label=f"Level {level}"
        )
        axes.axhline(exact[level], color=f"C{level % 10}", linestyle="--", linewidth=1)
    axes.set_xticks(range(len(readings)), [name.replace("_", " ").capitalize() for name in readings])
    axes.set(xlim=(-0.5, len(readings) - 0.5), ylabel="Energy (MeV)")
    axes.legend()
    return figure
