import json
import re

import pandas as pd
import pytest

from qtorch.cli.checkpoint import load_run
from qtorch.runs import results
from tests.running import train

# A pairing force in the lower of two neutron orbits.
SNT = "0 2 2 2\n1 0 1 3 1\n2 0 1 1 1\n2 0\n1 1 0.0\n2 2 3.0\n1 0\n1 1 1 1 0 -2.5\n"


def test_a_run_stopped_short_writes_its_results_and_says_so(tmp_path):
    train("model=adapt_vqe", "model.max_layers=5", "model.target_error=null", folder=tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert metrics["energy"] > metrics["energy_exact"] + 0.1
    assert (metrics["layers"], metrics["parameters"], metrics["target_reached"]) == (5, 5, 0)
    assert pd.read_csv(tmp_path / "layers.csv")["cnots"].sum() == metrics["cnots"]
    assert pd.read_csv(tmp_path / "levels.csv")["J_exact"][:2].tolist() == pytest.approx([0, 2], abs=1e-6)
    assert "SCHEMATIC" in page
    assert "it has reached model.max_layers=5" in page
    assert "stalled" not in page
    titles = ["Error against layers", "CNOTs against layers", "Levels", "Occupations"]
    assert re.findall(r'base64,[^"]+" alt="([^"]+)"', page) == titles


def test_the_checkpoint_opens_without_the_interaction_file(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "render_page", lambda **_: "")
    (file := tmp_path / "pairing.snt").write_text(SNT)
    overrides = ("model=adapt_vqe", "system.nucleus=He6", f"system.interaction='{file}'", "model.states=2")
    metrics = train(*overrides, folder=tmp_path / "run")
    file.unlink()
    model, system = load_run(tmp_path / "run")
    found = [system.energy(ansatz.amplitudes(system)) for ansatz in model.levels]
    assert found == [metrics["energy"], metrics["excited/1/energy"]] == pytest.approx([-2.5, 0], abs=1e-7)


def test_a_degenerate_level_has_no_fidelity(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "render_page", lambda notes, **_: "\n".join(notes))
    # Pairing between two protons: the states with J = 2 and 4 have one energy.
    (file := tmp_path / "pairing.snt").write_text("1 0 2 2\n1 0 2 5 -1\n1 0\n1 1 0.0\n1 0\n1 1 1 1 0 -3\n")
    overrides = ("model=adapt_vqe", "system.nucleus=6Be", f"system.interaction='{file}'", "model.states=2")
    metrics = train(*overrides, folder=tmp_path / "run")
    assert (metrics["fidelity"], metrics["excited/1/gap"]) == pytest.approx((1, 3))
    assert "excited/1/fidelity" not in metrics
    assert metrics["excited/1/target_reached"]
    assert "degenerate" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


def test_a_target_met_by_another_state_is_not_reached(tmp_path, monkeypatch, real_data):
    monkeypatch.setattr(results, "render_page", lambda notes, **_: "\n".join(notes))
    lithium = "system.nucleus=6Li", f"system.interaction='{real_data}/interactions/ckpot.snt'"
    metrics = train(
        "model=adapt_vqe", *lithium, "model.target_error=0.1", "model.restarts=0", folder=tmp_path
    )
    assert metrics["energy_relative_error"] < 0.1
    assert (metrics["target_reached"], metrics["J"]) == pytest.approx((0, 3))
    assert "ground state has not been found" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_excited_level_has_a_target_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "render_page", lambda **_: "")
    # Bare determinants mix the levels, so they meet this target only in energy.
    loose = "model.states=2", "model.target_error=1", "model.max_layers=0"
    metrics = train("model=adapt_vqe", *loose, folder=tmp_path)
    assert metrics["excited/1/energy_error"] < abs(metrics["energy_exact"])
    assert metrics["excited/1/target_reached"] == 0


def test_mitigation_acts_on_a_fake_device(tmp_path):
    pytest.importorskip("qiskit_ibm_runtime")
    (file := tmp_path / "pairing.snt").write_text("0 1 2 2\n1 0 1 3 1\n1 0\n1 1 0.0\n1 0\n1 1 1 1 0 -2.5\n")
    small = (
        "system.nucleus=6He",
        f"system.interaction='{file}'",
        "backend.name=fake_manila",
        "backend.shots=4096",
    )
    levels = ("model.measurement.resilience_levels=[0,1]", "model.states=1")
    metrics = train("experiment=shell_li6_ibm", *small, *levels, folder=tmp_path / "run")
    assert metrics["unmitigated/energy_error"] > 4 * metrics["unmitigated/energy_shot_error"]
    assert metrics["readout_mitigated/energy_error"] < metrics["unmitigated/energy_error"] / 2
    assert "On the backend" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
