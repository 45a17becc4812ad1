"""Run compiled circuits on an installed PennyLane device, with the best gradient that it offers."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.backends.device import (
    EXACT_SIMULATORS,
    Batch,
    Runner,
    add_parts,
    generator_at,
    joined_to,
    random_generator,
    require_finite,
    require_plain_autograd,
    require_shots,
    require_state,
)
from qtorch.backends.protocol import Backend, Capabilities
from qtorch.backends.results import map_results
from qtorch.backends.shift import ShiftRunner
from qtorch.backends.tapes import as_tape, columns_of
from qtorch.circuit.preparation import as_gates, preparation_angles
from qtorch.circuit.program import Channel, ComplexOperand, Program, projector_terms
from qtorch.circuit.split import split
from qtorch.circuit.symbols import NeedsMatrixError
from qtorch.circuit.trace import PENNYLANE_LOCK

_PACKAGES = {
    "lightning.gpu": "pennylane-lightning-gpu",
    "lightning.kokkos": "pennylane-lightning-kokkos",
    "lightning.tensor": "pennylane-lightning-tensor",
    "default.tensor": "quimb pennylane",  # Naming both keeps PennyLane's pin of autoray.
}
_SEEDED = (
    "default.qubit",
    "default.mixed",
    "qtorch.qubit",
    "lightning.qubit",
    "lightning.gpu",
    "lightning.kokkos",
)
_EXPECTATIONS_ONLY = ("default.tensor",)
MAX_ADJOINT_MARGINAL_WIRES = 4
"""The adjoint method gives only expectations, and the probabilities of n wires take ``2 ** n`` of them."""


@dataclass(frozen=True, eq=False)
class PennyLaneBackend(Backend):
    """An installed PennyLane device.

    Args:
        name: Its name, such as ``"lightning.qubit"``.
        shots: Readings for each row and measurement; gradients then come from parameter shift.
        seed: For the shots on PennyLane's own simulators. By default it is drawn from torch's generator.
        options: Further arguments of ``qml.device``.
    """

    name: str
    shots: int | None = None
    seed: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    _devices: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        require_shots(self.shots)
        self._device(1)

    @property
    def capabilities(self) -> Capabilities:
        """As in `Backend`."""
        exact = not self.shots and self.name in EXACT_SIMULATORS
        return Capabilities(exact, self.shots, state=exact and self.name != "default.mixed")

    @cached_property
    def _generator(self) -> np.random.Generator:
        return random_generator(self.seed)

    def reseed(self, seed: int, place: Sequence[int]) -> None:
        """As in `Backend`."""
        if self.shots:
            vars(self)["_generator"] = generator_at(place, self.seed, seed)
            self._devices.clear()  # Each has a generator of its own, seeded from that one.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_devices": {}}

    def runner(self, program: Program, dtype: torch.dtype, device: torch.device) -> Runner:
        """A differentiable function for the program."""
        if any(
            isinstance(gate, Channel) and isinstance(gate.kraus, ComplexOperand) for gate in program.gates
        ):
            raise NeedsMatrixError("it has a channel that depends on inputs or weights")
        if program.is_noisy and self.name not in ("default.mixed", "qtorch.qubit"):
            raise ValueError(
                f"The circuit has noise channels, which {self.name} cannot run. Use the native backend."
            )
        if program.reads_state:
            raise NeedsMatrixError("it needs the state, or something that is computed from it")
        narrow = all(len(each.wires) <= MAX_ADJOINT_MARGINAL_WIRES for each in program.marginals)
        for method in () if self.shots else ("backprop", "adjoint") if narrow else ("backprop",):
            if self._device(1).supports_derivatives(qml.devices.ExecutionConfig(gradient_method=method)):
                return _DeviceGradient(program, self._execute, method, dtype, self.name)
        return ShiftRunner(
            _without_marginals(program) if self.name in _EXPECTATIONS_ONLY else program, self, dtype
        )

    def with_shots(self, shots: int, seed: int | None) -> Backend:
        """As in `Backend`."""
        return replace(self, shots=shots, seed=seed if self.seed is None else self.seed)

    def pennylane_device(self, wires: Sequence[Hashable] | None) -> Any:
        """As in `Backend`."""
        return self._device(None if wires is None else tuple(wires))

    def describe(self) -> str:
        """As in `Device`."""
        return (
            f"PennyLane's {self.name} with {self.shots} shots" if self.shots else f"PennyLane's {self.name}"
        )

    def run(self, batches: Sequence[Batch]) -> list[np.ndarray]:
        """As in `Device`."""
        return [
            self._execute(each, [torch.from_numpy(angles)], len(angles), None).numpy()
            for each, angles in batches
        ]

    def _execute(self, program: Program, operands: Sequence[Tensor], rows: int, method: str | None) -> Tensor:
        """``(rows, columns)``, in float64."""
        require_state(self.name, program.wires, rows if method == "backprop" else 1)
        with PENNYLANE_LOCK, qml.QueuingManager.stop_recording():
            chosen = [None] if method == "backprop" else range(rows)
            tapes = [as_tape(program, operands, row, self.shots) for row in chosen]
            device = self._device(max(program.wires, 1))
            results = qml.execute(
                tapes, device, diff_method=method, interface="torch", device_vjp=method == "adjoint"
            )
        return torch.cat([columns_of(program, result) for result in results]).expand(rows, -1)

    def _device(self, wires: Hashable) -> Any:
        if wires not in self._devices:
            self._devices[wires] = self._new_device(wires)
        return self._devices[wires]

    def _new_device(self, wires: Any) -> Any:
        options = dict(self.options)
        if self.shots and self.name in _SEEDED:
            options["seed"] = int(self._generator.integers(1 << 31))
        try:
            return _with_array_results(qml.device(self.name, wires=wires, **options))
        except (qml.exceptions.DeviceError, ImportError, RuntimeError, ValueError) as error:
            if self.name not in _PACKAGES:
                raise ValueError(
                    f"The backend {self.name!r} is neither 'native' nor a usable PennyLane device: {error}"
                ) from None
            needs = "an NVIDIA GPU and " if self.name in ("lightning.gpu", "lightning.tensor") else ""
            raise ValueError(
                f"{self.name} needs {needs}`pip install {_PACKAGES[self.name]}`. ({error})"
            ) from None


def _with_array_results(device: Any) -> Any:
    """Lightning returns Python floats, which PennyLane would round to torch's default precision."""

    def converting(execute: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: map_results(
            lambda each: np.float64(each) if type(each) is float else each, execute(*args, **kwargs)
        )

    for name in ("execute", "execute_and_compute_derivatives"):
        setattr(device, name, converting(getattr(device, name)))
    return device


def _without_marginals(program: Program) -> Program:
    """The same outputs, with each probability as the expectation of a projector."""
    outcomes = (term for marginal in program.marginals for term in projector_terms(marginal))
    return replace(program, terms=(*program.terms, *outcomes), marginals=())


class _DeviceGradient:
    """Runs each independent part of a program with the device's own gradient."""

    def __init__(
        self, program: Program, execute: Callable[..., Tensor], method: str, dtype: torch.dtype, name: str
    ) -> None:
        self._execute, self._method, self._dtype, self._name = execute, method, dtype, name
        self._prepared = program if method == "adjoint" else replace(program, preparation=None)
        if method == "adjoint":
            # Lightning's own decomposition of a state gives NaN gradients for sparse amplitudes, silently.
            program = _without_marginals(as_gates(program))
        self._parts = split(program)

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        require_plain_autograd(f"PennyLane's {self._name}")
        require_finite(operands)
        device = operands[0].device if operands else None
        # On the host, where every device takes them; and views, so that the hooks end with this call.
        operands = [each.cpu().view_as(each) for each in operands]
        for each in operands:
            if each.requires_grad:
                each.register_hook(self._require_finite)
        operands = [*operands, *preparation_angles(self._prepared, operands)]
        parts = (self._execute(part, operands, rows, self._method) for part in self._parts)
        return joined_to(add_parts(parts), operands).to(device, self._dtype).reshape(shape)

    def explain(self, rows: int) -> list[str]:
        return [
            f"{len(self._parts)} circuit(s) on PennyLane's {self._name}, with its {self._method} gradient"
        ]

    def _require_finite(self, gradient: Tensor | None) -> None:
        if gradient is not None and not gradient.isfinite().all():
            raise ValueError(
                f"{self._name} gave NaN gradients, as it can at a probability of 0. Use backend=native."
            )
