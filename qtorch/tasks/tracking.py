"""The task of classifying track segments, and joining them into tracks."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qtorch.data import HitGraph, TrackMLData
from qtorch.data.cache import save_arrays
from qtorch.data.event_files import EventFiles, find_events, read_event
from qtorch.data.tracking.graph_files import geometric_arrays
from qtorch.data.tracking.hit_graph import event_name, join_labels, merge
from qtorch.metrics import BinaryScores, ClassScores
from qtorch.metrics.bootstrap import standard_error
from qtorch.models import EdgeClassifier
from qtorch.models.reconstruction import (
    GRAPH_LAYERS,
    RAW_LAYERS,
    REFERENCE_PT,
    Verdict,
    judge_event,
    judge_graph,
    reconstruct,
    score_edges,
    untrained_scores,
)
from qtorch.physics.tracking.tracks import UNASSIGNED
from qtorch.report.tracking import tracking_sections
from qtorch.tasks.scoring import ScoringTask, log_against_labels
from qtorch.tasks.task import PREDICTIONS, Outcome, Predictions
from qtorch.training.fit import Fit

log = logging.getLogger(__name__)

_TEST_TRACKS = "test_tracks.csv"
_FORWARD, _SOFT_PT = 2.0, 0.2  # |η|, and GeV


class TrackingTask(ScoringTask):
    """Trains an `EdgeClassifier` on hit graphs, and judges the tracks that its scores give."""

    title = "Tracking"
    model_type = EdgeClassifier
    data_type = TrackMLData
    headline: ClassVar[Mapping[str, str]] = {
        **ScoringTask.headline,
        "test/track_efficiency": "Track efficiency",
        "test/track_fake_rate": "Fake rate",
    }
    tables = (_TEST_TRACKS,)
    input_settings = ("phi_sectors",)

    def trainer_defaults(self, model: Any, chosen: Mapping[str, Any], steps: int) -> dict[str, Any]:
        """A validation takes whole events, so by default there is one in each epoch."""
        in_steps = isinstance(chosen.get("val_check_interval"), int)
        return {
            "max_steps": steps,
            "check_val_every_n_epoch": None if in_steps else 1,
            "gradient_clip_val": 1.0,
        }

    def test(self, model: EdgeClassifier, data: TrackMLData, fit: Fit) -> Outcome:
        """One event at a time, keeping only a few numbers for each edge."""
        tables, untrained, verdicts = [], [], {}
        largest: tuple[HitGraph, Tensor] | None = None
        model.to(fit.device)
        for name, event in data.splits["test"].items():
            graphs = data.graphs(event)
            scores = [score_edges(model, data, [graph]) for graph in graphs]
            for graph, graph_scores in zip(graphs, scores, strict=True):
                if largest is None or len(graph_scores) > len(largest[1]):
                    largest = graph, graph_scores
            whole, joined = merge(graphs), torch.cat(scores)
            tables.append(_table(graphs, joined))
            untrained.append(untrained_scores(whole))
            if event.raw is None:
                verdicts[name] = judge_graph(whole, joined.numpy(), data.min_layers)
            else:
                verdicts[name] = judge_event(whole, joined.numpy(), event.raw(), data.min_layers)
        model.cpu()
        assert largest is not None

        table = pd.concat(tables, ignore_index=True)
        result = BinaryScores(torch.tensor(table.score.to_numpy()), torch.tensor(table.label.to_numpy()))
        baseline = BinaryScores(torch.tensor(np.concatenate(untrained)), result.labels)
        key, ranking = ("kalman", "Kalman odds") if data.cuts.covers_endcaps else ("z0", "|z0|")
        tracks = pd.concat(
            {name: verdict.tracks for name, verdict in verdicts.items()}, names=["event", "track"]
        )
        particles = pd.concat([verdict.particles for verdict in verdicts.values()])
        track_metrics, findings = _summarise(list(verdicts.values()), tracks, particles)
        errors = {f"{name}_error": standard_error(each) for name, each in result.resampled().items()}
        metrics = result.summary() | errors | track_metrics | {"graph_purity": data.purity("test")}
        return Outcome(
            {f"test/{name}": value for name, value in metrics.items()}
            | {f"baseline/{key}_auc": baseline.auc()},
            {PREDICTIONS: table.sort_values("file", kind="stable"), _TEST_TRACKS: tracks.reset_index()},
            partial(
                tracking_sections, model, fit.epochs, result, ranking, baseline, *largest, tracks, particles
            ),
            findings,
        )

    def stored_input(self, source: Any, folder: Path) -> Any:
        """PyTorch Geometric `Data` objects, one or a list of them, become graph files."""
        graphs = source if isinstance(source, list | tuple) else [source]
        if not graphs or not all(hasattr(graph, "edge_index") for graph in graphs):
            return source
        for number, graph in enumerate(graphs):
            try:
                save_arrays(folder / f"graph{number:09d}.npz", geometric_arrays(graph))
            except ValueError as error:
                raise ValueError(f"Cannot use graph {number}: {error}") from error
        return folder

    def predict(self, model: EdgeClassifier, data: TrackMLData, source: Path) -> pd.DataFrame | Predictions:
        """Hit graphs give a score for each edge. Raw events give tracks, and their fitted parameters."""
        if events := find_events(source):
            hits, tracks = _predict_tracks(model, data, events)
            return Predictions(hits, {"parameters": tracks})
        return _predict_edges(model, data, source)


def _summarise(
    verdicts: Sequence[Verdict], tracks: pd.DataFrame, particles: pd.DataFrame
) -> tuple[dict[str, float], list[str]]:
    """The track metrics, and the same in words. A rate is left out if there is nothing to count."""
    segments = [verdict.segments for verdict in verdicts if verdict.segments is not None]
    found, fake = particles.found[particles.counted], tracks.fake[tracks.pt > REFERENCE_PT]
    score = float(np.mean([verdict.score for verdict in verdicts]))
    metrics, lines = {}, []
    if len(found):
        metrics["track_efficiency"] = float(found.mean())
        raw = f"particles with pT > {REFERENCE_PT:g} GeV and {RAW_LAYERS} or more layers"
        kind = raw if segments else f"true tracks with {GRAPH_LAYERS} or more hits"
        lines.append(f"Found {found.mean():.2%} of the {len(found):,} {kind}")
    if len(fake):
        metrics["track_fake_rate"] = float(fake.mean())
        lines.append(f"Fake: {fake.mean():.2%} of the {len(fake):,} tracks with pT > {REFERENCE_PT:g} GeV")
    if not segments:
        return metrics | {"trackml_score_in_graph": score}, lines
    metrics["trackml_score"] = score
    lines.append(f"TrackML score {score:.4f}")
    is_forward = particles.counted & (abs(particles.eta) > _FORWARD)
    for name, words, chosen in (
        ("forward", f"pT > {REFERENCE_PT:g} GeV and |η| > {_FORWARD:g}", is_forward),
        ("soft", f"pT > {_SOFT_PT:g} GeV", particles.pt > _SOFT_PT),
    ):
        if chosen.any():
            metrics[f"track_efficiency_{name}"] = float(particles.found[chosen].mean())
            lines.insert(-1, f"Found {particles.found[chosen].mean():.2%} of the particles with {words}")
    steps, joined = np.sum(segments, axis=0)
    if steps:
        metrics["graph_efficiency"] = float(joined / steps)
        lines.append(f"The graphs hold {joined / steps:.2%} of the true segments above {REFERENCE_PT:g} GeV")
    return metrics, lines


def _predict_edges(model: EdgeClassifier, data: TrackMLData, source: Path) -> pd.DataFrame:
    graphs = data.hit_graphs(data.read(source))
    # File by file, since one in other units would not move the median of a folder.
    warnings = [(graph.name, line) for graph in graphs for line in data.unit_warnings(graph.hits)]
    if warnings:
        log.warning(
            "%s%s: %s",
            warnings[0][0],
            f" and {len(warnings) - 1} more" if warnings[1:] else "",
            warnings[0][1],
        )
    scores, labels = score_edges(model, data, graphs), join_labels(graphs)
    if labels is not None:
        is_new = [event_name(graph.name) not in (data.trained_events or ()) for graph in graphs]
        kept = torch.tensor(np.repeat(is_new, [graph.edges.shape[1] for graph in graphs]))
        result = ClassScores(torch.stack([1 - scores, scores], 1)[kept], torch.tensor(labels)[kept])
        log_against_labels(result, len(labels), "edges", data.trained_events is not None)
    return _table(graphs, scores)


def _predict_tracks(
    model: EdgeClassifier, data: TrackMLData, events: Sequence[EventFiles]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The challenge's table of hits, and a table of the fitted tracks. Only the hits files are opened.

    Tracks are numbered from 1 in each event. A hit on none gets a further number of its own.
    """
    names: dict[int, str] = {}
    for files in events:
        if (other := names.setdefault(files.event_id, files.name)) != files.name:
            raise ValueError(f"{other} and {files.name} would share event_id {files.event_id}. Rename one.")
    hit_tables, track_tables = [], []
    for files in events:
        event = read_event(files)
        of_hit, fitted = reconstruct(model, data, event)
        is_loose = of_hit == UNASSIGNED
        track_ids = np.where(is_loose, len(fitted) + np.cumsum(is_loose), of_hit + 1)
        hit_tables.append(
            pd.DataFrame({"event_id": files.event_id, "hit_id": event.hit_ids, "track_id": track_ids})
        )
        ids = pd.DataFrame({"event_id": files.event_id, "track_id": fitted.index + 1})
        track_tables.append(ids.join(fitted))
        parts = {"barrel": is_loose[event.layers >= 0], "endcap": is_loose[event.layers < 0]}
        held = (f"{(~loose).sum():,} of the {len(loose):,} {part} hits" for part, loose in parts.items())
        log.info("%s: %s tracks hold %s.", files.name, f"{len(fitted):,}", " and ".join(held))
    return pd.concat(hit_tables), pd.concat(track_tables)


def _table(graphs: Sequence[HitGraph], scores: Tensor) -> pd.DataFrame:
    """One row for each edge. It has a label column if every graph has labels."""
    counts = [graph.edges.shape[1] for graph in graphs]
    ends = [graph.edges if graph.rows is None else graph.rows[graph.edges] for graph in graphs]
    inner_hit, outer_hit = np.concatenate(ends, axis=1)
    columns = {
        "file": np.repeat(np.array([graph.name for graph in graphs], dtype=object), counts),
        "edge": np.concatenate([np.arange(count) for count in counts]),
        "inner_hit": inner_hit,
        "outer_hit": outer_hit,
        "label": join_labels(graphs),
        "prediction": BinaryScores.decide(scores).numpy(),
        "score": scores.numpy(),
    }
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})
