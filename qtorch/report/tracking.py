"""The figures of a tracking run."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import nn

from qtorch.data import HitGraph
from qtorch.metrics import BinaryScores
from qtorch.report.circuit import circuit_sections
from qtorch.report.page import Section
from qtorch.report.plots import confusion_matrix, learning_curves, roc_curves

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
    baseline: BinaryScores,
    graphs: Sequence[HitGraph],
) -> list[Section]:
    """The report's figures. `result` and `baseline` score the edges of the test `graphs`, in order."""
    predictions = result.decide(result.scores).split([graph.edges.shape[1] for graph in graphs])
    largest = max(range(len(graphs)), key=lambda index: len(predictions[index]))
    return [
        Section(
            "Learning curves",
            "Means over each epoch. The loss covers every round; the error, only the last.",
            learning_curves(epochs),
        ),
        Section(
            "ROC curve",
            "Test edges. The baseline ranks them by |z0|, how far off centre they meet the beam line.",
            roc_curves({"Model": result, "|z0| alone": baseline}),
        ),
        Section(
            "Confusion matrix",
            "Test edges. An edge is accepted when its score is above 0.5.",
            confusion_matrix(result.confusion_matrix().numpy(), ["Fake", "True"]),
        ),
        Section(
            "Event display",
            f"Right and wrong edges of the largest test graph, {graphs[largest].name}.",
            event_display(graphs[largest], predictions[largest].numpy()),
        ),
        *circuit_sections(model),
    ]


def event_display(graph: HitGraph, predictions: np.ndarray) -> Figure:
    """The edges of a labelled graph across and along the beam, coloured by how `predictions` (E,) fared."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    across, along = figure.subplots(1, 2, width_ratios=(1, 1.4))
    r, phi, z = graph.hits.T
    views = {across: np.column_stack([r * np.cos(phi), r * np.sin(phi)]), along: np.column_stack([z, r])}
    for label, prediction, name, colour, width in _OUTCOMES:
        edges = graph.edges.T[(graph.labels == label) & (predictions == prediction)]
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
