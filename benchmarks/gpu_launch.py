"""Measure the CPU time that one launch of a GPU kernel takes in Python. It needs no card.

usage: python benchmarks/gpu_launch.py

It needs the cuda extra and a C compiler. NVIDIA's bindings call the tests' stub of the driver, which returns
at once, and torch's stream is a stand-in. So the real driver's time and torch's come on top.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[1]
MANY = 1000


def measure() -> None:
    import torch

    from qtorch.engine.cuda.compiler import GpuStatePlan, Variant
    from qtorch.engine.cuda.driver import load_kernel

    stream, tables = SimpleNamespace(cuda_stream=1), SimpleNamespace(record_stream=lambda _: None)
    torch.cuda.get_device_capability, torch.cuda.current_stream = lambda _: (9, 0), lambda _: stream
    kernel = load_kernel(Variant(GpuStatePlan, 32, True), torch.device("cuda:0"))

    def microseconds(count: int, number: int) -> float:
        launches = [(1 << 40, 1 << 41, 5, 0, 9, 0, 3)] * count
        timer = timeit.Timer(lambda: kernel.launch(tables, 7, 4096, launches), timer=time.process_time)
        return 1e6 * min(timer.repeat(7, number)) / number / count

    print(f"A pass of one launch, with its switch of context: {microseconds(1, 10 * MANY):.1f} µs")
    print(f"Each further launch of the same pass: {microseconds(MANY, 10):.1f} µs")


if __name__ == "__main__":
    if sys.argv[1:] == ["--on-stub"]:
        measure()
    else:
        sys.path.insert(0, str(ROOT))
        from tests.engine.cuda.stub import build_stub_driver

        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | build_stub_driver(Path(folder))
            subprocess.run([sys.executable, __file__, "--on-stub"], env=environment, check=True)
