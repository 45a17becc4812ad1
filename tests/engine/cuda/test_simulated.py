"""The CUDA kernels in the simulator, against ``default.qubit`` on the CPU engine's random circuits."""

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from tests.engine.test_strategies import check, random_circuit
from tests.reference import assert_matches, random_rows

STATE = "amplitudes_in_lanes"
DOUBLE, SINGLE = torch.float64, torch.float32


@pytest.mark.parametrize(
    ("seed", "wires", "rows", "real", "measure", "amplitudes", "dtype", "teams"),
    [
        (0, 1, 9, False, "expval", False, DOUBLE, 4),
        (1, 2, 5, False, "probs", True, DOUBLE, 2),
        (2, 3, 3, False, "state", True, DOUBLE, 1),
        (3, 3, 5, True, "probs", False, DOUBLE, 2),
        (4, 3, 9, True, "state", True, SINGLE, 4),
        (5, 4, 1, False, "probs", False, SINGLE, 1),
    ],
)
def test_a_small_state_stays_on_chip_in_one_launch_each_way(
    simulated_gpu, seed, wires, rows, real, measure, amplitudes, dtype, teams
):
    launches = simulated_gpu()
    circuit = random_circuit(seed, wires, 14, real, measure, amplitudes, dense=True)
    assert "on the GPU" in check(circuit, wires, rows, STATE, dtype).explain()
    assert [(call.backward, call.on_chip, call.teams) for call in launches] == [(0, 1, teams), (1, 1, teams)]


@pytest.mark.parametrize(
    ("seed", "wires", "rows", "real", "measure", "amplitudes", "dtype", "card", "parts"),
    [
        (6, 6, 1, False, "probs", True, DOUBLE, {}, 2),
        (7, 7, 1, True, "state", True, DOUBLE, {}, 2),
        (8, 6, 2, False, "expval", False, SINGLE, {"blocks": 4}, 2),
        (9, 5, 3, False, "probs", True, DOUBLE, {}, 1),
        (10, 4, 2, False, "state", False, DOUBLE, {}, 1),
    ],
)
def test_a_large_state_takes_several_passes_and_blocks(
    simulated_gpu, seed, wires, rows, real, measure, amplitudes, dtype, card, parts
):
    launches = simulated_gpu(**card)
    check(random_circuit(seed, wires, 20, real, measure, amplitudes, dense=True), wires, rows, STATE, dtype)
    assert {call.parts for call in launches if not call.on_chip} == {parts}


def controlled_layers(inputs, w):
    """Every form of gate, shared and for each row, with CZs that split its pairs by sign."""
    wires = inputs.shape[-1]
    qml.AngleEmbedding(inputs, range(wires), rotation="Y")
    for wire in range(wires - 1):
        qml.CZ([wire, wire + 1])
    for wire, angles in [(0, w), (wires - 1, inputs)]:
        qml.Rot(angles[0], angles[1], angles[2], wire)
        for gate in (qml.CRX, qml.CRZ, qml.CRY):
            gate(angles[1], [1, wire])
        qml.CNOT([wire, 1])
    return qml.probs(range(wires))


@pytest.mark.parametrize(
    ("wires", "rows", "teams"), [(3, 17, 16), (4, 9, 8), (5, 5, 4), (6, 3, 2), (8, 1, 1)]
)
def test_torques_add_up_across_a_warp_for_any_number_of_teams(simulated_gpu, wires, rows, teams):
    launches = simulated_gpu(threads=16, warp=16, tile_bytes=16 * 1024, blocks=64)
    backend = NativeBackend(strategy=STATE)
    assert_matches(controlled_layers, {"w": 3}, random_rows(rows, wires), backend=backend)
    assert {call.teams for call in launches} == {teams}


@pytest.mark.parametrize("value", [0, 1])
def test_controls_outside_the_tile_on_wires_that_may_still_be_0(simulated_gpu, value):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(5), rotation="Y")
        for wire in range(5):
            qml.ctrl(qml.RX, [5, (wire + 3) % 5], [value, wire % 2])(w[wire], wire)
        qml.CRY(w[0], [0, 5])
        return qml.state()

    simulated_gpu(tile_bytes=256)
    assert_matches(circuit, {"w": 5}, random_rows(1, 5), backend=NativeBackend(strategy=STATE))


