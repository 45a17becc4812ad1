"""The circuits as a device runs them, for users to look at."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from qtorch.backends.ibm.options import Options

if TYPE_CHECKING:
    from qtorch.backends.ibm.primitives import Pub

log = logging.getLogger(__name__)


class DeviceCircuit(NamedTuple):
    """A circuit in one measurement basis, transpiled for a device. `str` gives a summary and a drawing."""

    device: str
    """The device's name"""
    circuit: Any
    """A Qiskit `QuantumCircuit` on all the device's qubits, whose parameters are set anew for each row"""
    qubits: tuple[int, ...]
    """The physical qubit on which each wire starts"""
    read: tuple[int, ...]
    """The physical qubits that are read, in the order of their wires. Routing may have moved them"""

    def summary(self) -> str:
        """One line on its qubits and its size."""
        pairs = sum(len(each.qubits) == 2 for each in self.circuit.data)
        return (
            f"Qubits {list(self.qubits)} of {self.device}, read on {list(self.read)}: "
            f"depth {self.circuit.depth()}, two-qubit gates {pairs}"
        )

    def __str__(self) -> str:
        return f"{self.summary()}\n{self.circuit.draw('text', idle_wires=False, fold=120)}"


_seen: defaultdict[tuple[Any, ...], dict[object, DeviceCircuit]] = defaultdict(dict)


def seen(options: Options) -> dict[object, DeviceCircuit]:
    """The circuits that this process has prepared for the device, qubits and effort in ``options``."""
    return _seen[options.fake, options.name, options.layout, options.optimization_level]


def note(jobs: Iterable[Iterable["Pub"]], device: str, options: Options) -> dict[object, DeviceCircuit]:
    """The circuits of these jobs. Those that are new to this process are recorded, and shown in the log."""
    circuits: dict[object, DeviceCircuit] = {
        each: DeviceCircuit(device, each.circuit, each.qubits, each.read)
        for each in dict.fromkeys(pub.transpiled for pubs in jobs for pub in pubs)
    }
    new = [circuit for key, circuit in circuits.items() if key not in seen(options)]
    if new:
        deepest = max(new, key=lambda each: each.circuit.depth())
        others = f" (the deepest of {len(new)} new circuits)" if len(new) > 1 else ""
        log.info("%s%s.", deepest.summary(), others)
    seen(options).update(circuits)
    return circuits
