"""Say in one message why the CUDA kernels cannot run. This module itself needs none of the ``cuda`` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import numpy as np
import torch

_REINSTALL = 'Check the driver, and reinstall the extra ".[cuda]", or ".[cuda12]" for a driver before 580.'


class UnusableGpuError(RuntimeError):
    """The ``cuda`` extra is installed, but it cannot run on this machine or card."""


def _unusable(device: torch.device, cause: str) -> UnusableGpuError:
    return UnusableGpuError(f"qtorch's kernels cannot run on {device}. {cause} Or run on the CPU.")


@contextmanager
def explaining_failure(device: torch.device) -> Iterator[None]:
    """Report whatever stops NVIDIA's libraries from loading or compiling as an `UnusableGpuError`."""
    try:
        yield
    except UnusableGpuError:
        raise
    except Exception as error:  # The libraries share no class of error.
        first_line = next(iter(str(error).strip().splitlines()), "").rstrip(".")
        cause = f"The CUDA libraries failed with {type(error).__name__}: {first_line}. {_REINSTALL}"
        raise _unusable(device, cause) from error


def require_support(device: torch.device) -> None:
    """Raise `UnusableGpuError` if NumPy, the driver or the card does not suit the installed compiler."""
    with explaining_failure(device):
        if cause := _obstacle(device):
            raise _unusable(device, cause)


def _obstacle(device: torch.device) -> str | None:
    if not hasattr(np, "row_stack"):
        return f'numba-cuda needs a NumPy older than 2.5, not {np.__version__}: pip install "numpy<2.5".'
    if numba.config.ENABLE_CUDASIM:
        return "NUMBA_ENABLE_CUDASIM is set, which replaces the card by a simulator. Unset it."
    from cuda.bindings import driver, nvrtc

    (_, compiler_version, _), (_, capabilities) = nvrtc.nvrtcVersion(), nvrtc.nvrtcGetSupportedArchs()
    driver_version = driver.cuDriverGetVersion()[1] // 1000
    if driver_version < compiler_version:
        return (
            f"The driver supports CUDA {driver_version}, but the compiler is from CUDA {compiler_version}. "
            'Update the driver, or install the extra ".[cuda12]" in a fresh environment.'
        )
    major, minor = torch.cuda.get_device_capability(device)
    if 10 * major + minor not in capabilities:
        too_old = 10 * major + minor < min(capabilities)
        return (
            f"The {torch.cuda.get_device_name(device)} has compute capability {major}.{minor}, which CUDA "
            f"{compiler_version}'s compiler does not support. "
            f'Install the extra ".[{"cuda12" if too_old else "cuda"}]" in a fresh environment.'
        )
    return None
