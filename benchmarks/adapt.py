"""Time ADAPT-VQE in the basis of determinants, beside the same algorithm on lightning.qubit.

Both sides run the same growth rule and the same BFGS code, and only the simulator differs. Building the
operators is not timed. The peer gets its native excitation gates, a sparse Hamiltonian, adjoint gradients,
tapes that bypass the QNode's overhead, and the whole pool's gradients from one sparse product with its state.

usage: python benchmarks/adapt.py [FOLDER with usdb.snt and ckpot.snt]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pennylane as qml
from scipy import sparse
from timing import seconds

from qtorch.models.adapt import bfgs
from qtorch.models.adapt.growth import Growth
from qtorch.models.adapt.simulator import Simulator, Survey
from qtorch.physics.shell import ShellModel
from qtorch.physics.shell.basis import occupied
from qtorch.physics.shell.excitations import layer

CASES = (("18O", "usdb.snt", 1e-6), ("8Be", "ckpot.snt", 1e-7))
PRECISION = 0.01


class Operators:
    """What the peer builds once."""

    def __init__(self, system: ShellModel) -> None:
        wires = range(system.wires)
        self.device = qml.device("lightning.qubit", wires=wires)
        self.config = qml.devices.ExecutionConfig(gradient_method="adjoint")
        # The circuits never leave the nucleus's sector, so every other entry is dropped.
        sector = np.zeros(2**system.wires)
        sector[[int(f"{each:0{system.wires}b}"[::-1], 2) for each in system.space.basis]] = 1
        projector = sparse.diags(sector, format="csr")
        self.matrix = projector @ system.hamiltonian().sparse_matrix(wire_order=wires) @ projector
        self.energy = qml.expval(qml.SparseHamiltonian(self.matrix, wires))
        lower = [qml.jordan_wigner(qml.FermiA(wire)).sparse_matrix(wire_order=wires).real for wire in wires]
        terms = [
            lower[p].T @ lower[q].T @ lower[s] @ lower[r] @ projector for p, q, r, s in system.space.pool
        ]
        generators = [(term - term.T).tocoo() for term in terms]
        # Row k of this matrix, times the products image[i] state[j], is ⟨image|G_k|state⟩.
        self.bras, self.kets = (np.concatenate([each.coords[axis] for each in generators]) for axis in (0, 1))
        owners = np.repeat(np.arange(len(terms)), [each.nnz for each in generators])
        signs = np.concatenate([each.data for each in generators])
        self.pool = sparse.csr_array((signs, (owners, np.arange(len(signs)))), (len(terms), len(signs)))


class LightningSimulator:
    """`Simulator`, on the state vector of all the qubits."""

    def __init__(self, operators: Operators, determinant: int) -> None:
        self.operators = operators
        self.gates = [qml.X(wire) for wire in occupied(determinant)]
        self.rotations, self.factors = [], []

    def append(self, excitation):
        for gate in qml.tape.make_qscript(layer)(excitation, 1.0).operations:
            if gate.num_params:
                self.rotations.append(len(self.gates))
                self.factors.append(gate.data[0])
            self.gates.append(gate)

    def tape(self, angles, measurement):
        gates = list(self.gates)
        for place, angle in zip(self.rotations, angles * self.factors, strict=True):
            gates[place] = qml.ops.functions.bind_new_parameters(gates[place], [angle])
        return qml.tape.QuantumScript(gates, [measurement], trainable_params=range(len(angles)))

    def objective(self, angles):
        tape = self.tape(angles, self.operators.energy)
        (value,), (gradient,) = self.operators.device.execute_and_compute_derivatives(
            [tape], self.operators.config
        )
        return float(value), np.ravel(gradient) * self.factors

    def minimise(self, *arguments):
        return bfgs.minimise.py_func(LightningSimulator.objective, self, *arguments)

    def survey(self, angles):
        operators = self.operators
        state = operators.device.execute(self.tape(angles, qml.state()))
        state, image = state.real, (operators.matrix @ state).real
        energy = float(state @ image)
        gradients = 2 * (operators.pool @ (image[operators.bras] * state[operators.kets]))
        return Survey(energy, energy, float(np.linalg.norm(image - energy * state)), gradients)


def adapt(simulator, pool: np.ndarray, ceiling: float) -> Growth:
    growth = Growth(simulator(), pool, PRECISION)
    while growth.survey.energy > ceiling:
        growth.add_layer()
    return growth


if __name__ == "__main__":
    for nucleus, file, target in CASES:
        system = ShellModel(nucleus, Path(sys.argv[1], file) if sys.argv[1:] else None)
        system.setup()
        exact = system.exact_energies()[0]
        start = system.lowest_determinant()
        simulators = {
            "qtorch": partial(Simulator, system, start),
            "lightning.qubit": partial(LightningSimulator, Operators(system), start),
        }
        times = []
        for name, simulator in simulators.items():
            run = partial(adapt, simulator, system.space.pool, exact + target * abs(exact))
            growth = run()
            times.append(seconds(run, budget=1.0))
            layers, error = len(growth.angles), abs(growth.survey.energy / exact - 1)
            print(f"{nucleus} on {name}: {times[-1] * 1e3:.2f} ms, {layers} layers, error {error:.0e}")
        print(f"{nucleus}: {times[1] / times[0]:.0f} times faster", flush=True)
