"""The variational quantum eigensolver."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, TensorDataset

from qtorch import backends
from qtorch.arguments import Layers, Positive, checked
from qtorch.checks import LimitError
from qtorch.engine.memory import CircuitTooLargeError, memory_limit
from qtorch.metrics.energies import half_gap, in_level
from qtorch.models.adapt.simulator import energy_in_basis
from qtorch.models.means import Repeats, means_layer, repeats_on
from qtorch.models.minimised import MinimisedModule, OptimizerFactory
from qtorch.nn import Ansatz, Brickwork, QuantumLayer, StronglyEntangling
from qtorch.optim import LBFGS
from qtorch.physics.system import System, TrialState

__all__ = ["VQE", "lbfgs_or_adam"]

MAX_WORK = 1e11
"""Amplitudes times Pauli terms. Each energy then takes a core half a minute, and a run needs hundreds."""

_DENSE_WIRES = 10
_INITIAL_SPREAD = 0.5  # rad
_SMALLER = "Choose a smaller system or, for a nucleus, model=adapt_vqe."

# L-BFGS and the searches have absolute tolerances, which this factor puts near the limit of float64.
_MAGNIFICATION = 1e6


def lbfgs_or_adam(parameters: Iterable[nn.Parameter], shots: int | None, lr: float) -> Optimizer:
    """L-BFGS for exact energies. Shot noise defeats its line search, so with `shots` this is Adam."""
    return torch.optim.Adam(parameters, lr) if shots else LBFGS(parameters)


def hardware_efficient(ansatz: Ansatz, wires: int, layers: int) -> TrialState:
    """Layers of `ansatz` and a last RY on each wire, from random angles. It keeps no symmetry."""
    size = ansatz.weight_count(range(wires))

    def circuit(angles: Tensor) -> None:
        for layer in range(layers):
            ansatz.apply_layer(angles[layer * size : (layer + 1) * size], range(wires), layer)
        qml.AngleEmbedding(angles[layers * size :], range(wires), rotation="Y")

    angles = _INITIAL_SPREAD * torch.randn(layers * size + wires, dtype=torch.float64)
    return TrialState(circuit, angles, f"{layers}-layer {type(ansatz).__name__}")


class VariationalState(nn.Module):
    """One system's trial state, whose angles are its parameters."""

    def __init__(
        self, system: System, trial: TrialState, hamiltonian: Operator, backend: backends.Backend
    ) -> None:
        super().__init__()
        self.system, self.trial, self.hamiltonian, self.backend = system, trial, hamiltonian, backend
        terms = hamiltonian.pauli_rep
        self._centre = complex(terms.get(qml.pauli.PauliWord({}), 0)).real
        self._radius = sum(abs(weight) for word, weight in terms.items() if word) or 1.0
        prepare = trial.circuit

        def energy(inputs: Tensor, angles: Tensor) -> Any:
            prepare(angles)
            return qml.expval(hamiltonian)

        self.layer = QuantumLayer(
            energy, {"angles": trial.angles.shape}, {"angles": trial.angles.clone()}, backend
        )

    @property
    def angles(self) -> Tensor:
        """(A,), in float64."""
        return self.layer.qnode_weights["angles"]

    def forward(self, repeats: int = 1) -> Tensor:
        """The energy (repeats,) on the backend, each from its own shots."""
        return self.layer(self.angles.new_zeros(repeats, 1))

    def loss(self, energy: Tensor) -> Tensor:
        """The energy mapped into [1, 3], so that one learning rate suits any unit and any coupling."""
        return 2 + (energy - self._centre) / self._radius

    @torch.no_grad()
    def measure(
        self, observables: Sequence[Operator], angles: Tensor, backend: backends.Backend | None = None
    ) -> Tensor:
        """The means (rows, observables) at each row of `angles` (rows, A), by default on its own backend."""
        return means_layer(self.trial.circuit, observables, backend or self.backend)(angles)

    def is_ground_state(self) -> bool:
        """Whether most of the present state, simulated exactly, lies in the system's lowest level."""
        system, angles = self.system, self.angles.detach()
        ground = system.exact_energies()[0]
        if system.wires <= _DENSE_WIRES:
            wires = range(system.wires)
            energies, states = np.linalg.eigh(self.hamiltonian.pauli_rep.to_mat(wires))
            circuit = qml.tape.make_qscript(self.trial.circuit)(angles.cpu())
            device = qml.device("default.qubit", wires=wires)
            (state,) = qml.execute([circuit.copy(measurements=[qml.state()])], device)
            overlaps = np.asarray(state).conj() @ states[:, in_level(energies, ground)]
            return bool(np.vdot(overlaps, overlaps).real > 0.5)
        # The overlap is out of reach, but the gap bounds it.
        error, count = abs(self.noiseless_energy(angles) - ground), 2
        if in_level(np.array(ground + error), ground):
            return True
        while np.isinf(bound := half_gap(levels := system.exact_energies(count))) and len(levels) == count:
            count *= 2
        return error < bound

    def noiseless_energy(self, angles: Tensor) -> float:
        """The energy at `angles` (A,) by exact simulation, whatever the backend."""
        return float(self.measure([self.hamiltonian], angles[None], backends.NativeBackend()))


