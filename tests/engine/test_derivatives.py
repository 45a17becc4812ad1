"""Higher and forward-mode derivatives against ``default.qubit``, on seeded random circuits."""

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.autograd import forward_ad
from torch.func import functional_call, grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vmap

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.engine import eager
from qtorch.engine.jets import simulator as jets
from tests.engine.test_strategies import FEATURES, WEIGHTS, random_circuit
from tests.reference import random_rows, reference


@pytest.fixture
def in_kernels(monkeypatch):
    monkeypatch.setattr(eager, "evaluate", lambda *_: pytest.fail("It ran gate by gate in torch."))


def both(circuit, device=None, **options):
    """The layer and its reference, as real functions of the inputs and the weights."""
    node = circuit if device is None else qml.QNode(circuit, device)
    layer = QuantumLayer(node, {"w": WEIGHTS}, batch="rows", **options)

    def real(output):
        return torch.view_as_real(output).flatten(1) if output.is_complex() else output

    def ours(inputs, w):
        output = functional_call(layer, {"w": w}, (inputs,))
        assert layer.execution == "compiled"
        return real(output.reshape(len(inputs), -1))

    return ours, lambda inputs, w: real(reference(circuit, inputs, {"w": w}, device))


def ladder(function, tensors, order):
    """Gradients of gradients. Each goes through a sine, so that cotangents and tangents vary as well."""
    tensors = [each.detach().requires_grad_() for each in tensors]
    results, found = [function(*tensors)], []
    for level in range(order):
        flat = torch.cat([each.flatten() for each in results])
        mix = random_rows(1, len(flat), level)[0].to(flat.dtype) / len(flat) ** 0.5
        results = torch.autograd.grad(
            (flat + 0.5).sin() @ mix, tensors, create_graph=level < order - 1, materialize_grads=True
        )
        found += [each.detach().double() for each in results]
    return found


def point(rows):
    return random_rows(rows, FEATURES), random_rows(1, WEIGHTS, 1)[0]


@pytest.mark.parametrize("seed", range(18))
def test_third_derivatives_of_random_circuits(seed, in_kernels):
    rng = np.random.default_rng(seed)
    wires, rows = int(rng.integers(1, 8)), int(rng.choice([1, 2, 3]))
    real, amplitudes, dense = (rng.random(3) < 0.4).tolist()
    circuit = random_circuit(seed, wires, 16, real, ["expval", "probs", "state"][seed % 3], amplitudes, dense)
    ours, theirs = both(circuit, qml.device("default.qubit", wires=wires))
    expected = ladder(theirs, point(rows), 3)
    torch.testing.assert_close(ladder(ours, point(rows), 3), expected, atol=1e-9, rtol=1e-9)
    single = ladder(ours, [each.float() for each in point(rows)], 3)
    torch.testing.assert_close(single, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("wires", "order"), [(3, 5), (13, 2)])
def test_high_orders_and_wide_states(wires, order, in_kernels):
    ours, theirs = both(random_circuit(7, wires, 4 * wires, False, "probs"))
    torch.testing.assert_close(ladder(ours, point(2), order), ladder(theirs, point(2), order))


@pytest.mark.parametrize("cached_bytes", [1, 1 << 30])
def test_rows_that_fill_several_groups_and_workers(cached_bytes, in_kernels, monkeypatch):
    monkeypatch.setattr(jets, "CACHED_BYTES", cached_bytes)
    monkeypatch.setattr(jets, "MIN_CYCLES_PER_WORKER", 1)
    ours, theirs = both(random_circuit(3, 4, 12, False, "probs", amplitudes=True))
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        found = ladder(ours, point(19), 2)
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(found, ladder(theirs, point(19), 2))


@pytest.mark.parametrize("rows", [1, 9])
def test_runs_of_rotations_in_a_loss_on_the_curvature(rows, in_kernels):
    def circuit(inputs, w):
        for layer in range(2):
            for wire in range(4):
                qml.RZ(w[layer], wire)
                qml.RY(2 * inputs[wire % 3], wire)
                qml.Rot(*w[2 * wire : 2 * wire + 3], wire)
                qml.RX(0.3, wire)
                qml.RX(w[wire] * inputs[0], wire)
                qml.RY(-w[layer + wire], wire)
                qml.CNOT([wire, (wire + 1) % 4])
        return [qml.expval(qml.Y(0) @ qml.Z(3)), qml.probs([1])]

    def gradients(function):
        inputs, w = (each.requires_grad_() for each in point(rows))
        derivative = function(inputs, w)
        for _ in range(2):
            (derivative,) = torch.autograd.grad(derivative.sin().sum(), inputs, create_graph=True)
        return torch.autograd.grad(derivative.square().sum(), (inputs, w))

    torch.testing.assert_close(*map(gradients, both(circuit)))


def test_complex_amplitudes_that_all_rows_share(in_kernels):
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(w[:4] + 1j * w[4:8], [2, 0], normalize=True)
        qml.AngleEmbedding(inputs[:3], range(3))
        qml.CRY(w[8], [0, 1])
        return [qml.expval(qml.Y(0) @ qml.Z(1)), qml.probs([2])]

    ours, theirs = both(circuit)
    torch.testing.assert_close(ladder(ours, point(3), 3), ladder(theirs, point(3), 3))


