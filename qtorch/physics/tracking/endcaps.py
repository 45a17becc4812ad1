"""Following tracks from the barrel through TrackML's endcap discs. `hits` are as in `segments`."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from qtorch.physics.tracking.barrel import (
    CURVATURE_AT_1_GEV,
    LAYERS,
    Particles,
    scattering_angle,
    z_resolution,
)
from qtorch.physics.tracking.segments import arc_length
from qtorch.physics.tracking.tracks import LAYER_DEPTH, MIN_MODULE_GAP, UNASSIGNED, TrackParameters

DISCS = (600, 700, 820, 960, 1100, 1220, 1300, 1500, 1800, 2150, 2550, 2950)  # |z| in mm

_LONGEST_STEP = 700.0  # mm along z. A track that has left no hit over this length has ended.
_THICKNESS = 4 * LAYERS[-1].thickness  # The direction carries the error of the layers before, too.
_FIELD_ERROR = 0.1  # The share by which the field may differ from the fit's, for each metre along z
_SPATIAL_ERROR = 0.15  # mm
_CANDIDATES = 6
_TOLERANCE = 3.5  # Standard deviations
_OVERLAP_TOLERANCE = 1.5  # Between the misses of two hits that one particle left in a disc


class _Forecast(NamedTuple):
    """Where tracks cross a plane of constant z. All fields have one shape, and lengths are in mm."""

    position: np.ndarray
    """x + iy"""
    heading: np.ndarray
    """The unit vector of the flight, as x + iy"""
    along_error: np.ndarray
    across_error: np.ndarray


def extend_tracks(
    hits: np.ndarray, in_endcap: np.ndarray, tracks: np.ndarray, fitted: TrackParameters
) -> np.ndarray:
    """`tracks` (N,), with those of the hits `in_endcap` (N,) added that lie where a `fitted` track leads.

    The discs are taken from the centre outwards, and each step starts from the track's latest hits.
    """
    tracks, z = tracks.copy(), hits[:, 2]
    for plane in (side * disc for disc in DISCS for side in (-1, 1)):
        on_disc = np.flatnonzero(in_endcap & (abs(z - plane) < LAYER_DEPTH))
        if not on_disc.size:
            continue
        before, last = _last_segments(hits, tracks, plane)
        is_near = (abs(plane - z[last]) < _LONGEST_STEP) & (fitted.eta[tracks[last]] * plane > 0)
        before, last = before[is_near], last[is_near]
        start = _leaving(hits, before, last, TrackParameters(*(field[tracks[last]] for field in fitted)))
        track, hit = _match(start, hits[on_disc], plane)
        tracks[on_disc[hit]] = tracks[last[track]]
    return tracks


def _last_segments(hits: np.ndarray, tracks: np.ndarray, plane: float) -> tuple[np.ndarray, np.ndarray]:
    """Each track's last hit short of `plane`, after its last in an earlier layer: two indices (T,)."""
    r, _, z = hits.T
    distance = np.hypot(r, z)
    rows = np.flatnonzero((tracks != UNASSIGNED) & (abs(z) < abs(plane) - LAYER_DEPTH))
    rows = rows[np.argsort(-distance[rows], kind="stable")]
    _, first, track = np.unique(tracks[rows], return_index=True, return_inverse=True)
    last = rows[first]
    is_earlier = r[rows] < r[last][track] - LAYER_DEPTH
    kept, first = np.unique(track[is_earlier], return_index=True)
    return rows[is_earlier][first], last[kept]


def _leaving(hits: np.ndarray, before: np.ndarray, last: np.ndarray, fitted: TrackParameters) -> Particles:
    """The tracks as they leave their `last` hits, in the direction that the hits `before` them give."""
    start, end = (_position(hits[rows]) for rows in (before, last))
    curvature = -fitted.charge * CURVATURE_AT_1_GEV / fitted.pt
    direction = np.angle(end - start) + curvature * arc_length(abs(end - start), curvature) / 2
    return Particles(end, hits[last, 2], direction, fitted.eta, curvature)


def _forecast(start: Particles, z: np.ndarray) -> _Forecast:
    slope = np.sinh(start.eta)
    path = (z - start.z) / slope  # In the transverse plane
    turn = path * start.curvature
    chord = path * np.sinc(turn / 2 / np.pi) * np.exp(1j * (start.direction + turn / 2))
    position = start.position + chord
    scattered = scattering_angle(start, _THICKNESS) * path * np.cosh(start.eta)
    bent = _FIELD_ERROR * abs(z) / 1000 * turn * path
    # A strip is as long in a disc, along r, as in the barrel layer of the same radius.
    measured = np.hypot(z_resolution(abs(position)), z_resolution(abs(start.position)))
    along = np.sqrt((scattered / np.tanh(start.eta)) ** 2 + (bent * turn) ** 2 + measured**2)
    across = np.sqrt(scattered**2 + bent**2 + (measured * np.sin(start.curvature * abs(position))) ** 2)
    heading = np.exp(1j * (start.direction + turn))
    return _Forecast(position, heading, np.hypot(along, _SPATIAL_ERROR), np.hypot(across, _SPATIAL_ERROR))


def _match(start: Particles, hits: np.ndarray, plane: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices (M,) of tracks, and of the `hits` of one disc that they take. No hit is given twice."""
    points, centres = _position(hits), _forecast(start, np.array(plane)).position
    ranks = np.arange(min(_CANDIDATES, len(hits))) + 1
    distance, near = KDTree(np.c_[points.real, points.imag]).query(np.c_[centres.real, centres.imag], ranks)
    z = hits[near, 2]  # (T, candidates). The modules of a disc lie at several z.
    forecast = _forecast(Particles(*(field[:, None] for field in start)), z)
    offset = (points[near] - forecast.position) / forecast.heading
    miss = offset.real / forecast.along_error + 1j * offset.imag / forecast.across_error
    best = np.arange(len(near))[:, None], abs(miss).argmin(axis=1, keepdims=True)
    is_overlap = (abs(z - z[best]) > MIN_MODULE_GAP) & (abs(miss - miss[best]) < _OVERLAP_TOLERANCE)
    # A hit must be likelier as the track's than as one of the others around. The likeliest track gets it.
    density = np.exp(-(abs(miss) ** 2) / 2) / (2 * np.pi * forecast.along_error * forecast.across_error)
    is_likely = (abs(miss) < _TOLERANCE) & (density * np.pi * distance[:, -1:] ** 2 >= len(ranks) - 1)
    track, rank = np.nonzero(is_likely & (is_overlap | (near == near[best])))
    order = np.argsort(-density[track, rank], kind="stable")
    hit, winner = np.unique(near[track, rank][order], return_index=True)
    return track[order][winner], hit


def _position(hits: np.ndarray) -> np.ndarray:
    return hits[:, 0] * np.exp(1j * hits[:, 1])
