import numpy as np

from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV, Particles, propagate


def test_propagation_agrees_with_stepping_through_the_field():
    start = Particles(
        position=np.array([1 + 2j, -3j, 0j]),
        z=np.array([1.0, -5, 0]),
        direction=np.array([0.3, 3.0, -2]),
        eta=np.array([0.5, -1, 0]),
        curvature=CURVATURE_AT_1_GEV * np.array([1, -2, 0.01]),
    )
    path = np.arange(0.05, 700, 0.1)[:, None]
    position = start.position + 0.1 * np.exp(1j * (start.direction + start.curvature * path)).sum(axis=0)
    moved, arrived = propagate(start, abs(position))
    assert arrived.all()
    np.testing.assert_allclose(moved.position, position, atol=1e-4)
    np.testing.assert_allclose(moved.z, start.z + 700 * np.sinh(start.eta), atol=1e-4)
    np.testing.assert_allclose(moved.direction, start.direction + 700 * start.curvature, atol=1e-6)


def test_a_soft_particle_curls_up_before_the_outer_layer():
    zeros = np.zeros(2)
    particles = Particles(zeros + 0j, zeros, zeros, zeros, CURVATURE_AT_1_GEV / np.array([0.29, 0.32]))
    assert propagate(particles, np.full(2, 1020.0))[1].tolist() == [False, True]
