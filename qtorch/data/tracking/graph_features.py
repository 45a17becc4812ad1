"""What the networks see of a hit graph.

The features do not change when the event is rotated about the beam, or mirrored in φ or z, so a network
need not learn those symmetries. Their scales are fixed by the detector, so nothing is fitted to the data.
"""

import numpy as np
import torch

from qtorch.data.tracking.hit_graph import HitGraph
from qtorch.nn import Graph
from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV
from qtorch.physics.tracking.candidates import EVIDENCE
from qtorch.physics.tracking.chains import smooth_pairs, z0_error
from qtorch.physics.tracking.segments import Helices, consecutive_segments, fit_helices

# Three times the widest kink of a true track, which comes from the z resolution of the long strips.
_MAX_ETA_KINK = 0.2
_MIDDLE_RADIUS = 120.0  # mm


def to_features(graph: HitGraph) -> Graph:
    """The graph as float32 tensors, with features of order 1 for its edges and their pairs."""
    helices = fit_helices(graph.hits, graph.edges)
    pairs = consecutive_segments(graph.edges)
    pairs = pairs[:, abs(helices.eta[pairs[1]] - helices.eta[pairs[0]]) < _MAX_ETA_KINK]
    log_radius = _log_radius(graph)
    return _tensors(
        graph, _edge_features(helices, log_radius), pairs, _pair_features(helices, log_radius, pairs)
    )


def to_evidence_features(graph: HitGraph) -> Graph:
    """The same for a graph of the whole detector, from how well each segment fits its candidate track.

    Whether a segment is better than its rivals is left for the network to find out.
    """
    if graph.evidence is None:
        raise ValueError(
            f"This model was trained on raw hits, and {graph.name} is a finished hit graph. Give it raw "
            "events, or train on such graphs with model=qgnn."
        )
    known = {name: np.ascontiguousarray(graph.evidence[name].T) for name in EVIDENCE.names or ()}
    softness, eta = np.log(0.1 + abs(known["curvature"]) / CURVATURE_AT_1_GEV), np.arcsinh(known["slope"])
    score, is_overlap = np.arcsinh(known["score"] / 6) - 2, known["surface"][0] == known["surface"][1]
    edge_features = [
        softness - 0.8,
        abs(eta) - 2,
        _log_radius(graph),
        2 * is_overlap - 0.5,
        score,
        np.log(0.3 + known["chi2"]),
        np.log(known["surfaces"] / 8) * 2,
        np.log1p(abs(known["d0"]) / known["d0_error"]) - 1,
        np.log1p(abs(known["z0"]) / graph.beam_spot) - 0.7,
        *(np.minimum(known[name], 2) for name in ("missing_before", "holes", "missing_after")),
        *(2 / (1 + known[name]) - 0.7 for name in ("hits_before", "hits_after")),
        np.log(known["votes"]),
        # Each hit as the rest of the track predicts it: from beyond the other hit, and from its own side
        *(np.arcsinh(known["inward_evidence"] / 2) - 1.5),
        *(np.arcsinh(known["outward_evidence"] / 2) - 1.5),
        np.log1p(known["inward_chi2"][0]) - 1,
        np.log1p(known["outward_chi2"][1]) - 1,
    ]
    inner, outer = pairs = consecutive_segments(graph.edges)
    pair_features = [
        2 * (known["track"][inner] != known["track"][outer]) - 0.5,
        *score[pairs],
        np.log1p(30 * abs(np.diff(softness[pairs], axis=0)[0])),
        np.log1p(100 * abs(eta[outer] - eta[inner])),
    ]
    return _tensors(graph, _columns(edge_features), pairs, _columns(pair_features))


def _columns(features: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(np.array(features, dtype=np.float32).T)


def to_chain_features(graph: HitGraph) -> Graph:
    """The same for the barrel graphs of `GraphCuts.barrel_chains`.

    Soft tracks scatter far more than stiff ones, so each mismatch is measured in units of its expected error,
    and momentum on a log scale.
    """
    helices, log_radius = fit_helices(graph.hits, graph.edges), _log_radius(graph)
    kinks = smooth_pairs(graph.hits, graph.edges, helices)
    softness = np.arcsinh(2 * abs(helices.curvature) / CURVATURE_AT_1_GEV)
    place = np.column_stack([2 * softness - 3.5, 1.5 * (abs(helices.eta) - 1), log_radius])
    z0_blur = np.hypot(z0_error(graph.hits, graph.edges, helices), graph.beam_spot)
    offsets = [np.arcsinh(helices.z0 * np.sign(helices.eta) / z0_blur), abs(helices.z0) / z0_blur - 1.5]
    bends = [np.arcsinh(abs(kink)) - 1.5 for kink in (kinks.curvature, kinks.eta)]
    pair_features = np.column_stack([place[kinks.pairs[1]], *bends, np.arcsinh(kinks.curvature) / 2])
    return _tensors(graph, np.column_stack([place, *offsets]), kinks.pairs, pair_features)


def _log_radius(graph: HitGraph) -> np.ndarray:
    return np.log(graph.hits[graph.edges[0], 0] / _MIDDLE_RADIUS)


def _tensors(
    graph: HitGraph, edge_features: np.ndarray, pairs: np.ndarray, pair_features: np.ndarray
) -> Graph:
    return Graph(
        nodes=torch.tensor(graph.hits, dtype=torch.float32),
        edges=torch.tensor(np.ascontiguousarray(graph.edges)),
        edge_features=torch.tensor(edge_features, dtype=torch.float32),
        pairs=torch.tensor(np.ascontiguousarray(pairs)),
        pair_features=torch.tensor(pair_features, dtype=torch.float32),
    )


def _edge_features(helices: Helices, log_radius: np.ndarray) -> np.ndarray:
    curvature, eta, z0 = helices
    return np.column_stack(
        [
            *_momentum_features(curvature, eta),
            log_radius,
            np.arcsinh(z0 * np.sign(eta) / 10) / 1.5,
            np.arcsinh(abs(z0) / 5) - 2,
        ]
    )


def _pair_features(helices: Helices, log_radius: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    curvature, eta = helices.curvature[pairs], helices.eta[pairs]
    return np.column_stack(
        [
            *_momentum_features(curvature.mean(axis=0), eta.mean(axis=0)),
            log_radius[pairs[1]],
            # The kinks span decades, so asinh keeps both the resolution and the tails in view.
            np.arcsinh(abs(curvature[1] - curvature[0]) / 5e-6) / 2 - 1.5,
            np.arcsinh(abs(eta[1] - eta[0]) / 1e-3) / 1.5 - 2,
        ]
    )


def _momentum_features(curvature: np.ndarray, eta: np.ndarray) -> list[np.ndarray]:
    return [2.5 * (abs(curvature) / CURVATURE_AT_1_GEV - 0.8), 1.5 * (abs(eta) - 1)]
