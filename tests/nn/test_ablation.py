"""Frozen, separable and linear circuits."""

import copy
import pickle

import pennylane as qml
import pytest
import torch
from torch import nn

from qtorch.nn import LinearMap, QuantumLayer, ablate
from qtorch.nn.ablation import circuit_parameters

INPUTS = torch.linspace(-1, 2, 15, dtype=torch.float64).reshape(5, 3)
SHAPES = {"weights": (2, 3)}


def entangled(inputs, weights):
    qml.AngleEmbedding(inputs, range(3))
    qml.BasicEntanglerLayers(weights[:1], range(3), rotation=qml.RY)
    qml.CRY(weights[1, 0], [0, 3])
    qml.IsingZZ(inputs[..., 0], [1, 2])
    qml.PauliRot(weights[1, 1], "IY", [0, 1])
    qml.adjoint(qml.BasicEntanglerLayers(weights[1:], range(3)))
    return qml.probs()


def by_hand(inputs, weights):
    for wire in range(3):
        qml.RX(inputs[..., wire], wire)
        qml.RY(weights[0, wire], wire)
    qml.RY(weights[1, 1], 1)
    for wire in range(3):
        qml.RX(-weights[1, wire], wire)
    return qml.probs(range(4))


def replayed(inputs, weights):
    print(end="")
    return entangled(inputs, weights)


@pytest.mark.parametrize(("function", "execution"), [(entangled, "compiled"), (replayed, "replayed")])
def test_a_separable_circuit_keeps_exactly_its_one_wire_gates(function, execution):
    layer = ablate(QuantumLayer(function, SHAPES).double(), "separable")
    expected = qml.QNode(by_hand, qml.device("default.qubit"))(INPUTS, layer.weights)
    for each in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(output := each(INPUTS), expected)
        assert each.execution == execution
    slopes = (
        torch.autograd.grad(values[:, 2].sum(), each.weights)[0]
        for values, each in ((output, each), (expected, layer))
    )
    torch.testing.assert_close(*slopes)


def test_a_torch_layer_is_ablated_and_its_qnode_is_left_alone():
    qnode = qml.QNode(entangled, qml.device("default.qubit"))
    layer = ablate(qml.qnn.TorchLayer(qnode, SHAPES), "separable")
    expected = qml.QNode(by_hand, qnode.device)(INPUTS, layer.weights.double())
    torch.testing.assert_close(layer(INPUTS), expected)
    assert qnode.func is entangled


class Borrowing(nn.Module):
    """Its circuit takes an angle from the module."""

    def __init__(self):
        super().__init__()
        self.angle, self.head = nn.Parameter(torch.ones(())), nn.Linear(16, 1)
        self.layer = QuantumLayer(self.circuit, SHAPES)

    def circuit(self, inputs, weights):
        qml.RY(self.angle, 0)
        return replayed(inputs, weights)

    def forward(self, inputs):
        return self.head(self.layer(inputs))


def test_weights_that_a_circuit_borrows_are_frozen_and_counted():
    model = ablate(Borrowing(), "frozen", INPUTS.float())
    assert [name for name, each in model.named_parameters() if each.requires_grad] == [
        "head.weight",
        "head.bias",
    ]
    model(INPUTS.float())
    assert sum(each.numel() for each in circuit_parameters(model)) == 7
    assert not model.angle.requires_grad


def test_parameters_are_counted_before_any_call_and_after_one_without_rows():
    model = Borrowing()
    assert circuit_parameters(model) == [model.layer.weights]
    model(INPUTS[:0].float())
    assert circuit_parameters(model) == [model.layer.weights]


@pytest.mark.parametrize(
    "measure",
    [
        lambda: qml.expval(qml.Z(0)),
        lambda: [qml.expval(qml.Z(0)), qml.probs(1)],
        lambda: (qml.probs(0), qml.probs(1)),
        qml.state,
    ],
)
def test_a_linear_map_has_the_circuits_shapes_and_loads_without_inputs(measure):
    def circuit(inputs):
        qml.AngleEmbedding(inputs, range(3))
        return measure()

    layer = QuantumLayer(circuit, {})
    model, fresh = (ablate(nn.Sequential(layer), "linear") for _ in range(2))
    assert isinstance(model[0], LinearMap)
    for inputs in (INPUTS, INPUTS[0], INPUTS.float().expand(4, 5, 3)):
        output, expected = model(inputs), layer(inputs)
        assert (output.shape, output.dtype) == (expected.shape, expected.dtype)
    torch.testing.assert_close(model(INPUTS) + model(-INPUTS), 2 * model(0 * INPUTS), atol=1e-6, rtol=0)
    fresh.load_state_dict(model.state_dict())
    torch.testing.assert_close(fresh(INPUTS), model(INPUTS))


def test_a_model_without_circuits_and_an_unknown_ablation_are_refused():
    with pytest.raises(ValueError, match="Linear has none"):
        ablate(nn.Linear(1, 1), "frozen")
    with pytest.raises(ValueError, match="Did you mean separable"):
        ablate(QuantumLayer(entangled, SHAPES), "seperable")
