"""Lithium hydride in the STO-3G basis, on four or six qubits. Lengths in ångström, energies in hartree."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane import qchem
from pennylane.fermi import FermiSentence, FermiWord
from pennylane.operation import Operator
from pennylane.pauli import PauliSentence, PauliWord
from pydantic import Field
from scipy.linalg import eigh
from torch import Tensor

from qtorch.arguments import Number, checked
from qtorch.physics.paulis import hermitian_part, ladder_word
from qtorch.physics.system import System, TrialState

__all__ = ["LiH"]

SHORTEST_BOND, LONGEST_BOND = 0.1, 100.0

_ELECTRONS, _MODES = 2, 6  # Outside the frozen core. Even modes have spin up.
_PARITIES = {2: -1, 5: 1}  # In the parity mapping, Z on these wires counts the spin-up and all electrons.
_LEVEL_SHIFT, _SCF_STEPS, _SCF_TOLERANCE = 1.0, 20_000, 1e-11


class Integrals(NamedTuple):
    """The Hamiltonian of the three active orbitals: a constant (1,), and tensors (3, 3) and (3, 3, 3, 3)."""

    constant: np.ndarray
    one_body: np.ndarray
    two_body: np.ndarray
    """In PennyLane's order: the coefficient of a†p a†q ar as / 2"""


