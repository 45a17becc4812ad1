"""The probabilities behind shots, and the counts that are drawn from them."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy import stats

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend, native
from qtorch.engine.counts import draw_counts


def uneven_chances(outcomes, dtype):
    chances = np.random.default_rng(outcomes).exponential(size=outcomes) ** 3
    chances[[0, outcomes // 2, -1]] = 0, -1e-12, 0
    return chances.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("outcomes", "shots"), [(8, 1), (8, 300), (8, 5000), (64, 1000), (512, 40)])
def test_counts_have_the_means_and_covariances_of_independent_shots(outcomes, shots, dtype):
    weights, rows = uneven_chances(outcomes, dtype), 4000
    counts = draw_counts(np.tile(weights, (rows, 1)), shots, np.random.default_rng(0))
    chances = weights.clip(0).astype(float) / weights.clip(0).astype(float).sum()
    assert (counts.sum(1) == shots).all()
    assert not counts[:, chances == 0].any()

    common = rows * shots * chances > 10
    expected = rows * shots * chances[common]
    excess = ((counts.sum(0)[common] - expected) ** 2 / expected).sum()
    assert 1e-4 < stats.chi2.cdf(excess, common.sum() - 1) < 1 - 1e-4

    values = np.random.default_rng(1).normal(size=outcomes)
    sums, variance = counts @ values, shots * (chances @ values**2 - (chances @ values) ** 2)
    assert sums.var() == pytest.approx(variance, rel=0.15)
    assert abs(np.corrcoef(sums[1:], sums[:-1])[0, 1]) < 0.06


def test_counts_do_not_depend_on_the_number_of_threads():
    chances, threads, drawn = np.tile(uneven_chances(64, np.float32), (999, 1)), torch.get_num_threads(), []
    try:
        for each in (1, 2):
            torch.set_num_threads(each)
            drawn.append(draw_counts(chances, 500, np.random.default_rng(3)))
    finally:
        torch.set_num_threads(threads)
    assert (drawn[0] == drawn[1]).all()


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_probabilities_without_a_sum_are_refused(value):
    with pytest.raises(ValueError, match="positive, finite sum"):
        draw_counts(np.full((2, 4), value), 10, np.random.default_rng(0))


def deep_circuit(inputs, w):
    qml.AngleEmbedding(inputs, range(4))
    qml.CRX(w[0, 0, 0], [0, 2])
    qml.StronglyEntanglingLayers(w, range(4))
    qml.ControlledPhaseShift(w[1, 0, 0], [3, 1])
    qml.IsingXX(w[1, 1, 0], [2, 1])
    return qml.expval(qml.X(3) @ qml.Y(1)), qml.expval(qml.Z(2))


@pytest.mark.parametrize(("shots", "tolerance"), [(1000, 1e-5), (10**7, 1e-12)])
def test_mirrored_shifts_have_the_probabilities_of_simulated_ones(monkeypatch, shots, tolerance):
    monkeypatch.setattr(native, "draw_counts", lambda chances, shots, _: chances.astype(float) * shots)
    simulated, simulate = [], NativeBackend._simulate
    monkeypatch.setattr(
        NativeBackend, "_simulate", lambda *given: simulated.append(len(given[2])) or simulate(*given)
    )
    torch.manual_seed(0)
    layer = QuantumLayer(deep_circuit, {"w": (4, 4, 3)}, backend=NativeBackend(shots=shots)).double()
    inputs = (1e4 * torch.rand(3, 4, dtype=torch.float64)).requires_grad_()
    found = torch.autograd.grad(layer(inputs).square().sum(), (inputs, layer.w))

    exact = qml.QNode(deep_circuit, qml.device("default.qubit"))(inputs, layer.w)
    expected = torch.autograd.grad(torch.stack(exact).square().sum(), (inputs, layer.w))
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
    assert sum(simulated) < 0.6 * 2 * len(inputs) * (4 + layer.w.numel() + 3)
