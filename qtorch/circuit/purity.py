"""The allow-list: library code whose result follows from its arguments alone, and what bytecode may do."""

import argparse
import builtins
import dis
import enum
import functools
import inspect
import itertools
import operator
from abc import ABC
from collections import OrderedDict
from collections.abc import Iterator
from types import CodeType, FunctionType, GenericAlias, ModuleType, SimpleNamespace
from typing import Any, Generic

import numpy as np
import pennylane as qml
import torch
from torch import nn

from qtorch import checks

_IMMUTABLE = {type(None), bool, int, float, complex, str, bytes, range, slice, type(...), GenericAlias}
_IMMUTABLE |= {torch.dtype, torch.device, torch.Size, qml.wires.Wires}

PLAIN_BASES: set[type] = {object, ABC, Generic, SimpleNamespace, argparse.Namespace}
PLAIN_BASES |= {
    tuple,
    list,
    set,
    frozenset,
    dict,
    OrderedDict,
    int,
    str,
    enum.Enum,
    enum.ReprEnum,
    enum.IntEnum,
    enum.StrEnum,
}
"""Classes whose own methods touch nothing but an instance's items and attributes."""

PLAIN_MODULES = {
    getattr(nn, name)
    for name in """
        Sequential ModuleList ModuleDict ParameterList ParameterDict Identity Linear Bilinear Flatten
        Unflatten Conv1d Conv2d AvgPool1d AvgPool2d MaxPool1d MaxPool2d LayerNorm RMSNorm Dropout
        ReLU LeakyReLU PReLU ELU SELU GELU SiLU Mish Softplus Softsign Sigmoid Tanh Hardtanh Softmax
    """.split()  # noqa: SIM905
}
"""Modules that read only their own attributes. A dropout that draws is stopped while it is traced."""

LIBRARIES = {"pennylane", "torch", "numpy", "math", "cmath", "itertools", "functools", "operator"}
"""Packages whose names nobody reassigns, so that ``qml.RX`` need not be looked up again."""

_PURE_PACKAGES = ("ops", "templates", "measurements", "math", "pauli", "fermi", "spin", "qaoa", "wires")
_PURE_PREFIXES = (
    "math.",
    "cmath.",
    f"{checks.__name__}.",
    "qtorch.circuit.separable.",  # Its wrapper is as pure as the function inside, which is followed.
    *(f"pennylane.{name}." for name in _PURE_PACKAGES),
)
_SETTINGS_LIBRARIES = ("lightning.", "pytorch_lightning.", "lightning_fabric.", "omegaconf.")
_FORBIDDEN_ATTRIBUTES = {"select_random", "tofile", "dump"}
_EFFECTS = {
    **dict.fromkeys(("STORE_ATTR", "DELETE_ATTR"), "sets an attribute"),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), "sets a global variable"),
    **dict.fromkeys(("MATCH_CLASS", "LOAD_BUILD_CLASS"), "defines or matches a class"),
    "IMPORT_NAME": "has an import statement",
    "PUSH_EXC_INFO": "has a `try` or `with` statement",
}


@functools.cache
def _listed() -> dict[int, Any]:
    """Functions and classes by their ids. Torch's reach the tracer, which stops any that draws or mutates."""
    named = {
        builtins: """abs all any bin bool complex dict divmod enumerate filter float format frozenset int
            isinstance iter len list map max min next pow range reversed round set slice sorted str sum super
            tuple zip""",
        functools: "partial reduce",
        np: "arange array asarray eye full identity indices ndarray ndindex ones zeros",
        torch: """Size Tensor arange as_tensor asarray device eye finfo from_numpy full linspace ones tensor
            vander zeros""",
        qml: "QueuingManager apply for_loop",
        qml.pytrees: "flatten",
        qml.qchem: "excitations excitations_to_wires hf_state",
    }
    listed = [getattr(module, name) for module, names in named.items() for name in names.split()]
    listed += [each for each in vars(itertools).values() if isinstance(each, type)]
    listed += [each for name, each in vars(operator).items() if inspect.isbuiltin(each) and name != "call"]
    listed += [
        each for each in vars(builtins).values() if isinstance(each, type) and issubclass(each, Exception)
    ]
    listed += np.sctypeDict.values()
    for name, each in (vars(np) | vars(np.linalg)).items():
        if type(each) is type(np.sum) and not name.startswith("save"):  # Those that take and give arrays.
            listed.append(each)
    for functions in torch.overrides.get_overridable_functions().values():
        listed += functions
    return {id(each): each for each in listed}


def is_immutable(value: Any) -> bool:
    """Whether nothing about a value can change. A subclass, such as an enum, may have methods that do."""
    return type(value) in _IMMUTABLE or isinstance(value, np.number | np.bool_ | np.dtype)


def is_pure_code(value: Any) -> bool:
    """Whether this is a library's function or class that reads nothing but its arguments."""
    if id(value) in _listed() or isinstance(value, np.ufunc):
        return True
    if isinstance(value, functools.partial):  # Most of `qml.math` has this form.
        return value.func is qml.math.ar.do and "random" not in str(value.args[:1])
    if not isinstance(value, type | FunctionType) and not inspect.isbuiltin(value):
        return False
    # `functools.wraps` disguises `__module__`, and a function's globals do not lie.
    home = value.__globals__.get("__name__") if isinstance(value, FunctionType) else value.__module__
    if home in ("pennylane.numpy.wrapper", "autograd.tracer"):
        return is_pure_code(getattr(np, value.__name__, None) or getattr(np.linalg, value.__name__, None))
    if home == "functools":  # A single-dispatch function.
        return str(value.__module__).startswith("pennylane.ops.")
    return f"{home}.".startswith(_PURE_PREFIXES) or value is qml.operation.Operator


def is_plain_lookup(getter: Any) -> bool:
    """Whether a property or a ``__getattr__`` only looks a setting up, so that it may be called at will."""
    return getter is nn.Module.__getattr__ or str(getattr(getter, "__module__", "")).startswith(
        _SETTINGS_LIBRARIES
    )


def is_library(value: Any) -> bool:
    """Whether this is a module, or a namespace like one, of the `LIBRARIES`."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in LIBRARIES
    return type(value).__module__.startswith(("pennylane.math", "autoray"))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of a function, and then those of the functions and comprehensions inside it."""
    yield from (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def attribute_names(code: CodeType) -> set[str]:
    """Every attribute that the code can read, on any object."""
    return {
        each.argval
        for each in instructions(code)
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
    }


def effect(code: CodeType) -> str | None:
    """What the code does beyond computing with what it names, if anything."""
    for each in instructions(code):
        if each.opname in _EFFECTS:
            return _EFFECTS[each.opname]
        if each.opname in ("STORE_DEREF", "DELETE_DEREF") and each.argval in code.co_freevars:
            return f"sets {each.argval}, which lies outside it"
    for name in attribute_names(code):
        if name in _FORBIDDEN_ATTRIBUTES or (name.startswith("__") and name not in ("__call__", "__name__")):
            return f"reads {name}"
    return None


def name_chains(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Each read of a name, as its scope, the name, and the attributes taken from it."""
    chain: list[str] = []
    for instruction in instructions(code):
        name, argument = instruction.opname, instruction.argval
        if chain and name in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(argument)
            continue
        if chain:
            yield tuple(chain)
        chain = []
        if name in ("LOAD_GLOBAL", "LOAD_NAME"):
            chain = ["global", argument]
        elif name == "LOAD_DEREF" or "LOAD_FAST" in name:
            *earlier, last = argument if isinstance(argument, tuple) else (argument,)
            yield from (("local", each) for each in earlier)
            chain = ["local", last]
