"""The engine's twin in torch operations against ``default.qubit``, on seeded random circuits."""

import pennylane as qml
import pytest
import torch

from qtorch.engine import executor
from qtorch.nn._exporting import portable_circuit
from tests.engine.test_strategies import FEATURES, WEIGHTS, random_circuit
from tests.reference import assert_matches, random_rows


@pytest.mark.parametrize("measure", ["expval", "probs", "state"])
@pytest.mark.parametrize("wires", [1, 2, 4, 7, 9, 12])
def test_gate_by_gate_and_in_blocks(wires, measure, monkeypatch):
    monkeypatch.setattr(executor, "simulator_type", lambda device: None)
    seed = 10 * wires + len(measure)
    circuit = random_circuit(seed, wires, 30, False, measure, amplitudes=wires % 2 == 0, dense=True)
    inputs = random_rows(2, FEATURES)
    layer = assert_matches(circuit, {"w": WEIGHTS}, inputs, device=qml.device("default.qubit", wires=wires))
    expected = layer(inputs)
    assert "gate by gate" in layer.explain()
    torch.testing.assert_close(portable_circuit(layer, inputs, [layer.w])([inputs, layer.w]), expected)
