"""A fast simulation of TrackML events, selected like the published graphs: barrel hits, pT > 1 GeV."""

import numpy as np

from qtorch.data.tracking.hit_graph import HitGraph
from qtorch.physics.tracking.barrel import (
    BEAM_SPOT_LENGTH,
    BEAM_SPOT_WIDTH,
    CURVATURE_AT_1_GEV,
    LAYERS,
    Layer,
    Particles,
    propagate,
    scattering_angle,
)
from qtorch.physics.tracking.segments import connect_layers, wrap_angle

_PARTICLES, _PARTICLES_SPREAD = 1150, 150
_MAX_ETA = 3.4
_MIN_PT = 1.0  # GeV
_PT_POWER = 2.2  # The fraction of particles above pT falls as pT to this power.
_COLLISIONS = 200
_DISPLACED_FRACTION, _DECAY_DISTANCE = 0.04, 1.5  # mm
# Chances for each layer crossed.
_STOP_CHANCE = 0.015
_HARD_SCATTER_CHANCE, _HARD_SCATTER_FACTOR = 0.02, 5.0
_RADIATION_CHANCE, _MEAN_RADIATED = 0.01, 0.1


def simulate_events(count: int, seed: int) -> list[HitGraph]:
    """`count` labelled whole-event graphs. Each depends only on the seed and its own number."""
    return [simulate_graph(number, seed) for number in range(count)]


def generated_name(number: int) -> str:
    """The name of a simulated event, which says that it is one."""
    return f"generated{number:09d}"


def simulate_graph(number: int, seed: int) -> HitGraph:
    """The labelled whole-event graph of that number."""
    rng = np.random.default_rng([seed, number])
    particles = _generate_particles(rng)
    count = len(particles.z)
    in_flight = np.ones(count, dtype=bool)
    measured, recorded = [], []
    for layer in LAYERS:
        particles, arrived = propagate(particles, layer.radius + layer.stagger * rng.uniform(-1, 1, count))
        in_flight &= arrived & (abs(particles.z) < layer.half_length)
        measured.append(_measure(particles, layer, rng))
        recorded.append(in_flight.copy())
        particles = cross_material(particles, layer, rng)
        in_flight &= rng.random(count) > _STOP_CHANCE
    layer_of_hit, particle_of_hit = np.nonzero(recorded)
    hits = np.stack(measured)[layer_of_hit, particle_of_hit]
    edges = connect_layers(hits, layer_of_hit)
    labels = particle_of_hit[edges[0]] == particle_of_hit[edges[1]]
    return HitGraph(generated_name(number), hits, edges, labels.astype(np.int64))


def _generate_particles(rng: np.random.Generator) -> Particles:
    count = max(round(rng.normal(_PARTICLES, _PARTICLES_SPREAD)), 1)
    pt = _MIN_PT * (1 + rng.pareto(_PT_POWER, count))
    spread = np.where(rng.random(count) < _DISPLACED_FRACTION, _DECAY_DISTANCE, BEAM_SPOT_WIDTH)
    x, y, z = spread * rng.normal(size=(3, count))
    return Particles(
        position=x + 1j * y,
        z=z + rng.choice(rng.normal(0, BEAM_SPOT_LENGTH, _COLLISIONS), count),
        direction=rng.uniform(-np.pi, np.pi, count),
        eta=rng.uniform(-_MAX_ETA, _MAX_ETA, count),
        curvature=rng.choice([-1, 1], count) * CURVATURE_AT_1_GEV / pt,
    )


def _measure(particles: Particles, layer: Layer, rng: np.random.Generator) -> np.ndarray:
    r = abs(particles.position)
    phi = wrap_angle(rng.normal(np.angle(particles.position), layer.rphi_resolution / r))
    return np.column_stack([r, phi, rng.normal(particles.z, layer.z_resolution)])


def cross_material(particles: Particles, layer: Layer, rng: np.random.Generator) -> Particles:
    """The particles after they have scattered, and perhaps radiated, in `layer`."""
    count = len(particles.z)
    angle = scattering_angle(particles, layer.thickness)
    angle *= np.where(rng.random(count) < _HARD_SCATTER_CHANCE, _HARD_SCATTER_FACTOR, 1)
    # A deflection by this angle changes both the azimuth and η by angle / sin θ.
    kick = angle * np.cosh(particles.eta)
    radiated = rng.exponential(_MEAN_RADIATED, count) * (rng.random(count) < _RADIATION_CHANCE)
    return particles._replace(
        direction=rng.normal(particles.direction, kick),
        eta=rng.normal(particles.eta, kick),
        curvature=particles.curvature * np.exp(radiated),
    )
