"""What one new circuit costs an ansatz search: python benchmarks/ansatz_search.py"""

import time
from collections.abc import Callable, Sequence

import numpy as np

from qtorch.circuit.program import Gate
from qtorch.models.rl.angles import ProgramLandscape
from qtorch.models.rl.environment import Environment
from qtorch.models.rl.gates import Actions
from qtorch.physics.lih import LiH

EPISODES, MAX_GATES = 25, 40


def mean_microseconds(function: Callable, arguments: Sequence[tuple]) -> tuple[float, list]:
    start = time.perf_counter()
    results = [function(*each) for each in arguments]
    return 1e6 * (time.perf_counter() - start) / len(arguments), results


def random_circuits(environment: Environment) -> list[Actions]:
    """Every step of some random episodes."""
    generator, circuits = np.random.default_rng(0), []
    for _ in range(EPISODES):
        actions: Actions = ()
        for _ in range(MAX_GATES):
            actions += (int(generator.choice(np.flatnonzero(environment.useful(actions)))),)
            circuits.append(actions)
    return circuits


def measure(qubits: int) -> dict[str, float]:
    system = LiH(qubits=qubits)
    system.setup()
    environment = Environment(system.hamiltonian().pauli_rep.to_mat(range(qubits)), 1.6e-6, 30)
    gate_set, circuits = environment.gate_set, random_circuits(environment)
    rows = [np.ones((count + 1, count)) for count in map(gate_set.angle_count, circuits)]

    def first_run(gates: tuple[Gate, ...], angles: np.ndarray) -> ProgramLandscape:
        landscape = ProgramLandscape(gates, angles.shape[1], environment.hamiltonian)
        landscape.gradients(angles)
        return landscape

    each = [(actions,) for actions in circuits]
    times = {}
    times["build the gates"], programs = mean_microseconds(gate_set.program_gates, each)
    work = list(zip(programs, rows, strict=True))
    landscapes = [first_run(*arguments) for arguments in work]  # This also loads the kernels.
    times["gradients for a Hessian"], _ = mean_microseconds(
        ProgramLandscape.gradients, list(zip(landscapes, rows, strict=True))
    )
    del landscapes
    planned, _ = mean_microseconds(lambda *arguments: first_run(*arguments) and None, work)
    times["set-up"] = planned - times["gradients for a Hessian"]
    times["whole step"], _ = mean_microseconds(environment.circuit, each)
    return times


if __name__ == "__main__":
    for qubits in (4, 6):
        for name, microseconds in measure(qubits).items():
            print(f"{qubits} qubits, {name}: {microseconds:,.0f} µs")
