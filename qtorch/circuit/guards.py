"""Remember everything outside its arguments that a function can read, to notice when any of it changes.

The function's bytecode gives chains of names such as ``self.config.depth``. Each link is checked by identity,
and the value at the end of a chain in full. Functions that it can call are followed in the same way, except
in libraries that are known to keep no state of their own.
"""

import builtins
import enum
import functools
import inspect
import logging
import operator
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from types import FunctionType, GenericAlias, MethodType, ModuleType
from typing import Any, cast

import numpy as np
import pennylane as qml
import torch

from qtorch.circuit.inspection import (
    MISSING,
    cell_contents,
    hides_state,
    imported_names,
    is_bookkeeping,
    is_library,
    is_plain_lookup,
    is_users_method,
    module_name,
    name_chains,
    snapshot_check,
)
from qtorch.circuit.randomness import GENERATORS

MAX_CHECKS = 20_000

_READS_THE_WORLD = {"open", "input", "eval", "exec", "globals", "__import__", "is_grad_enabled"}
_READS_THE_WORLD |= {"load", "loadtxt", "genfromtxt", "fromfile", "memmap"}
_VALUES: tuple[type, ...] = (type(None), int, float, complex, str, bytes, range, slice, frozenset, type(...))
_VALUES += (type(NotImplemented), np.generic, np.dtype, torch.dtype, torch.device, qml.wires.Wires)
_FIXED = (qml.devices.Device, logging.Logger, GenericAlias)
_RANDOM_MODULE = re.compile(r"(random|torch\.random|(\w+\.)?numpy\.random)\b")


