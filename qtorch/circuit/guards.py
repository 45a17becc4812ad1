"""Prove that a function is pure, and remember all that it reads, to notice when any of that changes.

The bytecode gives chains of names such as ``self.config.depth``. Each link is checked by identity. The value
at the end of a chain must be a number, an array, a container, code on the allow-list of `purity`, Python code
that passes this same test, or an object whose attributes do. Anything else is a ``problem``.
"""

import builtins
import enum
import functools
import inspect
from collections import deque
from collections.abc import Callable
from itertools import chain
from operator import call, is_
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import nn

from qtorch.circuit import purity
from qtorch.circuit.pennylane_internals import flatten
from qtorch.circuit.reach import MISSING, cell_contents, container_snapshot
from qtorch.torch_internals import hook_tables, is_fake, is_transformed, registered, view_base

MAX_CHECKS = 20_000
MAX_NUMBERS = 1 << 22
"""Comparing more than these at every call would cost more than calling the function."""

# Special methods that Python never calls on an object which is only read.
_UNUSED = {"__init__", "__post_init__", "__new__", "__init_subclass__", "__class_getitem__", "__del__"}
_UNUSED |= {"__setattr__", "__delattr__", "__repr__", "__eq__", "__hash__", "__getnewargs__", "__replace__"}
_UNUSED |= {"__getstate__", "__setstate__", "__reduce__", "__copy__", "__deepcopy__", "__dir__"}


class _NotPureError(Exception):
    pass


class _Contents:
    """What many containers hold. One pass over all of them is several times quicker than a test of each."""

    def __init__(self) -> None:
        self.views: list[Any] = []
        self._lengths: list[int] = []
        self._items: list[Any] = []

    def watch(self, container: Any) -> None:
        for view in (container, container.values()) if isinstance(container, dict) else (container,):
            self.views.append(view)
            self._lengths.append(len(view))
            self._items += view

    def are_same(self) -> bool:
        items = chain.from_iterable(self.views)
        return list(map(len, self.views)) == self._lengths and all(map(is_, items, self._items))


