"""Plots that suit any classifier."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qtorch.metrics import BinaryScores, ClassScores

_MAX_ANNOTATED_CLASSES = 20
_PANELS_PER_ROW = 5
_MAX_PANELS = 3
_CURVE_LABELS = {"loss": "Loss", "error": "Error rate"}


def plain(text: object) -> str:
    """A user's text, short enough for a figure and safe from being read as mathematics or as hidden."""
    return str(text)[:30].replace("$", r"\$").replace("_", "\u200b_", str(text).startswith("_"))


def learning_curves(epochs: Sequence[Mapping[str, float]]) -> Figure:
    """A panel for each of the first few quantities that were logged, against the step."""
    logged = (key.removeprefix("train/").removeprefix("val/") for epoch in epochs for key in epoch)
    names = [name for name in dict.fromkeys(["loss", *logged]) if name != "step"][:_MAX_PANELS]
    figure = Figure(figsize=(4.5 * len(names), 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for key, legend in (
            (f"train/{name}", "Training"),
            (f"val/{name}", "Validation"),
            (name, plain(name)),
        ):
            if any(key in epoch for epoch in epochs):
                values = [epoch.get(key, np.nan) for epoch in epochs]
                axes.plot([epoch["step"] for epoch in epochs], values, marker=".", label=legend)
        seen = [value for epoch in epochs if (value := epoch.get(f"train/{name}", 0)) > 0]
        if seen and max(seen) > 5 * min(seen):
            axes.set_yscale("log", nonpositive="mask")
        axes.set(xlabel="Step", ylabel=_CURVE_LABELS.get(name, plain(name)))
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    return figure


def roc_curves(results: Mapping[str, BinaryScores]) -> Figure:
    """Efficiency against the false positive rate, on a log scale if an AUC is close to 1."""
    figure = Figure(figsize=(6.5, 4 + 0.12 * len(results)), layout="constrained")
    axes = figure.subplots()
    areas = {name: result.auc() for name, result in results.items()}
    for name, result in results.items():
        digits = 6 if areas[name] > 0.999 else 3
        axes.plot(*result.roc(), label=f"{plain(name)} (AUC {areas[name]:.{digits}f})")
    scale = "log" if max(areas.values()) > 0.9 else "linear"
    axes.set(xscale=scale, xlabel="False positive rate", ylabel="Efficiency", ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    """`counts` (classes, classes), indexed by label and prediction, with each row's shares."""
    side = min(max(3.8, 0.55 * len(classes)), 10)
    figure = Figure(figsize=(side + 0.6, side), layout="constrained")
    axes = figure.subplots()
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals == 0, 1, totals)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares) if len(classes) <= _MAX_ANNOTATED_CLASSES else ():
        text = format(counts[row, column], "," if counts.dtype.kind == "i" else ".3g")
        if len(classes) <= 4:
            text += f"\n{100 * share:.{3 if counts.sum() > 1e4 else 1}f}%"
        axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.5 else "black")
    names = [plain(name) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > 40 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Prediction", ylabel="Label")
    return figure


def score_histograms(result: ClassScores, classes: Sequence[str]) -> Figure:
    """A panel for each class, with its probability in that class and in the others. Two classes need one."""
    if len(classes) == 2:
        figure = Figure(figsize=(6.5, 4), layout="constrained")
        _histograms(figure.subplots(), result.against_rest(1), classes[1], classes)
    else:
        shown = classes[:_MAX_ANNOTATED_CLASSES]
        rows, columns = math.ceil(len(shown) / _PANELS_PER_ROW), min(len(shown), _PANELS_PER_ROW)
        figure = Figure(figsize=(2.4 * columns, 0.4 + 2.1 * rows), layout="constrained")
        for index, name in enumerate(shown):
            axes = figure.add_subplot(rows, columns, index + 1)
            _histograms(axes, result.against_rest(index), name, ("Other classes", "That class"))
    figure.supylabel("Density", size="medium")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def _histograms(axes: Axes, result: BinaryScores, signal: str, legends: Sequence[str]) -> None:
    for label, legend in enumerate(legends):
        rows = result.labels == label
        weights = None if result.weights is None else result.weights[rows].numpy()
        density, edges = np.histogram(result.scores[rows].numpy(), 20, (0, 1), weights=weights, density=True)
        axes.stairs(density, edges, label=plain(legend), linewidth=1.5)
    axes.set_xlabel(f"Probability of {plain(signal)}")
    axes.grid(alpha=0.3)
