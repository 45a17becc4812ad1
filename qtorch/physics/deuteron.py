"""The deuteron of pionless effective field theory in an oscillator basis, in MeV and fm."""

from functools import partial
from typing import Literal

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from scipy import sparse
from scipy.linalg import eigvalsh_tridiagonal
from torch import Tensor

from qtorch.arguments import Count, Number, checked
from qtorch.physics.luescher import BOX_LENGTHS
from qtorch.physics.system import System, TrialState

__all__ = ["Deuteron"]

UCC = "unitary coupled cluster"

_HBAR_OMEGA = 7.0  # MeV. The potential is fitted, and the box lengths hold, for this spacing.
_USUAL_ONE_HOT_STATES = 10
_MAX_STATES = {"one_hot": 20, "gray": 4096}


class Deuteron(System):
    """The relative motion in the lowest oscillator s-states, bound by a potential in the first of them.

    Args:
        states: The size of the basis.
        potential: V₀, in MeV.
        encoding: "one_hot" has a qubit for each state, and "gray" numbers them in a Gray code on ⌈log₂ N⌉
            qubits. "auto" is one-hot for up to ten states.
    """

    task = "qtorch.tasks.deuteron.DeuteronTask"
    unit = "MeV"

    @checked
    def __init__(
        self,
        states: Count = 3,
        potential: Number = -5.68658111,
        encoding: Literal["auto", "one_hot", "gray"] = "auto",
    ) -> None:
        if encoding == "auto":
            encoding = "one_hot" if states <= _USUAL_ONE_HOT_STATES else "gray"
        if states > _MAX_STATES[encoding]:
            limits = " and ".join(f"{most} with encoding={name}" for name, most in _MAX_STATES.items())
            raise ValueError(f"states can be at most {limits}, not {states}.")
        self.states, self.potential, self.encoding = states, potential, encoding

    def describe(self) -> list[str]:
        return [
            f"The deuteron in {self.states} oscillator state(s), with ħω = {_HBAR_OMEGA:g} MeV and "
            f"V₀ = {self.potential:.9g} MeV, on {self.wires} qubit(s) in the {self.encoding} encoding"
        ]

    @property
    def wires(self) -> int:
        return self.states if self.encoding == "one_hot" else max(1, (self.states - 1).bit_length())

    def hamiltonian(self) -> Operator:
        diagonal, hopping = self._bands()
        if self.encoding == "one_hot":
            sentence = _one_hot_sentence(diagonal, hopping)
        else:
            sentence = _gray_sentence(diagonal, hopping, self.wires)
        terms = {word: complex(weight).real for word, weight in sentence.items() if abs(weight) > 1e-12}
        return qml.pauli.PauliSentence(terms).operation(range(self.wires))

    def exact_energies(self, count: int = 1) -> np.ndarray:
        return eigvalsh_tridiagonal(*self._bands())[:count]

    def trial_state(self) -> TrialState:
        if self.encoding == "gray":
            # A bound state falls off with n. No amplitude starts at zero, where shift rules have no gradient.
            start = torch.arange(1, self.states + 1, dtype=torch.float64) ** -2
            return TrialState(partial(_gray_amplitudes, wires=self.wires), start, "Gray-coded amplitude")
        angles = torch.zeros(self.states - 1, dtype=torch.float64)
        if self.states in _UCC_CIRCUITS:
            return TrialState(_UCC_CIRCUITS[self.states], angles, UCC)
        return TrialState(_givens_chain, angles, "Givens rotation")

    def smaller_bases(self) -> list[System]:
        sizes = range(1, min(self.states - 1, len(BOX_LENGTHS)) + 1)
        return [Deuteron(states, self.potential) for states in sizes]

    def _bands(self) -> tuple[np.ndarray, np.ndarray]:
        """h(n, n), (N,), and h(n, n + 1), (N − 1,)."""
        n = np.arange(self.states)
        diagonal = _HBAR_OMEGA / 2 * (2 * n + 1.5) + self.potential * (n == 0)
        return diagonal, -_HBAR_OMEGA / 2 * np.sqrt((n + 1) * (n + 1.5))[:-1]


def _one_hot_sentence(diagonal: np.ndarray, hopping: np.ndarray) -> qml.pauli.PauliSentence:
    moves = {qml.FermiC(n) * qml.FermiA(n): each for n, each in enumerate(diagonal)}
    for n, each in enumerate(hopping):
        moves |= {qml.FermiC(n + 1) * qml.FermiA(n): each, qml.FermiC(n) * qml.FermiA(n + 1): each}
    return qml.jordan_wigner(qml.fermi.FermiSentence(moves), ps=True)


def _gray_sentence(diagonal: np.ndarray, hopping: np.ndarray, wires: int) -> qml.pauli.PauliSentence:
    """Neighbouring states differ in one bit, so `wires` + 1 bases measure every term."""
    n = np.arange(2**wires)
    spare = (0, len(n) - len(diagonal))
    # Unused codes repeat the last state's energy, which keeps them above the ground state.
    bands = [np.pad(hopping, spare), np.pad(diagonal, spare, "edge"), np.pad(hopping, spare)]
    state_of_code = np.argsort(n ^ n >> 1)
    matrix = sparse.diags(bands, [-1, 0, 1], format="csr")[state_of_code][:, state_of_code]
    return qml.pauli_decompose(matrix, wire_order=range(wires), pauli=True)


def _two_state_ucc(angles: Tensor) -> None:
    """cos(θ/2)|10⟩ + sin(θ/2)|01⟩."""
    qml.X(0)
    qml.RY(angles[0], 1)
    qml.CNOT([1, 0])


def _three_state_ucc(angles: Tensor) -> None:
    """cos(θ/2) (cos η|100⟩ + sin η|010⟩) + sin(θ/2)|001⟩, for the angles (η, θ)."""
    eta, theta = angles[0], angles[1]
    qml.X(0)
    qml.RY(eta, 1)
    qml.RY(theta, 2)
    qml.CNOT([2, 0])
    qml.CNOT([0, 1])
    qml.RY(-eta, 1)
    qml.CNOT([0, 1])
    qml.CNOT([1, 0])


_UCC_CIRCUITS = {2: _two_state_ucc, 3: _three_state_ucc}


def _givens_chain(angles: Tensor) -> None:
    """Any real one-particle state: each rotation passes a share of the amplitude on to the next wire."""
    qml.X(0)
    for n in range(len(angles)):
        qml.CRY(angles[n], [n, n + 1])
        qml.CNOT([n + 1, n])


def _gray_amplitudes(amplitudes: Tensor, wires: int) -> None:
    """Any real state of the basis. The angles of its rotations would have gradients as small as the tail."""
    qml.StatePrep(amplitudes, range(wires), pad_with=0, normalize=True)
    for wire in reversed(range(wires - 1)):
        qml.CNOT([wire, wire + 1])
