"""What a QNode asks for is honoured, and named backends give the same answers."""

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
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


def test_shots_on_the_qnode_run_natively_and_follow_its_devices_seed():
    def outputs(seed):
        node = qml.QNode(circuit, qml.device("default.qubit", seed=seed), shots=100)
        layer = QuantumLayer(node, {"w": 2}, {"w": torch.ones(2)})
        result = layer(torch.ones(8, 2))
        assert layer.execution == "compiled"
        return result

    assert outputs(1).equal(outputs(1))
    assert not outputs(1).equal(outputs(2))


def test_samples_and_shot_vectors_have_torchlayers_shapes():
    def sampled(inputs, w):
        qml.AngleEmbedding(inputs * w, range(2))
        return qml.sample(qml.Z(0))

    for function, shots in ((sampled, 7), (circuit, [10, 20])):
        node, inputs = qml.QNode(function, qml.device("default.qubit"), shots=shots), torch.ones(3, 2)
        layer = QuantumLayer(node, {"w": 2})
        assert layer(inputs).shape == qml.qnn.TorchLayer(node, {"w": 2})(inputs).shape
        assert layer.execution == "replayed"


def test_lightning_keeps_double_precision():
    assert_matches(circuit, {"w": 2}, random_rows(2, 2), backend="lightning.qubit")


MATRICES = {
    "Hermitian": lambda w: qml.expval(qml.Hermitian(w + w.T, 0)),
    "exp": lambda w: (qml.ctrl(qml.exp(qml.Y(1) @ qml.Z(2), 1j * w[0, 0]), 0), qml.expval(qml.X(0)))[1],
    "entropy": lambda w: (qml.CRY(w[0, 0], [0, 1]), qml.vn_entropy([0]))[1],
}


@pytest.mark.parametrize("name", MATRICES)
def test_trainable_matrices_work_or_are_refused_by_name(name):
    finish = MATRICES[name]

    def with_matrix(inputs, w):
        qml.RY(inputs[..., 0], 0)
        return finish(w)

    assert_matches(
        with_matrix, {"w": (2, 2)}, random_rows(2, 1), backend="default.qubit", execution="pennylane"
    )
    with pytest.raises(ValueError, match=r"no gradient on PennyLane's lightning\.qubit.*backend=native"):
        QuantumLayer(with_matrix, {"w": (2, 2)}, backend="lightning.qubit")(torch.ones(2, 1))


@pytest.mark.parametrize("backend", ["default.qubit", "lightning.qubit", NativeBackend(shots=10)])
def test_torch_func_is_refused_by_name(backend):
    layer = QuantumLayer(circuit, {"w": 2}, backend=backend)
    with pytest.raises(ValueError, match=r"torch\.func.*backend=native"):
        torch.func.jacrev(layer)(torch.ones(2))