class LiH(System):
    """Two electrons in the three σ orbitals above a frozen lithium 1s core.

    `bond_length` is in Å. Six qubits use the Jordan–Wigner mapping. Four use the parity mapping, less the
    two qubits whose values follow from having one electron of each spin.
    """

    unit = "Ha"

    @checked
    def __init__(
        self,
        bond_length: Annotated[Number, Field(ge=SHORTEST_BOND, le=LONGEST_BOND)] = 2.2,
        qubits: Literal[4, 6] = 4,
    ) -> None:
        self.bond_length, self.qubits = bond_length, qubits

    def setup(self) -> None:
        self._build(active_integrals(self.bond_length))

    def state_dict(self) -> dict[str, Any]:
        return {name: torch.tensor(values) for name, values in self._integrals._asdict().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._build(Integrals(*(state[name].numpy() for name in Integrals._fields)))

    def describe(self) -> list[str]:
        mapping = "Jordan–Wigner" if self.qubits == _MODES else "tapered parity"
        return [
            f"LiH at {self.bond_length:g} Å in STO-3G: 2 electrons in 3 σ orbitals above a frozen core",
            f"{self.qubits} qubits in the {mapping} mapping, {len(self._sentence)} Pauli terms",
            f"Hartree–Fock energy {self.hartree_fock_energy():.6f} Ha",
        ]

    @property
    def wires(self) -> int:
        return self.qubits

    def hamiltonian(self) -> Operator:
        return self._sentence.operation(wire_order=range(self.qubits))

    def exact_energies(self, count: int = 1) -> np.ndarray:
        """Of the nine states with one electron of each spin."""
        sector = [self._index(up, down) for up in range(0, _MODES, 2) for down in range(1, _MODES, 2)]
        return np.linalg.eigvalsh(self._matrix[np.ix_(sector, sector)])[:count]

    def hartree_fock_energy(self) -> float:
        """The energy with both electrons in the lowest active orbital."""
        return float(self._matrix.diagonal()[self._index(0, 1)].real)

    def trial_state(self) -> TrialState:
        """One Trotter step of unitary coupled cluster from Hartree–Fock: four doubles, then four singles."""
        singles, doubles = qchem.excitations(_ELECTRONS, _MODES)
        generators = [self._to_qubits(_generator(modes)) for modes in doubles + singles]
        rotations = [
            (index, 2 * weight, "".join(word.values()), list(word))
            for index, generator in enumerate(generators)
            for word, weight in generator.items()  # The words of one excitation commute.
        ]
        ones = [wire for wire, bit in enumerate(self._bits(0, 1)) if bit]

        def circuit(angles: Tensor) -> None:
            for wire in ones:
                qml.X(wire)
            for index, scale, letters, wires in rotations:
                qml.PauliRot(scale * angles[index], letters, wires)

        return TrialState(circuit, torch.zeros(len(generators), dtype=torch.float64), "UCCSD")

    def _build(self, integrals: Integrals) -> None:
        self._integrals = integrals
        self._sentence = self._to_qubits(qchem.fermionic_observable(*integrals))
        self._matrix = self._sentence.to_mat(range(self.qubits))

    def _to_qubits(self, fermionic: FermiSentence) -> PauliSentence:
        mapped = qml.jordan_wigner(fermionic, ps=True) if self.qubits == _MODES else _tapered(fermionic)
        return hermitian_part(mapped)

    def _bits(self, *occupied: int) -> list[int]:
        """Each qubit's value in the state with these modes occupied."""
        if self.qubits == _MODES:
            return [int(mode in occupied) for mode in range(_MODES)]
        places = [_by_spin(mode) for mode in occupied]
        return [sum(place <= wire for place in places) % 2 for wire in range(_MODES) if wire not in _PARITIES]

    def _index(self, *occupied: int) -> int:
        return int("".join(map(str, self._bits(*occupied))), 2)


def active_integrals(bond_length: float) -> Integrals:
    """The integrals over Hartree–Fock orbitals, with the lowest orbital frozen."""
    positions = np.array([[0, 0, 0], [0, 0, bond_length]], dtype=float)
    molecule = qchem.Molecule(["Li", "H"], positions, unit="angstrom")
    charges, positions = molecule.nuclear_charges, molecule.coordinates
    # The π functions mix with no others. Dropping them here holds wherever their levels lie.
    basis = [function for function in molecule.basis_set if not any(function.l[:2])]
    core = np.asarray(qchem.core_matrix(basis, charges, positions)())
    repulsion = np.asarray(qchem.repulsion_tensor(basis)())
    orbitals = _hartree_fock(np.asarray(qchem.overlap_matrix(basis)()), core, repulsion)

    one = orbitals.T @ core @ orbitals
    two = np.einsum("abcd,ap,bs,cq,dr->pqrs", repulsion, *[orbitals] * 4, optimize=True)
    constant = qchem.nuclear_energy(charges, positions)() + 2 * one[0, 0] + two[0, 0, 0, 0]
    screened = one + 2 * two[0, :, :, 0] - two[0, :, 0, :]
    return Integrals(np.asarray(constant), screened[1:, 1:], two[1:, 1:, 1:, 1:])


def _hartree_fock(overlap: np.ndarray, core: np.ndarray, repulsion: np.ndarray) -> np.ndarray:
    """Orbitals as columns by rising energy, the first two doubly occupied.

    The plain iteration of `qchem.scf` oscillates from about 4 Å, so the empty levels are shifted up.
    """
    # Of Li 1s, 2s, 2p and H 1s: the core and a covalent bond. An ionic start stays ionic at long range.
    guess = np.array([[1, 0, 0, 0], [0, 1, 0, 1]]).T
    density = guess @ np.linalg.solve(guess.T @ overlap @ guess, guess.T)
    for _ in range(_SCF_STEPS):
        fock = core + np.einsum("pqrs,rs->pq", 2 * repulsion - repulsion.swapaxes(1, 3), density)
        _, orbitals = eigh(fock - _LEVEL_SHIFT * overlap @ density @ overlap, overlap)
        previous, density = density, orbitals[:, :2] @ orbitals[:, :2].T
        if np.abs(density - previous).max() < _SCF_TOLERANCE:
            return orbitals * np.sign(orbitals[np.abs(orbitals).argmax(0), range(len(core))])
    raise ValueError("The Hartree–Fock orbitals do not converge at this bond length.")


def _generator(modes: list[int]) -> FermiSentence:
    """i (T − T†), where T moves electrons from the first half of `modes` to the second."""
    half = len(modes) // 2
    excitation = ladder_word(modes[half:][::-1], modes[:half][::-1])
    return 1j * (excitation - excitation.adjoint())


def _by_spin(mode: int) -> int:
    """A mode's place in the order ↑↑↑↓↓↓."""
    return mode // 2 + mode % 2 * _MODES // 2


def _tapered(fermionic: FermiSentence) -> PauliSentence:
    """The parity mapping of an operator that conserves both spins' numbers, on the four wires that vary."""
    reordered = FermiSentence(
        {
            FermiWord({(place, _by_spin(mode)): sign for (place, mode), sign in word.items()}): weight
            for word, weight in fermionic.items()
        }
    )
    kept = [wire for wire in range(_MODES) if wire not in _PARITIES]
    tapered = PauliSentence()
    for word, weight in qml.parity_transform(reordered, _MODES, ps=True).items():
        short = PauliWord({kept.index(wire): letter for wire, letter in word.items() if wire in kept})
        tapered[short] += weight * np.prod([value for wire, value in _PARITIES.items() if wire in word])
    return tapered
