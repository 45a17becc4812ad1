"""Matrix product states: against ``default.qubit`` where it reaches, and against light cones beyond."""

import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.engine import executor
from qtorch.engine.matrix_product import twin
from qtorch.engine.matrix_product.network import network
from tests.engine.test_strategies import FEATURES, WEIGHTS, random_circuit
from tests.reference import assert_matches, gradients, random_rows

CHAIN = "matrix product state"


def forced():
    return NativeBackend(strategy="matrix_product")


def heisenberg(angles, pair):
    for gate, angle in zip((qml.IsingXX, qml.IsingYY, qml.IsingZZ), angles, strict=True):
        gate(angle, pair)
        qml.RX(angle, pair[1])


def cnot(_, pair):
    qml.CNOT(pair)


def staircase(wires, _):
    return [(wire, wire + 1) for wire in range(wires - 1)]


def bricks(wires, layer):
    return [(wire, wire + 1) for wire in range(layer % 2, wires - 1, 2)]


def ring(wires, _):
    return [(wire, (wire + 1) % wires) for wire in range(wires)]


def next_nearest(wires, layer):
    return [(wire + 1 + layer % 2, wire) for wire in range(wires - 2)]


def triples(wires, layer):
    return [(wire + 2 * (layer % 2), wire + 1, wire + 2 - 2 * (layer % 2)) for wire in range(wires - 2)]


def ising(wires):
    terms = [qml.Z(wire) @ qml.Z(wire + 1) for wire in range(wires - 1)] + list(map(qml.X, range(wires)))
    return qml.expval(qml.Hamiltonian([-1.0] * len(terms), terms))


def everything(wires):
    return [
        ising(wires),
        qml.expval(qml.Y(0) @ qml.X(wires - 1) + 0.5 * qml.Identity(0)),
        qml.probs([wires - 2, 1, 2]),
        qml.var(qml.X(1) + qml.Y(3)),
        *(qml.expval(qml.Z(wire)) for wire in range(wires)),
    ]


def layered(wires, pairs, gate, measure):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs[:wires], range(wires), rotation="Y")
        for layer in range(w.shape[0]):
            for wire in range(wires):
                qml.Rot(*w[layer, wire], wire)
            for pair in pairs(wires, layer):
                gate(w[layer, pair[0]], pair)
        return measure(wires)

    return circuit


FAMILIES = {
    "staircase": (staircase, cnot, 4, 16),
    "ring": (ring, cnot, 2, 16),
    "next nearest": (next_nearest, lambda angles, pair: qml.CRX(angles[0], pair), 2, 8),
    "runs on a pair": (bricks, heisenberg, 3, 16),
    "swaps": (bricks, lambda _, pair: qml.SWAP(pair), 2, 4),
    "Toffoli": (triples, lambda _, wires: qml.Toffoli(wires), 2, 16),
    "words": (triples, lambda angles, wires: qml.PauliRot(angles[0], "XYZ", wires), 1, 4),
}


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("family", FAMILIES)
def test_shallow_families(family, rows):
    pairs, gate, layers, bond = FAMILIES[family]
    circuit, inputs = layered(6, pairs, gate, everything), random_rows(rows, 6)
    layer = assert_matches(circuit, {"w": (layers, 6, 3)}, inputs, backend=forced())
    assert f"{CHAIN} on 6 wires with bond {bond}," in layer.explain()


@pytest.mark.parametrize("rows", [1, 9])
def test_a_wide_staircase_is_chosen_by_cost_and_agrees_with_a_narrow_one(rows):
    """Wire k of a staircase depends only on the wires up to k + layers."""

    def first_and_energy(wires):
        return [qml.expval(qml.Y(3)), qml.probs([1, 4]), ising(wires)]

    narrow = assert_matches(
        layered(9, staircase, cnot, first_and_energy), {"w": (4, 9, 3)}, random_rows(1, 9)
    )
    wide = QuantumLayer(layered(40, staircase, cnot, first_and_energy), {"w": (4, 40, 3)}).double()
    narrow.w.data.copy_(wide.w[:, :9])
    inputs = random_rows(rows, 40).requires_grad_()
    ours, theirs = wide(inputs)[:, :5], narrow(inputs)[:, :5]
    torch.testing.assert_close(ours, theirs)
    by_input, by_weight = gradients(ours, [inputs, wide.w])
    torch.testing.assert_close([by_input, by_weight[:, :9]], list(gradients(theirs, [inputs, narrow.w])))
    assert f"{CHAIN} on 40 wires with bond 16" in wide.explain()


def test_every_wire_of_a_wide_circuit_agrees_with_its_light_cone():
    circuit = layered(
        30, bricks, heisenberg, lambda wires: [qml.expval(qml.X(each)) for each in range(wires)]
    )
    inputs, results = random_rows(3, 30).requires_grad_(), []
    for backend in (forced(), NativeBackend(strategy="rows_in_lanes")):
        torch.manual_seed(0)
        layer = QuantumLayer(circuit, {"w": (3, 30, 3)}, backend=backend).double()
        results.append([output := layer(inputs), *gradients(output, [inputs, layer.w])])
    torch.testing.assert_close(*results)


def test_wires_are_put_in_the_order_of_their_links():
    order = np.random.default_rng(0).permutation(10).tolist()

    def shuffled(wires, _):
        return [(order[a], order[b]) for a, b in staircase(wires, 0)]

    circuit, device = layered(10, shuffled, cnot, everything), qml.device("default.qubit", wires=10)
    layer = assert_matches(circuit, {"w": (2, 10, 3)}, random_rows(1, 10), backend=forced(), device=device)
    assert "with bond 4," in layer.explain()


