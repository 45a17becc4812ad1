"""A fast simulation of whole TrackML events, with pile-up, soft particles, secondaries and noise.

The pile-up, beam spot, material, lost hits and noise change from event to event, so that a model cannot rely
on any of them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from qtorch.data.raw_event import EventTables
from qtorch.metrics.tracks import hit_weights
from qtorch.physics.tracking.barrel import BEAM_SPOT_LENGTH, BEAM_SPOT_WIDTH, CURVATURE_AT_1_GEV
from qtorch.physics.tracking.detector import ENERGY_LOSS, LONG_BEAM_SPOT, SURFACES, Surface, field_error
from qtorch.physics.tracking.helix import (
    PION_MASS,
    Helix,
    advance,
    momentum,
    path_to_radius,
    scattering_width,
)
from qtorch.physics.tracking.modules import LAYOUTS, Disc, Tiling, cross_cylinder, cross_disc

_PARTICLES_PER_COLLISION = 45
_MAX_ETA = 4.0
_MIN_PT = 0.1  # GeV
_PT_SCALE, _PT_POWER = 1.75, 9.0  # dN/dpT is pT (1 + pT / scale)^−power, in GeV.
_JETS, _PARTICLES_PER_JET = 6, 14
# The share of particles that come from a decay, and the mean flight before it in mm per GeV of pT.
_DECAYS = ((0.01, 1.0), (0.04, 60.0))
_DECAY_MOMENTUM = 0.08  # GeV, across the parent's flight
_INTERACTION_LENGTH, _INTERACTION_PRODUCTS = 2.0, 3  # The first in radiation lengths
_HARD_SCATTER_CHANCE, _HARD_SCATTER_FACTOR = 0.02, 3.0
_RADIATION_CHANCE, _MEAN_RADIATED = 0.002, 0.1
_MAX_TURN = 2.5  # In rad from one surface to the next. A particle that curls up is dropped.
_STEPS = 3  # From one surface to the next


class _Conditions(NamedTuple):
    material: float
    """Relative to the nominal thickness of the surfaces"""
    lost_hits: float
    """The share of crossings that leave no hit"""
    noise: float
    """Relative to the usual number of noise hits"""


def simulate_event(
    number: int, seed: int, collisions: int | None = None, beam_spot: float | None = None
) -> EventTables:
    """An event in the tables of TrackML. It depends only on the arguments.

    Without `collisions`, the pile-up is drawn between 140 and 260; TrackML has 200 on average. Without
    `beam_spot`, the standard deviation of their z is 5.5 mm in events of even number, and 55 mm in the rest.
    """
    rng = np.random.default_rng([seed, number])
    collisions = collisions or int(rng.integers(140, 260))
    noise = collisions / 200 * rng.uniform(0.7, 1.3)
    conditions = _Conditions(rng.uniform(0.7, 1.3), rng.uniform(0.005, 0.03), noise)
    born = flying = _collide(collisions, beam_spot or (BEAM_SPOT_LENGTH, LONG_BEAM_SPOT)[number % 2], rng)
    index = np.arange(len(born.z))  # Of each flying particle among those born
    tables = []
    for surface, layout in zip(SURFACES, LAYOUTS, strict=True):
        arriving, arrived = _fly(flying, surface, rng)
        hits = _detect(arriving, index[arrived] + 1, surface, layout, rng)
        tables.append(hits[rng.random(len(hits)) > conditions.lost_hits])
        points = _noise(surface, conditions.noise, rng)
        hits = _detect(points, np.zeros(len(points.z), dtype=int), surface, layout, rng)
        tables.append(hits.drop_duplicates(subset="particle"))  # Noise fires one module where two overlap.

        leaving, survived, products = _interact(arriving, surface, conditions.material, rng)
        new = len(born.z) + np.arange(len(products.z))
        index = np.concatenate([index[~arrived], index[arrived][survived], new])
        flying, born = (
            _join(_take(flying, ~arrived), _take(leaving, survived), products),
            _join(born, products),
        )
    return _tabulate(pd.concat(tables), born)


def _collide(collisions: int, beam_spot: float, rng: np.random.Generator) -> Helix:
    """The charged particles of the soft collisions, and of the jets of one hard collision."""
    vertices = rng.normal(0, beam_spot, collisions)
    count = rng.poisson(_PARTICLES_PER_COLLISION * collisions)
    pt = _PT_SCALE * rng.gamma(2, size=count) / rng.gamma(_PT_POWER - 2, size=count)
    soft = (pt, rng.uniform(-np.pi, np.pi, count), rng.uniform(-_MAX_ETA, _MAX_ETA, count))

    jet = rng.integers(_JETS, size=_JETS * _PARTICLES_PER_JET)
    jet_pt = rng.lognormal(0.8, 1.0, len(jet))
    width = 0.02 + 0.3 / (1 + jet_pt)
    axes = rng.uniform(-np.pi, np.pi, _JETS), rng.normal(0, 1.3, _JETS)
    hard = (jet_pt, *(rng.normal(axis[jet], width) for axis in axes))

    pt, phi, eta = map(np.concatenate, zip(soft, hard, strict=True))
    z = np.concatenate([rng.choice(vertices, count), np.full(len(jet), vertices[0])])
    x, y = rng.normal(0, BEAM_SPOT_WIDTH, (2, len(z)))
    particles = Helix(x + 1j * y, z, np.exp(1j * phi), np.sinh(eta), _curvature(pt, rng))
    return _displace(_take(particles, pt > _MIN_PT), rng)


def _displace(particles: Helix, rng: np.random.Generator) -> Helix:
    """Make some the daughters of heavy or strange hadrons, which flew before they decayed."""
    shares, flights = zip(*_DECAYS, strict=True)
    mean_flight = rng.choice([*flights, 0], len(particles.z), p=[*shares, 1 - sum(shares)])
    flight = rng.exponential(mean_flight * _pt(particles))
    moved = particles._replace(
        position=particles.position + flight * particles.heading, z=particles.z + flight * particles.slope
    )
    return _deflect(moved, _DECAY_MOMENTUM * (mean_flight > 0), rng)


def _fly(particles: Helix, surface: Surface, rng: np.random.Generator) -> tuple[Helix, np.ndarray]:
    """The particles that cross `surface` next, there, and which ones they are."""

    def path_left(particles: Helix) -> np.ndarray:
        if surface.is_disc:
            return (np.sign(particles.slope) * surface.place - particles.z) / particles.slope
        with np.errstate(invalid="ignore"):
            return path_to_radius(particles, surface.place)

    path = path_left(particles)
    arrived = (path > 0) & (abs(path * particles.curvature) < _MAX_TURN)
    arrived &= abs(particles.z + path * particles.slope) < (np.inf if surface.is_disc else 2 * surface.high)
    moved, field_change = _take(particles, arrived), rng.normal(size=arrived.sum())
    for steps_left in (*range(_STEPS, 0, -1), 1):
        path = path_left(moved) / steps_left
        turn = field_change * field_error(moved.z + moved.slope * path / 2) * moved.curvature * path
        with np.errstate(invalid="ignore"):
            moved = _turn(advance(_turn(moved, turn / 2), path), turn / 2)
    along = abs(moved.position if surface.is_disc else moved.z)
    is_within = (along > surface.low - surface.depth) & (along < surface.high + surface.depth)
    arrived[arrived] = is_within
    return _take(moved, is_within), arrived


def _interact(
    particles: Helix, surface: Surface, material: float, rng: np.random.Generator
) -> tuple[Helix, np.ndarray, Helix]:
    """The particles after `surface`, which of them go on, and the products of those that hit a nucleus."""
    count, secant, p = len(particles.z), np.hypot(1, particles.slope), momentum(particles)
    steepness = (
        particles.slope if surface.is_disc else (particles.heading / particles.position).real * surface.place
    )
    thickness = material * surface.thickness * secant / np.maximum(abs(steepness), 0.1)
    angle = scattering_width(particles, thickness, PION_MASS)
    angle *= np.where(rng.random(count) < _HARD_SCATTER_CHANCE, _HARD_SCATTER_FACTOR, 1)
    slope = rng.normal(particles.slope, angle * secant**2)
    lost = ENERGY_LOSS * thickness * np.hypot(p, PION_MASS) / p**2 * rng.gamma(4, 0.25, count)
    lost += rng.exponential(_MEAN_RADIATED, count) * (rng.random(count) < _RADIATION_CHANCE)
    curvature = particles.curvature * np.exp(np.minimum(lost, 1)) * np.hypot(1, slope) / secant
    particles = _turn(particles._replace(slope=slope, curvature=curvature), rng.normal(0, angle * secant))

    survived = rng.exponential(_INTERACTION_LENGTH, count) > thickness
    products = _take(particles, np.repeat(np.flatnonzero(~survived), _INTERACTION_PRODUCTS))
    product_pt = _pt(products) * rng.beta(1, 2, len(products.z))
    products = _take(products._replace(curvature=_curvature(product_pt, rng)), product_pt > _MIN_PT)
    return particles, survived, _deflect(products, 2 * _DECAY_MOMENTUM, rng)


def _noise(surface: Surface, scale: float, rng: np.random.Generator) -> Helix:
    """Points spread evenly over the surface, as if particles without momentum crossed it head on."""
    count = round(scale * (240 if surface.is_disc else min(5.5 * surface.place, 1500 + surface.place)))
    outward, side = np.exp(1j * rng.uniform(-np.pi, np.pi, count)), rng.choice([-1, 1], count)
    if surface.is_disc:
        r = np.sqrt(rng.uniform(surface.low**2, surface.high**2, count))
        return Helix(r * outward, side * surface.place, outward, side * 1e6, np.full(count, np.inf))
    z = side * rng.uniform(0, surface.high, count)
    return Helix(surface.place * outward, z, outward, np.zeros(count), np.full(count, np.inf))


def _detect(
    particles: Helix, ids: np.ndarray, surface: Surface, layout: Tiling | Disc, rng: np.random.Generator
) -> pd.DataFrame:
    """The columns of the hits file and the truth file, for each module crossed."""
    is_disc = isinstance(layout, Disc)
    crossed = (
        cross_disc(particles, surface.place, layout)
        if isinstance(layout, Disc)
        else cross_cylinder(particles, surface.place, layout)
    )
    count = len(crossed.z)
    # A cell reports its centre, so the error along it is flat.
    along = np.sqrt(3) * surface.length_resolution * rng.uniform(-1, 1, count)
    # A disc's strips are not quite radial, which makes up the rest of their error in rφ.
    across = rng.normal(0, min(surface.rphi_resolution, 0.035), count)
    measured = crossed.position + crossed.outward * (1j * across + (along if is_disc else 0))
    columns = {"x": measured.real, "y": measured.imag, "z": crossed.z + (0 if is_disc else along)}
    if isinstance(layout, Disc):
        side = (crossed.z > 0).astype(int)
        columns |= {
            "volume_id": np.take(layout.volume_ids, side),
            "layer_id": np.take(layout.layer_ids, side),
        }
    else:
        columns |= {"volume_id": layout.volume_id, "layer_id": layout.layer_id}
    columns |= {
        "module_id": crossed.module_id,
        "particle": crossed.particle,
        "particle_id": ids[crossed.particle],
    }
    columns |= {"tx": crossed.position.real, "ty": crossed.position.imag, "tz": crossed.z}
    columns |= dict(zip(("tpx", "tpy", "tpz"), _momentum(_take(particles, crossed.particle)), strict=True))
    return pd.DataFrame(columns)


def _tabulate(hits: pd.DataFrame, born: Helix) -> EventTables:
    hits = hits.assign(flight=np.arange(len(hits)))
    # In module order, as in TrackML, so that a hit's place in the file says nothing of its particle.
    hits = hits.sort_values(["volume_id", "layer_id", "module_id", "x"], ignore_index=True)
    owner = hits.particle_id.to_numpy() - 1
    hits = hits.assign(hit_id=hits.index + 1, weight=hit_weights(owner, hits.flight.to_numpy(), _pt(born)))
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


def _deflect(particles: Helix, kick: float | np.ndarray, rng: np.random.Generator) -> Helix:
    """Turn each particle by a sideways `kick` of about that many GeV."""
    angle = np.minimum(kick / _pt(particles), 0.5)
    slope = np.sinh(rng.normal(np.arcsinh(particles.slope), angle))
    return _turn(particles._replace(slope=slope), rng.normal(0, angle))


def _turn(particles: Helix, angle: np.ndarray) -> Helix:
    return particles._replace(heading=particles.heading * np.exp(1j * angle))


def _pt(particles: Helix) -> np.ndarray:
    return CURVATURE_AT_1_GEV / abs(particles.curvature)


def _curvature(pt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.choice([-1, 1], len(pt)) * CURVATURE_AT_1_GEV / pt


def _momentum(particles: Helix) -> np.ndarray:
    return _pt(particles) * np.stack([particles.heading.real, particles.heading.imag, particles.slope])


def _take(particles: Helix, which: np.ndarray) -> Helix:
    return Helix(*(field[which] for field in particles))


def _join(*groups: Helix) -> Helix:
    return Helix(*map(np.concatenate, zip(*groups, strict=True)))
