"""Time a training step of a noisy circuit, beside TorchLayer on default.mixed.

usage: python benchmarks/noise.py
"""

import pennylane as qml
import torch
from timing import seconds, step_of

from qtorch import QuantumLayer


def noisy_circuit(wires: int):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(wires))
        for layer in w:
            for wire in range(wires):
                qml.Rot(*layer[wire], wire)
                qml.DepolarizingChannel(0.01, wire)
            for wire in range(wires):
                qml.CNOT([wire, (wire + 1) % wires])
                qml.AmplitudeDamping(0.02, (wire + 1) % wires)
        return [qml.expval(qml.Z(wire)) for wire in range(wires)]

    return qml.QNode(circuit, qml.device("default.mixed", wires=wires))


for wires, rows in ((4, 1), (4, 64), (6, 16), (8, 4), (10, 1)):
    qnode, shapes, inputs = noisy_circuit(wires), {"w": (3, wires, 3)}, torch.rand(rows, wires)
    layer = QuantumLayer(qnode, shapes)
    ours = step_of(layer, inputs, train=True)
    expected, own = ours(), seconds(ours)
    line = f"{wires} wires, {rows} rows: qtorch {own * 1e3:.2f} ms"
    if wires <= 8:
        theirs = step_of(
            qml.qnn.TorchLayer(qnode, shapes, {"w": layer.w.detach().clone()}), inputs, train=True
        )
        torch.testing.assert_close(theirs(), expected, atol=1e-4, rtol=0)
        peer = seconds(theirs)
        line += f", default.mixed {peer * 1e3:.0f} ms, {peer / own:.0f}x"
    print(line, flush=True)
