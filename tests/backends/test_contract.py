"""What every backend must do: shapes, wire order, values, and gradients through Linear, circuit, Linear."""

import copy
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

from qtorch import QuantumLayer
from qtorch.backends import IBMBackend, NativeBackend, NoiseModel, PennyLaneBackend
from tests.reference import random_rows, reference

SHOTS = 20_000
# Each backend, with the error allowed in a value.
BACKENDS = {
    "native": (NativeBackend, 1e-9),
    "native with shots": (lambda: NativeBackend(SHOTS, seed=0), 0.04),
    "native with faint noise": (lambda: NativeBackend(noise=NoiseModel(1e-9, 1e-9, readout=1e-9)), 1e-6),
    "native with both": (lambda: NativeBackend(SHOTS, NoiseModel(1e-4, 1e-4, readout=1e-4), seed=0), 0.04),
    "default.qubit": (lambda: PennyLaneBackend("default.qubit"), 1e-7),
    "default.qubit with shots": (lambda: PennyLaneBackend("default.qubit", SHOTS, seed=0), 0.04),
    "default.mixed": (lambda: PennyLaneBackend("default.mixed"), 1e-7),
    "lightning.qubit": (lambda: PennyLaneBackend("lightning.qubit"), 1e-6),
    "lightning.qubit with shots": (lambda: PennyLaneBackend("lightning.qubit", SHOTS, seed=0), 0.04),
    "reference.qubit": (lambda: PennyLaneBackend("reference.qubit"), 1e-7),
    "fake IBM": (lambda: IBMBackend(name="fake_manila", fake=True, shots=4000, seed=0), 0.2),
    "large fake IBM, permuted and routed": (
        lambda: IBMBackend(name="fake_fez", fake=True, shots=4000, seed=0, layout=[5, 2, 3]),
        0.2,
    ),
}
FIXED = unitary_group.rvs(4, random_state=0)


@pytest.fixture(params=BACKENDS)
def case(request):
    make, tolerance = BACKENDS[request.param]
    return make(), tolerance


def mixed(inputs, w):
    qml.AngleEmbedding(inputs, [2, 0], rotation="Y")
    qml.RX(w[0] * inputs[0], 1)
    qml.CRY(w[1], [2, 1])
    qml.ControlledPhaseShift(w[2], [1, 0])
    return [qml.expval(qml.X(0)), qml.probs([1, 2]), qml.expval(0.5 * qml.Z(1) @ qml.Y(0) + 0.25 * qml.Z(2))]


def test_shapes_and_wire_order(case):
    def circuit(inputs):
        qml.AngleEmbedding(inputs, ["c", "a", "b"])
        qml.CNOT(["b", "c"])
        return qml.probs(["a", "b", "c"])

    layer = QuantumLayer(circuit, {}, backend=case[0])
    inputs = torch.pi * torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 0, 1]])
    assert layer(inputs).argmax(1).tolist() == [0b001, 0b100, 0b011]
    for batch in [(), (0,), (2, 1)]:
        assert layer(torch.ones(*batch, 3)).shape == (*batch, 8)


def test_values_and_gradients_between_linear_layers(case):
    backend, tolerance = case
    torch.manual_seed(0)
    layer = QuantumLayer(mixed, {"w": 3}, backend=backend)
    before, after = torch.nn.Linear(3, 2), torch.nn.Linear(6, 1)
    model, inputs = torch.nn.Sequential(before, layer, after).double(), random_rows(2, 3)
    ours, expected = layer(before(inputs)), reference(mixed, before(inputs), layer.qnode_weights)
    torch.testing.assert_close(ours, expected, atol=tolerance, rtol=0)
    found, true = (
        torch.cat(
            [g.flatten() for g in torch.autograd.grad(after(each).sum(), [*before.parameters(), layer.w])]
        )
        for each in (ours, expected)
    )
    assert (found - true).norm() < 2 * tolerance * true.norm()
    assert model[1].execution == "compiled"


@pytest.mark.parametrize("kind", [torch.float64, torch.complex128])
def test_amplitude_embedding(case, kind):
    def circuit(inputs):
        qml.AmplitudeEmbedding(inputs, [1, 0], pad_with=0.0)
        qml.Hadamard(0)
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(1)), qml.expval(qml.Y(0))]

    inputs = torch.tensor([[0.5, -0.7 + 0.3j, -0.6j + 0.4]], dtype=torch.complex128)
    inputs = (inputs if kind.is_complex else inputs.real).clone().requires_grad_()
    outputs = QuantumLayer(circuit, {}, backend=case[0])(inputs), reference(circuit, inputs, {})
    torch.testing.assert_close(*outputs, atol=case[1], rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), inputs) for each in outputs), atol=3 * case[1], rtol=0
    )


def test_a_replayed_function(case):
    backend, tolerance = case

    def circuit(inputs, w):
        assert inputs.isfinite().all()
        qml.RY(inputs[..., 0] * w, 0)
        qml.RY(0.4, 1)
        qml.CRX(w, [0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    layer, inputs = (
        QuantumLayer(circuit, {"w": 1}, {"w": torch.tensor(0.9)}, backend).double(),
        random_rows(2, 1),
    )
    outputs = layer(inputs), reference(circuit, inputs, layer.qnode_weights)
    assert layer.execution == "replayed"
    torch.testing.assert_close(*outputs, atol=tolerance, rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), layer.w) for each in outputs), atol=3 * tolerance, rtol=0
    )


@pytest.mark.parametrize("gate", [lambda w: qml.RX(w, 1), lambda w: None])
def test_a_weight_that_cannot_reach_the_output_gets_a_zero_gradient(case, gate):
    def circuit(inputs, w):
        qml.RY(inputs[..., 0], 0)
        gate(w)
        qml.Identity(2)
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(circuit, {"w": 1}, backend=case[0])
    layer(torch.ones(2, 1)).sum().backward()
    assert layer.w.grad == 0


def test_a_fixed_matrix(case):
    def circuit(inputs):
        qml.RY(inputs[0], 1)
        qml.QubitUnitary(FIXED, [1, 0])
        return qml.probs([0, 1])

    inputs = random_rows(1, 1)
    ours = QuantumLayer(circuit, {}, backend=case[0])(inputs)
    torch.testing.assert_close(ours, reference(circuit, inputs, {}), atol=case[1], rtol=0)


def test_nan_is_refused_and_copies_work(case):
    layer = QuantumLayer(mixed, {"w": 3}, backend=case[0])
    with pytest.raises(ValueError, match="NaN"):
        layer(torch.full((1, 2), np.nan))
    output = layer(torch.ones(1, 2))
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(twin(torch.ones(1, 2)), output, atol=case[1] + 1e-6, rtol=0)


@pytest.mark.parametrize("name", [name for name in BACKENDS if "shots" in name or name == "fake IBM"])
def test_shots_follow_the_seed_and_differ_between_calls(name):
    def two_calls():
        torch.manual_seed(0)
        layer = QuantumLayer(mixed, {"w": 3}, backend=BACKENDS[name][0]())
        return torch.stack([layer(torch.ones(2, 2)) for _ in range(2)])

    first = two_calls()
    assert first.equal(two_calls())
    assert not first[0].equal(first[1])
    assert not first[0, 0].equal(first[0, 1])
