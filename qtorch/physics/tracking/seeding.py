"""One pass over an event: triplets of free hits seed tracks, which are followed both ways."""

from math import asin, exp, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV
from qtorch.physics.tracking.following import (
    HOLE,
    MAX_HITS,
    HitMap,
    Trail,
    evidence,
    follow,
    next_surface,
    window,
    wrapped,
)
from qtorch.physics.tracking.helix import Helix, advance, helix_through, path_to_point
from qtorch.physics.tracking.kalman import (
    INWARDS,
    OUTWARDS,
    VAGUE_VOLUME,
    Track,
    at_beam_line,
    compiled,
    deflection,
    entry_point,
    first_guess,
    incidence,
    length,
    run_filter,
    surface_at,
    vague,
)
from qtorch.physics.tracking.segments import MAX_CANDIDATES

PROMPT = 1.0
"""In mm. A pass that allows a smaller impact parameter takes the beam line as a point of its seeds."""

_TOLERANCE = 3.5  # Standard deviations
_PARTICLES = 10_000.0  # In an event
_DISPLACED_SHARE, _DISPLACED_D0, _DISPLACED_Z0 = 0.1, 10.0, 100.0  # The lengths are in mm.
_STOPPED = -2.5  # The logarithm of the chance that a particle ends inside the detector
_CONFIRMING_SURFACES, _ALL_SURFACES = np.int64(2), np.int64(MAX_HITS)
_SURE_SURFACES = 4
_COST_OF_A_SEED = 10  # In pairs of hits
_MAX_THIRDS = 4


class Search(NamedTuple):
    """The tracks that a pass looks for. Lengths are in mm."""

    max_curvature: float
    max_d0: float
    max_z0: float
    beam_spot: float
    skips: int
    """How many surfaces a seed may pass without a hit"""
    max_crowd: float
    """How many hits may be expected by chance where a seed's third hit is sought"""
    least_evidence: float
    """What the third hit and those beyond it must give, for a track to be followed back"""
    least_score: float
    """Of a track that is kept"""
    sure_score: float
    """Of a track that takes its hits"""


class Candidates(NamedTuple):
    """Room for C tracks, which may share hits."""

    hits: np.ndarray
    """(C, MAX_HITS): from the inside out, and then −1"""
    helices: np.ndarray
    """(C, 7): at the last hit, for `stored_helix`"""
    gaps: np.ndarray
    """(C, 3): the surfaces without a hit before the first hit, between hits, and after the last"""


@compiled
def stored_helix(row: np.ndarray) -> Helix:
    """The helix in a row of `Candidates.helices`."""
    return Helix(complex(row[0], row[1]), row[2], complex(row[3], row[4]), row[5], row[6])


@compiled
def impact(helix: Helix) -> float:
    """The impact parameter in mm of a helix at the beam line, positive if it passes to the left."""
    return (helix.position * helix.heading.conjugate()).imag


@compiled
def judge(
    outermost: Helix,
    hits: np.ndarray,
    gaps: np.ndarray,
    hit_map: HitMap,
    beam_spot: float,
    misses: np.ndarray,
) -> tuple[float, Track]:
    """The log odds that `hits` are a particle's and no coincidence, and its track at the beam line."""
    points = hit_map.points
    track = run_filter(vague(outermost), points, hits, INWARDS, misses)
    helix, covariance = track = at_beam_line(track, surface_at(points.surface[hits[0]]))
    score = VAGUE_VOLUME + HOLE * gaps[1] + _STOPPED * min(gaps[2], 1)
    for place, hit in enumerate(hits):
        score += evidence(misses[place, 0], misses[place, 1], hit_map.density[hit])

    # How densely particles fill the space of helices, here
    d0, width = impact(helix), sqrt(covariance[0][0] + 0.03**2)
    spread = sqrt(beam_spot**2 + covariance[1][1])
    prompt = _bell(d0, width) * _bell(helix.z, spread) * exp(HOLE * gaps[0])
    displaced = _bell(d0, _DISPLACED_D0 + width, 1.0) * _bell(helix.z, _DISPLACED_Z0 + spread, 1.0)
    momenta = exp(-abs(helix.curvature) / CURVATURE_AT_1_GEV / 4) / (8 * CURVATURE_AT_1_GEV)
    directions = 1 / (2 * pi * 8 * sqrt(1 + helix.slope**2))
    return score + log(_PARTICLES * directions * momenta * (prompt + _DISPLACED_SHARE * displaced)), track


@compiled
def _bell(value: float, width: float, power: float = 3.0) -> float:
    """About Student's density, with tails that fall as the value to −2 × `power`."""
    return 0.35 / width / (1 + (value / width) ** 2 / (2 * power - 1)) ** power


class Scratch(NamedTuple):
    """Working memory."""

    seed: np.ndarray
    thirds: np.ndarray
    found: np.ndarray
    misses: np.ndarray
    latest: np.ndarray
    """(N,): the last candidate that took each hit, or −1"""


