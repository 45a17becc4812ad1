"""A nucleus in a valence space."""

from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.fermi import FermiSentence
from pennylane.operation import Operator

from qtorch.arguments import Number, checked
from qtorch.checks import LimitError
from qtorch.physics.paulis import NEGLIGIBLE, hermitian_part, ladder_word
from qtorch.physics.shell import excitations, kernels
from qtorch.physics.shell.basis import Sector
from qtorch.physics.shell.interaction import (
    NEUTRON,
    PROTON,
    Interaction,
    Orbit,
    angular_momentum_squared,
    list_modes,
    pair_matrix,
)
from qtorch.physics.shell.nuclei import parse_nucleus
from qtorch.physics.shell.nushellx import read_int
from qtorch.physics.shell.schematic import surface_delta
from qtorch.physics.shell.snt import read_snt
from qtorch.physics.shell.space import DEGENERATE, Space, lowest_states
from qtorch.physics.system import System, TrialState

LEAST_FIDELITY = 0.9
"""The squared overlap with an exact level that a state needs, to count as that level."""

_SCHEMATIC = "SCHEMATIC surface-delta interaction, fitted to no spectrum. system.interaction=FILE replaces it"
_ACROSS_SHELLS = "The space spans major shells. Both parities are kept, and so is the centre of mass's motion"
_TIE = 1e-9  # MeV
_MAX_COMPLETE_STATES, _LAYERS_PER_STATE = 1000, 3
_COMPLETE_SPREAD = 0.5  # rad. Near zero, most layers would act on amplitudes that are nearly zero.


