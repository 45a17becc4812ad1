"""Hand nested tables to kernels as raw memory.

A table is a `NamedTuple` of ints, floats, tables and sequences. `Memory.store` lays it out in 8-byte words, a
sequence as an address and a length. A kernel sees the same tuple, each sequence as a *span* that it can
index, slice from a start, and iterate. One pointer thus passes a whole plan, with no per-call conversion.
"""

import operator
import struct
from collections.abc import Sequence
from functools import cache
from itertools import starmap
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from qtorch.engine.kernels.primitive import INT, call_llvm, members_of, primitive, struct_of, variable
from qtorch.engine.kernels.simd import (
    LANE,
    PACK_BYTES,
    Builder,
    PackType,
    Value,
    join,
    parts,
    shuffle,
    vectors_in,
)
from qtorch.engine.numba_internals import declare

Scalar: TypeAlias = Annotated[Any, "scalar"]
"""A float of the working precision."""
Real: TypeAlias = Annotated[Any, "real"]
"""A real pack."""
Amplitude: TypeAlias = Annotated[Any, "amplitude"]
"""A complex pack, or a real one in a real circuit."""
Span: TypeAlias = Annotated[Any, "span"]
"""Any span. In a table, ``Annotated[Span, item]`` gives the type of its items."""

Ints: TypeAlias = Annotated[Span, int]
Int16s: TypeAlias = Annotated[Span, np.int16]
Int32s: TypeAlias = Annotated[Span, np.int32]
Scalars: TypeAlias = Annotated[Span, Scalar]
Reals: TypeAlias = Annotated[Span, Real]
Amplitudes: TypeAlias = Annotated[Span, Amplitude]

CACHE_LINE = 64


