"""Parameter shift is exact on a device without shot noise."""

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.engine.executor import Executor
from tests.engine.test_strategies import FEATURES, WEIGHTS, random_circuit
from tests.reference import assert_matches, random_rows


class ExactDevice:
    def __init__(self):
        self.rows_by_call = []

    def run(self, batches):
        self.rows_by_call.append(sum(len(angles) for _, angles in batches))
        return [
            Executor(program, torch.float64, torch.device("cpu"))(
                [torch.from_numpy(a)], len(a), (len(a), program.columns)
            ).numpy()
            for program, a in batches
        ]

    def describe(self):
        return "an exact device"


@pytest.mark.parametrize("seed", range(6))
def test_every_gate_has_the_right_rule(seed):
    circuit = random_circuit(seed, 5, 25, False, "probs", amplitudes=seed % 2)
    assert_matches(circuit, {"w": WEIGHTS}, random_rows(2, FEATURES), backend=ExactDevice())


def test_one_call_for_each_pass_and_no_shifts_for_data():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(2))
        qml.RY(w[0], 0)
        qml.CRX(w[1], [0, 1])
        return qml.expval(qml.Z(1))

    device = ExactDevice()
    QuantumLayer(circuit, {"w": 2}, backend=device)(torch.ones(5, 2)).sum().backward()
    assert device.rows_by_call == [5, 5 * (2 + 4)]


@pytest.mark.parametrize("backend", [NativeBackend(shots=100), "lightning.qubit"])
def test_sparse_amplitudes_run_but_their_gradient_is_refused(backend):
    def circuit(inputs):
        qml.AmplitudeEmbedding(inputs, range(2))
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(circuit, {}, backend=backend)
    assert layer(torch.eye(4)).tolist() == pytest.approx([1, 1, -1, -1])
    with pytest.raises(ValueError, match="no gradient where"):
        layer(torch.eye(4, requires_grad=True))


def test_shot_noise_has_the_binomial_size():
    def circuit(inputs):
        qml.RY(inputs[0], 0)
        return qml.expval(qml.Z(0))

    values = QuantumLayer(circuit, {}, backend=NativeBackend(shots=400, seed=0))(torch.ones(4000, 1))
    assert values.std().item() == pytest.approx(torch.tensor(1.0).sin().item() / 20, rel=0.05)


def test_what_a_device_cannot_do_is_explained():
    def state(inputs):
        qml.RY(inputs[0], 0)
        return qml.state()

    with pytest.raises(ValueError, match=r"needs the state.*backend=native"):
        QuantumLayer(state, {}, backend=ExactDevice())(torch.ones(1))
    with pytest.raises(ValueError, match="positive whole number"):
        NativeBackend(shots=0)


def test_a_trainable_matrix_on_two_wires_is_refused_with_shots():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(2))
        qml.QubitUnitary(torch.linalg.matrix_exp(1j * (w + w.T)), range(2))
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(circuit, {"w": (4, 4)}, backend=NativeBackend(shots=100))
    with pytest.raises(ValueError, match="no gradient for a trainable matrix"):
        layer(torch.rand(3, 2))
