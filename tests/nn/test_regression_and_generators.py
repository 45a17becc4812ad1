"""The regressors' and generators' circuits against PennyLane, and the maps between scores and units."""

import math
from itertools import count

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy import stats

from qtorch.nn import QPDF, StyleGenerator
from qtorch.nn.affine import affine_circuit
from qtorch.nn.marginals import NormalScores, PowerScores


def randomised(module):
    torch.manual_seed(0)
    for weight in module.double().parameters():
        torch.nn.init.normal_(weight)
    return module


def expectations(gates, wires):
    tape = qml.tape.QuantumScript(gates, [qml.expval(qml.Z(wire)) for wire in range(wires)])
    return torch.stack(qml.execute([tape], qml.device("default.qubit"), "backprop")[0], 1)


def assert_same(module, layer, own, expected):
    torch.testing.assert_close(own, expected)
    slopes = (torch.autograd.grad(each.sin().sum(), list(module.parameters())) for each in (own, expected))
    torch.testing.assert_close(*slopes)
    assert layer.execution == "compiled"


def test_qpdf_is_the_published_circuit():
    network, gates = randomised(QPDF([1], 8)), []
    x, circuit = torch.tensor([1e-3, 0.2, 0.9], dtype=torch.float64), network.circuit
    for layer in range(3):
        for wire, (a, b, c, d) in enumerate(circuit.weights[layer]):
            gates += [qml.RY(a + b * 2 * math.pi * x, wire), qml.RZ(c - d * math.pi * x.log10(), wire)]
        for place, wire in enumerate([0, 2, 4, 6, 1, 3, 5, 7] if layer < 2 else []):
            gates.append(qml.CPhase(circuit.phases[layer, place], [wire, (wire + 1) % 8]))
    z = expectations(gates, 8)
    assert_same(network, circuit, network(x[:, None]), (1 - z) / (1 + z))
    assert sum(each.numel() for each in network.parameters()) == 112


def test_the_style_generator_is_the_published_circuit():
    network, noise = randomised(StyleGenerator(3)), torch.randn(4, 5, dtype=torch.float64)
    layout = [(gate, wire) for wire in (0, 1, 2, 0, 1, 2) for gate in (qml.RY, qml.RZ)]
    layout += [(qml.CRY, [0, 1]), (qml.CRY, [0, 2]), (qml.RY, 0), (qml.RY, 1), (qml.RY, 2)]
    gates = [
        gate(a * noise[:, n % 5] + b, wires)
        for n, ((gate, wires), (a, b)) in enumerate(zip(layout, network.circuit.weights, strict=True))
    ]
    assert_same(network, network.circuit, network(noise), 4 * expectations(gates, 3).flip(1))
    assert network.circuit.weights.numel() == 34


def test_an_affine_circuit_entangles_only_within_its_rings():
    layer, inputs = randomised(affine_circuit(2, 5, 2, 4, 0.1)), torch.randn(4, 2, dtype=torch.float64)
    angles, places, gates = inputs @ layer.slopes + layer.offsets, count(), []
    for _ in range(2):
        gates += [gate(angles[:, next(places)], wire) for wire in range(5) for gate in (qml.RY, qml.RZ)]
        gates += [qml.CRY(angles[:, next(places)], pair) for pair in ([0, 1], [1, 2], [2, 0], [3, 4], [4, 3])]
    gates += [qml.RY(angles[:, next(places)], wire) for wire in range(5)]
    assert_same(layer, layer, layer(inputs), expectations(gates, 5))


def test_normal_scores_keep_counts_placeholders_and_weights():
    torch.manual_seed(0)
    tail = torch.randn(20_000).exp()
    values = torch.stack(
        [tail, torch.poisson(tail.clamp(max=2)), tail.where(torch.rand(20_000) < 0.7, -999.0)], 1
    )
    scores = NormalScores(3)
    scores.fit(values, torch.ones(20_000))
    assert all(stats.kstest(column, "norm").statistic < 0.012 for column in scores(values).T)
    assert (scores.inverse(scores(values))[:, 0] / tail - 1).abs().quantile(0.99) < 1e-4
    drawn = scores.inverse(torch.randn(50_000, 3))
    assert (drawn[:, 1] % 1 == 0).all()
    assert ((drawn[:, 2] == -999) | (drawn[:, 2] > 0)).all()
    assert (drawn[:, 2] == -999).float().mean() == pytest.approx(0.3, abs=0.015)
    scores.fit(values, tail)  # Weighting a log-normal by itself moves its median from 1 to e.
    assert scores.inverse(torch.zeros(1, 3))[0, 0] == pytest.approx(math.e, rel=0.05)


def test_normal_scores_invent_nothing_between_codes():
    codes, scores = torch.tensor([-211.0] * 3 + [11.0] * 90 + [13.0] * 5 + [22.5] * 2), NormalScores(2)
    scores.fit(torch.stack([codes, torch.full_like(codes, 0.1)], 1), torch.ones(100))
    drawn = scores.inverse(torch.linspace(-5, 5, 20_000)[:, None].expand(-1, 2))
    assert drawn[:, 0].unique().tolist() == [-211, 11, 13, 22.5]
    assert (drawn[:, 1] == 0.1).all()


def test_power_scores_are_scipys_and_can_be_undone():
    values = torch.tensor(np.random.default_rng(0).gamma(2, 50, (500, 1))).float()
    scores = PowerScores(1)
    scores.fit(values, torch.ones(500))
    expected = stats.yeojohnson(stats.zscore(values[:, 0].double().numpy()))[0]
    np.testing.assert_allclose(
        scores(values)[:, 0], 8 * (expected - expected.min()) / np.ptp(expected) - 4, atol=1e-4
    )
    torch.testing.assert_close(scores.inverse(scores(values)), values, atol=1e-3, rtol=1e-4)
