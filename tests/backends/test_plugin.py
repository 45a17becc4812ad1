"""``qtorch.qubit`` beside ``default.qubit``, with only the device's name changed."""

import copy
import pickle
from functools import partial

import numpy as np
import pennylane as qml
import pytest
import scipy.sparse
import torch
from pennylane import numpy as pnp
from scipy.stats import unitary_group

from qtorch import QuantumLayer
from qtorch.backends import replay
from qtorch.circuit import pieces
from qtorch.engine.direct import executor
from tests.engine.test_strategies import FEATURES, WEIGHTS, random_circuit
from tests.reference import assert_matches, gradients, random_rows, reference

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 3)), RNG.normal(size=(2, 3, 3))


def model(x, w, measure=lambda: (qml.expval(qml.Z(0) @ qml.X(1)), qml.probs([2, 0]))):
    qml.AngleEmbedding(x, range(3))
    qml.StronglyEntanglingLayers(w, range(3))
    qml.CRY(w[0, 0, 0] * x[..., 1], [2, 1])
    return measure()


def energy(x, w):
    return model(x, w, lambda: qml.expval(qml.Z(0) @ qml.X(1) + 0.5 * qml.Y(2)))


def assert_same(compute, function=model, peer="default.qubit", wires=None, atol=1e-9, **options):
    """``compute(qnode)`` gives the same nested results on both devices, and the engine ran them."""
    ours = qml.device("qtorch.qubit", wires)
    results = [compute(qml.QNode(function, each, **options)) for each in (ours, qml.device(peer, wires))]
    (found, found_layout), (expected, layout) = (qml.pytrees.flatten(each) for each in results)
    assert ours.fallback is None
    assert found_layout == layout
    for mine, theirs in zip(found, expected, strict=True):
        assert qml.math.shape(mine) == qml.math.shape(theirs)
        np.testing.assert_allclose(
            *(qml.math.toarray(qml.math.detach(each)) for each in (mine, theirs)), atol=atol
        )


@pytest.fixture(scope="module")
def jax():
    import jax

    with jax.experimental.enable_x64():
        yield jax


