"""Decide how a quantum function reads a batch: whole, as in TorchLayer, or one row at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.checks import LimitError
from qtorch.circuit.mixing import Journal, RowWatch, without_trace
from qtorch.circuit.randomness import generator_states, restore_generators
from qtorch.circuit.reach import PythonState
from qtorch.circuit.structure import as_array
from qtorch.circuit.trace import build_tape
from qtorch.torch_internals import inside_transform, tree_leaves

Batching = Literal["rows", "whole"]
Reading = Literal["whole", "sample", "rows", "batches of one"]
"""A ``sample`` is a matrix that is one input. Functions that write ``inputs[:, i]`` need batches of one."""

COMPARED_ROWS = 8
_MAX_TRIAL_FEATURES = 2048


class Call(NamedTuple):
    """The tape of one call of the function, what that returned, and its arguments."""

    tape: Any
    returned: Any
    arguments: dict[str, Tensor]


class Function(NamedTuple):
    """A QNode's function with its weights, which leaves the inputs to be given."""

    qnode: Any
    input_name: str
    weights: dict[str, Tensor]

    def __call__(self, inputs: Tensor) -> Call:
        """Call it once, without running the circuit."""
        arguments = {self.input_name: inputs, **self.weights}
        tape, returned = build_tape(self.qnode.func, arguments, self.qnode.shots)
        returned = returned.tolist() if isinstance(returned, np.ndarray) else returned
        if not tape.measurements or list(map(id, tree_leaves(returned))) != list(map(id, tape.measurements)):
            raise qml.exceptions.QuantumFunctionError(
                "A quantum function must return all its measurements, in the order in which it makes them."
            )
        return Call(tape, returned, arguments)

    def checkpoint(self) -> Callable[[], None]:
        """A way to put its Python objects, and the global generators, back as they are now."""
        state, randomness = PythonState(self.qnode.func), generator_states()

        def take_back() -> None:
            state.restore()
            restore_generators(randomness)

        return take_back


class AmbiguousBatchError(ValueError):
    """A function gives one result on a whole batch, and another row by row."""

    def __init__(self) -> None:
        super().__init__(
            "The quantum function runs both on a whole batch and row by row, and the two differ, as they do "
            "for `inputs.mean(0)` or `inputs / inputs.norm()`. Say which you mean: QuantumLayer(..., "
            'batch="rows") calls it for each row, and batch="whole" once for the batch, as TorchLayer does.'
        )

    def __reduce__(self) -> tuple:
        return AmbiguousBatchError, ()


def calls_for(function: Function, rows: Tensor, reading: Reading) -> list[Call]:
    """The calls that one reading makes for ``rows`` (rows, features)."""
    if reading in ("whole", "sample"):
        return [function(rows)]
    return [function(each) for each in (rows.unbind() if reading == "rows" else rows.split(1))]


def first_calls(function: Function, rows: Tensor, batch: Batching | None) -> tuple[Reading, list[Call]]:
    """How a function that may have side effects reads ``rows`` (rows, features), and those calls.

    It is called once, on the whole batch. Only if that fails, or leaves a doubt, is it also tried on some of
    the real rows. What such trials change is taken back.
    """
    if batch == "rows":
        return _row_calls(function, rows, None)
    if batch == "whole":
        call = function(rows)
        return "whole" if broadcast_size(call.tape) else "sample", [call]

    watch, take_back = RowWatch(rows), function.checkpoint()
    with watch.watching():
        whole = _attempt(function, rows)
    size = broadcast_size(whole.tape) if isinstance(whole, Call) else -1
    mixes = isinstance(whole, Call) and watch.mixes(whole.tape.get_parameters(trainable_only=False))
    is_doubtful, keeps_statistics = mixes or watch.is_blind, watch.keeps_statistics
    is_settled = not is_doubtful or (keeps_statistics and len(rows) != rows.shape[1])
    if isinstance(whole, Call) and size == len(rows) and is_settled:
        return "whole", [whole]

    watch.undo()
    take_back()
    if isinstance(whole, Exception) or size not in (len(rows), None):
        return _row_calls(function, rows, whole if isinstance(whole, Exception) else None)
    if (singles := _single_rows(function, rows[:COMPARED_ROWS])) is None:
        return "sample" if size is None else "whole", [function(rows)]
    if size is None and is_doubtful and _torchlayer_takes(whole, len(rows)):
        raise AmbiguousBatchError
    if size is None or not _takes_any_batch(function, rows):
        return _row_calls(function, rows, None)
    if not keeps_statistics and (mixes or _differs_repeatably(function, rows, whole, singles)):
        raise AmbiguousBatchError
    return "whole", [function(rows)]


