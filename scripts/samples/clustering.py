"""Jet finding with FastJet. Particles are massless, and are rows of (pT in GeV, η, φ in radians)."""

import fastjet
import numpy as np


def find_jets(particles: np.ndarray, algorithm: int, radius: float, min_pt: float = 0) -> list[np.ndarray]:
    """The row numbers in `particles` (N, 3) of each jet's constituents, hardest jet first."""
    sequence = _cluster(particles, algorithm, radius)
    jets = fastjet.sorted_by_pt(sequence.inclusive_jets(min_pt))
    return [np.array([each.cluster_hist_index() for each in jet.constituents()]) for jet in jets]


def exclusive_axes(particles: np.ndarray, count: int) -> np.ndarray:
    """The `count` subjets (count, 3) that kT clustering leaves of `particles` (N, 3)."""
    sequence = _cluster(particles, fastjet.kt_algorithm, fastjet.JetDefinition.max_allowable_R)
    return np.array([(jet.pt(), jet.eta(), jet.phi_std()) for jet in sequence.exclusive_jets(count)])


def kinematics(particles: np.ndarray) -> np.ndarray:
    """Rows (N, 3) from an array of `events.PARTICLE`."""
    return np.column_stack([particles["pt"], particles["eta"], particles["phi"]]).astype(float)


def momenta(particles: np.ndarray) -> np.ndarray:
    """(px, py, pz) in GeV of `particles` (..., 3)."""
    pt, eta, phi = np.moveaxis(particles, -1, 0)
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], axis=-1)


def jet_axis(particles: np.ndarray) -> np.ndarray:
    """(pT, η, φ) of the sum of `particles` (N, 3)."""
    px, py, pz = momenta(particles).sum(axis=0)
    pt = np.hypot(px, py)
    return np.array([pt, np.arcsinh(pz / pt), np.arctan2(py, px)])


def offsets(particles: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(Δη, Δφ) of `particles` (..., 3) from `origin` (..., 3)."""
    difference = particles - origin
    return np.stack([difference[..., 1], (difference[..., 2] + np.pi) % (2 * np.pi) - np.pi], axis=-1)


def delta_r(particles: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The length of `offsets`."""
    return np.linalg.norm(offsets(particles, origin), axis=-1)


def _cluster(particles: np.ndarray, algorithm: int, radius: float) -> fastjet.ClusterSequence:
    inputs = [fastjet.PtYPhiM(*row) for row in particles.tolist()]
    return fastjet.ClusterSequence(inputs, fastjet.JetDefinition(algorithm, radius))