@pytest.mark.parametrize("rows", [0, slice(1), slice(None)])
def test_numpy_arguments_compute_in_float64(rows):
    assert_same(lambda node: node(X[rows].astype("f4"), W), atol=1e-6)
    assert_same(lambda node: node(X[rows], W))
    assert (
        qml.QNode(energy, qml.device("qtorch.qubit"))(X[rows].astype("f4"), W.astype("f4")).dtype
        == np.float64
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("method", ["best", "adjoint", "parameter-shift"])
def test_torch_tensors_keep_their_graph_and_precision(dtype, method):
    def with_gradient(node):
        w = torch.tensor(W, dtype=dtype, requires_grad=True)
        result = node(torch.tensor(X, dtype=dtype), w)
        assert result.dtype == dtype or node.device.name == "default.qubit"
        return result, torch.autograd.grad(result.square().sum(), w)

    def circuit(x, w):
        qml.AngleEmbedding(x, range(3))
        qml.StronglyEntanglingLayers(w, range(3))
        return qml.expval(qml.Z(0) @ qml.X(1))

    assert_same(with_gradient, circuit, atol=1e-9 if dtype == torch.float64 else 1e-5, diff_method=method)


def test_torch_func():
    x, w = torch.tensor(X), torch.tensor(W)
    node = qml.QNode(energy, qml.device("qtorch.qubit"))
    expected = torch.autograd.functional.jacobian(
        lambda w: qml.QNode(energy, qml.device("default.qubit"))(x, w), w
    )
    torch.testing.assert_close(torch.vmap(torch.func.grad(node, 1), (0, None))(x, w), expected)
    torch.testing.assert_close(torch.func.jacfwd(node, 1)(x, w), expected)


def test_autograd_to_second_order():
    x, w = pnp.array(X[0]), pnp.array(W)
    assert_same(lambda node: qml.jacobian(lambda x, w: node(x, w)[1])(pnp.array(X), w))
    assert_same(lambda node: qml.jacobian(qml.grad(lambda x: node(x, W)))(x), energy)
    assert_same(lambda node: qml.grad(lambda w: pnp.imag(node(X[0], w, qml.state)[3]))(w))
    assert_same(lambda node: qml.AdamOptimizer().step_and_cost(partial(node, X[0]), w), energy)


def test_jax(jax):
    x, w = jax.numpy.array(X), jax.numpy.array(W[:1])
    assert_same(lambda node: node(x, w))
    assert_same(lambda node: jax.jit(jax.vmap(jax.value_and_grad(node, 1), (0, None)))(x, w), energy)
    assert_same(lambda node: jax.jit(jax.hessian(node))(x[0], w), energy)
    assert isinstance(qml.QNode(energy, qml.device("qtorch.qubit"))(x, w), jax.Array)


def test_complex_values_cross_to_jax_and_autograd(jax):
    def circuit(angles):
        qml.StatePrep(qml.math.exp(1j * angles) / 2, [0, 1])
        qml.Hadamard(0)
        return qml.expval(qml.Y(0) @ qml.X(1))

    assert_same(lambda node: qml.grad(node)(pnp.array(X[:, 0])), circuit)
    assert_same(lambda node: jax.jit(jax.grad(node))(jax.numpy.array(X[:, 0])), circuit)


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_random_circuits_directly_and_planned(seed, planned, monkeypatch):
    monkeypatch.setattr(
        executor.LazyExecutor, "_is_direct", lambda self, rows: self._is_possible and not planned
    )
    measure = ["state", "probs"][seed % 2]
    circuit = random_circuit(seed, 2 + seed % 4, 25, False, measure, amplitudes=seed % 3 == 0, dense=seed > 3)
    inputs, weights = (
        random_rows(2, FEATURES).requires_grad_(),
        {"w": random_rows(1, WEIGHTS)[0].requires_grad_()},
    )
    results = [
        reference(circuit, inputs, weights, qml.device(name)) for name in ("qtorch.qubit", "default.qubit")
    ]
    torch.testing.assert_close(*results, atol=1e-9, rtol=0)
    torch.testing.assert_close(
        *(gradients(each, [inputs, weights["w"]]) for each in results), atol=1e-9, rtol=0
    )


def test_a_small_circuit_is_planned_when_vmap_makes_many_rows_of_it(monkeypatch):
    def circuit(row, w):
        qml.AngleEmbedding(row, range(3))
        qml.BasicEntanglerLayers(w, range(3), rotation=qml.RY)
        return qml.expval(qml.Z(2))

    def per_sample(name):
        node = qml.QNode(circuit, qml.device(name))
        return torch.vmap(torch.func.grad(node, 1), (0, None))(rows, w)

    rows, w = random_rows(100, 3), random_rows(2, 3)
    first = per_sample("qtorch.qubit")
    monkeypatch.setattr(executor.LazyExecutor, "_direct", property())
    for found in (first, per_sample("qtorch.qubit"), per_sample("qtorch.qubit")):
        torch.testing.assert_close(found, per_sample("default.qubit"))


def every_measurement(a, b, c, matrix):
    return [
        qml.expval(qml.Y(a) @ qml.Z(c)),
        qml.purity([b]),
        qml.vn_entropy([c, a], log_base=2),
        qml.mutual_info([c], [a]),
        qml.var(qml.X(b) + 0.3 * qml.Z(a)),
        qml.expval(qml.Hermitian(matrix, [c, a])),
        qml.probs([c, b]),
        qml.density_matrix([b, a]),
    ]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_every_measurement_with_odd_labels_and_skipped_wires(seed, rows, noisy):
    rng = np.random.default_rng(seed)
    labels = [[1, 2, 3, 5], [3, 2, 1, 0], ["a", 7, "c", 0], [6, 0, 2, 4]][seed]
    pairs = [[labels[place] for place in rng.permutation(4)[:2]] for _ in range(8)]
    read, matrix = [labels[place] for place in rng.permutation(4)[:3]], np.diag([1.0, 2, 0, -1]) + 0.3

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, labels)
        for place, pair in enumerate(pairs):
            qml.CRX(w[place], pair)
            qml.RY(w[place - 1], pair[0])
        if noisy:
            qml.AmplitudeDamping(0.2, read[0])
        return every_measurement(*read, matrix)

    device = qml.device(
        "default.mixed" if noisy else "default.qubit", [*labels[::-1], "idle"] if seed % 2 else None
    )
    assert_matches(circuit, {"w": 8}, random_rows(rows, 4, seed), device=device, on_device=True)


