import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from tests.reference import assert_matches, random_rows, reference


def hermitian(wires, seed=0):
    matrix = np.random.default_rng(seed).normal(size=(2**wires, 2**wires, 2)) @ [1, 1j]
    return matrix + matrix.conj().T


def long_sum(wires, terms, seed=0):
    rng = np.random.default_rng(seed)
    words = ["I" * wires, *("".join(rng.choice(list("IXYZ"), wires)) for _ in range(terms - 1))]
    return qml.dot(rng.normal(size=terms) / terms**0.5, list(map(qml.pauli.string_to_pauli_word, words)))


SMALL, WIDE, LONG = hermitian(2), hermitian(5), long_sum(4, 24)
MEASUREMENTS = {
    "word": lambda x, w: qml.expval(qml.X(0) @ qml.Y(3) @ qml.Z(4)),
    "identity": lambda x, w: [qml.expval(qml.Identity(0)), qml.expval(2 * qml.I(1) + qml.Y(1))],
    "Hadamard": lambda x, w: qml.expval(qml.Hadamard(2) @ qml.Z(0)),
    "Hamiltonian": lambda x, w: qml.expval(qml.Hamiltonian([0.2, -1.0], [qml.X(0) @ qml.X(1), qml.Z(2)])),
    "trainable Hamiltonian": lambda x, w: qml.expval(
        qml.Hamiltonian(w[0, 0], [qml.X(0), qml.Z(2), qml.Y(1)])
    ),
    "weighted by inputs": lambda x, w: qml.expval(x[0] * qml.Z(1) + 0.5 * qml.X(2)),
    "Hermitian": lambda x, w: qml.expval(qml.Hermitian(SMALL, [3, 1]) @ qml.X(0)),
    "wide Hermitian": lambda x, w: [qml.expval(qml.Hermitian(WIDE, [3, 1, 0, 4, 2])), qml.expval(qml.Z(0))],
    "trainable Hermitian": lambda x, w: qml.expval(qml.Hermitian(w[0, :2, :2] + w[0, :2, :2].T, 1)),
    "Projector": lambda x, w: [
        qml.expval(qml.Projector([1, 0], [2, 0])),
        qml.expval(qml.Projector([0] * 5, range(5))),
    ],
    "variance of a wide projector": lambda x, w: qml.var(qml.Projector([0, 1, 1, 0, 0], [4, 2, 1, 0, 3])),
    "variance": lambda x, w: [qml.var(qml.Z(0)), qml.var(qml.X(1) + 2 * qml.Z(1) @ qml.Y(2))],
    "variance of a long sum": lambda x, w: [qml.expval(qml.Y(4)), qml.var(LONG)],
    "Hermitian variance": lambda x, w: [
        qml.var(qml.Hermitian(SMALL, [0, 1])),
        qml.var(qml.Hermitian(WIDE, range(5))),
    ],
    "probs": lambda x, w: [qml.probs([3, 0]), qml.probs(), qml.expval(qml.Z(1))],
    "probs in another basis": lambda x, w: qml.probs(op=qml.X(0) @ qml.Y(2)),
    "state": lambda x, w: qml.state(),
    "density matrix": lambda x, w: qml.density_matrix([2, 0]),
    "entropies": lambda x, w: [qml.purity([0, 1]), qml.vn_entropy([1]), qml.mutual_info([0], [2])],
}


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurement(name):
    measure = MEASUREMENTS[name]

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(5))
        qml.StronglyEntanglingLayers(w, range(5))
        return measure(inputs, w)

    assert_matches(circuit, {"w": (2, 5, 3)}, random_rows(2, 5), on_device=True)


def long_variance(inputs, w):
    qml.AngleEmbedding(inputs, range(4))
    qml.StronglyEntanglingLayers(w, range(4))
    return qml.var(LONG)


def test_the_variance_of_a_long_sum_is_not_squared_out():
    many = long_sum(13, 320)

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(13))
        qml.BasicEntanglerLayers(w, range(13))
        return qml.state() if wants_state else qml.var(many)

    wants_state, row = False, random_rows(1, 13)
    layer = QuantumLayer(circuit, {"w": (1, 13)}).double()
    found = layer(row).item()
    assert not layer._cache.latest.circuit.trace.program.terms
    wants_state = True
    state = reference(circuit, row, {"w": layer.w.detach()})[0].numpy()
    image = many.pauli_rep.dot(state, wire_order=range(13))[0]
    assert found == pytest.approx(np.vdot(image, image).real - np.vdot(state, image).real ** 2)


def test_the_variance_of_a_long_sum_in_every_mode():
    layer, rows = QuantumLayer(long_variance, {"w": (1, 4, 3)}).double(), random_rows(2, 4)
    squared = NativeBackend(noise={"one_wire": 1e-14})  # Noise takes the words of the square.
    twin = QuantumLayer(long_variance, {"w": (1, 4, 3)}, {"w": layer.w.detach()}, squared)
    expected = torch.autograd.functional.hessian(twin, rows[0])
    torch.testing.assert_close(torch.autograd.functional.hessian(layer, rows[0], vectorize=True), expected)
    torch.testing.assert_close(torch.func.jacfwd(torch.func.jacfwd(layer))(rows[0]), expected)
    torch.testing.assert_close(torch.vmap(torch.func.hessian(layer))(rows)[0], expected)
    torch.testing.assert_close(torch.export.export(layer, (rows,)).module()(rows), twin(rows))
