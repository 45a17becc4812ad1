"""Questions about Python code and objects that a `Guard` needs answered."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from qtorch import arguments, checks

_STATELESS = {
    *("pennylane", "pennylane_lightning", "torch", "numpy", "scipy", "autoray", "autograd", "networkx"),
    *("builtins", "math", "cmath", "itertools", "functools", "_functools", "operator", "_operator", "copy"),
    *("collections", "_collections", "typing", "types", "string", "abc", "enum", "dataclasses", "contextlib"),
    *(
        "warnings",
        "_warnings",
        "logging",
        "re",
        "argparse",
        "fractions",
        "numbers",
        "bisect",
        "_bisect",
        "__future__",
    ),
}
_SETTINGS_LIBRARIES = {"lightning", "pytorch_lightning", "lightning_fabric", "omegaconf"}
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
            if name in ("LOAD_GLOBAL", "LOAD_NAME"):
                chain = ["global", argument]
            elif name == "LOAD_DEREF" or "LOAD_FAST" in name:
                *earlier, last = argument if isinstance(argument, tuple) else (argument,)
                yield from (("local", each) for each in earlier)
                chain = ["local", last]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from name_chains(constant)


def imported_names(code: CodeType) -> Iterator[tuple[str, list[str]]]:
    """Each name that an import inside the code binds, with its module and the attributes taken from that."""
    path: list[str] = []
    previous = None
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if name == "IMPORT_NAME":
            # Without a list of names to take, the statement yields the top package.
            path, takes_names = [argument if previous else argument.partition(".")[0]], bool(previous)
        elif name == "IMPORT_FROM":
            path = [path[0], argument] if takes_names else [*path, argument]
        elif name.startswith("STORE_") and path:
            yield argument[0] if isinstance(argument, tuple) else argument, path
        elif name not in ("SWAP", "POP_TOP", "EXTENDED_ARG"):
            path, previous = [], argument
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imported_names(constant)


def is_plain_lookup(owner: Any, member: Any) -> bool:
    """Whether reading an attribute that ``inspect.getattr_static`` found as ``member`` only looks it up."""
    if member is MISSING or isinstance(member, property):
        getter = member.fget if isinstance(member, property) else getattr(type(owner), "__getattr__", None)
        module = module_name(getter)
        return module.partition(".")[0] in _SETTINGS_LIBRARIES or (
            member is MISSING and module.startswith("torch.nn")
        )
    return not hasattr(type(member), "__get__") or (is_users_method(member) and not snapshot_check(owner))


def snapshot_check(value: Any) -> Callable[[], bool] | None:
    """For an OmegaConf or a pandas container, a test that it still holds what it holds now."""
    library = type(value).__module__.partition(".")[0]
    if library == "omegaconf" and (omegaconf := sys.modules[library].OmegaConf).is_config(value):
        contents = omegaconf.to_container(value, resolve=True)
        return lambda: omegaconf.to_container(value, resolve=True) == contents
    if library == "pandas" and hasattr(value, "equals"):
        copy = value.copy()
        return lambda: value.equals(copy)
    return None


def called_by_user(depth: int) -> bool:
    """Whether the code ``depth`` frames above the caller lies outside the stateless libraries."""
    return sys._getframe(depth + 1).f_globals.get("__name__", "").partition(".")[0] not in _STATELESS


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
    name = module_name(value)
    is_checker = getattr(value, "__globals__", None) is vars(arguments)
    return name.partition(".")[0] in _STATELESS or name == checks.__name__ or is_checker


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
