"""``qml.device("qtorch.qubit")``: the engine as a PennyLane device."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.devices import ExecutionConfig
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.devices.preprocess import validate_measurements
from pennylane.math import Interface
from torch import Tensor

from qtorch.backends import shots as sampling
from qtorch.backends.interfaces.maps import traced_results
from qtorch.backends.native import NativeBackend
from qtorch.backends.replay import EXACT, BoundTape, Replayer, run_together
from qtorch.backends.results import in_precision, map_results
from qtorch.checks import LimitError
from qtorch.circuit.pennylane_internals import attach_debugger, debugger_of, generator_of, jax_key
from qtorch.circuit.structure import TensorKinds
from qtorch.circuit.symbols import UntraceableError

log = logging.getLogger(__name__)

_OWN_GRADIENTS = ("best", "backprop", "adjoint", "device")
_DIFFERENCES = (qml.gradients.finite_diff, qml.gradients.spsa_grad)
"""Their tiny steps would drown in the rounding of float32, so they get results in float64."""
_TUNING_OPTIONS = {"batch_obs", "c_dtype", "max_workers"}
_MAX_SHOT_COUNTS = 16


# `quantum_fisher` and snapshots need DefaultQubit as a base. Its adjoint Jacobian is kept for direct calls.
@simulator_tracking
@single_tape_support
class QTorchQubit(qml.devices.DefaultQubit):
    """Runs any QNode on qtorch's engine, with a plan that is cached by the structure of each tape.

    Torch tensors keep their graph, device and precision, and other numbers compute in float64. What the
    engine lacks runs on ``default.qubit`` or ``default.mixed``, and `fallback` then says why.

    Args:
        wires: Their number or their labels. By default they are those that each circuit uses.
        shots: As for ``default.qubit``, where setting them on the QNode is preferred.
        seed: For the shots: a number, a NumPy generator or a JAX key. "global" draws one from NumPy.
        tuning: ``c_dtype``, ``batch_obs`` and ``max_workers``, which tune other simulators, have no effect.
    """

    def __init__(self, wires: Any = None, shots: Any = None, seed: Any = "global", **tuning: Any) -> None:
        if unknown := tuning.keys() - _TUNING_OPTIONS:
            raise TypeError(f"qtorch.qubit has no option {min(unknown)!r}.")
        super().__init__(wires=wires, shots=shots, seed=seed)
        self._exact = Replayer(EXACT, self.wires, may_defer=True)
        self._estimators: dict[int, Replayer] = {}
        self.fallback: str | None = None
        """Why PennyLane's own simulator ran some of the latest circuits, or None if it ran none"""

    @property
    def name(self) -> str:
        """The name that ``qml.device`` takes."""
        return "qtorch.qubit"

    def supports_derivatives(self, execution_config: Any = None, circuit: Any = None) -> bool:
        """Without shots, results are differentiable as they are. With shots they are so only in torch."""
        if execution_config is None:
            return True
        method = execution_config.gradient_method
        if circuit is not None and circuit.shots:
            return method == "best" and execution_config.interface is Interface.TORCH
        return method in _OWN_GRADIENTS

    supports_vjp = supports_jvp = supports_derivatives

    def setup_execution_config(self, config: Any = None, circuit: Any = None) -> Any:
        """Tell PennyLane to hand over the tensors themselves, as it does for backpropagation."""
        config = config or ExecutionConfig()
        own = config.gradient_method in _OWN_GRADIENTS
        has_key = jax_key(self) is not None and config.interface in (Interface.JAX, Interface.JAX_JIT)
        keeps_tensors = config.interface is Interface.TORCH and config.gradient_method not in _DIFFERENCES
        to_numpy = not (own or has_key or keeps_tensors)
        method = "backprop" if own else config.gradient_method
        if (config.gradient_method, config.convert_to_numpy) == (method, to_numpy):
            return config
        return replace(config, gradient_method=method, convert_to_numpy=to_numpy)

    def preprocess_transforms(self, execution_config: Any = None) -> Any:
        """Only a check of the measurements, since operators are lowered once for each structure."""
        pipeline = qml.CompilePipeline()
        pipeline.add_transform(validate_measurements, sample_measurements=sampling.is_sampled, name=self.name)
        return pipeline

    def execute(self, circuits: Sequence[Any], execution_config: Any = None) -> tuple:
        """The result of each tape. Tapes of one structure share a launch."""
        config = execution_config or ExecutionConfig()
        self.fallback = None
        results: dict[int, Any] = {}
        bound: dict[int, BoundTape] = {}
        for place, tape in enumerate(circuits):
            try:
                if debugger_of(self):
                    raise UntraceableError("snapshots are being taken")
                if not tape.shots:
                    bound[place] = _hermitian(self._exact.bind(tape))
                elif (estimated := self._bind_estimates(tape, config)) is not None:
                    bound[place] = estimated
                else:
                    results[place] = self._sampled(tape, config)
            except UntraceableError as reason:
                results[place] = self._on_pennylane(tape, config, reason)
        try:
            results |= self._run(bound, config)
        except (LimitError, MemoryError):
            raise
        except ValueError as reason:  # NaN, or a matrix that is not unitary. PennyLane takes both.
            results |= {place: self._on_pennylane(circuits[place], config, reason) for place in bound}
        return tuple(results[place] for place in range(len(circuits)))

    def _run(self, bound: dict[int, BoundTape], config: Any) -> dict[int, Any]:
        if len(bound) > 1 and config.interface is Interface.AUTOGRAD:
            # A transform will join these results, which is much quicker on NumPy's arrays than on autograd's.
            config = replace(config, interface=Interface.NUMPY)
        traced = {place: _traced(each) for place, each in bound.items() if each.structure.is_foreign}
        plain = {place: each for place, each in bound.items() if place not in traced}
        for (place, each), own in zip(plain.items(), run_together(list(plain.values())), strict=True):
            traced[place] = [_converted(result, each.structure, config) for result in own]
        return {place: own[0] if len(own) == 1 else tuple(own) for place, own in traced.items()}

    def _bind_estimates(self, tape: Any, config: Any) -> BoundTape | None:
        """The plan that estimates a tape's results from counts, if it needs no more than counts."""
        if jax_key(self) is not None:
            raise UntraceableError("its shots follow a JAX key")
        if not sampling.needs_only_counts(tape):
            return None
        if (shots := tape.shots.total_shots) not in self._estimators:
            if len(self._estimators) >= _MAX_SHOT_COUNTS:
                self._estimators.clear()
            backend = NativeBackend(shots, seed=int(generator_of(self).integers(1 << 62)))
            self._estimators[shots] = Replayer(backend, self.wires)
        try:
            return self._estimators[shots].bind(tape)
        except UntraceableError:
            return None

    def _sampled(self, tape: Any, config: Any) -> Any:
        if sampling.needs_shift_rule(tape, config):
            return self._shifted(tape, config)
        results = sampling.sampled(tape, self.wires, generator_of(self))
        return _all_converted(results, tape, config)

    def _shifted(self, tape: Any, config: Any) -> Any:
        """Leave the gradient to PennyLane's parameter shift, whose tapes come back to this device."""
        tapes, join = qml.transforms.broadcast_expand(tape)
        options = {"postselect_mode": config.mcm_config.postselect_mode, "max_diff": config.derivative_order}
        return join(
            qml.execute(
                tapes, self, "parameter-shift", "torch", mcm_method=config.mcm_config.mcm_method, **options
            )
        )

    def _on_pennylane(self, tape: Any, config: Any, reason: Exception) -> Any:
        if tape.shots and sampling.needs_shift_rule(tape, config):
            return self._shifted(tape, config)
        self.fallback = str(reason)
        name = "default.mixed" if sampling.is_mixed(tape) else "default.qubit"
        log.debug("A circuit runs on %s, because %s.", name, reason)
        device = qml.device(
            name, self.wires, seed=generator_of(self) if jax_key(self) is None else jax_key(self)
        )
        attach_debugger(device, debugger_of(self))
        method = "backprop" if config.gradient_method == "backprop" and not tape.shots else None
        own = device.setup_execution_config(replace(config, gradient_method=method), tape)
        if tape.shots and jax_key(self) is None:
            (tape,), _ = qml.transforms.convert_to_numpy_parameters(tape)
            own = replace(own, interface=Interface.NUMPY)
        tapes, join = device.preprocess_transforms(own)([tape])
        return _all_converted(join(device.execute(tapes, own))[0], tape, config)


