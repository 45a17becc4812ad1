"""The whole TrackML detector: its cylinders and discs of silicon, and its magnetic field."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from qtorch.physics.tracking.barrel import LAYERS


class Surface(NamedTuple):
    """A cylinder, or a pair of discs at ±z. Lengths are in mm."""

    is_disc: bool
    place: float
    """A cylinder's r, or a disc's |z|"""
    low: float
    high: float
    """The range of |z| that a cylinder covers, or of r for a disc"""
    depth: float
    """Modules lie up to this far from `place`"""
    rphi_resolution: float
    length_resolution: float
    """Along z on a cylinder, and along r on a disc"""
    thickness: float
    """In radiation lengths"""


PIXEL_DISCS = (600.0, 700.0, 820.0, 960.0, 1100.0, 1300.0, 1500.0)
STRIP_DISCS = (1220.0, 1500.0, 1800.0, 2150.0, 2550.0, 2950.0)
_PIXELS, _PIXEL_DISCS, _SHORT_STRIPS, _LONG_STRIPS = 0.012, 0.018, 0.022, 0.04  # Radiation lengths

_CYLINDERS = [
    Surface(False, radius, 0.0, length, 1.6 * stagger, rphi, z, thickness)
    for (radius, length, stagger, rphi, z, _), thickness in zip(
        LAYERS, [_PIXELS] * 4 + [_SHORT_STRIPS] * 4 + [_LONG_STRIPS] * 2, strict=True
    )
]
SURFACES = (
    *_CYLINDERS[:4],
    *(Surface(True, z, 30.0, 176.0, 2.5, 0.015, 0.016, _PIXEL_DISCS) for z in PIXEL_DISCS),
    *_CYLINDERS[4:],
    *(
        surface
        for z in STRIP_DISCS
        for surface in (
            Surface(True, z, 240.0, 700.0, 4.5, 0.03, 0.35, _SHORT_STRIPS),
            Surface(True, z, 750.0, 1020.0, 5.5, 0.13, 3.0, _LONG_STRIPS),
        )
    ),
)
"""In an order in which any outgoing particle meets them."""
PIXEL_SURFACES = 4 + len(PIXEL_DISCS)
"""The first so many are pixels, and the rest are strips."""

LONG_BEAM_SPOT = 55.0  # mm. TrackML has events with this standard deviation, and with a tenth of it.
ENERGY_LOSS = 0.035  # GeV in a radiation length
_SLACK = 15.0  # mm
_FALL, _FAR_FALL = 0.04e-6, 0.0016e-18  # Per mm² and per mm⁶
_FIELD_ERROR = 0.025e-6  # Per mm²


def find_surfaces(hits: np.ndarray) -> np.ndarray:
    """The index (N,) into `SURFACES` of each of the `hits` (N, 3: r, φ, z), or −1 if it lies on none."""
    r, z = hits[:, 0], abs(hits[:, 2])
    found = np.full(len(hits), -1)
    for number, surface in enumerate(SURFACES):
        across, along = (z, r) if surface.is_disc else (r, z)
        is_within = (along > surface.low - _SLACK) & (along < surface.high + _SLACK)
        found[is_within & (abs(across - surface.place) < _SLACK)] = number
    return found


@register_jitable
def solenoid(z: Any) -> tuple[Any, Any]:
    """The field along z, and that along r for each mm of radius, as shares of the field at the centre."""
    axial = 1 / (1 + z**2 * (_FALL + _FAR_FALL * z**4))
    # Field lines do not end, so what the axial field loses leaves sideways.
    return axial, axial**2 * z * (_FALL + 3 * _FAR_FALL * z**4)


@register_jitable
def field_error(z: Any) -> Any:
    """By what share of the central field `solenoid` may be wrong between two surfaces around `z`."""
    return _FIELD_ERROR * z**2
