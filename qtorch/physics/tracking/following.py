"""Following a track from surface to surface, and collecting the hits that lie on it. All is compiled."""

from math import atan2, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from qtorch.physics.tracking.detector import SURFACES
from qtorch.physics.tracking.helix import Helix, advance, path_to_radius
from qtorch.physics.tracking.kalman import (
    Points,
    Track,
    absorb,
    compare,
    compiled,
    cross,
    deflection,
    fly,
    incidence,
    length,
    surface_at,
)

MAX_HITS = 28
HOLE = -3.5
"""The logarithm of the chance that a particle leaves no hit in a surface"""

_SURFACE_COUNT = len(SURFACES)
_PHI_BINS, _DENSITY_BINS = 2048, 16
_EDGE = 6.0  # mm. So near to the rim of a surface, a track may or may not have a hit.
_MAX_CHI2, _MAX_OVERLAP_CHI2 = 49.0, 20.0
_WIDEST = 60.0  # mm. No hit is sought further from a track.
_TAIL = 4.0  # Degrees of freedom of Student's distribution. Slow protons and electrons miss by far more.
_OVERLAP, _TAKEN = -1.5, -3.0  # Logarithms of the odds of a second hit, and of one that a sure track holds
_MODULE_GAP = 0.2  # mm
_MAX_HOLES_IN_A_ROW, _MAX_HITS_IN_A_SURFACE = 2, 4


class HitMap(NamedTuple):
    """N hits, sorted by surface and then by φ."""

    points: Points
    r: np.ndarray
    """(N,)"""
    starts: np.ndarray
    """(surfaces, bins + 1): the first hit in each bin of φ"""
    is_taken: np.ndarray
    """(N,): whether a sure track holds the hit"""
    density: np.ndarray
    """(N,): of the hits around it that are not taken, per mm²"""


class Trail(NamedTuple):
    """What following a track gave."""

    track: Track
    """At its last hit"""
    surface: int
    hits: int
    surfaces: int
    evidence: float
    holes: int
    """Surfaces without a hit, between those with one"""
    missing: int
    """Surfaces without a hit after the last"""


def map_hits(hits: np.ndarray, surfaces: np.ndarray) -> tuple[HitMap, np.ndarray]:
    """The map of those `hits` (N, 3: r, φ, z) that lie on `surfaces` (N,), and their rows in its order."""
    rows = np.flatnonzero(surfaces >= 0)
    phi = (hits[:, 1] + pi) % (2 * pi)
    rows = rows[np.lexsort((hits[rows, 2], phi[rows], surfaces[rows]))]
    r, angle, z = np.ascontiguousarray(hits[rows].T, dtype=float)
    bins = surfaces[rows] * _PHI_BINS + np.minimum(phi[rows] * _PHI_BINS / (2 * pi), _PHI_BINS - 1)
    starts = np.searchsorted(bins, np.add.outer(np.arange(_SURFACE_COUNT) * _PHI_BINS, range(_PHI_BINS + 1)))
    points = Points(r * np.exp(1j * angle), z, surfaces[rows])
    hit_map = HitMap(points, r, starts, np.zeros(len(rows), dtype=bool), np.zeros(len(rows)))
    measure_density(hit_map)
    return hit_map, rows


def measure_density(hit_map: HitMap) -> None:
    """Bring the map's `density` up to date, from bands along each surface."""
    _, z, surface = hit_map.points
    is_disc, _, low, high = np.array(SURFACES)[:, :4].T
    width = ((high - low) / _DENSITY_BINS)[surface]
    along = np.where(is_disc[surface], hit_map.r, abs(z)) - low[surface]
    band = surface * _DENSITY_BINS + (along / width).astype(int).clip(0, _DENSITY_BINS - 1)
    hit_map.density[:] = (np.bincount(band, ~hit_map.is_taken)[band] + 1) / (4 * pi * hit_map.r * width)


@compiled
def window(starts: np.ndarray, surface: int, position: complex, reach: float) -> tuple[int, int]:
    """The first hit within `reach` rad of the azimuth of `position`, and how many there are.

    They run on from the surface's last hit to its first: see `wrapped`.
    """
    middle = (atan2(position.imag, position.real) + 3 * pi) * _PHI_BINS / (2 * pi)
    if not (reach >= 0 and middle >= 0):  # A track that has gone astray
        return 0, 0
    half = min(reach * _PHI_BINS / (2 * pi), _PHI_BINS / 4)
    low, high = int(middle - half) % _PHI_BINS, int(middle + half + 1) % _PHI_BINS
    count = starts[surface, high] - starts[surface, low]
    if high < low:
        count += starts[surface, _PHI_BINS] - starts[surface, 0]
    return starts[surface, low], count


@compiled
def wrapped(starts: np.ndarray, surface: int, hit: int) -> int:
    """A `hit` of a `window`, brought back into the surface's range."""
    end = starts[surface, _PHI_BINS]
    return hit if hit < end else hit - end + starts[surface, 0]


