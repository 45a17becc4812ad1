"""Whole PennyLane programs, in the styles that its users write. Each takes a device's name and gives a step.

A step returns numbers, so that devices can be checked against each other.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import pennylane as qml
import torch
from pennylane import numpy as pnp

Step = Callable[[], object]


def uniform(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape)


def torch_training(
    name: str, circuit: Callable, wires: int, inputs: tuple, weights: tuple, input_gradient: bool = False
) -> Step:
    """The gradient of the mean output in single precision, with Lightning's quickest settings."""
    is_lightning = name == "lightning.qubit"
    device = qml.device(name, wires=wires, **({"c_dtype": np.complex64} if is_lightning else {}))
    node = qml.QNode(circuit, device, interface="torch", device_vjp=is_lightning)
    x = torch.tensor(uniform(*inputs), dtype=torch.float32, requires_grad=input_gradient)
    w = torch.tensor(uniform(*weights), dtype=torch.float32, requires_grad=True)

    def step() -> torch.Tensor:
        output = node(x, w)
        loss = (torch.stack(output) if isinstance(output, list) else output).mean()
        return torch.autograd.grad(loss, [w, x] if input_gradient else [w])[0]

    return step


def amplitudes_4(name: str) -> Step:
    def circuit(x, w):
        qml.AmplitudeEmbedding(x, range(4), normalize=True)
        qml.StronglyEntanglingLayers(w, range(4))
        return qml.expval(qml.Z(0))

    return torch_training(name, circuit, 4, (256, 16), (4, 4, 3))


def tree_6(name: str) -> Step:
    def circuit(x, w):
        qml.AngleEmbedding(x, range(6), rotation="Y")
        for index, pair in enumerate([(0, 1), (3, 2), (4, 5), (1, 2), (5, 2)]):
            for offset, wire in enumerate(pair):
                qml.RY(w[2 * index + offset], wire)
            qml.CNOT(pair)
        qml.RY(w[10], 2)
        return qml.expval(qml.Z(2))

    return torch_training(name, circuit, 6, (8192, 6), (11,), input_gradient=True)


def images_10(name: str) -> Step:
    def circuit(x, w):
        qml.AmplitudeEmbedding(x, range(10), normalize=True)
        for layer in range(13):
            for wire in range(10):
                qml.RY(w[layer, wire], wire)
            for wire in range(layer % 2, 10, 2) if layer < 12 else ():
                qml.CZ([wire, (wire + 1) % 10])
        return qml.expval(qml.Z(0))

    return torch_training(name, circuit, 10, (128, 1024), (13, 10))


def angles_16(name: str) -> Step:
    def circuit(x, w):
        qml.AngleEmbedding(x, range(16))
        qml.StronglyEntanglingLayers(w, range(16))
        return qml.expval(qml.Z(0))

    return torch_training(name, circuit, 16, (16, 16), (4, 16, 3))


def reuploading_8(name: str) -> Step:
    def circuit(x, w):
        for layer in range(4):
            qml.AngleEmbedding(x, range(8), rotation="Y")
            for wire in range(8):
                qml.Rot(w[layer, wire, 0], w[layer, wire, 1], w[layer, wire, 2], wire)
            for wire in range(8):
                qml.CNOT([wire, (wire + 1) % 8])
        return [qml.expval(qml.Z(wire)) for wire in range(8)]

    return torch_training(name, circuit, 8, (256, 8), (4, 8, 3), input_gradient=True)


def ising_20(name: str) -> Step:
    def circuit(_, w):
        for layer in range(4):
            for wire in range(20):
                qml.RY(w[layer, wire], wire)
            for pair in pairwise(range(20)):
                qml.CNOT(pair)
        terms = [qml.Z(a) @ qml.Z(b) for a, b in pairwise(range(20))] + [qml.X(wire) for wire in range(20)]
        return qml.expval(qml.Hamiltonian([-1.0] * len(terms), terms))

    return torch_training(name, circuit, 20, (1,), (4, 20))


def qubit_rotation(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=1))
    def circuit(angles):
        qml.RX(angles[0], 0)
        qml.RY(angles[1], 0)
        return qml.expval(qml.Z(0))

    return partial(qml.GradientDescentOptimizer(0.4).step, circuit, pnp.array([0.3, 0.2]))


def bell_pair(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=2))
    def circuit():
        qml.Hadamard(0)
        qml.CNOT([0, 1])
        return qml.probs()

    return circuit


def molecule(name: str) -> Step:
    hamiltonian, wires = qml.qchem.molecular_hamiltonian(["H"] * 4, np.outer(range(4), [0, 0, 1.8]))
    singles, doubles = qml.qchem.excitations(4, wires)

    @qml.qnode(qml.device(name, wires=wires))
    def energy(angles):
        qml.AllSinglesDoubles(angles, range(wires), qml.qchem.hf_state(4, wires), singles, doubles)
        return qml.expval(hamiltonian)

    return partial(qml.grad(energy), pnp.array(uniform(len(singles) + len(doubles))))


def maximum_cut(name: str) -> Step:
    edges = list(combinations(range(12), 2))[::3]
    cost, mixer = (
        qml.dot([0.5] * len(edges), [qml.Z(a) @ qml.Z(b) for a, b in edges]),
        qml.qaoa.x_mixer(range(12)),
    )

    @qml.qnode(qml.device(name, wires=12))
    def circuit(angles):
        for wire in range(12):
            qml.Hadamard(wire)
        for gamma, beta in angles:
            qml.qaoa.cost_layer(gamma, cost)
            qml.qaoa.mixer_layer(beta, mixer)
        return qml.expval(cost)

    return partial(qml.grad(circuit), pnp.array(uniform(3, 2)))


