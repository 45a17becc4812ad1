"""The IBM backend on Qiskit's fake devices."""

import copy
import pickle
import subprocess
import sys
from functools import reduce

import numpy as np
import pytest
from hydra.utils import instantiate
from qiskit.quantum_info import Operator
from qiskit.transpiler import StagedPassManager
from qiskit_aer.noise import NoiseModel
from scipy.linalg import expm

from qtorch.backends import IBMBackend, calibrated_noise
from qtorch.backends.device import Batch
from qtorch.backends.ibm import BudgetError, errors, fake
from qtorch.backends.ibm.translation import Translation
from qtorch.backends.sampling import settings
from qtorch.circuit.program import Angle, Channel, Marginal, Operand, Program, Reflection, Rotation, Term

MATRICES = {
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
    "H": np.array([[1, 1], [1, -1]]) / np.sqrt(2),
    0: np.diag([1, 0]),
    1: np.diag([0, 1]),
}


def free(element):
    return Angle(0, element, 1.0, 0.0)


def matrix(pairs, wires=3):
    return reduce(np.kron, [MATRICES.get(dict(pairs).get(wire), np.eye(2)) for wire in range(wires)])


def unitary(gates, row):
    total = np.eye(8)
    for gate in gates:
        if isinstance(gate, Rotation):
            radians = gate.angle.scale * row[gate.angle.element] + gate.angle.offset
            action = expm(-0.5j * radians * matrix(gate.word))
        else:
            action = matrix([(gate.wire, gate.name)])
        total = (np.eye(8) + matrix(gate.controls) @ (action - np.eye(8))) @ total
    return total


PROGRAM = Program(
    wires=3,
    operands=(Operand(3, True),),
    gates=(
        *(Rotation(((wire, "XYY"[wire]),), free(wire)) for wire in range(3)),
        Reflection("X", 2, ((0, 1),)),
        Reflection("X", 1, ((2, 1),)),
    ),
    columns=7,
    terms=(
        Term(0, 1.0, ((0, "Z"),)),
        Term(1, 0.5, ((1, "X"),)),
        Term(1, 0.25, ()),
        Term(2, 1.0, ((2, "X"), (0, "Y"), (1, "X"))),
    ),
    marginals=(Marginal(3, (2, 0)),),
)
ANGLES = np.array([[0.9, 1.2, 0.2], [2.6, -1.0, 0.5]])
COINS = Program(1, (), (Reflection("H", 0),), 1, (Term(0, 1.0, ((0, "Z"),)),))


def exact(row):
    state = unitary(PROGRAM.gates, row)[:, 0]
    output = np.zeros(7)
    for term in PROGRAM.terms:
        output[term.column] += term.coefficient * (state.conj() @ matrix(term.word) @ state).real
    output[3:] = (abs(state) ** 2).reshape(2, 2, 2).sum(1).T.ravel()
    return output


def error_of(**options):
    (output,) = IBMBackend(fake=True, seed=0, **options).run([Batch(PROGRAM, ANGLES)])
    return abs(output - [exact(row) for row in ANGLES]).max()


def tosses(backend, rows=20):
    return backend.run([Batch(COINS, np.zeros((rows, 0)))])[0]


@pytest.mark.parametrize(
    "gate",
    [
        *(Reflection(name, 1, on) for name in "XZH" for on in [(), ((0, 0),), ((2, 1), (0, 0))]),
        *(Rotation(((1, axis),), free(1), on) for axis in "XYZ" for on in [(), ((2, 0), (0, 1))]),
        *(Rotation((), free(1), on) for on in [(), ((1, 1),), ((2, 0), (0, 1))]),
        Rotation(((2, "X"), (0, "Y"), (1, "Z")), free(1)),
        Rotation(((0, "Y"), (2, "X")), Angle.constant(0.4), ((1, 0),)),
    ],
)
def test_translation_is_the_same_unitary(gate):
    gates = (Rotation(((1, "Y"),), free(0)), Rotation(((0, "Z"),), free(2)), gate, Reflection("H", 1))
    translation = Translation(Program(3, (Operand(3, True),), gates, 0))
    for index, row in enumerate(ANGLES):
        values = {key: each[index] for key, each in translation.values(ANGLES).items()}
        ours = Operator(translation.circuit.assign_parameters(values)).reverse_qargs()
        assert ours.equiv(unitary(gates, row))


