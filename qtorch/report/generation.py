"""The figures of a generator."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from qtorch.metrics.generation import Sample
from qtorch.report.page import Section
from qtorch.report.plots import density
from qtorch.report.regression import panels
from qtorch.report.style import plain

_MOST_COLUMNS, _MOST_PAIRS, _MOST_POINTS, _BINS = 12, 4, 2000, 30


def generation_sections(real: Sample, generated: Mapping[str, Sample], names: Sequence[str]) -> list[Section]:
    """The test events against the first of the `generated` samples, with the others in the marginals."""
    shown, model = names[:_MOST_COLUMNS], next(iter(generated.values()))
    cut = f" These are the first {len(shown)} of the {len(names)} columns." if len(shown) < len(names) else ""
    sections = [Section("Marginals", f"Each column, at unit area.{cut}", _marginals(real, generated, shown))]
    if len(names) > 1:
        captions = (
            f"Pearson's coefficients.{cut}",
            "Equally many events, in the most correlated pairs of columns.",
        )
        sections.append(Section("Correlations", captions[0], _correlations(real, model, shown)))
        sections.append(Section("Pairs of columns", captions[1], _pairs(real, model, names)))
    return sections


def _marginals(real: Sample, generated: Mapping[str, Sample], names: Sequence[str]) -> Figure:
    figure, plots = panels(len(names))
    for column, (name, axes) in enumerate(zip(names, plots, strict=True)):
        values = real.events[:, column]
        low, high = np.quantile(values, [0.001, 0.999])
        if (values % 1 == 0).all() and high - low <= 2 * _BINS:
            edges = np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
        else:
            edges = np.histogram_bin_edges([low, high], _BINS)
        heights, errors = density(values, real.weights, edges)
        centres = (edges[1:] + edges[:-1]) / 2
        axes.errorbar(centres, heights, errors, fmt=".", color="black", linewidth=0.8, label="Test events")
        for (label, sample), line in zip(generated.items(), ("-", "--"), strict=False):
            heights = density(sample.events[:, column], sample.weights, edges)[0]
            axes.stairs(heights, edges, linestyle=line, label=label)
        axes.set(xlabel=plain(name), ylabel="Density", ylim=(0, None))
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _correlations(real: Sample, model: Sample, names: Sequence[str]) -> Figure:
    size = len(names)
    figure, plots = panels(2, 3.2 + 0.25 * size, 2.6 + 0.25 * size)
    for axes, title, sample in zip(plots, ("Test events", "Model"), (real, model), strict=True):
        matrix = sample.correlations()[:size, :size]
        axes.imshow(matrix, vmin=-1.5, vmax=1.5, cmap="RdBu_r")
        for (row, column), value in np.ndenumerate(matrix):
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=8)
        axes.set_xticks(range(size), map(plain, names), rotation=45, ha="right")
        axes.set_yticks(range(size), map(plain, names))
        axes.tick_params(which="both", length=0)
        axes.set_title(title)
    return figure


def _pairs(real: Sample, model: Sample, names: Sequence[str]) -> Figure:
    strengths = np.abs(real.correlations())
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: -strengths[pair])[:_MOST_PAIRS]
    count, shares = min(_MOST_POINTS, len(real.events)), real.weights.clip(min=0)
    # Points have no weight, so they are drawn by it.
    rows = np.random.default_rng(0).choice(len(shares), count, bool(np.ptp(shares)), shares / shares.sum())
    figure, plots = panels(len(pairs))
    for (first, second), axes in zip(pairs, plots, strict=True):
        for label, events, colour in (
            ("Test events", real.events[rows], "black"),
            ("Model", model.events[:count], "C0"),
        ):
            axes.plot(
                *events[:, [first, second]].T, ".", markersize=1.5, color=colour, label=label, rasterized=True
            )
        axes.set(xlabel=plain(names[first]), ylabel=plain(names[second]))
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=5)
    return figure
