"""Plots that suit any solver of ground and excited states."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qtorch.report.style import plain

Values = Sequence[float] | np.ndarray

_SMALLEST_ERROR = 1e-16  # An error of exactly zero has no place on a log scale.
_MAX_MARKED_POINTS = 100


def with_unit(quantity: str, unit: str) -> str:
    """An axis label."""
    return f"{quantity} ({plain(unit)})" if unit else quantity


def step_curves(curves: Mapping[str, tuple[Values, Values]], xlabel: str, ylabel: str) -> Figure:
    """Each curve is (steps or layers, values)."""
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, (steps, values) in curves.items():
        axes.plot(steps, values, marker="." if len(steps) <= _MAX_MARKED_POINTS else None, label=plain(name))
    axes.set(xlabel=xlabel, ylabel=ylabel)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def error_curves(
    curves: Mapping[str, tuple[Values, Values]], xlabel: str, ylabel: str, target: float | None = None
) -> Figure:
    """`step_curves` of the size of the energy's error, on a log scale."""
    sizes = {name: (x, np.maximum(np.abs(errors), _SMALLEST_ERROR)) for name, (x, errors) in curves.items()}
    (axes,) = (figure := step_curves(sizes, xlabel, ylabel)).axes
    axes.set_yscale("log")
    if target:
        axes.axhline(target, color="black", linestyle="--", linewidth=1, label="Target")
        axes.legend()
    return figure


def level_scheme(
    columns: Mapping[str, Values], unit: str = "", labels: Mapping[str, Sequence[str]] | None = None
) -> Figure:
    """A column of levels for each method. `labels` gives some columns a text for each level, such as J."""
    figure = Figure(figsize=(1.5 + 2.4 * len(columns), 4.5), layout="constrained")
    axes = figure.subplots()
    lowest, highest = (pick(pick(levels) for levels in columns.values()) for pick in (min, max))
    span = max(highest - lowest, 0.05 * abs(lowest)) or 1.0
    for place, (name, levels) in enumerate(columns.items()):
        axes.hlines(levels, place - 0.4, place, color=f"C{place}", linewidth=2)
        texts = (labels or {}).get(name, [""] * len(levels))
        height = -np.inf
        for level, text in sorted(zip(levels, texts, strict=True)):
            height = max(level, height + 0.05 * span)  # Keeps the texts of close levels apart.
            axes.text(place + 0.03, height, f"{level:z.4f}  {plain(text)}", va="center", size="small")
        highest = max(highest, height)
    axes.set_xticks(np.arange(len(columns)) - 0.2, [plain(name) for name in columns])
    axes.set(xlim=(-0.55, len(columns) - 0.4), ylim=(lowest - 0.08 * span, highest + 0.08 * span))
    axes.set_ylabel(with_unit("Energy", unit))
    return figure