def test_the_entropy_of_a_bell_pair_on_any_wires():
    def circuit(inputs):
        qml.RY(inputs[..., 0], 1)
        qml.CNOT([1, 2])
        qml.RY(0.3, 3)
        return [qml.vn_entropy([2]), qml.mutual_info([1], [2])]

    assert QuantumLayer(circuit, {})(torch.tensor([torch.pi / 2])).tolist() == pytest.approx(
        np.log([2, 4]), abs=1e-5
    )


def test_sparse_hamiltonians_and_matrices_in_noisy_circuits():
    matrix = scipy.sparse.random(32, 32, 0.2, format="csr", rng=0) * (1 + 1j)
    sparse = qml.SparseHamiltonian(matrix + matrix.conj().T, [4, 0, 1, 3, 2])
    assert_same(lambda node: node(X[0], W, lambda: qml.expval(sparse)))

    def noisy(w):
        qml.RY(w, 0)
        qml.X(1)
        qml.DoubleExcitationMinus(w, [1, 3, 0, 2])
        qml.BitFlip(0.2, 3)
        return qml.var(qml.Z(0) @ qml.X(3)), qml.state()

    assert_same(lambda node: node(torch.tensor(0.4, dtype=torch.float64)), noisy, "default.mixed", 4, 1e-7)


class Tilt(qml.operation.Operation):
    """A user's gate that reads a value which is no parameter of it."""

    num_wires, extra = 1, 0.0

    @staticmethod
    def compute_decomposition(angle, wires):
        return [qml.RY(angle + Tilt.extra, wires)]


def test_a_users_gate_or_block_is_never_frozen(monkeypatch):
    def circuit(angle):
        qml.adjoint(Tilt(angle, 0))
        qml.MPS([0, 1], 2, lambda weights, wires: qml.CRX(Tilt.extra, wires), 1, [[0.0]])
        return qml.probs([0, 1])

    for extra in (0.2, 1.3):
        monkeypatch.setattr(Tilt, "extra", extra)
        assert_same(lambda node: node(0.5), circuit)


def test_fixed_numbers_that_change_between_calls():
    def circuit(seed):
        rng = np.random.default_rng(seed)
        qml.BasisState(rng.integers(2, size=2), [0, 1])
        qml.QubitUnitary(unitary_group.rvs(4, random_state=rng), [0, 1])
        qml.ApproxTimeEvolution(qml.dot(rng.normal(size=2), [qml.X(0), qml.Y(1)]), 0.4, 1)
        return qml.expval(
            qml.Hamiltonian(rng.normal(size=2), [qml.Z(0), qml.Hermitian(np.diag(rng.normal(size=2)), 1)])
        )

    assert_same(lambda node: [node(seed) for seed in range(4)], circuit)


