"""Run PennyLane's tapes on a backend, with a plan that is cached by each tape's structure."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.backends.device import Runner
from qtorch.backends.native import NativeBackend
from qtorch.backends.protocol import Backend, require_output_fits
from qtorch.checks import require_circuit_size
from qtorch.circuit.assembly import Assembly, Unlowered, assemble, expanded
from qtorch.circuit.lowering import labels
from qtorch.circuit.pieces import BoundedCache, Group, Target
from qtorch.circuit.program import with_per_row
from qtorch.circuit.prologue import cast
from qtorch.circuit.readout import Multiplier
from qtorch.circuit.structure import NUMBER, Structure
from qtorch.circuit.symbols import UntraceableError
from qtorch.circuit.trace import PENNYLANE_LOCK, with_deferred_measurements
from qtorch.engine.direct.executor import LazyExecutor
from qtorch.engine.observable import PauliSum

MAX_EXPANSIONS = 50
MAX_DEFERRED_WIRES = 24
"""Mid-circuit measurements get wires of their own only while the circuit stays this narrow."""
_PLAN_SIZE = 400
"""What a plan takes beside its gates, counted in gates."""

_exact_plans = BoundedCache()


class Plan:
    """A tape's program on a backend, for any values."""

    def __init__(self, assembly: Assembly, target: Target, backend: Backend, may_defer: bool) -> None:
        self.assembly, self.target, self.size = assembly, target, _PLAN_SIZE + assembly.size
        require_output_fits(backend, assembly.program, target.dtype)
        self._backend, self._may_defer = backend, may_defer
        self._per_row = tuple(each.per_row for each in assembly.program.operands)
        self._runners = {self._per_row: self._runner(self._per_row)}

    def tensor(self, group: Group, values: Sequence[Any]) -> Tensor:
        """One group of a tape's ``values``, with any rows first."""
        (origin, per_row, is_complex, shape), (dtype, device, *_) = group.slot, self.target
        members = [values[place] for place in group.places]
        if origin == NUMBER:
            array = np.array(members, complex if is_complex else float)
            joined = torch.from_numpy(array[0] if shape else array.T)
        elif shape:
            joined = members[0]
        else:
            joined = torch.stack(
                members if device.type == "cpu" else [each.to(device) for each in members], per_row + 0
            )
        return joined.to(device, dtype.to_complex() if is_complex else dtype)

    def results(self, tapes: Sequence[Sequence[Tensor]], rows: int) -> list[Tensor]:
        """Each measurement's result ``(tapes * rows, *shape)``, from the groups' tensors of each tape."""
        assembly, total, (dtype, device, *_) = self.assembly, len(tapes) * rows, self.target
        if torch.is_autocast_enabled(device.type):
            with torch.autocast(device.type, enabled=False):
                return self.results(tapes, rows)
        operands, per_row = assembly.operands(tapes[0], rows), self._per_row
        if len(tapes) > 1:
            every = zip(operands, *(assembly.operands(each, rows) for each in tapes[1:]), strict=True)
            joined = [_joined(each, own, rows) for each, own in zip(every, per_row, strict=True)]
            operands, per_row = [each for each, _ in joined], tuple(own for _, own in joined)
            if per_row not in self._runners:
                self._runners[per_row] = self._runner(per_row)
        operands = [cast(each, dtype) for each in operands]
        columns = assembly.program.columns
        output = self._runners[per_row](operands, total, (total, columns))
        if len(assembly.readouts) == columns and all(each.is_column for each in assembly.readouts):
            return list(output.unbind(1))  # One node for autograd, where slices would make two each.
        return [readout.result(output, operands) for readout in assembly.readouts]

    def explain(self, rows: int) -> list[str]:
        """A line on each choice made for this many rows."""
        return next(reversed(self._runners.values())).explain(rows)

    def _runner(self, per_row: tuple[bool, ...]) -> Runner:
        program, (dtype, device, *_) = with_per_row(self.assembly.program, per_row), self.target
        plan = partial(self._backend.runner, program, dtype, device)
        if _is_exact_engine(self._backend) and not program.is_noisy:
            return LazyExecutor(program, dtype, device, plan, self._may_defer)
        with torch.inference_mode(
            False
        ):  # Or the tensors that a runner keeps could never take part in training.
            return plan()


class BoundTape(NamedTuple):
    """A plan with the values of one tape."""

    plan: Plan
    structure: Structure

    def tensors(self) -> list[Tensor]:
        """The tensor of each of the plan's groups."""
        return [self.plan.tensor(group, self.structure.values) for group in self.plan.assembly.groups]