def _hermitian(bound: BoundTape) -> BoundTape:
    if not bound.plan.assembly.is_hermitian:
        raise UntraceableError("an observable is not Hermitian")
    return bound


def _traced(bound: BoundTape) -> list[Any]:
    name = "jax" if qml.math.get_interface(*bound.structure.values) == "jax" else "autograd"
    library = import_module(f"qtorch.backends.interfaces.with_{name}")
    return traced_results(bound, library.stack, library.apply)


def _all_converted(results: Any, tape: Any, config: Any) -> Any:
    kinds = TensorKinds(tape.get_parameters(trainable_only=False))
    return map_results(lambda each: _converted(each, kinds, config), results)


def _converted(result: Any, kinds: TensorKinds, config: Any) -> Any:
    """A result as the array, and in the precision, that the caller expects."""
    if not isinstance(result, Tensor | np.ndarray | np.generic | float):  # Counts, or a value being traced.
        return result
    if kinds.has_tensors or (config.interface is Interface.TORCH and not config.convert_to_numpy):
        tensor = torch.as_tensor(np.asarray(result) if isinstance(result, float) else result)
        is_whole = not (tensor.is_floating_point() or tensor.is_complex())
        return (tensor if is_whole else in_precision(tensor, kinds.dtype)).to(kinds.device)
    array = result.numpy() if isinstance(result, Tensor) else np.asarray(result)
    if config.gradient_method != "backprop" or config.interface is Interface.NUMPY:
        return array[()]
    return (
        qml.numpy.tensor(array)
        if config.interface is Interface.AUTOGRAD
        else qml.math.asarray(array, like="jax")
    )
