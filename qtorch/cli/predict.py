"""Scoring hit graphs with a trained model."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qtorch.cli.checkpoint import load_run
from qtorch.cli.run_folder import atomic_write, belongs_to_run
from qtorch.data import HitGraph, TrackMLData
from qtorch.data.hit_graph import join_labels
from qtorch.metrics import BinaryScores
from qtorch.models import EdgeClassifier

log = logging.getLogger(__name__)

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def predict(
    run: Path, source: Path, output: Path, phi_sectors: int | None = None, trust: bool = False
) -> None:
    """Score every edge of the graphs at `source` with the model of `run`, and write them to `output`."""
    if belongs_to_run(output) or output.is_dir() or output.suffix.lower() == ".npz":
        raise ValueError(
            f"--output {output} is a folder, a hit graph or a run's own file. Name a new CSV file."
        )
    model, data = load_run(run, trust)
    if phi_sectors is not None:
        data.phi_sectors = phi_sectors
    graphs = data.read(source)
    scores = score_edges(model, data, graphs)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_predictions(output, graphs, scores)
    log.info("Wrote %s edges of %d graphs to %s", f"{sum(map(len, scores)):,}", len(graphs), output)
    labels = join_labels(graphs)
    if labels is not None and len(np.unique(labels)) == 2:
        summary = BinaryScores(torch.cat(scores), torch.tensor(labels)).summary()
        log.info("Against their labels: accuracy %.5f, AUC %.6f", summary["accuracy"], summary["auc"])


@torch.no_grad()
def score_edges(model: EdgeClassifier, data: TrackMLData, graphs: Sequence[HitGraph]) -> list[Tensor]:
    """For each graph, the probability (E,) that each of its edges is true."""
    model.eval()
    scores = [model(data.features(graph)) for graph in graphs]
    if not all(graph_scores.isfinite().all() for graph_scores in scores):
        raise FloatingPointError("The model gives NaN scores, so its weights have diverged or are damaged.")
    return scores


def write_predictions(path: Path, graphs: Sequence[HitGraph], scores: Sequence[Tensor]) -> None:
    """Write a CSV with one row for each edge. It has a label column if every graph has labels."""
    counts = [graph.edges.shape[1] for graph in graphs]
    inner_hit, outer_hit = np.concatenate([graph.edges for graph in graphs], axis=1)
    all_scores = torch.cat(list(scores))
    columns = {
        "file": np.repeat(np.array([_as_text(graph.name) for graph in graphs], dtype=object), counts),
        "edge": np.concatenate([np.arange(count) for count in counts]),
        "inner_hit": inner_hit,
        "outer_hit": outer_hit,
        "label": join_labels(graphs),
        "prediction": BinaryScores.decide(all_scores).numpy(),
        "score": all_scores.numpy(),
    }
    table = pd.DataFrame({name: column for name, column in columns.items() if column is not None})
    with atomic_write(path) as temporary:
        table.to_csv(temporary, index=False)


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from reading `cell` as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