def kernel_matrix(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=5))
    def overlap(first, second):
        qml.IQPEmbedding(first, range(5))
        qml.adjoint(qml.IQPEmbedding)(second, range(5))
        return qml.probs(range(5))

    return partial(qml.kernels.square_kernel_matrix, uniform(6, 5), lambda a, b: overlap(a, b)[0])


def classifier_row_by_row(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=4))
    def circuit(weights, bits):
        qml.BasisState(bits, range(4))
        for layer in weights:
            for wire in range(4):
                qml.Rot(*layer[wire], wires=wire)
            for wire in range(4):
                qml.CNOT([wire, (wire + 1) % 4])
        return qml.expval(qml.Z(0))

    rows = (uniform(5, 4) > 0).astype(int)
    return partial(
        qml.grad(lambda w: sum((circuit(w, row) - 1) ** 2 for row in rows)), pnp.array(uniform(2, 4, 3))
    )


def random_circuits(name: str, wires: int = 8) -> Step:
    """A new structure at every call, as in a study of barren plateaus or an architecture search."""
    rng = np.random.default_rng(0)

    @qml.qnode(qml.device(name, wires=wires))
    def circuit(angles):
        for layer in angles:
            for wire, axis in enumerate(rng.integers(3, size=wires)):
                (qml.RX, qml.RY, qml.RZ)[axis](layer[wire], wire)
            for pair in pairwise(rng.permutation(wires).tolist()):
                qml.CNOT(pair)
        return qml.expval(qml.Z(0) @ qml.Z(1))

    return partial(circuit, uniform(6, wires))


def natural_gradient(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=5))
    def circuit(weights):
        qml.BasicEntanglerLayers(weights, range(4), rotation=qml.RY)
        return qml.expval(qml.X(0) @ qml.Z(2))

    return partial(qml.QNGOptimizer(lam=0.01).step, circuit, pnp.array(uniform(3, 4)))


def shots_gradient(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=5, seed=0), shots=1000)
    def circuit(weights):
        qml.StronglyEntanglingLayers(weights, range(5))
        return qml.expval(qml.Z(0))

    return partial(qml.grad(circuit), pnp.array(uniform(2, 5, 3)))


def grover_samples(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=10, seed=0), shots=1000)
    def circuit():
        for wire in range(10):
            qml.Hadamard(wire)
        for _ in range(8):
            qml.FlipSign([1, 0] * 5, range(10))
            qml.GroverOperator(range(10))
        return qml.sample()

    return lambda: circuit().mean(0)


def trotter_evolution(name: str) -> Step:
    terms = [kind(a) @ kind(b) for a, b in pairwise(range(14)) for kind in (qml.X, qml.Y, qml.Z)]
    chain = qml.dot(uniform(len(terms)), terms)

    @qml.qnode(qml.device(name, wires=14))
    def circuit(time):
        qml.BasisState(np.arange(14) % 2, range(14))
        qml.TrotterProduct(chain, time, n=4, order=2)
        return [qml.expval(qml.Z(wire)) for wire in range(14)]

    return partial(circuit, 0.7)


def teleportation(name: str) -> Step:
    @qml.qnode(qml.device(name, wires=3))
    def circuit(angle):
        qml.RY(angle, 0)
        qml.Hadamard(1)
        qml.CNOT([1, 2])
        qml.CNOT([0, 1])
        qml.Hadamard(0)
        qml.cond(qml.measure(1), qml.X)(2)
        qml.cond(qml.measure(0), qml.Z)(2)
        return qml.expval(qml.Z(2))

    return partial(circuit, 0.4)


def noisy_circuit(name: str) -> Step:
    """PennyLane runs it on default.mixed, whichever of its devices is named."""

    @qml.qnode(qml.device(name if name == "qtorch.qubit" else "default.mixed", wires=5))
    def circuit(weights):
        for layer in weights:
            qml.BasicEntanglerLayers(layer[None], range(5))
            for wire in range(5):
                qml.DepolarizingChannel(0.01, wire)
        return qml.expval(qml.Z(4))

    return partial(qml.grad(circuit), pnp.array(uniform(3, 5)))


def with_jax(name: str, wires: int = 12, jit: bool = False) -> Step:
    import jax

    @qml.qnode(qml.device(name, wires=wires))
    def circuit(weights, x):
        qml.AngleEmbedding(x, range(wires))
        qml.StronglyEntanglingLayers(weights, range(wires))
        return qml.expval(qml.Z(0))

    gradient = jax.grad(lambda weights, x: circuit(weights, x).mean())
    gradient = jax.jit(gradient) if jit else gradient
    arguments = jax.numpy.array(uniform(3, wires, 3)), jax.numpy.array(uniform(8, wires))
    return lambda: jax.block_until_ready(gradient(*arguments))


BATCHED_TRAINING = {
    each.__name__: each for each in (amplitudes_4, tree_6, images_10, angles_16, reuploading_8, ising_20)
}
OTHER_PROGRAMS = {
    **{each.__name__: each for each in (bell_pair, qubit_rotation, teleportation, classifier_row_by_row)},
    **{each.__name__: each for each in (kernel_matrix, molecule, maximum_cut, trotter_evolution)},
    **{each.__name__: each for each in (natural_gradient, shots_gradient, grover_samples, noisy_circuit)},
    "random_circuits_8": random_circuits,
    "random_circuits_16": partial(random_circuits, wires=16),
    "jax": with_jax,
    "jax_jit": partial(with_jax, jit=True),
}
WITH_SHOTS = {"shots_gradient", "grover_samples"}
