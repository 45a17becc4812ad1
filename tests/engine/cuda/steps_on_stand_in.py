"""Move layers to the stand-in device, and compare their steps with the CPU's."""

import os

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.engine.cuda.grid import Card
from qtorch.engine.cuda.kernels import warps
from tests.engine.cuda.simulation import simulate
from tests.engine.cuda.stand_in import DEVICE, host_reads
from tests.engine.test_strategies import FEATURES, WEIGHTS, random_circuit


def scaled(inputs, w):
    for wire in range(WEIGHTS):
        qml.RY(torch.arctan(inputs[..., wire % FEATURES]) * w[wire], wire)
    qml.CNOT([0, 1])
    return qml.var(qml.Z(1)), qml.expval(qml.prod(*map(qml.Z, range(WEIGHTS))))


def step(layer, inputs):
    output = layer(inputs)
    return output, *torch.autograd.grad(output.abs().square().sum(), layer.w)


for circuit in (scaled, random_circuit(2, 3, 10, False, "state", amplitudes=True, dense=True)):
    layer, inputs = QuantumLayer(circuit, {"w": WEIGHTS}), torch.rand(2, FEATURES)
    expected = step(layer, inputs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(warps, "THREADS", 2)
        patch.setattr(warps, "WARP", 2)
        simulate(patch, Card(1, 1 << 30), [])
        layer, inputs = layer.to(DEVICE), inputs.to(DEVICE)
        step(layer, inputs)
        host_reads.clear()
        results = step(layer, inputs)
    assert len(host_reads) == 1, host_reads
    assert all(each.device == DEVICE for each in results)
    torch.testing.assert_close([each.cpu() for each in results], list(expected))
# All checks have passed. Torch's autograd thread for the device could still abort a normal shutdown.
os._exit(0)
