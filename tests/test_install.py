"""The wheel, installed in an environment of its own and run outside the checkout."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index"]


def run(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # From a copy, since an old build or egg-info folder could supply what the packaging leaves out.
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "qtorch", source / "qtorch", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(*PIP, "wheel", *OFFLINE, "--no-build-isolation", "--wheel-dir", "dist", ".", folder=source)
    return next(source.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    """The scripts of an environment with the wheel, which borrows only our dependencies."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    scripts = Path(paths["scripts"])
    run(*PIP, "--python", scripts / "python", "install", *OFFLINE, "--no-compile", wheel, folder=folder)
    # A folder named here joins the path, but its own .pth files, and so an editable install, do not.
    (Path(paths["purelib"]) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    origin = run(scripts / "python", "-c", "import qtorch; print(qtorch.__file__)", folder=folder)
    assert Path(origin.stdout.strip()).resolve().is_relative_to(folder.resolve())
    return scripts


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = (path.relative_to(ROOT) for path in (ROOT / "qtorch").rglob("[!.]*") if path.is_file())
    with zipfile.ZipFile(wheel) as archive:
        assert {path.as_posix() for path in files if "__pycache__" not in path.parts} <= set(
            archive.namelist()
        )


def test_every_import_is_a_declared_dependency():
    def normal(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [each for group in project["optional-dependencies"].values() for each in group]
    declared = set(map(normal, [*project["dependencies"], *extras]))
    imported = set()
    for file in (ROOT / "qtorch").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    modules = {name.partition(".")[0] for name in imported} - {"qtorch", *sys.stdlib_module_names}
    providers = packages_distributions()
    assert [name for name in modules if declared.isdisjoint(map(normal, providers.get(name, [name])))] == []


def test_the_installed_command_trains(scripts, tmp_path):
    short = ["data.simulated_events=3", "trainer.max_steps=3"]
    finished = run(scripts / "qtorch", "train", "model=qgnn", *short, folder=tmp_path)
    assert "GENERATED" in finished.stdout
    assert "3/3" in finished.stderr
    (folder,) = tmp_path.glob("runs/qgnn/*")
    assert 0 < json.loads((folder / "metrics.json").read_text())["test/auc"] <= 1
    assert "data:image/png" in (folder / "report.html").read_text("utf-8")


def test_the_example_adds_a_model_and_data_without_editing_the_package(scripts, tmp_path):
    folder = shutil.copytree(ROOT / "examples/own_parts", tmp_path / "own_parts")
    qtorch = scripts / "qtorch"
    run(qtorch, "train", "--config-dir", "my_conf", "model=ring", "hydra.run.dir=run", folder=folder)
    assert json.loads((folder / "run/metrics.json").read_text())["test/auc"] > 0.95
    np.savez(folder / "points.npz", x=[[0.1, 0.0], [2.0, -2.0]])
    run(qtorch, "predict", "run", "points.npz", "--output", "scores.csv", "--trust", folder=folder)
    assert pd.read_csv(folder / "scores.csv").prediction.tolist() == [0, 1]


def test_the_example_adds_a_whole_task(scripts, tmp_path):
    folder = shutil.copytree(ROOT / "examples/own_parts", tmp_path / "own_parts")
    qtorch, own = scripts / "qtorch", ["--config-dir", "my_conf", "model=calibration"]
    run(qtorch, "train", *own, "hydra.run.dir=runs/whole", folder=folder)
    metrics = json.loads((folder / "runs/whole/metrics.json").read_text())
    assert metrics["test/resolution"] < 0.03 < 0.1 < metrics["baseline/deposit_resolution"]
    assert 'alt="Response"' in (folder / "runs/whole/report.html").read_text("utf-8")

    with subprocess.Popen(
        [qtorch, "train", *own, "seed=1", "hydra.run.dir=runs/stopped"], cwd=folder
    ) as process:
        while not (folder / "runs/stopped/config.yaml").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    run(qtorch, "train", "resume=runs/stopped", "trust=true", folder=folder)
    run(
        qtorch, "predict", "runs/stopped", "showers.csv", "--output", "energies.csv", "--trust", folder=folder
    )
    np.testing.assert_allclose(pd.read_csv(folder / "energies.csv").prediction, 50, rtol=0.04)
    printed = run(qtorch, "compare", folder / "runs", folder=tmp_path).stdout
    assert re.search(r"Resolution.*\n.* 2 0\.02\d+ ± ", printed)
    assert "WARNING" not in printed
