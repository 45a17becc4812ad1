"""The figures of a tracking run."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor, nn

from qtorch.data import HitGraph
from qtorch.metrics import BinaryScores
from qtorch.models.reconstruction import REFERENCE_PT
from qtorch.report.circuit import circuit_sections
from qtorch.report.page import Section
from qtorch.report.plots import confusion_matrix, learning_curves, roc_curves

_PT_BINS = np.array([0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1, 1.4, 2, 3, 5, 10, 20])  # GeV
_ETA_BINS = np.linspace(-4, 4, 21)
# Label, prediction, legend, colour and line width. Mistakes come last, so that they are drawn on top.
_OUTCOMES = (
    (0, 0, "Fake, rejected", "#d5d9de", 0.3),
    (1, 1, "True, found", "#5b9bd0", 0.4),
    (1, 0, "True, missed", "#000000", 2.5),
    (0, 1, "Fake, accepted", "#e4460a", 2.5),
)


def tracking_sections(
    model: nn.Module,
    epochs: Sequence[Mapping[str, float]],
    result: BinaryScores,
    ranking: str,
    baseline: BinaryScores,
    largest: HitGraph,
    largest_scores: Tensor,
    tracks: pd.DataFrame,
    particles: pd.DataFrame,
) -> list[Section]:
    """The report's figures. The tables are as in `Verdict`.

    `result` and `baseline` score the test edges, the latter by the quantity that `ranking` names.
    """
    return [
        Section(
            "Learning curves",
            "Means over each epoch. The loss covers every round; the error, only the last.",
            learning_curves(epochs),
        ),
        Section(
            "ROC curve",
            f"Test edges. The baseline ranks them by the {ranking} of their track, and is not trained.",
            roc_curves({"Model": result, f"{ranking} alone": baseline}),
        ),
        Section(
            "Confusion matrix",
            "Test edges. An edge is accepted when its score is above 0.5.",
            confusion_matrix(result.confusion_matrix().numpy(), ["Fake", "True"]),
        ),
        Section(
            "Tracks",
            "A track finds a particle if they share over half of the hits of each, and is fake otherwise. "
            "The panels against η count what the metrics count. Bars are 68% Wilson intervals.",
            track_rates(tracks, particles),
        ),
        Section(
            "Event display",
            f"Right and wrong edges of the largest test graph, {largest.name}.",
            event_display(largest, result.decide(largest_scores).numpy()),
        ),
        *circuit_sections(model),
    ]


def track_rates(tracks: pd.DataFrame, particles: pd.DataFrame) -> Figure:
    """The efficiency for `particles` and the fake rate of `tracks`, each against pT and η."""
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    rows = (
        ("Efficiency", "Particle", particles, particles.counted, particles.found),
        ("Fake rate", "Track", tracks, tracks.pt > REFERENCE_PT, tracks.fake),
    )
    for (by_pt, by_eta), (rate, kind, table, counted, passed) in zip(
        figure.subplots(2, 2), rows, strict=True
    ):
        _draw_rate(by_pt, table.pt.to_numpy(), passed.to_numpy(), _PT_BINS)
        _draw_rate(by_eta, table.eta[counted].to_numpy(), passed[counted].to_numpy(), _ETA_BINS)
        by_pt.set(xscale="log", xlabel=f"{kind} pT (GeV)", ylabel=rate, xlim=_PT_BINS[[0, -1]])
        by_pt.set_xticks(ticks := [0.1, 0.2, 0.5, 1, 2, 5, 10], map(str, ticks))
        by_eta.set(xlabel=f"{kind} η", xlim=_ETA_BINS[[0, -1]])
    return figure


def _draw_rate(axes: Axes, values: np.ndarray, passed: np.ndarray, bins: np.ndarray) -> None:
    """The share that `passed` in each bin. The outer bins take the values beyond them."""
    values = values.clip(bins[0], bins[-1])
    total, count = np.histogram(values, bins)[0], np.histogram(values[passed], bins)[0]
    centres, half_widths = ((bins[1:] + bins[:-1]) / 2)[total > 0], (np.diff(bins) / 2)[total > 0]
    count, total = count[total > 0], total[total > 0]
    rate, middle = count / total, (count + 0.5) / (total + 1)
    spread = np.sqrt(count * (1 - rate) + 0.25) / (total + 1)
    errors = abs(np.stack([middle - spread, middle + spread]) - rate)
    axes.errorbar(centres, rate, errors, half_widths, fmt="o", markersize=3, linewidth=1)
    axes.grid(alpha=0.3)


def event_display(graph: HitGraph, predictions: np.ndarray) -> Figure:
    """The edges of a labelled graph across and along the beam, coloured by how `predictions` (E,) fared."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    across, along = figure.subplots(1, 2, width_ratios=(1, 1.4))
    r, phi, z = graph.hits.T
    views = {across: np.column_stack([r * np.cos(phi), r * np.sin(phi)]), along: np.column_stack([z, r])}
    for label, prediction, name, colour, width in _OUTCOMES:
        edges = graph.edges.T[(graph.labels == label) & (predictions == prediction)]
        width = min(width, max(0.5, 20 / np.sqrt(len(edges) + 1)))  # Many thick lines would hide the rest.
        entry = f"{name} ({len(edges):,})"
        for axes, points in views.items():
            axes.add_collection(
                LineCollection(list(points[edges]), colors=colour, linewidths=width, label=entry)
            )
            axes.autoscale_view()
    across.set(xlabel="x (mm)", ylabel="y (mm)", aspect="equal")
    across.locator_params(nbins=5)
    along.set(xlabel="z (mm)", ylabel="r (mm)")
    legend = figure.legend(handles=along.collections, loc="outside upper center", ncols=4, frameon=False)
    for line in legend.get_lines():
        line.set_linewidth(2.5)
    return figure
