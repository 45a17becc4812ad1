"""Geometry of track segments in a solenoid field.

`hits` is an (N, 3) array of r (mm), φ (rad) and z (mm). `edges` is a (2, E) array of indices into it: each
segment's inner and outer hit.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

# The HEP.TrkX cuts, which the published TrackML graphs obey.
MAX_PHI_SLOPE = 6e-4  # rad/mm
MAX_Z0 = 100.0  # mm
MAX_CANDIDATES = 20_000_000  # Each takes about 200 bytes while it is examined.

Reach = Callable[[float, float], tuple[float, float]]
"""From the radii of two layers, the most that φ and z/r may differ between a segment's hits."""


class Helices(NamedTuple):
    """For each segment, the helix through both hits and the beam line. Every field has shape (E,)."""

    curvature: np.ndarray
    """Signed inverse radius in the transverse plane, in 1/mm"""
    eta: np.ndarray
    """Pseudorapidity"""
    z0: np.ndarray
    """Where it meets the beam line, in mm"""


def wrap_angle(angle: np.ndarray) -> np.ndarray:
    """The same angle in [−π, π)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def phi_slope(hits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Δφ/Δr of each segment, (E,), in rad/mm."""
    delta_r, delta_phi, _ = (hits[edges[1]] - hits[edges[0]]).T
    return wrap_angle(delta_phi) / delta_r


def straight_z0(hits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Where each segment, extended as a straight line in (r, z), meets the beam line: (E,), in mm."""
    (inner_r, _, inner_z), (outer_r, _, outer_z) = hits[edges[0]].T, hits[edges[1]].T
    return inner_z - inner_r * (outer_z - inner_z) / (outer_r - inner_r)


def arc_length(chord: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Length of the shorter circular arc over `chord`. Exact at zero curvature too."""
    half_turn = np.arcsin(np.clip(chord * curvature / 2, -1, 1))
    return chord / np.sinc(half_turn / np.pi)


def fit_helices(hits: np.ndarray, edges: np.ndarray) -> Helices:
    """The helix of each segment. Segments of one particle from the beam line give the same one."""
    (inner_r, inner_phi, inner_z), (outer_r, outer_phi, outer_z) = hits[edges[0]].T, hits[edges[1]].T
    delta_phi = outer_phi - inner_phi
    chord = np.hypot(outer_r * np.cos(delta_phi) - inner_r, outer_r * np.sin(delta_phi))
    curvature = 2 * np.sin(delta_phi) / chord
    z_slope = (outer_z - inner_z) / arc_length(chord, curvature)
    return Helices(curvature, np.arcsinh(z_slope), inner_z - z_slope * arc_length(inner_r, curvature))


def match_windows(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Every (i, j) with low[i] ≤ values[j] ≤ high[i], as a (2, M) array, without trying all pairs."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    starts = np.searchsorted(ordered, low, side="left")
    counts = np.searchsorted(ordered, high, side="right") - starts
    require_few(counts.sum())
    windows = np.repeat(np.arange(len(low)), counts)
    place_in_window = np.arange(len(windows)) - (np.cumsum(counts) - counts)[windows]
    return np.stack([windows, order[starts[windows] + place_in_window]])


def consecutive_segments(edges: np.ndarray) -> np.ndarray:
    """Indices (2, P) of every two edges where the first ends on the hit that starts the second."""
    return match_windows(edges[0], edges[1], edges[1])


def nearby_hits(hits: np.ndarray, layers: np.ndarray, reach: Reach) -> Iterator[np.ndarray]:
    """For each two consecutive `layers` (N,), the edges (2, E) whose hits are close in both φ and z/r."""
    r, phi, z = hits.T
    for layer in np.intersect1d(layers, layers - 1):
        inner, outer = np.flatnonzero(layers == layer), np.flatnonzero(layers == layer + 1)
        phi_reach, slope_reach = reach(r[inner].min(), r[outer].max())
        turn = 2 * np.pi / phi_reach
        # Twice, because a tiny negative number modulo `turn` rounds up to `turn`, which the tree refuses.
        points = np.column_stack([phi / phi_reach % turn % turn, z / r / slope_reach])
        first, second = (KDTree(points[side], boxsize=(turn, 0)) for side in (inner, outer))
        if len(inner) * len(outer) > MAX_CANDIDATES:
            require_few(first.count_neighbors(second, 1, p=np.inf))
        close = first.sparse_distance_matrix(second, 1, p=np.inf, output_type="ndarray")
        order = np.sort(inner[close["i"]] * len(hits) + outer[close["j"]])
        yield np.stack(np.divmod(order, len(hits)))


def connect_layers(
    hits: np.ndarray, layers: np.ndarray, max_phi_slope: float = MAX_PHI_SLOPE, max_z0: float = MAX_Z0
) -> np.ndarray:
    """Edges (2, E) between hits on consecutive `layers` (N,) that pass the HEP.TrkX cuts."""

    def reach(inner: float, outer: float) -> tuple[float, float]:
        return max_phi_slope * (outer - inner), max_z0 * (1 / inner - 1 / outer)

    return join_edges(
        edges[:, (abs(phi_slope(hits, edges)) < max_phi_slope) & (abs(straight_z0(hits, edges)) < max_z0)]
        for edges in nearby_hits(hits, layers, reach)
    )


def join_edges(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Any number of (2, E) index arrays as one."""
    return np.concatenate([np.empty((2, 0), dtype=np.int64), *parts], axis=1)


def require_few(candidates: int) -> None:
    """Raise a ValueError if that many combinations of hits would take too much memory."""
    if candidates > MAX_CANDIDATES:
        raise ValueError(
            f"The hits are too dense for the cuts: they give {candidates:,} combinations at once, and the "
            f"limit is {MAX_CANDIDATES:,}. Check that a file holds one event, or tighten the cuts."
        )
