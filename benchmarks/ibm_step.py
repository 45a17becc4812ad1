"""Time one training step on FakeManilaV2, through qtorch and through the PennyLane plugin.

usage: python benchmarks/ibm_step.py PLUGIN_VENV

The plugin pins an older Qiskit, so it needs a virtual environment of its own with pennylane-qiskit. The step
has 4 qubits, 8 rows, 12 weights and 1,024 shots: 200 circuits. Imports are not timed. Cosines compare each
route's gradient with the exact one.
"""

import argparse
import json
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
import pennylane as qml
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

SHOTS = 1024
INPUTS = np.random.default_rng(0).uniform(0, np.pi, (8, 4))
WEIGHTS = np.random.default_rng(1).uniform(0, 2 * np.pi, (1, 4, 3))


def circuit(inputs: np.ndarray, weights: np.ndarray) -> list:
    qml.AngleEmbedding(inputs, range(4))
    qml.StronglyEntanglingLayers(weights, range(4))
    return [qml.expval(qml.Z(wire)) for wire in range(4)]


def pennylane_step(qnode: qml.QNode) -> tuple[float, list[float]]:
    """Seconds, and the gradient of the mean squared output. Rows go one by one, as the plugin demands."""

    def loss(weights: np.ndarray) -> float:
        rows = [qml.math.stack(qnode(row, weights)) for row in INPUTS]
        return qml.math.mean(qml.math.stack(rows) ** 2)

    start = time.perf_counter()
    gradient = qml.grad(loss)(qml.numpy.array(WEIGHTS, requires_grad=True))
    return time.perf_counter() - start, gradient.ravel().tolist()


def plugin_step() -> None:
    warnings.simplefilter("ignore")
    device = qml.device("qiskit.remote", wires=5, backend=FakeManilaV2())
    qnode = qml.QNode(circuit, device, diff_method="parameter-shift", shots=SHOTS)
    print(json.dumps([*pennylane_step(qnode)]))


def compare(venv: Path) -> None:
    import torch
    from timing import step_of

    from qtorch import QuantumLayer
    from qtorch.backends import IBMBackend

    backend = IBMBackend(name="fake_manila", fake=True, shots=SHOTS, seed=0)
    layer = QuantumLayer(circuit, {"weights": WEIGHTS.shape}, backend=backend).double()
    layer.weights.data = torch.tensor(WEIGHTS)
    step, times = step_of(layer, torch.tensor(INPUTS), train=True), []
    for _ in range(6):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    reply = subprocess.check_output([venv / "bin" / "python", __file__, "--plugin"], text=True)
    plugin_seconds, plugin_gradient = json.loads(reply.splitlines()[-1])
    exact = np.array(pennylane_step(qml.QNode(circuit, qml.device("default.qubit")))[1])

    def cosine(gradient: np.ndarray) -> float:
        return gradient @ exact / np.linalg.norm(gradient) / np.linalg.norm(exact)

    print(f"plugin: {plugin_seconds:.1f} s, cosine {cosine(np.array(plugin_gradient)):.3f}")
    for name, seconds in (("first step", times[0]), ("later steps", np.median(times[1:]))):
        print(f"qtorch, {name}: {seconds:.2f} s, {plugin_seconds / seconds:.0f} times faster")
    ours = layer.weights.grad.numpy().ravel()
    print(f"qtorch: {backend.spent // len(times) // SHOTS} circuits a step, cosine {cosine(ours):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    route = parser.add_mutually_exclusive_group(required=True)
    route.add_argument("venv", type=Path, nargs="?", help="a virtual environment with pennylane-qiskit")
    route.add_argument("--plugin", action="store_true", help="time only the plugin, in this environment")
    arguments = parser.parse_args()
    plugin_step() if arguments.plugin else compare(arguments.venv)
