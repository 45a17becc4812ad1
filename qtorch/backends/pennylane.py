"""Run circuits on an installed PennyLane device."""

from dataclasses import dataclass
from typing import Any

import pennylane as qml


@dataclass(frozen=True)
class PennyLaneBackend:
    """An installed PennyLane device, by name."""

    name: str

    def adapt(self, qnode: Any) -> Any:
        """The QNode, with its shots and transforms, on this device."""
        try:
            device = qml.device(self.name, wires=qnode.device.wires)
        except (qml.exceptions.DeviceError, ImportError) as error:
            raise ValueError(
                f"The backend {self.name!r} is neither 'native' nor a usable PennyLane device: {error}"
            ) from None
        return qnode.update(device=device, diff_method="best")
