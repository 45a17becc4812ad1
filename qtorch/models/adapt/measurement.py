"""The energy of a finished ansatz on a backend."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import pennylane as qml
import torch

from qtorch import backends
from qtorch.arguments import Whole, checked
from qtorch.backends import Backend
from qtorch.models.adapt.ansatz import Ansatz
from qtorch.models.means import Reading, Repeats, means_layer, repeats_on
from qtorch.physics.shell import ShellModel
from qtorch.physics.shell.space import dense_matrix

MAX_WIRES = {"jordan_wigner": 24, "binary": 6}
"""The first is bounded by the state vector, and the second by its 4ⁿ/2 Pauli terms."""


class Measurement:
    """How to measure the states that a solver has found.

    Args:
        backend: A name or a backend. On the exact native one there is nothing to add, so nothing is run.
        encoding: "jordan_wigner" runs the ansatz's own gates. "binary" numbers the determinants and prepares
            their amplitudes on log₂ D qubits. By default it is "binary" only on a backend with noise.
        resilience_levels: On an IBM backend, measure at each of these in place of its own.
        repeats: With shots, the number of independent estimates, whose scatter gives the error.
    """

    @checked
    def __init__(
        self,
        backend: str | Backend = "native",
        encoding: Literal["jordan_wigner", "binary"] | None = None,
        resilience_levels: Sequence[Whole] | None = None,
        repeats: Repeats = 4,
    ) -> None:
        backend = backends.resolve(backend)
        capabilities = backend.capabilities
        self.encoding = encoding or ("binary" if capabilities.noise else "jordan_wigner")
        self.repeats = repeats_on(backend, repeats)
        adds_nothing = capabilities.native and capabilities.state
        self.backends = {} if adds_nothing else backend.mitigations(resilience_levels)
        """By the name of their reading"""

    def wires(self, system: ShellModel) -> int:
        """The qubits of the circuit that is run. A lone determinant takes none to number."""
        return (len(system.space) - 1).bit_length() if self.encoding == "binary" else system.wires

    def check(self, system: ShellModel) -> None:
        """Raise a ValueError if the system is too large to be measured."""
        if self.backends and self.wires(system) > MAX_WIRES[self.encoding]:
            raise ValueError(
                f"{system.nucleus} takes {self.wires(system)} qubits in the {self.encoding} encoding, and a "
                f"backend measures at most {MAX_WIRES[self.encoding]}. Use backend=native."
            )

    def __call__(self, system: ShellModel, levels: Sequence[Ansatz]) -> dict[str, list[Reading]]:
        """For each backend, a reading of each level."""
        if not self.backends or not self.wires(system):
            return {}
        self.check(system)
        wires = range(self.wires(system))
        if self.encoding == "binary":
            matrix = _padded(dense_matrix(system.operator), 1 << len(wires))
            hamiltonian = qml.pauli_decompose(matrix, hide_identity=True)
        else:
            hamiltonian = system.hamiltonian()

        def read(ansatz: Ansatz, backend: Backend) -> Reading:
            if self.encoding == "binary":
                amplitudes = np.pad(ansatz.amplitudes(system), (0, len(matrix) - len(system.space)))
                values, prepare = torch.tensor(amplitudes), partial(qml.AmplitudeEmbedding, wires=wires)
            else:
                values, prepare = ansatz.angles.detach(), ansatz.circuit
            energies = means_layer(prepare, [hamiltonian], backend)(values.expand(self.repeats, -1))
            return Reading.of(energies.numpy().ravel())

        return {name: [read(ansatz, backend) for ansatz in levels] for name, backend in self.backends.items()}


def _padded(hamiltonian: np.ndarray, size: int) -> np.ndarray:
    """Unused bit strings get the mean energy, so that noise cannot pass the lowest."""
    matrix = np.eye(size) * hamiltonian.diagonal().mean()
    matrix[: len(hamiltonian), : len(hamiltonian)] = hamiltonian
    return matrix
