"""The diagnostics of a circuit, against values that are known exactly."""

import math

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer, diagnostics

ROW = torch.zeros(1)


def product_layer(wires, depth=1, kind=QuantumLayer, replayed=False):
    """RY on each wire, and the product of all Z: the barren plateau of Cerezo et al., arXiv 2001.00550."""

    def circuit(inputs, weights):
        for wire in range(wires):
            qml.RY(weights[wire], wire)
        return qml.expval(qml.prod(*map(qml.Z, range(wires))))

    def impure(inputs, weights):
        print(end="")
        return circuit(inputs, weights)

    return kind(
        qml.QNode(impure if replayed else circuit, qml.device("default.qubit")), {"weights": (wires,)}
    )


def random_layer(wires, depth):
    def circuit(inputs, weights):
        qml.StronglyEntanglingLayers(weights, range(wires))
        return qml.expval(qml.Z(0))

    return QuantumLayer(circuit, {"weights": (depth, wires, 3)}, backend="default.qubit")


@pytest.mark.parametrize("wires", [2, 5])
def test_a_global_cost_has_the_variance_two_to_the_minus_n(wires):
    layer = product_layer(wires)
    before = layer.weights.detach().clone()
    assert diagnostics.gradient_variance(layer, ROW, 20_000) == pytest.approx(2.0**-wires, rel=0.05)
    assert layer.weights.equal(before)


def test_replayed_layers_and_torch_layers_give_the_same_values():
    layers = product_layer(2), product_layer(2, replayed=True), product_layer(2, kind=qml.qnn.TorchLayer)
    for measure in (diagnostics.gradient_variance, diagnostics.expressibility):
        first, *others = (measure(layer, ROW, 10) for layer in layers)
        assert others == pytest.approx([first, first])


def test_product_states_and_a_ghz_state():
    def ghz(inputs):
        qml.H(0)
        qml.CNOT([0, 1])
        qml.CNOT([1, 2])
        return qml.probs()

    assert diagnostics.entangling_capability(product_layer(3), ROW) == pytest.approx(0, abs=1e-12)
    assert diagnostics.entangling_capability(QuantumLayer(ghz, {}), ROW) == pytest.approx(1)
    assert diagnostics.expressibility(QuantumLayer(ghz, {}), ROW) == pytest.approx(7 * math.log(75))


def test_one_rotation_has_the_divergence_of_the_arcsine_law():
    shares = torch.linspace(0, 1, 76).sqrt().asin().diff() * 2 / math.pi
    expected = float(shares @ (75 * shares).log())
    assert diagnostics.expressibility(product_layer(1), ROW, 50_000) == pytest.approx(expected, rel=0.03)


def test_a_deep_circuit_approaches_random_states():
    table = diagnostics.scan(random_layer, [3], [1, 8], samples=3000)
    shallow, deep = table.itertuples()
    assert deep.entangling_capability == pytest.approx(6 / 9, abs=0.01)
    assert deep.expressibility < 0.015 < shallow.expressibility
    assert [len(axes.lines) for axes in diagnostics.plot(table).axes] == [2, 2, 2]


def test_a_batch_of_inputs_is_refused():
    with pytest.raises(ValueError, match="one row"):
        diagnostics.expressibility(product_layer(1), torch.zeros(3, 2))
