"""Turning a trained edge classifier's scores into fitted tracks, and judging them against the truth."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qtorch.data import HitGraph, TrackMLData
from qtorch.data.raw_event import RawEvent, Truth
from qtorch.data.tracking.graph_building import count_segments
from qtorch.data.tracking.graph_files import as_hit_graph
from qtorch.data.tracking.hit_graph import merge
from qtorch.metrics.tracks import hit_weights, match_tracks, trackml_score
from qtorch.models.edge_classifier import EdgeClassifier
from qtorch.models.minimised import require_finite
from qtorch.physics.tracking.detector import find_surfaces
from qtorch.physics.tracking.segments import straight_z0
from qtorch.physics.tracking.tracks import (
    UNASSIGNED,
    bridge_gaps,
    count_layers,
    find_tracks,
    fit_tracks,
    group_hits,
)
from qtorch.physics.tracking.trajectories import extend_tracks, fit_trajectories

REFERENCE_PT = 1.0
"""In GeV. The fake rate counts the tracks above it, and the efficiency in raw events the particles."""
RAW_LAYERS, GRAPH_LAYERS = 5, 4
"""The fewest layers that a particle of a raw event, or a true track of a graph, must cross to count."""


class Tracks(NamedTuple):
    """The tracks among N hits."""

    of_hit: np.ndarray
    """(N,): each hit's row in `fitted`, or −1"""
    fitted: pd.DataFrame
    """A row for each track: hits, pt (GeV), eta, phi (rad), charge and z0 (mm). The Kalman fit adds d0
    (mm), the errors such as pt_error, and chi2 for each degree of freedom."""


class Verdict(NamedTuple):
    """How one event was reconstructed."""

    tracks: pd.DataFrame
    """`Tracks.fitted`, and whether each is `fake`"""
    particles: pd.DataFrame
    """Those that cross enough layers: pt, eta, whether each is `found`, and whether it is `counted`"""
    score: float
    segments: tuple[int, int] | None
    """From `count_segments`, for a raw event"""


@torch.no_grad()
def score_edges(model: EdgeClassifier, data: TrackMLData, graphs: Sequence[HitGraph]) -> Tensor:
    """The probability (E,) that each edge is true. The graphs may be PyTorch Geometric `Data` objects."""
    model.eval()
    return require_finite(torch.cat([model(data.features(graph)) for graph in data.hit_graphs(graphs)]))


def untrained_scores(graph: HitGraph) -> np.ndarray:
    """Scores (E,) between 0 and 1 that need no network, as a baseline.

    They rise with the odds of the edge's candidate track, or in a barrel graph as its |z0| falls.
    """
    if graph.evidence is None:
        return 1 / (1 + abs(straight_z0(graph.hits, graph.edges)))
    # Unlike the logistic function, this does not round the odds of all good tracks to 1.
    return 0.5 + np.arctan(graph.evidence["score"].astype(float)) / np.pi


def reconstruct(model: EdgeClassifier, data: TrackMLData, event: RawEvent) -> Tracks:
    """The tracks among all the hits of `event`, with a model trained under `data.use_truth=false`."""
    if data.cuts.use_truth:
        raise ValueError(
            "This model was trained on graphs cleaned using the truth, so it cannot find tracks in raw hits. "
            "Train with experiment=tracking_full for that. To test this one on raw events, train it with "
            "data.test_path."
        )
    graphs = data.build(event)
    scores = score_edges(model, data, graphs).numpy()
    return _event_tracks(merge(graphs), scores, event, data.min_layers)


def _event_tracks(graph: HitGraph, scores: np.ndarray, event: RawEvent, min_layers: int) -> Tracks:
    edges = _event_edges(graph)
    if graph.evidence is None:
        return to_tracks(event.hits, edges, scores, min_layers, event.layers < 0, fit_tracks)
    edges, scores = bridge_gaps(edges, scores, graph.evidence["track"], graph.evidence["hits_before"])
    return to_tracks(event.hits, edges, scores, min_layers)


def to_tracks(
    hits: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
    min_layers: int = 3,
    in_endcap: np.ndarray | None = None,
    fit: Callable[[np.ndarray, np.ndarray], Any] | None = None,
) -> Tracks:
    """The fitted tracks that `scores` (E,) of the `edges` (2, E) make of the `hits` (N, 3).

    For a graph of the barrel alone, the hits `in_endcap` (N,) join the tracks after the fit. By default that
    is a Kalman fit if the tracks lie in the TrackML detector, and a plain helix in any other.
    """
    of_hit = find_tracks(hits, edges, scores, min_layers)
    if fit is None:
        fit = fit_trajectories if (find_surfaces(hits[of_hit != UNASSIGNED]) >= 0).all() else fit_tracks
    fitted = fit(hits, of_hit)
    if in_endcap is not None:
        of_hit = extend_tracks(hits, in_endcap, of_hit)
    sizes = np.bincount(of_hit[of_hit != UNASSIGNED])
    return Tracks(of_hit, pd.DataFrame({"hits": sizes, **fitted._asdict()}))


def judge_event(graph: HitGraph, scores: np.ndarray, event: RawEvent, min_layers: int) -> Verdict:
    """Compare the tracks in `graph` with the particles of the `event` that it was built from.

    If the graph covers only the barrel, they are matched on their hits there. The TrackML score covers all.
    """
    assert event.truth is not None
    truth, tracks = event.truth, _event_tracks(graph, scores, event, min_layers)
    layers = event.layers if graph.evidence is None else find_surfaces(event.hits)
    covered = layers >= 0
    tracks_table, particles = _compare(
        event.hits[covered],
        tracks._replace(of_hit=tracks.of_hit[covered]),
        truth._replace(particles=truth.particles[covered]),
        RAW_LAYERS,
    )
    return Verdict(
        tracks_table,
        particles.assign(counted=particles.pt > REFERENCE_PT),
        trackml_score(tracks.of_hit, truth.particles, truth.weights),
        count_segments(layers, truth, _event_edges(graph), REFERENCE_PT),
    )


def judge_graph(graph: HitGraph, scores: np.ndarray, min_layers: int) -> Verdict:
    """Compare the tracks in `graph` with its true ones: the connected sets of true edges, as fitted."""
    graph = as_hit_graph(graph)
    tracks = to_tracks(graph.hits, graph.edges, scores, min_layers, fit=fit_tracks)
    true_tracks = group_hits(graph.hits, graph.edges[:, graph.labels == 1], min_layers=3)
    pt, eta, *_ = fit_tracks(graph.hits, true_tracks)
    truth = Truth(true_tracks, hit_weights(true_tracks, graph.hits[:, 0], pt), pt, eta)
    tracks_table, particles = _compare(graph.hits, tracks, truth, GRAPH_LAYERS)
    score = trackml_score(tracks.of_hit, true_tracks, truth.weights)
    return Verdict(tracks_table, particles.assign(counted=True), score, None)


def _event_edges(graph: HitGraph) -> np.ndarray:
    assert graph.rows is not None
    return graph.rows[graph.edges]


def _compare(
    hits: np.ndarray, tracks: Tracks, truth: Truth, layers: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    matches = match_tracks(tracks.of_hit, truth.particles)
    long = np.flatnonzero(count_layers(hits, truth.particles + 1)[1:] >= layers)
    particles = pd.DataFrame({"pt": truth.pt[long], "eta": truth.eta[long], "found": np.isin(long, matches)})
    return tracks.fitted.assign(fake=matches < 0), particles
