"""PennyLane's own suite for device plugins. It needs its own options, so it runs in its own process."""

import re
import subprocess
import sys
from pathlib import Path

import pennylane as qml
import pytest

SUITE = Path(qml.__file__).parent / "devices" / "tests"


@pytest.mark.parametrize("shots", [None, 20_000])
def test_pennylanes_device_suite(shots, tmp_path):
    options = [
        "--device=qtorch.qubit",
        f"--shots={shots}",
        "-q",
        "--no-flaky-report",
        "--tb=short",
        "-Wignore",
    ]
    command = [sys.executable, "-m", "pytest", SUITE, *options, "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-5000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 300
