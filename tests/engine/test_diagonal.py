"""Merged diagonal gates, families of terms and late wires, against ``default.qubit``."""

import re
from itertools import combinations

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.engine import arrangement, costs, diagonal, job, staging, statevector
from tests.engine.test_joint_gates import rotation_layers
from tests.engine.test_strategies import (
    FEATURES,
    WEIGHTS,
    check,
    dtypes,
    measurements,
    random_circuit,
    seeded,
)
from tests.reference import assert_matches, random_rows

DIAGONAL = [qml.RZ, qml.PhaseShift, qml.IsingZZ, qml.CRZ, qml.ControlledPhaseShift, qml.CZ, qml.CCZ, qml.T]
OTHERS = [qml.CNOT, qml.CNOT, qml.PauliX, qml.SWAP, qml.ISWAP, qml.Rot, qml.RX, qml.Hadamard, qml.CRY]
LAYOUTS = ["rows_in_lanes", "amplitudes_in_lanes"]
few = settings(seeded, max_examples=6)


def mostly_diagonal(seed, wires, measure, shared):
    """Diagonal gates among a few others. Many of the measured words differ only in their Zs."""
    rng = np.random.default_rng(seed)
    steps = []
    for _ in range(45):
        kinds = DIAGONAL if rng.random() < 0.65 else OTHERS
        kind = qml.MultiRZ if rng.random() < 0.1 else kinds[rng.integers(len(kinds))]
        chosen = rng.permutation(wires)[: kind.num_wires or rng.integers(1, wires + 1)].tolist()
        steps.append((kind, rng.integers(WEIGHTS + FEATURES * (not shared), size=kind.num_params), chosen))
    words = [
        qml.pauli.string_to_pauli_word(first + "".join(rng.choice(["I", "Z"], wires - 1)))
        for first in "ZZZZZXXXXYYYY"
    ]
    energy = qml.Hamiltonian(rng.normal(size=len(words)), words)

    def circuit(inputs, w):
        values = [*w, *inputs]
        for wire in range(wires - 1):
            qml.RY(inputs[wire % FEATURES], wire)
        for kind, indices, chosen in steps:
            kind(*(values[index] for index in indices), chosen)
        for wire in range(wires):
            qml.RX(w[wire % WEIGHTS], wire)
        if measure == "state":
            return qml.state()
        return [
            qml.expval(energy),
            qml.probs([wires - 1, 0, 2]) if measure == "probs" else qml.expval(words[0]),
        ]

    return circuit


def runs_in(layer):
    return sum(map(int, re.findall(r"merged into (\d+) run", layer.explain())))


def merge_everything(patch):
    for name in ("COMPUTED_PHASES", "KEPT_PHASES", "PHASE_TERM"):
        patch.setattr(costs, name, 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@few
@given(st.integers(0, 10**6), st.integers(7, 10), measurements, st.booleans(), dtypes)
def test_mostly_diagonal_circuits_in_many_tiles(layout, seed, wires, measure, shared, dtype):
    with pytest.MonkeyPatch.context() as patch:
        merge_everything(patch)
        patch.setattr(statevector, "TILE_BYTES", 2048)
        patch.setattr(diagonal, "WINDOW", 60)
        assert runs_in(check(mostly_diagonal(seed, wires, measure, shared), wires, 2, layout, dtype))


@pytest.mark.parametrize("layout", [*LAYOUTS, "shared_operator"])
@few
@given(st.integers(0, 10**6), measurements)
def test_any_circuit_with_every_diagonal_factor_merged(layout, seed, measure):
    shared = layout == "shared_operator"
    circuit = random_circuit(seed, 8, 40, False, measure, amplitudes=shared, dense=True, shared=shared)
    with pytest.MonkeyPatch.context() as patch:
        merge_everything(patch)
        assert runs_in(check(circuit, 8, 2, layout))


def test_all_lane_code_in_one_precision(monkeypatch):
    """Another test repeats this one with narrower packs, for which it must compile few kernels."""
    merge_everything(monkeypatch)
    monkeypatch.setattr(statevector, "TILE_BYTES", 2048)
    for layout in LAYOUTS:
        check(mostly_diagonal(0, 8, "probs", shared=False), 8, 5, layout, torch.float32)
    monkeypatch.setattr(statevector, "TILE_BYTES", 8192)
    for axes in (["X", "Y"], ["XY"]):
        check(rotation_layers(0, 10, axes, "probs"), 10, 1, "amplitudes_in_lanes", torch.float32)
    for layout in (*LAYOUTS, "shared_operator"):
        check(
            random_circuit(2, 7, 25, False, "state", amplitudes=True, shared=True),
            7,
            5,
            layout,
            torch.float32,
        )


@pytest.mark.parametrize(("room", "kept_bytes"), [(100, 0), (staging.KEPT_PHASE_SLOTS, job.KEPT_BYTES)])
def test_phases_that_rows_share_follow_the_weights(room, kept_bytes, monkeypatch):
    monkeypatch.setattr(staging, "KEPT_PHASE_SLOTS", room)
    monkeypatch.setattr(job, "KEPT_BYTES", kept_bytes)

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(6))
        qml.StronglyEntanglingLayers(w, range(6))
        return [qml.expval(qml.Z(wire)) for wire in range(6)]

    inputs, backend = random_rows(9, 6), NativeBackend(strategy="rows_in_lanes")
    layer = assert_matches(circuit, {"w": (5, 6, 3)}, inputs, backend=backend)
    assert runs_in(layer) > 1
    with torch.no_grad():
        layer.w.mul_(0.5)
        expected = qml.QNode(circuit, qml.device("default.qubit"))(inputs, layer.w)
        torch.testing.assert_close(layer(inputs), torch.stack(expected, 1))


