"""`QuantumLayer` under everything that torch does to a module."""

import copy
import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pennylane as qml
import pytest
import torch
from torch.func import functional_call, grad, hessian, jacfwd, jacrev, vmap

from qtorch import QuantumLayer
from tests.reference import random_rows, reference


def angles(inputs, w):
    qml.AngleEmbedding(inputs * w[0, 0, 0], range(4))
    qml.StronglyEntanglingLayers(w, range(4))
    return [qml.expval(qml.Z(0) @ qml.X(2)), qml.probs([3])]


def amplitudes(inputs, w):
    qml.AmplitudeEmbedding(inputs, [2, 0], normalize=True)
    qml.ctrl(qml.Rot(*w[0, 0], 1), [0, 2], [0, 1])
    qml.IsingXY(w[1, 1, 1], [1, 2])
    return [qml.expval(qml.Y(1) @ qml.X(2)), qml.probs([1])]


@pytest.fixture(params=[angles, amplitudes])
def layer(request):
    torch.manual_seed(0)
    return QuantumLayer(request.param, {"w": (2, 4, 3)}).double()


@pytest.fixture
def inputs():
    return random_rows(3, 4).requires_grad_()


def as_function(layer):
    return lambda w, x: functional_call(layer, {"w": w}, (x,))


def expected_function(layer):
    return lambda w, x: reference(layer.qnode.func, x, {"w": w})


def test_gradcheck_to_second_order(layer, inputs):
    options = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(as_function(layer), (layer.w, inputs), check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(as_function(layer), (layer.w, inputs), **options)


def test_per_sample_gradients(layer, inputs):
    def loss(w, row):
        return as_function(layer)(w, row).square().sum()

    ours = vmap(grad(loss, (0, 1)), (None, 0))(layer.w, inputs)
    for index, row in enumerate(inputs):
        expected = torch.autograd.grad(
            expected_function(layer)(layer.w, row[None]).square().sum(), (layer.w, row)
        )
        torch.testing.assert_close([each[index] for each in ours], list(expected))


def test_vmap_over_an_ensemble_of_weights(layer, inputs):
    ensemble = torch.stack([layer.w, 2 * layer.w]).detach().requires_grad_()
    ours = vmap(as_function(layer), (0, None))(ensemble, inputs)
    expected = torch.stack([expected_function(layer)(w, inputs) for w in ensemble])
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), (ensemble, inputs)) for each in (ours, expected))
    )


def test_jacobians_and_hessian(layer, inputs):
    functional, row = torch.autograd.functional, inputs[:1]

    def expected(x):
        return expected_function(layer)(layer.w, x)

    for jacobian in (jacrev, jacfwd):
        torch.testing.assert_close(jacobian(layer)(row), functional.jacobian(expected, row))
    torch.testing.assert_close(
        hessian(lambda x: layer(x)[0, 0])(row), functional.hessian(lambda x: expected(x)[0, 0], row)
    )


def test_backward_twice_and_one_layer_used_twice(layer, inputs):
    def twice(function):
        first = function(layer.w, inputs)
        return function(layer.w, torch.cat([first, inputs[:, :1]], 1)).square().sum()

    loss, expected = (
        twice(as_function(layer)),
        torch.autograd.grad(twice(expected_function(layer)), (layer.w, inputs)),
    )
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(loss, (layer.w, inputs), retain_graph=True), expected)


def test_gradients_follow_requires_grad(layer, inputs):
    layer(inputs.detach()).sum().backward()
    assert layer.w.grad is not None
    layer.requires_grad_(False)
    assert not layer(inputs.detach()).requires_grad
    assert layer(inputs).requires_grad


class Hybrid(torch.nn.Module):
    def __init__(self, device="default.qubit", backend=None):
        super().__init__()

        @qml.qnode(qml.device(device, wires=2))
        def circuit(inputs, w):
            qml.AngleEmbedding(inputs * self.scale, range(2))
            qml.CRY(w, [0, 1])
            return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

        self.before, self.quantum = torch.nn.Linear(4, 2), QuantumLayer(circuit, {"w": 1}, backend=backend)
        self.scale = torch.nn.Parameter(torch.tensor(0.7))

    def forward(self, inputs):
        return self.quantum(self.before(inputs)).sin()


def test_compile_with_a_full_graph():
    model = Hybrid()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for rows in (3, 5, 8):
        inputs = random_rows(rows, 4).float()
        outputs = compiled(inputs), model(inputs)
        torch.testing.assert_close(*outputs)
        torch.testing.assert_close(
            *(torch.autograd.grad(each.sum(), list(model.parameters())) for each in outputs)
        )
    with torch.no_grad():
        torch.testing.assert_close(compiled(inputs), model(inputs))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("device", ["default.qubit", "lightning.qubit"])
def test_a_copy_uses_its_own_parameters(duplicate, device):
    model, inputs = Hybrid(device), random_rows(3, 4).float()
    before = model(inputs)
    model.quantum.qnode(torch.ones(2), 0.1)
    twin = duplicate(model)
    torch.testing.assert_close(twin(inputs), before)
    with torch.no_grad():
        twin.scale += 1
    assert not torch.allclose(twin(inputs), before)
    torch.testing.assert_close(model(inputs), before)


