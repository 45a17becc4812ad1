"""Candidate segments in the barrel, as the networks in the run folders of release 0.2.0 were trained on them.

A segment is kept if it points at the beam spot and lies in a chain of segments that follow one helix.
`hits` and `edges` are as in `segments`.
"""

from typing import NamedTuple

import numpy as np

from qtorch.physics.tracking.barrel import (
    BEAM_SPOT_LENGTH,
    CURVATURE_AT_1_GEV,
    LAYERS,
    scattering_angle,
    z_resolution,
)
from qtorch.physics.tracking.segments import (
    Helices,
    fit_helices,
    join_edges,
    match_windows,
    nearby_hits,
    require_few,
)

_Z0_TOLERANCE = 4.0  # Standard deviations
_TOLERANCE = 12.0  # Of a kink. It is wide, because scattering has long tails and the network decides.
_THICKNESS = max(layer.thickness for layer in LAYERS)
_IMPACT_PER_RADIUS = 0.002  # Particles from decays miss the beam line, and more so if they start far out.
_FIELD_CHANGE = 0.01  # From one segment to the next
_MAX_ETA_KINK = 0.15
_ETA_SPAN = 100.0  # Wider than any range of η
_LAST_PIXELS = 3
_SEGMENTS_AT_ONCE = 300_000
_LONGEST_BEAM_SPOT = 60.0  # mm


class Kinks(NamedTuple):
    """P pairs of consecutive segments, and how their helices differ, in standard deviations."""

    pairs: np.ndarray
    """(2, P): indices of the inner and outer segment"""
    curvature: np.ndarray
    """(P,): positive where the track bends more in the outer segment"""
    eta: np.ndarray
    """(P,)"""


def beam_spot_length(hits: np.ndarray, layers: np.ndarray) -> float:
    """How far collisions lie from z = 0, as a standard deviation in mm, judged by stiff central tracks.

    TrackML was released with 5.5 mm and with about ten times that. A result near the first is taken for it.
    """
    rows = np.flatnonzero((layers >= 1) & (layers <= 5) & (abs(hits[:, 2]) < hits[:, 0] + 150))
    edges = rows[connect_chains(hits[rows], layers[rows], 1.0, 4 * _LONGEST_BEAM_SPOT, segments=4)]
    z0 = fit_helices(hits, edges[:, layers[edges[0]] == 1]).z0
    length = np.quantile(abs(z0), 0.8) / 1.28 if len(z0) else 0  # As for a Gaussian, unmoved by a few fakes.
    return float(min(length, _LONGEST_BEAM_SPOT)) if length > 1.5 * BEAM_SPOT_LENGTH else BEAM_SPOT_LENGTH


def connect_chains(
    hits: np.ndarray, layers: np.ndarray, min_pt: float, max_z0: float, segments: int = 3
) -> np.ndarray:
    """Edges (2, E) from each of the `layers` (N,) to the next one crossed, on chains of `segments` or more.

    The track has at least `min_pt` (GeV), and starts within `max_z0` (mm) of the centre, errors aside.
    """
    cuts = (CURVATURE_AT_1_GEV / min_pt, max_z0)
    edges = join_edges([_pointing_segments(hits, layers, *cuts), _passing_segments(hits, layers, *cuts)])
    pairs = _continuations(hits, edges)
    before, after = (_chain_lengths(ends, edges.shape[1], segments) for ends in (pairs, pairs[::-1]))
    return edges[:, before + 1 + after >= segments]


def z0_error(hits: np.ndarray, edges: np.ndarray, helices: Helices) -> np.ndarray:
    """The standard deviation (E,) of each segment's z0, in mm, from the resolution and from scattering."""
    inner, outer = hits[edges, 0]
    measured = np.hypot(z_resolution(inner) * outer, z_resolution(outer) * inner) / (outer - inner)
    scattered = scattering_angle(helices, _THICKNESS) * np.cosh(helices.eta) ** 2 * inner
    return np.hypot(measured, 1.3 * scattered)  # The factor adds the layers further in.


