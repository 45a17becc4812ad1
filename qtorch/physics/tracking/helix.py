"""The flight of a charged particle through the solenoid.

These functions take arrays of particles from Python, and single particles from compiled code. A path is
measured in mm in the transverse plane, and a negative one leads backwards.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV
from qtorch.physics.tracking.detector import solenoid

PION_MASS = 0.1396  # GeV
_TINY = 1e-12  # Keeps a straight line or a step of no length from dividing by zero.
_inlined = register_jitable(error_model="numpy", forceinline=True)


class Helix(NamedTuple):
    """A particle at one point of its flight."""

    position: Any
    """x + iy, in mm"""
    z: Any
    heading: Any
    """The unit vector of the transverse momentum, as x + iy"""
    slope: Any
    """pz / pT, which is sinh η"""
    curvature: Any
    """In 1/mm in the central field, positive when turning towards greater φ"""


@_inlined
def momentum(helix: Helix) -> Any:
    """In GeV."""
    return CURVATURE_AT_1_GEV * np.sqrt(1 + helix.slope**2) / (np.abs(helix.curvature) + _TINY)


@_inlined
def scattering_width(helix: Helix, thickness: Any, mass: Any) -> Any:
    """Highland's angle in rad, after `thickness` radiation lengths, for a `mass` in GeV."""
    p = momentum(helix)
    return 0.0136 * np.sqrt(thickness * (p**2 + mass**2)) / p**2 * (1 + 0.038 * np.log(thickness))


@_inlined
def field_on(helix: Helix, path: Any) -> tuple[Any, Any]:
    """The shares of the central field that turn the particle and that tip it, half way along `path`."""
    axial, radial = solenoid(helix.z + helix.slope * path / 2)
    half_turn = axial * helix.curvature * path / 2
    middle = (helix.position * np.conj(helix.heading) + path / 2) * (1 - 1j * half_turn) / np.sqrt(
        1 + half_turn**2
    ) + 0.25j * half_turn * path
    return axial - helix.slope * radial * middle.real, radial * middle.imag


@_inlined
def advance(helix: Helix, path: Any) -> Helix:
    """The particle after `path`."""
    turning, tipping = field_on(helix, path)
    half_turn = turning * helix.curvature * path / 2 + _TINY
    sine = np.sin(half_turn)
    rotation = np.cos(half_turn) + 1j * sine
    # The early part of the path moves the particle most, so the chord feels the field at a third of it.
    lead = (field_on(helix, 2 * path / 3)[0] - turning) * helix.curvature * path / 2
    secant_squared = 1 + helix.slope**2
    slope = helix.slope - helix.curvature * tipping * secant_squared * path
    return Helix(
        helix.position + helix.heading * rotation * (1 + 1j * lead) * (path * sine / half_turn),
        helix.z + path * (helix.slope + slope) / 2,
        helix.heading * rotation * rotation,
        slope,
        helix.curvature * np.sqrt((1 + slope**2) / secant_squared),
    )


@_inlined
def path_to_radius(helix: Helix, radius: Any) -> Any:
    """The path to where the particle crosses `radius` outwards, in the local field. NaN if it never does."""
    curvature = helix.curvature * field_on(helix, 0.0)[0] + _TINY
    place = helix.position * np.conj(helix.heading)
    gap = radius**2 - place.real**2 - place.imag**2
    # The condition is a quadratic in the tangent of half the turn.
    leading = 1 + curvature * place.imag - gap * curvature**2 / 4
    tangent = curvature / 2 * gap / (place.real + np.sqrt(place.real**2 + leading * gap))
    return 2 * np.arctan(tangent) / curvature


@_inlined
def path_to_point(helix: Helix, point: Any) -> Any:
    """The path to where the particle is nearest to `point` (x + iy), in the local field."""
    curvature = helix.curvature * field_on(helix, 0.0)[0] + _TINY
    offset = (point - helix.position) * np.conj(helix.heading)
    return np.arctan2(curvature * offset.real, 1 - curvature * offset.imag) / curvature


@_inlined
def helix_through(before: Any, start: Any, end: Any, start_z: Any, end_z: Any) -> Helix:
    """The particle at `start` whose circle passes through three points (x + iy), and rises to `end_z`."""
    first, second = start - before, end - start
    chord = np.sqrt(second.real**2 + second.imag**2) + _TINY
    whole = first + second
    # The half turn over a chord is the angle under which any other point of the circle sees it.
    seen = whole * np.conj(first)
    rotation = seen * (1 / (np.sqrt(seen.real**2 + seen.imag**2) + _TINY))
    sine = rotation.imag + _TINY
    path = chord * np.arcsin(np.minimum(np.maximum(sine, -1.0), 1.0)) / sine
    straight = Helix(start, start_z, second * np.conj(rotation) * (1 / chord), (end_z - start_z) / path, 0.0)
    turning = np.maximum(field_on(straight, path)[0], 0.15)
    return Helix(start, start_z, straight.heading, straight.slope, 2 * sine / chord / turning)
