"""The figures of an ansatz search."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from qtorch.models.rl.records import Records
from qtorch.report.energies import error_curves, with_unit
from qtorch.report.page import Section
from qtorch.report.style import plain

_SMALLEST_SHOWN = 1e-3  # Of the target error. The angles are optimised no further.


def learning_section(steps: Sequence[Mapping[str, float]], unit: str, target: float) -> Section:
    """Successes, circuit sizes and errors against the episode, from what `AnsatzSearch.steps` yields."""
    history = pd.DataFrame(steps).set_index("episodes")
    errors = ["median_error", "threshold", "best_error"]
    history[errors] = history[errors].clip(lower=_SMALLEST_SHOWN * target)
    panels = {
        "Share": {"success_rate": "Episodes that succeed", "exploration": "Random actions"},
        "Gates": {"mean_gates": "Mean of the episodes", "best_gates": "Best circuit"},
        with_unit("Error", unit): dict(zip(errors, ["Median", "Threshold", "Best circuit"], strict=True)),
    }
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, (label, curves) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for column, legend in curves.items():
            axes.plot(history[column], marker=".", markersize=3, label=legend)
        axes.set(xlabel="Episode", ylabel=label)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.axes[0].set_ylim(0, 1.03)
    figure.axes[1].set_ylim(bottom=0)
    figure.axes[2].set_yscale("log")
    caption = (
        "An episode succeeds when its error comes below the moving threshold. The best circuit is the "
        "smallest within the target error or, until there is one, that of the lowest energy."
    )
    return Section("Learning", caption, figure)


def size_section(
    searches: Mapping[str, Records], results: pd.DataFrame, exact: float, unit: str, target: float
) -> Section:
    """Error against gates: a curve for each search, and a point for each `method` in `results`."""
    floor, curves = _SMALLEST_SHOWN * target, {}
    for name, records in searches.items():
        gates = sorted({size.gates for size in records.by_size})
        curves[name] = gates, [max(records.lowest_energy(count) - exact, floor) for count in gates]
    figure = error_curves(curves, "Gates", with_unit("Error of the energy", unit), target)
    axes = figure.axes[0]
    for index, row in enumerate(results.itertuples()):
        label = None if row.method in searches else plain(row.method)
        axes.plot(row.gates, np.maximum(row.error, floor), "*", markersize=12, color=f"C{index}", label=label)
    axes.set_xscale("symlog", linthresh=1, linscale=0.2, subs=range(2, 10))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.set_xlim(left=0)
    axes.legend()
    caption = (
        "The lowest error that each search reached with at most so many gates. A star is a method's result. "
        "Errors below a thousandth of the target are drawn at that level."
    )
    return Section("Circuit size", caption, figure, results.to_string(index=False))
