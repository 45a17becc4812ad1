"""Fitting whole tracks in the TrackML detector, with its material and its field, and with errors."""

from typing import NamedTuple

import numpy as np

from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV
from qtorch.physics.tracking.detector import find_surfaces
from qtorch.physics.tracking.following import MAX_HITS, HitMap, follow, map_hits
from qtorch.physics.tracking.kalman import (
    INWARDS,
    OUTWARDS,
    Points,
    Track,
    at_beam_line,
    compiled,
    entry_point,
    first_guess,
    run_filter,
    surface_at,
    vague,
)
from qtorch.physics.tracking.seeding import impact
from qtorch.physics.tracking.tracks import UNASSIGNED

_LEAST_CURVATURE = CURVATURE_AT_1_GEV / 1e4  # A straight track is given 10 TeV.


class Trajectories(NamedTuple):
    """T tracks where each is closest to the beam line, and their standard deviations. Each field is (T,)."""

    pt: np.ndarray
    """In GeV"""
    eta: np.ndarray
    phi: np.ndarray
    """In rad"""
    charge: np.ndarray
    """+1 or −1, for a field along +z"""
    z0: np.ndarray
    """In mm"""
    d0: np.ndarray
    """In mm, positive if the track passes to the left of the beam line"""
    pt_error: np.ndarray
    eta_error: np.ndarray
    phi_error: np.ndarray
    z0_error: np.ndarray
    d0_error: np.ndarray
    chi2: np.ndarray
    """For each degree of freedom"""


def fit_trajectories(hits: np.ndarray, tracks: np.ndarray) -> Trajectories:
    """A Kalman fit of each track, as a pion. The `hits` (N, 3) on `tracks` (N,) must lie on `SURFACES`."""
    surfaces = find_surfaces(hits)
    points = Points(hits[:, 0] * np.exp(1j * hits[:, 1]), hits[:, 2].astype(float), surfaces)
    members, starts = _members(points, tracks)
    fitted = np.empty((len(starts) - 1, 11))
    _fit(points, members, starts, np.empty((np.diff(starts).max(initial=0), 2)), fitted)
    d0, z0, phi, slope, curvature, d0_error, z0_error, phi_error, slope_error, curvature_error, chi2 = (
        fitted.T
    )
    size = np.maximum(abs(curvature), _LEAST_CURVATURE)
    pt, eta_error = CURVATURE_AT_1_GEV / size, slope_error / np.hypot(1, slope)
    values = (pt, np.arcsinh(slope), phi, np.where(curvature > 0, -1, 1), z0, d0)
    return Trajectories(*values, pt * curvature_error / size, eta_error, phi_error, z0_error, d0_error, chi2)


def extend_tracks(hits: np.ndarray, in_endcap: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """`tracks` (N,) of the barrel, with those of the hits `in_endcap` (N,) that they lead to."""
    tracks = tracks.copy()
    if in_endcap.any():
        hit_map, rows = map_hits(hits, np.where(in_endcap | (tracks != UNASSIGNED), find_surfaces(hits), -1))
        of_hit = tracks[rows]
        members, starts = _members(hit_map.points, of_hit)
        misses, found = np.empty((np.diff(starts).max(initial=0), 2)), np.empty(MAX_HITS, dtype=np.int64)
        _extend(hit_map, members, starts, misses, found, of_hit)
        tracks[rows] = of_hit
    return tracks


def _members(points: Points, tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hits on tracks, track by track from the inside out, and where each track starts among them."""
    rows = np.flatnonzero(tracks != UNASSIGNED)
    rows = rows[np.lexsort((points.surface[rows], tracks[rows]))]
    return rows, np.append(0, np.cumsum(np.bincount(tracks[rows])))


@compiled
def _at_last_hit(points: Points, hits: np.ndarray, misses: np.ndarray) -> Track:
    # The first guess comes from the first three surfaces, where the field is best known.
    second = 1
    while second < len(hits) - 2 and points.surface[hits[second]] == points.surface[hits[0]]:
        second += 1
    third = second + 1
    while third < len(hits) - 1 and points.surface[hits[third]] == points.surface[hits[second]]:
        third += 1
    last = len(hits) - 1
    guess = first_guess(points, hits[0], hits[min(second, last)], hits[min(third, last)])
    return run_filter(vague(guess), points, hits, OUTWARDS, misses)


@entry_point
def _fit(
    points: Points, members: np.ndarray, starts: np.ndarray, misses: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        hits = members[starts[row] : starts[row + 1]]
        track = run_filter(vague(_at_last_hit(points, hits, misses).helix), points, hits, INWARDS, misses)
        helix, covariance = at_beam_line(track, surface_at(points.surface[hits[0]]))
        values = (impact(helix), helix.z, np.angle(helix.heading), helix.slope, helix.curvature)
        for column, value in enumerate(values):
            out[row, column], out[row, 5 + column] = value, np.sqrt(covariance[column][column])
        out[row, 10] = misses[: len(hits), 0].sum() / max(2 * len(hits) - 5, 1)


@entry_point
def _extend(
    hit_map: HitMap,
    members: np.ndarray,
    starts: np.ndarray,
    misses: np.ndarray,
    found: np.ndarray,
    tracks: np.ndarray,
) -> None:
    for row in range(len(starts) - 1):
        hits = members[starts[row] : starts[row + 1]]
        if len(hits):
            track, surface = _at_last_hit(hit_map.points, hits, misses), hit_map.points.surface[hits[-1]]
            for hit in found[: follow(track, surface, OUTWARDS, len(found), hit_map, found).hits]:
                if tracks[hit] == UNASSIGNED:
                    tracks[hit] = row
