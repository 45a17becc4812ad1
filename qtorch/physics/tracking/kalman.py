"""A Kalman filter for tracks, compiled.

A track's errors are those of five numbers: its offsets to the left and along z, in the upright plane that it
crosses head on, then its azimuth, slope and curvature. Vectors and matrices are tuples, which stay in
registers and need no copying where a track branches.
"""

import logging
from collections.abc import Callable
from functools import cache
from math import pi, sqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from qtorch.engine.compiler import cached_jit
from qtorch.engine.numba_internals import NO_REFERENCE_COUNTS
from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV
from qtorch.physics.tracking.detector import ENERGY_LOSS, SURFACES, Surface, field_error
from qtorch.physics.tracking.helix import (
    PION_MASS,
    Helix,
    advance,
    field_on,
    helix_through,
    momentum,
    path_to_point,
    scattering_width,
)

log = logging.getLogger(__name__)

Vector = tuple[float, float, float, float, float]
Matrix = tuple[Vector, Vector, Vector, Vector, Vector]

OUTWARDS, INWARDS = np.int64(1), np.int64(-1)
"""The two directions. Numba would compile a function anew for each plain integer constant."""

_SOURCES = [
    Path(__file__).with_name(f"{name}.py")
    for name in ("barrel", "detector", "helix", "kalman", "following", "seeding", "segments")
]
_SURFACES = np.array(SURFACES, dtype=float)
_VAGUE = (10.0, 30.0, 0.2, 0.5, 2 * CURVATURE_AT_1_GEV)
"""The errors of a track of which nothing is known yet"""
VAGUE_VOLUME = float(np.log(_VAGUE).sum() + 2.5 * np.log(2 * pi))
"""The logarithm of the volume that those errors span"""
_GRAZING = 0.15  # The least cosine of incidence that counts
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "arcp"}, **NO_REFERENCE_COUNTS}
"""Compiled code cannot allocate under these."""


@cache
def _announce_compiling() -> None:
    log.warning("qtorch is compiling its tracker for this machine. This takes about 15 seconds, once.")


def entry_point(function: Callable[..., Any]) -> Any:
    """`function` as machine code that Python calls, which is kept on disk until its source changes."""
    return cached_jit(function, _SOURCES, on_miss=_announce_compiling, nogil=True, **_OPTIONS)


def compiled(function: Callable[..., Any]) -> Any:
    """`function` for entry points to call. Without a wrapper for Python, it compiles sooner."""
    return register_jitable(**_OPTIONS)(function)


class Track(NamedTuple):
    """A helix with its errors."""

    helix: Helix
    covariance: Matrix


class Miss(NamedTuple):
    """How a hit differs from a track, and the covariance of that difference. Lengths are in mm."""

    ahead: float
    left: float
    up: float
    left_variance: float
    up_variance: float
    covariance: float
    chi2: float
    area: float
    """On the surface, in mm², over which the track's hit is spread"""


@compiled
def surface_at(number: int) -> Surface:
    """`SURFACES[number]`."""
    row = _SURFACES[number]
    return Surface(row[0] > 0, row[1], row[2], row[3], row[4], row[5], row[6], row[7])


@compiled
def length(vector: complex) -> float:
    """`abs`, without its slow guard against overflow."""
    return sqrt(vector.real**2 + vector.imag**2)


@compiled
def vague(helix: Helix, sideways: float = _VAGUE[0]) -> Track:
    """A track that only says where to linearise, and that it lies within `sideways` mm of there."""
    _, up, azimuth, slope, curvature = _VAGUE
    rows = (
        (sideways**2, 0.0, 0.0, 0.0, 0.0),
        (0.0, up**2, 0.0, 0.0, 0.0),
        (0.0, 0.0, azimuth**2, 0.0, 0.0),
        (0.0, 0.0, 0.0, slope**2, 0.0),
        (0.0, 0.0, 0.0, 0.0, curvature**2),
    )
    return Track(helix, rows)


@compiled
def _plus(a: Vector, factor: float, b: Vector) -> Vector:
    return (
        a[0] + factor * b[0],
        a[1] + factor * b[1],
        a[2] + factor * b[2],
        a[3] + factor * b[3],
        a[4] + factor * b[4],
    )


@compiled
def _plus_outer(m: Matrix, a: Vector, b: Vector) -> Matrix:
    return (
        _plus(m[0], a[0], b),
        _plus(m[1], a[1], b),
        _plus(m[2], a[2], b),
        _plus(m[3], a[3], b),
        _plus(m[4], a[4], b),
    )


