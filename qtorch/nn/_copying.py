"""Copy and pickle a QNode, so that its function reaches the modules and tensors of the copy."""

import copy
import functools
import io
import pickle
from types import CellType, FunctionType, MethodType
from typing import Any

import cloudpickle
import numpy as np
import pennylane as qml
import torch

from qtorch.circuit.pennylane_internals import is_lightning_state
from qtorch.circuit.reach import SHARED, attributes, cell_contents, parts

_OWNED = (torch.nn.Module, torch.Tensor)


def _reaches_copied(value: Any, memo: dict[int, Any]) -> bool:
    """Whether a value holds a module, a tensor or anything that has been copied already, at any depth."""
    todo, seen = [value], {id(value): value}
    while todo:
        if isinstance(each := todo.pop(), _OWNED) or memo.get(id(each), each) is not each:
            return True
        new = {id(part): part for part in parts(each) if id(part) not in seen}
        seen |= new
        todo += new.values()
    return False


def rebound(value: Any, memo: dict[int, Any]) -> Any:
    """The value with deep copies of the modules and tensors that it reaches. All else stays shared."""
    if isinstance(value, torch.Tensor) and not value.is_leaf:  # A result in a graph, which cannot be copied.
        return value
    if isinstance(value, _OWNED) or id(value) in memo:
        return copy.deepcopy(value, memo)
    if not isinstance(value, qml.QNode) and not _reaches_copied(value, memo):
        return value
    if isinstance(value, MethodType):
        return MethodType(*(rebound(each, memo) for each in parts(value)))
    if isinstance(value, functools.partial):
        function, args, keywords = (rebound(each, memo) for each in parts(value))
        return functools.partial(function, *args, **keywords)
    if isinstance(value, tuple):
        items = [rebound(each, memo) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    memo.setdefault(id(memo), []).append(value)  # As in `copy`: an id is valid only while its object lives.
    if isinstance(value, FunctionType):
        return _rebound_function(value, memo)
    twin = memo[id(value)] = copy.copy(value)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            twin[key] = rebound(value[key], memo)
    for name, each in ({"func": value.func} if isinstance(value, qml.QNode) else attributes(value)).items():
        object.__setattr__(twin, name, rebound(each, memo))
    return twin


def _rebound_function(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    cells = function.__closure__ or ()
    fresh = [cell for cell in cells if id(cell) not in memo and _reaches_copied(cell_contents(cell), memo)]
    memo.update({id(cell): CellType() for cell in fresh})
    closure = tuple(memo.get(id(cell), cell) for cell in cells)
    # It is known before its cells are filled, since a function may close over itself.
    twin = memo[id(function)] = FunctionType(
        function.__code__, function.__globals__, function.__name__, None, closure
    )
    for cell in fresh:
        memo[id(cell)].cell_contents = rebound(cell.cell_contents, memo)
    twin.__defaults__, twin.__kwdefaults__ = (
        rebound(each, memo) for each in (function.__defaults__, function.__kwdefaults__)
    )
    vars(twin).update(vars(function))
    return twin


def dump(qnode: Any) -> tuple[bytes, list[Any]]:
    """A QNode's code by value, and the data that it refers to, which is left to the caller's own pickler.

    So whatever the model shares with its quantum function, it still shares after loading.
    """
    left_out: list[Any] = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, _OWNED) and not (id(value) in reached and _is_plain_data(value)):
                return None
            left_out.append(value)
            return len(left_out) - 1

        def reducer_override(self, value: Any) -> Any:
            return (type(None), ()) if is_lightning_state(value) else super().reducer_override(value)

    todo, reached = [qnode.func], {}
    while todo:
        if id(each := todo.pop()) not in reached and not isinstance(each, _OWNED):
            reached[id(each)] = each
            todo += parts(each)
    Pickler(stream := io.BytesIO()).dump(qnode)
    return stream.getvalue(), left_out


def _is_plain_data(value: Any) -> bool:
    """Whether a value can change, and needs no more than the standard pickle."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            return 0 if isinstance(part, _OWNED) else None

    can_change = isinstance(value, list | dict | set | np.ndarray) or bool(attributes(value))
    if not can_change or isinstance(value, (*SHARED, FunctionType, MethodType, qml.QNode)):
        return False
    try:
        Pickler(io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def load(data: bytes, left_out: list[Any]) -> Any:
    """The inverse of `dump`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return left_out[index]

    return Unpickler(io.BytesIO(data)).load()
