"""The figures of an anomaly search."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from qtorch.metrics import BinaryScores
from qtorch.metrics.anomalies import improvement
from qtorch.metrics.separation import LEAST_BACKGROUND
from qtorch.report.page import Section
from qtorch.report.plots import density
from qtorch.report.style import plain

_BINS = 40


def score_section(samples: Mapping[str, tuple[np.ndarray, np.ndarray]], cuts: Sequence[float]) -> Section:
    """The scores and weights (N,) of each of the named `samples`, and each model's cut."""
    ranges = np.array([np.quantile(scores, [0, 0.995]) for scores, _ in samples.values()])
    edges = np.histogram_bin_edges([ranges.min(), max(ranges.max(), *cuts)], _BINS)
    figure = Figure(figsize=(5.6, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, (scores, weights) in samples.items():
        values, _ = density(scores.clip(max=edges[-1]), weights, edges)
        axes.stairs(values, edges, linewidth=1.3, label=plain(name))
    for number, cut in enumerate(cuts):
        axes.axvline(
            cut, ymax=0.7, color="0.4", linestyle="--", linewidth=1, label=None if number else "1% cut"
        )
    axes.set(xlabel="Anomaly score", ylabel="Density", yscale="log", xlim=edges[[0, -1]])
    axes.set_ylim(top=10 * axes.get_ylim()[1])
    axes.legend(loc="upper right")
    caption = (
        "Test set. Each class has unit area, and the last bin holds the scores beyond it. "
        "The cut keeps 1% of the validation background."
    )
    return Section("Scores", caption, figure)


def improvement_section(results: Mapping[str, BinaryScores]) -> Section:
    """The significance improvement of each named method against its signal efficiency."""
    figure = Figure(figsize=(5.6, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, result in results.items():
        _, efficiency, _, value, error = improvement(result)
        (line,) = axes.plot(efficiency, value, label=plain(name))
        axes.fill_between(efficiency, value - error, value + error, color=line.get_color(), alpha=0.2, lw=0)
    axes.axhline(1, color="0.4", linestyle=":", linewidth=1)
    axes.set(xlabel="Signal efficiency", ylabel="Significance improvement", xlim=(0, 1))
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    axes.legend(loc="upper right")
    caption = (
        "Test set. A cut on the score multiplies S / √B by εS / √εB. Bands are statistical errors, and a "
        f"curve ends where fewer than {LEAST_BACKGROUND} effective background events pass."
    )
    return Section("Significance improvement", caption, figure)
