"""The figures of a regression."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qtorch.metrics.regression import Residuals
from qtorch.report.page import Section
from qtorch.report.style import plain

_MOST_TARGETS = 8
_MOST_POINTS = 3000
_PANELS_PER_ROW = 4


def regression_sections(
    results: Mapping[str, Residuals], names: Sequence[str], feature: tuple[str, np.ndarray] | None
) -> list[Section]:
    """The figures for the first of the `results`, with the others beside it. One `feature` gives curves."""
    shown, model = names[:_MOST_TARGETS], next(iter(results.values()))
    cut = f" These are the first {len(shown)} of the {len(names)} targets." if len(shown) < len(names) else ""
    caption = (
        "The mean of prediction minus target, and half the width of its central 68%, in bins of the target "
        "that hold equally many rows. A prediction that minimises the squared error leans towards the middle "
        f"of the range, so some bias at both ends is expected.{cut}"
    )
    if feature is None:
        first = Section("Predictions", f"Against the target.{cut}", _scatter(model, shown))
    else:
        first = Section(
            "Fitted curves", f"The data, with any errors as a band.{cut}", _curves(model, shown, *feature)
        )
    return [first, Section("Bias and resolution", caption, _profiles(results, shown))]


def panels(count: int, width: float = 3.3, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, four to a row."""
    columns = min(count, _PANELS_PER_ROW)
    rows, scale = math.ceil(count / columns), 1.5 if count == 1 else 1.0
    figure = Figure(figsize=(scale * width * columns, scale * height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _scatter(result: Residuals, names: Sequence[str]) -> Figure:
    figure, plots = panels(len(names))
    rows = slice(None, None, 1 + len(result.targets) // _MOST_POINTS)
    for column, (name, axes) in enumerate(zip(names, plots, strict=True)):
        targets = result.targets[rows, column]
        axes.plot(targets, result.predictions[rows, column], ".", markersize=2, rasterized=True)
        axes.axline((targets[0], targets[0]), slope=1, color="black", linewidth=0.8)
        axes.set(xlabel=plain(name), ylabel="Prediction")
    return figure


def _curves(result: Residuals, names: Sequence[str], feature: str, values: np.ndarray) -> Figure:
    figure, plots = panels(len(names))
    rows = np.argsort(values)[:: 1 + len(values) // _MOST_POINTS]
    x = values[rows]
    for column, (name, axes) in enumerate(zip(names, plots, strict=True)):
        targets = result.targets[rows, column]
        if result.errors is not None:
            errors = result.errors[rows, column]
            axes.fill_between(x, targets - errors, targets + errors, color="0.85", linewidth=0)
        axes.plot(x, targets, ".", color="black", markersize=2, label="Data")
        axes.plot(x, result.predictions[rows, column], label="Model")
        axes.set(
            xlabel=plain(feature), ylabel=plain(name), xscale="log" if 0 < 100 * x[0] < x[-1] else "linear"
        )
    plots[0].legend()
    return figure


def _profiles(results: Mapping[str, Residuals], names: Sequence[str]) -> Figure:
    figure, plots = panels(2 * len(names), *((4.6, 3.4) if len(names) == 1 else ()))
    for column, name in enumerate(names):
        profiles = {label: result.profile(column) for label, result in results.items()}
        for axes, quantity in zip(plots[2 * column : 2 * column + 2], ("bias", "resolution"), strict=True):
            for number, (label, bins) in enumerate(profiles.items()):
                style: dict[str, Any] = (
                    {"fmt": "o-", "zorder": 3} if number == 0 else {"fmt": "--", "alpha": 0.8}
                )
                errors = bins[f"{quantity}_error"]
                axes.errorbar(
                    bins["mean"], bins[quantity], errors, label=label, markersize=3, linewidth=1, **style
                )
            axes.axhline(0, color="black", linewidth=0.5)
            axes.set(xlabel=plain(name), ylabel=quantity.capitalize())
    plots[0].legend()
    return figure
