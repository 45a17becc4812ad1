"""The silicon modules that tile each barrel layer, with TrackML's identifiers."""

from itertools import product
from typing import NamedTuple

import numpy as np

from qtorch.physics.tracking.barrel import Particles


class Tiling(NamedTuple):
    """Flat modules in `rings` along z and `staves` around φ. Lengths are in mm.

    Each is tilted and overlaps its neighbours, so a particle often leaves two hits in one layer.
    """

    volume_id: int
    layer_id: int
    staves: int
    rings: int
    ring_pitch: float
    ring_offset: float
    """Rings lie in turn this far outside and inside the layer's radius"""
    tilt: float
    """In rad"""
    half_width: float
    half_length: float


_PIXELS = (14, 70.0, 0.25, 0.14, 8.4, 36.0)
_STRIPS = (21, 103.0, 1.5, -0.15, 24.0, 54.0)
TILINGS = (
    *(Tiling(8, layer, staves, *_PIXELS) for layer, staves in ((2, 16), (4, 32), (6, 52), (8, 78))),
    *(Tiling(13, layer, staves, *_STRIPS) for layer, staves in ((2, 40), (4, 56), (6, 78), (8, 102))),
    *(Tiling(17, layer, staves, *_STRIPS) for layer, staves in ((2, 120), (4, 152))),
)


class Crossings(NamedTuple):
    """H passages of particles through modules. Every field has shape (H,)."""

    particle: np.ndarray
    """Index of the particle"""
    module_id: np.ndarray
    position: np.ndarray
    """x + iy, in mm"""
    z: np.ndarray
    normal: np.ndarray
    """The module's outward unit vector, as x + iy"""


def layer_numbers(volume_id: np.ndarray, layer_id: np.ndarray) -> np.ndarray:
    """The barrel layer (N,) of each hit, from 0 at the beam pipe to 9, or −1 outside the barrel."""
    layers = np.full(len(volume_id), -1)
    for number, tiling in enumerate(TILINGS):
        layers[(volume_id == tiling.volume_id) & (layer_id == tiling.layer_id)] = number
    return layers


def cross_modules(particles: Particles, radius: float, tiling: Tiling) -> Crossings:
    """Every module that the particles pass through. They must already be at the layer's `radius`."""
    stave_angle, middle_ring = 2 * np.pi / tiling.staves, (tiling.rings - 1) / 2
    first_stave = np.floor((np.angle(particles.position) + np.pi) / stave_angle - 0.5).astype(int)
    first_ring = np.floor(particles.z / tiling.ring_pitch + middle_ring).astype(int)
    heading = np.exp(1j * particles.direction)
    found = []
    for stave, ring in product((first_stave, first_stave + 1), (first_ring, first_ring + 1)):
        outward = np.exp(1j * ((stave + 0.5) * stave_angle - np.pi))
        centre = outward * (radius + tiling.ring_offset * np.where(ring % 2, -1, 1))
        normal = outward * np.exp(1j * tiling.tilt)
        # The module is a few mm away, so a straight step reaches its plane.
        path = ((centre - particles.position) / normal).real / (heading / normal).real
        position, z = particles.position + path * heading, particles.z + path * np.sinh(particles.eta)
        inside = np.flatnonzero(
            (abs(position - centre) < tiling.half_width)
            & (abs(z - (ring - middle_ring) * tiling.ring_pitch) < tiling.half_length)
            & (abs(ring - middle_ring) <= middle_ring)
        )
        module_id = ring * tiling.staves + stave % tiling.staves + 1
        found.append((inside, module_id[inside], position[inside], z[inside], normal[inside]))
    return Crossings(*map(np.concatenate, zip(*found, strict=True)))
