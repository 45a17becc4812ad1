"""Copy and pickle a QNode, so that the modules and parameters it closes over are those of the copy."""

import copy
import functools
import io
import operator
import pickle
from types import CellType, FunctionType, MethodType
from typing import Any

import cloudpickle
import pennylane as qml
import torch
from pennylane_lightning.lightning_base._state_vector import LightningBaseStateVector
from torch.utils._pytree import tree_flatten, tree_unflatten

from qtorch.circuit.inspection import cell_contents

_OWNED = (torch.nn.Module, torch.nn.Parameter)


def rebound(value: Any, memo: dict[int, Any]) -> Any:
    """The value with deep copies of the modules and parameters it refers to. All else stays shared."""
    if isinstance(value, _OWNED) or id(value) in memo:
        return copy.deepcopy(value, memo)
    if isinstance(value, qml.QNode):
        twin = copy.copy(value)
        twin.func = rebound(value.func, memo)
        return twin
    if isinstance(value, MethodType):
        return MethodType(value.__func__, rebound(value.__self__, memo))
    if isinstance(value, functools.partial):
        keywords = {name: rebound(each, memo) for name, each in value.keywords.items()}
        return functools.partial(
            rebound(value.func, memo), *(rebound(each, memo) for each in value.args), **keywords
        )
    if type(value) in (list, tuple, dict):
        leaves, layout = tree_flatten(value)
        owns = any(isinstance(leaf, _OWNED) for leaf in leaves)
        return tree_unflatten([rebound(leaf, memo) for leaf in leaves], layout) if owns else value
    if not isinstance(value, FunctionType):
        return value
    memo[id(value)] = value  # A function may close over itself.
    old = [value.__defaults__, value.__kwdefaults__, *map(cell_contents, value.__closure__ or ())]
    new = [rebound(each, memo) for each in old]
    if any(map(operator.is_not, old, new)):
        pairs = zip(value.__closure__ or (), new[2:], strict=True)
        cells = tuple(
            cell if contents is cell_contents(cell) else CellType(contents) for cell, contents in pairs
        )
        twin = memo[id(value)] = FunctionType(
            value.__code__, value.__globals__, value.__name__, new[0], cells
        )
        twin.__kwdefaults__ = new[1]
        vars(twin).update(vars(value))
    return memo[id(value)]


def dump(qnode: Any) -> tuple[bytes, list[Any]]:
    """A QNode by value, with the modules and parameters left out for the caller's own pickler."""
    owned: list[Any] = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, _OWNED):
                return None
            owned.append(value)
            return len(owned) - 1

        def reducer_override(self, value: Any) -> Any:
            # A Lightning device that has run holds a C++ state, which it makes again when it finds None.
            if isinstance(value, LightningBaseStateVector):
                return type(None), ()
            return super().reducer_override(value)

    Pickler(stream := io.BytesIO()).dump(qnode)
    return stream.getvalue(), owned


def load(data: bytes, owned: list[Any]) -> Any:
    """The inverse of `dump`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return owned[index]

    return Unpickler(io.BytesIO(data)).load()
