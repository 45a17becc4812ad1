"""What can be checked without a card, beyond the simulator. Each check needs a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.engine.cuda.stub import build_stub_driver

pytest.importorskip("numba_cuda")


def run(module, **environment):
    root = Path(__file__).parents[3]
    result = subprocess.run(
        [sys.executable, "-m", f"tests.engine.cuda.{module}"],
        cwd=root,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_the_kernels_compile_and_launch_in_the_right_context_or_the_error_names_the_cause(tmp_path):
    run("launches_on_stub", NUMBA_CACHE_DIR=str(tmp_path), **build_stub_driver(tmp_path))


def test_a_step_keeps_all_tensors_on_the_device_and_reads_one_flag():
    run("steps_on_stand_in", NUMBA_ENABLE_CUDASIM="1")
