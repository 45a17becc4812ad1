"""Primitives that move numbers between lanes, or between a pack and ordinary memory."""

from llvmlite import ir
from numba import types

from qtorch.engine.kernels.primitive import INT, array_of, call_llvm, primitive, variable
from qtorch.engine.kernels.simd import (
    LANE,
    Builder,
    PackType,
    Value,
    join,
    lane_numbers,
    parts,
    shuffle,
    splat,
    suffix,
    vector_type,
    vectors_in,
)


def _lane_bits(count: int) -> list[int]:
    return [1 << bit for bit in range(count.bit_length() - 1)]


def _exchange(builder: Builder, low: Value, high: Value, bit: int) -> tuple[Value, Value]:
    count = low.type.count
    first = [count + (lane ^ bit) if lane & bit else lane for lane in range(count)]
    second = [count + lane if lane & bit else lane ^ bit for lane in range(count)]
    return shuffle(builder, low, high, first), shuffle(builder, low, high, second)


@primitive(lambda low, *_: types.UniTuple(low, 2))
def exchange(builder: Builder, low: Value, high: Value, lane_bit: Value) -> Value:
    """Swap the wire that tells two packs apart with the wire at ``lane_bit`` (1, 2, 4, ...) of the lanes."""
    results = [variable(builder, pack) for pack in (low, high)]
    pairs = list(zip(parts(builder, low), parts(builder, high), strict=True))
    for bit in _lane_bits(pairs[0][0].type.count):
        with builder.if_then(builder.icmp_signed("==", lane_bit, INT(bit))):
            swapped = [_exchange(builder, *pair, bit) for pair in pairs]
            for side, result in enumerate(results):
                builder.store(join(builder, [pair[side] for pair in swapped]), result)
    return array_of(builder, [builder.load(result) for result in results])


def _transpose(builder: Builder, places: list[Value]) -> None:
    vectors = [builder.load(place) for place in places]
    for bit in _lane_bits(len(places)):
        for index in range(len(places)):
            if not index & bit:
                vectors[index], vectors[index | bit] = _exchange(
                    builder, vectors[index], vectors[index | bit], bit
                )
    for place, vector in zip(places, vectors, strict=True):
        builder.store(vector, place)


@primitive(lambda _: types.none)
def transpose(builder: Builder, square: Value) -> None:
    """Transpose, in place, a span of as many real packs as there are lanes."""
    start = builder.extract_value(square, 0)
    _transpose(builder, [builder.gep(start, [INT(index)]) for index in range(start.type.pointee.count)])


@primitive(lambda *_: types.none)
def transpose_at(builder: Builder, packs: Value, offsets: Value) -> None:
    """`transpose` for the real or complex packs at these offsets, of which each lane has one."""
    start, table = builder.extract_value(packs, 0), builder.extract_value(offsets, 0)
    vector, width = vectors_in(start.type.pointee)
    rows = [builder.load(builder.gep(table, [INT(lane)])) for lane in range(vector.count)]
    places = [builder.bitcast(builder.gep(start, [row]), vector.as_pointer()) for row in rows]
    for part in range(width):
        _transpose(builder, [builder.gep(place, [INT(part)]) for place in places])


@primitive(lambda pack, _: pack)
def flip_lanes(builder: Builder, pack: Value, mask: Value) -> Value:
    """Lane ``l`` of the result is lane ``l ^ mask`` of the pack."""
    vectors = parts(builder, pack)
    count = vectors[0].type.count
    for bit in _lane_bits(count):
        wanted = builder.icmp_signed("!=", builder.and_(mask, INT(bit)), INT(0))
        order = [lane ^ bit for lane in range(count)]
        vectors = [builder.select(wanted, shuffle(builder, each, each, order), each) for each in vectors]
    return join(builder, vectors)


def _masked_lanes(builder: Builder, like: Value, mask: Value) -> Value:
    lanes = lane_numbers(like.type.count)
    return builder.and_(lanes, splat(builder, lanes.type, mask))


