"""A call like the last one takes a short way through the layer and the engine. Nothing goes stale on it."""

from concurrent.futures import ThreadPoolExecutor

import pennylane as qml
import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.utils import parametrize

from qtorch import QuantumLayer
from qtorch.backends.native import NativeBackend
from tests.reference import gradients, random_rows, reference

ROWS = random_rows(3, 2)


def circuit(inputs, w):
    qml.AngleEmbedding(inputs, range(2))
    qml.StronglyEntanglingLayers(w, range(2))
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1))]


def warmed(function=circuit, rows=ROWS, shapes=None, **options):
    layer = QuantumLayer(function, shapes or {"w": (1, 2, 3)}, **options).double()
    for _ in range(3):
        layer(rows)
    assert layer._cache.repeat is not None
    return layer


def assert_right(layer, rows, function=circuit):
    ours, theirs = layer(rows), reference(function, rows.double(), {"w": layer.w.double()})
    tensors = [each for each in (rows, *layer.parameters()) if each.requires_grad]
    close = {"check_dtype": False, "atol": 1e-6, "rtol": 0}
    torch.testing.assert_close(ours, theirs, **close)
    torch.testing.assert_close(gradients(ours, tensors), gradients(theirs, tensors), **close)
    assert ours.dtype == rows.dtype


@pytest.mark.parametrize(
    "rows",
    [
        ROWS + 1,
        ROWS[:2],
        ROWS.float(),
        ROWS.clone().requires_grad_(),
        ROWS.T.contiguous().T,
        ROWS[:1].expand(3, 2),
        torch.complex(ROWS, ROWS).conj().imag,
    ],
)
def test_other_inputs_after_repeated_calls(rows):
    layer = warmed()
    for given in (rows, rows, rows, ROWS):
        assert_right(layer, given)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.w.data.add_(1),
        lambda layer: layer.float(),
        lambda layer: setattr(layer.w, "data", torch.rand(2, 2, 3).double()),
        lambda layer: setattr(layer.w, "data", torch.rand(1, 3, 2).double().mT),
        lambda layer: setattr(layer, "w", torch.nn.Parameter(layer.w + 1)),
        lambda layer: parametrize.register_parametrization(layer, "w", torch.nn.Tanh()),
    ],
)
def test_changed_weights_after_repeated_calls(change):
    change(layer := warmed())
    for _ in range(3):
        assert_right(layer, ROWS)


def test_weights_that_are_frozen_and_thawed():
    layer = warmed()
    for is_trained in (False, False, False, True):
        assert layer.requires_grad_(is_trained)(ROWS).requires_grad == is_trained


def test_changed_settings_and_closures_after_repeated_calls():
    wires, scale = {"first": [0]}, 1.0

    def other(inputs, w):
        qml.RY(scale * inputs[..., 0], wires["first"][0])
        return circuit(inputs, w)

    layer = warmed(other)
    scale = 2.0
    for change in (lambda: None, lambda: wires["first"].insert(0, 1), lambda: wires.update(first=[0])):
        change()
        for _ in range(3):
            assert_right(layer, ROWS, other)
    del other.__closure__[0].cell_contents
    with pytest.raises(NameError):
        layer(ROWS)

    layer = warmed()
    layer.backend = NativeBackend(shots=1)
    assert layer(ROWS).abs().eq(1).all()


def test_transforms_after_repeated_calls():
    layer, tangent = warmed(), torch.ones_like(ROWS)
    value, slope = torch.autograd.functional.jvp(
        lambda rows: reference(circuit, rows, {"w": layer.w}), ROWS, tangent
    )
    with forward_ad.dual_level():
        torch.testing.assert_close(
            forward_ad.unpack_dual(layer(forward_ad.make_dual(ROWS, tangent))).tangent, slope
        )
    torch.testing.assert_close(torch.vmap(lambda one: one * layer(ROWS))(torch.ones(1))[0], value)
    for _ in range(3):
        torch.testing.assert_close(torch.func.jvp(layer, (ROWS,), (tangent,))[1], slope)
    assert_right(layer, ROWS)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_jit_trace_is_refused_after_repeated_calls():
    with pytest.raises(RuntimeError, match="cannot record"):
        torch.jit.trace(warmed(), ROWS)


def test_a_weight_that_no_gate_reads_still_gets_a_gradient():
    def unweighted(inputs, w):
        qml.RX(inputs[..., 0], 0)
        return qml.expval(qml.Z(0))

    layer = warmed(unweighted)
    layer(ROWS).sum().backward()
    assert layer.w.grad.eq(0).all()


@pytest.mark.parametrize("strategy", ["rows_in_lanes", "contraction"])
def test_backward_passes_in_any_order_and_twice(strategy):
    layer = warmed(backend=NativeBackend(strategy=strategy))
    batches = [ROWS, ROWS + 1, ROWS[:2], ROWS - 1]
    outputs = [layer(each) for each in batches]
    with pytest.raises(ValueError, match="NaN"):
        layer(ROWS * torch.nan)
    outputs.append(layer(ROWS))
    for place in (4, 4, 0, 2, 3, 1):
        expected = reference(circuit, batches[place % 4], {"w": layer.w})
        torch.testing.assert_close(outputs[place], expected)
        torch.testing.assert_close(*(gradients(each, [layer.w]) for each in (outputs[place], expected)))


def test_threads_make_small_calls_at_once():
    layer = warmed()
    batches = [ROWS[: 2 + number % 2] + number for number in range(200)]

    def step(rows):
        return torch.autograd.grad(layer(rows).square().sum(), layer.w)[0]

    with ThreadPoolExecutor(4) as threads:
        torch.testing.assert_close(list(threads.map(step, batches)), list(map(step, batches)), atol=0, rtol=0)