class Guard:
    """A snapshot of what ``function`` can read.

    ``problem`` says why the snapshot is incomplete, if it is. ``generators`` and ``parameters`` list the
    random generators and the parameters and other tensors with gradients that were met.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.problem: str | None = None
        self.generators: list[Any] = []
        self.parameters: list[torch.Tensor] = []
        self._linked: dict[tuple, Any] = {}
        self._reads: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._checks: list[Callable[[], bool]] = []
        self._seen: dict[tuple[int, int], Any] = {}
        self._todo: deque[Any] = deque([function])
        while self._todo and len(self._seen) + len(self._reads) < MAX_CHECKS:
            try:
                self._whole(self._todo.popleft())
            except Exception as error:  # Looking at a stranger's object can fail in any way.
                self._give_up(f"looking at what it uses failed with {error!r}")
        if self._todo:
            self._give_up("it can reach too many outside values to watch")

    def holds(self) -> bool:
        """Whether everything is as it was."""
        reads, values = self._reads, self._values
        identical = all(map(operator.is_, map(operator.call, reads), values))
        same = identical or all(map(_same_value, map(operator.call, reads), values))
        return same and all(map(operator.call, self._checks))

    def _give_up(self, problem: str) -> None:
        self.problem = self.problem or problem

    def _is_new(self, value: Any, owner: Any = None) -> bool:
        new = (id(value), id(owner)) not in self._seen
        self._seen[id(value), id(owner)] = value, owner
        return new

    def _link(self, read: Callable[..., Any], *args: Any) -> Any:
        key = (
            id(getattr(read, "__self__", read)),
            *(arg if isinstance(arg, str) else id(arg) for arg in args),
        )
        if key not in self._linked:
            self._linked[key] = read(*args)
            self._reads.append(functools.partial(read, *args))
            self._values.append(self._linked[key])
        return self._linked[key]

    def _function(self, function: FunctionType, owner: Any = MISSING) -> None:
        """Follow a function of the user's. ``owner`` is its first argument, if it is a method."""
        if not self._is_new(function, owner):
            return
        code = self._link(getattr, function, "__code__")  # A notebook's autoreload replaces it.
        self._todo += [function.__defaults__, function.__kwdefaults__]
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        first = code.co_varnames[0] if code.co_argcount else None
        if owner is not MISSING and (first is None or "super" in code.co_names):
            self._todo.append(owner)
        imported = dict(imported_names(code))
        for scope, name, *attributes in dict.fromkeys(name_chains(code)):
            if name in imported:
                module, *path = imported[name]
                if (value := self._link(sys.modules.get, module, MISSING)) is MISSING:
                    self._give_up(f"it imports {module}")
                self._chain(value, path + attributes)
            if scope == "global":
                value = self._link(function.__globals__.get, name, MISSING)
                self._chain(vars(builtins).get(name, MISSING) if value is MISSING else value, attributes)
            elif name in cells:
                self._chain(self._link(cell_contents, cells[name]), attributes)
            elif name == first and owner is not MISSING:
                self._chain(owner, attributes)

    def _chain(self, value: Any, attributes: list[str]) -> None:
        for name in attributes:
            if isinstance(value, ModuleType) and is_library(value):
                value = getattr(value, name, MISSING)
                continue
            static = inspect.getattr_static(value, name, MISSING)
            if not is_plain_lookup(value, static):
                if (
                    isinstance(static, property)
                    and is_users_method(static.fget)
                    and not isinstance(value, type)
                ):
                    self._function(cast(FunctionType, static.fget), value)
                    return
                break
            value = self._link(getattr, value, name, MISSING)
        self._todo.append(value)

    def _whole(self, value: Any) -> None:
        if isinstance(value, enum.Enum):
            self._todo += [type(value), value.value] if self._is_new(value) else []
        elif value is MISSING or isinstance(value, _VALUES + _FIXED):
            return
        elif isinstance(value, FunctionType) and not is_library(value):
            self._function(value)
        elif not self._is_new(value):
            return
        elif isinstance(value, GENERATORS):
            self.generators += [] if type(value).__name__ == "SystemRandom" else [value]
            self._give_up("it draws random numbers")
        elif isinstance(value, torch.Tensor):
            self._tensor(value)
        elif isinstance(value, np.ndarray):
            shape, data = value.shape, value.tobytes()
            self._checks.append(lambda: value.shape == shape and value.tobytes() == data)
            self._todo += list(value.flat) if value.dtype == object else []
        elif isinstance(value, qml.operation.Operator):
            self._operator(value)
        elif (
            isinstance(value, MethodType)
            and isinstance(value.__func__, FunctionType)
            and not is_library(value.__func__)
        ):
            self._function(value.__func__, value.__self__)
        elif check := snapshot_check(value):
            self._checks.append(check)
        elif isinstance(value, torch.nn.Module) and hasattr(type(value), "qnode_weights"):
            self._todo.append(value._parameters)  # A quantum layer, whose other state is only caches.
        elif isinstance(value, functools._lru_cache_wrapper):
            self._todo.append(value.__wrapped__)
        elif isinstance(value, qml.QNode):
            self._todo.append(self._link(getattr, value, "func"))
        elif isinstance(value, functools.partial):
            self._todo += [value.func, value.args, value.keywords]
        elif isinstance(value, property | staticmethod | classmethod | functools.cached_property):
            self._todo += [getattr(value, name, None) for name in ("fget", "__func__", "func")]
        elif isinstance(value, ModuleType | type | np.ufunc) or inspect.isroutine(value):
            self._code(value)
        else:
            self._object(value)

    def _tensor(self, tensor: torch.Tensor) -> None:
        live = self._link(
            getattr, tensor, "requires_grad"
        ) or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        if live or isinstance(tensor, torch.nn.Parameter):
            self.parameters.append(tensor)
        kind, copy = (tensor.shape, tensor.dtype, tensor.device), None if live else tensor.clone()
        self._checks.append(lambda: (tensor.shape, tensor.dtype, tensor.device) == kind)
        if copy is not None:
            self._checks.append(lambda: tensor.equal(copy) or tensor.allclose(copy, 0, 0, equal_nan=True))

    def _operator(self, op: Any) -> None:
        """Operators fill caches, so only their parameters, and a user's own attributes, are watched."""
        if "data" in vars(op) or "_data" in vars(op):
            self._link(getattr, op, "data")
        self._todo += [type(op), *op.data]
        if not is_library(type(op)):
            own = [name for name in vars(op) if not name.startswith("_") or name == "_hyperparameters"]
            self._todo += [self._link(getattr, op, name, None) for name in own]

    def _code(self, value: Any) -> None:
        """A module, a class or a function that is not followed through its own bytecode."""
        name = getattr(value, "__name__", "")
        bound = getattr(value, "__self__", None) if inspect.isroutine(value) else None
        if bound is not None and not isinstance(bound, ModuleType):
            self._todo.append(bound)
        elif _RANDOM_MODULE.match(module_name(value)) or name in ("random", "rand", "random_array"):
            self._give_up("it draws random numbers")
        elif (
            isinstance(value, type)
            and not is_library(value)
            and module_name(value).partition(".")[0] not in sys.stdlib_module_names
        ):
            members = [key for key in vars(value) if not is_bookkeeping(key, vars(value)[key])]
            self._todo += [*value.__bases__, *(self._link(vars(value).get, key) for key in members)]
        elif not is_library(value) or name in _READS_THE_WORLD:
            self._give_up(f"it uses {name}, whose result may change unseen")
        # A library's decorator, such as qml.adjoint, may hold a function of the user's.
        if isinstance(value, FunctionType):
            self._todo += [
                each
                for each in map(cell_contents, value.__closure__ or ())
                if callable(each) or isinstance(each, list | tuple)
            ]
        self._todo.append(getattr(value, "__wrapped__", None) if inspect.isroutine(value) else None)

    def _object(self, value: Any) -> None:
        if isinstance(value, dict):
            self._items(lambda: [*value, *value.values()])
        elif isinstance(value, list | set | deque):
            self._items(lambda: value)
        elif isinstance(value, tuple):
            self._todo += value
        elif isinstance(value, Iterator) or any(map(hides_state, type(value).__mro__)):
            self._give_up(f"it uses a {type(value).__name__}, whose contents cannot be watched")
            return
        self._todo += [type(value), getattr(value, "__dict__", None)]
        for base in type(value).__mro__:
            slots = [name for name, member in vars(base).items() if inspect.ismemberdescriptor(member)]
            self._todo += [
                self._link(getattr, value, name, None) for name in slots if not name.startswith("__")
            ]

    def _items(self, read: Callable[[], Any]) -> None:
        items = list(read())
        self._checks.append(lambda: len(now := read()) == len(items) and all(map(operator.is_, now, items)))
        self._todo += [item for item in items if not isinstance(item, _VALUES)]


def _same_value(now: Any, then: Any) -> bool:
    if now is then:
        return True
    return type(now) is type(then) and isinstance(then, (*_VALUES, MethodType)) and now == then
