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
