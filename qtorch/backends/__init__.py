"""Where circuits run: the native engine, or a PennyLane device."""

from qtorch.backends.native import NativeBackend
from qtorch.backends.pennylane import PennyLaneBackend

Backend = NativeBackend | PennyLaneBackend

__all__ = ["Backend", "NativeBackend", "PennyLaneBackend", "named"]


def named(name: str) -> Backend:
    """``"native"``, or the name of an installed PennyLane device such as ``"lightning.qubit"``."""
    return NativeBackend() if name == "native" else PennyLaneBackend(name)
