"""Large-radius jets in a central calorimeter, selected as by Baldi et al. (2016).

Jets are anti-kT jets of calorimeter towers, trimmed and then matched to the scattered parton or to both
quarks of the W. Pile-up is not subtracted.
"""

from collections.abc import Iterable, Iterator, Sequence

import fastjet
import numpy as np

from scripts.samples.clustering import delta_r, find_jets, jet_axis, kinematics
from scripts.samples.events import Event
from scripts.samples.substructure import trim

MEAN_PILE_UP = 50

_ETA_EDGES = np.linspace(-2.8, 2.8, 57)
_PHI_EDGES = np.linspace(0, 2 * np.pi, 64)
_BEND_PT = 0.3  # GeV. A charged particle below this never reaches the calorimeter: 0.15 B R, at 2 T and 1 m.
_STOCHASTIC_TERM = 0.7  # √GeV
_CONSTANT_TERM = 0.05
_TOWER_MIN_PT = 2.0  # GeV
_RADIUS = 1.2
_JET_PT_RANGE = (300, 400)  # GeV, after trimming
_JET_MAX_ETA = 1.6
_MATCH_RADIUS = 0.7
_MUON = 13


def trimmed_jets(
    events: Iterable[Event], minimum_bias: Sequence[Event], generator: np.random.Generator
) -> Iterator[np.ndarray]:
    """The towers (N, 3) of each accepted jet. Pile-up is drawn from `minimum_bias`, unless that is empty."""
    pool = [deposits(event.particles) for event in minimum_bias]
    for event in events:
        grid = deposits(event.particles)
        for index in generator.integers(len(pool), size=generator.poisson(MEAN_PILE_UP)) if pool else ():
            # Each use is turned about the beam, so that a small pool does not repeat itself.
            grid += np.roll(pool[index], generator.integers(grid.shape[1]), axis=1)
        hits = towers(grid, generator)
        for members in find_jets(hits, fastjet.antikt_algorithm, _RADIUS, _JET_PT_RANGE[0]):
            jet = trim(hits[members])
            if len(jet) and _accepted(jet_axis(jet), event.partons):
                yield jet


def deposits(particles: np.ndarray) -> np.ndarray:
    """The pT in GeV that an array of `PARTICLE` leaves in each cell (η, φ), after bending in the solenoid."""
    reaching = (abs(particles["id"]) != _MUON) & ((particles["charge"] == 0) | (particles["pt"] > _BEND_PT))
    pt, eta, phi = kinematics(particles[reaching]).T
    phi = (phi - np.arcsin(particles["charge"][reaching] * _BEND_PT / pt)) % (2 * np.pi)
    return np.histogram2d(eta, phi, (_ETA_EDGES, _PHI_EDGES), weights=pt)[0].astype(np.float32)


def towers(grid: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Rows (N, 3) of pT, η and φ for the cells of `grid` that pass the threshold once measured."""
    rows, columns = np.nonzero(grid)
    pt, eta, phi = grid[rows, columns], _centres(_ETA_EDGES)[rows], _centres(_PHI_EDGES)[columns]
    resolution = np.hypot(_STOCHASTIC_TERM / np.sqrt(pt * np.cosh(eta)), _CONSTANT_TERM)
    # A gamma distribution keeps the mean and stays positive where the resolution is poor.
    measured = pt * generator.gamma(resolution**-2, resolution**2)
    return np.column_stack([measured, eta, phi])[measured > _TOWER_MIN_PT]


def _centres(edges: np.ndarray) -> np.ndarray:
    return (edges[:-1] + edges[1:]) / 2


def _accepted(axis: np.ndarray, partons: np.ndarray) -> bool:
    # One product of the scattering must lie in the jet: for a W, both of its quarks.
    matched = (delta_r(kinematics(partons), axis) < _MATCH_RADIUS).reshape(2, -1).all(axis=1).any()
    return bool(matched and _JET_PT_RANGE[0] < axis[0] < _JET_PT_RANGE[1] and abs(axis[1]) < _JET_MAX_ETA)