@compiled
def next_surface(helix: Helix, number: int, direction: int) -> tuple[int, float, bool]:
    """The surface that the helix meets after surface `number`, or −1, and the path to it.

    The third result says that it crosses well inside the rim, so that it must leave a hit.
    """
    for candidate in range(number + direction, _SURFACE_COUNT if direction > 0 else -1, direction):
        surface = surface_at(candidate)
        if surface.is_disc:
            path = ((surface.place if helix.slope > 0 else -surface.place) - helix.z) / helix.slope
            if path * direction <= 0 or abs(path * helix.curvature) > 2.5:
                continue
            # The straight line rules out most discs at less cost.
            along = length(helix.position + path * helix.heading)
            slack = abs(helix.curvature) * path**2 / 2 + _EDGE
            if not surface.low - slack < along < surface.high + slack:
                continue
            along, edge = length(advance(helix, path).position), _EDGE
        else:
            if abs(helix.z) > surface.high + 50 and helix.z * helix.slope * direction > 0:
                continue
            path = path_to_radius(helix, surface.place)
            if not path * direction > 0:
                continue
            along, edge = abs(helix.z + helix.slope * path), _EDGE + surface.depth * abs(helix.slope)
        if surface.low - edge < along < surface.high + edge:
            is_inside = along < surface.high - edge and (along > surface.low + edge or not surface.is_disc)
            return candidate, path, is_inside
    return -1, 0.0, False


@compiled
def evidence(chi2: float, area: float, density: float) -> float:
    """The logarithm of the odds that a hit is the track's own, and not one of those around it."""
    return -log(area * density * (1 + chi2 / _TAIL) ** 3)


@compiled
def _best_hit(
    track: Track, number: int, angle: float, hit_map: HitMap, chosen: np.ndarray
) -> tuple[int, float]:
    """The likeliest hit on the surface reached, or −1, and its evidence. `chosen` are in other modules."""
    helix, covariance = track
    surface, points = surface_at(number), hit_map.points
    max_chi2, least = (_MAX_OVERLAP_CHI2, -_OVERLAP) if len(chosen) else (_MAX_CHI2, HOLE / 2)
    r, steepness = length(helix.position), incidence(helix, surface)
    outward = helix.position * helix.heading.conjugate() * (1 / r)
    cell, depth = surface.length_resolution**2, (surface.depth + 1) / steepness
    left = min(sqrt(max_chi2 * (covariance[0][0] + 0.02 + cell * surface.is_disc)), _WIDEST)
    up = sqrt(max_chi2 * (covariance[1][1] + 0.02 + cell * (1 + surface.is_disc * helix.slope**2)))
    ahead = depth + (up if surface.is_disc else left * abs(outward.imag)) / steepness
    first, count = window(hit_map.starts, number, helix.position, (left + ahead * abs(outward.imag)) / r)

    best, best_evidence = -1, least
    for place in range(first, first + count):
        hit = wrapped(hit_map.starts, number, place)
        offset = (points.position[hit] - helix.position) * helix.heading.conjugate()
        if abs(points.z[hit] - helix.z - helix.slope * offset.real) > up or abs(offset.imag) > left + 0.2:
            continue
        miss = compare(track, surface, angle, points.position[hit], points.z[hit])
        if not miss.chi2 < max_chi2:
            continue
        found = evidence(miss.chi2, miss.area, hit_map.density[hit]) + _TAKEN * hit_map.is_taken[hit]
        across = points.z if surface.is_disc else hit_map.r
        for other in chosen:
            if abs(across[hit] - across[other]) < _MODULE_GAP:
                found = least
        if found > best_evidence:
            best, best_evidence = hit, found
    return best, best_evidence


@compiled
def follow(track: Track, number: int, direction: int, most: int, hit_map: HitMap, found: np.ndarray) -> Trail:
    """Follow the track from surface `number` over at `most` so many with hits, and write those to `found`.

    Going outwards it starts with the next surface. Going inwards it also collects the hits of this one.
    """
    trail = Trail(track, number, 0, 0, 0.0, 0, 0)
    count, surfaces, total, holes, in_a_row = 0, 0, 0.0, 0, 0
    path, is_inside = 0.0, True
    if direction > 0:
        track = cross(track, surface_at(number), direction)
        number, path, is_inside = next_surface(track.helix, number, direction)
    while number >= 0 and in_a_row < _MAX_HOLES_IN_A_ROW:
        surface, arrived, before = surface_at(number), fly(track, path), count
        angle = deflection(arrived.helix, surface)
        while count < min(len(found), before + _MAX_HITS_IN_A_SURFACE):
            hit, gained = _best_hit(arrived, number, angle, hit_map, found[before:count])
            if hit < 0:
                break
            position, z = hit_map.points.position[hit], hit_map.points.z[hit]
            arrived = absorb(arrived, compare(arrived, surface, angle, position, z))
            found[count] = hit
            count, total = count + 1, total + gained
        if count > before:
            surfaces, in_a_row = surfaces + 1, 0
            # Hits that do not make up for the holes before them are left off the end.
            if total > trail.evidence + HOLE / 2:
                trail = Trail(arrived, number, count, surfaces, total, holes, 0)
            if surfaces == most:
                break
        elif is_inside:
            holes, in_a_row, total = holes + 1, in_a_row + 1, total + HOLE
        if count > before or is_inside:
            track = cross(arrived, surface, direction)
        number, path, is_inside = next_surface(track.helix, number, direction)
    track, number, count, kept, total, between, _ = trail
    return Trail(track, number, count, kept, total, between, holes - between + surfaces - kept)