def readings_agree(
    function: Function,
    shape: tuple[int, int],
    dtype: torch.dtype,
    device: torch.device,
    batch: Batching | None,
) -> bool:
    """Whether a pure function that runs row by row may be read so on batches of this ``shape``.

    It is tried on made-up rows. Raises `AmbiguousBatchError` if the answer is the user's to give.
    """
    if batch == "rows":
        return True
    rows = made_up((_trial_size(shape[1]), shape[1]), dtype, device)
    if (singles := _single_rows(function, rows[:2])) is None:
        rows = with_unit_norm(rows)
        if (singles := _single_rows(function, rows[:2])) is None:
            return batch is None
    with (watch := RowWatch(rows)).watching():
        whole = _attempt(function, rows)
    if not isinstance(whole, Call) or (size := broadcast_size(whole.tape)) not in (len(rows), None):
        return batch is None
    if not watch.mixes(whole.tape.get_parameters(trainable_only=False)) and _same_gates(whole, singles):
        return size is not None or batch is None
    if batch == "whole":
        return False
    if (
        shape[0] == 1
        and isinstance(alone := _attempt(function, rows[:1]), Call)
        and _same_gates(alone, singles[:1])
    ):
        return True
    if size is not None or _torchlayer_takes(whole, shape[0]):
        raise AmbiguousBatchError
    return True


def with_unit_norm(rows: Tensor) -> Tensor:
    """Rows that an amplitude embedding takes as they are. Integers stay."""
    return rows / rows.norm(dim=1, keepdim=True) if rows.is_floating_point() or rows.is_complex() else rows


