"""Tagging performance against the jets' kinematics."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from qtorch.metrics.rates import CLIPPED
from qtorch.metrics.tagging import tagging_summary
from qtorch.report.page import Section

_VARIABLES = {"pt": ("pT", "Jet pT (GeV)", 1e-3), "eta": ("η", "Jet η", 1.0)}
_QUANTITIES = {"efficiency": "Efficiency ε (%)", "mistag": "Mistag ω (%)", "power": "Power ε(1 − 2ω)² (%)"}
_JETS_PER_BIN = 250
_MAX_BINS = 8


def tagging_sections(
    taggers: Mapping[str, Tensor],
    labels: Tensor,
    weights: Tensor | None,
    spectators: Mapping[str, np.ndarray],
) -> list[Section]:
    """A figure for each of pT (MeV) and η among the `spectators`. `taggers` hold tags (N,) by name."""
    sections = []
    for key, (name, axis_label, unit) in _VARIABLES.items():
        if key in spectators:
            bins = int(np.clip(len(labels) // _JETS_PER_BIN, 2, _MAX_BINS))
            caption = (
                f"Test jets in {bins} equally filled bins, with cuts chosen on validation data. Noise alone "
                f"raises the power of a bin by about {100 * bins / len(labels):.2g} percentage points."
            )
            figure = binned_tagging(taggers, labels, weights, spectators[key] * unit, bins, axis_label)
            sections.append(Section(f"Tagging against jet {name}", caption, figure))
    return sections


def binned_tagging(
    taggers: Mapping[str, Tensor],
    labels: Tensor,
    weights: Tensor | None,
    variable: np.ndarray,
    bins: int,
    axis_label: str,
) -> Figure:
    """Efficiency, mistag and power with their errors, in `bins` quantiles of `variable` (N,)."""
    figure = Figure(figsize=(11, 3.7), layout="constrained")
    panels = figure.subplots(1, len(_QUANTITIES))
    members = [torch.tensor(rows) for rows in np.array_split(np.argsort(variable), bins)]
    centres = np.array([variable[rows.numpy()].mean() for rows in members])
    for place, (name, tags) in enumerate(taggers.items()):
        summaries = [
            tagging_summary(tags[rows], labels[rows], None if weights is None else weights[rows])
            for rows in members
        ]
        shift = (
            (place - (len(taggers) - 1) / 2) * 0.015 * np.ptp(centres)
        )  # So that error bars do not overlap.
        for axes, quantity in zip(panels, _QUANTITIES, strict=True):
            values, errors = (
                np.array([100 * summary[key] for summary in summaries])
                for key in (quantity, f"{quantity}_error")
            )
            values[[quantity + CLIPPED in each for each in summaries]] = np.nan
            if quantity == "mistag":
                values[[summary["efficiency"] == 0 for summary in summaries]] = np.nan
            axes.errorbar(centres + shift, values, errors, fmt="o-", markersize=4, linewidth=1, label=name)
    for axes, label in zip(panels, _QUANTITIES.values(), strict=True):
        axes.set(xlabel=axis_label, ylabel=label, ylim=(0, None))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
