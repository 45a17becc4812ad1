"""A quantum function without its entangling gates. It compiles whenever the function itself does."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import pennylane as qml

from qtorch.circuit.trace import build_tape

_STATES = (qml.StatePrep, qml.MottonenStatePreparation, qml.BasisState, qml.QubitDensityMatrix)
_HARMLESS = (qml.SWAP, qml.Identity, qml.GlobalPhase, qml.Barrier, qml.Snapshot, qml.operation.Channel)
_COMPOSITES = (qml.ops.Prod, qml.ops.ChangeOpBasis)


def separable(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` without the gates that couple wires. Of a template, the one-wire gates stay.

    So do noise, swaps, and the loading of a whole state, which is data even where it is entangled.
    """

    def without_entangling_gates(*args: Any, **kwargs: Any) -> Any:
        tape, returned = build_tape(partial(function, *args), kwargs)
        with qml.QueuingManager.stop_recording():
            kept, seen = [], set[Hashable]()
            for op in tape.operations:
                pieces = list(_local_pieces(op))
                # A state lists the wires that are acted on, in order, and must keep its layout.
                new = [wire for wire in op.wires if wire not in seen]
                acted_on = dict.fromkeys(wire for piece in pieces for wire in piece.wires if wire not in seen)
                kept += pieces if list(acted_on) == new else [*map(qml.Identity, new), *pieces]
                seen.update(new)
        for each in (*kept, *tape.measurements):
            qml.QueuingManager.append(each)
        return returned

    return without_entangling_gates


def is_separable(function: Callable[..., Any]) -> bool:
    """Whether `separable` gave this function."""
    return getattr(function, "__module__", None) == __name__


def _local_pieces(op: Any) -> Iterator[Any]:
    if _acted_wires(op) <= 1 or isinstance(op, (*_STATES, *_HARMLESS)):
        yield op
    elif isinstance(op, qml.ops.Adjoint):
        yield from map(qml.adjoint, reversed(list(_local_pieces(op.base))))
    elif isinstance(op, qml.ops.Conditional):
        yield from (qml.ops.Conditional(op.meas_val, piece) for piece in _local_pieces(op.base))
    elif _is_made_of_gates(op):
        for piece in op.decomposition():
            yield from _local_pieces(piece)


def _acted_wires(op: Any) -> int:
    return len(op.wires) - (
        op.hyperparameters["pauli_word"].count("I") if isinstance(op, qml.PauliRot) else 0
    )


def _is_made_of_gates(op: Any) -> bool:
    """Templates and users' operations are. A gate such as CRY goes whole, though it has a decomposition."""
    if isinstance(op, qml.ops.Pow):
        return op.has_decomposition and _is_made_of_gates(op.base)
    is_gate = type(op).__module__.startswith("pennylane.ops.") and not isinstance(op, _COMPOSITES)
    return not is_gate and not isinstance(op, qml.ops.Controlled) and op.has_decomposition