def made_up(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Distinct numbers between 0.1 and 0.9, or bits if the ``dtype`` holds integers."""
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64, device="cpu")
    return (0.1 + 0.8 * values if dtype.is_floating_point or dtype.is_complex else values.round()).to(
        device, dtype
    )


def broadcast_size(tape: Any) -> int | None:
    """The rows that a tape is broadcast over, even inside templates. It is -1 if they conflict."""
    try:
        with qml.QueuingManager.stop_recording():
            sizes = {each.obs.batch_size for each in tape.measurements if each.obs is not None}
            sizes.update(map(_operator_rows, tape.operations))
    except (ValueError, TypeError, IndexError, RuntimeError):
        return -1
    sizes.discard(None)
    return -1 if len(sizes) > 1 else next(iter(sizes), None)


def result_shapes(tape: Any, device_wires: Sequence[Any] | None = None) -> list[tuple[int, ...]]:
    """The shape of each measurement's result for one row."""
    wires = len(device_wires or tape.wires)
    return [each.shape(tape.shots.total_shots, wires) for each in tape.measurements]


def _operator_rows(op: Any) -> int | None:
    if op.batch_size is not None or op.has_matrix or not op.has_decomposition:
        return op.batch_size
    if (
        all(qml.math.ndim(each) == 0 for each in op.data)
        or type(op).ndim_params is not qml.operation.Operator.ndim_params
    ):
        return None
    with without_trace((op, op.hyperparameters)):
        return broadcast_size(qml.tape.QuantumScript(op.decomposition()))


def _attempt(function: Function, inputs: Tensor) -> Call | Exception:
    try:
        return function(inputs)
    except LimitError:
        raise
    except Exception as error:
        return error


def _row_calls(function: Function, rows: Tensor, whole_error: Exception | None) -> tuple[Reading, list[Call]]:
    take_back = function.checkpoint()
    with Journal() as journal:
        first = _attempt(function, rows[0])
    if isinstance(first, Call):
        return "rows", [first, *calls_for(function, rows[1:], "rows")]
    journal.undo()
    take_back()
    if isinstance(lifted := _attempt(function, rows[:1]), Call):
        return "batches of one", [lifted, *(function(row) for row in rows.split(1)[1:])]
    # An IndexError most likely comes from a reading that the function was not written for.
    errors = [each for each in (first, lifted, whole_error) if each is not None]
    if (error := next((each for each in errors if not isinstance(each, IndexError)), None)) is not None:
        raise error
    raise ValueError(f"The circuit failed on inputs with {rows[0].numel()} features: {first}") from first


def _single_rows(function: Function, rows: Tensor) -> list[Call] | None:
    """A trial call for each row, or None if the function does not make one circuit of a row."""
    for shaped in (rows.unbind(), rows.split(1)):
        calls = []
        for row in shaped:
            with without_trace(function.qnode.func):
                call = _attempt(function, row)
            if not isinstance(call, Call) or broadcast_size(call.tape) not in (None, 1):
                break
            calls.append(call)
        else:
            return calls
    return None


def _trial_size(features: int) -> int:
    """More rows than features, so that no index or slice of the features can pass for the batch."""
    return features + 3 if features <= _MAX_TRIAL_FEATURES else 3


def _takes_any_batch(function: Function, rows: Tensor) -> bool:
    """Whether the function runs on a batch by design. One that writes ``inputs[i]`` needs a square one."""
    if len(rows) > rows.shape[1]:
        return True
    more = rows[torch.arange(_trial_size(rows.shape[1])) % len(rows)]
    with without_trace(function.qnode.func):
        call = _attempt(function, more)
    return isinstance(call, Call) and broadcast_size(call.tape) == len(more)


def _torchlayer_takes(call: Call, rows: int) -> bool:
    """Whether TorchLayer can fold the results of a tape that is not broadcast into this many rows."""
    shapes = result_shapes(call.tape)
    if isinstance(call.returned, list | tuple):
        return rows > 1 and all(math.prod(shape) % rows == 0 for shape in shapes)
    return rows > 1 and shapes[0][:1] == (rows,)


def _differs_repeatably(function: Function, rows: Tensor, whole: Call, singles: list[Call]) -> bool:
    """A function that draws or counts differs from call to call anyway, which says nothing about rows."""
    if inside_transform() or _same_gates(whole, singles):
        return False
    with without_trace(function.qnode.func) as drew:
        again = _attempt(function, rows)
        return not drew() and isinstance(again, Call) and _same_gates(whole, [again])


def _same_gates(whole: Call, singles: Sequence[Call]) -> bool:
    """Whether each row of a broadcast tape is the tape of that row."""

    def outline(tape: Any) -> list[Any]:
        return [(type(each), each.wires, str(type(getattr(each, "obs", None)))) for each in tape.circuit]

    def numbers(tape: Any) -> list[np.ndarray]:
        return [np.asarray(_dense(as_array(each))) for each in tape.get_parameters(trainable_only=False)]

    many = numbers(whole.tape)
    for row, single in enumerate(singles):
        own = numbers(single.tape)
        if outline(single.tape) != outline(whole.tape) or len(own) != len(many):
            return False
        for batched, one in zip(many, own, strict=True):
            picked = batched if batched.size == one.size else batched[row] if batched.ndim else batched
            if picked.size != one.size or not np.allclose(
                picked.ravel(), one.ravel(), 1e-4, 1e-5, equal_nan=True
            ):
                return False
    return True


def _dense(value: Any) -> Any:
    """A sparse matrix counts by its entries."""
    return value.data if hasattr(value, "tocsr") else value
