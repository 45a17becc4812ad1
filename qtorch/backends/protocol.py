"""The one interface of all backends, so that no caller needs to know a backend's class."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import torch

from qtorch.backends.device import Device, Runner
from qtorch.backends.shift import ShiftRunner
from qtorch.circuit.program import Program
from qtorch.engine.memory import require_memory


class Capabilities(NamedTuple):
    """What a backend can do."""

    own_gradient: bool = False
    """It differentiates circuits itself. Otherwise gradients come from parameter shift"""
    shots: int | None = None
    """The readings behind each estimate, or None if its values are exact"""
    noise: bool = False
    """It adds errors to the circuit"""
    state: bool = False
    """It can return a state vector"""
    cost: Literal["low", "high", "billed"] = "low"
    """Of one circuit: "high" for a slow simulation of hardware, and "billed" where it costs money"""
    native: bool = False
    """It is qtorch's own engine"""

    @property
    def takes_matrices(self) -> bool:
        """Whether gates may be dense matrices. Parameter shift needs them as rotations."""
        return self.native and not self.shots


@runtime_checkable
class Backend(Protocol):
    """Runs compiled circuits. A subclass writes the first three members, and inherits the rest."""

    @property
    def capabilities(self) -> Capabilities:
        """What it can do."""

    def runner(self, program: Program, dtype: torch.dtype, device: torch.device) -> Runner:
        """A differentiable function for the program, on tensors of that precision and device."""

    def describe(self) -> str:
        """Where and how circuits run, for `QuantumLayer.explain`."""

    def reseed(self, seed: int, place: Sequence[int]) -> None:
        """Make the next shots depend only on `place`, such as the step, and its own seed or else `seed`."""
        return

    def with_shots(self, shots: int, seed: int | None) -> "Backend":
        """An exact backend with the shots that a QNode asks for. ``seed`` serves unless it has its own."""
        raise ValueError(f"The QNode asks for shots, which {self.describe()} does not take.")

    def pennylane_device(self, wires: Sequence[Hashable] | None) -> Any:
        """A PennyLane device that does the same as this backend, for circuits that it cannot run. Or None."""
        return None

    def mitigations(self, levels: Sequence[int] | None) -> dict[str, "Backend"]:
        """Itself at each of these levels of error mitigation, if it has any, by the name of the reading."""
        return {"backend": self}

    def planned(self, work: Callable[[], object]) -> AbstractContextManager[None]:
        """A context for a whole run. A backend with limits refuses at its start a run that would exceed them.

        To find out, it calls `work` and simulates the circuits. So `work` does the same as the run, but on
        copies, and writes nothing.
        """
        return nullcontext()

    def device_circuits(self) -> Sequence[object]:
        """The circuits that it has run, if it rewrites them for a device. `str` draws each."""
        return ()


def require_output_fits(backend: Backend, program: Program, dtype: torch.dtype) -> None:
    """Refuse a program whose output could not be held, before a backend lists its columns."""
    if not backend.capabilities.takes_matrices:  # The exact engine checks this itself, and says more.
        require_memory(program.columns * dtype.itemsize, "One row of the output")


class DeviceBackend(Backend):
    """Makes a backend of a `Device`. It uses the device's `shots`, `reseed` and `runner` if it has them."""

    def __init__(self, device: Device) -> None:
        self._device = device

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(hasattr(self._device, "runner"), getattr(self._device, "shots", None))

    def runner(self, program: Program, dtype: torch.dtype, device: torch.device) -> Runner:
        if hasattr(self._device, "runner"):
            return self._device.runner(program, dtype, device)
        return ShiftRunner(program, self._device, dtype)

    def describe(self) -> str:
        return self._device.describe()

    def reseed(self, seed: int, place: Sequence[int]) -> None:
        if hasattr(self._device, "reseed"):
            self._device.reseed(seed, place)
