"""Plots that suit any classifier."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qtorch.metrics import BinaryScores, ClassScores
from qtorch.metrics.rates import bounded
from qtorch.report.style import plain

_MAX_ANNOTATED_CLASSES = 20
_PANELS_PER_ROW = 5
_MAX_PANELS = 3
_LINES = ("-", "--", ":", "-.")
_CURVE_LABELS = {"loss": "Loss", "error": "Error rate", "distance": "Energy distance"}


def class_name(label: str) -> str:
    """A class as a legend names it. A bare number would say nothing there."""
    return f"Class {label}" if label.isdigit() and plain(label) == label else plain(label)


def density(values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A histogram (bins,) of unit area, and its errors."""
    sums, squares = (np.histogram(values, edges, weights=each)[0] for each in (weights, weights**2))
    scale = weights.sum() * np.diff(edges)
    return sums / scale, np.sqrt(squares) / abs(scale)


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
                steps, values = np.transpose([(epoch["step"], epoch.get(key, np.nan)) for epoch in epochs])
                restarts = 1 + np.flatnonzero(np.diff(steps) <= 0)  # Each fold has a line of its own.
                points = (np.insert(each.astype(float), restarts, np.nan) for each in (steps, values))
                axes.plot(*points, marker=".", markersize=3, linewidth=1, label=legend)
        seen = [value for epoch in epochs if (value := epoch.get(f"train/{name}", 0)) > 0]
        if seen and max(seen) > 5 * min(seen):
            axes.set_yscale("log", nonpositive="mask")
        axes.set(xlabel="Step", ylabel=_CURVE_LABELS.get(name, plain(name)))
        axes.xaxis.minorticks_off()
        if axes.get_yscale() == "linear":
            axes.yaxis.minorticks_off()
        if axes.lines:
            axes.legend()
    return figure


def roc_curves(results: Mapping[str, BinaryScores]) -> Figure:
    """Efficiency against the false positive rate, on a log scale if an AUC is close to 1."""
    figure = Figure(figsize=(5.6, 4.2), layout="constrained")
    axes = figure.subplots()
    areas = {name: result.auc() for name, result in results.items()}
    colours = len(rcParams["axes.prop_cycle"])
    for number, (name, result) in enumerate(results.items()):
        digits = 6 if areas[name] > 0.999 else 3
        area = "out of range" if len(bounded({name: areas[name]})) > 1 else f"{areas[name]:.{digits}f}"
        line = _LINES[number // colours % len(_LINES)]
        axes.plot(*result.roc(), linestyle=line, label=f"{class_name(name)} (AUC {area})")
    scale = "log" if max(areas.values()) > 0.9 else "linear"
    axes.set(xscale=scale, xlabel="False positive rate", ylabel="Efficiency", ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    axes.set_xlim(0 if scale == "linear" else None, 1)
    axes.legend(loc="lower right", fontsize=9.5 if len(results) <= 12 else 6)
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
        text = format(
            counts[row, column],
            "," if counts.dtype.kind == "i" else ",.4g" if abs(counts[row, column]) < 1e3 else ",.0f",
        )
        if len(classes) <= 4 and 0 <= shares[row].min() <= shares[row].max() <= 1:
            text += f"\n{100 * share:.{3 if 0 < min(share, 1 - share) < 0.01 else 1}f}%"
        axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.5 else "black")
    names = [plain(name) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > 40 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.set(xlabel="Prediction", ylabel="Label")
    return figure


def score_histograms(
    result: ClassScores, classes: Sequence[str], training: ClassScores | None = None
) -> Figure:
    """Each class's scores in the test, with any from `training` as points, and the p-values of their KS test.

    With more than two classes, each has a panel for its probability in that class and in the others.
    """
    if len(classes) == 2:
        figure = Figure(figsize=(5.6, 4.2), layout="constrained")
        panels = {1: figure.subplots()}
        legends = list(map(class_name, classes))
    else:
        shown = min(len(classes), _MAX_ANNOTATED_CLASSES)
        rows, columns = math.ceil(shown / _PANELS_PER_ROW), min(shown, _PANELS_PER_ROW)
        figure = Figure(figsize=(2.6 * columns, 0.5 + 2.2 * rows), layout="constrained")
        panels = {index: figure.add_subplot(rows, columns, index + 1) for index in range(shown)}
        legends = ["Other classes", "That class"]
    p_values = [] if training is None else result.agreement(training)
    for index, axes in panels.items():
        trained = None if training is None else training.against_rest(index)
        _histograms(axes, result.against_rest(index), trained, legends)
        axes.set_xlabel(f"Probability of {plain(classes[index])}")
        if index % _PANELS_PER_ROW == 0 or len(classes) == 2:
            axes.set_ylabel("Density")
        if p_values and len(classes) > 2:
            axes.minorticks_off()
            axes.text(
                0.5, 0.9, f"KS p = {p_values[index]:.2g}", transform=axes.transAxes, ha="center", size=9
            )
    if len(classes) == 2:
        tests = ", ".join(f"{p:.2g} ({name})" for name, p in zip(legends, p_values, strict=False))
        title = f"KS test: p = {tests}" if tests else None
        panels[1].legend(loc="upper center", ncols=2, title=title, title_fontsize=9.5)
    else:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _histograms(
    axes: Axes, test: BinaryScores, training: BinaryScores | None, legends: Sequence[str]
) -> None:
    edges = np.linspace(0, 1, 21)

    def shape(result: BinaryScores, label: int) -> tuple[np.ndarray, np.ndarray]:
        scores, labels, weights = result.arrays()
        return density(scores[labels == label], weights[labels == label], edges)

    for label, name in enumerate(legends):
        colour, (values, errors) = f"C{label}", shape(test, label)
        axes.stairs(values, edges, color=colour, linewidth=1.3, label=f"{name}, test")
        axes.stairs(values + errors, edges, baseline=values - errors, fill=True, color=colour, alpha=0.25)
        if training is not None:
            values, errors = shape(training, label)
            points = (edges[1:] + edges[:-1]) / 2, np.where(errors > 0, values, np.nan), errors
            axes.errorbar(
                *points, fmt="o", color=colour, markersize=3, linewidth=1, label=f"{name}, training"
            )
    axes.set(xlim=(0, 1), ylim=(0, 1.3 * axes.get_ylim()[1]))
