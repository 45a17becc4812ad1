"""Curves of several groups of runs, sized for a journal's page."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from qtorch.metrics import BinaryScores
from qtorch.report.compare_errors import with_total_error
from qtorch.report.compare_groups import Group, estimate, is_number, series
from qtorch.report.style import renamed

EFFICIENCIES = np.linspace(0, 1, 1001)

# Okabe and Ito's colours, which colour-blind readers can tell apart. Lines and markers serve print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LINES = ("-", "--", "-.", ":")
_MARKERS = "os^vD"
_LOG_AXIS_RATIO = 10
_MAX_TICKS = 10
_ROUNDING = 1e-16  # Where an error of exactly 0 is drawn.


def false_positive_rates(result: BinaryScores) -> np.ndarray:
    """The ROC curve at `EFFICIENCIES`, where the curves of several seeds can be averaged."""
    false_rates, true_rates = (rates.numpy() for rates in result.roc())
    # Negative weights can make the efficiency fall back; each one then counts where it is first reached.
    return np.interp(EFFICIENCIES, np.maximum.accumulate(true_rates), false_rates)


def roc_figure(groups: Sequence[Group], baselines: Mapping[str, np.ndarray]) -> Figure:
    """Each group's false positive rate at fixed efficiency, averaged over seeds, and its inverse.

    The `baselines` are such rates at `EFFICIENCIES`, by name.
    """
    figure = _figure(7)
    linear, rejection = figure.subplots(1, 2)
    linear.plot([0, 1], [0, 1], color="0.75", linewidth=0.8)
    entries = {}
    for group, style in zip(groups, _styles(), strict=False):
        mean, error = estimate([run.results for run in group.runs if run.results is not None])
        band = {"color": style["color"], "alpha": 0.2, "linewidth": 0}
        (entries[group.label()],) = linear.plot(mean, EFFICIENCIES, **style | {"marker": ""})
        linear.fill_betweenx(EFFICIENCIES, mean - error, mean + error, **band)
        rejection.plot(EFFICIENCIES, _inverse(mean), **style | {"marker": ""})
        rejection.fill_between(EFFICIENCIES, _inverse(mean + error), _inverse(mean - error), **band)
    for (name, rates), line in zip(baselines.items(), cycle(_LINES[::-1]), strict=False):
        grey = {"color": "0.35", "linestyle": line, "linewidth": 1.3}
        (entries[name],) = linear.plot(rates, EFFICIENCIES, **grey)
        rejection.plot(EFFICIENCIES, _inverse(rates), **grey)
    linear.set(xlabel="False positive rate", ylabel="Efficiency", xlim=(0, 1), ylim=(0, 1.01))
    rejection.set(xlabel="Efficiency", ylabel="Background rejection", xlim=(0, 1))
    # From the curves alone, since a band grows without limit where the rate is compatible with zero.
    rejection.set_ylim(1, 1.5 * np.nanmax([line.get_ydata() for line in rejection.lines]))
    rejection.set_yscale("log")
    return _finish(figure, entries)


def sweep_figure(groups: Sequence[Group], key: str, metric: str, metric_label: str) -> Figure:
    """`metric` against the setting `key`. A group with no value on the axis is a horizontal line."""
    figure = _figure(4.8)
    axes = figure.subplots()
    numbers: dict[str, Any] = {g.text(key): g.settings[key] for g in groups if is_number(g.settings.get(key))}
    names = list(dict.fromkeys(group.text(key) for group in groups if key in group.settings))
    places = numbers or {name: place for place, name in enumerate(names)}
    lines, entries = series(groups, key), {}
    for index, ((label, members), style) in enumerate(zip(lines.items(), _styles(), strict=False)):
        points = []
        for group in members:
            if key in group.settings and group.text(key) in places:
                points.append((places[group.text(key)], *with_total_error(group, metric)))
            else:
                entries[group.label()] = _level(axes, group, metric, style["color"])
        if points:
            # Named values have no order to join, and room to set the lines' points side by side.
            shift = 0 if numbers else 0.5 * ((index + 0.5) / len(lines) - 0.5)
            joined = style if numbers else style | {"linestyle": ""}
            x, means, errors = np.transpose(sorted(points))
            entries[label] = axes.errorbar(x + shift, means, errors, capsize=2, markersize=4, **joined)
    if any(f"{metric}_exact" in run.metrics for group in groups for run in group.runs):
        exact = [
            (places[g.text(key)], g.metric(f"{metric}_exact").mean) for g in groups if g.text(key) in places
        ]
        (entries["Exact"],) = axes.plot(*np.reshape(exact, (-1, 2)).T, "k_", markersize=14)
    if numbers:
        _numeric_axis(axes, sorted(numbers.values()))
    else:
        axes.set_xticks(range(len(names)), map(_plain, names), rotation=30 * (len(names) > 4))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel=_plain(key.removesuffix("._target_")), ylabel=_plain(metric_label))
    return _finish(figure, entries)


def energy_error_figure(groups: Sequence[Group]) -> Figure:
    """A row for each group, with every seed's error on a log scale."""
    figure = _figure(7)
    labels = [_plain(group.label(), 45) for group in groups]
    figure.set_figheight(1 + 0.3 * len(groups) + 0.15 * "".join(labels).count("\n"))
    axes = figure.subplots()
    for row, group in enumerate(groups):
        errors = np.maximum([run.metrics["energy_error"] for run in group.runs], _ROUNDING)
        axes.plot(errors, np.full(len(errors), row), "o", color=_COLOURS[0], alpha=0.6)
    axes.set_yticks(range(len(groups)), labels)
    axes.set(xscale="log", xlabel="|Energy − exact|, in the system's unit", ylim=(len(groups) - 0.5, -0.5))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.tick_params(labelsize=9)
    axes.grid(alpha=0.25)
    return figure


