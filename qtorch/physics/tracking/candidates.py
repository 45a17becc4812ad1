"""The candidate segments of a whole event, over barrel and endcaps alike, and the evidence for each.

Passes go from stiff tracks out of the beam spot to soft and displaced ones. A pass takes the hits of its sure
tracks, which leaves the next fewer combinations. Every track that may be real gives its segments to the
graph, where they compete. `hits` and `edges` are as in `segments`.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from qtorch.physics.tracking.barrel import BEAM_SPOT_LENGTH, CURVATURE_AT_1_GEV
from qtorch.physics.tracking.detector import LONG_BEAM_SPOT, PIXEL_SURFACES, SURFACES, find_surfaces
from qtorch.physics.tracking.following import MAX_HITS, HitMap, evidence, map_hits, measure_density
from qtorch.physics.tracking.kalman import OUTWARDS, entry_point, run_filter, vague
from qtorch.physics.tracking.seeding import (
    PROMPT,
    Candidates,
    Search,
    impact,
    judge,
    make_scratch,
    run_pass,
    stored_helix,
)
from qtorch.physics.tracking.segments import require_few

LOWEST_PT = 0.1  # GeV. Softer tracks curl up inside the pixels.
_BEAM_SPOT_REACH = 3.5  # Standard deviations
_CANDIDATES_PER_HIT = 2


class Pass(NamedTuple):
    """One search through the hits that are still free."""

    min_pt: float
    """In GeV"""
    max_d0: float
    """In mm"""
    surfaces: range
    """Those on which a seed starts"""
    skips: int = 0
    max_crowd: float = 1.0
    least_evidence: float = 4.0
    least_score: float = np.inf
    sure_score: float = 15.0


_PIXELS = range(PIXEL_SURFACES)
PASSES = (
    Pass(1.5, 0.1, _PIXELS[1:]),
    Pass(0.6, 0.1, _PIXELS[1:]),
    Pass(0.3, 0.1, _PIXELS),
    Pass(0.17, 0.1, _PIXELS),
    Pass(0.1, 0.3, _PIXELS, max_crowd=0.5, least_evidence=-1.0, least_score=-6.0),
    Pass(0.4, 0.3, _PIXELS, skips=1, max_crowd=0.1, least_evidence=0.0, least_score=-6.0),
    Pass(0.4, 6.0, range(PIXEL_SURFACES + 1), max_crowd=0.5, least_evidence=2.0, least_score=-6.0),
    Pass(0.15, 30.0, range(PIXEL_SURFACES + 1), least_evidence=3.0, least_score=-6.0),
    Pass(0.3, 100.0, range(PIXEL_SURFACES, PIXEL_SURFACES + 10), least_evidence=3.0, least_score=-6.0),
)

TRACK_COLUMNS = (
    "score", "curvature", "slope", "d0", "d0_error", "z0", "chi2", "surfaces",
    "missing_before", "holes", "missing_after",
)  # fmt: skip
HIT_COLUMNS = ("inward_chi2", "inward_evidence", "outward_chi2", "outward_evidence")
EVIDENCE = np.dtype(
    [(name, np.float32) for name in (*TRACK_COLUMNS, "hits_before", "hits_after", "votes")]
    + [(name, np.float32, 2) for name in (*HIT_COLUMNS, "surface")]
    + [("track", np.int32)]
)
"""What the best candidate track through a segment says of it. A field of two values has one for each hit."""


class Segments(NamedTuple):
    """E candidate segments."""

    edges: np.ndarray
    """(2, E)"""
    evidence: np.ndarray
    """(E,) records of `EVIDENCE`"""
    beam_spot: float
    """The standard deviation of the collisions' z in mm, as the first pass measured it"""


def z0_reach(max_z0: float, beam_spot: float) -> float:
    """`max_z0`, which suits the short beam spot, for one with the standard deviation `beam_spot`. In mm."""
    return max_z0 + _BEAM_SPOT_REACH * (beam_spot - BEAM_SPOT_LENGTH)


