"""Where circuits run: the native engine, a PennyLane device, or IBM's machines."""

from qtorch.backends.device import Device
from qtorch.backends.ibm import IBMBackend, calibrated_noise
from qtorch.backends.native import NativeBackend
from qtorch.backends.noise import NoiseModel
from qtorch.backends.pennylane import PennyLaneBackend
from qtorch.backends.protocol import Backend, Capabilities, DeviceBackend

__all__ = [
    "Backend",
    "Capabilities",
    "IBMBackend",
    "NativeBackend",
    "NoiseModel",
    "PennyLaneBackend",
    "calibrated_noise",
]


def resolve(choice: str | Backend | Device | None) -> Backend:
    """The backend for None or ``"native"``, a PennyLane device's name, a backend, or a `Device`."""
    if choice is None or isinstance(choice, str):
        return NativeBackend() if choice in (None, "native") else PennyLaneBackend(str(choice))
    if isinstance(choice, Backend):
        return choice
    if not (hasattr(choice, "describe") and (hasattr(choice, "run") or hasattr(choice, "runner"))):
        raise TypeError(
            f"A backend is a name, a qtorch.backends.Backend, or an object with the methods `run` and "
            f"`describe`, and {type(choice).__name__} is none of these."
        )
    return DeviceBackend(choice)
