"""The barrel of the TrackML detector, and the flight of charged particles through it."""

from typing import NamedTuple

import numpy as np

from qtorch.physics.tracking.segments import Helices, arc_length

FIELD = 2.0  # T
CURVATURE_AT_1_GEV = 2.998e-4 * FIELD  # 1/mm, for unit charge
BEAM_SPOT_LENGTH, BEAM_SPOT_WIDTH = 5.5, 0.015  # mm, standard deviations


class Layer(NamedTuple):
    """One cylinder of silicon modules. Lengths are in mm."""

    radius: float
    half_length: float
    stagger: float
    """Overlapping modules lie up to this far inside or outside `radius`"""
    rphi_resolution: float
    z_resolution: float
    thickness: float
    """In radiation lengths"""


_PIXELS = (491.0, 1.2, 0.015, 0.016, 0.01)
_SHORT_STRIPS = (1083.0, 4.5, 0.023, 0.35, 0.012)
_LONG_STRIPS = (1079.0, 4.5, 0.035, 3.1, 0.012)
LAYERS = (
    *(Layer(radius, *_PIXELS) for radius in (32.0, 72.0, 116.0, 172.0)),
    *(Layer(radius, *_SHORT_STRIPS) for radius in (260.0, 360.0, 500.0, 660.0)),
    *(Layer(radius, *_LONG_STRIPS) for radius in (820.0, 1020.0)),
)


class Particles(NamedTuple):
    """Position and direction of each of N particles. Every field has shape (N,)."""

    position: np.ndarray
    """x + iy, in mm"""
    z: np.ndarray
    """In mm"""
    direction: np.ndarray
    """Azimuth of the momentum, in rad"""
    eta: np.ndarray
    curvature: np.ndarray
    """Inverse radius in 1/mm, positive when turning towards greater φ. Never zero."""


def propagate(particles: Particles, radius: np.ndarray) -> tuple[Particles, np.ndarray]:
    """Follow each helix outwards to `radius` (N,), in mm. Also returns which particles get that far."""
    position, z, direction, eta, curvature = particles
    centre = position + 1j * np.exp(1j * direction) / curvature
    # The cosine rule, in the triangle of the origin, the helix's centre and the crossing.
    cosine = (radius**2 + abs(centre) ** 2 - curvature**-2) / (2 * radius * abs(centre))
    phi = np.angle(centre) - np.sign(curvature) * np.arccos(np.clip(cosine, -1, 1))
    crossing = radius * np.exp(1j * phi)
    path = arc_length(abs(crossing - position), curvature)
    moved = Particles(crossing, z + path * np.sinh(eta), direction + path * curvature, eta, curvature)
    return moved, abs(cosine) < 1


def scattering_angle(particles: Particles | Helices, thickness: float) -> np.ndarray:
    """Highland's width (N,) of multiple scattering, in rad, in a cylinder `thickness` X₀ thick."""
    path = thickness * np.cosh(particles.eta)
    inverse_momentum = abs(particles.curvature) / CURVATURE_AT_1_GEV / np.cosh(particles.eta)
    return 0.0136 * inverse_momentum * np.sqrt(path) * (1 + 0.038 * np.log(path))


def z_resolution(radius: np.ndarray) -> np.ndarray:
    """The error in z (N,) of hits at `radius` (N,), both in mm: that of the nearest layer."""
    radii, resolutions = np.array([(layer.radius, layer.z_resolution) for layer in LAYERS]).T
    return resolutions[np.searchsorted((radii[1:] + radii[:-1]) / 2, radius)]
