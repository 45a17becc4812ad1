"""Plots that suit any classifier."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from qtorch.metrics import BinaryScores


def learning_curves(epochs: Sequence[Mapping[str, float]]) -> Figure:
    """Loss and error rate against the step, from the values that `History` keeps."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (name, label) in zip(
        figure.subplots(1, 2), [("loss", "Loss"), ("error", "Error rate")], strict=True
    ):
        for stage, legend in (("train", "Training"), ("val", "Validation")):
            values = [epoch.get(f"{stage}/{name}", np.nan) for epoch in epochs]
            axes.plot([epoch["step"] for epoch in epochs], values, marker=".", label=legend)
        if any(epoch.get(f"train/{name}", 0) > 0 for epoch in epochs):
            axes.set_yscale("log", nonpositive="mask")
        axes.set(xlabel="Step", ylabel=label)
        axes.grid(alpha=0.3)
        axes.legend()
    return figure


def roc_curves(results: Mapping[str, BinaryScores]) -> Figure:
    """Efficiency against the false positive rate, on a log scale that resolves AUCs close to 1."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, result in results.items():
        axes.plot(*result.roc(), label=f"{name} (AUC {result.auc():.6f})")
    axes.set(xscale="log", xlabel="False positive rate", ylabel="Efficiency", ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    """`counts` (classes, classes), indexed by label and prediction, with each row's shares."""
    figure = Figure(figsize=(4.4, 3.8), layout="constrained")
    axes = figure.subplots()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{counts[row, column]:,}\n{share:.3%}"
        axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.5 else "black")
    axes.set_xticks(range(len(classes)), classes)
    axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel="Prediction", ylabel="Label")
    return figure
