"""Circuit families of any width, written the way PennyLane's users write them."""

from collections.abc import Callable
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pennylane as qml


class Circuit(NamedTuple):
    """A quantum function of ``inputs`` and ``w``."""

    function: Callable
    weight_shape: tuple[int, ...]
    features: int


def every_z(n: int) -> list:
    return [qml.expval(qml.Z(wire)) for wire in range(n)]


def basic_entangler(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n))
        qml.BasicEntanglerLayers(w, range(n))
        return every_z(n)

    return Circuit(circuit, (3, n), n)


def two_design(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        qml.SimplifiedTwoDesign(w[0, :, 0], w[1:, 1:], range(n))
        return qml.probs([0, n - 1])

    return Circuit(circuit, (4, n, 2), n)


def iqp(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.IQPEmbedding(inputs, range(n), pattern=list(combinations(range(n), 2))[: 4 * n])
        qml.StronglyEntanglingLayers(w, range(n))
        return qml.expval(qml.Z(0) @ qml.Z(n - 1))

    return Circuit(circuit, (2, n, 3), n)


def qaoa(n: int) -> Circuit:
    edges = sorted({tuple(sorted((i, (i + step) % n))) for i in range(n) for step in (1, 3) if step % n})

    def circuit(inputs, w):
        for wire in range(n):
            qml.Hadamard(wire)
        for gamma, beta in w:
            for index, edge in enumerate(edges):
                qml.IsingZZ(gamma * inputs[..., index], edge)
            for wire in range(n):
                qml.RX(2 * beta, wire)
        return qml.expval(qml.dot([0.5] * len(edges), [qml.Z(a) @ qml.Z(b) for a, b in edges]))

    return Circuit(circuit, (2, 2), len(edges))


def controlled_ring(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        for layer in w:
            for wire in range(n):
                qml.RX(layer[wire, 0], wire)
                qml.RZ(layer[wire, 1], wire)
            for wire in reversed(range(n)):
                qml.CRX(layer[wire, 2], [wire, (wire + 1) % n])
        return every_z(n)

    return Circuit(circuit, (2, n, 3), n)


def scaled_reuploading(n: int) -> Circuit:
    def circuit(inputs, w):
        for layer in w:
            for wire in range(n):
                qml.RX(qml.math.arctan(inputs[..., wire]) * layer[wire, 0], wire)
                qml.RY(layer[wire, 1], wire)
                qml.RZ(layer[wire, 2], wire)
            for pair in pairwise(range(n)):
                qml.CZ(pair)
        return qml.expval(qml.prod(*(qml.Z(wire) for wire in range(n))))

    return Circuit(circuit, (3, n, 3), n)


def qcnn(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        active = list(range(n))
        for level in w:
            for a, b in pairwise(active):
                qml.U3(*level[:3], a)
                qml.IsingXX(level[3], [a, b])
                qml.IsingYY(level[4], [a, b])
                qml.U3(*level[5:8], b)
            for kept, dropped in zip(active[::2], active[1::2], strict=False):
                qml.CRZ(level[8], [dropped, kept])
            active = active[::2]
        return qml.probs(0)

    return Circuit(circuit, ((n - 1).bit_length(), 9), n)


def heisenberg(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        for layer in w:
            for a in [*range(0, n - 1, 2), *range(1, n - 1, 2)]:
                qml.IsingXY(layer[a, 0], [a, a + 1])
                qml.IsingZZ(layer[a, 1], [a, a + 1])
        terms = [pauli(a) @ pauli(a + 1) for a in range(n - 1) for pauli in (qml.X, qml.Y, qml.Z)]
        return qml.expval(qml.Hamiltonian([1.0] * len(terms), terms))

    return Circuit(circuit, (3, n - 1, 2), n)


def excitations(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        for a in range(n - 3):
            qml.DoubleExcitation(w[0, a], range(a, a + 4))
        for a in range(n):
            qml.SingleExcitation(w[1, a], [a, (a + n // 2) % n])
        return every_z(n)

    return Circuit(circuit, (2, n), n)


def fourier(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        for a in range(n):
            qml.Hadamard(a)
            for b in range(a + 1, min(a + 6, n)):
                qml.ControlledPhaseShift(np.pi / 2 ** (b - a), [b, a])
        qml.BasicEntanglerLayers(w, range(n), rotation=qml.RY)
        return qml.expval(qml.X(0) @ qml.Z(n - 1))

    return Circuit(circuit, (2, n), n)


def amplitude_classifier(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, range(n), normalize=True)
        qml.StronglyEntanglingLayers(w, range(n), imprimitive=qml.CZ)
        return qml.probs(range(min(n, 4)))

    return Circuit(circuit, (3, n, 3), 2**n)


def matrix_product_state(n: int) -> Circuit:
    def block(weights, wires):
        qml.Rot(*weights[:3], wires[0])
        qml.Rot(*weights[3:], wires[1])
        qml.CNOT(wires)

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        qml.MPS(range(n), 2, block, 6, w)
        return qml.expval(qml.Z(n - 1))

    return Circuit(circuit, (n - 1, 6), n)


def tree(n: int) -> Circuit:
    """``n`` must be a power of two."""

    def block(weights, wires):
        qml.RY(weights[0], wires[0])
        qml.RY(weights[1], wires[1])
        qml.CNOT(wires)

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        qml.TTN(range(n), 2, block, 2, w)
        return qml.expval(qml.Z(n - 1))

    return Circuit(circuit, (n - 1, 2), n)


def zz_feature_map(n: int) -> Circuit:
    def circuit(inputs, w):
        for layer in w:
            for wire in range(n):
                qml.Hadamard(wire)
                qml.PhaseShift(2 * inputs[..., wire], wire)
            for a, b in combinations(range(n), 2):
                qml.MultiRZ((np.pi - inputs[..., a]) * (np.pi - inputs[..., b]), [a, b])
            qml.AngleEmbedding(layer, range(n), rotation="Y")
        return qml.expval(qml.Z(0) @ qml.X(n - 1))

    return Circuit(circuit, (2, n), n)


def brickwork(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n))
        for depth, layer in enumerate(w):
            qml.AngleEmbedding(layer, range(n), rotation="Y")
            for a in range(depth % 2, n - 1, 2):
                qml.CZ([a, a + 1])
        terms = [qml.X(a) @ qml.X(a + 1) for a in range(n - 1)] + [qml.Z(wire) for wire in range(n)]
        return qml.expval(qml.Hamiltonian([1 / n] * len(terms), terms))

    return Circuit(circuit, (5, n), n)


def with_arithmetic(n: int, angle: Callable, numbers: int) -> Circuit:
    """Each rotation computes its ``angle(inputs, weights, wire)`` from three features and its own weights."""

    def circuit(inputs, w):
        for layer in w:
            for wire in range(n):
                qml.RY(angle(inputs, layer[wire], wire), wire)
            for pair in pairwise(range(n)):
                qml.CNOT(pair)
        return qml.expval(qml.Z(n - 1))

    return Circuit(circuit, (3, n, numbers), 3)


def dot_products(n: int) -> Circuit:
    return with_arithmetic(n, lambda x, w, _: x @ w[:3] + w[3], 4)


def chebyshev(n: int) -> Circuit:
    return with_arithmetic(n, lambda x, w, wire: w[0] * qml.math.arccos(x[..., wire % 3]) + w[1], 2)


def radial_bases(n: int) -> Circuit:
    return with_arithmetic(n, lambda x, w, _: w[3] * qml.math.exp(-((x - w[:3]) ** 2).sum(-1)), 4)


def small_networks(n: int) -> Circuit:
    return with_arithmetic(n, lambda x, w, _: qml.math.sin(x @ w[:6].reshape(3, 2)) @ w[6:], 8)


FAMILIES = [
    basic_entangler,
    two_design,
    iqp,
    qaoa,
    controlled_ring,
    scaled_reuploading,
    qcnn,
    heisenberg,
    excitations,
    fourier,
    amplitude_classifier,
    matrix_product_state,
]
