"""Where circuits run: the native engine, a PennyLane device, or IBM's machines."""

from qtorch.backends.device import Device
from qtorch.backends.ibm import IBMBackend, calibrated_noise
from qtorch.backends.native import NativeBackend
from qtorch.backends.noise import NoiseModel
from qtorch.backends.pennylane import PennyLaneBackend
from qtorch.backends.qnode import EXACT_SIMULATORS

Backend = NativeBackend | PennyLaneBackend | Device

__all__ = ["IBMBackend", "NativeBackend", "NoiseModel", "PennyLaneBackend", "calibrated_noise"]


def named(name: str) -> Backend:
    """``"native"``, or the name of an installed PennyLane device such as ``"lightning.qubit"``."""
    return NativeBackend() if name == "native" else PennyLaneBackend(name)


def gives_state(backend: Backend | None) -> bool:
    """Whether a backend can return a state vector, which takes an exact simulation without noise."""
    if isinstance(backend, NativeBackend):
        return not (backend.shots or backend.noise)
    if isinstance(backend, PennyLaneBackend):
        return not backend.shots and backend.name in EXACT_SIMULATORS and backend.name != "default.mixed"
    return backend is None
