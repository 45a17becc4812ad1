"""The figures of a VQE run."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pennylane as qml
from matplotlib.figure import Figure
from scipy.interpolate import CubicSpline

from qtorch.models.vqe import VariationalState
from qtorch.report.energies import error_curves, with_unit
from qtorch.report.page import Section

_MAX_DRAWN_GATES = 60
_PANELS_PER_ROW = 4


def convergence_section(
    start: float, epochs: Sequence[Mapping[str, float]], exact: float, unit: str, target: float | None
) -> Section:
    """The energy's error at the `start` and at each validation."""
    energies = np.array([start, *(epoch["val/energy"] for epoch in epochs)])
    curve = [0, *(epoch["step"] for epoch in epochs)], energies - exact
    figure = error_curves({"VQE": curve}, "Step", with_unit("Error of the energy", unit), target)
    caption = "The distance from the exact energy. After step 0, it includes the backend's shots and noise."
    return Section("Convergence", caption, figure)


def trial_circuit_section(state: VariationalState) -> Section:
    """A drawing of the circuit at its final angles, or of its start if it is long."""
    gates = qml.tape.make_qscript(state.trial.circuit)(state.angles.detach()).operations
    drawn = qml.tape.QuantumScript(gates[:_MAX_DRAWN_GATES])
    figure, _ = qml.drawer.tape_mpl(drawn, wire_order=sorted(drawn.wires), decimals=3)
    plt.close(figure)  # PennyLane draws through pyplot, which would keep the figure for ever.
    part = (
        f"The first {_MAX_DRAWN_GATES} of {len(gates):,} gates of the" if gates[_MAX_DRAWN_GATES:] else "The"
    )
    caption = f"{part} {state.trial.name} circuit. Below: how it is executed."
    return Section("Circuit", caption, figure, state.layer.explain())


def extrapolation_section(energies: pd.DataFrame, fits: pd.DataFrame) -> Section:
    """The deuteron's energy against the size of the basis. Both tables have `energy`, `error` and `exact`."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    last = fits[fits.states == fits.states.max()]
    names = [*(f"N = {n}" for n in energies.states), *(f"N → ∞\norder {order}" for order in last.order)]
    points = pd.concat([energies, last])
    axes.plot(names, points.exact, "k_", markersize=24, label="From exact diagonalisation")
    axes.errorbar(names, points.energy, points.error.fillna(0), fmt="o", capsize=3, label="From VQE")
    axes.set(xlabel="Oscillator states", ylabel="Energy (MeV)", xmargin=0.1)
    axes.grid(alpha=0.3)
    axes.legend()
    caption = "The energy in each basis, and Lüscher's formula fitted to those of up to three states."
    details = fits.to_string(index=False, float_format="%.4f", na_rep="no fit") if len(fits) else ""
    return Section("Infinite basis", caption, figure, details)


def pauli_term_section(scan: pd.DataFrame) -> Section:
    """A panel for each `term`, with its `mean`, `error` and `exact` value against `theta`."""
    terms = scan.groupby("term", sort=False)
    rows = -(-len(terms) // _PANELS_PER_ROW)
    figure = Figure(figsize=(11, 0.7 + 2.7 * rows), layout="constrained")
    for index, (name, term) in enumerate(terms, start=1):
        axes = figure.add_subplot(rows, _PANELS_PER_ROW, index)
        fine = np.linspace(term.theta.min(), term.theta.max(), 200)
        axes.plot(fine, CubicSpline(term.theta, term.exact)(fine), color="black", linewidth=1, label="Exact")
        axes.errorbar(term.theta, term["mean"], term.error, fmt="o", ms=2, capsize=3, label="Measured")
        axes.set(xlabel="θ (rad)", title=f"⟨{name}⟩", ylim=(-1.1, 1.1))
        axes.grid(alpha=0.3)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    states = scan.states.iloc[0]
    other_angle = ", with η at its optimum" if states > 2 else ""
    caption = f"Each term of the Hamiltonian against θ{other_angle}."
    if scan.error.any():
        caption += " The bars are the binomial errors of the shots; error mitigation adds to the scatter."
    return Section(f"Pauli terms, {states} states", caption, figure)
