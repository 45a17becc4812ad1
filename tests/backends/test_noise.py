"""Channels in the native engine, against ``default.mixed``."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend, NoiseModel
from tests.engine.test_strategies import FEATURES, WEIGHTS, random_circuit
from tests.reference import assert_matches, random_rows, reference

KRAUS = list(unitary_group.rvs(8, random_state=0)[:, :4].reshape(2, 4, 4))
CHANNELS = [
    lambda wire: qml.DepolarizingChannel(0.1, wire),
    lambda wire: qml.AmplitudeDamping(0.2, wire),
    lambda wire: qml.PhaseDamping(0.3, wire),
    lambda wire: qml.GeneralizedAmplitudeDamping(0.2, 0.3, wire),
    lambda wire: qml.BitFlip(0.1, wire),
    lambda wire: qml.PhaseFlip(0.5, wire),  # This and the next two cannot be inverted.
    lambda wire: qml.AmplitudeDamping(1.0, wire),
    lambda wire: qml.ResetError(0.6, 0.4, wire),
    lambda wire: qml.ThermalRelaxationError(0.1, 1.0, 1.2, 0.1, wire),
    lambda wire: qml.QubitChannel(KRAUS, [wire, 0 if wire else 1]),
]


@pytest.mark.parametrize("strategy", ["rows_in_lanes", "amplitudes_in_lanes"])
@pytest.mark.parametrize("seed", range(5))
def test_random_noisy_circuits(seed, strategy):
    wires = 4 + seed % 3
    pure = random_circuit(seed, wires, 24, False, "probs", amplitudes=seed % 2, dense=seed > 2)

    def circuit(inputs, w):
        with qml.QueuingManager.stop_recording():
            tape = qml.tape.make_qscript(pure)(inputs, w)
        for index, op in enumerate(tape.operations):
            qml.apply(op)
            if index % 2:
                CHANNELS[(index // 2 + seed) % len(CHANNELS)](op.wires[-1])
        return [qml.apply(each) for each in tape.measurements]

    device, backend = qml.device("default.mixed", wires=wires), NativeBackend(strategy=strategy)
    layer = assert_matches(
        circuit,
        {"w": WEIGHTS},
        random_rows(2, FEATURES),
        backend=backend,
        device=device,
        execution="replayed",
    )
    assert "density matrix" in layer.explain()


def test_trainable_rates():
    def circuit(inputs, w):
        qml.RY(inputs[0], 0)
        qml.AmplitudeDamping(torch.sigmoid(w[0] - 3), 0)
        qml.CRX(w[1], [0, 1])
        qml.DepolarizingChannel(torch.sigmoid(inputs[1]), 1)
        return [qml.expval(qml.Y(1)), qml.var(qml.Z(0))]

    assert_matches(circuit, {"w": 2}, random_rows(3, 2), device=qml.device("default.mixed", wires=2))


def test_noise_model_equals_channels_written_out():
    def circuit(inputs, w, noise=lambda *_: None):
        qml.Rot(inputs[0], w[0], w[1], 0)
        noise(0, 0.02, 1)
        qml.CNOT([0, 1])
        noise(0, 0.05, 3)
        noise(1, 0.08, 3)
        qml.RX(inputs[1], 1)
        noise(1, 0.02, 1)
        return [qml.probs([1, 0]), qml.expval(qml.Y(1)), qml.expval(qml.X(0))]

    def written_out(wire, rate, duration):
        qml.DepolarizingChannel(rate, wire)
        for _ in range(duration):
            qml.AmplitudeDamping(0.03, wire)
            qml.PhaseDamping(0.04, wire)

    model = NoiseModel(0.02, [0.05, 0.08], 0.03, 0.04, two_wire_duration=3, readout=0.1, readout_one=0.2)
    layer, inputs = (
        QuantumLayer(circuit, {"w": 2}, backend=NativeBackend(noise=model)).double(),
        random_rows(2, 2),
    )
    ideal = reference(
        circuit, inputs, {"w": layer.w, "noise": written_out}, qml.device("default.mixed", wires=2)
    )
    confusion = np.array([[0.9, 0.2], [0.1, 0.8]])
    read = ideal[:, :4] @ torch.tensor(np.kron(confusion, confusion)).T
    torch.testing.assert_close(layer(inputs), torch.cat([read, 0.7 * ideal[:, 4:] + 0.1], 1))


def test_ten_noisy_wires_match_the_closed_form():
    def circuit(inputs, w):
        qml.RY(inputs[0] * w, 0)
        for wire in range(9):
            qml.CNOT([wire, wire + 1])
            qml.PhaseFlip(0.05, wire + 1)
        return qml.expval(qml.prod(*map(qml.X, range(10))))

    layer, inputs = QuantumLayer(circuit, {"w": 1}), torch.tensor([[0.3]])
    outputs = layer(inputs), 0.9**9 * torch.sin(inputs[:, 0] * layer.w)
    assert "density matrix of 10 wires" in layer.explain()
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each, layer.w) for each in outputs))


def test_the_density_matrix_itself_comes_from_pennylane():
    @qml.qnode(qml.device("default.mixed", wires=1))
    def circuit(inputs):
        qml.RY(inputs[0], 0)
        return qml.state()

    assert QuantumLayer(circuit, {})(torch.ones(3, 1)).shape == (3, 2, 2)


def test_bad_rates_are_refused():
    with pytest.raises(ValueError, match="readout must lie between 0 and 1"):
        NoiseModel(readout=2)


@pytest.mark.parametrize("backend", [None, "native"])
def test_noise_added_to_a_device_is_kept(backend):
    def circuit(inputs):
        qml.RY(inputs[0], 0)
        return qml.expval(qml.Z(0))

    qnode = qml.QNode(circuit, qml.noise.insert(qml.device("default.mixed", wires=1), qml.BitFlip, 0.2))
    assert QuantumLayer(qnode, {}, backend=backend)(torch.zeros(1)).item() == pytest.approx(0.6)
    with pytest.raises(ValueError, match="would lose"):
        QuantumLayer(qnode, {}, backend="default.mixed")(torch.zeros(1))


def test_a_list_of_rates_must_cover_the_wires_exactly():
    def circuit(inputs):
        qml.RY(inputs[0], 2)
        return qml.expval(qml.Z(2))

    backend = NativeBackend(noise={"readout": [0.1, 0.2, 0.3]})
    with pytest.raises(ValueError, match="has 3 rates"):
        QuantumLayer(circuit, {}, backend=backend)(torch.zeros(1))
    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=3))
    assert QuantumLayer(qnode, {}, backend=backend)(torch.zeros(1)).item() == pytest.approx(0.4)
    sampled = QuantumLayer(qml.set_shots(qnode, 1), {}, backend=backend)(torch.zeros(50, 1))
    assert set(sampled.tolist()) == {-1, 1}
    with pytest.raises(AttributeError):
        backend.shots = 3