def make_scratch(hits: int) -> Scratch:
    """The working memory of one thread, for an event with that many hits."""
    seed, thirds, found = (np.empty(size, dtype=np.int64) for size in (3, _MAX_THIRDS, MAX_HITS))
    return Scratch(seed, thirds, found, np.empty((MAX_HITS, 2)), np.full(hits, -1))


@entry_point
def run_pass(
    hit_map: HitMap, jobs: np.ndarray, search: Search, candidates: Candidates, scratch: Scratch
) -> tuple[int, int]:
    """Fill `candidates`, and take the hits of the sure ones.

    Each of the `jobs` (J, 4) gives a seed's first two surfaces, and the range of its first hit. Returns the
    number of candidates and of combinations tried, and stops early if those pass `MAX_CANDIDATES`.
    """
    points, r, starts, is_taken, _ = hit_map
    seed, thirds, _, _, latest = scratch
    count, tried = 0, 0
    for job in range(len(jobs)):
        inner, outer = jobs[job, 0], jobs[job, 1]
        for first in range(jobs[job, 2], jobs[job, 3]):
            if is_taken[first]:
                continue
            reach = _azimuth_reach(r[first], points.z[first], outer, search)
            start, size = window(starts, outer, points.position[first], reach)
            tried += size // 32
            for place in range(start, start + size):
                second = wrapped(starts, outer, place)
                if is_taken[second] or not _points_back(
                    points.position[first], points.z[first], r[first],
                    points.position[second], points.z[second], r[second], inner, outer, search,
                ):  # fmt: skip
                    continue
                tried += 1
                seed[0], seed[1] = first, second
                for third in thirds[: _third_hits(hit_map, first, second, search, thirds)]:
                    if is_taken[first] or latest[first] == latest[second] == latest[third] >= 0:
                        continue
                    seed[2] = third
                    tried += _COST_OF_A_SEED
                    if tried > MAX_CANDIDATES or count == len(candidates.hits):
                        return count, MAX_CANDIDATES + 1
                    count += _grow(hit_map, search, candidates, count, scratch)
            if tried > MAX_CANDIDATES:
                return count, tried
    return count, tried


@compiled
def _azimuth_reach(r: float, z: float, outer: int, search: Search) -> float:
    """How far in φ a track through `r` and `z` may turn until surface `outer`. Negative if it misses."""
    surface = surface_at(outer)
    least_rise = abs(z) - search.max_z0
    if surface.is_disc:
        furthest = surface.high
        if least_rise > 0:
            furthest = min(furthest, r * (1 + (surface.place + surface.depth - abs(z)) / least_rise))
        if furthest < surface.low - 10:
            return -1.0
    else:
        furthest = surface.place + surface.depth
        if abs(z) + least_rise * (surface.place / r - 1) > surface.high + 20:
            return -1.0
    turn = asin(min(furthest * search.max_curvature / 2, 0.9)) - asin(min(r * search.max_curvature / 2, 0.9))
    return turn + search.max_d0 * (1 / r - 1 / furthest) + 1e-3


@compiled
def _points_back(
    first: complex, first_z: float, first_r: float,
    second: complex, second_z: float, second_r: float, inner: int, outer: int, search: Search,
) -> bool:  # fmt: skip
    """Whether two hits lie on a helix of the search, with no surface between them that it must not skip."""
    gap, rise = second_r - first_r, second_z - first_z
    if gap < 1 or abs(first_z * gap - rise * first_r) > search.max_z0 * gap + 0.3 * abs(rise) * first_r:
        return False
    chord = length(second - first)
    curvature = 2 * abs((second * first.conjugate()).imag) / (first_r * second_r * chord)
    if curvature > search.max_curvature + 2 * search.max_d0 / (first_r * second_r):
        return False
    arcs = first_r * (1 + (curvature * first_r) ** 2 / 22) / (chord * (1 + (curvature * chord) ** 2 / 22))
    if abs(first_z - rise * arcs) > search.max_z0:
        return False
    if outer <= inner + 1 + search.skips:
        return True
    between = surface_at(inner + 1 + search.skips)
    if between.is_disc:
        along = first_r + gap * (between.place - abs(first_z)) / abs(rise)
        return not between.low + 5 < along < between.high - 5
    return (
        between.place > second_r or abs(first_z + rise * (between.place - first_r) / gap) > between.high - 20
    )


