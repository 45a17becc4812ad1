"""A fast simulation of whole TrackML barrel events, with pile-up, soft particles, secondaries and noise.

The pile-up, material, field and noise change from event to event, so that a model cannot rely on any of them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from qtorch.data.raw_event import EventTables
from qtorch.data.tracking.barrel_simulation import cross_material
from qtorch.metrics.tracks import hit_weights
from qtorch.physics.tracking.barrel import (
    BEAM_SPOT_LENGTH,
    BEAM_SPOT_WIDTH,
    CURVATURE_AT_1_GEV,
    LAYERS,
    Layer,
    Particles,
    propagate,
)
from qtorch.physics.tracking.modules import TILINGS, Tiling, cross_modules

_PARTICLES_PER_COLLISION = 58
_MAX_ETA = 4.0
_MIN_PT = 0.15  # GeV
_PT_SCALE, _PT_POWER = 0.95, 6.5  # dN/dpT is pT (1 + pT / scale)^−power, in GeV.
_JETS, _PARTICLES_PER_JET = 6, 14
# The share of particles that come from a decay, and the mean flight before it in mm per GeV of pT.
_DECAYS = ((0.03, 1.0), (0.06, 60.0))
_DECAY_MOMENTUM = 0.12  # GeV, across the parent's flight
_INTERACTION_CHANCE, _INTERACTION_PRODUCTS = 0.012, 2  # For each layer crossed head on
_ENERGY_LOSS = 0.04  # GeV in a radiation length
_LOST_HIT_CHANCE = 0.005


class _Conditions(NamedTuple):
    material: float
    """Relative to the nominal thickness of the layers"""
    field_drop: float
    """The share of the field that is lost 1 m from the centre along z"""
    noise_hits: int
    """In each layer"""


def simulate_event(number: int, seed: int, collisions: int | None = None) -> EventTables:
    """An event in the tables of TrackML. It depends only on the arguments.

    Without `collisions`, the pile-up is drawn between 120 and 260; TrackML has 200 on average.
    """
    rng = np.random.default_rng([seed, number])
    collisions = collisions or int(rng.integers(120, 260))
    noise_hits = round(collisions * rng.uniform(3, 7))
    conditions = _Conditions(rng.uniform(0.7, 1.8), rng.uniform(0, 0.1), noise_hits)
    born = flying = _collide(collisions, rng)
    index = np.arange(len(born.z))  # Of each flying particle among those born
    layer_hits = []
    for layer, tiling in zip(LAYERS, TILINGS, strict=True):
        layer = layer._replace(thickness=layer.thickness * conditions.material)
        is_later = abs(flying.position) >= layer.radius
        waiting, waiting_index = _take(flying, is_later), index[is_later]
        flying, arrived = _fly(_take(flying, ~is_later), layer, conditions.field_drop)
        flying, index = _take(flying, arrived), index[~is_later][arrived]

        layer_hits.append(_detect(flying, index + 1, layer, tiling, rng))
        noise = _noise(conditions.noise_hits, layer, rng)
        layer_hits.append(_detect(noise, np.zeros(len(noise.z), dtype=int), layer, tiling, rng))

        flying, survived, products = _interact(flying, layer, rng)
        index = np.concatenate([index[survived], waiting_index, len(born.z) + np.arange(len(products.z))])
        flying, born = _join(_take(flying, survived), waiting, products), _join(born, products)
    return _tabulate(pd.concat(layer_hits), born)


def _collide(collisions: int, rng: np.random.Generator) -> Particles:
    """The charged particles of the soft collisions, and of the jets of one hard collision."""
    vertices = rng.normal(0, BEAM_SPOT_LENGTH, collisions)
    count = rng.poisson(_PARTICLES_PER_COLLISION * collisions)
    pt = _PT_SCALE * rng.gamma(2, size=count) / rng.gamma(_PT_POWER - 2, size=count)
    soft = (pt, rng.uniform(-np.pi, np.pi, count), rng.uniform(-_MAX_ETA, _MAX_ETA, count))

    jet = rng.integers(_JETS, size=_JETS * _PARTICLES_PER_JET)
    jet_pt = rng.lognormal(0.8, 1.0, len(jet))
    width = 0.02 + 0.3 / (1 + jet_pt)
    axes = rng.uniform(-np.pi, np.pi, _JETS), rng.normal(0, 1.3, _JETS)
    hard = (jet_pt, *(rng.normal(axis[jet], width) for axis in axes))

    pt, direction, eta = map(np.concatenate, zip(soft, hard, strict=True))
    z = np.concatenate([rng.choice(vertices, count), np.full(len(jet), vertices[0])])
    x, y = rng.normal(0, BEAM_SPOT_WIDTH, (2, len(z)))
    particles = Particles(x + 1j * y, z, direction, eta, _curvature(pt, rng))
    return _displace(_take(particles, pt > _MIN_PT), rng)


def _displace(particles: Particles, rng: np.random.Generator) -> Particles:
    """Make some the daughters of heavy or strange hadrons, which flew before they decayed."""
    shares, flights = zip(*_DECAYS, strict=True)
    mean_flight = rng.choice([*flights, 0], len(particles.z), p=[*shares, 1 - sum(shares)])
    flight = rng.exponential(mean_flight * _pt(particles))
    moved = particles._replace(
        position=particles.position + flight * np.exp(1j * particles.direction),
        z=particles.z + flight * np.sinh(particles.eta),
    )
    return _deflect(moved, _DECAY_MOMENTUM * (mean_flight > 0), rng)


def _fly(particles: Particles, layer: Layer, field_drop: float) -> tuple[Particles, np.ndarray]:
    """Move to `layer`, in the field half way there. Also returns which particles cross it."""
    radius = np.full(len(particles.z), layer.radius)
    halfway = (particles.z + propagate(particles, radius)[0].z) / 2
    field = 1 - field_drop * np.minimum(abs(halfway) / 1000, 1.5) ** 2
    moved, arrived = propagate(particles._replace(curvature=particles.curvature * field), radius)
    return moved._replace(curvature=particles.curvature), arrived & (abs(moved.z) < layer.half_length + 20)


def _interact(
    particles: Particles, layer: Layer, rng: np.random.Generator
) -> tuple[Particles, np.ndarray, Particles]:
    """The particles after `layer`, which of them go on, and the products of those that hit a nucleus."""
    particles = cross_material(particles, layer, rng)
    pt = _pt(particles)
    slowed = np.maximum(pt - _ENERGY_LOSS * layer.thickness, pt / 2)
    particles = particles._replace(curvature=particles.curvature * pt / slowed)
    survived = rng.random(len(pt)) > _INTERACTION_CHANCE * np.cosh(particles.eta)
    products = _take(particles, np.repeat(np.flatnonzero(~survived), _INTERACTION_PRODUCTS))
    product_pt = _pt(products) * rng.beta(1, 2, len(products.z))
    products = _take(products._replace(curvature=_curvature(product_pt, rng)), product_pt > _MIN_PT)
    return particles, survived, _deflect(products, 2 * _DECAY_MOMENTUM, rng)


def _noise(count: int, layer: Layer, rng: np.random.Generator) -> Particles:
    """Points spread evenly over the layer, as if particles without momentum crossed it head on."""
    phi, z = rng.uniform(-np.pi, np.pi, count), rng.uniform(-1, 1, count) * layer.half_length
    return Particles(layer.radius * np.exp(1j * phi), z, phi, np.zeros(count), np.full(count, np.inf))


def _detect(
    particles: Particles, ids: np.ndarray, layer: Layer, tiling: Tiling, rng: np.random.Generator
) -> pd.DataFrame:
    """The columns of the hits file and the truth file, for each module crossed."""
    crossed = cross_modules(particles, layer.radius, tiling)
    count = len(crossed.z)
    measured = crossed.position + 1j * crossed.normal * rng.normal(0, layer.rphi_resolution, count)
    # A cell reports its centre, so the error along z is flat.
    z = crossed.z + np.sqrt(3) * layer.z_resolution * rng.uniform(-1, 1, count)
    columns = {"x": measured.real, "y": measured.imag, "z": z}
    columns |= {"volume_id": tiling.volume_id, "layer_id": tiling.layer_id, "module_id": crossed.module_id}
    columns |= {"particle_id": ids[crossed.particle]}
    columns |= {"tx": crossed.position.real, "ty": crossed.position.imag, "tz": crossed.z}
    columns |= dict(zip(("tpx", "tpy", "tpz"), _momentum(_take(particles, crossed.particle)), strict=True))
    table = pd.DataFrame(columns)
    if not ids.any():
        return table.drop_duplicates(subset="tz")  # Noise fires one module, even where two overlap.
    return table[rng.random(count) > _LOST_HIT_CHANCE]


def _tabulate(hits: pd.DataFrame, born: Particles) -> EventTables:
    # In module order, as in TrackML, so that a hit's place in the file says nothing of its particle.
    hits = hits.sort_values(["volume_id", "layer_id", "module_id", "x"], ignore_index=True)
    owner = hits.particle_id.to_numpy() - 1
    weight = hit_weights(owner, np.hypot(hits.tx, hits.ty).to_numpy(), _pt(born))
    hits = hits.assign(hit_id=hits.index + 1, weight=weight)
    columns = {"particle_id": np.arange(len(born.z)) + 1}
    columns |= {"vx": born.position.real, "vy": born.position.imag, "vz": born.z}
    columns |= dict(zip(("px", "py", "pz"), _momentum(born), strict=True))
    columns |= {"q": -np.sign(born.curvature).astype(int)}
    columns |= {"nhits": np.bincount(owner[owner >= 0], minlength=len(born.z))}
    return EventTables(
        hits[["hit_id", "x", "y", "z", "volume_id", "layer_id", "module_id"]],
        hits[["hit_id", "particle_id", "tx", "ty", "tz", "tpx", "tpy", "tpz", "weight"]],
        pd.DataFrame(columns),
    )


def _deflect(particles: Particles, momentum: float | np.ndarray, rng: np.random.Generator) -> Particles:
    """Turn each particle by a sideways kick of about `momentum`, in GeV."""
    angle = np.minimum(momentum / _pt(particles), 0.3)
    return particles._replace(
        direction=rng.normal(particles.direction, angle), eta=rng.normal(particles.eta, angle)
    )


def _pt(particles: Particles) -> np.ndarray:
    return CURVATURE_AT_1_GEV / abs(particles.curvature)


def _curvature(pt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.choice([-1, 1], len(pt)) * CURVATURE_AT_1_GEV / pt


def _momentum(particles: Particles) -> np.ndarray:
    _, _, direction, eta, _ = particles
    return _pt(particles) * np.stack([np.cos(direction), np.sin(direction), np.sinh(eta)])


def _take(particles: Particles, which: np.ndarray) -> Particles:
    return Particles(*(field[which] for field in particles))


def _join(*groups: Particles) -> Particles:
    return Particles(*map(np.concatenate, zip(*groups, strict=True)))
