"""Send a layer's tapes to its backend, and those that the backend cannot take to a PennyLane device."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
import torch
from pennylane import measurements as mp

from qtorch.backends.device import EXACT_SIMULATORS, require_state
from qtorch.backends.protocol import Backend
from qtorch.backends.replay import EXACT, BoundTape, Plan, Replayer, is_trained, run_together
from qtorch.circuit.pennylane_internals import device_seed, is_wrapped_device
from qtorch.circuit.symbols import NeedsMatrixError, UntraceableError
from qtorch.circuit.trace import PENNYLANE_LOCK

_TRANSFORM, _READOUT_ERROR = "its device has a transform", "its device has a readout error"
_WOULD_LOSE = {
    _TRANSFORM: "This backend would lose the device's transform. Apply it to the QNode.",
    _READOUT_ERROR: "This backend would lose the device's readout error. Give it in a NoiseModel instead.",
}
_NEED_THE_STATE = (mp.StateMP, mp.PurityMP, mp.VnEntropyMP, mp.MutualInfoMP)


class Router:
    """Runs the tapes of one QNode. ``backend`` is None if the user has chosen none.

    ``foreign`` says why the QNode's own device must run them all, if it must. ``fallback`` says why a
    PennyLane device ran some of the latest ones.
    """

    def __init__(self, qnode: Any, backend: Backend | None) -> None:
        self._qnode, self._backend = qnode, backend or EXACT
        self.mixed = qnode.device.name == "default.mixed"
        self.foreign = self.fallback = _own_behaviour(qnode.device)
        capabilities = self._backend.capabilities
        if self.foreign and not (capabilities.native and capabilities.state):
            raise ValueError(_WOULD_LOSE[self.foreign])
        if backend is None and not self.foreign and qnode.device.name not in EXACT_SIMULATORS:
            self.foreign = self.fallback = f"its QNode is on the device {qnode.device.name}"
        self._replayers: dict[int | None, Replayer] = {}
        self._device_name = qnode.device.name
        self._launched: tuple[Plan, int] | None = None

    def backend_for(self, shots: Any) -> Backend:
        """The backend for a tape with these `Shots`. Its own shots overrule them."""
        return self._replayer(shots).backend

    def run(self, tapes: Sequence[Any]) -> list[Any]:
        """Each tape's result, as a device gives it."""
        self.fallback, self._launched = self.foreign, None
        if self.foreign:
            return [self._execute(tape, self._qnode.device) for tape in tapes]
        results: dict[int, Any] = {}
        bound: dict[int, BoundTape] = {}
        for place, tape in enumerate(tapes):
            try:
                if tape.shots.has_partitioned_shots and not self._backend.capabilities.shots:
                    results[place] = tuple(self.run([tape.copy(shots=count) for count in tape.shots]))
                else:
                    bound[place] = self._replayer(tape.shots).bind(tape)
            except UntraceableError as reason:
                results[place] = self._on_pennylane(tape, reason)
        for place, own in zip(bound, run_together(list(bound.values())), strict=True):
            results[place] = own[0] if len(own) == 1 else tuple(own)
        if bound:
            plan, structure = next(iter(bound.values()))
            self._launched = plan, (structure.rows or 1) * sum(each.plan is plan for each in bound.values())
        return [results[place] for place in range(len(tapes))]

    def explain(self) -> list[str]:
        """Where the latest tapes ran."""
        if self.fallback:
            return [f"PennyLane runs it on {self._device_name}, because {self.fallback}"]
        return self._launched[0].explain(self._launched[1]) if self._launched else []

    def _replayer(self, shots: Any) -> Replayer:
        count = None if self._backend.capabilities.shots else shots.total_shots
        if count not in self._replayers:
            backend = (
                self._backend.with_shots(count, device_seed(self._qnode.device)) if count else self._backend
            )
            self._replayers[count] = Replayer(backend, self._qnode.device.wires, self.mixed)
        return self._replayers[count]

    def _on_pennylane(self, tape: Any, reason: UntraceableError) -> Any:
        backend, own = self._backend, self._qnode.device
        capabilities = backend.capabilities
        tape = tape.copy(shots=capabilities.shots) if capabilities.shots else tape
        if capabilities.native and not capabilities.noise:
            if not tape.shots:
                self.fallback = str(reason)
                return self._execute(tape, own)
            if any(isinstance(each, _NEED_THE_STATE) for each in tape.measurements):
                raise ValueError(
                    "Shots cannot give the state, or anything that is computed from it."
                ) from None
            if any(map(_is_trained_wide_matrix, tape.operations)):
                raise ValueError(
                    "Shots give no gradient for a trainable matrix on several wires. Write it as rotations."
                ) from None
            sampler = self.backend_for(tape.shots).pennylane_device(own.wires)
            result = self._execute(tape, sampler)
            self.fallback = self.fallback or sampler.fallback
            return result
        if (device := self.backend_for(tape.shots).pennylane_device(own.wires)) is None:
            raise ValueError(
                f"This circuit cannot run on {backend.describe()}, because {reason}. Use backend=native."
            ) from None
        backpropagates = device.supports_derivatives(
            qml.devices.ExecutionConfig(gradient_method="backprop"), tape
        )
        if (
            isinstance(reason, NeedsMatrixError)
            and not backpropagates
            and is_trained(tape.get_parameters(False))
        ):
            raise ValueError(
                f"This circuit has no gradient on {backend.describe()}, because {reason}. Use backend=native."
            ) from None
        self.fallback = str(reason)
        return self._execute(tape, device)

    def _execute(self, tape: Any, device: Any) -> Any:
        qnode = self._qnode
        method, options = (
            qnode.diff_method,
            {**qnode.execute_kwargs, "gradient_kwargs": qnode.gradient_kwargs},
        )
        if device is not qnode.device:
            method, options = (
                "best",
                {"max_diff": options["max_diff"], "postselect_mode": options["postselect_mode"]},
            )
        require_state(device.name, len(tape.wires))
        self._device_name = device.name
        tapes, join = [tape], lambda results: results[0]
        is_exact = (
            not tape.shots and device.name in EXACT_SIMULATORS and method in ("best", "backprop", "adjoint")
        )
        # PennyLane's gradient transforms refuse to differentiate broadcast parameters.
        if not is_exact and any(op.batch_size and is_trained(op.data) for op in tape.operations):
            tapes, join = qml.transforms.broadcast_expand(tape)
        with PENNYLANE_LOCK, qml.QueuingManager.stop_recording(), torch.autocast("cpu", enabled=False):
            for each in tapes:
                each.trainable_params = qml.math.get_trainable_indices(
                    each.get_parameters(trainable_only=False)
                )
            return join(qml.execute(tapes, device, method, "torch", **options))


def _own_behaviour(device: Any) -> str | None:
    """What a simulator does beyond simulating exactly, so that no backend may take its place."""
    is_subclass = device.name in EXACT_SIMULATORS and not type(device).__module__.startswith(
        ("pennylane", "qtorch.")
    )
    if is_wrapped_device(device) or is_subclass:
        return _TRANSFORM
    return _READOUT_ERROR if getattr(device, "readout_err", None) else None


def _is_trained_wide_matrix(op: Any) -> bool:
    """PennyLane would shift the angles of its decomposition, which is not differentiable."""
    if isinstance(op, qml.ops.Controlled | qml.ops.Adjoint):
        return _is_trained_wide_matrix(op.base)
    return isinstance(op, qml.QubitUnitary) and len(op.wires) > 1 and is_trained(op.data)
