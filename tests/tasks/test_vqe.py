import re

import numpy as np
import pandas as pd
import pennylane as qml
import pytest

from qtorch.backends import IBMBackend, NativeBackend
from qtorch.cli.checkpoint import load_run
from qtorch.models import VQE
from qtorch.physics.annni import ANNNI
from qtorch.physics.deuteron import Deuteron
from qtorch.physics.system import System
from tests.running import train


class Spins(System):
    """Two spins with a complex ground state, and no circuit of their own."""

    wires = 2

    def describe(self):
        return ["Two spins"]

    def hamiltonian(self):
        return qml.X(0) @ qml.Y(1) + 0.5 * qml.Z(0) + 0.3 * qml.X(1)

    def exact_energies(self, count=1):
        return np.linalg.eigvalsh(qml.matrix(self.hamiltonian()))[:count]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Solves into tmp_path/run without rendering the figures, which would take most of the time."""
    monkeypatch.setattr("qtorch.report.page._png_uri", lambda figure: "")
    return lambda *overrides, folder="run": train("model=vqe", *overrides, folder=tmp_path / folder)


def test_the_default_run(tmp_path):
    metrics = train("model=vqe", folder=tmp_path)
    assert metrics["energy"] == pytest.approx(-2.045670898, abs=1e-8)
    assert metrics["energy_exact"] == pytest.approx(-2.045670898, abs=1e-8)
    assert metrics["energy_extrapolated"] == pytest.approx(-2.2089, abs=1e-4)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'base64,[^"]+" alt="([^"]+)"', page) == [
        "Convergence",
        "Infinite basis",
        "Pauli terms, 2 states",
        "Pauli terms, 3 states",
        "Circuit",
    ]
    model, _ = load_run(tmp_path)
    assert model().item() == pytest.approx(metrics["energy"], abs=1e-12)
    assert model.state.angles.tolist() == pytest.approx([0.359100, 0.256883], abs=1e-6)


@pytest.mark.parametrize(("states", "energy"), [(1, -0.43658111), (5, -2.18359171), (100, -2.22122546)])
def test_any_basis_size(run, states, energy):
    assert run(f"system.states={states}")["energy"] == pytest.approx(energy, abs=1e-7)


@pytest.mark.parametrize(
    "optimizer", ["adam", "sgd", "qng", "spsa", "lbfgs", "cobyla", "powell", "nelder_mead", "cma"]
)
def test_each_optimizer(run, optimizer):
    assert run("system.states=2", f"optimizer={optimizer}", "trainer.max_steps=200")["energy_error"] < 1e-4


@pytest.mark.parametrize(("particles", "coupling"), [(3, -50), (4, 0), (4, 1), (7, 0.3), (12, 1)])
def test_lmg_ground_and_excited_states(run, particles, coupling):
    metrics = run("system=lmg", f"system.particles={particles}", f"system.coupling={coupling}")
    assert metrics["energy_error"] < 1e-8
    for level in range(1, particles + 1):
        assert metrics[f"excited/{level}/gap"] == pytest.approx(
            metrics[f"excited/{level}/gap_exact"], abs=1e-7
        )


@pytest.mark.parametrize(
    "overrides",
    [
        "system=shell",
        "system=shell system.nucleus=4He",
        "system=shell system.nucleus=7Li",
        "system=annni",
        "system=annni system.spins=7 system.kappa=0.8 system.h=0.1",
        "system=annni system.spins=6 system.h=0",
        "system=lih system.bond_length=4",
    ],
)
def test_each_system_reaches_its_target_by_default(run, overrides):
    metrics = run(*overrides.split())
    assert metrics["target_reached"]
    assert metrics["energy_error"] < 1e-8


@pytest.mark.parametrize("shots", [(None, 100), (100, None)])
def test_saved_angles_keep_their_circuit_on_another_backend(shots):
    trained, loaded = (VQE(ANNNI(spins=5), backend=NativeBackend(each)) for each in shots)
    assert trained.state.trial.name != loaded.state.trial.name
    loaded.load_state_dict(trained.state_dict())
    assert loaded.state.trial.name == trained.state.trial.name


@pytest.mark.parametrize("spins", [6, 11])
def test_a_loose_target_is_not_reached_in_the_wrong_state(run, spins):
    antiphase = ("system=annni", f"system.spins={spins}", "system.kappa=1", "system.h=0.1")
    metrics = run(
        *antiphase, "model.target_error=100", "optimizer=sgd", "optimizer.lr=1e-6", "trainer.max_steps=1"
    )
    assert not metrics["target_reached"]


def test_the_equation_of_motion_experiment(run, tmp_path):
    metrics = run("experiment=lmg_qeom")
    assert [metrics["excited/1/gap"], metrics["excited/2/gap"]] == pytest.approx([3.708099, 4], abs=1e-6)
    assert pd.read_csv(tmp_path / "run" / "levels.csv").count().tolist() == [5, 5, 5, 2, 3]


def test_a_system_without_a_circuit_gets_one_that_suits_it(run):
    assert run("~system", f"+system._target_={__name__}.Spins")["energy_error"] < 1e-8


def test_a_state_outside_the_physical_sector_is_no_success(run, monkeypatch, caplog):
    # A chemical potential: it leaves one particle's energy as it is, and favours two.
    hamiltonian = Deuteron.hamiltonian
    monkeypatch.setattr(Deuteron, "hamiltonian", lambda self: hamiltonian(self) + 10 * (qml.Z(0) + qml.Z(1)))
    with caplog.at_level("INFO"):
        metrics = run("system.states=2", "ansatz=brickwork")
    assert metrics["energy"] < metrics["energy_exact"]
    assert not metrics["target_reached"]
    assert "outside the physical sector" in caplog.text


def test_a_system_too_large_is_refused_before_its_hamiltonian_is_built(monkeypatch):
    monkeypatch.setattr(Spins, "wires", 60)
    monkeypatch.setattr(Spins, "hamiltonian", None)
    with pytest.raises(ValueError, match="60 qubits"):
        VQE(Spins())


def test_a_system_that_would_take_hours_is_refused(monkeypatch):
    monkeypatch.setattr(Spins, "wires", 24)
    terms = {qml.pauli.PauliWord({p: "X" for p in range(13) if n >> p & 1}): 1.0 for n in range(2**13)}
    monkeypatch.setattr(Spins, "hamiltonian", lambda _: qml.pauli.PauliSentence(terms).operation())
    with pytest.raises(ValueError, match="24 qubits with 8,192 Pauli terms"):
        VQE(Spins())


@pytest.mark.parametrize(
    ("overrides", "ending"),
    [
        ("optimizer=adam trainer.max_steps=2", "ended above its target.*steps ran out"),
        ("system.states=2 +backend.noise.two_wire=0.05", "ended above its target.*backend's noise"),
        ("system=lmg ansatz=mps model.layers=1", "stalled above its target.*\n(.*\n)*.*too simple"),
    ],
)
def test_a_run_above_its_target_says_why(run, caplog, overrides, ending):
    with caplog.at_level("INFO"):
        assert not run(*overrides.split())["target_reached"]
    assert re.search(ending, caplog.text)


def test_shots_give_honest_errors_and_follow_the_seed(run, tmp_path):
    settings = ("backend.shots=1000", "system.states=2", "trainer.max_steps=60", "model.repeats=200")
    metrics = run(*settings)
    assert metrics == run(*settings, folder="again")
    assert metrics["energy_noiseless"] - metrics["energy_exact"] < 0.02
    assert abs(metrics["energy"] - metrics["energy_noiseless"]) < 4 * metrics["energy_shot_error"]
    # At the optimum Z₀ = −Z₁, and XX and YY each have a basis of their own.
    variance = (0.218291 + 6.125) ** 2 * np.sin(0.594) ** 2 + 2 * 2.143304**2 * np.cos(0.594) ** 2
    assert metrics["energy_shot_error"] == pytest.approx(np.sqrt(variance / 200_000), rel=0.2)
    scan = pd.read_csv(tmp_path / "run" / "pauli_terms.csv")
    assert 0.6 < ((scan["mean"] - scan.exact) / scan.error).std() < 1.3


def test_lmg_gaps_have_errors_with_shots(run):
    metrics = run("system=lmg", "backend.shots=1000", "trainer.max_steps=40")
    assert metrics["excited/1/gap"] == pytest.approx(0.837722, abs=0.02)
    assert 0 < metrics["excited/1/gap_shot_error"] < 0.02


def test_each_pauli_term_on_a_fake_device(run, tmp_path):
    pytest.importorskip("qiskit_ibm_runtime")
    run("backend=ibm_fake", "backend.name=fake_manila", "system.states=2", "trainer.max_steps=2")
    scan = pd.read_csv(tmp_path / "run" / "pauli_terms.csv").set_index("term")
    for term, form in {
        "Z0": lambda theta: -np.cos(theta),
        "Z1": np.cos,
        "X0X1": np.sin,
        "Y0Y1": np.sin,
    }.items():
        rows = scan.loc[term]
        np.testing.assert_allclose(rows.exact, form(rows.theta), atol=1e-9)
        assert 0 < abs(rows["mean"] - rows.exact).max() < 0.3
        assert rows.error.between(1e-3, 1 / 32).all()


def test_mitigation_corrects_the_readout_of_a_fake_device():
    pytest.importorskip("qiskit_ibm_runtime")

    def bias(level):
        backend = IBMBackend(name="fake_manila", fake=True, shots=8192, seed=0, resilience_level=level)
        state = VQE(Deuteron(2), backend=backend).state  # It starts in |10⟩.
        return 1 + state.measure([qml.Z(0)], state.angles[None]).item()

    assert abs(bias(1)) < 0.02 < bias(0)


@pytest.mark.parametrize(
    "mistake", ["model.layers=2", "model.repeats=1", "model.target_error=0", "system.states=-1"]
)
def test_mistakes_name_their_setting(run, mistake):
    with pytest.raises(Exception, match=re.split("[.=]", mistake)[1]):
        run(mistake)
