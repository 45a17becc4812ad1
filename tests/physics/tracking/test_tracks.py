import numpy as np
import pytest

from qtorch.physics.tracking import segments
from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV, LAYERS, Particles, propagate
from qtorch.physics.tracking.chains import connect_chains
from qtorch.physics.tracking.tracks import find_tracks, fit_tracks

RADII = np.array([layer.radius for layer in LAYERS])


def helix(radii, pt=2.0, eta=0.4, phi=3.1, charge=1, z0=3.0, d0=0.0):
    start = (1j * d0 * np.exp(1j * phi), z0, phi, eta, -charge * CURVATURE_AT_1_GEV / pt)
    crossed, _ = propagate(Particles(*(np.full(len(radii), value) for value in start)), np.array(radii))
    return np.column_stack([abs(crossed.position), np.angle(crossed.position), crossed.z])


def tracks_of(hits, *scored_edges):
    inner, outer, scores = np.array(scored_edges).T
    return find_tracks(hits, np.array([inner, outer], dtype=int), scores).tolist()


def test_the_fit_recovers_helices():
    given = [(0.4, -1.0, 3.1, -1, -8.0), (2.0, 0.4, -3.1, 1, 3.0), (80.0, 0.0, 0.5, -1, 0.0)]
    hits = [helix(RADII, *given[0]), helix(RADII[2:], *given[1], d0=0.5), helix(RADII[:3], *given[2])]
    tracks = np.repeat([0, 1, 2, -1], [10, 8, 3, 1])
    fitted = fit_tracks(np.vstack([*hits, [50, 0, 0]]), tracks)
    np.testing.assert_allclose(np.transpose(fitted), given, rtol=1e-3, atol=5e-3)


def test_a_positive_particle_turns_clockwise_and_a_straight_track_stays_finite():
    fitted = fit_tracks(
        np.array([[30, 0.02, 0], [70, 0.01, 0], [120, -0.01, 0], *np.outer(RADII, [1, 0, 0])]),
        np.repeat([0, 1], [3, 10]),
    )
    assert fitted.charge[0] == 1
    assert 1000 < fitted.pt[1] < np.inf


def test_the_better_branch_wins():
    hits = np.vstack([helix(RADII[:4]), helix(RADII[2:4], phi=3.11)])
    edges = [(0, 1, 0.9), (1, 2, 0.9), (2, 3, 0.9), (1, 4, 0.8), (4, 5, 0.99), (3, 5, 0.4)]
    assert tracks_of(hits, *edges) == [0, 0, 0, 0, -1, -1]


def test_an_edge_is_not_lost_to_a_rival_that_loses_elsewhere():
    hits = np.vstack([helix(RADII[:3]), helix(RADII[:3], phi=3.0)])
    edges = [(0, 1, 0.9), (1, 2, 0.99), (3, 4, 0.9), (4, 2, 0.8), (4, 5, 0.7)]
    assert tracks_of(hits, *edges) == [0, 0, 0, 1, 1, 1]


def test_hits_in_overlapping_modules_share_a_track():
    hits = helix([32, 72, 73.5, 116, 172])
    edges = [(0, 1, 0.9), (0, 2, 0.8), (1, 3, 0.8), (2, 3, 0.9), (3, 4, 0.9)]
    assert tracks_of(hits, *edges) == [0] * 5
    assert tracks_of(hits, *edges[:2]) == [-1] * 5  # Three hits, but only two layers


def test_no_hits_give_no_tracks():
    tracks = find_tracks(np.empty((0, 3)), np.empty((2, 0), int), np.empty(0))
    assert len(tracks) == len(fit_tracks(np.empty((0, 3)), tracks).pt) == 0


@pytest.mark.parametrize(
    ("layers", "settings", "edges"),
    [
        (10, {}, 9),
        (10, {"pt": 0.51, "eta": 0.85, "z0": 24}, 9),
        (4, {"eta": -1.7, "charge": -1}, 3),
        (3, {}, 0),
        (10, {"pt": 0.49}, 0),
        (4, {"z0": 40}, 0),
    ],
)
def test_chains_keep_long_stiff_central_tracks(layers, settings, edges):
    hits = helix(RADII[:layers], **settings)
    assert connect_chains(hits, np.arange(layers), min_pt=0.5, max_z0=25).shape == (2, edges)


@pytest.mark.parametrize(("eta", "edges"), [(1.8, 4), (1.7, 0)])
def test_a_chain_skips_only_a_layer_that_ends_before_it(eta, edges):
    layers = np.array([0, 1, 2, 4, 5])
    assert connect_chains(helix(RADII[layers], eta=eta), layers, min_pt=0.5, max_z0=25).shape == (2, edges)


def test_too_dense_an_event_is_refused_before_its_pairs_are_listed():
    layers = np.arange(20_000) % 2
    with pytest.raises(ValueError, match="too dense"):
        segments.connect_layers(np.outer(RADII[layers], [1, 0, 0]), layers)