def find_segments(hits: np.ndarray, min_pt: float, max_z0: float) -> Segments:
    """The segments of tracks above `min_pt` (GeV).

    A track from the beam line starts within `max_z0` (mm) of the centre, or further in a long beam spot.
    """
    hit_map, rows = map_hits(hits, find_surfaces(hits))
    found: list[Candidates] = []
    beam_spot = LONG_BEAM_SPOT
    for number, each in enumerate(PASSES):
        reach = z0_reach(max_z0, beam_spot) + (0 if each.max_d0 < PROMPT else 5 * each.max_d0)
        curvature = CURVATURE_AT_1_GEV / max(each.min_pt, min_pt)
        search = Search(curvature, each.max_d0, float(reach), beam_spot, *each[3:])
        found += _search_halves(hit_map, _surface_pairs(each.surfaces, each.skips), search)
        measure_density(hit_map)
        if number == 0 and len((stiff := _joined(found)).hits) >= 20:
            z0 = _describe(hit_map, stiff, beam_spot)[0][:, TRACK_COLUMNS.index("z0")]
            # As for a Gaussian, but unmoved by a few fakes.
            beam_spot = max(float(np.quantile(abs(z0), 0.8)) / 1.28, BEAM_SPOT_LENGTH)
    edges, records = _to_segments(hit_map, _joined(found), beam_spot)
    return Segments(rows[edges], records, beam_spot)


