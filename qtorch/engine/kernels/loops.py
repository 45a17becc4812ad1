"""Two kinds of loop that compile to fewer instructions than ``range``, above all on a GPU."""

from collections.abc import Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from qtorch.engine.kernels.primitive import INT, members_of, struct_of, variable
from qtorch.engine.kernels.simd import LANE, Builder, Value
from qtorch.engine.kernels.spans import Ints, SpanType
from qtorch.engine.numba_internals import declare


def every(first: int, end: int, stride: int) -> Iterable[int]:
    """``range(first, end, stride)`` for a positive stride, without the division that finds its length."""
    return range(first, end, stride)


def walk(start: int, length: int, steps: Ints) -> Iterator[int]:
    """Yield ``length`` positions from ``start`` on. The length is under 2³¹.

    After the k-th position, the bits of ``steps[trailing_zeros(k)]`` are flipped.
    """
    for k in range(1, length + 1):
        yield start
        start ^= steps[(k & -k).bit_length() - 1]


class LoopType(types.SimpleIteratorType):
    """The Numba type of a loop whose state has these members."""

    def __init__(self, name: str, **members: types.Type) -> None:
        self.members = list(members.items())
        super().__init__(name, types.int64)


class EveryType(LoopType):
    """What `every` returns."""


class WalkType(LoopType):
    """What `walk` returns."""


@register_model(EveryType)
@register_model(WalkType)
class LoopModel(models.StructModel):
    """A loop's state is a struct of its members."""

    def __init__(self, manager: Any, loop: LoopType) -> None:
        super().__init__(manager, loop, loop.members)


_VARIABLE, _COUNTER = types.EphemeralPointer(types.int64), types.EphemeralPointer(types.int32)
_EVERY = EveryType("every", coming=_VARIABLE, end=types.int64, stride=types.int64)
_WALK = WalkType("walk", coming=_VARIABLE, taken=_COUNTER, length=types.int32, steps=SpanType(types.int64))
declare(every, lambda *_: _EVERY)
declare(walk, lambda *_: _WALK)


@lower_builtin(every, types.int64, types.int64, types.int64)
def _begin_every(context: Any, builder: Builder, _: Any, args: tuple) -> Value:
    first, end, stride = args
    return struct_of(builder, variable(builder, first), end, stride)


@lower_builtin("iternext", EveryType)
def _next_of_every(context: Any, builder: Builder, _: Any, args: tuple) -> Value:
    """The next number, and whether there was one."""
    coming, end, stride = members_of(builder, args[0])
    number = builder.load(coming)
    remains = builder.icmp_signed("<", number, end)
    builder.store(builder.add(number, stride), coming)
    return struct_of(builder, number, remains)


@lower_builtin(walk, types.int64, types.int64, SpanType)
def _begin_walk(context: Any, builder: Builder, _: Any, args: tuple) -> Value:
    start, length, steps = args
    coming, counter = variable(builder, start), variable(builder, LANE(0))
    return struct_of(builder, coming, counter, builder.trunc(length, LANE), steps)


@lower_builtin("iternext", WalkType)
def _next_of_walk(context: Any, builder: Builder, _: Any, args: tuple) -> Value:
    """The next position, and whether there was one."""
    coming, counter, length, steps = members_of(builder, args[0])
    position, taken = builder.load(coming), builder.load(counter)
    remains, k = builder.icmp_signed("<", taken, length), builder.add(taken, LANE(1))
    # Past the end it reads the first step, since a branch here would stay in NVIDIA's code.
    bit = builder.select(remains, builder.cttz(k, ir.IntType(1)(1)), LANE(0))
    step = builder.load(builder.gep(builder.extract_value(steps, 0), [builder.zext(bit, INT)]))
    builder.store(builder.xor(position, step), coming)
    builder.store(k, counter)
    return struct_of(builder, position, remains)