@primitive(lambda like, _: like)
def lane_signs(builder: Builder, like: Value, mask: Value) -> Value:
    """A real pack: -1 in each lane whose number shares an odd count of bits with the mask, else 1."""
    lanes = _masked_lanes(builder, like, mask)
    ones = call_llvm(builder, f"llvm.ctpop.v{lanes.type.count}i32", lanes.type, lanes)
    odd = builder.trunc(ones, ir.VectorType(ir.IntType(1), lanes.type.count))
    return builder.select(odd, like.type(-1.0), like.type(1.0))


@primitive(lambda like, *_: like)
def lanes_matching(builder: Builder, like: Value, mask: Value, bits: Value) -> Value:
    """A real pack: 1 in each lane whose number, under the mask, equals ``bits``, else 0."""
    lanes = _masked_lanes(builder, like, mask)
    matches = builder.icmp_signed("==", lanes, splat(builder, lanes.type, bits))
    return builder.select(matches, like.type(1.0), like.type(0.0))


@primitive(lambda like, _: like)
def lanes_from(builder: Builder, like: Value, first: Value) -> Value:
    """A real pack: 0 in the lanes before ``first``, and 1 from there on."""
    lanes = lane_numbers(like.type.count)
    reached = builder.icmp_signed(">=", lanes, splat(builder, lanes.type, first))
    return builder.select(reached, like.type(1.0), like.type(0.0))


def _window(builder: Builder, scalars: Value, start: Value, count: Value) -> tuple[Value, Value]:
    """A pointer to the pack at ``scalars[start]``, and which of its lanes lie within ``count``."""
    first = builder.gep(builder.extract_value(scalars, 0), [start])
    vector = vector_type(first.type.pointee)
    lanes = lane_numbers(vector.count)
    inside = builder.icmp_signed("<", lanes, splat(builder, lanes.type, count))
    return builder.bitcast(first, vector.as_pointer()), inside


@primitive(lambda scalars, *_: PackType(scalars.item.bitwidth))
def load_lanes(builder: Builder, scalars: Value, start: Value, count: Value) -> Value:
    """Up to ``count`` consecutive scalars as a real pack. The other lanes are 0, and are not read."""
    pointer, inside = _window(builder, scalars, start, count)
    vector = pointer.type.pointee
    return call_llvm(
        builder, f"llvm.masked.load.{suffix(vector)}.p0", vector, pointer, LANE(4), inside, vector(None)
    )


@primitive(lambda *_: types.none)
def store_lanes(builder: Builder, scalars: Value, start: Value, count: Value, vector: Value) -> None:
    """Write the first ``count`` lanes of a real pack to consecutive scalars."""
    pointer, inside = _window(builder, scalars, start, count)
    name = f"llvm.masked.store.{suffix(vector.type)}.p0"
    call_llvm(builder, name, ir.VoidType(), vector, pointer, LANE(4), inside)


def _lane_pointers(builder: Builder, packs: Value, index: Value) -> list[Value]:
    start = builder.extract_value(packs, 0)
    vector, width = vectors_in(start.type.pointee)
    holder = builder.gep(start, [builder.udiv(index, INT(vector.count))])
    scalars, lane = (
        builder.bitcast(holder, vector.element.as_pointer()),
        builder.urem(index, INT(vector.count)),
    )
    return [builder.gep(scalars, [builder.add(lane, INT(part * vector.count))]) for part in range(width)]


@primitive(lambda packs, _: packs.item)
def read_lane(builder: Builder, packs: Value, index: Value) -> Value:
    """The number at ``index``, counting lanes through a span of packs, copied to every lane."""
    numbers = [builder.load(pointer) for pointer in _lane_pointers(builder, packs, index)]
    return join(builder, [splat(builder, vector_type(number.type), number) for number in numbers])


@primitive(lambda packs, _: types.float32 if packs.item.bits == 32 else types.float64)
def number_at(builder: Builder, packs: Value, index: Value) -> Value:
    """The scalar at ``index``, counting lanes through a span of real packs."""
    return builder.load(_lane_pointers(builder, packs, index)[0])


@primitive(lambda *_: types.none)
def write_lane(builder: Builder, packs: Value, index: Value, pack: Value) -> None:
    """Store a pack's first lane where `read_lane` reads."""
    for pointer, vector in zip(_lane_pointers(builder, packs, index), parts(builder, pack), strict=True):
        builder.store(builder.extract_element(vector, LANE(0)), pointer)
