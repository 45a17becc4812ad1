"""Define the functions that kernels call: ordinary ones, and primitives that emit LLVM directly."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, register_jitable

from qtorch.engine.numba_internals import NO_REFERENCE_COUNTS, declare, link_into_callers

Function = TypeVar("Function", bound=Callable[..., Any])
INT = ir.IntType(64)
KERNEL = NO_REFERENCE_COUNTS | {"error_model": "numpy"}
INLINE = KERNEL | {"forceinline": True}


def kernel(function: Function) -> Function:
    """Let kernels call this function. It is compiled for each set of argument types that they use."""
    link_into_callers(function, KERNEL)
    return cast(Function, register_jitable(**KERNEL)(function))


def inline(function: Function) -> Function:
    """Like `kernel`, but always inlined. It suits the body of an inner loop."""
    link_into_callers(function, INLINE)
    return cast(Function, register_jitable(**INLINE)(function))


def primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn ``emit(builder, *LLVM values)`` into a function for kernels, typed as in `declare`."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        declare(emit, result)

        @lower_builtin(emit, types.VarArg(types.Any))
        def lower(context: Any, builder: ir.IRBuilder, _: Any, args: tuple) -> Any:
            value = emit(builder, *args)
            return context.get_dummy_value() if value is None else value

        return emit

    return define


def call_llvm(builder: ir.IRBuilder, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic by its full name."""
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), args)


def _aggregate(builder: ir.IRBuilder, kind: ir.Type, members: Sequence[ir.Value]) -> ir.Value:
    whole = kind(ir.Undefined)
    for index, member in enumerate(members):
        whole = builder.insert_value(whole, member, index)
    return whole


def array_of(builder: ir.IRBuilder, items: Sequence[ir.Value]) -> ir.Value:
    """An LLVM array, which is how Numba holds a tuple of one type."""
    return _aggregate(builder, ir.ArrayType(items[0].type, len(items)), items)


def struct_of(builder: ir.IRBuilder, *members: ir.Value) -> ir.Value:
    """An LLVM struct."""
    return _aggregate(builder, ir.LiteralStructType([member.type for member in members]), members)


def members_of(builder: ir.IRBuilder, whole: ir.Value) -> list[ir.Value]:
    """The members of an LLVM array or struct."""
    return [builder.extract_value(whole, index) for index in range(len(whole.type))]


def variable(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """A pointer to a new local variable. It is declared in the entry block, so that it becomes a register."""
    with builder.goto_entry_block():
        pointer = builder.alloca(value.type)
    builder.store(value, pointer)
    return pointer


@primitive(lambda _: types.int64)
def parity(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """1 if an odd number of bits is set, else 0."""
    return builder.and_(builder.ctpop(bits), INT(1))


@primitive(lambda _: types.int64)
def trailing_zeros(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """The position of the lowest set bit of a non-zero number."""
    return builder.cttz(bits, ir.IntType(1)(1))


@primitive(lambda *_: types.int64)
def call_address(builder: ir.IRBuilder, address: ir.Value, *args: ir.Value) -> ir.Value:
    """Call the compiled function at an address. It takes and returns 64-bit integers."""
    return builder.call(builder.inttoptr(address, ir.FunctionType(INT, [INT] * len(args)).as_pointer()), args)
