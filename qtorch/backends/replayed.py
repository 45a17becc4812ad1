"""Call a quantum function on the real tensors at every call of its layer, and run its tapes."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from qtorch.backends import batches
from qtorch.backends.batches import Batching, Call, Function, Reading
from qtorch.backends.device import is_finite
from qtorch.backends.results import arrange, in_precision, map_results
from qtorch.backends.routing import Router
from qtorch.checks import NotFiniteError
from qtorch.circuit.mixing import without_trace
from qtorch.circuit.trace import PENNYLANE_LOCK
from qtorch.torch_internals import tree_leaves


class ReplayedCircuit:
    """Does what TorchLayer does, with a `Router` in place of the QNode's device. ``reason`` says why.

    ``readings`` remembers how the function reads inputs with no batch (0), one row (1) and several (2).
    """

    def __init__(
        self,
        qnode: Any,
        input_name: str,
        names: Sequence[str],
        router: Router,
        batch: Batching | None,
        readings: dict[int, Reading],
        reason: str,
    ) -> None:
        self._qnode, self._input_name, self._names, self._router = qnode, input_name, names, router
        self._batch, self._readings, self._reason = batch, readings, reason
        self._latest: Reading | None = None

    @property
    def execution(self) -> str:
        """How the latest call ran."""
        return "pennylane" if self._router.fallback else "replayed"

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        """The layer's output, given the inputs, of shape ``(*batch, features)``, and then the weights."""
        inputs, weights = tensors[0], dict(zip(self._names, tensors[1:], strict=True))
        function = Function(self._qnode, self._input_name, weights)
        output = self._batched(function, inputs) if inputs.ndim > 1 else self._single(function, inputs)
        if not is_finite(output):
            raise NotFiniteError(
                "The circuit gave NaN, as it does for NaN inputs or when a row of amplitudes is all zero."
            )
        dtype = next((each.dtype for each in tensors if each.is_floating_point()), None)
        dtype = dtype or (inputs.dtype.to_real() if inputs.is_complex() else torch.get_default_dtype())
        return in_precision(output, dtype).to(inputs.device)

    def explain(self, rows: int) -> list[str]:
        """Why the function is called each time, and where its latest circuits ran."""
        how = {None: "", "whole": " on the whole batch", "sample": " on the matrix as one sample"}
        called = f"the function is replayed{how.get(self._latest, ' row by row')}, because {self._reason}"
        return [called, *self._router.explain()]

    def _single(self, function: Function, inputs: Tensor) -> Tensor:
        with PENNYLANE_LOCK:
            if (reading := self._readings.get(0)) is None:
                reading, calls = batches.first_calls(function, inputs[None], "rows")
            else:
                calls = batches.calls_for(function, inputs[None], reading)
        self._latest = self._readings[0] = reading
        return self._by_row(calls, ())

    def _batched(self, function: Function, inputs: Tensor) -> Tensor:
        batch = tuple(inputs.shape[:-1])
        rows = inputs.flatten(0, -2)
        if not len(rows):
            return self._nothing(function, rows, batch)
        if (reading := self._readings.get(2) or self._readings.get(len(rows))) is not None:
            try:
                with PENNYLANE_LOCK:
                    calls = batches.calls_for(function, rows, reading)
            except Exception:
                if reading != "whole" or self._batch:
                    raise
            else:
                if (output := self._output(reading, calls, batch)) is not None:
                    return output
        # The first call, or a function that has changed so that it no longer takes a whole batch.
        with PENNYLANE_LOCK:
            reading, calls = batches.first_calls(function, rows, self._batch)
        if (output := self._output(reading, calls, batch)) is None:
            raise ValueError(f"The circuit's results do not have one entry for each of the {len(rows)} rows.")
        self._readings[min(len(rows), 2)] = reading
        return output

    def _output(self, reading: Reading, calls: list[Call], batch: tuple[int, ...]) -> Tensor | None:
        self._latest = reading
        if reading not in ("whole", "sample"):
            return self._by_row(calls, batch)
        rows, ((returns, results),) = len(calls[0].arguments[self._input_name]), self._results(calls)
        if all(each.shape[:1] == (rows,) for group in results for each in group):
            return arrange(_joined(results, returns, rows), returns, batch)
        if reading == "whole":
            return None
        if returns and all(each.numel() % rows == 0 for group in results for each in group):
            return arrange(_joined(results, returns, rows), returns, batch)  # As TorchLayer folds them.
        return arrange(
            _joined([[each[None] for each in group] for group in results], returns, 1), returns, ()
        )

    def _by_row(self, calls: list[Call], batch: tuple[int, ...]) -> Tensor:
        outcomes = self._results(calls)
        returns = outcomes[0][0]
        groups = [
            [torch.stack(each) for each in zip(*group, strict=True)]
            for group in zip(*(results for _, results in outcomes), strict=True)
        ]
        if returns is None and calls[0].tape.batch_size == 1 and groups[0][0].shape[1:2] == (1,):
            groups = [[groups[0][0][:, 0]]]
        return arrange(_joined(groups, returns, len(calls)), returns, batch)

    def _results(self, calls: list[Call]) -> list[tuple[type | None, list[list[Tensor]]]]:
        """For each call, the type that it returned, and the results under each item of that."""
        pipeline, finishes = self._qnode.compile_pipeline, []
        tapes: list[Any] = []
        with PENNYLANE_LOCK, qml.QueuingManager.stop_recording():
            for tape, _, arguments in calls:
                own, finish = [tape], tuple
                if pipeline:
                    tape.trainable_params = qml.math.get_trainable_indices(
                        tape.get_parameters(trainable_only=False)
                    )
                    pipeline.set_classical_component(self._qnode, (), arguments)
                    own, finish = pipeline(own)
                finishes.append((finish, slice(len(tapes), len(tapes) + len(own))))
                tapes += own
        results = tapes if pipeline.is_informative else self._router.run(tapes)
        return [
            _grouped(finish(results[part])[0], call)
            for call, (finish, part) in zip(calls, finishes, strict=True)
        ]

    def _nothing(self, function: Function, rows: Tensor, batch: tuple[int, ...]) -> Tensor:
        """The output for an empty batch. A function that cannot do without a row gets a trial one."""
        try:
            with PENNYLANE_LOCK, without_trace(self._qnode.func):
                call = function(rows)
        except Exception:
            trial = batches.with_unit_norm(batches.made_up((1, rows.shape[1]), rows.dtype, rows.device))
            with PENNYLANE_LOCK, without_trace(self._qnode.func):
                _, (call,) = batches.first_calls(function, trial, "rows")
        shapes = batches.result_shapes(call.tape, self._qnode.device.wires)
        empty = [
            torch.zeros(0, *shape, dtype=torch.complex64 if each.numeric_type is complex else torch.float32)
            for each, shape in zip(call.tape.measurements, shapes, strict=True)
        ]
        returns, groups = _grouped(tuple(empty) if len(empty) > 1 else empty[0], call)
        flat = (
            groups[0]
            if returns is None
            else [torch.cat([each[:, None].flatten(1) for each in own], 1) for own in groups]
        )
        return arrange(flat, returns, batch)


def _grouped(result: Any, call: Call) -> tuple[type | None, list[list[Tensor]]]:
    """A tape's results, grouped as the function returned them, or by shot count if there are several."""
    returned, result = call.returned, map_results(torch.as_tensor, result)
    if call.tape.shots.has_partitioned_shots:
        return tuple, list(map(tree_leaves, result))
    leaves = tree_leaves(result)
    if not isinstance(returned, list | tuple | dict):
        return (None, [leaves]) if isinstance(result, Tensor) else (tuple, [[each] for each in leaves])
    returns = tuple if isinstance(returned, tuple) else list
    if isinstance(returned, dict) or len(leaves) != len(call.tape.measurements):
        return returns, [[each] for each in leaves]
    remaining = iter(leaves)
    return returns, [[next(remaining) for _ in tree_leaves(item)] for item in returned]


def _joined(groups: list[list[Tensor]], returns: type | None, rows: int) -> list[Tensor]:
    """What `arrange` takes. Nested measurements are joined into one result, as in TorchLayer."""
    if returns is None:
        return groups[0]
    return [
        own[0].reshape(rows, -1) if len(own) == 1 else torch.cat([each.reshape(rows, -1) for each in own], 1)
        for own in groups
    ]
