"""The Lipkin–Meshkov–Glick model, in units of its level spacing."""

import math
from functools import partial
from itertools import combinations
from typing import Annotated, Literal

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from pydantic import Field
from torch import Tensor

from qtorch.arguments import Number, Whole, checked
from qtorch.physics import dicke
from qtorch.physics.qeom import excitation_energies
from qtorch.physics.system import System, TrialState

__all__ = ["LMG"]

BASES = {"complete": "complete basis", "rpa": "RPA", "second_rpa": "second RPA"}

_MAX_PARTICLES = 24
_RPA_POWERS = {"rpa": (1,), "second_rpa": (1, 2)}


class LMG(System):
    """H = J_z + (V/2)(J₊² + J₋²) in the multiplet J = N/2, with a qubit for each particle.

    Args:
        particles: N.
        coupling: V.
        qeom: The operators of the equation of motion. "complete" is every transition within the multiplet,
            "rpa" is J₊, and "second_rpa" adds J₊².
    """

    task = "qtorch.tasks.lmg.LMGTask"

    @checked
    def __init__(
        self,
        particles: Annotated[Whole, Field(ge=2, le=_MAX_PARTICLES)] = 4,
        coupling: Number = 1.0,
        qeom: Literal["complete", "rpa", "second_rpa"] = "complete",
    ) -> None:
        self.particles, self.coupling, self.qeom = particles, coupling, qeom

    def describe(self) -> list[str]:
        return [
            f"The Lipkin–Meshkov–Glick model of {self.particles} particles at V = {self.coupling:g}, "
            "in units of the level spacing"
        ]

    @property
    def wires(self) -> int:
        return self.particles

    def hamiltonian(self) -> Operator:
        terms = {qml.pauli.PauliWord({p: "Z"}): -0.5 for p in range(self.wires)}
        for pair in combinations(range(self.wires), 2):
            for letter, sign in (("X", 1), ("Y", -1)):
                terms[qml.pauli.PauliWord(dict.fromkeys(pair, letter))] = sign * self.coupling / 2
        return qml.pauli.PauliSentence(terms).operation()

    def exact_energies(self, count: int = 1) -> np.ndarray:
        return np.linalg.eigvalsh(self._multiplet_hamiltonian())[:count]

    def trial_state(self) -> TrialState:
        if self.particles == 4:
            # Away from zero, where most amplitudes vanish and shift rules have no gradient.
            start = torch.tensor([math.copysign(math.pi / 8, self.coupling)], dtype=torch.float64)
            return TrialState(_one_angle_state, start, "one-angle")
        angles = torch.zeros(self.particles // 2, dtype=torch.float64)
        return TrialState(partial(_paired_state, wires=self.wires), angles, "Dicke-state")

    def qeom_observables(self) -> list[Operator]:
        """The Pauli words to measure in the ground state. Their number grows as N³."""
        return [dicke.representative(letters) for letters in dicke.word_classes(self.wires)]

    def gaps(self, means: np.ndarray, basis: str) -> np.ndarray:
        """Ascending excitation energies in one of the `BASES`, from the means of `qeom_observables`."""
        size = self.particles + 1
        if basis == "complete":
            operators = np.eye(size**2).reshape(-1, size, size)
        else:
            powers = [np.linalg.matrix_power(self._raising(), power) for power in _RPA_POWERS[basis]]
            operators = np.array([*powers, *(each.T for each in powers)])
        density = dicke.density_matrix(dicke.word_classes(self.wires), means)
        return excitation_energies(density, self._multiplet_hamiltonian(), operators)

    def _raising(self) -> np.ndarray:
        """J₊ among the states with k = M + J particles in the upper level."""
        k = np.arange(self.particles)
        return np.diag(np.sqrt((k + 1) * (self.particles - k)), -1)

    def _multiplet_hamiltonian(self) -> np.ndarray:
        pair = self._raising() @ self._raising()
        projections = np.arange(self.particles + 1) - self.particles / 2
        return np.diag(projections) + self.coupling / 2 * (pair + pair.T)


def _one_angle_state(angles: Tensor) -> None:
    """cos²θ|0000⟩ + sin²θ|1111⟩ − sin 2θ/√12 Σ|two ones⟩. Three wires are free, and parity fixes the last."""
    theta = angles[0]
    mixed = -torch.sin(2 * theta) / math.sqrt(12)
    qml.StatePrep(torch.stack([theta.cos() ** 2, *[mixed] * 6, theta.sin() ** 2]), range(3), normalize=True)
    for wire in range(3):
        qml.CNOT([wire, 3])


def _paired_state(angles: Tensor, wires: int) -> None:
    """Any real, symmetric state with an even number of ones. Each angle lifts one more pair of particles."""
    for pair in range(len(angles)):
        wire = wires - 1 - 2 * pair
        if pair:
            qml.CRY(angles[pair], [wire + 1, wire])
        else:
            qml.RY(angles[pair], wire)
        qml.CNOT([wire, wire - 1])
    dicke.symmetrise(wires)