def test_a_template_is_lowered_once_and_the_cache_is_bounded(monkeypatch):
    node = qml.QNode(model, qml.device("qtorch.qubit"))
    node(X, W)
    monkeypatch.setattr(qml.StronglyEntanglingLayers, "compute_decomposition", None)
    qml.QNode(model, qml.device("qtorch.qubit"))(X[:3] + 1, W + 1)
    assert node.device.fallback is None

    monkeypatch.setattr(pieces, "CACHED_SIZE", 5000)
    monkeypatch.setattr(replay, "_exact_plans", plans := pieces.BoundedCache())
    for wire in range(50):
        qml.QNode(lambda wire=wire: qml.expval(qml.Z(wire)), node.device)()
    assert 5 < len(plans) < 20


def test_what_the_engine_lacks_runs_on_pennylane():
    def postselected(angle):
        qml.RY(angle, 0)
        qml.CRX(angle, [0, 1])
        qml.measure(0, postselect=1)
        return qml.expval(qml.Z(1))

    device, angle = qml.device("qtorch.qubit"), torch.tensor(0.7, requires_grad=True)
    result = qml.QNode(postselected, device)(angle)
    torch.testing.assert_close([result, *torch.autograd.grad(result, angle)], [angle.cos(), -angle.sin()])
    assert device.fallback == "it postselects"
    layer = QuantumLayer(lambda inputs: postselected(inputs[0]), {})
    torch.testing.assert_close(layer(torch.ones(2, 1)), torch.ones(2).cos())
    assert layer.execution == "pennylane"
    assert "postselects" in layer.explain()
    with pytest.raises(qml.exceptions.WireError):
        qml.QNode(postselected, qml.device("qtorch.qubit", 1))(0.1)


def test_shots_vectors_samples_counts_and_seeds():
    def run(seed, shots, measure):
        return qml.QNode(model, qml.device("qtorch.qubit", 4, seed=seed), shots=shots)(X[0], W, measure)

    def mixed_bag():
        return qml.sample(wires=[1, 0]), qml.counts(wires=[2]), qml.expval(qml.Y(1)), qml.sample()

    first, second = run(1, [5, 4000], mixed_bag)
    assert (first[0].shape, second[3].shape, sum(second[1].values())) == ((5, 2), (4000, 4), 4000)
    exact = run(1, None, lambda: (qml.probs([2]), qml.expval(qml.Y(1))))
    assert [second[1]["1"] / 4000, second[2]] == pytest.approx([exact[0][1], exact[1]], abs=0.05)
    for measure in (qml.sample, qml.probs):
        assert np.array_equal(run(1, 50, measure), run(1, 50, measure))
        assert not np.array_equal(run(1, 50, measure), run(2, 50, measure))
    shadow = qml.ClassicalShadow(*run(1, 4000, lambda: qml.classical_shadow(range(3), seed=0)))
    assert shadow.expval(qml.Y(1)) == pytest.approx(exact[1], abs=0.1)


@pytest.mark.parametrize("observable", [qml.Z(0), qml.Hermitian(np.diag([1.0, -1]), 0)])
def test_gradients_with_shots_also_of_broadcast_inputs(observable):
    @qml.qnode(qml.device("qtorch.qubit", seed=0), shots=20_000)
    def circuit(angles):
        qml.RX(angles, 0)
        return qml.expval(observable)

    angles = torch.tensor([0.3, 1.2], requires_grad=True)
    (slopes,) = torch.autograd.grad(circuit(angles).sum(), angles)
    assert 0 < (slopes + angles.sin()).abs().max() < 0.03
    assert qml.grad(circuit)(pnp.array(1.2)) == pytest.approx(-np.sin(1.2), abs=0.03)


def test_channels_and_mid_circuit_measurements_with_shots():
    @qml.qnode(device := qml.device("qtorch.qubit", 2, seed=0), shots=5000)
    def circuit():
        qml.Hadamard(0)
        qml.cond(outcome := qml.measure(0, reset=True), qml.X)(1)
        qml.BitFlip(0.2, 0)
        return qml.sample(outcome), qml.sample(wires=1), qml.sample(wires=0)

    outcomes, copied, flipped = map(np.ravel, circuit())
    assert device.fallback is None
    assert np.array_equal(outcomes, copied)
    assert [outcomes.mean(), flipped.mean()] == pytest.approx([0.5, 0.2], abs=0.03)