class ShellModel(System):
    """Valence nucleons above an inert core, with a qubit for each single-particle state.

    Args:
        nucleus: Such as 20Ne or Ne20.
        interaction: A KSHELL .snt or NuShellX .int file. Without one, the interaction is schematic.
        projection: The total M. By default 0 or 1/2, where states of every J appear.
        model_space: The .sp file that lists the orbits of an .int file. By default, that of the same name.
    """

    unit = "MeV"
    _exact: tuple[np.ndarray, np.ndarray]

    @checked
    def __init__(
        self,
        nucleus: str = "8Be",
        interaction: str | Path | None = None,
        projection: Number | None = None,
        model_space: str | Path | None = None,
    ) -> None:
        self.nucleus = parse_nucleus(nucleus)
        self.path = _path("interaction", interaction, "a .snt file or an .int file")
        self.model_space = _path("model_space", model_space, "an .sp file")
        if self.model_space and not self._is_nushellx:
            raise ValueError("model_space goes only with an interaction in NuShellX's .int format.")
        odd = self.nucleus.mass % 2
        if projection is not None and 2 * projection % 2 != odd:
            kind = "a half-integer, such as 1.5," if odd else "a whole number"
            raise ValueError(f"projection must be {kind} for {self.nucleus}, not {projection!r}.")
        self.two_m = odd if projection is None else round(2 * projection)

    def setup(self) -> None:
        if self.path is None:
            self._build(surface_delta(self.nucleus))
        else:
            self._build(read_int(self.path, self.model_space) if self._is_nushellx else read_snt(self.path))

    def state_dict(self) -> dict[str, Any]:
        core, orbits, energies, elements, scaling = self.interaction
        return {
            "core": core,
            "orbits": [tuple(orbit) for orbit in orbits],
            "energies": energies,
            "pairs": torch.tensor(list(elements), dtype=torch.int16),
            "elements": torch.tensor(list(elements.values()), dtype=torch.float64),
            "scaling": scaling,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        orbits = tuple(Orbit(*labels) for labels in state["orbits"])
        pairs = [(tuple(bra), tuple(ket)) for bra, ket in state["pairs"].tolist()]
        elements = dict(zip(pairs, state["elements"].tolist(), strict=True))
        self._build(Interaction(state["core"], orbits, state["energies"], elements, state["scaling"]))

    def describe(self) -> list[str]:
        (protons, neutrons, _), core = self.space.sector, self.interaction.core
        source = f"Interaction {self.path.name}" if self.path else _SCHEMATIC
        shells = {(2 * orbit.nodes + orbit.ell, orbit.species) for orbit in self.interaction.orbits}
        lines = [
            f"{self.nucleus}: valence Z = {protons}, N = {neutrons}. "
            f"Energies are relative to the core of Z = {abs(core[0])}, N = {abs(core[1])}",
            source,
            f"{self.wires} qubits; dimension {len(self.space):,} for M = {spin_label(self.two_m / 2)}",
        ]
        if holes := [name for name, count in zip(("protons", "neutrons"), core, strict=True) if count < 0]:
            lines.append(f"For {' and '.join(holes)}, the qubits and occupations count holes in the core")
        if len(shells) > len({species for _, species in shells}):
            lines.append(_ACROSS_SHELLS)
        return lines

    @property
    def wires(self) -> int:
        return len(self.space.modes.orbit)

    @cached_property
    def operator(self) -> kernels.TwoBody:
        """The Hamiltonian in the basis of `space`."""
        return self.space.operator(self.interaction, self.nucleus.mass)

    def hamiltonian(self) -> Operator:
        modes, pairs = self.space.modes, self.space.pairs.tolist()
        elements = pair_matrix(self.interaction, self.nucleus.mass, modes, self.space.pairs)
        energies = self.interaction.energies
        terms = {ladder_word([p], [p]): energies[orbit] for p, orbit in enumerate(modes.orbit)}
        for bra, ket in np.argwhere(np.triu(abs(elements) > NEGLIGIBLE)):
            # Taking the Hermitian part halves a term that is listed without its conjugate.
            terms[ladder_word(pairs[bra], pairs[ket][::-1])] = elements[bra, ket] * (1 + (bra != ket))
        return hermitian_part(qml.jordan_wigner(FermiSentence(terms), ps=True)).operation(range(self.wires))

    def exact_energies(self, count: int = 1) -> np.ndarray:
        return self.exact_states(count)[0]

    def exact_states(self, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """At most `count` of the lowest energies, and their states (count, D) in the basis of `space`."""
        if len(self._exact[0]) < min(count, len(self.space)):
            self._exact = lowest_states(self.operator, count)
        return self._exact[0][:count], self._exact[1][:count]

    def lowest_determinant(self) -> int:
        """The determinant of lowest energy. Bit p is qubit p."""
        return self.space.determinant(lowest_index(self.operator.diagonal))

    def trial_state(self) -> TrialState:
        """Unitary coupled cluster with singles and doubles, from the determinant of lowest energy."""
        start = self.lowest_determinant()
        layers = excitations.coupled_cluster(self.space.modes, self.space.pool, start).tolist()
        angles = torch.zeros(len(layers), dtype=torch.float64)
        return TrialState(partial(excitations.prepare, start, layers), angles, "UCCSD")

    def complete_trial_state(self) -> TrialState:
        """Unitary coupled cluster, and then generalised doubles: three for each further basis state.

        With so many angles to spare, a descent from random ones finds no minimum but the ground state.
        """
        if len(self.space) > _MAX_COMPLETE_STATES:
            raise LimitError(
                f"{self.nucleus} has {len(self.space):,} basis states, and a fixed circuit reaches the "
                f"ground state among at most {_MAX_COMPLETE_STATES:,}. Use model=adapt_vqe."
            )
        space, start = self.space, self.lowest_determinant()
        acting = [row for row in space.pool.tolist() if len(kernels.excitation_planes(space.words, *row))]
        # NumPy never changes this generator's numbers, on which saved angles depend.
        np.random.RandomState(0).shuffle(acting)
        layers = excitations.coupled_cluster(space.modes, space.pool, start).tolist()
        layers += islice(cycle(acting), _LAYERS_PER_STATE * (len(space) - 1))
        angles = _COMPLETE_SPREAD * torch.randn(len(layers), dtype=torch.float64)
        return TrialState(partial(excitations.prepare, start, layers), angles, "generalised UCC")

    def is_in_level(self, state: np.ndarray, level: int) -> bool:
        """Whether a normalised state (D,) lies mostly in an exact level, and has its J to within 1/2."""
        energies, states = self.exact_states(level + 2)
        energy = energies[level]
        residual = kernels.apply(self.operator, state) - energy * state
        if residual @ residual < DEGENERATE**2:  # This spares the search for all of a degenerate level.
            return True
        while energies[-1] < energy + DEGENERATE and len(energies) < len(self.space):
            energies, states = self.exact_states(2 * len(energies))
        partners = states[abs(energies - energy) < DEGENERATE]
        overlaps = partners @ state
        if (weight := overlaps @ overlaps) < LEAST_FIDELITY:
            return False
        return abs(self.spin(state) - self.spin(overlaps @ partners / np.sqrt(weight))) < 0.5

    def energy(self, state: np.ndarray) -> float:
        """⟨H⟩ of a normalised state (D,)."""
        return float(state @ kernels.apply(self.operator, state))

    def spin(self, state: np.ndarray) -> float:
        """The J for which J(J + 1) = ⟨J²⟩, in a normalised state (D,)."""
        return max(0.0, float(np.sqrt(state @ kernels.apply(self._spin_squared, state) + 0.25) - 0.5))

    def occupations(self, state: np.ndarray) -> dict[str, float]:
        """The mean number of nucleons in each orbit, in a normalised state (D,)."""
        orbit = self.space.modes.orbit
        totals = np.bincount(orbit, self.space.mode_occupations(state))
        return {str(self.interaction.orbits[index]): float(totals[index]) for index in np.unique(orbit)}

    @property
    def _is_nushellx(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".int"

    @cached_property
    def _spin_squared(self) -> kernels.TwoBody:
        return self.space.operator(angular_momentum_squared(self.interaction), self.nucleus.mass)

    def _build(self, interaction: Interaction) -> None:
        (z, n), zs, ns = self.nucleus, *map(interaction.nucleon_numbers, (PROTON, NEUTRON))
        if z not in zs or n not in ns:
            raise ValueError(
                f"{self.nucleus} (Z = {z}, N = {n}) is outside the valence space of {self.path}, which "
                f"covers Z from {min(zs)} to {max(zs)} and N from {min(ns)} to {max(ns)}."
            )
        sector = Sector(zs.index(z), ns.index(n), self.two_m)
        present = [species for species, count in zip((PROTON, NEUTRON), sector, strict=False) if count]
        modes = list_modes(interaction.orbits, present or [PROTON, NEUTRON])
        self.interaction, self.space = interaction, Space(modes, sector, str(self.nucleus))
        self._exact = (np.empty(0), np.empty((0, len(self.space))))
        for name in ("operator", "_spin_squared"):
            vars(self).pop(name, None)


def _path(name: str, value: object, kind: str) -> Path | None:
    if not isinstance(value, str | Path | None):
        raise ValueError(f"{name} must be the path of {kind}, or null, not {value!r}.")
    return None if value is None else Path(value).expanduser()


def lowest_index(energies: np.ndarray) -> int:
    """The first of the lowest, so that rounding does not choose among degenerate determinants."""
    return int(np.argmax(energies <= energies.min() + _TIE))


def spin_label(spin: float) -> str:
    """Such as 2 or 5/2, or with decimals for a state that mixes several J."""
    doubled = round(2 * spin)
    if abs(2 * spin - doubled) > 0.01:
        return f"{spin:.2f}"
    return f"{doubled}/2" if doubled % 2 else str(doubled // 2)