def test_rows_take_turns_when_their_states_do_not_fit(simulated_gpu, monkeypatch):
    launches = simulated_gpu(blocks=4, memory=1 << 20)
    monkeypatch.setattr("qtorch.engine.cuda.grid.STATE_SHARE", 512)
    check(random_circuit(11, 5, 8, False, "probs", amplitudes=True), 5, 3, STATE)
    assert {(len(call.states), call.parts) for call in launches} == {(2 * 32, 2)}


@pytest.mark.parametrize(("seed", "real", "rows", "dtype"), [(0, True, 11, DOUBLE), (1, False, 3, SINGLE)])
def test_contraction(simulated_gpu, seed, real, rows, dtype):
    launches = simulated_gpu()
    assert (
        "tree contraction"
        in check(random_circuit(seed, 4, 14, real, "probs"), 4, rows, "contraction", dtype).explain()
    )
    assert len(launches) == 2


@pytest.mark.parametrize("wires", [2, 3])
def test_trainable_noise(simulated_gpu, wires):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(wires))
        qml.BasicEntanglerLayers(w[None, :wires], range(wires), rotation=qml.RY)
        qml.AmplitudeDamping(torch.sigmoid(w[-1]), 0)
        qml.CRX(w[0], [0, 1])
        qml.DepolarizingChannel(0.1, 1)
        return qml.expval(qml.Z(1)), qml.probs(range(wires))

    simulated_gpu()
    assert_matches(circuit, {"w": 4}, random_rows(2, wires), device=qml.device("default.mixed", wires=wires))


def test_trainable_complex_amplitudes_that_all_rows_share(simulated_gpu):
    def circuit(inputs, re, im):
        qml.AmplitudeEmbedding(torch.complex(re, im), range(3), pad_with=0.0)
        qml.BasicEntanglerLayers(inputs[None], range(3))
        return qml.probs([0, 2])

    simulated_gpu()
    assert_matches(circuit, {"re": 7, "im": 7}, random_rows(3, 3))


def embedded(inputs, w):
    qml.AmplitudeEmbedding(inputs, range(2), normalize=True)
    qml.RX(w, 0)
    return qml.expval(qml.Z(0))


def unnormalised(inputs, w):
    qml.AmplitudeEmbedding(inputs, range(2))
    return qml.expval(qml.Z(0))


def rotated(inputs, w):
    qml.RY(inputs[0] + w, 0)
    return qml.expval(qml.Z(0))


def not_unitary(inputs, w):
    qml.QubitUnitary(inputs.reshape(2, 2), 0)
    return qml.expval(qml.Z(0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("circuit", "strategy", "value", "message"),
    [
        (embedded, None, 0.0, "all zero"),
        (embedded, None, torch.inf, "NaN or infinity"),
        (unnormalised, None, 1.0, "norm 1"),
        (rotated, "contraction", torch.nan, "NaN or infinity"),
        (rotated, STATE, torch.nan, "NaN or infinity"),
        (not_unitary, None, 1.0, "not unitary"),
    ],
)
def test_one_bad_row_raises(simulated_gpu, circuit, strategy, value, message):
    simulated_gpu()
    layer = QuantumLayer(circuit, {"w": 1}, backend=NativeBackend(strategy=strategy))
    with pytest.raises(ValueError, match=message):
        layer(torch.tensor([[0.5, 0.5, 0.5, 0.5], [value] * 4]))


@pytest.mark.parametrize(("wires", "rows"), [(27, 1), (40, 1), (16, 1 << 24)])
def test_a_state_or_an_output_beyond_the_cards_memory_is_refused(simulated_gpu, wires, rows):
    def circuit(inputs, w):
        qml.StronglyEntanglingLayers(w, range(wires))
        return qml.probs(range(wires))

    simulated_gpu(tile_bytes=32 * 1024)
    with pytest.raises(MemoryError, match=r"can have 1\.0 GiB"):
        QuantumLayer(circuit, {"w": (3, wires, 3)})(torch.zeros(1, 1).expand(rows, 1))