def smooth_pairs(hits: np.ndarray, edges: np.ndarray, helices: Helices) -> Kinks:
    """The consecutive segments whose `helices` agree within their errors."""
    inner_r, outer_r = hits[edges, 0]
    inner_error, outer_error = z_resolution(hits[:, 0])[edges] / (outer_r - inner_r) / np.cosh(helices.eta)
    deflection = scattering_angle(helices, _THICKNESS) * np.cosh(helices.eta)

    # Sorting by hit and then by η makes a segment's possible continuations one window.
    starts, ends = edges * _ETA_SPAN + helices.eta
    next_error = z_resolution(1.35 * outer_r) / (0.25 * outer_r)
    reach = np.minimum(_TOLERANCE * (deflection + 2 * (outer_error + next_error)), _MAX_ETA_KINK)
    first, second = pairs = match_windows(starts, ends - reach, ends + reach)

    scattered = (deflection[first] + deflection[second]) / 2
    measured = inner_error[first] ** 2 + (outer_error[first] + inner_error[second]) ** 2
    eta_error = np.sqrt(scattered**2 + measured + outer_error[second] ** 2)
    eta_kink = (helices.eta[second] - helices.eta[first]) / eta_error

    curvature = (helices.curvature[first] + helices.curvature[second]) / 2
    # A turn by δ at the middle hit adds 2δ/r₃ to the curvature. Missing the beam by d adds 2d/(r₁r₂).
    turned = 2.6 * scattered / outer_r[second]
    displaced = 2 * _IMPACT_PER_RADIUS * (1 - inner_r[first] / outer_r[second]) / outer_r[first]
    curvature_error = np.sqrt(turned**2 + displaced**2 + (_FIELD_CHANGE * curvature) ** 2)
    curvature_kink = (helices.curvature[second] - helices.curvature[first]) / curvature_error

    smooth = np.hypot(curvature_kink, eta_kink) < _TOLERANCE
    return Kinks(pairs[:, smooth], (np.sign(curvature) * curvature_kink)[smooth], eta_kink[smooth])


def _continuations(hits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The pairs (2, P) of `smooth_pairs`, found for a share of the middle hits at a time to save memory."""
    helices, shares = fit_helices(hits, edges), 1 + edges.shape[1] // _SEGMENTS_AT_ONCE
    starts, ends = edges % shares
    found: list[np.ndarray] = []
    for share in range(shares):
        rows = np.flatnonzero((starts == share) | (ends == share))
        pairs = rows[smooth_pairs(hits, edges[:, rows], Helices(*(each[rows] for each in helices))).pairs]
        found.append(pairs[:, ends[pairs[0]] == share])
        require_few(sum(each.shape[1] for each in found))
    return join_edges(found)


def _pointing_segments(
    hits: np.ndarray, layers: np.ndarray, max_curvature: float, max_z0: float
) -> np.ndarray:
    def reach(inner: float, outer: float) -> tuple[float, float]:
        radii = np.array([inner, outer])
        half_turns = np.arcsin(np.minimum(radii * max_curvature / 2, 1))
        # A helix is longer than its chord, so its z/r grows on the way out.
        stretch = np.ptp(1 / np.sinc(half_turns / np.pi)) * LAYERS[-1].half_length / outer
        blur = _Z0_TOLERANCE * (np.hypot(*z_resolution(radii) / radii) + 10 * max_curvature)
        return np.ptp(half_turns) + 1e-3, max_z0 * (1 / inner - 1 / outer) + stretch + blur

    def select(edges: np.ndarray) -> np.ndarray:
        helices = fit_helices(hits, edges)
        central = abs(helices.z0) < max_z0 + _Z0_TOLERANCE * z0_error(hits, edges, helices)
        return edges[:, central & (abs(helices.curvature) < max_curvature)]

    return join_edges(map(select, nearby_hits(hits, layers, reach)))


def _passing_segments(
    hits: np.ndarray, layers: np.ndarray, max_curvature: float, max_z0: float
) -> np.ndarray:
    """Those of forward tracks, which pass the end of the last pixel layer and meet the longer strips."""
    passed = LAYERS[_LAST_PIXELS]
    is_forward = abs(hits[:, 2]) / hits[:, 0] > 0.8 * passed.half_length / passed.radius
    rows = np.flatnonzero(is_forward & (abs(layers - _LAST_PIXELS) == 1))
    edges = rows[
        _pointing_segments(hits[rows], np.where(layers[rows] > _LAST_PIXELS, 1, 0), max_curvature, max_z0)
    ]
    (inner_r, _, inner_z), (outer_r, _, outer_z) = hits[edges[0]].T, hits[edges[1]].T
    z = inner_z + (outer_z - inner_z) * (passed.radius - inner_r) / (outer_r - inner_r)
    return edges[:, abs(z) > passed.half_length]


def _chain_lengths(pairs: np.ndarray, count: int, needed: int) -> np.ndarray:
    """For each of `count` segments, the longest chain of others that leads to it, up to the length needed."""
    (source, target), lengths = pairs, np.zeros(count, dtype=np.int64)
    for length in range(1, needed):
        lengths[target[lengths[source] >= length - 1]] = length
    return lengths