class VQE(MinimisedModule):
    """Minimises a system's energy, and with it those of the system's `smaller_bases`.

    Args:
        system: A system that is set up.
        optimizer: Builds the optimiser from the parameters.
        ansatz: Replaces the system's own circuit. A system without one gets `Brickwork`, or
            `StronglyEntangling` if its Hamiltonian is complex.
        layers: Of such an ansatz. By default there is one for each wire.
        target_error: The error, in the system's unit, above which a run counts as stalled.
        repeats: With shots, how often the final state is measured afresh. The scatter gives the errors.
        backend: What runs the circuits.
        complete: Whether to take the system's `complete_trial_state`, if it has one. That is too long for a
            device, so by default it is taken only on a backend without shots or noise.
    """

    task = "qtorch.tasks.vqe.VQETask"

    @checked
    def __init__(
        self,
        system: System,
        optimizer: OptimizerFactory = LBFGS,
        ansatz: Ansatz | None = None,
        layers: Layers | None = None,
        target_error: Positive = 1e-6,
        repeats: Repeats = 20,
        backend: str | backends.Backend = "native",
        complete: bool | None = None,
    ) -> None:
        super().__init__(optimizer)
        self.register_load_state_dict_pre_hook(VQE._take_circuit)
        self.backend = backends.resolve(backend)
        self.shots = self.backend.capabilities.shots
        self.target_error, self.repeats = target_error, repeats_on(self.backend, repeats)
        self._is_exact = not (self.shots or self.backend.capabilities.noise)
        self.complete = self._is_exact if complete is None else complete
        self.state = _variational_state(system, self.backend, self.complete, ansatz, layers)
        self.smaller = nn.ModuleList(
            _variational_state(basis, self.backend, self.complete) for basis in system.smaller_bases()
        )
        self._own_trial = self.state.trial if ansatz is None else None
        self._quick_energy: Callable[[Tensor], Tensor] | None = None

    @property
    def states(self) -> list[VariationalState]:
        """Those of the smaller bases, and last the system's own."""
        return [*cast(Iterable[VariationalState], self.smaller), self.state]

    def forward(self) -> Tensor:
        """The system's energy on the backend, as a scalar in its unit."""
        return self.state()[0]

    def choose_circuit(self, complete: bool) -> None:
        """Start again from the system's complete or short circuit, unless another has replaced its own."""
        if complete != self.complete and self.state.trial is self._own_trial:
            self.complete, self.state = (
                complete,
                _variational_state(self.state.system, self.backend, complete),
            )
            self._own_trial = self.state.trial

    def fix_objective(self) -> None:
        """There is no data, so every step sees the same function already."""

    def on_train_start(self) -> None:
        super().on_train_start()
        # The natural gradient must see the QuantumLayer run, and it is not among these optimisers.
        if self.fixed_objective and self._is_exact and self.backend.capabilities.native:
            self._quick_energy = energy_in_basis(self.state.system, self.state.trial.circuit)

    def on_train_end(self) -> None:
        self._quick_energy = None

    def training_step(self, *_: Any) -> Tensor:
        with torch.set_grad_enabled(self.uses_gradients):
            return self._loss(self._training_energy()) * (_MAGNIFICATION if self.fixed_objective else 1)

    def validation_step(self, *_: Any) -> None:
        energy = self._training_energy()
        self.log_dict({"val/loss": self._loss(energy), "val/energy": energy}, batch_size=1)

    def test_step(self, *_: Any) -> None:
        self.log("test/energy", self(), batch_size=1)

    def train_dataloader(self) -> DataLoader:
        """One empty batch, so that an epoch is a step."""
        return DataLoader(TensorDataset(torch.zeros(1)))

    val_dataloader = test_dataloader = train_dataloader

    def _training_energy(self) -> Tensor:
        """A nucleus's circuit never leaves its few determinants, so training skips all other amplitudes."""
        return self() if self._quick_energy is None else self._quick_energy(self.state.angles)

    def _take_circuit(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        """Saved angles keep their circuit, also on a backend that would have chosen the other one."""
        saved = state.get(f"{prefix}state.layer.angles", self.state.angles)
        if saved.shape != self.state.angles.shape:
            self.choose_circuit(complete=not self.complete)

    def _loss(self, energy: Tensor) -> Tensor:
        """The states share no angle, so the sum is least where each energy is."""
        others = [state.loss(state()[0]) for state in self.states[:-1] if len(state.angles)]
        return sum(others, self.state.loss(energy))


def _variational_state(
    system: System,
    backend: backends.Backend,
    complete: bool,
    ansatz: Ansatz | None = None,
    layers: int | None = None,
) -> VariationalState:
    # The engine would refuse it too, but only after minutes spent on the Pauli words.
    if 2 * 2**system.wires * torch.float64.itemsize > memory_limit():
        raise CircuitTooLargeError(
            f"VQE keeps two states of {system.wires} qubits, which do not fit in memory. {_SMALLER}"
        )
    trial = None
    if ansatz is None:
        trial = (system.complete_trial_state() if complete else None) or system.trial_state()
    hamiltonian = system.hamiltonian()
    if 2**system.wires * (terms := len(hamiltonian.pauli_rep)) > MAX_WORK:
        raise LimitError(
            f"VQE on {system.wires} qubits with {terms:,} Pauli terms would take hours: amplitudes times "
            f"terms may be at most {MAX_WORK:g}. {_SMALLER}"
        )
    if trial is None:
        is_complex = any(list(word.values()).count("Y") % 2 for word in hamiltonian.pauli_rep)
        ansatz = ansatz or (StronglyEntangling() if is_complex else Brickwork())
        trial = hardware_efficient(ansatz, system.wires, layers or system.wires)
    elif layers is not None:
        raise ValueError(f"The system's {trial.name} circuit has no layers. Add ansatz=brickwork for those.")
    return VariationalState(system, trial, hamiltonian, backend)