def _level(axes: Axes, group: Group, metric: str, colour: str) -> Any:
    mean, error = map(float, with_total_error(group, metric))
    if np.isfinite(error):
        axes.axhspan(mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
    return axes.axhline(mean, color=colour, linestyle=":")


def _numeric_axis(axes: Axes, values: Sequence[float]) -> None:
    if values[0] > 0 and values[-1] >= _LOG_AXIS_RATIO * values[0]:
        axes.set_xscale("log")
    if len(values) <= _MAX_TICKS:
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.xaxis.set_minor_locator(NullLocator())


def _styles() -> Iterator[dict[str, Any]]:
    for colour, line, marker in zip(cycle(_COLOURS), cycle(_LINES), cycle(_MARKERS)):
        yield {"color": colour, "linestyle": line, "marker": marker, "linewidth": 1.3}


def _figure(width: float) -> Figure:
    return Figure(figsize=(width, 3.1), layout="constrained")


def _finish(figure: Figure, entries: dict[str, Any]) -> Figure:
    """Ticks, and a legend below, for which the figure grows."""
    for axes in figure.axes:
        axes.tick_params(direction="in", which="both", top=True, right=True, labelsize=9)
    characters = int(figure.get_figwidth() * 13)
    labels = [_plain(label, characters - 8) for label in entries]
    columns = min(max(1, characters // (max(map(len, labels)) + 8)), len(labels))
    lines = -(-len(labels) // columns) + sum(label.count("\n") for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.2 * lines)
    figure.legend(
        entries.values(), labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    return figure


def _inverse(rates: np.ndarray) -> np.ndarray:
    return 1 / np.where(rates > 0, rates, np.nan)


def _plain(text: str, width: int = 100) -> str:
    """The user's label for `text`, or else `text` wrapped, and safe from being read as mathematics."""
    return label if (label := renamed(text)) != text else textwrap.fill(text, width).replace("$", r"\$")
