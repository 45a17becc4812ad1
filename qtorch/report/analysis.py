"""The figures that an analysis needs beyond the ROC curve: significance, importance and spectators."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from qtorch.metrics import BinaryScores
from qtorch.metrics.separation import LEAST_BACKGROUND, candidate_cuts, expected_counts, kolmogorov_smirnov
from qtorch.report.page import Section
from qtorch.report.plots import class_name, density
from qtorch.report.style import plain

_MOST_BARS = 25
_BINS = 25


def significance_section(
    result: BinaryScores, yields: np.ndarray, chosen: Sequence[float], classes: Sequence[str]
) -> Section:
    """The significance and the expected events against the cut. `chosen` holds each fold's cut."""
    cuts = candidate_cuts(result.arrays()[0])
    counts = expected_counts(result, yields, cuts)
    z, error = counts.significance()
    figure = Figure(figsize=(5.6, 5), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    upper.plot(cuts, z, color="black")
    upper.fill_between(cuts, z - error, z + error, color="0.85", linewidth=0, label="Simulation statistics")
    for fold, cut in enumerate(chosen):
        upper.axvline(cut, color="C2", linestyle="--", linewidth=1, label=None if fold else "Chosen cut")
    upper.set(ylabel="Expected significance", ylim=(0, 1.35 * np.nanmax([*(z + error), 1e-12])))
    upper.legend(loc="upper left")
    for name, events in zip(classes, (counts.background, counts.signal), strict=True):
        lower.plot(cuts, np.where(events > 0, events, np.nan), label=class_name(name))
    lower.set(xlabel="Cut on the score", ylabel="Events above the cut", yscale="log", xlim=(0, 1))
    lower.legend(loc="best")
    basis = "the yields" if result.weights is not None else "the numbers of rows, as there are no weights"
    caption = (
        f"Z = √(2 [(s + b) ln(1 + s/b) − s]) for one bin, without systematic errors. The test set is scaled "
        f"to {basis}: {yields[1]:,.6g} of {classes[1]} and {yields[0]:,.6g} of {classes[0]}. The curve ends "
        f"where fewer than {LEAST_BACKGROUND} effective background events pass. The cut is chosen on "
        "validation data."
    )
    return Section("Significance", caption, figure)


def importance_section(table: pd.DataFrame, rows: int) -> Section:
    """`table` has each `feature`, its `auc_drop` and the `error`, with the largest drop first."""
    shown = table[:_MOST_BARS][::-1]
    figure = Figure(figsize=(5.6, 1 + 0.24 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(shown)), shown.auc_drop, xerr=shown.error, height=0.7, error_kw={"linewidth": 1})
    axes.set_yticks(range(len(shown)), [plain(name) for name in shown.feature])
    axes.yaxis.set_minor_locator(NullLocator())
    axes.tick_params(axis="y", length=0)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_xlabel("Drop in AUC")
    caption = (
        f"How much the AUC falls when one feature is shuffled among {rows:,} validation examples. Features "
        "that can stand in for each other may all seem unimportant. importance.csv lists every one."
    )
    return Section("Permutation importance", caption, figure)


def spectator_section(
    name: str, values: np.ndarray, result: BinaryScores, passes: np.ndarray, cut: str, classes: Sequence[str]
) -> Section | None:
    """Each class's `values` (N,) before and after a cut, which is described in words. None if all lack."""
    _, labels, weights = result.arrays()
    if not (is_known := np.isfinite(values)).any():
        return None
    edges = _edges(values[is_known])
    figure, distances = Figure(figsize=(4.5 * len(classes), 3.7), layout="constrained"), []
    for label, axes in enumerate(figure.subplots(1, len(classes), squeeze=False)[0]):
        before = is_known & (labels == label)
        after = before & passes
        clipped = values.clip(edges[0], edges[-1])
        if weights[before].sum() > 0:
            shape, _ = density(clipped[before], weights[before], edges)
            axes.stairs(shape, edges, fill=True, alpha=0.4, color=f"C{label}", label="Before the cut")
        if min(weights[before].sum(), weights[after].sum()) > 0:
            shape, error = density(clipped[after], weights[after], edges)
            centres, shape = (edges[1:] + edges[:-1]) / 2, np.where(error > 0, shape, np.nan)
            axes.errorbar(centres, shape, error, fmt="ko", markersize=3, linewidth=1, label="After the cut")
            change = kolmogorov_smirnov(values[before], weights[before], values[after], weights[after])
            distances.append(f"{change.distance:.2f} for {classes[label]}")
        axes.set(
            xlabel=plain(name), ylabel="Density", xlim=edges[[0, -1]], ylim=(0, 1.3 * axes.get_ylim()[1])
        )
        if axes.get_legend_handles_labels()[0]:
            axes.legend(title=class_name(classes[label]), loc="upper right")
    caption = (
        f"Test set, before and after {cut}, each with unit area. The outer bins hold the values beyond them. "
        "A background that takes the signal's shape is sculpted. "
        f"The KS distance between the two shapes is {' and '.join(distances) or 'unknown'}."
    )
    return Section(f"Spectator {name}", caption, figure)


def _edges(values: np.ndarray) -> np.ndarray:
    """Bins for the bulk of `values`. A count has one for each whole number."""
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    if low == high or (high - low <= 2 * _BINS and (values % 1 == 0).all()):
        return np.arange(low - 0.5, high + 1)
    return np.linspace(low, high, _BINS + 1)
