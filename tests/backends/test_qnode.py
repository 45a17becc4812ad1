"""Circuits that PennyLane itself has to run."""

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from tests.reference import assert_matches, random_rows


def transformed(function, shapes):
    """A layer that cannot be compiled, whatever its function does."""
    return QuantumLayer(
        qml.transforms.cancel_inverses(qml.QNode(function, qml.device("default.qubit"))), shapes
    )


@pytest.mark.parametrize(
    ("angles", "how"),
    [
        (lambda x: [x[0], x[1]], "row by row"),
        (lambda x: [x[..., 0], x[..., 1]], "a batch"),
        (lambda x: [x[:, 0], x[:, 1]], "a batch"),
        (lambda x: x.flip(0).flip(-1).unbind(-1), "row by row"),
        (lambda x: x[:2].unbind(-1), "row by row"),
    ],
)
@pytest.mark.parametrize("batch", [(), (0,), (1,), (2,), (2, 3)])
def test_rows_stay_apart(angles, how, batch):
    def rotations(inputs):
        for wire, angle in enumerate(angles(inputs)):
            qml.RY(angle, wire)
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    layer, inputs = transformed(rotations, {}), torch.rand(*batch, 2)
    torch.testing.assert_close(layer(inputs), inputs.cos())
    assert how in layer.explain()


def test_a_branch_that_mixes_rows_only_for_some_weights():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(3))
        if w > 1:
            qml.RY(inputs[0], 2)
        return qml.expval(qml.Z(2))

    assert assert_matches(circuit, {"w": 1}, random_rows(3, 3), native=False).w > 1


def test_integer_inputs_can_index():
    def circuit(inputs, w):
        qml.RY(w[inputs[0]], 0)
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(circuit, {"w": 3})
    torch.testing.assert_close(layer(torch.tensor([[2], [0]])), layer.w[[2, 0]].cos())


def test_nested_measurements_as_in_torchlayer():
    def circuit(inputs):
        qml.AngleEmbedding(inputs, range(2))
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))], [qml.expval(qml.Y(0)), qml.expval(qml.Y(1))]

    layer, inputs = QuantumLayer(circuit, {}), torch.rand(4, 2)
    torch.testing.assert_close(layer(inputs), qml.qnn.TorchLayer(layer.qnode, {})(inputs))


def test_a_zero_row_of_amplitudes_is_refused():
    def circuit(inputs):
        qml.AmplitudeEmbedding(inputs, range(2), normalize=True)
        return qml.expval(qml.Z(0))

    with pytest.raises(ValueError, match="all zero"):
        transformed(circuit, {})(torch.zeros(2, 4))
