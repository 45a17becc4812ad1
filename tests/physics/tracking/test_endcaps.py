import numpy as np
import pytest

from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV, LAYERS
from qtorch.physics.tracking.endcaps import extend_tracks
from qtorch.physics.tracking.tracks import UNASSIGNED, count_layers, fit_tracks

# The range of r, its resolution, and each disc's |z|, all in mm.
RINGS = (
    (30, 175, 0.015, (600, 700, 820, 960, 1100, 1300, 1500)),
    (240, 700, 0.35, (1220, 1500, 1800, 2150, 2550, 2950)),
    (750, 1020, 3.0, (1220, 1500, 1800, 2150, 2550, 2950)),
)


def forward_event(count, field_drop, seed=0):
    """Hits, their particles and whether they are on a disc, by small steps through a field that fades."""
    rng = np.random.default_rng(seed)
    pt, eta = 0.15 + rng.exponential(0.5, count), rng.uniform(-4, 4, count)
    bending = rng.choice([-1, 1], count) * CURVATURE_AT_1_GEV / pt
    place, z = np.zeros(count, dtype=complex), rng.normal(0, 5, count)
    direction, rows = rng.uniform(-np.pi, np.pi, count), []
    for _ in range(330):
        path = 10 / np.cosh(eta)
        turn = path * bending * (1 - field_drop * (z / 3000) ** 2)
        step, rise = path * np.exp(1j * (direction + turn / 2)), path * np.sinh(eta)
        direction, r, next_r = direction + turn, abs(place), abs(place + step)
        crossings = [
            ((each.radius - r) / (next_r - r), abs(z) < each.half_length, 0, each.z_resolution)
            for each in LAYERS
        ] + [
            ((disc - abs(z)) / abs(rise), (low < r) & (r < high), blur, 0)
            for low, high, blur, discs in RINGS
            for disc in discs
        ]
        for share, is_inside, r_blur, z_blur in crossings:
            (at,) = np.nonzero(is_inside & (share >= 0) & (share < 1) & (next_r > r))
            point, noise = place[at] + share[at] * step[at], rng.normal(size=(4, len(at)))
            hit_r, hit_z = abs(point) + r_blur * noise[0], z[at] + share[at] * rise[at] + z_blur * noise[1]
            rows.append(np.c_[hit_r, np.angle(point), hit_z, at, np.full(len(at), r_blur > 0)])
            kick = 0.0136 * np.sqrt(0.02 * (1 if r_blur else np.cosh(eta[at]))) / pt[at]
            direction[at] += kick * noise[2]
            eta[at] += kick * noise[3]
        place, z = place + step, z + rise
    table = np.concatenate(rows)
    return table[:, :3], table[:, 3].astype(int), table[:, 4] > 0


def barrel_tracks(hits, particles, in_endcap):
    is_long = np.append(count_layers(hits[~in_endcap], particles[~in_endcap]) >= 4, [False] * 100)
    return np.where(is_long[particles], np.cumsum(is_long)[particles] - 1, UNASSIGNED)


@pytest.mark.parametrize("field_drop", [0, 0.6])
def test_tracks_collect_their_own_endcap_hits_in_a_dense_event(field_drop):
    hits, particles, in_endcap = forward_event(10_000, field_drop)
    true = barrel_tracks(hits, particles, in_endcap)
    given = np.where(in_endcap, UNASSIGNED, true)
    found = extend_tracks(hits, in_endcap, given, fit_tracks(hits, given))
    np.testing.assert_array_equal(found[~in_endcap], given[~in_endcap])
    is_right = in_endcap & (found == true) & (true != UNASSIGNED)
    assert is_right.sum() > 0.75 * (in_endcap & (true != UNASSIGNED)).sum()
    assert is_right.sum() > 0.97 * (in_endcap & (found != UNASSIGNED)).sum()


def test_endcap_hits_without_tracks_stay_alone():
    hits, tracks = np.array([[100.0, 0, 600]]), np.array([UNASSIGNED])
    assert extend_tracks(hits, np.array([True]), tracks, fit_tracks(hits, tracks)) == [UNASSIGNED]
