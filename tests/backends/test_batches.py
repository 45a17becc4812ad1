"""How a function reads a batch: whole as in TorchLayer, or row by row, and never by a silent guess."""

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from qtorch import QuantumLayer
from tests.reference import assert_matches, random_rows


@pytest.fixture(params=["compiled", "replayed"])
def layer_of(request):
    """Makes a layer of rotations by ``angles(inputs)``. A transform keeps it from being compiled."""

    def make(angles, **options):
        def rotations(inputs):
            for wire, angle in enumerate(angles(inputs)):
                qml.RY(angle, wire)
            return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

        node = qml.QNode(rotations, qml.device("default.qubit"))
        return QuantumLayer(
            node if request.param == "compiled" else qml.transforms.cancel_inverses(node), {}, **options
        )

    return make


@pytest.mark.parametrize(
    "angles",
    [
        lambda x: [x[0], x[1]],
        lambda x: [x[..., 0], x[..., 1]],
        lambda x: [x[:, 0], x[:, 1]],
        lambda x: x,
        lambda x: x[:2].unbind(-1),
    ],
)
@pytest.mark.parametrize("batch", [(), (0,), (1,), (2,), (2, 3)])
def test_rows_stay_apart(layer_of, angles, batch):
    layer = layer_of(angles)
    for inputs in (torch.rand(*batch, 2), torch.rand(2, 2), torch.rand(5, 2)):
        torch.testing.assert_close(layer(inputs), inputs.cos())


MIXING = {
    "mean": lambda x: (x - x.mean(0)).unbind(-1),
    "norm": lambda x: (x / x.norm()).unbind(-1),
    "maximum": lambda x: (x / x.max()).unbind(-1),
    "flip": lambda x: x.flip(0).unbind(-1),
    "detached": lambda x: (x - x.detach().min()).unbind(-1),
    "hidden by a clamp": lambda x: (x / x.max().clamp(min=100)).unbind(-1),
    "hidden by a zero": lambda x: (x + 0 * x.mean()).unbind(-1),
    "NumPy": lambda x: (x - torch.tensor(x.numpy().mean(0))).unbind(-1),
}


@pytest.mark.parametrize("name", MIXING)
@pytest.mark.parametrize("rows", [2, 5])
def test_readings_that_differ_must_be_chosen(layer_of, name, rows):
    angles, inputs = MIXING[name], random_rows(rows, 2)
    with pytest.raises(ValueError, match=r'batch="rows".*batch="whole"'):
        layer_of(angles)(inputs)
    torch.testing.assert_close(layer_of(angles, batch="whole")(inputs), torch.stack(angles(inputs), 1).cos())
    by_row = torch.stack([torch.stack(angles(row)) for row in inputs])
    torch.testing.assert_close(layer_of(angles, batch="rows")(inputs), by_row.cos())


def test_one_row_needs_a_choice_only_if_it_matters(layer_of):
    inputs = random_rows(1, 2)
    torch.testing.assert_close(layer_of(MIXING["norm"])(inputs), (inputs / inputs.norm()).cos())
    with pytest.raises(ValueError, match="batch="):
        layer_of(MIXING["mean"])(inputs)


def test_a_branch_that_mixes_rows_only_for_some_weights():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(3))
        if w > 1:
            qml.RY(inputs[0], 2)
        return qml.expval(qml.Z(2))

    chosen = assert_matches(circuit, {"w": 1}, inputs := random_rows(3, 3), execution="replayed")
    assert chosen.w > 1
    torch.testing.assert_close(
        QuantumLayer(circuit, {"w": 1}, {"w": chosen.w.detach()})(inputs), chosen(inputs)
    )


def test_a_matrix_as_one_sample():
    def circuit(inputs):
        qml.RX(inputs[0, 0] + inputs[1, 1], 0)
        qml.RY(inputs[1, 0], 1)
        return [qml.probs([0, 1])]

    layer, inputs = QuantumLayer(circuit, {}), torch.rand(2, 2)
    torch.testing.assert_close(layer(inputs), qml.qnn.TorchLayer(layer.qnode, {})(inputs))


class RunningMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(2))

    def forward(self, inputs):
        self.mean.lerp_(inputs.detach().reshape(-1, 2).mean(0), 0.1)
        return inputs - self.mean


def hooked():
    linear = nn.Linear(2, 2)
    linear.register_forward_hook(lambda module, _, output: setattr(module, "seen", output))
    return linear