class Replayer:
    """Finds or makes the plans of tapes, for one backend and a device with these ``wires``.

    ``mixed`` is as for `Measurer`, and ``may_defer`` as for `LazyExecutor`.
    """

    def __init__(
        self, backend: Backend, wires: Sequence[Hashable] | None, mixed: bool = False, may_defer: bool = False
    ) -> None:
        self.backend, self._mixed, self._may_defer = backend, mixed, may_defer
        self._wires = None if wires is None else tuple(wires)
        self._dense = backend.capabilities.takes_matrices
        self._multiplier = multiplier_of(backend)
        # Programs often make a device for each circuit, so the plain engine's plans serve the whole process.
        self._own_plans = None if backend is EXACT else BoundedCache()

    def bind(self, tape: Any, dtype: torch.dtype | None = None) -> BoundTape:
        """A tape with its plan, in ``dtype`` or else its own precision. Raises `UntraceableError`."""
        plans = _exact_plans if self._own_plans is None else self._own_plans
        for expansions in range(MAX_EXPANSIONS):
            structure = Structure(tape.operations, tape.measurements)
            dtype = dtype or (structure.dtype if structure.has_tensors else None)
            target = Target(dtype or torch.float64, structure.device, self._dense, self._multiplier)
            key: tuple = (structure.operations, structure.measurements, target)
            key += (self._wires, self._mixed, self._may_defer, not expansions)
            plan = plans.get(key, partial(self._plan, tape, structure, target, not expansions))
            if isinstance(plan, Plan):
                return BoundTape(plan, structure)
            if not expansions:
                self._require_wires(tape)
            with PENNYLANE_LOCK, qml.QueuingManager.stop_recording():
                tape = self._simpler(tape, plan)
        raise UntraceableError("its operators decompose without end")

    def _plan(self, tape: Any, structure: Structure, target: Target, is_original: bool) -> Plan | Unlowered:
        require_circuit_size(gates=len(tape.operations))
        if is_original:
            self._require_wires(tape)
        assembly = assemble(tape, structure, target, self._wires, self._mixed)
        return (
            Plan(assembly, target, self.backend, self._may_defer)
            if isinstance(assembly, Assembly)
            else assembly
        )

    def _require_wires(self, tape: Any) -> None:
        if self._wires is not None:
            used = {label for each in tape.circuit for label in labels(each)}
            if unknown := {
                each
                for each in used.difference(self._wires)
                if not isinstance(each, qml.allocation.DynamicWire)
            }:
                raise qml.exceptions.WireError(
                    f"The circuit uses wires that its device does not have: {unknown}"
                )

    def _simpler(self, tape: Any, unlowered: Unlowered) -> Any:
        kinds = {type(tape.operations[place]) for place in unlowered.reasons}
        if qml.allocation.Allocate in kinds:
            wires = self._wires and qml.wires.Wires(self._wires)
            return qml.devices.preprocess.device_resolve_dynamic_wires(tape, wires, allow_resets=False)[0][0]
        if qml.ops.MidMeasure in kinds:
            return deferred_within(tape, MAX_DEFERRED_WIRES)
        return expanded(tape, unlowered, self._dense)


EXACT = NativeBackend()


def run_together(tapes: Sequence[BoundTape]) -> list[list[Tensor]]:
    """The result of each measurement of each tape. Tapes with the same plan share one launch."""
    alike: defaultdict[tuple, list[int]] = defaultdict(list)
    for place, (plan, structure) in enumerate(tapes):
        alike[plan, structure.rows].append(place)
    results: list[Any] = [None] * len(tapes)
    for (plan, rows), places in alike.items():
        joined = plan.results([tapes[place].tensors() for place in places], 1 if rows is None else rows)
        if rows is None:
            apart = [each.unbind() for each in joined]
        else:
            apart = [
                (each,) if len(places) == 1 else each.unflatten(0, (len(places), rows)).unbind()
                for each in joined
            ]
        for place, own in zip(places, zip(*apart, strict=True), strict=True):
            results[place] = list(own)
    return results


def deferred_within(tape: Any, most_wires: int) -> Any:
    """The tape with its mid-circuit measurements deferred, unless their new wires make it wider than this."""
    deferred = with_deferred_measurements(tape)
    if len(deferred.wires) > max(most_wires, len(tape.wires)):
        raise UntraceableError("it measures and reuses wires too often to give each reading its own")
    return deferred


def is_trained(values: Sequence[Any]) -> bool:
    """Whether torch expects a gradient for any of the values."""
    return torch.is_grad_enabled() and any(isinstance(each, Tensor) and each.requires_grad for each in values)


def multiplier_of(backend: Backend) -> Multiplier | None:
    """What applies a long observable to this backend's states, if it gives any that the engine can use."""
    return PauliSum if _is_exact_engine(backend) else None


def _is_exact_engine(backend: Backend) -> bool:
    return backend.capabilities.native and backend.capabilities.state


def _joined(operands: Sequence[Tensor], per_row: bool, rows: int) -> tuple[Tensor, bool]:
    """One operand of several tapes as that of a single batch, and whether it now differs between rows."""
    if per_row:
        return torch.cat([each.reshape(rows, -1) for each in operands]), True
    if all(each is operands[0] for each in operands):
        return operands[0], False
    return torch.stack(list(operands)).reshape(len(operands), -1).repeat_interleave(rows, 0), True