class Guard:
    """A snapshot of what ``function`` can read. ``problem`` says why it is not known to be pure, if so.

    ``tensors`` are those that it reads, ``names`` its attributes, ``globals`` its global variables, and
    ``holders`` the ids of its cells and containers.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.problem: str | None = None
        self.tensors: list[torch.Tensor] = []
        self.names: set[str] = set()
        self.globals: set[str] = set()
        self.holders: set[int] = set()
        self._linked: dict[tuple, Any] = {}
        self._reads: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._checks: list[Callable[[], bool]] = []
        self._repairs: list[tuple[Callable[[], bool], Callable[[], None]]] = []
        self._contents = _Contents()
        self._seen: dict[tuple[int, int], Any] = {}
        self._objects: list[tuple[Any, str, set[str]]] = []
        self._todo: deque[tuple[Any, str]] = deque([(function, "its function")])
        self._label = ""
        self._link(torch.get_default_dtype)
        try:
            self._walk()
        except _NotPureError as error:
            self.problem = str(error)

    def holds(self) -> bool:
        """Whether everything is as it was."""
        reads, values = self._reads, self._values
        try:
            same = all(map(is_, map(call, reads), values)) or all(map(_same_value, map(call, reads), values))
        except ValueError:  # A closure's variable was deleted.
            return False
        return same and (not self._checks or all(map(call, self._checks)))

    def restore(self) -> None:
        """Put back the contents of containers and arrays, which is all that such a function can change."""
        for is_same, repair in self._repairs:
            if not is_same():
                repair()

    def _walk(self) -> None:
        while self._todo:
            while self._todo:
                value, self._label = self._todo.popleft()
                self._whole(value)
                if len(self._seen) + len(self._reads) > MAX_CHECKS:
                    raise _NotPureError("it reads too many values to check them at every call")
            # An object that is handed around may be asked for any attribute that any of the code names.
            for owner, label, asked in self._objects:
                self._label = label
                for name in self.names - asked:
                    asked.add(name)
                    self._member(owner, name)

    def _follow(self, *values: Any) -> None:
        self._todo += [(value, self._label) for value in values if not purity.is_immutable(value)]

    def _refuse(self, value: Any) -> None:
        kind = "" if callable(value) else f", a {type(value).__module__}.{type(value).__name__}"
        raise _NotPureError(f"it uses {self._label}{kind}, which is not known to be pure")

    def _is_new(self, value: Any, owner: Any = None) -> bool:
        new = (id(value), id(owner)) not in self._seen
        self._seen[id(value), id(owner)] = value, owner
        return new

    def _link(self, read: Callable[..., Any], *args: Any) -> Any:
        key = id(getattr(read, "__self__", read)), *(arg if isinstance(arg, str) else id(arg) for arg in args)
        if key not in self._linked:
            self._linked[key] = read(*args)
            self._reads.append(functools.partial(read, *args))
            self._values.append(self._linked[key])
        return self._linked[key]

    def _cell(self, cell: CellType) -> Any:
        """Watch a closure's variable. Reading one that has a value needs no call of Python code."""
        if cell_contents(cell) is MISSING:
            return self._link(cell_contents, cell)
        return self._link(getattr, cell, "cell_contents")

    def _function(self, function: FunctionType, owner: Any = MISSING) -> None:
        """Follow Python code. ``owner`` is its first argument, if it is a method."""
        if not self._is_new(function, owner):
            return
        code = self._link(getattr, function, "__code__")  # A notebook's autoreload replaces it.
        outer = self._label
        if effect := purity.effect(code):
            raise _NotPureError(
                f"it {effect}" if len(self._seen) == 1 else f"it uses {outer}, which {effect}"
            )
        self.names |= purity.attribute_names(code)
        self._follow(*(self._link(getattr, function, name) for name in ("__defaults__", "__kwdefaults__")))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        first = code.co_varnames[0] if code.co_argcount else None
        if owner is not MISSING and (first is None or "__class__" in cells):
            self._follow(owner)
        for scope, name, *attributes in dict.fromkeys(purity.name_chains(code)):
            self._label = ".".join([name, *attributes])
            if scope == "global":
                self.globals.add(name)
                value = self._link(function.__globals__.get, name, MISSING)
                self._chain(vars(builtins).get(name, MISSING) if value is MISSING else value, attributes)
            elif name in cells and name != "__class__":
                self.holders.add(id(cells[name]))
                self._chain(self._cell(cells[name]), attributes)
            elif name == first and owner is not MISSING:
                self._chain(owner, attributes)
        self._label = outer

    def _chain(self, value: Any, attributes: list[str]) -> None:
        for name in attributes:
            if purity.is_library(value):
                value = getattr(value, name, MISSING)
            elif _is_watched_whole(value) and (callable(value) or name not in getattr(value, "__dict__", ())):
                break
            else:
                value = self._attribute(value, name)
        self._follow(value)

    def _attribute(self, owner: Any, name: str) -> Any:
        """Watch one attribute. Returns what is left to follow: its value, or `MISSING`."""
        tables = registered(owner) if isinstance(owner, nn.Module) else ()
        self.holders.update(
            id(each)
            for each in (owner, getattr(owner, "__dict__", None), *tables)
            if isinstance(each, dict) and name in each
        )
        member = inspect.getattr_static(owner, name, MISSING)
        getter = member.fget if isinstance(member, property) else None
        if member is MISSING:
            getter = getattr(type(owner), "__getattr__", None)
        is_data = getter is None and (
            not hasattr(member, "__get__") or name in getattr(owner, "__dict__", ())
        )
        is_field = hasattr(member, "__set__") and not isinstance(
            member, property
        )  # Of slots or a named tuple.
        if is_data or is_field or isinstance(owner, type) or purity.is_plain_lookup(getter):
            return self._link(getattr, owner, name, MISSING)
        self._link(getattr, self._link(type, owner), name, MISSING)
        if hasattr(owner, "__dict__"):
            self._link(vars(owner).get, name, MISSING)
        self._code_of(owner, getter or member)
        return MISSING

    def _code_of(self, owner: Any, member: Any) -> None:
        """Follow a method, or the getter of a property."""
        if isinstance(member, property):
            member = member.fget
        if isinstance(member, staticmethod | classmethod):
            self._follow(member.__get__(None, type(owner)))
        elif any(
            member is each for base in type(owner).__mro__ if base in _PLAIN for each in vars(base).values()
        ):
            self._follow(owner)
        elif isinstance(member, FunctionType):
            self._function(member, owner)
        else:
            self._refuse(member)

    def _member(self, owner: Any, name: str) -> None:
        """An attribute of an object that is handed around, with each definition that ``super`` can reach."""
        bases = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
        definitions = [vars(base)[name] for base in bases if name in vars(base) and base not in _PLAIN]
        definitions = [each for each in definitions if each is not nn.Module.forward]  # It only raises.
        if definitions or name in getattr(owner, "__dict__", ()):
            self._follow(self._attribute(owner, name))
        for member in definitions[1:]:
            if isinstance(member, FunctionType | property | staticmethod | classmethod):
                self._code_of(owner, member)

    def _whole(self, value: Any) -> None:
        if value is MISSING:
            return
        if purity.is_pure_code(value):
            # A library's wrapper, such as qml.adjoint's, may hold a function of the user's.
            if "<locals>" in getattr(getattr(value, "__code__", None), "co_qualname", "") and self._is_new(
                value
            ):
                self._follow(*_wrapped_by(value))
        elif isinstance(value, FunctionType):
            self._function(value)
            if vars(value) and self._is_new(value):
                self._objects.append((value, self._label, set()))
        elif isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
            self._function(value.__func__, value.__self__)
        elif not self._is_new(value):
            return
        elif isinstance(value, torch.Tensor):
            self._tensor(value)
        elif isinstance(value, np.ndarray):
            self._array(value)
        elif _is_library_operator(value):
            self._operator(value)
        elif type(value) is functools.partial:
            self._follow(value.func, value.args, value.keywords)
        elif isinstance(value, ModuleType | qml.operation.Operator) or inspect.isroutine(value):
            self._refuse(value)
        else:
            self._object(value)

    def _tensor(self, tensor: torch.Tensor) -> None:
        if is_fake(tensor):  # Under torch.export. It becomes an argument of the prologue.
            return
        if type(tensor) not in (torch.Tensor, nn.Parameter):
            self._refuse(tensor)
        self.tensors.append(tensor)
        self._follow(*(self._link(getattr, tensor, name, None) for name in vars(tensor) if name[0] != "_"))
        kind = tensor.shape, tensor.dtype, tensor.device
        self._checks.append(lambda: (tensor.shape, tensor.dtype, tensor.device) == kind)
        if self._link(getattr, tensor, "requires_grad") or is_transformed(tensor):
            return  # The trace reads it anew at every call.
        if tensor.numel() > MAX_NUMBERS or tensor.layout != torch.strided:
            self._refuse(tensor)
        copy = tensor.clone()
        self._checks.append(lambda: tensor.equal(copy) or tensor.allclose(copy, 0, 0, equal_nan=True))

    def _array(self, array: np.ndarray) -> None:
        if array.size > MAX_NUMBERS or array.dtype == object:
            self._refuse(array)
        shape, data, copy = array.shape, array.tobytes(), array.copy()
        self._checks.append(lambda: array.shape == shape and array.tobytes() == data)
        self._repairs.append((self._checks[-1], functools.partial(np.copyto, array, copy)))

    def _operator(self, op: Any) -> None:
        """Of an operator that was built outside the function, only the numbers can be edited."""
        parts, settings = flatten(op)
        if op.data and not isinstance(op, qml.ops.CompositeOp):
            for name in vars(op).keys() & {"data", "_data", "scalar"}:
                self._link(getattr, op, name)
        for part in (*parts, *qml.pytrees.flatten(settings, is_leaf=callable)[0]):
            if isinstance(part, torch.Tensor) and not part.requires_grad:
                part = view_base(part)  # The coefficients of a long Hamiltonian are views of one tensor.
            if not (_is_library_operator(part) and type(part) is qml.ops.Prod and not part.data):
                self._follow(part)

    def _object(self, value: Any) -> None:
        if isinstance(value, dict | list | set):
            self._container(value)
        elif isinstance(value, tuple | frozenset):
            self._follow(*value)
        elif isinstance(value, enum.Enum):
            self._follow(value.value)
        if type(value) in (dict, list, set, tuple, frozenset):
            return
        is_class = isinstance(value, type)
        if not is_class:
            self._link(type, value)
        if isinstance(value, nn.Module):
            self._module(value)
        for base in value.__mro__ if is_class else type(value).__mro__:
            # Lightning's `hparams` is a dictionary that also gives its items as attributes.
            is_settings = isinstance(value, dict) and purity.is_plain_lookup(base)
            if base not in _PLAIN and base is not nn.Module and not is_settings:
                for name, member in vars(base).items():
                    if name.startswith("__") and callable(member) and (is_class or name not in _UNUSED):
                        self._member(value, name)
        self._objects.append((value, self._label, set()))

    def _module(self, module: nn.Module) -> None:
        """A module that may be called."""
        tables = hook_tables(module)
        has_hooks = any(tables)
        self._checks.append(lambda: any(tables) == has_hooks)
        if has_hooks:
            raise _NotPureError(f"it uses {self._label}, which has hooks")
        self.names |= {"forward", "weight", "bias", "training"}
        self._link(vars(module).get, "forward", MISSING)
        self._follow(*registered(module))
        if not purity.PLAIN_MODULES.isdisjoint(type(module).__mro__):
            self._follow(
                *(self._link(getattr, module, name, None) for name in vars(module) if name[0] != "_")
            )

    def _container(self, container: Any) -> None:
        if len(container) > MAX_CHECKS:
            self._refuse(container)
        is_same, restore = container_snapshot(container)
        self.holders.add(id(container))
        if not self._contents.views:
            self._checks.append(self._contents.are_same)
        self._contents.watch(container)
        self._repairs.append((is_same, restore))
        self._follow(*container, *(container.values() if isinstance(container, dict) else ()))


_PLAIN = purity.PLAIN_BASES | purity.PLAIN_MODULES


def _is_library_operator(value: Any) -> bool:
    return isinstance(value, qml.operation.Operator) and type(value).__module__.startswith("pennylane.")


def _is_watched_whole(value: Any) -> bool:
    """Whether all its attributes and methods follow from what a snapshot of it holds."""
    plain = (
        isinstance(value, torch.Tensor | np.ndarray)
        or purity.is_immutable(value)
        or _is_library_operator(value)
    )
    return plain or value is MISSING or purity.is_pure_code(value)


def _wrapped_by(wrapper: FunctionType) -> list[Any]:
    """What a closure of PennyLane's holds, unless it only decorates a function of the library's own."""
    original = inspect.unwrap(wrapper)
    if getattr(original, "__globals__", {}).get("__name__", "").startswith(("pennylane.", "autograd.")):
        return []
    return list(map(cell_contents, wrapper.__closure__ or ()))


def _same_value(now: Any, then: Any) -> bool:
    if now is then:
        return True
    return (
        type(now) is type(then)
        and (purity.is_immutable(then) or isinstance(then, MethodType))
        and now == then
    )