def test_inserted_noise_and_zero_noise_extrapolation():
    def noisy(node):
        return qml.noise.insert(node, qml.DepolarizingChannel, 0.05)

    def mitigated(node):
        extrapolating = qml.noise.mitigate_with_zne(
            node.update(device=qml.noise.insert(node.device, qml.AmplitudeDamping, 0.02)),
            [1, 2, 3],
            qml.noise.fold_global,
            qml.noise.richardson_extrapolate,
        )
        w = torch.tensor(W[:1], requires_grad=True)
        return (result := extrapolating(torch.tensor(X[0]), w)), torch.autograd.grad(result, w)

    assert_same(lambda node: noisy(node)(X[0], W), peer="default.mixed", wires=3, atol=1e-7)
    assert_same(mitigated, energy, "default.mixed", 3, 1e-6)


def test_metric_tensor_and_batch_input():
    def circuit(w):
        qml.BasicEntanglerLayers(w, range(2))
        return qml.expval(qml.Z(0))

    assert_same(lambda node: qml.metric_tensor(node)(pnp.array(W[0, :2, :2])), circuit, wires=3)

    def embedded(x, w):
        qml.AngleEmbedding(x, range(3))
        return circuit(w)

    x, w = pnp.array(X, requires_grad=False), pnp.array(W[0, :2, :2])
    assert_same(lambda node: qml.jacobian(qml.batch_input(node, argnum=0))(x, w), embedded)


def test_tools_that_expect_default_qubit():
    def circuit(w, observable=lambda: qml.Z(0)):
        qml.RX(w[0], 0)
        qml.Snapshot("early")
        qml.CRY(w[1], [0, 1])
        return qml.expval(observable())

    angles = pnp.array([0.3, 0.7])
    assert_same(lambda node: (node(angles), qml.gradients.quantum_fisher(node)(angles)), circuit, wires=2)
    node = qml.QNode(circuit, qml.device("qtorch.qubit"))
    assert qml.snapshots(node)(angles)["early"] == pytest.approx([np.cos(0.15), 0, -1j * np.sin(0.15), 0])
    assert node(angles.numpy(), lambda: qml.X(0) @ qml.Y(0)) == pytest.approx(1j * np.cos(0.3))
    single = torch.tensor([0.3, 0.7], requires_grad=True)
    differences = node.update(diff_method="finite-diff", gradient_kwargs={"h": 2**-22})
    assert torch.autograd.grad(differences(single), single)[0][0] == pytest.approx(-np.sin(0.3), abs=1e-4)


def test_circuits_from_qiskit_and_qasm():
    from qiskit import QuantumCircuit, qasm2
    from qiskit.circuit import Parameter

    source = QuantumCircuit(3)
    source.h(0)
    source.cry(angle := Parameter("angle"), 0, 1)
    source.u(0.1, 0.2, 0.3, 2)
    source.rzz(0.4, 1, 2)
    loaded = qml.from_qiskit(source, [qml.expval(qml.X(0) @ qml.Z(1))])
    assert_same(lambda node: qml.grad(node)(pnp.array(0.8)), loaded)
    text = qasm2.dumps(source.assign_parameters({angle: 0.8}))
    assert_same(lambda node: node(), qml.from_qasm(text, [qml.probs([0, 2])]))


def test_a_device_that_has_run_can_be_copied():
    node = qml.QNode(energy, qml.device("qtorch.qubit", seed=0), shots=100)
    node(X, W)
    twins = [
        node.update(device=each)
        for each in (copy.deepcopy(node.device), pickle.loads(pickle.dumps(node.device)))
    ]
    expected = node(X, W)
    assert all(np.array_equal(each(X, W), expected) for each in twins)
