import copy
import subprocess
import sys

import pennylane as qml
import pytest
import torch

from qtorch.nn import MPS, TTN, AngleEmbedding, QuantumBlock, parallel_circuits


class ControlledZTree(TTN):
    weights_per_block = 3

    def block(self, weights, dropped, kept):
        qml.RY(weights[0], dropped)
        qml.RX(weights[1], kept)
        qml.RY(weights[2], kept)
        qml.CZ([dropped, kept])


@pytest.mark.parametrize(("ansatz", "axis"), [(TTN(), "Y"), (MPS(), "X"), (ControlledZTree(), "Y")])
def test_parallel_circuits_match_each_circuit_run_alone(ansatz, axis):
    torch.manual_seed(0)
    layer = parallel_circuits(AngleEmbedding(axis), ansatz, wires=4, circuits=8).double()
    inputs = torch.randn(5, 32, dtype=torch.float64, requires_grad=True)

    @qml.qnode(qml.device("default.qubit"))
    def alone(angles, weights):
        qml.AngleEmbedding(angles, range(4), rotation=axis)
        ansatz(weights, range(4))
        return qml.expval(qml.Z(3))

    expected = torch.stack([alone(*pair) for pair in zip(inputs.split(4, 1), layer.weights, strict=True)], 1)
    actual = layer(inputs)
    assert "PennyLane" not in layer.explain()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(values.square().sum(), (inputs, layer.weights))
            for values in (actual, expected)
        )
    )


def test_a_copied_block_is_independent():
    block, inputs = QuantumBlock(3, 2, circuits=2), torch.ones(4, 3)
    before = block(inputs)
    twin = copy.deepcopy(block)
    torch.testing.assert_close(twin(inputs), before)
    torch.nn.init.zeros_(twin.circuits.weights)
    assert not torch.allclose(twin(inputs), before)
    torch.testing.assert_close(block(inputs), before)


@pytest.mark.parametrize("width", [7, 9])
def test_a_wrong_input_width_is_an_error(width):
    layer = parallel_circuits(AngleEmbedding(), TTN(), wires=4, circuits=2)
    with pytest.raises(ValueError, match=f"8.*{width}"):
        layer(torch.zeros(3, width))


def test_a_bad_size_is_named():
    with pytest.raises(ValueError, match="circuits must be at least 1"):
        QuantumBlock(3, 2, circuits=0)


def test_importing_the_layers_loads_no_framework():
    script = "import sys, qtorch.nn; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"lightning", "hydra", "matplotlib", "qiskit"} & set(loaded.split())
