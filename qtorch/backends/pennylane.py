"""Run a QNode through PennyLane itself: on another device, or when it cannot be compiled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pennylane as qml
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from qtorch.backends.results import arrange
from qtorch.circuit.prologue import cast
from qtorch.circuit.randomness import preserved_randomness
from qtorch.circuit.trace import PENNYLANE_LOCK, isolated

_EXACT_SIMULATORS = (
    "default.qubit",
    "lightning.qubit",
    "lightning.gpu",
    "lightning.kokkos",
    "reference.qubit",
)


@dataclass(frozen=True)
class PennyLaneBackend:
    """An installed PennyLane device, by name."""

    name: str

    def adapt(self, qnode: Any) -> Any:
        """The QNode, with its shots and transforms, on this device."""
        try:
            device = qml.device(self.name, wires=qnode.device.wires)
        except (qml.exceptions.DeviceError, ImportError) as error:
            raise ValueError(
                f"The backend {self.name!r} is neither 'native' nor a usable PennyLane device: {error}"
            ) from None
        return qnode.update(device=device, diff_method="best")


def special_request(qnode: Any, any_device: bool) -> str | None:
    """What a QNode asks for beyond an exact simulation of its function, if anything."""
    if qnode.shots:
        return "its QNode asks for shots"
    if qnode.compile_pipeline:
        return "its QNode has a transform"
    if not any_device and qnode.device.name not in _EXACT_SIMULATORS:
        return f"its QNode is on the device {qnode.device.name}"
    return None


class PennyLaneCircuit:
    """Calls a QNode with the whole batch if that keeps the rows apart, and otherwise row by row."""

    def __init__(
        self, qnode: Any, input_name: str, names: Sequence[str], reason: str, generators: Sequence
    ) -> None:
        self._qnode, self._input_name, self._names = qnode, input_name, names
        self._reason, self._generators = reason, generators
        self._takes_batches: bool | None = None
        self._takes_rows = True

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        """The layer's output, given the inputs, of shape ``(*batch, features)``, and then the weights."""
        inputs, *weights = tensors
        batch, dtype = tuple(inputs.shape[:-1]), inputs.dtype.to_real()
        arguments = dict(zip(self._names, weights, strict=True))
        rows = (
            inputs.reshape(-1, inputs.shape[-1])
            if batch and inputs.shape[-1]
            else inputs.expand(max(1, inputs.shape[:-1].numel()), *inputs.shape[-1:])
        )
        if not all(map(_is_finite, (inputs, *weights))):
            raise ValueError("The circuit was given NaN or infinity, in its inputs or its weights.")
        with PENNYLANE_LOCK, torch.autocast(inputs.device.type, enabled=False):
            if self._takes_batches is None:
                self._probe(rows, arguments)
            # PennyLane's gradient transforms refuse to differentiate broadcast parameters.
            if (
                len(rows) > 1
                and self._takes_batches
                and not (rows.requires_grad and self._shifts_parameters())
            ):
                returned = self._qnode(**{self._input_name: rows}, **arguments)
                results = [torch.as_tensor(result) for result in tree_leaves(returned)]
            else:
                stand_in = (
                    torch.eye(1, rows.shape[-1], dtype=rows.dtype, device=rows.device)
                    if not len(rows)
                    else rows
                )
                by_row = [self._call_row(row, arguments) for row in stand_in]
                returned = by_row[0]
                results = [
                    torch.stack(each)[: len(rows)] for each in zip(*map(tree_leaves, by_row), strict=True)
                ]
        returns = next((kind for kind in (list, tuple) if isinstance(returned, kind)), None)
        return arrange(
            [cast(each, dtype.to_complex() if each.is_complex() else dtype) for each in results],
            returns,
            batch,
        )

    def explain(self, rows: int) -> list[str]:
        """Why and how PennyLane runs the circuit."""
        how = "a batch at a time" if self._takes_batches else "row by row"
        return [f"PennyLane runs it on {self._qnode.device.name}, {how}, because {self._reason}"]

    def _shifts_parameters(self) -> bool:
        exact = not self._qnode.shots and self._qnode.device.name in (*_EXACT_SIMULATORS, "default.mixed")
        return not exact or self._qnode.diff_method not in ("best", "backprop", "adjoint")

    def _call_row(self, row: Tensor, arguments: dict[str, Tensor]) -> Any:
        try:
            returned = self._qnode(**{self._input_name: row if self._takes_rows else row[None]}, **arguments)
        except IndexError as error:
            raise ValueError(f"The circuit failed on inputs with {row.numel()} features: {error}") from error
        return torch.utils._pytree.tree_map(
            lambda x: torch.as_tensor(x) if self._takes_rows else torch.as_tensor(x).squeeze(0), returned
        )

    def _probe(self, rows: Tensor, arguments: dict[str, Tensor]) -> None:
        """Build the circuit, without running it, on a row and on a batch whose length nothing else has."""
        shapes = [each.shape for each in (rows[0:1], *arguments.values())]
        length = next(
            n for n in (7, 11, 13, 17, 19, 23, 29, 31, 37) if all(n not in shape for shape in shapes)
        )
        with isolated(rows.device), preserved_randomness(self._generators):
            weights = {
                name: torch.full(w.shape, 0.5, dtype=w.dtype, device=w.device)
                for name, w in arguments.items()
            }
            sample = (
                torch.eye(1, rows.shape[-1], dtype=rows.dtype, device=rows.device)
                if rows.ndim > 1
                else torch.ones(1)
            )

            def build(inputs: Tensor) -> Any:
                try:
                    return qml.tape.make_qscript(self._qnode.func)(**{self._input_name: inputs}, **weights)
                except Exception:
                    return None

            self._takes_rows = build(sample[0]) is not None or build(sample) is None
            with _RowWatch(batch := sample.repeat_interleave(length, 0)) as watch:
                tape = build(batch)
            self._takes_batches = tape is not None and not watch.mixed and _batch_size(tape) == length


def _is_finite(tensor: Tensor) -> bool:
    return torch._C._functorch.is_functorch_wrapped_tensor(tensor) or bool(tensor.isfinite().all())


def _batch_size(tape: Any) -> int | None:
    try:
        return tape.batch_size
    except ValueError:
        return None


class _RowWatch(TorchFunctionMode):
    """Notes whether anything computed from a batch loses the batch's axis, as ``inputs[0]`` does."""

    def __init__(self, batch: Tensor) -> None:
        super().__init__()
        self.mixed = False
        self._length, self._derived = len(batch), {id(batch): batch}

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if any(id(leaf) in self._derived for leaf in tree_leaves((args, kwargs))):
            for leaf in tree_leaves(result):
                if isinstance(leaf, Tensor):
                    self._derived[id(leaf)] = leaf
                    self.mixed |= self._length not in leaf.shape
        return result