def gates(inputs, w):
    for wire in range(3):
        qml.RY(inputs[wire] * inputs[wire + 1], wire)
        qml.Rot(*w[2 * wire : 2 * wire + 3], wire)
        qml.CNOT([wire, (wire + 1) % 3])


def small(inputs, w):
    gates(inputs, w)
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1) @ qml.Z(2))]


def with_a_trained_matrix(inputs, w):
    cos, sin = w[0].cos(), w[0].sin()
    qml.QubitUnitary(torch.stack([cos, -sin, sin, cos]).reshape(2, 2), 0)
    return with_one_output(inputs, w)


def with_one_output(inputs, w):
    gates(inputs, w)
    return qml.expval(qml.X(1) @ qml.Z(2))


def of_one_vector(function):
    return lambda z: function(z[None, :FEATURES], z[FEATURES:]).sin().sum()


@pytest.mark.parametrize("circuit", [small, with_one_output, with_a_trained_matrix])
def test_transforms_nest_in_any_order(circuit, request):
    if circuit is not with_a_trained_matrix:
        request.getfixturevalue("in_kernels")
    ours, theirs = map(of_one_vector, both(circuit))
    at, along = random_rows(2, FEATURES + WEIGHTS)
    expected = torch.autograd.functional.hessian(theirs, at)
    for outer in (jacrev, jacfwd):
        for inner in (jacrev, jacfwd):
            torch.testing.assert_close(outer(inner(ours))(at), expected)
    torch.testing.assert_close(jvp(grad(ours), (at,), (along,))[1], expected @ along)
    torch.testing.assert_close(vmap(hessian(ours))(torch.stack([along, at]))[1], expected)

    def forward(function):
        return lambda z: jvp(function, (z,), (along * z,))[1]

    def backward(function):
        return lambda z: torch.autograd.grad(function(z), z, create_graph=True)[0] @ (along * z)

    leaf = at.clone().requires_grad_()
    (third,) = torch.autograd.grad(backward(backward(theirs))(leaf), leaf)
    (slope,) = torch.autograd.grad(theirs(leaf), leaf, create_graph=True)
    (moved,) = torch.autograd.grad(slope, leaf, along * leaf, create_graph=True)
    (bend,) = torch.autograd.grad(moved @ (along * leaf), leaf)
    for last in (grad, jacfwd):
        torch.testing.assert_close(last(forward(forward(ours)))(at), third)
    torch.testing.assert_close(jacfwd(lambda z: forward(grad(ours))(z) @ (along * z))(at), bend)


@pytest.mark.parametrize("circuit", [small, with_one_output])
def test_a_penalty_on_per_sample_gradients(circuit, in_kernels):
    ours, theirs = both(circuit)
    inputs, w = leaves = [each.requires_grad_() for each in point(3)]
    found = vmap(grad_and_value(lambda w, row: ours(row[None], w).sin().sum()), (None, 0))(w, inputs)
    losses = theirs(inputs, w).sin().sum(1)
    expected = torch.stack([torch.autograd.grad(each, w, create_graph=True)[0] for each in losses]), losses
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(slopes.square().sum() + loss.sum(), leaves)
            for slopes, loss in (found, expected)
        )
    )


def test_dual_tensors_and_batches_of_gradients():
    ours, theirs = map(of_one_vector, both(small))
    at, along = random_rows(2, FEATURES + WEIGHTS)
    expected = torch.autograd.functional.hessian(theirs, at)
    for strategy in ("reverse-mode", "forward-mode"):
        found = torch.autograd.functional.hessian(ours, at, vectorize=True, outer_jacobian_strategy=strategy)
        torch.testing.assert_close(found, expected)
    leaf = at.clone().requires_grad_()
    with forward_ad.dual_level():
        (slope,) = torch.autograd.grad(ours(forward_ad.make_dual(leaf, along)), leaf)
        torch.testing.assert_close(forward_ad.unpack_dual(slope).tangent, expected @ along)


def test_a_tangent_of_another_precision(in_kernels):
    ours, theirs = both(small)
    inputs, w = point(2)
    along = torch.arange(WEIGHTS, dtype=torch.float32)
    with forward_ad.dual_level():
        found = forward_ad.unpack_dual(ours(inputs, forward_ad.make_dual(w, along))).tangent
    expected = torch.autograd.functional.jvp(lambda at: theirs(inputs, at), w, along.double())[1]
    torch.testing.assert_close(found, expected)


def test_third_derivatives_in_batches_of_gradients():
    def slope(function):
        return lambda z: torch.autograd.grad(function(z), z, create_graph=True)[0][6]

    ours, theirs = map(slope, map(of_one_vector, both(small)))
    at = random_rows(1, FEATURES + WEIGHTS)[0]
    found = torch.autograd.functional.hessian(ours, at, vectorize=True)
    torch.testing.assert_close(found, torch.autograd.functional.hessian(theirs, at))


def test_noise_keeps_its_second_derivatives():
    def noisy(inputs, w):
        measured = [
            qml.RY(inputs[0], 0),
            qml.CRX(w[0], [0, 1]),
            qml.AmplitudeDamping(0.2, 1),
            qml.RX(w[1], 1),
        ]
        return qml.expval(qml.Z(measured[-1].wires))

    ours, theirs = both(noisy, qml.device("default.mixed", wires=2), backend=NativeBackend())
    torch.testing.assert_close(ladder(ours, point(2), 2), ladder(theirs, point(2), 2), atol=1e-6, rtol=1e-6)
