"""What the variational solvers need to know of a quantum system."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pennylane.operation import Operator
from torch import Tensor


class TrialState(NamedTuple):
    """A variational circuit and the angles that it starts from."""

    circuit: Callable[[Tensor], None]
    """Queues the gates that prepare the state from |0…0⟩, given angles (A,) in radians, or amplitudes"""
    angles: Tensor
    """(A,), in float64"""
    name: str


class System(ABC):
    """A Hamiltonian on qubits. The constructor only checks and keeps its arguments; `setup` does the work."""

    unit = ""
    """Of energy, such as MeV"""
    generated = False

    def setup(self) -> None:  # noqa: B027
        """Read files and compute integrals."""

    @abstractmethod
    def describe(self) -> list[str]:
        """A few lines for the log and the report."""

    @property
    @abstractmethod
    def wires(self) -> int:
        """The number of qubits, which are labelled from 0."""

    @abstractmethod
    def hamiltonian(self) -> Operator:
        """A sum of Pauli words, with coefficients in `unit`."""

    @abstractmethod
    def exact_energies(self, count: int = 1) -> np.ndarray:
        """At most `count` of the lowest energies in the physical sector, ascending, by diagonalisation."""

    def trial_state(self) -> TrialState | None:
        """The circuit made for this system, if it has one."""
        return None

    def complete_trial_state(self) -> TrialState | None:
        """A longer circuit that can reach the exact ground state, if `trial_state` cannot."""
        return None

    def smaller_bases(self) -> list["System"]:
        """The same problem in smaller bases, set up, whose energies an extrapolation needs too."""
        return []

    def state_dict(self) -> dict[str, Any]:
        """Whatever `setup` read from files, as tensors and plain values, so that a checkpoint is whole."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set the system up from `state`, without the files."""
        self.setup()
