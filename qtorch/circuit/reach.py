"""The Python objects that a function can reach, for copying them and for taking its changes back."""

import functools
import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qtorch.circuit.purity import LIBRARIES, is_immutable, name_chains
from qtorch.torch_internals import tree_leaves

MISSING = object()
SHARED = (type, ModuleType, qml.devices.Device)
"""What belongs to the whole program, and to no one function."""

_GENERATORS: Any = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_MAX_OBJECTS = 100_000
_MAX_ARRAY_BYTES = 1 << 20
_NOT_THE_USERS = LIBRARIES | sys.stdlib_module_names | {"qtorch", "lightning", "pytorch_lightning", "tqdm"}


def cell_contents(cell: CellType) -> Any:
    """What a closure's cell holds, or `MISSING` if it is still empty."""
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def attributes(value: Any) -> dict[str, Any]:
    """An object's own attributes, those in slots included."""
    slots = (name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()))
    named = {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
    return named | dict(getattr(value, "__dict__", {}))


def parts(value: Any) -> Iterator[Any]:
    """What a value holds directly. A function's globals belong to its module, and are left out."""
    if isinstance(value, FunctionType):
        yield from (value.__defaults__, value.__kwdefaults__, *map(cell_contents, value.__closure__ or ()))
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, qml.QNode):
        yield value.func
    elif not isinstance(value, SHARED):
        if isinstance(value, dict | list | tuple):
            yield from value.values() if isinstance(value, dict) else value
        yield from attributes(value).values()


class PythonState:
    """The variables, attributes, containers and generators of the user's that a function reaches, as of now.

    Only iterators, files and the insides of other libraries' objects are beyond it.
    """

    def __init__(self, function: Any) -> None:
        self._restorers: list[Callable[[], Any]] = []
        self._generators: list[tuple[Any, Any]] = []
        todo = deque([function])
        seen: dict[int, Any] = {}
        while todo and len(seen) < _MAX_OBJECTS:
            if id(value := todo.popleft()) not in seen and not is_immutable(value):
                seen[id(value)] = value
                todo += self._keep(value)

    def restore(self) -> None:
        """Put all of it back."""
        for restore in self._restorers:
            restore()
        for generator, state in self._generators:
            _set_generator_state(generator, state)

    def drew(self) -> bool:
        """Whether any of the generators has moved on."""
        return any(
            _comparable(_generator_state(each)) != _comparable(state) for each, state in self._generators
        )

    def _keep(self, value: Any) -> list[Any]:
        """Remember one value, and give those that it leads to."""
        later = self._restorers.append
        if isinstance(value, FunctionType):
            return self._keep_function(value) if _is_users(value.__globals__.get("__name__", "")) else []
        if isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
            self._generators.append((value, _generator_state(value)))
        elif isinstance(value, np.ndarray) and value.nbytes <= _MAX_ARRAY_BYTES and value.flags.writeable:
            later(functools.partial(np.copyto, value, value.copy()))
        elif isinstance(value, dict | list | set | deque) and len(value) < _MAX_OBJECTS:
            later(container_snapshot(value)[1])
            return list(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, MethodType | functools.partial | tuple):
            return list(parts(value))
        elif isinstance(value, torch.nn.Module | SimpleNamespace) or _is_users(type(value).__module__):
            own = getattr(value, "__dict__", {})
            for name, held in attributes(value).items():
                if name not in own:
                    later(functools.partial(object.__setattr__, value, name, held))
            methods = [
                each
                for base in type(value).__mro__
                if _is_users(base.__module__)
                for each in vars(base).values()
            ]
            return [
                own,
                *attributes(value).values(),
                *(each for each in methods if isinstance(each, FunctionType)),
            ]
        return []

    def _keep_function(self, function: FunctionType) -> list[Any]:
        for cell in function.__closure__ or ():
            if (contents := cell_contents(cell)) is not MISSING:
                self._restorers.append(functools.partial(setattr, cell, "cell_contents", contents))
        names = {name for scope, name, *_ in name_chains(function.__code__) if scope == "global"}
        named = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        self._restorers.append(functools.partial(function.__globals__.update, named))
        return [*parts(function), *named.values(), vars(function)]


def container_snapshot(container: Any) -> tuple[Callable[[], bool], Callable[[], None]]:
    """A test that a dict, list, set or deque still holds the same objects, and a way to put them back."""

    def read() -> Any:
        return [*container, *container.values()] if isinstance(container, dict) else container

    def is_same() -> bool:
        return len(now := read()) == len(items) and all(map(operator.is_, now, items))

    def restore() -> None:
        if not is_same():
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(copy)

    items, copy = list(read()), dict(container) if isinstance(container, dict) else list(container)
    return is_same, restore


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _comparable(state: Any) -> list[Any]:
    return [each.tolist() if hasattr(each, "tolist") else each for each in tree_leaves(state)]


def _is_users(module: str) -> bool:
    return module == "__main__" or module.partition(".")[0] not in _NOT_THE_USERS
