"""Slater determinants with given numbers of protons and neutrons and a given M.

A determinant is an integer whose bit p is mode p. An array holds it as two *words*, the lower bits first.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from qtorch.physics.shell.interaction import NEUTRON, PROTON, Modes

WORD_BITS = 63  # Each word is a signed 64-bit integer.
MAX_MODES = 2 * WORD_BITS


class Sector(NamedTuple):
    """What the Hamiltonian and every excitation conserve."""

    protons: int
    neutrons: int
    two_m: int


def dimension(modes: Modes, sector: Sector) -> int:
    """The number of determinants, counted without listing them."""
    protons, neutrons = (
        _counts(modes.two_m[modes.species == species].tolist(), count)
        for species, count in ((PROTON, sector.protons), (NEUTRON, sector.neutrons))
    )
    return sum(ways * neutrons[sector.two_m - two_m] for two_m, ways in protons.items())


def _counts(two_ms: list[int], particles: int) -> Counter[int]:
    """The number of ways to place identical particles, by their 2M."""
    ways = [Counter({0: 1}), *(Counter[int]() for _ in range(particles))]
    for two_m in two_ms:
        for count in range(particles, 0, -1):
            ways[count].update({total + two_m: each for total, each in ways[count - 1].items()})
    return ways[particles]


class Determinants:
    """Lists the determinants of any sector, and remembers the patterns of each kind of nucleon."""

    def __init__(self, modes: Modes) -> None:
        self._modes = modes
        self._patterns: dict[tuple[int, int], dict[int, np.ndarray]] = {}

    def __call__(self, sector: Sector) -> np.ndarray:
        """The words (2, D) of the determinants in ascending order."""
        blocks = [np.empty((0, 2), np.int64)]
        if min(sector.protons, sector.neutrons) >= 0:
            neutrons = self._by_projection(NEUTRON, sector.neutrons)
            for two_m, protons in self._by_projection(PROTON, sector.protons).items():
                if sector.two_m - two_m in neutrons:
                    blocks.append((neutrons[sector.two_m - two_m][:, None] | protons).reshape(-1, 2))
        words = np.concatenate(blocks).T
        return np.ascontiguousarray(words[:, np.lexsort(words)])

    def _by_projection(self, species: int, particles: int) -> dict[int, np.ndarray]:
        if (species, particles) not in self._patterns:
            own = np.flatnonzero(self._modes.species == species)
            # For each count, rows of two words and 2M. Counts that cannot reach `particles` are not made.
            rows = [np.zeros((int(count == 0), 3), np.int64) for count in range(particles + 1)]
            for left, mode in zip(range(len(own), 0, -1), own, strict=True):
                for count in range(particles, max(0, particles - left), -1):
                    added = rows[count - 1] + (*to_words(1 << int(mode)), self._modes.two_m[mode])
                    rows[count] = np.concatenate([rows[count], added])
            patterns, two_ms = rows[particles][:, :2], rows[particles][:, 2]
            groups = {two_m: patterns[two_ms == two_m] for two_m in np.unique(two_ms).tolist()}
            self._patterns[species, particles] = groups
        return self._patterns[species, particles]


def to_words(determinant: int) -> tuple[int, int]:
    """The lower and the upper word."""
    high, low = divmod(determinant, 1 << WORD_BITS)
    return low, high


def from_words(low: int, high: int = 0) -> int:
    """The determinant that has these words."""
    return low | high << WORD_BITS


def occupied(determinant: int) -> list[int]:
    """The modes that a determinant fills."""
    return [mode for mode in range(determinant.bit_length()) if determinant >> mode & 1]
