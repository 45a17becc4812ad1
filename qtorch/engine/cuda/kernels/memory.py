"""Primitives for a card's memory: the block's shared memory, 32-bit offsets, and wide loads."""

from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.extending import lower_builtin

from qtorch.engine.kernels.primitive import INT, array_of, inline, members_of, primitive
from qtorch.engine.kernels.simd import LANE, Builder, Value
from qtorch.engine.kernels.spans import Amplitudes, Span
from qtorch.engine.numba_internals import declare


def recast(array: Any, like: Span) -> Span:
    """An array's memory as a span of the same type as ``like``."""


declare(recast, lambda _, like: like)


@lower_builtin(recast, types.Any, types.Any)
def _recast(context: Any, builder: Builder, signature: Any, args: tuple) -> Value:
    start = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.insert_value(args[1], builder.bitcast(start, args[1].type.elements[0]), 0)


@inline
def shared_memory(like: Amplitudes) -> Amplitudes:
    """The block's on-chip memory."""
    return recast(cuda.shared.array(0, types.complex128), like)


@primitive(lambda _: types.int32)
def int32(builder: Builder, number: Value) -> Value:
    """A number that is known to fit in 32 bits. Numba computes in 64, which takes a GPU twice as long."""
    return builder.trunc(number, LANE)


def _in_register(builder: Builder, number: Value) -> Value:
    bits, register = (32, "r") if number.type == LANE else (64, "l")
    signature = ir.FunctionType(number.type, [number.type])
    return builder.asm(signature, f"mov.b{bits} $0, $1;", f"={register},{register}", [number], True)


@primitive(lambda value: value)
def computed_once(builder: Builder, value: Value) -> Value:
    """An integer or a span whose origin NVIDIA's compiler cannot see, and so cannot redo for each gate."""
    if isinstance(value.type, ir.IntType):
        return _in_register(builder, value)
    start = builder.extract_value(value, 0)
    address = _in_register(builder, builder.ptrtoint(start, INT))
    return builder.insert_value(value, builder.inttoptr(address, start.type), 0)


@primitive(lambda _: types.int64)
def item_bytes(builder: Builder, span: Value) -> Value:
    """The size of a span's items, a compile-time constant."""
    return builder.ptrtoint(builder.gep(span.type.elements[0](None), [INT(1)]), INT)


@primitive(lambda span, _: span)
def from_byte(builder: Builder, span: Value, offset: Value) -> Value:
    """The span from a byte offset on, which saves multiplying an index by the size of an item."""
    start = builder.extract_value(span, 0)
    moved = builder.gep(builder.bitcast(start, ir.IntType(8).as_pointer()), [offset], inbounds=True)
    return builder.insert_value(span, builder.bitcast(moved, start.type), 0)


@primitive(lambda *_: types.UniTuple(types.int32, 4))
def read_four_words(builder: Builder, words: Value, index: Value) -> Value:
    """Four 32-bit integers of a constant table, in one load. They must start on a 16-byte boundary."""
    address = builder.ptrtoint(builder.gep(builder.extract_value(words, 0), [index]), INT)
    signature = ir.FunctionType(ir.LiteralStructType([LANE] * 4), [INT])
    code = "{ .reg .u64 a; cvta.to.global.u64 a, $4; ld.global.nc.v4.s32 {$0, $1, $2, $3}, [a]; }"
    loaded = builder.asm(signature, code, "=r,=r,=r,=r,l", [address], True)
    return array_of(builder, members_of(builder, loaded))