@compiled
def _carry(error: Vector, flight: Vector) -> Vector:
    """What a small `error` of a helix grows into along a flight."""
    left, up, azimuth, slope, curvature = error
    path, bending, rise, turning, _ = flight
    turn, curvature_change = bending * path, turning * curvature
    # Series for sin θ / θ, (1 − cos θ) / θ² and (θ − sin θ) / θ³
    third = (1 - turn**2 / 20 * (1 - turn**2 / 42)) / 6
    first, second = 1 - turn**2 * third, (1 - turn**2 / 12 * (1 - turn**2 / 30)) / 2
    ahead = turn * (left * first + path * (azimuth * second + curvature_change * path * third))
    return (
        left * (1 - turn**2 * second) + path * (azimuth * first + curvature_change * path * second),
        up + path * slope - rise * ahead,
        azimuth + path * curvature_change - bending * ahead,
        slope,
        curvature,
    )


@compiled
def _carry_rows(m: Matrix, flight: Vector) -> Matrix:
    """The transpose of `m` with each row carried along the flight."""
    a, b, c = _carry(m[0], flight), _carry(m[1], flight), _carry(m[2], flight)
    d, e = _carry(m[3], flight), _carry(m[4], flight)
    return (
        (a[0], b[0], c[0], d[0], e[0]),
        (a[1], b[1], c[1], d[1], e[1]),
        (a[2], b[2], c[2], d[2], e[2]),
        (a[3], b[3], c[3], d[3], e[3]),
        (a[4], b[4], c[4], d[4], e[4]),
    )


@compiled
def fly(track: Track, path: float) -> Track:
    """The track after `path` mm through empty space."""
    helix = track.helix
    turning = field_on(helix, path)[0]
    flight = (path, turning * helix.curvature, helix.slope, turning, 0.0)
    covariance = _carry_rows(_carry_rows(track.covariance, flight), flight)
    turn = field_error(helix.z + helix.slope * path / 2) * helix.curvature * path
    bent = (turn * path / 2, 0.0, turn, 0.0, 0.0)
    return Track(advance(helix, path), _plus_outer(covariance, bent, bent))


@compiled
def incidence(helix: Helix, surface: Surface) -> float:
    """How far the particle gets through the surface for each mm of transverse path."""
    if surface.is_disc:
        return max(abs(helix.slope), _GRAZING)
    return max((helix.position * helix.heading.conjugate()).real / length(helix.position), _GRAZING)


@compiled
def _thickness(helix: Helix, surface: Surface) -> float:
    return surface.thickness * sqrt(1 + helix.slope**2) / incidence(helix, surface)


@compiled
def deflection(helix: Helix, surface: Surface) -> float:
    """The standard deviation, in rad, by which the surface scatters the track's azimuth."""
    return scattering_width(helix, _thickness(helix, surface), PION_MASS) * sqrt(1 + helix.slope**2)


@compiled
def cross(track: Track, surface: Surface, direction: int) -> Track:
    """The track beyond the surface's material, in the given `direction`."""
    position, z, heading, slope, curvature = helix = track.helix
    angle, secant, p = deflection(helix, surface), sqrt(1 + slope**2), momentum(helix)
    lost = min(ENERGY_LOSS * _thickness(helix, surface) * sqrt(p**2 + PION_MASS**2) / p**2, 0.2)
    turned = (0.0, 0.0, angle, 0.0, 0.0)
    tipped = (0.0, 0.0, 0.0, angle * secant, angle * curvature * slope / secant)
    slowed = (0.0, 0.0, 0.0, 0.0, curvature * lost / 2)
    covariance = _plus_outer(_plus_outer(track.covariance, turned, turned), tipped, tipped)
    helix = Helix(position, z, heading, slope, curvature * (1 + direction * lost))
    return Track(helix, _plus_outer(covariance, slowed, slowed))


