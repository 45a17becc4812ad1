"""Routines: parts of a kernel that are compiled on their own, and only once a circuit needs them.

A caller finds a routine's address in a variable, which `link` fills. Nothing may call a routine before that.
"""

import ctypes
from collections.abc import Callable
from itertools import product
from typing import Any, get_type_hints

from llvmlite import binding, ir
from numba import types

from qtorch.engine.kernels.primitive import INT, Function
from qtorch.engine.kernels.spans import numba_type
from qtorch.engine.numba_internals import define_for_cpu

_addresses: dict[str, ctypes.c_int64] = {}


def _symbol(function: Callable[..., Any], bits: int, is_complex: bool) -> str:
    return f"qtorch_{function.__name__}_{'complex' if is_complex else 'real'}{bits}"


def signature_of(function: Callable[..., Any], bits: int, is_complex: bool) -> Any:
    """The Numba signature that a function's annotations give it in this precision and arithmetic."""
    hints = get_type_hints(function, include_extras=True)
    result = types.none if hints.pop("return") is type(None) else types.int64
    return result(*(numba_type(hint, bits, is_complex) for hint in hints.values()))


def routine(function: Function) -> Function:
    """Make a function a routine. It returns an int or nothing, and takes a `Workspace` named ``space``."""
    space = function.__code__.co_varnames.index("space")

    def variant(args: tuple) -> tuple[int, bool]:
        amplitude = args[space][args[space].fields.index("tile")].item
        return amplitude.bits, amplitude.is_complex

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: tuple) -> Any:
        name = _symbol(function, *variant(signature.args))
        address = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, INT, name)
        kind = ir.FunctionType(context.get_value_type(signature.return_type), [arg.type for arg in args])
        return builder.call(builder.inttoptr(builder.load(address), kind.as_pointer()), args)

    for bits, is_complex in product((32, 64), (False, True)):
        name = _symbol(function, bits, is_complex)
        binding.add_symbol(name, ctypes.addressof(_addresses.setdefault(name, ctypes.c_int64())))
    define_for_cpu(function, lambda args: signature_of(function, *variant(args)), lower)
    return function


def link(function: Callable[..., Any], bits: int, is_complex: bool, address: int) -> None:
    """Send all calls of a routine to the compiled code at this address."""
    _addresses[_symbol(function, bits, is_complex)].value = address
