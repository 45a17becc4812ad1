"""An effective interaction in coupled form, and its matrix between pairs of single-particle states."""

from functools import cache
from itertools import combinations_with_replacement
from math import factorial, prod, sqrt
from typing import NamedTuple

import numpy as np

PROTON, NEUTRON = -1, 1
"""Twice the isospin projection, as KSHELL signs it."""

_LETTERS = "spdfghijklmno"

Coupled = tuple[int, int, int]
"""Two orbits a ≤ b, counted from 0, and the J that they couple to."""


class Orbit(NamedTuple):
    """A shell-model orbit of one kind of nucleon."""

    nodes: int
    ell: int
    two_j: int
    species: int

    def __str__(self) -> str:
        letter = _LETTERS[self.ell] if self.ell < len(_LETTERS) else f"(l={self.ell})"
        return f"{'p' if self.species == PROTON else 'n'} {self.nodes}{letter}{self.two_j}/2"


class Interaction(NamedTuple):
    """A valence space, with a rotationally invariant one- and two-body operator on it."""

    core: tuple[int, int]
    """Protons and neutrons. A negative number is a filled shell, and the orbits then hold holes in it"""
    orbits: tuple[Orbit, ...]
    energies: tuple[float, ...]
    """One for each orbit"""
    elements: dict[tuple[Coupled, Coupled], float]
    """Normalised and antisymmetrised, in proton–neutron form. Each Hermitian pair is listed once"""
    scaling: tuple[float, float] = (1.0, 0.0)
    """A₀ and p: the elements are multiplied by (A/A₀)ᵖ"""

    def capacity(self, species: int) -> int:
        """The most valence nucleons of one kind."""
        return sum(orbit.two_j + 1 for orbit in self.orbits if orbit.species == species)

    def nucleon_numbers(self, species: int) -> range:
        """Z or N of the nuclei with 0, 1, 2, … valence nucleons or holes of one kind."""
        core = self.core[species == NEUTRON]
        step = -1 if core < 0 else 1
        return range(abs(core), abs(core) + step * (self.capacity(species) + 1), step)


class Modes(NamedTuple):
    """The single-particle states, one for each qubit. Each field is (qubits,)."""

    orbit: np.ndarray
    two_m: np.ndarray
    species: np.ndarray


def list_modes(orbits: tuple[Orbit, ...], species: list[int]) -> Modes:
    """The states of these kinds of nucleon, in the order of the orbits and with m ascending."""
    rows = [
        (index, two_m, orbit.species)
        for index, orbit in enumerate(orbits)
        if orbit.species in species
        for two_m in range(-orbit.two_j, orbit.two_j + 1, 2)
    ]
    return Modes(*np.array(rows).T.copy())


def coupled_pairs(orbits: tuple[Orbit, ...]) -> list[Coupled]:
    """Every two-nucleon state that the triangle rule and the Pauli principle allow."""
    return [
        (a, b, total)
        for a, b in combinations_with_replacement(range(len(orbits)), 2)
        for total in range(
            abs(orbits[a].two_j - orbits[b].two_j) // 2, (orbits[a].two_j + orbits[b].two_j) // 2 + 1
        )
        if a != b or total % 2 == 0
    ]


def angular_momentum_squared(interaction: Interaction) -> Interaction:
    """J² on the same space: the sum of each nucleon's j², and of 2 j₁·j₂ over the pairs."""
    single = tuple(orbit.two_j * (orbit.two_j + 2) / 4 for orbit in interaction.orbits)
    elements = {
        ((a, b, total), (a, b, total)): total * (total + 1) - single[a] - single[b]
        for a, b, total in coupled_pairs(interaction.orbits)
    }
    return Interaction(interaction.core, interaction.orbits, single, elements)


def pair_matrix(interaction: Interaction, mass: int, modes: Modes, pairs: np.ndarray) -> np.ndarray:
    """The coefficients (P, P) of a†p a†q as ar, for `pairs` (P, 2) of modes p < q, in a nucleus of `mass`."""
    orbits = interaction.orbits
    place = {pair: index for index, pair in enumerate(coupled_pairs(orbits))}
    coupled = np.zeros((len(place), len(place)))
    for (bra, ket), value in interaction.elements.items():
        coupled[place[bra], place[ket]] = coupled[place[ket], place[bra]] = value
    overlaps = np.zeros((len(pairs), len(place)))
    two_ms = modes.two_m[pairs]
    for row, ((a, b), (first, second)) in enumerate(
        zip(modes.orbit[pairs].tolist(), two_ms.tolist(), strict=True)
    ):
        for total in range((orbits[a].two_j + orbits[b].two_j) // 2 + 1):
            if (a, b, total) in place:
                weight = clebsch_gordan(orbits[a].two_j, first, orbits[b].two_j, second, 2 * total)
                overlaps[row, place[a, b, total]] = sqrt(1 + (a == b)) * weight
    same_m = np.equal.outer(two_ms.sum(1), two_ms.sum(1))
    reference, power = interaction.scaling
    return (mass / reference) ** power * same_m * (overlaps @ coupled @ overlaps.T)


@cache
def clebsch_gordan(two_a: int, two_ma: int, two_b: int, two_mb: int, two_j: int) -> float:
    """⟨a ma b mb | j ma+mb⟩ in the Condon–Shortley convention, by Racah's sum. Arguments are doubled."""
    two_m = two_ma + two_mb
    if abs(two_m) > two_j or not abs(two_a - two_b) <= two_j <= two_a + two_b:
        return 0.0

    def factorials(*doubled: int) -> int:
        return prod(factorial(each // 2) for each in doubled)

    falling = (two_a + two_b - two_j, two_a - two_ma, two_b + two_mb)
    rising = (0, two_j - two_b + two_ma, two_j - two_a - two_mb)
    series = sum(
        (-1) ** (k // 2) / factorials(*(each - k for each in falling), *(each + k for each in rising))
        for k in range(-min(rising), min(falling) + 1, 2)
    )
    triangle = factorials(two_j + two_a - two_b, two_j - two_a + two_b, two_a + two_b - two_j)
    projections = factorials(
        two_j + two_m, two_j - two_m, two_a + two_ma, two_a - two_ma, two_b + two_mb, two_b - two_mb
    )
    return series * sqrt((two_j + 1) * triangle * projections / factorials(two_a + two_b + two_j + 2))