def _search_halves(hit_map: HitMap, surface_pairs: np.ndarray, search: Search) -> list[Candidates]:
    """The candidates of each half of the azimuth. The hits of the sure ones are then taken.

    Neither half sees what the other takes, so the result is the same on any number of threads.
    """

    def search_half(half: int) -> tuple[Candidates, np.ndarray]:
        limits = hit_map.starts[:, :: hit_map.starts.shape[1] // 2]
        jobs = np.column_stack([surface_pairs, limits[surface_pairs[:, 0], half : half + 2]])
        own_map = hit_map._replace(is_taken=hit_map.is_taken.copy())
        room = _CANDIDATES_PER_HIT * len(hit_map.r) + 1000
        hits, gaps = (np.empty((room, width), dtype=np.int64) for width in (MAX_HITS, 3))
        candidates = Candidates(hits, np.empty((room, 7)), gaps)
        count, tried = run_pass(own_map, jobs, search, candidates, make_scratch(len(hit_map.r)))
        require_few(tried)
        return Candidates(*(field[:count].copy() for field in candidates)), own_map.is_taken

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        halves, taken = zip(*pool.map(search_half, range(2)), strict=True)
    hit_map.is_taken[:] = np.any(taken, axis=0)
    return list(halves)


def _joined(parts: list[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


@cache
def _surface_pairs(surfaces: range, skips: int) -> np.ndarray:
    """The pairs (S, 2) of surfaces that straight tracks cross in turn, with the emptier outer ones first."""
    pairs = set()
    for z0 in (-150, 0, 150):
        for slope in np.sinh(np.linspace(0.01, 4.2, 150)):
            crossed = [
                number
                for number, (is_disc, place, low, high, *_) in enumerate(SURFACES)
                if low <= ((place - z0) / slope if is_disc else abs(z0 + slope * place)) <= high
            ]
            pairs |= {*pairwise(crossed[:-1]), *zip(crossed, crossed[1 + skips : -1], strict=False)}
    return np.array(
        sorted((pair for pair in pairs if pair[0] in surfaces), key=lambda pair: (-pair[0], pair[1]))
    )


def _describe(hit_map: HitMap, candidates: Candidates, beam_spot: float) -> tuple[np.ndarray, np.ndarray]:
    """The `TRACK_COLUMNS` (C, ·) and `HIT_COLUMNS` (C, MAX_HITS, ·) of the candidates."""
    of_track = np.zeros((len(candidates.hits), len(TRACK_COLUMNS)), dtype=np.float32)
    of_hit = np.zeros((*candidates.hits.shape, len(HIT_COLUMNS)), dtype=np.float32)
    _fill_columns(hit_map, candidates, beam_spot, np.empty((MAX_HITS, 2)), of_track, of_hit)
    return of_track, of_hit


@entry_point
def _fill_columns(
    hit_map: HitMap,
    candidates: Candidates,
    beam_spot: float,
    misses: np.ndarray,
    of_track: np.ndarray,
    of_hit: np.ndarray,
) -> None:
    points = hit_map.points
    for row in range(len(of_track)):
        hits, gaps = candidates.hits[row], candidates.gaps[row]
        size = 0
        while size < MAX_HITS and hits[size] >= 0:
            size += 1
        hits, end = hits[:size], stored_helix(candidates.helices[row])
        score, (helix, covariance) = judge(end, hits, gaps, hit_map, beam_spot, misses)
        chi2, surfaces = 0.0, 0
        for column in (0, 2):
            if column:
                run_filter(vague(helix), points, hits, OUTWARDS, misses)
            for place, hit in enumerate(hits):
                of_hit[row, place, column] = misses[place, 0]
                of_hit[row, place, column + 1] = evidence(
                    misses[place, 0], misses[place, 1], hit_map.density[hit]
                )
        for place, hit in enumerate(hits):
            chi2 += of_hit[row, place, 0] / (2 * size - 5)
            surfaces += place == 0 or points.surface[hit] != points.surface[hits[place - 1]]
        values = (
            score,
            helix.curvature,
            helix.slope,
            impact(helix),
            np.sqrt(covariance[0][0]),
            helix.z,
            chi2,
        )
        for column, value in enumerate(values):
            of_track[row, column] = value
        of_track[row, 7], of_track[row, 8], of_track[row, 9], of_track[row, 10] = (
            surfaces,
            gaps[0],
            gaps[1],
            gaps[2],
        )


def _to_segments(hit_map: HitMap, candidates: Candidates, beam_spot: float) -> tuple[np.ndarray, np.ndarray]:
    """The edges (2, E) between consecutive hits of the candidates, each once, and their `EVIDENCE` (E,)."""
    _, z, surface = hit_map.points
    # One order of the hits within a surface, so that candidates with the same hits have the same edges.
    order = np.lexsort((np.where(np.array(SURFACES)[surface, 0], abs(z), hit_map.r), surface))
    rank = np.append(np.argsort(order), len(order))
    hits = candidates.hits
    hits[:] = np.append(order, -1)[np.sort(rank[hits], axis=1)]
    chosen = np.unique(hits.view(f"V{hits.itemsize * MAX_HITS}"), return_index=True)[1]
    of_track, of_hit = _describe(hit_map, Candidates(*(field[chosen] for field in candidates)), beam_spot)
    is_sound = np.isfinite(of_track).all(axis=1) & np.isfinite(of_hit).all(axis=(1, 2))
    best_first = np.flatnonzero(is_sound)[np.argsort(-of_track[is_sound, 0], kind="stable")]
    hits, of_track = hits[chosen[best_first]], of_track[best_first]

    track, place = np.nonzero(hits[:, 1:] >= 0)
    keys = hits[track, place] * len(z) + hits[track, place + 1]
    _, first, votes = np.unique(keys, return_index=True, return_counts=True)
    votes, first = votes[np.argsort(first)], np.sort(first)
    track, places = track[first], place[first, None] + (0, 1)
    ends = hits[track[:, None], places]

    records = np.empty(len(track), EVIDENCE)
    for name, values in zip(TRACK_COLUMNS, of_track.T, strict=True):
        records[name] = values[track]
    for name, values in zip(
        HIT_COLUMNS, of_hit[best_first[track, None], places].transpose(2, 0, 1), strict=True
    ):
        records[name] = values
    records["hits_before"], records["hits_after"] = (
        places[:, 0],
        (hits >= 0).sum(axis=1)[track] - places[:, 1] - 1,
    )
    records["track"], records["votes"], records["surface"] = track, votes, surface[ends]
    return ends.T, records
