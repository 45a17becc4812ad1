import itertools

import numpy as np
import pytest

from qtorch.physics.tracking.segments import (
    connect_layers,
    consecutive_segments,
    fit_helices,
    straight_z0,
    wrap_angle,
)


@pytest.mark.parametrize("curvature", [-5e-4, 0.0, 3e-4])
def test_segments_of_one_helix_recover_it_across_the_seam(curvature):
    r, eta, z0 = np.array([32.0, 116, 500, 1020]), 0.7, -4.0
    half_turn = np.arcsin(r * curvature / 2)
    path = 2 * half_turn / curvature if curvature else r
    hits = np.column_stack([r, wrap_angle(3.1 + half_turn), z0 + path * np.sinh(eta)])
    helices = fit_helices(hits, np.array([[0, 1, 2], [1, 2, 3]]))
    np.testing.assert_allclose(np.transpose(helices), [[curvature, eta, z0]] * 3, atol=1e-9)


def test_straight_z0():
    assert straight_z0(np.array([[10.0, 0, 25], [30, 0, 65]]), np.array([[0], [1]])) == pytest.approx([5])


def test_consecutive_segments_agree_with_trying_all_pairs():
    edges = np.random.default_rng(0).integers(12, size=(2, 60))
    expected = np.argwhere(edges[1][:, None] == edges[0])
    assert sorted(consecutive_segments(edges).T.tolist()) == expected.tolist()


def test_connect_layers_agrees_with_trying_all_pairs():
    rng = np.random.default_rng(0)
    layers = rng.choice([0, 1, 2, 4], 200)
    r = 50 + 100 * layers + rng.uniform(-5, 5, 200)
    hits = np.column_stack([r, wrap_angle(rng.normal(np.pi, 0.2, 200)), rng.normal(0, 100, 200)])
    expected = []
    for i, j in itertools.product(range(200), repeat=2):
        dr, dphi, dz = hits[j] - hits[i]
        if layers[j] == layers[i] + 1:
            slope, z0 = np.angle(np.exp(1j * dphi)) / dr, hits[i, 2] - r[i] * dz / dr
            expected += [[i, j]] * bool(abs(slope) < 6e-4 and abs(z0) < 100)
    assert len(expected) > 100
    assert sorted(connect_layers(hits, layers).T.tolist()) == expected