@pytest.mark.parametrize("level", range(4))
def test_values_at_each_optimization_level(level):
    assert error_of(shots=8000, optimization_level=level) < 0.07


@pytest.mark.parametrize("resilience", [0, 1])
def test_permuted_layout_with_routing_on_a_large_device(resilience):
    assert not fake.fake_device("fake_fez").coupling_map.graph.has_edge(5, 2)
    assert error_of(name="fake_fez", layout=[5, 3, 2], shots=8000, resilience_level=resilience) < 0.1


@pytest.mark.parametrize("level", [1, 2])
def test_mitigation_removes_readout_error(level):
    options = {"name": "fake_manila", "layout": [2, 1, 3], "shots": 16000}  # Qubit 2 misreads one in ten.
    assert error_of(**options, resilience_level=level) < error_of(**options) / 2


def test_the_used_qubits_keep_the_noise_that_qiskit_gives_them():
    device = fake.fake_device("fake_manila")
    whole, part = NoiseModel.from_backend(device), fake._noise(device, (2, 3))
    assert part._local_quantum_errors["cx"][1, 0] == whole._local_quantum_errors["cx"][3, 2]
    assert part._local_quantum_errors["sx"][0,] == whole._local_quantum_errors["sx"][2,]
    assert part._local_readout_errors[1,] == whole._local_readout_errors[3,]


@pytest.mark.parametrize("resilience", [0, 1, 2])
def test_shots_follow_the_seed_and_are_fresh_on_each_call(resilience):
    def two_calls(seed):
        backend = IBMBackend(fake=True, seed=seed, shots=128, resilience_level=resilience)
        return np.stack([backend.run([Batch(PROGRAM, ANGLES)])[0] for _ in range(2)])

    first = two_calls(0)
    assert (first == two_calls(0)).all()
    assert (first != two_calls(1)).any()
    assert (first[0] != first[1]).any()


def test_rows_and_batches_have_independent_shots():
    batch = Batch(COINS, np.zeros((300, 0)))
    one, other = IBMBackend(fake=True, seed=0, shots=100).run([batch, batch])
    assert one.std() == pytest.approx(0.1, rel=0.2)
    assert abs(np.corrcoef(one[:, 0], other[:, 0])[0, 1]) < 0.2


def test_a_circuit_is_transpiled_once_for_all_copies(monkeypatch):
    calls, run = [], StagedPassManager.run
    monkeypatch.setattr(StagedPassManager, "run", lambda *arguments: calls.append(1) or run(*arguments))
    backend = IBMBackend(fake=True, name="fake_lima")
    for rows, each in enumerate([backend, copy.deepcopy(backend), pickle.loads(pickle.dumps(backend))]):
        assert tosses(each, rows + 1).shape == (rows + 1, 1)
    assert len(calls) == 1


def test_the_transpiled_circuit_and_its_qubits_can_be_seen():
    backend = IBMBackend(fake=True, name="fake_manila", layout=[4, 2, 3], shots=1)
    copy.deepcopy(backend).run([Batch(PROGRAM, ANGLES)])
    target = fake.fake_device("fake_manila").target
    assert len(backend.device_circuits()) == len(settings(PROGRAM))
    for each in backend.device_circuits():
        assert each.qubits == (4, 2, 3)
        used = [
            (gate.name, tuple(each.circuit.find_bit(q).index for q in gate.qubits)) for gate in each.circuit
        ]
        assert all(target.instruction_supported(*gate) for gate in used)
        assert tuple(qubits[0] for name, qubits in used if name == "measure") == each.read
        assert "Qubits [4, 2, 3] of fake_manila" in str(each)
        assert "q_4" in str(each)


