import pandas as pd
import pennylane as qml
import pytest
import torch
from hydra.utils import instantiate

from qtorch.cli.checkpoint import load_run
from qtorch.models.rl.baselines import Result
from qtorch.models.rl.gates import CircuitSize
from qtorch.tasks.ansatz_search import verdict
from tests.running import train


def energy_of_table(table, hamiltonian):
    gates = [
        qml.CNOT([int(row.control), row.wire])
        if row.gate == "CNOT"
        else getattr(qml, row.gate)(row.angle, row.wire)
        for row in table.itertuples()
    ]
    return qml.device("default.qubit").execute(qml.tape.QuantumScript(gates, [qml.expval(hamiltonian)]))


def test_a_short_run_reaches_chemical_accuracy_and_can_be_opened(tmp_path):
    metrics = train("model=rl_vqe", "model.episodes=25", "model.curriculum.start=1e-3", folder=tmp_path)
    assert metrics["energy_exact"] == pytest.approx(-7.844879, abs=1e-6)
    assert 0 < metrics["energy"] - metrics["energy_exact"] < 1.6e-3
    assert metrics["circuit/error"] == pytest.approx(metrics["energy_error"], abs=1e-10)
    methods = pd.read_csv(tmp_path / "comparison.csv").method.tolist()
    assert methods == ["Agent", "Random search", "Hardware-efficient", "UCCSD"]
    assert metrics["baseline/hardware_efficient_gates"] < metrics["baseline/trial_state_gates"]

    model, system = load_run(tmp_path)
    table = pd.read_csv(tmp_path / "circuit.csv")
    assert len(table) == metrics["circuit/gates"]
    assert table.angle.count() == metrics["parameters"]
    assert table.angle.abs().max() <= torch.pi
    assert energy_of_table(table, system.hamiltonian()) == pytest.approx(metrics["energy"], abs=1e-10)
    torch.testing.assert_close(model.trial_state().angles, torch.tensor(table.angle.dropna().to_numpy()))


def test_a_stalled_run_says_so_and_is_measured_with_the_backends_shots(tmp_path):
    overrides = "model.episodes=20", "model.max_gates=4", "backend.shots=100000"
    metrics = train("model=rl_vqe", *overrides, folder=tmp_path)
    assert 0 < abs(metrics["energy"] - metrics["energy_noiseless"]) < 5 * metrics["energy_shot_error"]
    assert metrics["target_reached"] == 0
    assert "stalled above its target" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("experiment", ["lih_rl", "lih_rl_bound", "lih_rl_published"])
def test_the_experiments_have_valid_settings(configure, experiment):
    model = configure(f"experiment={experiment}").model
    assert instantiate(model.agent, _convert_="all").memory > model.max_gates
    assert instantiate(model.curriculum).period < model.episodes


@pytest.mark.parametrize(
    ("agent", "random", "phrase"),
    [
        ((8, 0.9), (9, 0.1), "fewer gates"),
        ((9, 0.1), (9, 0.9), "at least as well"),
        ((30, 0.9), (9, 2), "closer"),
        ((9, 2), (30, 0.9), "at least as well"),
        ((9, 5), (9, 5.001), "at least as well"),
    ],
)
def test_the_verdict_credits_only_a_real_gain(agent, random, phrase):
    results = (Result(CircuitSize(gates, 0, 0), error) for gates, error in (agent, random))
    assert phrase in verdict(*results, exact=0, target=1)
