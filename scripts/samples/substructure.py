"""Observables and images of one jet, whose `constituents` (N, 3) are rows of (pT in GeV, η, φ)."""

import fastjet
import numpy as np

from scripts.samples.clustering import delta_r, exclusive_axes, find_jets, jet_axis, momenta, offsets

PIXELS = 32
_HALF_WINDOW = 1.5
_SUBJET_RADIUS = 0.2
_SUBJET_MIN_FRACTION = 0.03


def trim(constituents: np.ndarray) -> np.ndarray:
    """The constituents of those kT subjets of radius 0.2 that carry 3% of the jet's pT."""
    min_pt = _SUBJET_MIN_FRACTION * jet_axis(constituents)[0]
    subjets = find_jets(constituents, fastjet.kt_algorithm, _SUBJET_RADIUS, min_pt)
    return constituents[[row for subjet in subjets for row in subjet]]


def features(constituents: np.ndarray) -> np.ndarray:
    """Mass in GeV, C2 (β = 1, 2), D2 (β = 1, 2) and τ21. The ratios are 0 below three constituents."""
    vectors = momenta(constituents)
    energy = np.linalg.norm(vectors, axis=1).sum()
    mass = np.sqrt(max(0, energy**2 - np.square(vectors.sum(axis=0)).sum()))
    if len(constituents) < 3:
        return np.array([mass, 0, 0, 0, 0, 0])
    e2, e3 = np.transpose([_energy_correlations(constituents, beta) for beta in (1, 2)])
    tau21 = _subjettiness(constituents, 2) / _subjettiness(constituents, 1)
    return np.array([mass, *e3 / e2**2, *e3 / e2**3, tau21])


def image(constituents: np.ndarray) -> np.ndarray:
    """pT in GeV (32, 32) over 3 × 3 in η and φ.

    The jet is centred, turned so that its principal axis runs along the first index, and mirrored so that
    the larger share of pT lies at the higher indices of each axis.
    """
    pt = constituents[:, 0]
    points = offsets(constituents, jet_axis(constituents))
    points -= np.average(points, axis=0, weights=pt)
    _, axes = np.linalg.eigh((pt * points.T) @ points)
    points = points @ axes[:, ::-1]
    points *= np.where(pt @ np.sign(points) < 0, -1, 1)
    return np.histogramdd(points, PIXELS, [(-_HALF_WINDOW, _HALF_WINDOW)] * 2, weights=pt)[0]


def _energy_correlations(constituents: np.ndarray, beta: int) -> tuple[float, float]:
    """The two- and three-point functions, normalised by the scalar sum of pT."""
    fractions = constituents[:, 0] / constituents[:, 0].sum()
    weighted = fractions * delta_r(constituents[:, None], constituents) ** beta
    return (fractions @ weighted).sum() / 2, np.trace(weighted @ weighted @ weighted) / 6


def _subjettiness(constituents: np.ndarray, count: int) -> float:
    """τN with β = 1 about exclusive kT axes, without its normalisation."""
    distances = delta_r(constituents[:, None], exclusive_axes(constituents, count))
    return constituents[:, 0] @ distances.min(axis=1)
