"""From scored segments to tracks, and from tracks to momenta. `hits` and `edges` are as in `segments`."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV, z_resolution
from qtorch.physics.tracking.segments import arc_length, fit_helices, wrap_angle

UNASSIGNED = -1

LAYER_DEPTH = 15.0  # mm. Hits that are closer in r share a layer,
_DISC_GAP = 60.0  # unless they are this far apart along z.
_MIN_MODULE_GAP = 0.2  # mm, in r
_OVERLAP_WIDTH, _OVERLAP_ANGLE = 0.15, 0.02  # mm and rad: how far off a helix a second hit may lie
_MAX_PT = 1e4  # GeV, which a straight track is given


class TrackParameters(NamedTuple):
    """The helix of each of T tracks, where it is closest to the beam line. Every field has shape (T,)."""

    pt: np.ndarray
    """In GeV"""
    eta: np.ndarray
    phi: np.ndarray
    """In rad"""
    charge: np.ndarray
    """+1 or −1, for a field along +z"""
    z0: np.ndarray
    """In mm"""


def find_tracks(hits: np.ndarray, edges: np.ndarray, scores: np.ndarray, min_layers: int = 3) -> np.ndarray:
    """The track (N,) of each hit, numbered from 0, or `UNASSIGNED`. Edges count if `scores` (E,) pass 0.5."""
    best_first = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0.5)]
    return group_hits(hits, resolve_branches(hits, edges[:, best_first]), min_layers)


def bridge_gaps(
    edges: np.ndarray, scores: np.ndarray, candidate: np.ndarray, place: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `edges` and `scores` (E,), with further edges that rejoin the accepted pieces of each candidate.

    One wrong hit would otherwise cut a track in two. Each edge has a `place` (E,) along its `candidate` (E,).
    The new edges barely pass, so they lose at every branch.
    """
    accepted = np.flatnonzero(scores > 0.5)
    accepted = accepted[np.lexsort((place[accepted], candidate[accepted]))]
    bridges = np.stack([edges[1, accepted[:-1]], edges[0, accepted[1:]]])
    bridges = bridges[:, (np.diff(candidate[accepted]) == 0) & (bridges[0] != bridges[1])]
    return np.hstack([edges, bridges]), np.append(scores, np.full(bridges.shape[1], np.nextafter(0.5, 1)))


def group_hits(hits: np.ndarray, edges: np.ndarray, min_layers: int = 1) -> np.ndarray:
    """Numbers (N,) for the connected sets of hits that cross `min_layers`, and `UNASSIGNED` for the rest."""
    links = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(hits), len(hits)))
    groups = connected_components(links, directed=False)[1]
    is_long = count_layers(hits, groups) >= min_layers
    return np.where(is_long, np.cumsum(is_long) - 1, UNASSIGNED)[groups]


def count_layers(hits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How many layers (G,) each group of hits crosses. `groups` (N,) are numbers from 0."""
    order = np.lexsort((hits[:, 0], groups))
    is_new = (np.diff(groups[order], prepend=-1) > 0) | (np.diff(hits[order, 0], prepend=0) > LAYER_DEPTH)
    is_new[1:] |= abs(np.diff(hits[order, 2])) > _DISC_GAP
    return np.bincount(groups[order][is_new])


def resolve_branches(hits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Those of `edges` (2, E), given best first, that leave each hit one way in and one way out.

    At a branch the better edge wins. The other stays only if it leads to the same particle's second hit in
    that layer, where modules overlap.
    """
    is_kept, is_open = np.zeros(edges.shape[1], dtype=bool), np.ones(edges.shape[1], dtype=bool)
    while is_open.any():
        alive, pending = np.flatnonzero(is_kept | is_open), np.flatnonzero(is_open)
        beaten, waiting = np.zeros((2, len(pending)), dtype=bool)
        for shared, other in ((0, 1), (1, 0)):
            best = np.full(len(hits), edges.shape[1])
            np.minimum.at(best, edges[shared, alive], alive)
            rival = best[edges[shared, pending]]
            conflict = rival != pending
            conflict[conflict] = ~_is_overlap(
                hits, edges[:, rival[conflict]], other, edges[other, pending[conflict]]
            )
            # A rival that is still open may yet lose at its other end.
            beaten |= conflict & is_kept[rival]
            waiting |= conflict
        is_kept[pending[~waiting]] = True
        is_open[pending[beaten | ~waiting]] = False
    return edges[:, is_kept]


def _is_overlap(hits: np.ndarray, edges: np.ndarray, end: int, others: np.ndarray) -> np.ndarray:
    """Whether hits `others` (E,) lie on the helices of `edges`, in a module beside that of their `end`."""
    curvature, eta, _ = fit_helices(hits, edges)
    (r, phi, z), (other_r, other_phi, other_z) = hits[edges[end]].T, hits[others].T
    gap = abs(other_r - r)
    turn = np.diff(np.arcsin(np.clip(curvature * [r, other_r] / 2, -1, 1)), axis=0)[0]
    rise = np.sinh(eta) * (arc_length(other_r, curvature) - arc_length(r, curvature))
    slack = _OVERLAP_WIDTH + _OVERLAP_ANGLE * gap
    return (
        (gap > _MIN_MODULE_GAP)
        & (gap < LAYER_DEPTH)
        & (abs(wrap_angle(other_phi - phi - turn)) * r < slack)
        & (abs(other_z - z - rise) < slack * np.cosh(eta) + 4 * z_resolution(r))
    )


def fit_tracks(hits: np.ndarray, tracks: np.ndarray) -> TrackParameters:
    """A helix for each track in a uniform field, by least squares. `tracks` (N,) are as from `find_tracks`.

    A track needs three layers, since it is not assumed to come from the beam line.
    """
    (r, phi, z), track = hits[tracks != UNASSIGNED].T, tracks[tracks != UNASSIGNED]
    scatter = 0.02 + 1e-3 * r  # mm. Scattering moves the outer hits most.
    # Turned to lie along x, a circle is y = d + t·x + c·r², which is linear in its unknowns.
    axis = np.arctan2(np.bincount(track, np.sin(phi) / r), np.bincount(track, np.cos(phi) / r))
    x, y = r * np.cos(phi - axis[track]), r * np.sin(phi - axis[track])
    d, t, c = _least_squares(np.stack([np.ones_like(r), x, r**2]), y, scatter, track)
    curvature = 2 * c / np.sqrt(abs(1 + t**2 - 4 * c * d))
    path = np.stack([np.ones_like(r), arc_length(r, curvature[track])])
    z0, slope = _least_squares(path, z, np.hypot(scatter, z_resolution(r)), track)
    pt = CURVATURE_AT_1_GEV / np.maximum(abs(curvature), CURVATURE_AT_1_GEV / _MAX_PT)
    return TrackParameters(
        pt, np.arcsinh(slope), wrap_angle(axis + np.arctan(t)), np.where(curvature > 0, -1, 1), z0
    )


def _least_squares(
    terms: np.ndarray, values: np.ndarray, errors: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """Coefficients (K, groups) that fit `values` (N,) with the `terms` (K, N), in each `group` (N,)."""
    scale = abs(terms).max(axis=1, keepdims=True, initial=1)  # Keeps the normal equations well conditioned.
    rows = np.vstack([terms / scale, values]) / errors
    sums = np.array([[np.bincount(group, one * other) for other in rows] for one in rows[:-1]], dtype=float)
    sums = sums.transpose(2, 0, 1)
    return (np.linalg.pinv(sums[..., :-1], hermitian=True) @ sums[..., -1:])[..., 0].T / scale