class SpanType(types.IterableType):
    """The Numba type of a pointer with a length. Indices are not checked and do not wrap."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"span({item})")

    @property
    def key(self) -> types.Type:
        return self.item

    @property
    def iterator_type(self) -> "CursorType":
        return CursorType(self.item)


class CursorType(types.SimpleIteratorType):
    """The Numba type of an iterator over a span."""

    def __init__(self, item: types.Type) -> None:
        super().__init__(f"cursor({item})", item)


@register_model(SpanType)
class SpanModel(models.PrimitiveModel):
    """A span is an address and a length."""

    def __init__(self, manager: Any, span: SpanType) -> None:
        pointer = manager.lookup(span.item).get_value_type().as_pointer()
        super().__init__(manager, span, ir.LiteralStructType([pointer, INT]))


@register_model(CursorType)
class CursorModel(models.StructModel):
    """A cursor holds the span, and how many of its items have been taken."""

    def __init__(self, manager: Any, cursor: CursorType) -> None:
        members = [("span", SpanType(cursor.yield_type)), ("taken", types.EphemeralPointer(types.int64))]
        super().__init__(manager, cursor, members)


def _place(builder: Builder, span: Value, index: Value) -> Value:
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


def _item_type(span: Any, index: Any) -> Any:
    if isinstance(span, SpanType):
        return span if isinstance(index, types.SliceType) else span.item
    return None


declare(operator.getitem, _item_type)
declare(operator.setitem, lambda span, _, __: types.none if isinstance(span, SpanType) else None)
declare(len, lambda span: types.int64 if isinstance(span, SpanType) else None)
lower_builtin(len, SpanType)(lambda _, builder, __, args: builder.extract_value(args[0], 1))


def _as_pair(builder: Builder, item: types.Type, place: Value) -> Value | None:
    """On a GPU, point to a complex number as a vector of two floats, which one instruction can move."""
    if isinstance(item, PackType) and item.is_complex and item.lanes == 1:
        return builder.bitcast(place, ir.VectorType(place.type.pointee.element.element, 2).as_pointer())
    return None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get_item(context: Any, builder: Builder, signature: Any, args: tuple) -> Value:
    place = _place(builder, *args)
    if (pair := _as_pair(builder, signature.return_type, place)) is None:
        return builder.load(place)
    both = builder.load(pair)
    return join(builder, [shuffle(builder, both, both, [part]) for part in range(2)])


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _tail(context: Any, builder: Builder, signature: Any, args: tuple) -> Value:
    span, start = args[0], builder.extract_value(args[1], 0)
    moved = builder.insert_value(span, _place(builder, span, start), 0)
    return builder.insert_value(moved, builder.sub(builder.extract_value(span, 1), start), 1)


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _set_item(context: Any, builder: Builder, signature: Any, args: tuple) -> Value:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].item)
    place = _place(builder, *args[:2])
    if (pair := _as_pair(builder, signature.args[0].item, place)) is not None:
        re, im = parts(builder, value)
        value, place = shuffle(builder, re, im, [0, 1]), pair
    builder.store(value, place)
    return context.get_dummy_value()


@lower_builtin("getiter", SpanType)
def _iterate(context: Any, builder: Builder, signature: Any, args: tuple) -> Value:
    return struct_of(builder, args[0], variable(builder, INT(0)))


@lower_builtin("iternext", CursorType)
def _next_item(context: Any, builder: Builder, signature: Any, args: tuple) -> Value:
    """The next item, and whether there was one."""
    span, counter = members_of(builder, args[0])
    taken, item = builder.load(counter), variable(builder, span.type.elements[0].pointee(None))
    remains = builder.icmp_signed("<", taken, builder.extract_value(span, 1))
    with builder.if_then(remains):
        builder.store(builder.load(_place(builder, span, taken)), item)
        builder.store(builder.add(taken, INT(1)), counter)
    return struct_of(builder, builder.load(item), remains)


@primitive(lambda packs, _: SpanType(PackType(packs.item.bits)))
def real_at(builder: Builder, packs: Value, offset: Value) -> Value:
    """A span of one real pack, which lies ``offset`` bytes into a span of real or complex packs."""
    start = builder.extract_value(packs, 0)
    vector, _ = vectors_in(start.type.pointee)
    moved = builder.gep(builder.bitcast(start, ir.IntType(8).as_pointer()), [offset], inbounds=True)
    return struct_of(builder, builder.bitcast(moved, vector.as_pointer()), INT(1))


@primitive(lambda *_: types.none)
def prefetch(builder: Builder, packs: Value, index: Value) -> None:
    """Ask for the pack at ``index`` to be brought into the cache, and go on without waiting for it."""
    place = _place(builder, packs, index)
    start = builder.bitcast(place, ir.IntType(8).as_pointer())
    for offset in range(0, PACK_BYTES * vectors_in(place.type.pointee)[1], CACHE_LINE):
        line = builder.gep(start, [INT(offset)])
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), line, LANE(0), LANE(3), LANE(1))


@cache
def numba_type(annotation: Any, bits: int, is_complex: bool, lanes: int | None = None) -> types.Type:
    """The Numba type that an annotation has in a kernel of this precision and arithmetic."""
    leaves = {
        int: types.int64,
        np.int16: types.int16,
        np.int32: types.int32,
        float: types.float64,
        Scalar: types.float32 if bits == 32 else types.float64,
        Real: PackType(bits, False, lanes),
        Amplitude: PackType(bits, is_complex, lanes),
    }
    if annotation in leaves:
        return leaves[annotation]
    if get_origin(annotation) in (Sequence, Annotated):
        return SpanType(numba_type(get_args(annotation)[-1], bits, is_complex, lanes))
    fields = [numba_type(field, bits, is_complex, lanes) for field in _fields(annotation)]
    return types.BaseTuple.from_types(fields, annotation)


@cache
def _fields(table: type) -> list[Any]:
    return list(get_type_hints(table, include_extras=True).values())


@cache
def layout(annotation: Any) -> str:
    """The `struct` format of an int, a float, a span or a table."""
    if annotation in (int, float):
        return "q" if annotation is int else "d"
    return "qq" if get_origin(annotation) else "".join(map(layout, _fields(annotation)))


class Memory:
    """Owns the buffers behind stored tables: their addresses are valid for as long as it lives."""

    def __init__(self) -> None:
        self._stored: dict[int, tuple[Any, np.ndarray, int]] = {}

    def store(self, items: Any) -> tuple[int, int]:
        """The address and length of an array, or of a copy of a sequence of ints or of tables."""
        if not len(items):
            return 0, 0
        if id(items) not in self._stored:
            buffer = self._buffer(items)
            self._stored[id(items)] = items, buffer, self.place(buffer)
        return self._stored[id(items)][2], len(items)

    def place(self, buffer: np.ndarray) -> int:
        """The address at which a kernel finds a finished buffer."""
        return buffer.ctypes.data

    def _buffer(self, items: Any) -> np.ndarray:
        if isinstance(items, np.ndarray):
            return items
        if not isinstance(items[0], tuple):
            return np.array(items, np.int64)
        codes = layout(type(items[0]))
        rows = items if len(codes) == len(items[0]) else map(self._words, items)
        return np.frombuffer(b"".join(starmap(struct.Struct(codes).pack, rows)), np.int64)

    def _words(self, table: tuple) -> list[int | float]:
        words: list[int | float] = []
        for annotation, field in zip(_fields(type(table)), table, strict=True):
            if annotation is int or annotation is float:
                words.append(field)
            else:
                words += self._words(field) if isinstance(annotation, type) else self.store(field)
        return words
