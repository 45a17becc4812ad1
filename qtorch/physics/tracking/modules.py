"""The silicon modules that tile each surface, with TrackML's identifiers."""

from itertools import product
from typing import NamedTuple

import numpy as np

from qtorch.physics.tracking.detector import PIXEL_DISCS, STRIP_DISCS
from qtorch.physics.tracking.helix import Helix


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


class Ring(NamedTuple):
    """Trapezoidal modules around the beam, which point at it. Lengths are in mm."""

    radius: float
    modules: int
    offsets: tuple[float, ...]
    """Modules lie in turn this much further from the centre than their disc"""
    inner_half_width: float
    outer_half_width: float
    half_length: float


class Disc(NamedTuple):
    """The rings of a pair of discs. Each identifier is given at negative z, and then at positive z."""

    volume_ids: tuple[int, int]
    layer_ids: tuple[int, int]
    rings: tuple[Ring, ...]


_PIXEL_RINGS = (Ring(66, 40, (2.5, -2, 2, -2.5), 8.4, 8.4, 36), Ring(140, 68, (2, -2), 8.4, 8.4, 36))
_SHORT_STRIP_RINGS = (
    Ring(318, 54, (-1.5, -4.5), 16.4, 24.2, 78),
    Ring(470, 56, (4.5, 1.5), 24.2, 32.2, 78),
    Ring(622, 60, (-1.5, -4.5), 32.2, 40, 78),
)
_LONG_STRIP_RINGS = (Ring(828, 48, (-2.5, -5.5), 54, 64.2, 78), Ring(942, 50, (5.5, 2.5), 66, 72, 78))


def _disc(volume_ids: tuple[int, int], number: int, of: int, rings: tuple[Ring, ...]) -> Disc:
    return Disc(volume_ids, (2 * (of - number), 2 * (number + 1)), rings)  # Layers are numbered along z.


LAYOUTS: tuple[Tiling | Disc, ...] = (
    *TILINGS[:4],
    *(_disc((7, 9), number, len(PIXEL_DISCS), _PIXEL_RINGS) for number in range(len(PIXEL_DISCS))),
    *TILINGS[4:],
    *(
        _disc(volume_ids, number, len(STRIP_DISCS), rings)
        for number in range(len(STRIP_DISCS))
        for volume_ids, rings in (((12, 14), _SHORT_STRIP_RINGS), ((16, 18), _LONG_STRIP_RINGS))
    ),
)
"""The modules of each of the detector's `SURFACES`."""
ENDCAP_VOLUMES = (7, 9, 12, 14, 16, 18)


class Crossings(NamedTuple):
    """H passages of particles through modules. Every field has shape (H,)."""

    particle: np.ndarray
    """Index of the particle"""
    module_id: np.ndarray
    position: np.ndarray
    """x + iy, in mm"""
    z: np.ndarray
    outward: np.ndarray
    """The unit vector away from the beam, as x + iy: a barrel module's normal, or a disc module's axis"""


def layer_numbers(volume_id: np.ndarray, layer_id: np.ndarray) -> np.ndarray:
    """The barrel layer (N,) of each hit, from 0 at the beam pipe to 9, or −1 outside the barrel."""
    layers = np.full(len(volume_id), -1)
    for number, tiling in enumerate(TILINGS):
        layers[(volume_id == tiling.volume_id) & (layer_id == tiling.layer_id)] = number
    return layers


def cross_cylinder(particles: Helix, radius: float, tiling: Tiling) -> Crossings:
    """Every module that the particles pass through. They must already be at the layer's `radius`."""
    stave_angle, middle_ring = 2 * np.pi / tiling.staves, (tiling.rings - 1) / 2
    first_stave = np.floor((np.angle(particles.position) + np.pi) / stave_angle - 0.5).astype(int)
    first_ring = np.floor(particles.z / tiling.ring_pitch + middle_ring).astype(int)
    heading = particles.heading
    found = []
    for stave, ring in product((first_stave, first_stave + 1), (first_ring, first_ring + 1)):
        outward = np.exp(1j * ((stave + 0.5) * stave_angle - np.pi))
        centre = outward * (radius + tiling.ring_offset * np.where(ring % 2, -1, 1))
        normal = outward * np.exp(1j * tiling.tilt)
        # The module is a few mm away, so a straight step reaches its plane.
        path = ((centre - particles.position) / normal).real / (heading / normal).real
        position, z = particles.position + path * heading, particles.z + path * particles.slope
        inside = np.flatnonzero(
            (abs(position - centre) < tiling.half_width)
            & (abs(z - (ring - middle_ring) * tiling.ring_pitch) < tiling.half_length)
            & (abs(ring - middle_ring) <= middle_ring)
        )
        module_id = ring * tiling.staves + stave % tiling.staves + 1
        found.append((inside, module_id[inside], position[inside], z[inside], normal[inside]))
    return Crossings(*map(np.concatenate, zip(*found, strict=True)))


def cross_disc(particles: Helix, place: float, disc: Disc) -> Crossings:
    """Every module that the particles pass through, numbered ring by ring. They are near |z| = `place`."""
    found, first_id = [], 1
    for ring in disc.rings:
        angle = 2 * np.pi / ring.modules
        nearest = np.floor((np.angle(particles.position) + np.pi) / angle - 0.5).astype(int)
        for module in (nearest, nearest + 1):
            outward = np.exp(1j * ((module + 0.5) * angle - np.pi))
            z = np.sign(particles.z) * (place + np.array(ring.offsets)[module % len(ring.offsets)])
            position = particles.position + particles.heading * (z - particles.z) / particles.slope
            local = position / outward - ring.radius
            limits = (-ring.half_length, ring.half_length)
            half_width = np.interp(local.real, limits, (ring.inner_half_width, ring.outer_half_width))
            inside = np.flatnonzero((abs(local.real) < ring.half_length) & (abs(local.imag) < half_width))
            module_id = first_id + module % ring.modules
            found.append((inside, module_id[inside], position[inside], z[inside], outward[inside]))
        first_id += ring.modules
    return Crossings(*map(np.concatenate, zip(*found, strict=True)))