@compiled
def compare(track: Track, surface: Surface, angle: float, position: complex, z: float) -> Miss:
    """The miss of a hit on the surface that the track has reached. `angle` is its `deflection` there."""
    helix, c = track
    offset = (position - helix.position) * helix.heading.conjugate()
    ahead = offset.real
    left = offset.imag - field_on(helix, 0.0)[0] * helix.curvature * ahead**2 / 2
    up = z - helix.z - helix.slope * ahead

    # A cell's two sides, seen from the track. An error along the flight shows as one in z.
    outward = position * helix.heading.conjugate() * (1 / length(position))
    narrow_left, narrow_up = outward.real, helix.slope * outward.imag
    long_left, long_up = (outward.imag, -helix.slope * outward.real) if surface.is_disc else (0.0, 1.0)
    narrow, long = surface.rphi_resolution**2, surface.length_resolution**2
    blur = (angle * ahead) ** 2  # The surface's other modules may have scattered it.
    left_variance = c[0][0] + ahead * (2 * c[0][2] + ahead * c[2][2]) + blur
    left_variance += narrow * narrow_left**2 + long * long_left**2
    up_variance = c[1][1] + ahead * (2 * c[1][3] + ahead * c[3][3]) + blur * (1 + helix.slope**2)
    up_variance += narrow * narrow_up**2 + long * long_up**2
    covariance = c[0][1] + ahead * (c[0][3] + c[2][1] + ahead * c[2][3])
    covariance += narrow * narrow_left * narrow_up + long * long_left * long_up

    determinant = left_variance * up_variance - covariance**2
    chi2 = (left**2 * up_variance - 2 * left * up * covariance + up**2 * left_variance) / determinant
    area = 2 * pi * sqrt(determinant) / incidence(helix, surface)
    return Miss(ahead, left, up, left_variance, up_variance, covariance, chi2, area)


@compiled
def absorb(track: Track, miss: Miss) -> Track:
    """The track, corrected by the hit that it missed so."""
    helix, c = track
    with_left, with_up = _plus(c[0], miss.ahead, c[2]), _plus(c[1], miss.ahead, c[3])
    # The part of the second coordinate that the first does not explain is an independent measurement.
    explained = miss.covariance / miss.left_variance
    with_up = _plus(with_up, -explained, with_left)
    zero = (0.0, 0.0, 0.0, 0.0, 0.0)
    left_gain = _plus(zero, -1 / miss.left_variance, with_left)
    up_gain = _plus(zero, -1 / (miss.up_variance - explained * miss.covariance), with_up)
    left, up, azimuth, slope, curvature = _plus(
        _plus(zero, -miss.left, left_gain), explained * miss.left - miss.up, up_gain
    )
    corrected = Helix(
        helix.position + 1j * helix.heading * left,
        helix.z + up,
        helix.heading * complex(1, azimuth) * (1 / sqrt(1 + azimuth**2)),
        helix.slope + slope,
        helix.curvature + curvature,
    )
    return Track(corrected, _plus_outer(_plus_outer(c, left_gain, with_left), up_gain, with_up))


class Points(NamedTuple):
    """N hits. Every field has shape (N,)."""

    position: np.ndarray
    """x + iy, in mm"""
    z: np.ndarray
    surface: np.ndarray
    """An index into `SURFACES`"""


@compiled
def first_guess(points: Points, first: int, second: int, third: int) -> Helix:
    """The helix through three hits, at the first."""
    position, z = points.position, points.z
    middle = helix_through(position[first], position[second], position[third], z[second], z[third])
    back = advance(middle, path_to_point(middle, position[first]))
    return Helix(position[first], z[first], back.heading, back.slope, back.curvature)


@compiled
def run_filter(track: Track, points: Points, hits: np.ndarray, direction: int, misses: np.ndarray) -> Track:
    """The track after its `hits` (H,), which are in outward order and are taken in the given `direction`.

    It has not yet crossed the last surface. Each hit's χ² and area go into `misses` (H, 2).
    """
    reached, angle = -1, 0.0
    for step in range(len(hits)):
        place = step if direction > 0 else len(hits) - 1 - step
        hit = hits[place]
        surface = surface_at(points.surface[hit])
        if points.surface[hit] != reached:
            if reached >= 0:
                track = cross(track, surface_at(reached), direction)
            track = fly(track, _path_to_hit(track.helix, points.position[hit]))
            reached, angle = points.surface[hit], deflection(track.helix, surface)
        miss = compare(track, surface, angle, points.position[hit], points.z[hit])
        misses[place, 0], misses[place, 1] = miss.chi2, miss.area
        track = absorb(track, miss)
    return track


@compiled
def _path_to_hit(helix: Helix, position: complex) -> float:
    path = path_to_point(helix, position)
    if abs(helix.z) + abs(helix.slope * path) < 1000:
        return path
    return path + path_to_point(advance(helix, path), position)  # The field changes on the way.


@compiled
def at_beam_line(track: Track, surface: Surface) -> Track:
    """The track where it is nearest to the beam line, from its innermost `surface`."""
    track = cross(track, surface, INWARDS)
    return fly(track, _path_to_hit(track.helix, 0j))
