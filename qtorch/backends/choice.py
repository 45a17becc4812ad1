"""Decide how a QNode runs on a backend: compiled if it can be, and otherwise through PennyLane."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from qtorch.backends import Backend, resolve
from qtorch.backends.compiled import CompiledCircuit
from qtorch.backends.native import NativeBackend
from qtorch.backends.pennylane import PennyLaneBackend
from qtorch.backends.qnode import EXACT_SIMULATORS, QNodeCircuit
from qtorch.circuit.guards import Guard
from qtorch.circuit.inspection import is_library
from qtorch.circuit.symbols import UntraceableError
from qtorch.circuit.trace import trace
from qtorch.engine.memory import require_memory

Circuit = CompiledCircuit | QNodeCircuit


@torch.inference_mode(False)  # Or the tensors that a runner keeps could never take part in training.
def circuit_for(
    qnode: Any,
    backend: Backend | None,
    guard: Guard,
    input_name: str,
    inputs: Tensor,
    weights: Mapping[str, Tensor],
    dtype: torch.dtype,
) -> Circuit:
    """A circuit for tensors shaped like these, which computes in ``dtype``."""
    chosen = resolve(backend)
    if isinstance(chosen, NativeBackend) and chosen.noise and qnode.shots and not chosen.shots:
        chosen = backend = replace(chosen, shots=qnode.shots.total_shots)
    try:
        if reason := _special_request(qnode, backend) or guard.problem:
            raise UntraceableError(reason)
        dense = isinstance(chosen, NativeBackend) and not chosen.shots
        row = torch.empty(inputs.shape[-1:], dtype=inputs.dtype, device=inputs.device)
        traced = trace(qnode.func, input_name, row, weights, dtype, qnode.device.wires, dense)
        if qnode.device.name == "default.mixed" and traced.program.keeps_phase:
            raise UntraceableError("it needs the whole density matrix as an output")
        if not dense:  # The engine makes this check itself.
            require_memory(traced.program.columns * dtype.itemsize, "One row of the output")
        return CompiledCircuit(traced, chosen.runner(traced.program, dtype, inputs.device), dtype)
    except UntraceableError as error:
        if isinstance(chosen, PennyLaneBackend) or chosen.capabilities.shots:
            _require_replaceable(qnode.device)
        if isinstance(chosen, NativeBackend) and chosen.shots and not chosen.noise:
            chosen = PennyLaneBackend(qnode.device.name, chosen.shots, chosen.seed)
        if isinstance(chosen, PennyLaneBackend):
            qnode = chosen.adapt(qnode)
        elif not isinstance(chosen, NativeBackend) or chosen.noise:
            raise ValueError(
                f"This backend runs only compiled circuits, and this one is not, because {error}."
            ) from None
        return QNodeCircuit(qnode, input_name, tuple(weights), str(error), guard.generators)


def _require_replaceable(device: Any) -> None:
    """Refuse to run a QNode on another device if its own changes the result."""
    if _is_transformed(device):
        raise ValueError("This backend would lose the device's transform. Apply it to the QNode.") from None
    if getattr(device, "readout_err", None):
        raise ValueError(
            "This backend would lose the device's readout error. Give it as a NoiseModel's `readout` instead."
        ) from None


def _is_transformed(device: Any) -> bool:
    """A transform such as ``qml.add_noise`` wraps a device, and a user may subclass it. Its name stays."""
    return hasattr(device, "_original_device") or (
        device.name in EXACT_SIMULATORS and not is_library(type(device))
    )


def _special_request(qnode: Any, backend: Backend | None) -> str | None:
    """What a QNode asks for beyond an exact simulation of its function, unless the backend overrules it."""
    if qnode.shots and not resolve(backend).capabilities.shots:
        return "its QNode asks for shots"
    if qnode.compile_pipeline:
        return "its QNode has a transform"
    if _is_transformed(qnode.device):
        return "its device has a transform"
    if backend is None and qnode.device.name not in EXACT_SIMULATORS:
        return f"its QNode is on the device {qnode.device.name}"
    if getattr(qnode.device, "readout_err", None):
        return "its device has a readout error"
    return None
