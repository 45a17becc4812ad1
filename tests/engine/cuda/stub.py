"""Build stub_driver.c, which stands in for NVIDIA's driver."""

import subprocess
from pathlib import Path


def build_stub_driver(folder):
    """The environment in which a new process loads the stub, which is built in `folder`."""
    source, library = Path(__file__).with_name("stub_driver.c"), folder / "libcuda.so.1"
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
    subprocess.run(["cc", *flags, source, "-o", library, "-ldl"], check=True)
    return {"LD_LIBRARY_PATH": str(folder), "NUMBA_CUDA_DRIVER": str(library), "NUMBA_ENABLE_CUDASIM": "0"}
