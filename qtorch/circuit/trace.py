"""Run a quantum function once, on stand-ins for one row of inputs and for the weights, to get a `Program`."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from qtorch.checks import LimitError, require_circuit_size
from qtorch.circuit.lowering import Lowering, labels
from qtorch.circuit.pennylane_internals import amplitudes_left_raw, treated_as_abstract
from qtorch.circuit.program import Channel, Program
from qtorch.circuit.prologue import Prologue
from qtorch.circuit.randomness import preserved_randomness
from qtorch.circuit.readout import Measurer, Multiplier, Readout
from qtorch.circuit.recorder import Recorder
from qtorch.circuit.symbols import SymbolTable, UntraceableError
from qtorch.torch_internals import outside_transforms

PENNYLANE_LOCK = threading.RLock()
"""PennyLane records operators through one global queue, so only one thread may build a circuit at a time."""


@dataclass(frozen=True)
class Trace:
    """A program with what comes before and after it.

    The prologue takes the inputs, the weights and then ``outside``. It gives the program's operands.
    ``returns`` is the type that held the function's measurements: list, tuple, or None for a single one.
    """

    prologue: Prologue
    program: Program
    readouts: tuple[Readout, ...]
    returns: type | None
    outside: tuple[Tensor, ...]


class TracingError(UntraceableError):
    """Tracing failed on a function that runs when it is not traced. The fault is qtorch's."""


def trace(
    function: Callable[..., Any],
    input_name: str,
    row: Tensor,
    weights: Mapping[str, Tensor],
    dtype: torch.dtype,
    device_wires: Sequence[Hashable] | None = None,
    dense: bool = True,
    mixed: bool = False,
    constants: Iterable[Tensor] = (),
    multiplier: Multiplier | None = None,
) -> Trace:
    """Trace a pure function for rows shaped like ``row``, without reading values. Raises `UntraceableError`.

    A function that fails on a plain row, because it writes ``inputs[:, i]``, gets a batch of one instead.
    Without ``dense``, the program has no `Unitary` gates. ``mixed`` and ``multiplier`` are as for
    `Measurer`. The function may not change the tensors ``constants``.
    """
    errors: list[Exception] = []
    for shape in (tuple(row.shape), (1, *row.shape)):
        recorder = Recorder(SymbolTable(dtype, row.device))
        with isolated(row.device):
            for tensor in constants:
                recorder.table.protect(tensor)
            inputs = recorder.argument(shape, dtype.to_complex() if row.is_complex() else dtype, True)
            arguments = {name: recorder.argument(tuple(each.shape), dtype) for name, each in weights.items()}
            try:
                return _record(
                    recorder,
                    function,
                    {input_name: inputs, **arguments},
                    device_wires,
                    dense,
                    mixed,
                    multiplier,
                )
            except LimitError:
                raise
            except UntraceableError as error:
                errors.append(error)
            except Exception as error:
                if recorder.refusal:
                    errors.append(UntraceableError(recorder.refusal))
                elif _runs_untraced(function, {input_name: inputs / inputs.norm(), **arguments}):
                    errors.append(TracingError(f"tracing it failed with {error!r}"))
                else:
                    errors.append(error)
    known = (error for error in errors if isinstance(error, UntraceableError))
    raise next(known, UntraceableError(f"it does not run on a single row: {errors[0]!r}"))


