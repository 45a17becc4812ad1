import io
from functools import partial

import pennylane as qml
import pytest
import torch

from qtorch.models.rl import AgentSettings, AnsatzSearch, MovingThreshold
from qtorch.optim import LBFGS, SPSA

ADAM = partial(torch.optim.Adam, lr=3e-3, fused=True)
GHZ = -qml.Z(0) @ qml.Z(1) - qml.Z(1) @ qml.Z(2) - qml.X(0) @ qml.X(1) @ qml.X(2)


def energy_in_pennylane(model):
    trial = model.trial_state()

    @qml.qnode(qml.device("default.qubit"))
    def circuit():
        trial.circuit(trial.angles)
        return qml.expval(model.system.hamiltonian())

    return float(circuit())


def test_the_agent_learns_the_shortest_circuit(spins):
    torch.manual_seed(0)
    agent = AgentSettings(hidden=[64], steps_per_update=2, target_period=25, exploration_decay=0.996)
    model = AnsatzSearch(spins(GHZ), ADAM, episodes=400, max_gates=8, agent=agent)
    first, *_, last = model.steps()
    assert first["success_rate"] < 0.6 < 0.9 < last["success_rate"]
    assert last["mean_gates"] < 4 < 6 < first["mean_gates"]
    assert last["best_gates"] == 3
    assert energy_in_pennylane(model) == pytest.approx(-3, abs=1e-5)


def test_a_target_that_an_excited_state_would_meet_is_lowered(spins):
    # The start |00⟩ is an excited state, 0.001 above |10⟩.
    torch.manual_seed(0)
    model = AnsatzSearch(spins(0.0005 * qml.Z(0) - qml.Z(1)), ADAM, episodes=10, max_gates=4)
    list(model.steps())
    assert energy_in_pennylane(model) == pytest.approx(-1.0005, abs=1e-4)


def test_a_lower_bound_serves_in_place_of_the_exact_energy(spins):
    torch.manual_seed(0)
    system = spins(qml.Z(0) @ qml.Z(1) + qml.X(0) + qml.X(1) + 2 * qml.I(0))
    curriculum = MovingThreshold(start=4, period=25, successes=1)
    model = AnsatzSearch(system, ADAM, 150, max_gates=8, reference="bound", curriculum=curriculum)
    assert model.reference == -1
    *_, last = model.steps()
    assert last["threshold"] <= curriculum.margin + 1e-5
    assert energy_in_pennylane(model) == pytest.approx(2 - 5**0.5, abs=1.6e-3)


def test_a_resumed_search_is_identical(lih):
    def build(seed):
        torch.manual_seed(seed)
        agent = AgentSettings(hidden=[16], memory=300, target_period=7, exploration_decay=0.98)
        curriculum = MovingThreshold(start=0.04, period=35, successes=2)
        return AnsatzSearch(lih, ADAM, episodes=110, max_gates=8, curriculum=curriculum, agent=agent)

    whole, resumed, file = build(0), build(1), io.BytesIO()
    steps = whole.steps()
    next(steps)
    progress = whole.progress()
    rest = list(steps)  # Before saving, to show that the progress is a copy.
    torch.save(progress, file)
    file.seek(0)
    resumed.restore(torch.load(file, weights_only=True))
    assert [each["episodes"] for each in rest] == [100, 110]
    assert list(resumed.steps()) == rest
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.records.state_dict() == whole.records.state_dict()
    assert (resumed.seed, resumed.stage) == (whole.seed, whole.stage)


@pytest.mark.parametrize(("hamiltonian", "gates"), [(qml.Y(0) + qml.Z(0), 1), (-qml.Z(0) - qml.Z(1), 0)])
def test_solves_one_qubit_and_a_state_that_needs_no_gate(spins, hamiltonian, gates):
    torch.manual_seed(0)
    model = AnsatzSearch(spins(hamiltonian), ADAM, episodes=20, max_gates=5)
    assert list(model.steps())[-1]["best_gates"] == gates
    assert energy_in_pennylane(model) == pytest.approx(model.exact, abs=1e-5)


def test_refuses_a_hamiltonian_whose_lowest_state_is_unphysical(spins):
    with pytest.raises(ValueError, match="below the physical ground state"):
        AnsatzSearch(spins(GHZ, unphysical=1))


def test_refuses_a_wide_system_before_building_its_matrix(spins):
    with pytest.raises(ValueError, match="up to 8 qubits, not 40"):
        AnsatzSearch(spins(qml.Z(39)))


@pytest.mark.parametrize(
    "settings",
    [
        {"episodes": 0},
        {"target_error": 0},
        {"reference": "lowest"},
        {"max_gates": 50_000},
        {"optimizer": LBFGS},
        {"optimizer": SPSA},
    ],
)
def test_refuses_bad_settings(spins, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        AnsatzSearch(spins(GHZ), **settings)