@pytest.mark.parametrize(("name", "delay"), [("fez", 250e-6), ("miami", 4e-3), ("melbourne", 250e-6)])
def test_seconds_follow_the_devices_repetition_delay(name, delay):
    backend = IBMBackend(fake=True, name=f"fake_{name}", shots=1000)
    forecast = backend.forecast(lambda: tosses(backend, rows=100))
    assert (forecast.jobs, forecast.executions, backend.spent) == (1, 100_000, 0)
    assert 2 + 100_000 * delay < forecast.seconds < 2 + 100_000 * (delay + 10e-6)


def test_constants_and_empty_batches_cost_nothing():
    constant = Program(1, (), (), 1, (Term(0, 2.0, ()),))
    backend = IBMBackend(fake=True, budget=0)
    ones, none = backend.run([Batch(constant, np.zeros((2, 0))), Batch(PROGRAM, np.zeros((0, 3)))])
    assert (ones.tolist(), none.shape) == ([[2.0], [2.0]], (0, 7))
    with pytest.raises(BudgetError):
        tosses(backend)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shots": None}, "shots"),
        ({"shots": 10**8}, "do not fit"),
        ({"fake": "no"}, "true or false"),
        ({"mode": "fast"}, "mode"),
        ({"budget": -1}, "budget"),
        ({"max_seconds": float("inf")}, "max_seconds must be a number, not inf"),
        ({"max_seconds": -1}, "max_seconds"),
        ({"seed": True}, "seed"),
        ({"layout": "012"}, "layout must be a list"),
        ({"resilience_level": 3}, "resilience_level"),
        ({"layout": [1, 1, 2]}, "twice"),
        ({"layout": [0, 1]}, "lists 2 qubits"),
        ({"layout": [0, 1, 156]}, "0 to 155"),
        ({"layout": [0, 70, 150]}, "After routing"),
        ({"layout": [0, 70, 150], "resilience_level": 1}, "resilience_level=0"),
        ({"name": "fake_nowhere"}, "fake_manila"),
        ({"name": "fake_armonk"}, "has 3 wires"),
        ({"name": "fake_fez", "fake": False}, "backend=ibm_fake"),
        ({"layout": [0, 1, 2], "fake": False}, "needs a name"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        IBMBackend(**{"fake": True} | options).run([Batch(PROGRAM, ANGLES)])


def test_channels_and_nan_are_refused():
    noisy = Program(1, (), (Channel((0,), (1, 0, 0, 1)),), 1, COINS.terms)
    with pytest.raises(ValueError, match="not a Channel"):
        IBMBackend(fake=True).run([Batch(noisy, np.zeros((1, 0)))])
    with pytest.raises(ValueError, match="NaN"):
        IBMBackend(fake=True).run([Batch(PROGRAM, ANGLES * np.nan)])


def test_qiskit_is_imported_only_to_run():
    code = (
        "import sys, qtorch.backends as b; b.IBMBackend(fake=True).describe(); print('qiskit' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_missing_qiskit_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[ibm\]"'):
        IBMBackend(fake=True)


def test_the_configs_give_the_constructors_defaults(configure):
    for name, is_fake in (("ibm", False), ("ibm_fake", True)):
        built = instantiate(configure(f"backend={name}", "seed=3").backend)
        assert built.options == IBMBackend(fake=is_fake, seed=3).options


def test_calibrated_noise_follows_the_layout():
    device = fake.fake_device("fake_manila")
    noise = calibrated_noise("fake_manila", [2, 1])
    for wire, qubit in enumerate([2, 1]):
        reported = device.properties().qubit_property(qubit)
        assert noise.readout[wire] == reported["prob_meas1_prep0"][0]
        assert noise.readout_one[wire] == reported["prob_meas0_prep1"][0]
    damping, dephasing = np.array(noise.amplitude_damping), np.array(noise.phase_damping)
    kept = (1 - damping) ** noise.two_wire_duration
    coherence = np.sqrt(kept * (1 - dephasing) ** noise.two_wire_duration)
    fidelity = np.prod((1 - np.array(noise.two_wire)) * (1 + 2 * coherence + kept) / 4)
    assert 4 / 5 * (1 - fidelity) == pytest.approx(device.target["cx"][2, 1].error, rel=0.01)
    assert 0 < calibrated_noise("fake_fez").two_wire < 0.01
    with pytest.raises(ValueError, match="0 to 4"):
        calibrated_noise("fake_manila", [5])