@compiled
def _third_hits(hit_map: HitMap, first: int, second: int, search: Search, thirds: np.ndarray) -> int:
    """Write the free hits that may continue a pair into `thirds`, and return their number."""
    points, r, starts, is_taken, _ = hit_map
    position, z = points.position, points.z
    helix = helix_through(0j, position[first], position[second], z[first], z[second])
    helix = advance(helix, path_to_point(helix, position[second]))
    number, gap = points.surface[second], length(position[second] - position[first])
    middle = surface_at(number)
    angle, secant = 1.3 * deflection(helix, middle), sqrt(1 + helix.slope**2)
    count, crossed = 0, 0
    while crossed <= search.skips and count == 0:
        number, path, is_inside = next_surface(helix, number, OUTWARDS)
        if number < 0:
            break
        crossed += is_inside
        surface, there = surface_at(number), advance(helix, path)
        lever, radius = 1 + path / gap, length(there.position)
        cell = lever * middle.length_resolution + surface.length_resolution
        outward = there.position * there.heading.conjugate() * (1 / radius)
        left = _TOLERANCE * (angle * path + 0.03 * lever + cell * abs(outward.imag) * surface.is_disc)
        displaced = search.max_d0 * path * (path + gap) / (r[first] * r[second])
        left += displaced
        up = _TOLERANCE * (angle * secant * path + cell * (abs(helix.slope) if surface.is_disc else 1))
        up += abs(helix.slope) * displaced * (abs(helix.curvature) * path + displaced / path) / 2
        steepness = incidence(there, surface)
        if (
            pi * left * up / steepness * hit_map.density[second] * (r[second] / radius) ** 2
            > search.max_crowd
        ):
            break
        ahead = (surface.depth + (up if surface.is_disc else left * abs(outward.imag))) / steepness
        start, size = window(starts, number, there.position, (left + ahead * abs(outward.imag)) / radius)
        for place in range(start, start + size):
            hit = wrapped(starts, number, place)
            offset = (position[hit] - there.position) * there.heading.conjugate()
            rise = z[hit] - there.z - there.slope * offset.real
            distance = (rise / up) ** 2 + (offset.imag / left) ** 2
            if distance < 1 and not is_taken[hit] and count < len(thirds):
                thirds[count] = hit
                count += 1
    return count


@compiled
def _grow(hit_map: HitMap, search: Search, candidates: Candidates, row: int, scratch: Scratch) -> bool:
    """Follow the seed in `scratch`, and keep the track in `row` of the candidates if it may be real."""
    seed, _, found, misses, latest = scratch
    position, z, _ = points = hit_map.points
    if search.max_d0 < PROMPT:
        helix = helix_through(0j, position[seed[0]], position[seed[1]], z[seed[0]], z[seed[1]])
        helix = advance(helix, path_to_point(helix, 0j))
        track = vague(helix, search.max_d0 + 0.8 * length(position[seed[0]]) * abs(helix.curvature))
    else:
        track = vague(first_guess(points, seed[0], seed[1], seed[2]))
    track = run_filter(track, points, seed, OUTWARDS, misses)
    if not misses[2, 0] < 2 * _TOLERANCE**2:
        return False
    ahead = follow(track, points.surface[seed[2]], OUTWARDS, _CONFIRMING_SURFACES, hit_map, found)
    gained = evidence(misses[2, 0], misses[2, 1], hit_map.density[seed[2]]) + ahead.evidence
    if gained + _STOPPED * min(ahead.missing, 1) < search.least_evidence:
        return False
    # The way back chooses every hit again, now that the helix is known.
    inwards = follow(ahead.track, ahead.surface, INWARDS, _ALL_SURFACES, hit_map, found)
    if inwards.surfaces < 3 or points.surface[found[0]] != ahead.surface:
        return False
    hits = candidates.hits[row]
    for place in range(inwards.hits):
        hits[place] = found[inwards.hits - 1 - place]
    rest = Trail(ahead.track, ahead.surface, 0, 0, 0.0, 0, ahead.missing)
    if not ahead.missing:
        rest = follow(ahead.track, ahead.surface, OUTWARDS, _ALL_SURFACES, hit_map, hits[inwards.hits :])
    hits, taken = hits[: inwards.hits + rest.hits], 0
    for hit in hits:
        taken += hit_map.is_taken[hit]
    if 2 * taken > len(hits):
        return False
    gaps, end = candidates.gaps[row], rest.track.helix
    gaps[0], gaps[1], gaps[2] = inwards.missing, inwards.holes + rest.holes, rest.missing
    score = judge(end, hits, gaps, hit_map, search.beam_spot, misses)[0] - 5 * taken
    is_sure = score > search.sure_score and inwards.surfaces + rest.surfaces >= _SURE_SURFACES
    if not (is_sure or score > search.least_score):
        return False

    for place in range(len(hits), MAX_HITS):
        candidates.hits[row, place] = -1
    stored = candidates.helices[row]
    stored[0], stored[1], stored[2] = end.position.real, end.position.imag, end.z
    stored[3], stored[4], stored[5], stored[6] = end.heading.real, end.heading.imag, end.slope, end.curvature
    for hit in hits:
        latest[hit] = row
        hit_map.is_taken[hit] |= is_sure
    return True
