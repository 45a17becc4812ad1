import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.optim import QNG, metric, metric_tensor


def layered(inputs, weights):
    qml.AngleEmbedding(inputs, range(3))
    qml.StronglyEntanglingLayers(weights.reshape(2, 3, 3), range(3))
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1) @ qml.Y(2))]


def shared_and_scaled(inputs, weights):
    for wire in range(3):
        qml.RY(weights[wire] * inputs[..., wire], wire)
        qml.RX(weights[3], wire)
    qml.CRZ(weights[4], [0, 1])
    qml.IsingXX(weights[5] ** 2, [1, 2])
    qml.PhaseShift(weights[3], 2)
    return qml.probs([0]), qml.probs([1])


def amplitudes(inputs, weights):
    qml.AmplitudeEmbedding(inputs, range(2), pad_with=0.0, normalize=True)
    qml.BasicEntanglerLayers(weights.reshape(3, 2), range(2), qml.RY)
    return qml.expval(qml.Z(0))


def reference_metric(function, row, weights):
    """By the adjoint method: on `shared_and_scaled`, `qml.metric_tensor` contradicts the state's Jacobian."""
    qnode = qml.QNode(lambda weights: function(row, weights), qml.device("default.qubit"))
    gates = qml.transforms.decompose(qnode, gate_set={"RX", "RY", "RZ", "CNOT", "GlobalPhase", "StatePrep"})
    return qml.adjoint_metric_tensor(gates)(weights.detach().double().requires_grad_()).detach()


@pytest.mark.parametrize(("function", "size"), [(layered, 18), (shared_and_scaled, 6), (amplitudes, 6)])
def test_metric_equals_pennylanes(function, size, monkeypatch):
    torch.manual_seed(0)
    layer, inputs = QuantumLayer(function, {"weights": size}), torch.rand(2, 3, dtype=torch.float64)
    expected = np.mean([reference_metric(function, row, layer.weights) for row in inputs], axis=0)
    np.testing.assert_allclose(metric_tensor(layer, inputs), expected, atol=5e-6)
    monkeypatch.setattr(metric, "_CHUNK_BYTES", 1)
    np.testing.assert_allclose(metric_tensor(layer, inputs), expected, atol=5e-6)


def test_states_come_from_the_engine_whatever_the_backend():
    layer = QuantumLayer(layered, {"weights": 18}, backend="default.qubit")
    assert "PennyLane" in layer.explain(torch.rand(2, 3))
    assert "PennyLane" not in metric.StateLayer(layer).explain(torch.rand(2, 3))


def test_step_is_natural_for_circuit_weights_and_plain_for_the_rest():
    def circuit(inputs, first, frozen, last):
        qml.RY(inputs[..., 0] * first[0], 0)
        qml.RX(frozen, 0)
        qml.RZ(first[1], 0)
        qml.RY(last, 0)
        return qml.expval(qml.Z(0))

    torch.manual_seed(0)
    linear, layer = torch.nn.Linear(2, 1), QuantumLayer(circuit, {"first": 2, "frozen": 1, "last": 1})
    layer.frozen.requires_grad_(False)
    model, inputs = torch.nn.Sequential(linear, layer), torch.rand(5, 2)
    model(inputs).sum().backward()
    trained = metric_tensor(layer, linear(inputs))[[0, 1, 3]][:, [0, 1, 3]].float()
    natural = torch.linalg.solve(
        trained + 0.02 * torch.eye(3), torch.hstack([layer.first.grad, layer.last.grad])
    )
    expected = torch.hstack([layer.first, layer.last]) - 0.1 * natural
    expected_bias, frozen = linear.bias - 0.1 * linear.bias.grad, layer.frozen.clone()

    optimizer = QNG(model.parameters(), lr=0.1, damping=0.02)
    optimizer.attach(model)
    optimizer.zero_grad()
    optimizer.step(lambda: model(inputs).sum().backward())

    torch.testing.assert_close(torch.hstack([layer.first, layer.last]), expected)
    torch.testing.assert_close(linear.bias, expected_bias)
    assert layer.frozen == frozen


def test_says_what_it_lacks():
    layer = QuantumLayer(layered, {"weights": 18})
    with pytest.raises(ValueError, match="attach"):
        QNG(layer.parameters()).step(lambda: 0)
    with pytest.raises(ValueError, match="QuantumLayer"):
        QNG(layer.parameters()).attach(torch.nn.Linear(1, 1))


def test_a_state_too_large_for_memory_is_refused():
    def wide(inputs, weights):
        qml.AngleEmbedding(inputs * weights, range(40))
        return qml.expval(qml.Z(0))

    with pytest.raises(ValueError, match="whole state of 40 wires"):
        metric_tensor(QuantumLayer(wide, {"weights": 40}), torch.rand(40))