def test_a_copy_owns_parameters_reached_through_containers_and_defaults():
    model = torch.nn.Module()
    model.scale = scale = torch.nn.Parameter(torch.tensor(0.5))
    held = {"scales": [scale]}

    def circuit(inputs, shift=scale):
        qml.RY(inputs[0] * held["scales"][0] + shift, 0)
        return qml.expval(qml.Z(0))

    model.layer = QuantumLayer(circuit, {})
    twin = copy.deepcopy(model)
    twin.layer(torch.ones(1)).backward()
    assert scale.grad is None
    torch.testing.assert_close(twin.scale.grad, -2 * torch.tensor(1.0).sin())


def test_compile_follows_a_parameter_that_is_unfrozen_and_notices_a_new_one():
    model, inputs = Hybrid(), random_rows(3, 4).float()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    model.scale.requires_grad_(False)
    compiled(inputs)
    model.scale.requires_grad_(True)
    torch.testing.assert_close(
        *(torch.autograd.grad(each(inputs).sum(), model.scale) for each in (compiled, model))
    )
    model.scale = torch.nn.Parameter(torch.tensor(0.1))
    with pytest.raises(RuntimeError, match="replaced"):
        compiled(inputs)


def test_threads(layer):
    batches = [random_rows(200 + seed, 4, seed) for seed in range(8)]

    def step(batch):
        return [torch.autograd.grad(layer(batch).square().sum(), layer.w) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(step, batches))
    torch.testing.assert_close(together, list(map(step, batches)))


def test_in_and_beside_forked_workers(layer):
    rows = random_rows(4000, 4)
    expected = layer(rows).detach()
    loader = torch.utils.data.DataLoader(
        [rows, rows],
        None,
        num_workers=1,
        multiprocessing_context="fork",
        collate_fn=lambda x: layer(x).detach(),
        timeout=60,
    )
    for output in loader:
        torch.testing.assert_close([output, layer(rows)], [expected, expected])


def test_memory_stays_flat(layer):
    def train(steps):
        for step in range(steps):
            layer(torch.ones(1 + step % 50, 4, dtype=torch.float64)).sum().backward()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    train(100)
    tracemalloc.start()
    try:
        early, late = train(300), train(2000)
    finally:
        tracemalloc.stop()
    assert late - early < 100_000  # Keeping even the smallest object at each step would exceed this.


class Ansatz:
    def __init__(self, linear, scale):
        self.linear, self.scale, self.offset = linear, scale, 0.0

    def circuit(self, inputs):
        qml.RY(self.linear(inputs)[..., 0] * self.scale + self.offset, 0)
        return qml.expval(qml.Z(0))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_owns_what_a_plain_object_holds(duplicate):
    model, inputs = torch.nn.Module(), torch.ones(1, 2)
    model.linear, model.scale = torch.nn.Linear(2, 1), torch.nn.Buffer(torch.ones(()))
    model.ansatz = Ansatz(model.linear, model.scale)
    model.layer = QuantumLayer(model.ansatz.circuit, {})
    before, twin = model.layer(inputs), duplicate(model)
    model.linear.weight.data += 1
    model.scale += 1
    torch.testing.assert_close(twin.layer(inputs), before)
    twin.load_state_dict(model.state_dict())
    twin.ansatz.offset = model.ansatz.offset = 0.5
    torch.testing.assert_close(twin.layer(inputs), model.layer(inputs))


class Scaled(torch.nn.Module):
    def __init__(self, write):
        super().__init__()
        self.write, self.scale, self.listed = write, torch.nn.Buffer(torch.tensor(1.0)), [1.0]
        self.layer = QuantumLayer(self.circuit, {})

    def circuit(self, inputs):
        qml.RY(inputs[..., 0] * self.scale * self.listed[0], 0)
        return qml.expval(qml.Z(0))

    def forward(self, inputs, scale):
        self.write(self, scale)
        return self.layer(inputs)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize(
    "write",
    [
        lambda model, scale: setattr(model, "scale", scale),
        lambda model, scale: model.scale.copy_(scale),
        lambda model, scale: model.listed.__setitem__(0, scale),
    ],
)
def test_compile_sees_what_forward_has_just_written(write, backend):
    torch.compiler.reset()
    compiled = torch.compile(Scaled(write), backend=backend)
    for scale in torch.tensor([2.0, 3.0, 4.0]):
        torch.testing.assert_close(compiled(torch.ones(2, 1), scale.clone()), scale.cos().expand(2))


def test_compile_a_circuit_that_calls_a_linear_map():
    linear, inputs = torch.nn.Linear(2, 1), torch.ones(3, 2)

    def circuit(inputs):
        qml.RY(linear(inputs)[..., 0], 0)
        return qml.expval(qml.Z(0))

    outputs = (
        torch.compile(QuantumLayer(circuit, {}), fullgraph=True, backend="aot_eager")(inputs),
        linear(inputs)[:, 0].cos(),
    )
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), linear.weight) for each in outputs))


def test_pennylane_draws_and_counts_a_layer(layer, inputs):
    peer = qml.qnn.TorchLayer(layer.qnode, {"w": layer.w.shape}, {"w": layer.w.detach()})
    assert qml.draw(layer, level="device")(inputs[0]) == qml.draw(peer, level="device")(inputs[0])
    assert qml.specs(layer)(inputs) == qml.specs(peer)(inputs)