INNER = {
    "running mean": (RunningMean, lambda inner: inner.mean),
    "batch norm": (lambda: nn.BatchNorm1d(2), lambda inner: dict(inner.state_dict())),
    "hook": (hooked, lambda inner: inner.seen),
    "pruned": (lambda: prune.l1_unstructured(nn.Linear(2, 2), "weight", 1), lambda inner: inner.weight),
    "TorchScript": (lambda: torch.jit.script(nn.Linear(2, 2)), lambda inner: inner.weight.grad),
    "dropout": (lambda: nn.Dropout(0.5), lambda inner: torch.rand(1)),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("name", INNER)
@pytest.mark.parametrize("rows", [2, 8])
def test_a_module_inside_the_circuit_fares_as_in_torchlayer(name, rows):
    make, state_of = INNER[name]

    def train(kind):
        torch.manual_seed(0)
        inner = make()

        def circuit(inputs, w):
            qml.AngleEmbedding(inner(inputs) * w, [0, 1])
            return qml.expval(qml.Z(0) @ qml.Z(1))

        layer = kind(qml.QNode(circuit, qml.device("default.qubit")), {"w": 1})
        outputs = [layer(5 * torch.rand(rows, 2)) for _ in range(2)]
        outputs[-1].sum().backward()
        return outputs, layer.w.grad, state_of(inner)

    torch.testing.assert_close(train(QuantumLayer), train(qml.qnn.TorchLayer), atol=1e-4, rtol=1e-4)


def test_a_tensor_for_each_row_on_the_module():
    model = nn.Module()

    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        qml.RY(model.time, 0)
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(circuit, {})
    for rows in (1, 4, 3, 3):
        inputs, model.time = torch.rand(rows, 3), torch.rand(rows, requires_grad=True)
        outputs = layer(inputs), (inputs[:, 0] + model.time).cos()
        torch.testing.assert_close(*outputs)
        torch.testing.assert_close(*(torch.autograd.grad(each.sum(), model.time) for each in outputs))


@pytest.mark.parametrize(
    "read", [lambda x: x, lambda x: np.arctan(x), lambda x: x if x.isfinite().all() else None]
)
def test_a_replayed_function_is_called_once_a_step_on_real_rows(read):
    seen = []

    def circuit(inputs):
        seen.append(inputs)
        qml.AngleEmbedding(read(inputs), range(2))
        return qml.expval(qml.Z(0))

    layer, inputs = QuantumLayer(circuit, {}), torch.rand(5, 2)
    layer(inputs)
    assert all(torch.isin(each, inputs).all() for each in seen)
    seen.clear()
    torch.testing.assert_close(layer(inputs), read(inputs)[:, 0].cos())
    assert len(seen) == 1


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("first", [lambda x: x[..., 0], lambda x: x[0]])
def test_trial_calls_leave_nothing_behind(first, rows):
    model, draws = nn.Module(), np.random.default_rng(0)
    model.calls, model.log = 0, []

    def circuit(inputs):
        model.calls += 1
        model.log.append(inputs.sum().item() + draws.random())
        qml.RY(first(inputs) * model.calls, 0)
        return qml.expval(qml.Z(0))

    inputs = torch.ones(rows, 2)
    output = QuantumLayer(circuit, {})(inputs)
    counts = [1] * rows if first(inputs).shape == (rows,) else range(1, rows + 1)
    torch.testing.assert_close(output, torch.tensor(counts).cos())
    assert np.mod(model.log, 1) == pytest.approx(np.random.default_rng(0).random(max(counts)))


def test_noise_from_the_users_generator_is_no_difference_between_readings():
    generator, inputs = np.random.default_rng(0), random_rows(3, 2)

    def circuit(inputs):
        assert inputs.isfinite().all()
        qml.AngleEmbedding(inputs + torch.tensor(generator.normal(size=inputs.shape)), range(2))
        return qml.expval(qml.Z(1))

    noisy = inputs + torch.tensor(np.random.default_rng(0).normal(size=(3, 2)))
    torch.testing.assert_close(QuantumLayer(circuit, {})(inputs), noisy[:, 1].cos())


def test_rows_of_one_structure_share_a_launch():
    class Counting:
        launches = []  # noqa: RUF012

        def run(self, batches):
            self.launches += [len(each.angles) for each in batches]
            return [np.zeros((len(each.angles), each.program.columns)) for each in batches]

        def describe(self):
            return "a counter"

    def circuit(inputs):
        (qml.RX if inputs[0] > 0 else qml.RY)(inputs[1], 0)
        return qml.expval(qml.Z(0))

    QuantumLayer(circuit, {}, backend=Counting())(torch.tensor([[1.0, 1], [-1, 2], [1, 3], [1, 4], [-1, 5]]))
    assert Counting.launches == [3, 2]


def test_integer_inputs_can_index():
    def circuit(inputs, w):
        qml.RY(w[inputs[0]], 0)
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(circuit, {"w": 3})
    torch.testing.assert_close(layer(torch.tensor([[2], [0]])), layer.w[[2, 0]].cos())


def test_nested_measurements_as_in_torchlayer():
    def circuit(inputs):
        qml.AngleEmbedding(inputs, range(2))
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))], [qml.expval(qml.Y(0)), qml.expval(qml.Y(1))]

    layer, inputs = QuantumLayer(circuit, {}), torch.rand(4, 2)
    torch.testing.assert_close(layer(inputs), qml.qnn.TorchLayer(layer.qnode, {})(inputs))


def test_a_zero_row_of_amplitudes_is_refused():
    def circuit(inputs):
        qml.AmplitudeEmbedding(inputs, range(2), normalize=True)
        return qml.expval(qml.Z(0))

    with pytest.raises(ValueError, match="all zero"):
        QuantumLayer(qml.transforms.cancel_inverses(qml.QNode(circuit, qml.device("default.qubit"))), {})(
            torch.zeros(2, 4)
        )
