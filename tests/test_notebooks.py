from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)

FEWER_COLLECTIONS = "import gc; gc.set_threshold(20_000, 20, 20)"  # The imports take a fifth less time.

# Each runs after its notebook's last cell, and holds the text to what it says of the results.
CLAIMS = {
    "anomalies": """
assert runs["qae"].metrics["val/cut"] == cut and len(passing) > expected and passing.signal.mean() > 0.1
assert all(abs(run.metrics["test/auc_minus_forest"]) < 0.015 for run in runs.values())
""",
    "quick_start": "assert loss.sqrt() < 0.05 and run.metrics['test/accuracy'] > 0.9",
    "jet_tagging": """
circuit, dense, charge = rows.values()
assert min(circuit["auc"], dense["auc"]) > charge["auc"]
assert abs(circuit["power"] - dense["power"]) < 2 * dense["power_error"]
assert scored.score.notna().equals(scored.mass > 20) and run.metrics["test/auc"] > 0.8
qcd = run.table().query("label == 'QCD'")
kept = qcd.mass[qcd.score > run.metrics["test/significance_cut"]]
assert kept.between(60, 100).mean() > 1.2 * qcd.mass.between(60, 100).mean()
""",
    "tracking": "assert verdict.particles.found.mean() > 0.9 and verdict.tracks.fake.mean() < 0.05",
    "nuclear": """
np.testing.assert_allclose(found.vqe, [each.exact_energies()[0] for each in bases.values()], atol=1e-4)
np.testing.assert_allclose([nucleus.energy(each) for each in states], nucleus.exact_energies(3), atol=1e-4)
assert abs(sampled.sum() - 4) < 1e-6
""",
}


def test_notebook_is_saved_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(FEWER_COLLECTIONS))
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
