"""The states of one nucleus with one M, and operators on them."""

import math
from bisect import bisect_left
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

from qtorch.engine.memory import memory_limit
from qtorch.physics.shell import kernels
from qtorch.physics.shell.basis import (
    MAX_MODES,
    WORD_BITS,
    Determinants,
    Sector,
    dimension,
    from_words,
    occupied,
)
from qtorch.physics.shell.interaction import NEUTRON, PROTON, Interaction, Modes, pair_matrix
from qtorch.physics.shell.kernels import Links, TwoBody

_DENSE_DIMENSION = 400
_VECTORS = 64  # Held at once by the eigensolver and the ansatz together.
_LANCZOS_TOLERANCE = 1e-9  # On the residual. The energy's error goes as its square.
_SEARCH_TOLERANCE = 1e-4  # Enough to tell whether a level was missed.
DEGENERATE = 1e-7
"""MeV. Levels nearer than this count as one."""


class Space:
    """The m-scheme basis of a sector. `name` is for the errors that refuse an empty or oversized one."""

    def __init__(self, modes: Modes, sector: Sector, name: str) -> None:
        self.modes, self.sector = modes, sector
        _require_room(modes, sector, name)
        self._determinants = Determinants(modes)
        self.words = self._determinants(sector)
        """(2, D): the determinants in ascending order, as the kernels take them"""
        groups: dict[Sector, list[tuple[int, int]]] = {}
        species, two_m = modes.species.tolist(), modes.two_m.tolist()
        for p, q in combinations(range(len(two_m)), 2):
            kinds = (species[p], species[q])
            group = Sector(kinds.count(PROTON), kinds.count(NEUTRON), two_m[p] + two_m[q])
            groups.setdefault(group, []).append((p, q))
        self._groups = {group: np.array(pairs) for group, pairs in groups.items()}
        self.pairs = np.concatenate(list(self._groups.values()))
        """(P, 2): the modes p < q, grouped by charge and M"""
        sizes = [len(pairs) for pairs in groups.values()]
        self._columns = np.concatenate([np.arange(size) for size in sizes])
        self._width = kernels.STRIP * math.ceil(max(sizes) / kernels.STRIP)

        first_rows = np.arange(len(self.pairs)) - self._columns
        bra, ket = np.nonzero(np.triu(np.equal.outer(first_rows, first_rows), 1))
        order = np.lexsort(np.hstack([self.pairs[bra], self.pairs[ket]]).T[::-1])
        self._bra, self._ket = bra[order], ket[order]
        self.pool = np.hstack([self.pairs[self._bra], self.pairs[self._ket]])
        """(K, 4): p, q, r, s of each a†p a†q as ar − h.c. that conserves charge and M, in ascending order"""
        self._forward = self._bra * self._width + self._columns[self._ket]
        self._backward = self._ket * self._width + self._columns[self._bra]

    def __len__(self) -> int:
        return self.words.shape[1]

    @property
    def basis(self) -> list[int]:
        """All the determinants, ascending. Bit p is mode p."""
        return list(map(from_words, *self.words.tolist()))

    def determinant(self, index: int) -> int:
        """The determinant at a place in the basis."""
        return from_words(*self.words[:, index].tolist())

    def index(self, determinant: int) -> int:
        """A determinant's place in the basis."""
        place = bisect_left(range(len(self)), determinant, key=self.determinant)
        if place == len(self) or self.determinant(place) != determinant:
            protons, neutrons, two_m = self.sector
            raise ValueError(
                f"The qubits {occupied(determinant)} do not hold {protons} protons and {neutrons} neutrons "
                f"with M = {two_m / 2:g}."
            )
        return place

    def operator(self, interaction: Interaction, mass: int) -> TwoBody:
        """The interaction in this basis, for a nucleus of mass number `mass`."""
        elements = pair_matrix(interaction, mass, self.modes, self.pairs)
        weights = np.diag(np.array(interaction.energies, float)[self.modes.orbit])
        weights[self.pairs[:, 1], self.pairs[:, 0]] = elements.diagonal()
        matrix = _aligned_zeros(len(self.pairs), self._width)
        matrix.flat[self._forward] = matrix.flat[self._backward] = elements[self._bra, self._ket]
        return TwoBody(kernels.diagonal_elements(self.words, weights), matrix, self._links)

    def pool_gradients(self, operator: TwoBody, state: np.ndarray, image: np.ndarray) -> np.ndarray:
        """⟨[H, G]⟩ (K,) for every G of the pool, given a state (D,) and its `image` under H."""
        density = kernels.transition_density(operator, image, state).ravel()
        return 2 * (density[self._forward] - density[self._backward])

    def mode_occupations(self, state: np.ndarray) -> np.ndarray:
        """The probability (modes,) that each mode is filled."""
        weights, places = state**2, (divmod(mode, WORD_BITS) for mode in range(len(self.modes.orbit)))
        return np.array([weights @ (self.words[word] >> bit & 1) for word, bit in places])

    @cached_property
    def _links(self) -> Links:
        size = len(self) * math.comb(self.sector.protons + self.sector.neutrons, 2)
        # Only the pages that are written to take memory.
        starts = np.zeros(size // 2 + 1, np.int64)
        links = Links(starts, np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.int8))
        rows = first_row = 0
        for group, pairs in self._groups.items():
            rest = Sector(*(whole - part for whole, part in zip(self.sector, group, strict=True)))
            rows = kernels.fill_links(links, rows, self.words, self._determinants(rest), pairs, first_row)
            first_row += len(pairs)
        return links._replace(starts=starts[: rows + 1])


