import subprocess
import sys

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.nn.onnx import to_onnx

ANY_ROWS = ({0: torch.export.Dim("rows")},)


def layered(inputs, w):
    qml.AngleEmbedding(inputs, range(4))
    qml.StronglyEntanglingLayers(w.reshape(1, 4, 3), range(4))
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1) @ qml.Y(2) - 0.5 * qml.Y(1)), qml.var(qml.X(3))]


def amplitudes(inputs, w):
    qml.AmplitudeEmbedding(inputs, [2, 0, 1], pad_with=0, normalize=True)
    qml.U3(*w[:3], 1)
    qml.Toffoli([0, 1, 3])
    qml.ctrl(qml.RX, [3, 2], [0, 1])(w[3] * inputs[..., 0], 0)
    qml.IsingXY(w[4], [2, 3])
    return qml.probs([3, 0])


def arithmetic(inputs, w):
    angles = torch.tanh(inputs @ w.reshape(4, 3)) / inputs.norm(dim=-1, keepdim=True)
    for wire in range(3):
        qml.RY(angles[..., wire], wire)
    qml.QubitUnitary(qml.matrix(qml.SISWAP([0, 1])), [2, 0])
    return qml.expval(qml.Z(0)), qml.expval(qml.Y(2))


def chain(inputs, w):
    for wire in range(30):
        qml.RY(inputs[..., wire % 4] + w[wire % 12], wire)
    for wire in [*range(0, 29, 2), *range(1, 29, 2)]:
        qml.CRX(w[wire % 12], [wire, wire + 1])
    return [qml.expval(qml.Z(wire)) for wire in (3, 20)]


def state(inputs, w):
    qml.AngleEmbedding(inputs, range(4))
    qml.ControlledPhaseShift(w[0], [0, 3])
    qml.GlobalPhase(w[1])
    qml.T(2)
    return qml.state()


def rows(count, dtype=torch.float32):
    return torch.randn(count, 4, generator=torch.Generator().manual_seed(count), dtype=dtype)


def reference(function, layer, inputs):
    if function is chain:  # Too wide for PennyLane.
        return layer(inputs)
    node = qml.QNode(function, qml.device("default.qubit"))
    results = [node(row.double(), layer.w.double()) for row in inputs]
    if function is arithmetic:
        return torch.tensor(results).T[..., None]
    return torch.stack([torch.stack(each) if isinstance(each, list) else each for each in results])


@pytest.mark.parametrize(
    ("function", "frozen"),
    [(layered, False), (amplitudes, False), (arithmetic, False), (state, False), (chain, True)],
)
def test_an_exported_layer_agrees_with_pennylane_for_any_batch(function, frozen):
    class Hiding(torch.nn.Module):
        def forward(self, inputs):
            return layer(inputs)

    layer = QuantumLayer(function, {"w": 12}).requires_grad_(not frozen)
    exported = torch.export.export(Hiding() if frozen else layer, (rows(3),), dynamic_shapes=ANY_ROWS)
    assert "qtorch" not in " ".join(str(node.target) for node in exported.graph.nodes)
    for count in (1, 2, 5):
        found = exported.module()(rows(count))
        expected = reference(function, layer, rows(count)).to(found.dtype)
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


class Hybrid(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.shift = torch.nn.Parameter(torch.tensor(0.7)), torch.nn.Buffer(torch.tensor(0.2))

        def circuit(inputs, w):
            return arithmetic(self.inner(inputs) * self.scale + min(2, 3) * self.shift, w)

        self.inner = torch.nn.Linear(4, 4)
        self.before, self.quantum = torch.nn.Linear(4, 4), QuantumLayer(circuit, {"w": 12})

    def forward(self, inputs):
        return self.quantum(self.before(inputs))


def test_weights_stay_parameters_and_the_layer_works_afterwards():
    model = Hybrid().double()
    inputs = rows(6, torch.float64).reshape(3, 2, 4)
    exported = torch.export.export(model, (inputs,), dynamic_shapes=ANY_ROWS).module()
    with torch.no_grad():
        model.scale += 1
        model.quantum.w += 1
    exported.load_state_dict(model.state_dict())
    torch.testing.assert_close(exported(inputs[:2]), model(inputs[:2]))
    assert model.quantum.execution == "compiled"


def test_a_saved_graph_runs_without_qtorch(tmp_path):
    model = Hybrid()
    torch.export.save(torch.export.export(model, (rows(3),), dynamic_shapes=ANY_ROWS), tmp_path / "model.pt2")
    torch.save((rows(7), model(rows(7))), tmp_path / "expected.pt")
    script = (
        "import sys, torch; sys.modules['qtorch'] = sys.modules['pennylane'] = None\n"
        "inputs, expected = torch.load('expected.pt')\n"
        "torch.testing.assert_close(torch.export.load('model.pt2').module()(inputs), expected)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def wide(inputs, w):
    qml.AngleEmbedding(inputs, range(4))
    qml.BasicEntanglerLayers(w[0].expand(3, 21), range(21))
    return qml.expval(qml.Z(0))


def branching(inputs, w):
    qml.RY(w[0] if inputs.sum() > 0 else w[1], 0)
    return qml.expval(qml.Z(0))


def noisy(inputs, w):
    qml.RY(inputs[..., 0], 0)
    qml.BitFlip(0.1, 0)
    return qml.expval(qml.Z(0))


def mixing(inputs, w):
    qml.AngleEmbedding(inputs / inputs.norm(), range(4))
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        (wide, {}, "depends on 21 wires, and the limit is 20"),
        (branching, {}, "replayed, because it reads the value"),
        (noisy, {}, "noise channels"),
        (mixing, {}, "Say which you mean"),
        (mixing, {"batch": "whole"}, "replayed"),
        (layered, {"backend": NativeBackend(shots=100)}, "100 shots"),
        (qml.set_shots(qml.QNode(layered, qml.device("default.qubit")), 10), {}, "no shots"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused_with_the_reason(function, options, reason):
    with pytest.raises(ValueError, match=reason):
        torch.export.export(QuantumLayer(function, {"w": 12}, **options), (rows(3),))


def test_a_strict_export_is_refused():
    with pytest.raises(RuntimeError, match="strict=False, which"):
        torch.export.export(Hybrid(), (rows(3),), strict=True)


def test_torch_writes_a_layer_as_onnx():
    runtime = pytest.importorskip("onnxruntime")
    model = Hybrid().eval()
    proto = torch.onnx.export(model, (rows(3),), dynamic_shapes=ANY_ROWS, verbose=False).model_proto
    (found,) = runtime.InferenceSession(proto.SerializeToString()).run(None, {"inputs": rows(5).numpy()})
    torch.testing.assert_close(torch.tensor(found), model(rows(5)))


def test_a_network_that_fixes_its_batch_is_refused():
    pytest.importorskip("onnxscript")
    with pytest.raises(ValueError, match=r"x.shape\[0\] in place of len"):
        to_onnx(lambda x: x.reshape(len(x), 2, 2), torch.nn.Identity(), {"x": rows(3)}, "y")
