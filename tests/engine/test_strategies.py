"""Every execution strategy against ``default.qubit``, on seeded random circuits."""

import re
from functools import partial
from unittest.mock import patch

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group, unitary_group

from qtorch.backends import NativeBackend
from qtorch.engine import job, statevector
from tests.reference import assert_matches, random_rows

FEATURES, WEIGHTS = 5, 9
REAL = [qml.RY, qml.RY, qml.RY, qml.CNOT, qml.CZ, qml.Hadamard, qml.PauliX, qml.PauliZ, qml.CRY, qml.SWAP]
REAL += [qml.Toffoli, qml.SingleExcitation, qml.DoubleExcitation, qml.CH]
COMPLEX = [*REAL, qml.RX, qml.RZ, qml.Rot, qml.S, qml.T, qml.PauliY, qml.PhaseShift, qml.CRX, qml.CRZ, qml.CY]
COMPLEX += [qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY, qml.ControlledPhaseShift, qml.U3, qml.SX]
seeded = settings(max_examples=15, deadline=None, derandomize=True, database=None, phases=[Phase.generate])


def random_circuit(seed, wires, gates, real, measure, amplitudes=False, dense=False, shared=False):
    """A quantum function whose gates, wires and angles all follow from the seed."""
    rng = np.random.default_rng(seed)

    def some_wires(count):
        return rng.permutation(wires)[:count].tolist()

    def pauli_word(length, letters="XYZ"):
        return "".join(rng.choice(list(letters), length))

    def angles(count):
        return [
            (int(rng.integers(FEATURES + WEIGHTS + 2)), float(rng.choice([1, 1, -0.7]))) for _ in range(count)
        ]

    steps = []
    for _ in range(gates):
        roll, width = rng.random(), int(rng.integers(1, wires + 1))
        kinds = [kind for kind in (REAL if real else COMPLEX) if kind.num_wires <= wires]
        kind = kinds[rng.integers(len(kinds))]
        if roll < 0.1:
            word = "Y" + pauli_word(min(width, 4) - 1, "XZ") if real else pauli_word(min(width, 4))
            steps.append((qml.PauliRot, angles(1), (word, some_wires(len(word))), []))
        elif roll < 0.2 and dense:
            chosen = some_wires(min(width, 3))
            matrix = (ortho_group if real else unitary_group).rvs(2 ** len(chosen), random_state=rng)
            steps.append((qml.QubitUnitary, [], (matrix, chosen), []))
        else:
            chosen = some_wires(
                kind.num_wires + (roll > 0.9) * (min(width, 6) if dense else kind.num_wires < 3)
            )
            controls = [(wire, int(rng.integers(2))) for wire in chosen[kind.num_wires :]]
            steps.append((kind, angles(kind.num_params), (chosen[: kind.num_wires],), controls))
    prepared = some_wires(int(rng.integers(min(wires, 3), wires + 1)))
    length = min(FEATURES, 2 ** len(prepared))
    words = [
        qml.pauli.PauliWord(dict(zip(some_wires(3), pauli_word(3), strict=False))).operation()
        for _ in range(3)
    ]
    read = some_wires(int(rng.integers(1, (wires if dense else min(wires, 3)) + 1)))

    def circuit(inputs, w):
        values = [
            *(w[:FEATURES] if shared else inputs),
            *w,
            *torch.tensor([0.3, np.pi / 2], dtype=torch.float64),
        ]
        if amplitudes:
            qml.AmplitudeEmbedding(inputs[:length], prepared, pad_with=0.0)
        for wire in range(0, wires, 2):
            qml.RY(w[wire % WEIGHTS], wire)
        for kind, chosen, rest, controls in steps:
            op = kind(*(values[index] * scale for index, scale in chosen), *rest)
            if controls:
                qml.ctrl(op, [wire for wire, _ in controls], [bit for _, bit in controls])
        if measure == "state":
            return qml.state()
        total = qml.Hamiltonian([0.5, -1.5, 2.0], words)
        return [
            qml.expval(qml.Z(read[0])),
            qml.expval(total),
            *([qml.probs(read)] if measure == "probs" else []),
        ]

    return circuit


def check(circuit, wires, rows, strategy, dtype=torch.float64):
    device, backend = qml.device("default.qubit", wires=wires), NativeBackend(strategy=strategy)
    return assert_matches(
        circuit, {"w": WEIGHTS}, random_rows(rows, FEATURES), backend=backend, dtype=dtype, device=device
    )


measurements = st.sampled_from(["expval", "probs", "state"])
dtypes = st.sampled_from([torch.float64, torch.float64, torch.float32])
tiles = st.sampled_from([4096, 32 * 1024, 256 * 1024])


@pytest.mark.parametrize("real", [True, False])
@seeded
@given(st.integers(0, 10**6), st.integers(1, 10), measurements, st.booleans(), dtypes, tiles)
def test_rows_in_lanes(real, seed, wires, measure, amplitudes, dtype, tile):
    circuit = random_circuit(seed, wires, 30, real, measure, amplitudes, dense=True)
    with patch.object(statevector, "TILE_BYTES", tile):
        assert "rows in the SIMD lanes" in check(circuit, wires, 3, "rows_in_lanes", dtype).explain()


@pytest.mark.parametrize("real", [True, False])
@seeded
@given(st.integers(0, 10**6), st.integers(8, 13), measurements, st.booleans(), dtypes, tiles)
def test_amplitudes_in_lanes(real, seed, wires, measure, amplitudes, dtype, tile):
    circuit = random_circuit(seed, wires, 70, real, measure, amplitudes, dense=True)
    with patch.object(statevector, "TILE_BYTES", tile):
        layer = check(circuit, wires, 2, "amplitudes_in_lanes", dtype)
        assert "amplitudes in the SIMD lanes" in layer.explain()