def _runs_untraced(function: Callable[..., Any], arguments: Mapping[str, Tensor]) -> bool:
    """Whether the function builds one circuit from these tensors, and PennyLane can prepare to run it."""
    try:
        tape, _ = build_tape(function, arguments)
        tapes, _ = qml.device("default.mixed", seed=0).preprocess_transforms()([tape])
        return all(each.batch_size in (None, 1) for each in tapes)
    except Exception:
        return False


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Build circuits apart from other threads, and from the caller's autograd and precision settings."""
    with (
        PENNYLANE_LOCK,
        qml.QueuingManager.stop_recording(),
        outside_transforms(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def build_tape(
    function: Callable[..., Any], arguments: Mapping[str, Any], shots: Any = None
) -> tuple[Any, Any]:
    """The function's operators and measurements, and what it returns. It is stopped at the limit on gates."""
    with _LimitedQueue() as queue:
        returned = function(**arguments)
    tape = qml.tape.QuantumScript.from_queue(queue, shots)
    return tape, returned


class _LimitedQueue(qml.queuing.AnnotatedQueue):
    def append(self, obj: Any, **kwargs: Any) -> None:
        require_circuit_size(gates=len(self))
        super().append(obj, **kwargs)


def _record(
    recorder: Recorder,
    function: Callable[..., Any],
    arguments: dict[str, Tensor],
    device_wires: Sequence | None,
    dense: bool,
    mixed: bool,
    multiplier: Multiplier | None,
) -> Trace:
    def is_raw(state: Any, wires: int, pad_with: Any) -> bool:
        if not recorder.follows(state):
            return False
        if (
            state.ndim not in (1, 2)
            or not (1 << wires if pad_with is None else 1) <= state.shape[-1] <= 1 << wires
        ):
            recorder.refuse("its amplitudes have the wrong shape")
        return True

    with amplitudes_left_raw(is_raw), recording(recorder):
        tape, returned = build_tape(function, arguments)
        returns = next((kind for kind in (list, tuple) if isinstance(returned, kind)), None)
        listed = returned if returns else [returned]
        if not listed or list(map(id, listed)) != list(map(id, tape.measurements)):
            raise UntraceableError("it does not return one flat sequence of all its measurements, in order")
        if device_wires is not None and not set(tape.wires) <= set(device_wires):
            raise UntraceableError("it uses wires that its device does not have")
        tape = with_deferred_measurements(tape)
        lowering = Lowering(recorder, wire_order(tape, device_wires), dense)
        preparation, gates = lowering.circuit(tape.operations)
        noisy = any(isinstance(gate, Channel) for gate in gates)
        measurer = Measurer(lowering, tape.measurements, noisy, mixed, multiplier)

    table = recorder.table
    program = Program(
        wires=len(lowering.number),
        operands=tuple(table.sources[source] for source in lowering.operands),
        gates=(*gates, *measurer.gates),
        columns=measurer.columns,
        terms=tuple(measurer.terms),
        marginals=tuple(measurer.marginals),
        preparation=preparation,
    )
    return Trace(
        table.prologue(list(lowering.operands)), program, measurer.readouts, returns, tuple(recorder.outside)
    )


def with_deferred_measurements(tape: Any) -> Any:
    """The tape with controlled gates, and a new wire where needed, in place of mid-circuit measurements."""
    if any(op.postselect is not None for op in tape.operations if isinstance(op, qml.ops.MidMeasure)):
        raise UntraceableError("it postselects")
    try:
        (deferred,), _ = qml.defer_measurements(tape)
    except ValueError as error:
        raise UntraceableError(f"its mid-circuit measurements cannot be deferred: {error}") from error
    return deferred


def wire_order(tape: Any, device_wires: Sequence[Hashable] | None) -> list[Hashable]:
    """The order in which ``default.qubit`` lists the wires of a state."""
    acted_on = dict.fromkeys([label for op in tape.operations for label in labels(op)])
    measured = [label for each in tape.measurements for label in each.wires.labels]
    wires = list(dict.fromkeys([*(device_wires or ()), *acted_on, *measured]))
    standard = set(acted_on) == set(range(len(acted_on))) and set(wires) == set(range(len(wires)))
    return list(range(len(wires))) if device_wires is None and standard else wires


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    """Record torch's operations, and keep PennyLane from looking at values. A random draw is refused."""
    with preserved_randomness() as drew, treated_as_abstract(recorder.follows), recorder.recording():
        yield
        if drew():
            raise UntraceableError("it draws random numbers")
