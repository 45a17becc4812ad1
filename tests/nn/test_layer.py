"""`QuantumLayer` as a drop-in for TorchLayer."""

import subprocess
import sys

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from tests.reference import random_rows

SHAPES = {"w": (2, 3, 3), "bias": 1}


def with_measurement(measure):
    def circuit(inputs, w, bias):
        qml.AngleEmbedding(inputs, range(3))
        qml.StronglyEntanglingLayers(w, range(3))
        qml.RY(bias, 0)
        return measure()

    return qml.QNode(circuit, qml.device("default.qubit", wires=3))


def one_output():
    return QuantumLayer(with_measurement(lambda: qml.expval(qml.Z(0))), SHAPES)


def amplitudes(inputs, w):
    qml.AmplitudeEmbedding(inputs, range(2), normalize=True)
    qml.BasicEntanglerLayers(w, range(2))
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize("batch", [(), (1,), (3,), (2, 5)])
@pytest.mark.parametrize(
    "measure",
    [
        lambda: qml.expval(qml.Z(0)),
        lambda: qml.probs([0, 2]),
        lambda: [qml.expval(qml.Z(1))],
        lambda: (qml.expval(qml.Z(1)),),
        lambda: [qml.expval(qml.Z(1)), qml.probs([0, 2]), qml.var(qml.X(0))],
        lambda: (qml.expval(qml.Z(0)), qml.expval(qml.Z(1))),
        lambda: (qml.probs(0), qml.probs(1)),
    ],
)
def test_same_weights_shapes_and_values_as_torchlayer(measure, batch):
    layers = []
    for kind in (QuantumLayer, qml.qnn.TorchLayer):
        torch.manual_seed(0)
        layers.append(kind(with_measurement(measure), SHAPES))
    ours, theirs = layers
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(dict(ours.qnode_weights), theirs.qnode_weights)
    inputs = torch.rand(*batch, 3)
    torch.testing.assert_close(ours(inputs), theirs(inputs))


@pytest.mark.parametrize("pick", [lambda x, i: x[i], lambda x, i: x[..., i], lambda x, i: x[:, i]])
@pytest.mark.parametrize("batch", [(), (0,), (1,), (3,), (2, 5), (37,), (2, 0)])
def test_each_row_is_its_own_sample(pick, batch):
    def circuit(inputs, w):
        for wire in range(3):
            qml.RY(pick(inputs, wire) * w, wire)
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    layer = QuantumLayer(circuit, {"w": 1}).double()
    inputs = torch.rand(6, *batch, dtype=torch.float64).movedim(0, -1)[..., ::2].requires_grad_()
    ours, expected = layer(inputs), torch.cos(inputs * layer.w)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), [inputs, layer.w]) for each in (ours, expected))
    )


def test_init_methods():
    given = torch.ones(2, 3, 3)
    layer = QuantumLayer(one_output().qnode, SHAPES, {"w": given, "bias": torch.nn.init.zeros_})
    assert layer.w.equal(given)
    assert layer.bias == 0
    with pytest.raises(ValueError, match="has the shape"):
        QuantumLayer(layer.qnode, SHAPES, {"w": torch.ones(3), "bias": torch.nn.init.zeros_})


def test_set_input_argument(monkeypatch):
    def circuit(x):
        qml.RX(x[0], 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(TypeError, match="'inputs'"):
        QuantumLayer(circuit, {})
    monkeypatch.setattr(QuantumLayer, "_input_arg", "inputs")
    QuantumLayer.set_input_argument("x")
    assert QuantumLayer(circuit, {})(torch.zeros(1)) == 1


def test_weight_shapes_must_match_the_function():
    with pytest.raises(ValueError, match=r"lacks \['w'\]"):
        QuantumLayer(amplitudes, {})
    with pytest.raises(ValueError, match=r"names \['v'\]"):
        QuantumLayer(amplitudes, {"w": (1, 2), "v": 1})


def test_dtypes():
    layer, inputs = one_output(), torch.tensor([[1, 0, 2]])
    torch.testing.assert_close(layer(inputs), layer(inputs.float()))
    assert layer(inputs.half()).dtype == torch.float16
    assert layer(inputs.double()).dtype == torch.float64
    assert layer.double()(inputs).dtype == torch.float64
    state = QuantumLayer(with_measurement(qml.state), SHAPES)
    assert state(inputs.float()).dtype == state(torch.ones(0, 3)).dtype == torch.complex64


def test_autocast():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), one_output())
    inputs = random_rows(4, 3).float()
    with torch.autocast("cpu", torch.bfloat16):
        output = model(inputs)
    output.sum().backward()
    torch.testing.assert_close(output, model(inputs), atol=0.03, rtol=0)
    assert model[0].weight.grad.abs().sum() > 0


def test_first_call_in_inference_mode_still_trains_later():
    def circuit(inputs, w):
        qml.RY(torch.sin(2 * inputs[0]) * w, 0)
        return qml.expval(qml.Z(0))

    layer, inputs = QuantumLayer(circuit, {"w": 1}), torch.ones(2, 1, requires_grad=True)
    with torch.inference_mode():
        layer(torch.ones(2, 1))
    layer(inputs).sum().backward()
    assert inputs.grad.abs().min() > 0


def test_sparse_amplitudes_have_finite_gradients_and_zero_rows_are_refused():
    layer, inputs = QuantumLayer(amplitudes, {"w": (1, 2)}), torch.eye(4, requires_grad=True)
    layer(inputs).sum().backward()
    assert inputs.grad.isfinite().all()
    with pytest.raises(ValueError, match="all zero"):
        layer(torch.tensor([[1.0, 0, 0, 0], [0, 0, 0, 0]]))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_nan_and_infinity_are_refused(bad):
    for layer, width in ((one_output(), 3), (QuantumLayer(amplitudes, {"w": (1, 2)}), 4)):
        inputs = torch.ones(40, width)
        inputs[33, 1] = bad
        with pytest.raises(ValueError, match="NaN or infinity"):
            layer(inputs)


def test_wrong_width_names_the_cause():
    with pytest.raises(ValueError, match="length 3 or less; got length 5"):
        one_output()(torch.ones(2, 5))
    with pytest.raises(ValueError, match="length 4; got length 3"):
        QuantumLayer(amplitudes, {"w": (1, 2)})(torch.ones(2, 3))

    def third(inputs):
        qml.RX(inputs[2], 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(ValueError, match="inputs with 2 features"):
        QuantumLayer(third, {})(torch.ones(5, 2))


def test_large_angles_stay_accurate():
    def circuit(inputs):
        qml.RY(inputs[0], 0)
        return qml.expval(qml.Z(0))

    inputs = torch.logspace(-3, 9, 400)[:, None]
    torch.testing.assert_close(QuantumLayer(circuit, {})(inputs), inputs[:, 0].cos(), atol=5e-6, rtol=0)


def test_drawing_and_export():
    layer = one_output()
    with pytest.raises(ValueError, match="example inputs"):
        layer.draw()
    layer(torch.ones(4, 3))
    assert "Rot(" in layer.draw()
    assert layer.draw_mpl()[1].patches
    qasm = layer.to_openqasm(torch.tensor([0.25, 0.5, 0.75]))
    assert "rx(0.25) q[0];" in qasm
    assert f"ry({layer.bias.item():.4f}"[:-1] in qasm


def test_importing_qtorch_loads_no_framework():
    code = "import sys, qtorch; assert not {'lightning', 'hydra', 'matplotlib', 'qiskit'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
