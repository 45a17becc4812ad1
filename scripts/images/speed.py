"""Draws docs/images/speed.png from the sweep's output.

python benchmarks/sweep.py --quick --output speed.csv
python -m scripts.images.speed speed.csv
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scripts.images import save

_RATIOS = {
    "layer/best": ("QuantumLayer, against PennyLane's best device", "o", "#0072b2"),
    "device/best": ("qtorch.qubit, against the same", "s", "#e69f00"),
    "layer/jit": ("QuantumLayer, against PennyLane under jax.jit", "^", "#009e73"),
}
_KINDS = {
    "plain": "Gradients\nand values",
    "training": "Training",
    "higher": "Higher\nderivatives",
    "diagonal": "Diagonal\ngates",
    "chains": "Shallow\nchains",
    "shots": "Shots",
    "small": "One row,\n2 or 3 wires",
    "arithmetic": "Gate\narithmetic",
    "per-sample": "Per-sample\ngradients",
    "forward": "Inference",
    "large": "Large\nstates",
}


def chart(points: pd.DataFrame) -> Figure:
    """The ratios of each point that a peer can run, grouped by the kind of work and in order of width."""
    points = points.reindex(columns=["kind", *_RATIOS]).dropna(subset=list(_RATIOS), how="all")
    kinds = points.groupby("kind", sort=False)
    places = kinds.ngroup() + 0.7 * ((kinds.cumcount() + 0.5) / kinds.kind.transform("size") - 0.5)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots()
    for column, (label, marker, colour) in _RATIOS.items():
        axes.plot(places, points[column], marker, color=colour, alpha=0.85, ms=5, label=label)
    axes.axhline(1, color="grey", linewidth=1.5)
    axes.set_xticks(range(len(kinds)), [_KINDS.get(kind, kind) for kind in points.kind.unique()])
    axes.set_xticks(np.arange(1, len(kinds)) - 0.5, minor=True)
    axes.set(ylabel="Times as fast", yscale="log", xlim=(-0.5, len(kinds) - 0.5))
    axes.set_title(f"{len(points)} circuits and batch sizes, on a CPU", loc="left")
    axes.yaxis.set_major_formatter("{x:,g}×")
    axes.tick_params(axis="x", which="both", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.grid(axis="x", which="minor", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9, handletextpad=0.1)
    return figure


if __name__ == "__main__":
    save(chart(pd.read_csv(sys.argv[1])), "speed.png")
