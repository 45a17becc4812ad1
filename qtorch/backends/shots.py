"""Measurements that need each single shot: the engine gives the state, and PennyLane draws from it."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane import measurements as mp
from pennylane.devices import qubit, qubit_mixed

from qtorch.backends.replay import EXACT, Replayer, deferred_within, is_trained, run_together
from qtorch.circuit.symbols import UntraceableError

MAX_PREPARED_WIRES = 6
"""Estimates prepare amplitudes with gates, which beyond this width costs more than drawing single shots."""
MAX_SAMPLED_WIRES = 22
"""Mid-circuit measurements get wires of their own only while the state stays this narrow."""

_SHADOWS = (mp.ClassicalShadowMP, mp.ShadowExpvalMP)


def is_sampled(measurement: Any) -> bool:
    """Whether a measurement can be made with shots."""
    return isinstance(measurement, (mp.SampleMeasurement, *_SHADOWS))


def needs_only_counts(tape: Any) -> bool:
    """Whether counts in Pauli bases give a tape's results, with the noise of PennyLane's own estimates."""

    def is_counted(measurement: Any) -> bool:
        kind, observable = type(measurement), measurement.obs
        if observable is None or kind is mp.ProbabilityMP:
            return kind in (mp.ProbabilityMP, mp.ExpectationMP)
        words = observable.pauli_rep
        return words is not None and (kind is mp.ExpectationMP or (kind is mp.VarianceMP and len(words) == 1))

    wide = any(isinstance(op, qml.StatePrep) and len(op.wires) > MAX_PREPARED_WIRES for op in tape.operations)
    plain = not tape.shots.has_partitioned_shots and all(map(is_counted, tape.measurements))
    return plain and (not wide or is_trained(tape.get_parameters(trainable_only=False)))


def needs_shift_rule(tape: Any, config: Any) -> bool:
    """Whether PennyLane expects results with gradients from the device."""
    return config.gradient_method == "backprop" and is_trained(tape.get_parameters(trainable_only=False))


def is_mixed(tape: Any) -> bool:
    """Whether a tape needs a density matrix."""
    kinds = qml.operation.Channel | qml.QubitDensityMatrix
    return any(isinstance(getattr(op, "base", op), kinds) for op in tape.operations)


def sampled(tape: Any, device_wires: Sequence[Hashable] | None, generator: np.random.Generator) -> Any:
    """A tape's results as NumPy arrays, arranged as by ``default.qubit``. Raises `UntraceableError`."""
    if any(isinstance(op, qml.allocation.Allocate) for op in tape.operations):
        raise UntraceableError("it allocates wires and needs single shots")
    if any(isinstance(each, _SHADOWS) for each in tape.measurements) and tape.batch_size is not None:
        tapes, join = qml.transforms.broadcast_expand(tape)
        return join([sampled(each, device_wires, generator) for each in tapes])
    (tape,), _ = qml.devices.preprocess.validate_device_wires(tape, device_wires, name="qtorch.qubit")
    tape = deferred_within(tape, MAX_SAMPLED_WIRES).map_to_standard_wires()

    wires = len(tape.wires)
    replayer = Replayer(EXACT, range(wires), may_defer=True)
    bound = replayer.bind(qml.tape.QuantumScript(tape.operations, [mp.StateMP()]), torch.float64)
    if bound.plan.assembly.program.wires > wires:
        raise UntraceableError("it has work wires and needs single shots")
    with torch.no_grad():
        state = run_together([bound])[0][0].numpy(force=True)
    is_batched, is_noisy = bound.structure.rows is not None, bound.plan.assembly.program.is_noisy
    state = state.reshape(*state.shape[:is_batched], *[2] * (2 * wires if is_noisy else wires))
    (measured,), _ = qml.transforms.convert_to_numpy_parameters(qml.tape.QuantumScript([], tape.measurements))
    measure = qubit_mixed.measure_with_samples if is_noisy else qubit.measure_with_samples
    results = measure(measured.measurements, state, tape.shots, is_batched, rng=generator)
    if len(tape.measurements) > 1:
        return results
    return tuple(each[0] for each in results) if tape.shots.has_partitioned_shots else results[0]