@pytest.mark.parametrize("real", [True, False])
@seeded
@given(st.integers(0, 10**6), st.integers(1, 8), st.sampled_from([1, 2, 19]), dtypes)
def test_shared_operator(real, seed, wires, rows, dtype):
    circuit = random_circuit(seed, wires, 12, real, "state", amplitudes=True, dense=True, shared=True)
    assert "shared operator" in check(circuit, wires, rows, "shared_operator", dtype).explain()


@pytest.mark.parametrize("kept_bytes", [0, job.KEPT_BYTES])
def test_shared_operator_on_more_amplitudes_than_lanes(kept_bytes, monkeypatch):
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, range(6), pad_with=0.0)
        qml.StronglyEntanglingLayers(w, range(6))
        return qml.probs([0, 4])

    monkeypatch.setattr(job, "KEPT_BYTES", kept_bytes)
    backend = NativeBackend(strategy="shared_operator")
    assert (
        "shared operator"
        in assert_matches(circuit, {"w": (1, 6, 3)}, random_rows(11, 37), backend=backend).explain()
    )


@pytest.mark.parametrize("real", [True, False])
@seeded
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from(["expval", "probs"]), dtypes)
def test_contraction(real, seed, wires, measure, dtype):
    explained = check(
        random_circuit(seed, wires, 14, real, measure), wires, 3, "contraction", dtype
    ).explain()
    assert "tree contraction" in explained
    assert "state vector" not in explained


@pytest.mark.parametrize("rows", [1, 11])
@seeded
@given(st.integers(0, 10**6), st.integers(1, 7), st.booleans(), st.sampled_from(["expval", "probs"]), dtypes)
def test_matrix_product(rows, seed, wires, real, measure, dtype):
    circuit = random_circuit(seed, wires, 16 if wires < 3 else 7, real, measure)
    assert "matrix product state" in check(circuit, wires, rows, "matrix_product", dtype).explain()


@seeded
@given(st.integers(0, 10**6), st.integers(9, 14), st.sampled_from(["expval", "probs"]), st.booleans())
def test_sparse_circuits_on_the_planners_own_choice(seed, wires, measure, amplitudes):
    check(random_circuit(seed, wires, 12, False, measure, amplitudes), wires, 2, None)


def test_sparse_circuits_are_pruned_and_split_by_cost():
    def circuit(inputs, w):
        for layers, group in zip(w, ([0, 2, 4, 6, 8, 10], [1, 3, 5, 7, 9, 11]), strict=True):
            qml.AngleEmbedding(inputs, group[:FEATURES])
            qml.StronglyEntanglingLayers(layers, group)
        qml.RX(inputs[0], 12)
        qml.CNOT([0, 12])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    explained = assert_matches(circuit, {"w": (2, 6, 6, 3)}, random_rows(2, FEATURES)).explain()
    assert "outside the light cone" in explained
    assert re.findall(r" on (\d+) wires", explained) == ["6", "6"], explained


@pytest.mark.parametrize("measure", ["probs", "state"])
def test_workers_share_one_large_state(measure, monkeypatch, request):
    splits, split = [], job.Job._split

    def recorded(self, rows):
        splits.append(split(self, rows))
        return splits[-1]

    monkeypatch.setattr(job.Job, "_split", recorded)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    check(random_circuit(5, 16, 70, False, measure, amplitudes=True, dense=True), 16, 1, None)
    assert any(each.together and each.workers == 2 for each in splits)


@pytest.mark.parametrize("strategy", ["rows_in_lanes", "amplitudes_in_lanes", "contraction"])
@pytest.mark.parametrize("kept_bytes", [0, job.KEPT_BYTES])
def test_several_groups_of_rows_with_states_kept_or_recomputed(strategy, kept_bytes, monkeypatch):
    monkeypatch.setattr(job, "KEPT_BYTES", kept_bytes)
    check(random_circuit(3, 7, 25, False, "probs", amplitudes=strategy != "contraction"), 7, 37, strategy)


@pytest.mark.parametrize("strategy", ["rows_in_lanes", "amplitudes_in_lanes"])
def test_trainable_starting_amplitudes_shared_by_many_rows(strategy):
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(w, range(7), pad_with=0.0)
        qml.BasicEntanglerLayers(inputs.reshape(2, 7), range(7))
        return qml.probs([0, 6])

    assert_matches(circuit, {"w": 100}, random_rows(20, 14), backend=NativeBackend(strategy=strategy))


def test_real_circuits_take_the_real_path():
    explained = check(random_circuit(1, 5, 30, True, "state"), 5, 2, None).explain()
    assert "real state vector" in explained


def test_gates_that_only_relabel_the_final_state_take_no_pass_over_it(monkeypatch):
    monkeypatch.setattr(statevector, "TILE_BYTES", 32 * 1024)

    def circuit(inputs, w, tail=True):
        qml.AngleEmbedding(inputs, range(14))
        qml.BasicEntanglerLayers(w, range(14), rotation=qml.RY)
        for wire in range(14 * tail):
            qml.CZ([wire, (wire + 5) % 14])
            qml.CNOT([(wire + 3) % 14, wire])
            qml.X(wire)
        return [qml.expval(pauli(wire) @ qml.Z(wire + 1)) for wire in range(13) for pauli in (qml.X, qml.Y)]

    backend = NativeBackend(strategy="amplitudes_in_lanes")
    layers = [
        assert_matches(partial(circuit, tail=tail), {"w": (2, 14)}, random_rows(1, 14), backend=backend)
        for tail in (True, False)
    ]
    passes = [re.findall(r"(\d+) pass", layer.explain()) for layer in layers]
    assert passes[0] == passes[1] != []
