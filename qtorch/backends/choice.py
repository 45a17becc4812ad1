"""Decide how a layer runs its QNode: compiled if its function is known to be pure, and otherwise replayed."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from qtorch.backends import batches
from qtorch.backends.batches import Batching, Reading
from qtorch.backends.compiled import CompiledCircuit
from qtorch.backends.protocol import require_output_fits
from qtorch.backends.replay import multiplier_of
from qtorch.backends.replayed import ReplayedCircuit
from qtorch.backends.routing import Router
from qtorch.checks import LimitError
from qtorch.circuit.guards import Guard
from qtorch.circuit.symbols import UntraceableError
from qtorch.circuit.trace import Trace, TracingError, isolated, trace

Circuit = CompiledCircuit | ReplayedCircuit

RESTLESS_CALLS = 8
"""A function whose values have changed before this many calls in a row is replayed for a while."""
REPLAYED_CALLS = 200


class Choice:
    """The circuits of one QNode, for tensors of one width, precision and device. It computes in ``dtype``."""

    def __init__(
        self,
        qnode: Any,
        router: Router,
        input_name: str,
        names: Sequence[str],
        batch: Batching | None,
        dtype: torch.dtype,
    ) -> None:
        self._qnode, self._router, self._input_name = qnode, router, input_name
        self._names, self._batch, self._dtype = names, batch, dtype
        self.guard: Guard | None = None
        self._compiled: CompiledCircuit | None = None
        self._reason = ""
        self._circuits: dict[int, Circuit] = {}
        self._readings: dict[int, Reading] = {}
        self._changes = self._pause = 0

    def circuit(self, inputs: Tensor, weights: Sequence[Tensor]) -> Circuit:
        """What runs these inputs, of shape ``(*batch, features)``, now."""
        if self._pause:
            self._pause -= 1
        elif self.guard is not None and self.guard.holds():
            self._changes = 0
        else:
            self._renew(inputs, dict(zip(self._names, weights, strict=True)))
        # Whether two readings of a batch differ depends on whether it has no rows, one row or several.
        rows = min(inputs.numel() // (inputs.shape[-1] or 1), 2) if inputs.ndim > 1 else 0
        if rows not in self._circuits:
            self._circuits[rows] = self._for_batches(
                inputs, dict(zip(self._names, weights, strict=True)), rows
            )
        return self._circuits[rows]

    @torch.inference_mode(False)  # Or the tensors that a runner keeps could never take part in training.
    def _renew(self, inputs: Tensor, weights: Mapping[str, Tensor]) -> None:
        if torch.jit.is_tracing():
            raise RuntimeError("torch.jit.trace cannot record a QuantumLayer. Use torch.compile.")
        self.guard, self._compiled, self._circuits = None, None, {}
        if self._changes >= RESTLESS_CALLS:
            self._changes, self._pause = RESTLESS_CALLS - 2, REPLAYED_CALLS
            self._reason = "what it reads changes at every call"
            return
        self._changes += 1
        try:
            self._compiled = self._compile(inputs, weights)
        except UntraceableError as reason:
            if isinstance(reason, TracingError) and str(reason) != self._reason:
                warnings.warn(
                    f"QuantumLayer replays this circuit, which is slower, because {reason}.", stacklevel=2
                )
            self._reason = str(reason)
        except BaseException:
            self.guard = None  # So that the next call meets the same error.
            raise

    def _compile(self, inputs: Tensor, weights: Mapping[str, Tensor]) -> CompiledCircuit:
        try:
            guard = self.guard = Guard(self._qnode.func)
            traced = self._trace(guard, inputs, weights)
        except (LimitError, UntraceableError):
            raise
        except Exception as error:
            raise TracingError(f"tracing it failed with {error!r}") from error
        backend = self._router.backend_for(self._qnode.shots)
        require_output_fits(backend, traced.program, self._dtype)
        runner = backend.runner(traced.program, self._dtype, inputs.device)
        return CompiledCircuit(traced, guard, runner, self._dtype)

    def _trace(self, guard: Guard, inputs: Tensor, weights: Mapping[str, Tensor]) -> Trace:
        qnode, router = self._qnode, self._router
        if reason := router.foreign or _special_request(qnode) or guard.problem:
            raise UntraceableError(reason)
        if "dtype" in guard.names and inputs.dtype.to_real() != self._dtype:
            raise UntraceableError("it reads a dtype, and the inputs have another than the weights")
        backend = router.backend_for(qnode.shots)
        row = torch.empty(inputs.shape[-1:], dtype=inputs.dtype, device=inputs.device)
        try:
            traced = trace(
                qnode.func,
                self._input_name,
                row,
                weights,
                self._dtype,
                qnode.device.wires,
                backend.capabilities.takes_matrices,
                router.mixed,
                guard.tensors,
                multiplier_of(backend),
            )
            if not guard.holds():
                raise UntraceableError("it changes a list, a dictionary or an array outside itself")
        finally:
            guard.restore()
        return traced

    def _for_batches(self, inputs: Tensor, weights: Mapping[str, Tensor], rows: int) -> Circuit:
        reason = self._reason
        if self._compiled is not None:
            if not rows or self._readings_agree(inputs, weights):
                return self._compiled
            reason = 'batch="whole" gives other circuits than its single rows do'
        arguments = self._input_name, self._names, self._router, self._batch, self._readings, reason
        return ReplayedCircuit(self._qnode, *arguments)

    def _readings_agree(self, inputs: Tensor, weights: Mapping[str, Tensor]) -> bool:
        assert self.guard is not None
        with isolated(inputs.device):
            shape = inputs.shape[:-1].numel(), inputs.shape[-1]
            dtype = self._dtype if inputs.is_floating_point() else inputs.dtype
            trial = {
                name: batches.made_up(each.shape, self._dtype, inputs.device)
                for name, each in weights.items()
            }
            function = batches.Function(self._qnode, self._input_name, trial)
            try:
                return batches.readings_agree(function, shape, dtype, inputs.device, self._batch)
            finally:
                self.guard.restore()


def _special_request(qnode: Any) -> str | None:
    """What a QNode asks for that one compiled program cannot give."""
    if qnode.compile_pipeline:
        return "its QNode has a transform"
    return "its QNode asks for several numbers of shots" if qnode.shots.has_partitioned_shots else None
