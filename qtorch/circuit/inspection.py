"""Questions about Python code and objects that a `Guard` needs answered."""

import dis
import inspect
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

_STATELESS = {
    *("pennylane", "pennylane_lightning", "torch", "numpy", "scipy", "autoray", "autograd", "networkx"),
    *("builtins", "math", "cmath", "itertools", "functools", "_functools", "operator", "_operator", "copy"),
    *("collections", "_collections", "typing", "types", "string", "abc", "enum", "dataclasses", "contextlib"),
    *("warnings", "_warnings", "logging", "re", "fractions", "numbers", "bisect", "_bisect", "__future__"),
}
_HEAP_TYPE = 1 << 9
MISSING = object()


def name_chains(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Each read of a name, as its scope, the name, and the attributes taken from it."""
    chain: list[str] = []
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if chain and name in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(argument)
        elif name != "EXTENDED_ARG":
            if chain:
                yield tuple(chain)
            chain = []
            if name in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"):
                chain = ["import" if name == "IMPORT_NAME" else "global", argument]
            elif name == "LOAD_DEREF" or "LOAD_FAST" in name:
                *earlier, last = argument if isinstance(argument, tuple) else (argument,)
                yield from (("local", each) for each in earlier)
                chain = ["local", last]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from name_chains(constant)


def cell_contents(cell: CellType) -> Any:
    """What a closure's cell holds, or a marker if it is still empty."""
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def module_name(value: Any) -> str:
    """The module that really defines a value."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__", "")  # `functools.wraps` disguises `__module__`.
    return getattr(value, "__module__", None) or type(value).__module__


def is_library(value: Any) -> bool:
    """Whether a value comes from a library that is known to keep no state of its own."""
    return module_name(value).partition(".")[0] in _STATELESS


def is_users_method(member: Any) -> bool:
    """Whether a member of a class is a function written outside those libraries."""
    function = getattr(member, "__func__", member)
    return isinstance(function, FunctionType) and not is_library(function)


def is_bookkeeping(name: str, member: Any) -> bool:
    """Whether a member of a class cannot affect a circuit built by an existing instance."""
    special = name.startswith("__") and (not callable(member) or name in ("__repr__", "__str__"))
    return (
        special
        or name == "_abc_impl"
        or (inspect.isdatadescriptor(member) and not isinstance(member, property))
    )


def hides_state(base: type) -> bool:
    """Whether a class written in C keeps state outside ``__dict__``."""
    if base in (object, SimpleNamespace):
        return False
    return not base.__flags__ & _HEAP_TYPE or (
        base.__module__.startswith("_") and base.__module__ != "__main__"
    )
