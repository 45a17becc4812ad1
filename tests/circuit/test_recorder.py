"""Arithmetic on inputs and weights inside the quantum function."""

import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from tests.reference import assert_matches, random_rows

SCALES = np.array([0.5, -2.0, 3.0])
MIXING = torch.tensor([[0.1, 0.2, 0.3], [1.0, -1.0, 0.5], [0.0, 2.0, 1.0]], dtype=torch.float64)


def filled_in_place(x, w):
    angles = torch.zeros(3, dtype=x.dtype)
    angles[0] = x[0] * w[0]
    view = angles[1:]
    angles[2] = 0.3
    view += torch.sin(x[1:])
    return angles


ANGLES = {
    "linear": lambda x, w: (1 - 2 * x) / 3 - 0.2,
    "negated": lambda x, w: -(torch.tensor(SCALES) - w),
    "NumPy constants": lambda x, w: x * torch.as_tensor(SCALES) + np.pi,
    "scaled inputs": lambda x, w: torch.arctan(x) * w + w.flip(0),
    "one by one": lambda x, w: [
        torch.cos(x[i]) * w[i] + (np.pi - x[i]) * (np.pi - x[i - 1]) for i in range(3)
    ],
    "reciprocal": lambda x, w: 1 / (2 + x**2) + w / (1 + x.abs()),
    "stacked": lambda x, w: torch.cat([torch.stack([x[2], w[0]]), torch.ones(1, dtype=x.dtype)]).roll(1),
    "indexed": lambda x, w: x[[2, 0, 0]] + w[torch.tensor([1, 1, 2])],
    "matrix product": lambda x, w: torch.tanh(MIXING @ x + torch.outer(w, x).sum(1)),
    "normalised": lambda x, w: x / x.norm() + torch.softmax(w * x, -1),
    "where": lambda x, w: torch.where(x > 0, x * w, 2 * x).clamp(-1, 1),
    "sorted": lambda x, w: x.sort().values + w[x.argmax()[None]],
    "detached": lambda x, w: x.detach() * w + w.data * x,
    "rounded": lambda x, w: (3 * x).long() * w,
    "in place": filled_in_place,
    "qml.math": lambda x, w: qml.math.sin(x) + qml.math.dot(x, w),
}


@pytest.mark.parametrize("name", ANGLES)
def test_arithmetic(name):
    compute = ANGLES[name]

    def circuit(inputs, w):
        for wire, angle in enumerate(compute(inputs, w)):
            qml.RY(angle, wire)
            qml.CRX(w[wire], [wire, (wire + 1) % 3])
        return qml.probs(range(3))

    assert_matches(circuit, {"w": 3}, random_rows(3, 3))


def test_arithmetic_for_each_gate_joins_into_a_few_operations():
    def circuit(inputs, w):
        for layer in range(10):
            for wire in range(4):
                qml.RY(torch.arctan(inputs[wire]) * w[layer, wire], wire)
                qml.CNOT([wire, (wire + 1) % 4])
        return qml.expval(qml.Z(0))

    assert "2 torch operation(s)" in QuantumLayer(circuit, {"w": (10, 4)}).explain(torch.ones(4))


FOR_EACH_GATE = {
    "dot": (1, lambda x, w, wire: torch.dot(x, w[:3])),
    "dot of slices": (2, lambda x, w, wire: w[:2] @ x[wire : wire + 2] + w[5]),
    "dot of weights": (1, lambda x, w, wire: w[:3] @ w[3:]),
    "dot with constants": (1, lambda x, w, wire: MIXING[wire] @ x),
    "matrix products": (3, lambda x, w, wire: (w.view(2, 3) @ (x[:, None] @ w[None, :2]) @ x[1:])[wire]),
    "batched product": (
        1,
        lambda x, w, wire: torch.bmm(w.view(2, 1, 3), x.expand(2, 3)[..., None])[wire, 0, 0],
    ),
    "sums": (
        3,
        lambda x, w, wire: (w.view(2, 3) * x).sum(0, keepdim=True)[:, wire : wire + 2].mean(-1)[0] * 2,
    ),
    "whole sum": (2, lambda x, w, wire: (w.view(2, 3) * x).sum()),
    "linear layer": (
        2,
        lambda x, w, wire: torch.nn.functional.linear(x[None], w[None, :3], w[5:]).sin()[0, 0],
    ),
    "distance": (2, lambda x, w, wire: torch.linalg.norm(x - w[:3])),
    "two results": (2, lambda x, w, wire: (w.view(2, 3) * x).max(1).values[wire]),
    "keywords": (1, lambda x, w, wire: torch.var(w, correction=0)),
    "complex": (6, lambda x, w, wire: torch.dot(torch.exp(1j * x), w[:3] + 0j).abs()),
    "unmappable argument": (3, lambda x, w, wire: torch.bucketize(x[wire], w.sort().values) * w[0]),
}


@pytest.mark.parametrize("name", FOR_EACH_GATE)
def test_any_operation_for_each_gate_joins(name):
    steps, angle = FOR_EACH_GATE[name]

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(3))
        for layer in w:
            for wire in range(2):
                qml.RY(angle(inputs, layer[wire], wire), wire)
                qml.CNOT([wire, wire + 1])
        return qml.probs(range(3))

    layer = assert_matches(circuit, {"w": (3, 2, 6)}, random_rows(2, 3))
    assert len(layer._cache.latest.circuit.trace.prologue.steps) <= steps
