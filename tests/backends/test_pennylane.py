"""What a QNode asks for is honoured, and named backends give the same answers."""

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from tests.reference import assert_matches, random_rows


def circuit(inputs, w):
    qml.AngleEmbedding(inputs, range(2))
    qml.CRY(w[0], [0, 1])
    qml.RX(w[1], 1)
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


@pytest.mark.parametrize(
    ("name", "method"),
    [("default.qubit", "backprop"), ("lightning.qubit", "adjoint"), ("reference.qubit", "shift")],
)
def test_each_device_gets_its_best_gradient(name, method):
    explained = assert_matches(
        circuit, {"w": 2}, random_rows(2, 2), backend=name, dtype=torch.float32
    ).explain()
    assert name in explained
    assert method in explained


def test_a_missing_device_names_its_install_command():
    with pytest.raises(ValueError, match="NVIDIA GPU and `pip install pennylane-lightning-gpu`"):
        QuantumLayer(circuit, {"w": 2}, backend="lightning.gpu")


def test_unknown_backend():
    with pytest.raises(ValueError, match="'nativ' is neither"):
        QuantumLayer(circuit, {"w": 2}, backend="nativ")


def test_noise_device_and_transform_agree_with_torchlayer():
    noisy = qml.noise.insert(qml.QNode(circuit, qml.device("default.mixed", wires=2)), qml.BitFlip, 0.1)
    ours, theirs = QuantumLayer(noisy, {"w": 2}), qml.qnn.TorchLayer(noisy, {"w": 2})
    ours.load_state_dict(theirs.state_dict())
    inputs = random_rows(3, 2).float()
    torch.testing.assert_close(ours(inputs), theirs(inputs))
    assert "transform" in ours.explain()


def test_shots_are_honoured_even_when_set_later():
    layer = QuantumLayer(qml.QNode(circuit, qml.device("default.qubit", seed=0)), {"w": 2})
    inputs = torch.ones(3, 2, requires_grad=True)
    exact = layer(inputs)
    layer.qnode = qml.set_shots(layer.qnode, 2000)
    sampled = layer(inputs)
    sampled.sum().backward()
    assert 0 < (sampled - exact).abs().max() < 0.1
    assert inputs.grad.abs().min() > 0
    assert "shots" in layer.explain()