def qaoa(inputs, w):
    pairs = list(combinations(range(8), 2))
    for wire in range(8):
        qml.Hadamard(wire)
    for layer in range(2):
        for number, pair in enumerate(pairs):
            qml.IsingZZ(w[layer] * (number - 9.5) / 20, pair)
        for wire in range(8):
            qml.RX(inputs[layer], wire)
    return qml.expval(qml.sum(*(qml.Z(a) @ qml.Z(b) for a, b in pairs)))


def feature_map(inputs, w):
    """The ZZ feature map, written with CNOTs."""
    for _ in range(2):
        for wire in range(8):
            qml.Hadamard(wire)
            qml.PhaseShift(2 * inputs[wire], wire)
        for a, b in combinations(range(8), 2):
            qml.CNOT([a, b])
            qml.PhaseShift(2 * inputs[a] * inputs[b], b)
            qml.CNOT([a, b])
    for wire in range(8):
        qml.RY(w[wire % 2], wire)
    return qml.probs(range(8))


@pytest.mark.parametrize("circuit", [qaoa, feature_map])
def test_each_diagonal_layer_takes_one_run(circuit):
    layer = assert_matches(circuit, {"w": 2}, random_rows(2, 8))
    assert runs_in(layer) == 2
    assert "fused into 26," in layer.explain()


def test_a_huge_angle_leaves_the_other_wires_precise(monkeypatch):
    def circuit(inputs):
        for wire in range(4):
            qml.Hadamard(wire)
        qml.IsingZZ(inputs[0], [0, 1])
        for wire in (1, 2):
            qml.IsingZZ(inputs[1], [wire, wire + 1])
        for wire in range(4):
            qml.Hadamard(wire)
        return qml.probs(range(4))

    merge_everything(monkeypatch)
    inputs = torch.tensor([[3e6, 0.25]])
    layer = QuantumLayer(circuit, {}, backend=NativeBackend(strategy="rows_in_lanes"))
    expected = qml.QNode(circuit, qml.device("default.qubit"))(inputs[0].double())
    torch.testing.assert_close(layer(inputs)[0], expected.float())
    assert runs_in(layer) == 1


def with_huge_constants(inputs):
    for wire in range(3):
        qml.RY(inputs[0], wire)
    qml.ControlledPhaseShift(2**24 * 0.7371, [0, 1])
    qml.IsingZZ(2**25 * 1.2345, [1, 2])
    qml.CRX(inputs[0] + 2**24 * 0.911, [2, 0])
    return qml.expval(qml.X(0) @ qml.Y(1) + qml.X(2))


@pytest.mark.parametrize("strategy", [None, "rows_in_lanes", "matrix_product"])
def test_huge_constants_keep_their_precision_in_float32(strategy, monkeypatch):
    def derivatives(function, row):
        value = function(row.requires_grad_())
        (slope,) = torch.autograd.grad(value, row, create_graph=True)
        return torch.cat([value[None], slope, *torch.autograd.grad(slope, row)]).float()

    merge_everything(monkeypatch)
    layer = QuantumLayer(with_huge_constants, {}, backend=NativeBackend(strategy=strategy))
    reference = qml.QNode(with_huge_constants, qml.device("default.qubit"))
    expected = derivatives(reference, torch.ones(1, dtype=torch.float64))
    torch.testing.assert_close(derivatives(layer, torch.ones(1)), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_huge_constants_keep_their_precision_with_shots(dtype):
    rows = torch.ones(5000, 1, dtype=dtype)  # Enough to be planned, in float32 for either dtype.
    layer = QuantumLayer(with_huge_constants, {}, backend=NativeBackend(shots=20, seed=0))
    expected = qml.QNode(with_huge_constants, qml.device("default.qubit"))(rows[0].double())
    assert layer(rows).mean().item() == pytest.approx(expected.item(), abs=0.02)


@pytest.mark.parametrize("real", [True, False])
@few
@given(st.integers(0, 10**6), measurements, st.booleans())
def test_wires_that_are_brought_in_late(real, seed, measure, amplitudes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrangement, "CACHED_WIRES", 6)
        patch.setattr(arrangement, "MIN_EARLY_GATES", 1)
        patch.setattr(statevector, "TILE_BYTES", 2048)
        check(random_circuit(seed, 10, 40, real, measure, amplitudes), 10, 1, "amplitudes_in_lanes")