def dense_matrix(operator: TwoBody) -> np.ndarray:
    """(D, D)."""
    return np.array([kernels.apply(operator, row) for row in np.eye(len(operator.diagonal))])


def lowest_states(operator: TwoBody, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` of the lowest eigenvalues, ascending, and their vectors (count, D)."""
    size = len(operator.diagonal)
    count = min(count, size)
    if size <= max(_DENSE_DIMENSION, 2 * count):
        values, vectors = eigh(dense_matrix(operator), subset_by_index=(0, count - 1))
        return values, np.ascontiguousarray(vectors.T)
    # ARPACK cannot see an eigenvalue of exactly zero, so the lowest ones are moved below it.
    shift, generator = operator.diagonal.max() + 1, np.random.default_rng(0)
    shifted = operator._replace(diagonal=operator.diagonal - shift)
    product = LinearOperator((size, size), lambda x: kernels.apply(shifted, x.ravel()), dtype=float)
    lanczos = partial(eigsh, which="SA", tol=_LANCZOS_TOLERANCE, rng=generator)
    values, vectors = lanczos(product, count)
    # One start vector holds only one state of a degenerate level, so new ones look for the others.
    while np.ptp(values) > DEGENERATE:
        lifts = max(0, values.max() + 1) - values
        rest = product + aslinearoperator(vectors * lifts) @ aslinearoperator(vectors.T)
        value, vector = lanczos(rest, 1, tol=_SEARCH_TOLERANCE)
        if value[0] > values.max() - DEGENERATE:
            break
        highest = values.argmax()
        value, vector = lanczos(rest, 1, v0=vector[:, 0])
        values[highest], vectors[:, highest] = value[0], vector[:, 0]
    order = np.argsort(values)
    return values[order] + shift, np.ascontiguousarray(vectors.T[order])


def _require_room(modes: Modes, sector: Sector, name: str) -> None:
    if len(modes.orbit) > MAX_MODES:
        raise ValueError(f"{name} takes {len(modes.orbit)} qubits, and the limit is {MAX_MODES}.")
    if not (size := dimension(modes, sector)):
        raise ValueError(f"{name} has no state with M = {sector.two_m / 2:g} in this valence space.")
    links = math.comb(sector.protons + sector.neutrons, 2) * (kernels.LINK_BYTES + 4)  # With the starts.
    patterns = sum(
        math.comb(int(np.sum(modes.species == species)), max(0, count - removed))
        for species, count in ((PROTON, sector.protons), (NEUTRON, sector.neutrons))
        for removed in range(3)
    )
    needed = size * (links + 8 * _VECTORS) + 96 * patterns
    if needed > (limit := memory_limit()):
        raise ValueError(
            f"{name} has {size:,} basis states, which need {needed / 2**30:,.1f} GiB of memory, and this "
            f"process can have {limit / 2**30:,.1f} GiB. Choose a nucleus nearer to a closed shell."
        )


def _aligned_zeros(rows: int, width: int) -> np.ndarray:
    """A matrix whose rows start on a register's boundary, so that no load straddles two cache lines."""
    buffer = np.zeros(rows * width + kernels.LANES)
    start = -buffer.ctypes.data // 8 % kernels.LANES
    return buffer[start : start + rows * width].reshape(rows, width)