def test_single_precision_holds_along_a_long_chain():
    layer = QuantumLayer(layered(200, staircase, cnot, ising), {"w": (2, 200, 3)}, backend=forced())
    inputs, results = random_rows(1, 200), []
    for dtype in (torch.float32, torch.float64):
        output = layer.to(dtype)(inputs.to(dtype))
        results.append([output, *gradients(output, [layer.w])])
    torch.testing.assert_close(*results, check_dtype=False, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize(("wires", "layers"), [(8, 2), (14, 12)])
def test_narrow_and_deep_circuits_keep_their_strategy(wires, layers):
    layer = QuantumLayer(layered(wires, staircase, cnot, ising), {"w": (layers, wires, 3)})
    layer(torch.ones(4, wires))
    assert CHAIN not in layer.explain()


def test_a_chain_runs_beside_a_part_that_needs_a_state_vector():
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs[:4], ["a", "b"], normalize=True)
        return [layered(36, staircase, cnot, ising)(inputs, w), qml.probs(["a"])]

    both = QuantumLayer(circuit, {"w": (4, 36, 3)}).double()
    alone = QuantumLayer(layered(36, staircase, cnot, ising), {"w": (4, 36, 3)}, backend=forced()).double()
    alone.load_state_dict(both.state_dict())
    inputs = random_rows(2, 36)
    torch.testing.assert_close(both(inputs)[:, 0], alone(inputs))
    torch.testing.assert_close(
        both(inputs)[:, 1], inputs[:, :2].square().sum(1) / inputs[:, :4].square().sum(1)
    )
    assert CHAIN in both.explain()
    assert "state vector on 2 wires" in both.explain()


@pytest.fixture(scope="module")
def wide_layer():
    torch.manual_seed(0)
    return QuantumLayer(layered(34, staircase, cnot, ising), {"w": (3, 34, 3)}, backend=forced()).double()


def test_gradients_for_each_sample(wide_layer):
    inputs = random_rows(3, 34)
    one = torch.func.grad(lambda w, row: torch.func.functional_call(wide_layer, {"w": w}, row))
    each = [torch.autograd.grad(wide_layer(row), wide_layer.w)[0] for row in inputs]
    torch.testing.assert_close(
        torch.func.vmap(one, (None, 0))(wide_layer.w.detach(), inputs), torch.stack(each)
    )


def test_second_derivatives_and_forward_mode(wide_layer):
    inputs, direction, step = random_rows(2, 34), random_rows(2, 34, seed=1), 1e-5

    def slopes(at, create_graph=False):
        return torch.autograd.grad(wide_layer(at).sum(), (at, wide_layer.w), create_graph=create_graph)

    ahead, behind = (slopes((inputs + each * direction).requires_grad_()) for each in (step, -step))
    at = inputs.clone().requires_grad_()
    along = (slopes(at, create_graph=True)[0] * direction).sum(1)
    differences = [(first - second) / (2 * step) for first, second in zip(ahead, behind, strict=True)]
    torch.testing.assert_close(list(torch.autograd.grad(along.sum(), (at, wide_layer.w))), differences)
    with torch.no_grad():
        torch.testing.assert_close(torch.func.jvp(wide_layer, (inputs,), (direction,))[1], along)


def test_empty_batches_and_bad_numbers(wide_layer):
    assert wide_layer(random_rows(0, 34)).shape == (0,)
    with pytest.raises(ValueError, match="NaN or infinity"):
        wide_layer(torch.full((2, 34), torch.nan, dtype=torch.float64))


def test_workers_share_out_the_rows(wide_layer):
    inputs, before, results = random_rows(19, 34).requires_grad_(), torch.get_num_threads(), []
    for threads in (1, 3, before):
        torch.set_num_threads(threads)
        results.append(gradients(wide_layer(inputs), [inputs, wide_layer.w]))
    torch.testing.assert_close(results[0], results[1])


def test_a_device_without_the_kernel_borrows_the_cpu(wide_layer, monkeypatch):
    inputs = random_rows(2, 34).requires_grad_()
    expected = [output := wide_layer(inputs), *gradients(output, [inputs, wide_layer.w])]
    monkeypatch.setattr(executor, "simulator_type", lambda _: None)
    layer = QuantumLayer(layered(34, staircase, cnot, ising), {"w": (3, 34, 3)}).double()
    layer.load_state_dict(wide_layer.state_dict())
    torch.testing.assert_close([output := layer(inputs), *gradients(output, [inputs, layer.w])], expected)
    assert f"on the CPU, exact {CHAIN}" in layer.explain()


@pytest.mark.parametrize("seed", range(5))
def test_the_twin_in_torch(seed, monkeypatch):
    def in_torch(simulator, operands, rows, shape):
        program, like = simulator.program, torch.empty(0, dtype=torch.float64)
        return twin.evaluate(program, network(program), operands, rows, like).reshape(shape)

    monkeypatch.setattr(executor, "differentiable", in_torch)
    circuit, device = random_circuit(seed, 5, 6, False, "probs"), qml.device("default.qubit", wires=5)
    assert_matches(circuit, {"w": WEIGHTS}, random_rows(3, FEATURES), backend=forced(), device=device)
