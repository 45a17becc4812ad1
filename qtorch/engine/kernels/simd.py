"""Packs: real or complex numbers, one in each SIMD lane, with ordinary arithmetic inside kernels.

An explicit LLVM vector does not depend on the auto-vectoriser. A complex pack keeps its two parts in separate
registers. Every function also takes real packs, so one kernel serves real and complex circuits.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.extending import lower_builtin, models, register_model

from qtorch.engine.kernels.primitive import INT, array_of, call_llvm, members_of, primitive
from qtorch.engine.numba_internals import declare

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
PACK_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx2" in _FEATURES else 16
"""One AVX-512, AVX2 or NEON register."""

LANE = ir.IntType(32)
_FLAGS = ("contract", "reassoc", "nsz")
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = Any


class PackType(types.Type):
    """The Numba type of a pack of ``bits``-bit floats. It fills a CPU register unless ``lanes`` is given."""

    def __init__(self, bits: int, is_complex: bool = False, lanes: int | None = None) -> None:
        self.bits, self.is_complex, self.lanes = bits, is_complex, lanes or PACK_BYTES * 8 // bits
        super().__init__(f"{'complex' if is_complex else 'real'}{bits}x{self.lanes}")


def vector_type(scalar: ir.Type) -> ir.VectorType:
    """The LLVM vector that fills a pack with this kind of float."""
    return ir.VectorType(scalar, PACK_BYTES // (4 if scalar == ir.FloatType() else 8))


@register_model(PackType)
class PackModel(models.PrimitiveModel):
    """A real pack is one vector, and a complex pack is an array of two."""

    def __init__(self, manager: Any, pack: PackType) -> None:
        vector = ir.VectorType(ir.FloatType() if pack.bits == 32 else ir.DoubleType(), pack.lanes)
        super().__init__(manager, pack, ir.ArrayType(vector, 2) if pack.is_complex else vector)


def parts(builder: Builder, pack: Value) -> list[Value]:
    """The real vector, then the imaginary one if there is one."""
    return members_of(builder, pack) if isinstance(pack.type, ir.ArrayType) else [pack]


def vectors_in(pack: ir.Type) -> tuple[ir.VectorType, int]:
    """The type and the number of the `parts` in a pack of this LLVM type."""
    return (pack.element, 2) if isinstance(pack, ir.ArrayType) else (pack, 1)


def join(builder: Builder, vectors: list[Value]) -> Value:
    """The inverse of `parts`."""
    return array_of(builder, vectors) if len(vectors) == 2 else vectors[0]


def shuffle(builder: Builder, first: Value, second: Value, lanes: list[int]) -> Value:
    """Choose lanes from two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(LANE, len(lanes))(lanes))


def splat(builder: Builder, vector: ir.VectorType, number: Value) -> Value:
    """A vector with the number in every lane."""
    if number.type != vector.element:
        if isinstance(number.type, ir.IntType):
            convert = builder.trunc if vector.element == LANE else builder.sitofp
        else:
            convert = builder.fptrunc if vector.element == ir.FloatType() else builder.fpext
        number = convert(number, vector.element)
    first = builder.insert_element(vector(None), number, LANE(0))
    return shuffle(builder, first, first, [0] * vector.count)


def suffix(vector: ir.VectorType) -> str:
    """How LLVM spells a vector type in an intrinsic's name."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _each_lane(builder: Builder, name: str, *vectors: Value) -> Value:
    """An LLVM maths function of real vectors. For a GPU's single lane it comes from NVIDIA's library."""
    vector = vectors[0].type
    if vector.count > 1:
        return call_llvm(builder, f"llvm.{name}.{suffix(vector)}", vector, *vectors)
    name = {"maxnum": "fmax", "minnum": "fmin"}.get(name, name)
    if vector.element == ir.FloatType():
        name += "f"
    numbers = (builder.extract_element(each, LANE(0)) for each in vectors)
    return splat(builder, vector, call_llvm(builder, f"__nv_{name}", vector.element, *numbers))


def lane_numbers(count: int) -> Value:
    """The integer vector 0, 1, 2 and so on."""
    return ir.VectorType(LANE, count)(list(range(count)))


def _add(builder: Builder, left: list[Value], right: list[Value]) -> list[Value]:
    both = [builder.fadd(a, b, flags=_FLAGS) for a, b in zip(left, right, strict=False)]
    return both + left[len(both) :] + right[len(both) :]


def _subtract(builder: Builder, left: list[Value], right: list[Value]) -> list[Value]:
    # NVIDIA's compiler reads an older LLVM, which has no fneg.
    return _add(builder, left, [builder.fsub(part.type(-0.0), part, flags=_FLAGS) for part in right])


def _multiply(builder: Builder, left: list[Value], right: list[Value]) -> list[Value]:
    products = [builder.fmul(a, b, flags=_FLAGS) for a in left for b in right]
    if len(products) < 4:
        return products
    rr, ri, ir_, ii = products
    return [builder.fsub(rr, ii, flags=_FLAGS), builder.fadd(ri, ir_, flags=_FLAGS)]


def _define_operator(symbol: Any, emit: Callable[[Builder, list[Value], list[Value]], list[Value]]) -> None:
    def result(*operands: Any) -> PackType | None:
        packs = [each for each in operands if isinstance(each, PackType)]
        return max(packs, key=lambda pack: pack.is_complex, default=None)

    def lower(context: Any, builder: Builder, signature: Any, args: tuple) -> Value:
        vector = context.get_value_type(_real(signature.return_type))
        left, right = (
            parts(builder, arg) if isinstance(kind, PackType) else [splat(builder, vector, arg)]
            for kind, arg in zip(signature.args, args, strict=True)
        )
        return join(builder, emit(builder, left, right))

    declare(symbol, result)
    for kinds in [(PackType, PackType), (PackType, types.Number), (types.Number, PackType)]:
        lower_builtin(symbol, *kinds)(lower)


for _symbols, _emit in [
    ((operator.add, operator.iadd), _add),
    ((operator.sub, operator.isub), _subtract),
    ((operator.mul, operator.imul), _multiply),
]:
    for _symbol in _symbols:
        _define_operator(_symbol, _emit)

declare(operator.neg, lambda pack: pack if isinstance(pack, PackType) else None)
lower_builtin(operator.neg, PackType)(lambda _, b, __, args: join(b, _subtract(b, [], parts(b, args[0]))))


def _same(pack: PackType, *_: Any) -> PackType:
    return pack


def _real(pack: PackType, *_: Any) -> PackType:
    return PackType(pack.bits, lanes=pack.lanes)


@primitive(_same)
def add_times(builder: Builder, total: Value, factor: Value, pack: Value) -> Value:
    """``total + factor * pack`` for a real factor, in multiply-adds that LLVM does not rearrange."""
    name, pairs = (
        f"llvm.fmuladd.{suffix(factor.type)}",
        zip(parts(builder, pack), parts(builder, total), strict=True),
    )
    return join(builder, [call_llvm(builder, name, factor.type, factor, *pair) for pair in pairs])


@primitive(_same)
def sealed(builder: Builder, pack: Value) -> Value:
    """The pack, with its origin hidden from LLVM, which might otherwise hold both it and its negative."""
    vectors = parts(builder, pack)
    name = f"llvm.arithmetic.fence.{suffix(vectors[0].type)}"
    return join(builder, [call_llvm(builder, name, vector.type, vector) for vector in vectors])


@primitive(_same)
def quotient(builder: Builder, numerator: Value, denominator: Value) -> Value:
    """One real pack divided by another."""
    return builder.fdiv(numerator, denominator)


@primitive(_same)
def where_below(builder: Builder, vector: Value, limit: Value, then: Value, otherwise: Value) -> Value:
    """One real pack in the lanes where the vector's magnitude is under the limit, and another elsewhere."""
    below = builder.fcmp_ordered("<", _each_lane(builder, "fabs", vector), splat(builder, vector.type, limit))
    return builder.select(below, then, otherwise)


@primitive(_real)
def real(builder: Builder, pack: Value) -> Value:
    """The real part."""
    return parts(builder, pack)[0]


@primitive(_real)
def imag(builder: Builder, pack: Value) -> Value:
    """The imaginary part."""
    re, *im = parts(builder, pack)
    return im[0] if im else re.type(None)


@primitive(_same)
def conj(builder: Builder, pack: Value) -> Value:
    """The complex conjugate."""
    re, *im = parts(builder, pack)
    return join(builder, [re, *_subtract(builder, [], im)])


@primitive(_same)
def times_i(builder: Builder, pack: Value) -> Value:
    """``i * pack``; for a real pack, the real part of that."""
    re, *im = parts(builder, pack)
    return join(builder, [*_subtract(builder, [], im), re]) if im else re.type(None)


@primitive(_same)
def compose(builder: Builder, like: Value, re: Value, im: Value) -> Value:
    """``re + i im`` as a pack of the same type as ``like``."""
    return join(builder, [re, im][: len(parts(builder, like))])


@primitive(_same)
def filled(builder: Builder, like: Value, number: Value) -> Value:
    """A real number in every lane of a pack of the same type as ``like``."""
    re, *im = parts(builder, like)
    return join(builder, [splat(builder, re.type, number), *(part.type(None) for part in im)])


@primitive(lambda _: types.boolean)
def has_imaginary(builder: Builder, like: Value) -> Value:
    """Whether a pack is complex, a compile-time constant."""
    return ir.IntType(1)(len(parts(builder, like)) - 1)


@primitive(lambda _: types.int64)
def lane_count(builder: Builder, like: Value) -> Value:
    """The number of lanes, a compile-time constant."""
    return INT(parts(builder, like)[0].type.count)


@primitive(lambda _: types.float64)
def lane_sum(builder: Builder, vector: Value) -> Value:
    """The sum of a real pack's lanes."""
    while (half := vector.type.count // 2) > 0:
        low, high = (shuffle(builder, vector, vector, list(range(s, s + half))) for s in (0, half))
        vector = builder.fadd(low, high)
    return builder.fpext(builder.extract_element(vector, LANE(0)), ir.DoubleType())


@primitive(lambda *_: types.boolean)
def all_below(builder: Builder, vector: Value, limit: Value) -> Value:
    """Whether every lane's magnitude is under the limit. False if any lane is NaN."""
    size = _each_lane(builder, "fabs", vector)
    flags = ir.IntType(vector.type.count)
    below = builder.fcmp_ordered("<", size, splat(builder, vector.type, limit))
    return builder.icmp_signed("==", builder.bitcast(below, flags), flags(-1))


@primitive(_same)
def clip_to_unit(builder: Builder, vector: Value) -> Value:
    """A real pack limited to [0, 1]."""
    for name, bound in (("maxnum", 0.0), ("minnum", 1.0)):
        vector = _each_lane(builder, name, vector, vector.type(bound))
    return vector


@primitive(_same)
def inverse_root(builder: Builder, vector: Value) -> Value:
    """``1 / sqrt(x)`` of a real pack."""
    root = _each_lane(builder, "sqrt", vector)
    return builder.fdiv(vector.type(1.0), root)


def _apply(builder: Builder, name: str, first: Value, *others: Value) -> Value:
    """`_each_lane`, with floats for constant vectors."""
    return _each_lane(builder, name, first, *(first.type(x) if isinstance(x, float) else x for x in others))


def _series(builder: Builder, square: Value, first_power: int, scale: float = 1.0) -> Value:
    """Taylor's series of ``cos(scale x)`` or ``sin(scale x) / x``, for ``scale x`` up to a quarter turn."""
    powers = range(first_power, 14 if square.type.element == ir.FloatType() else 24, 2)
    *lower, highest = ((-1) ** (power // 2) * scale**power / math.factorial(power) for power in powers)
    total = square.type(highest)
    for coefficient in reversed(lower):
        total = _apply(builder, "fma", total, square, coefficient)
    return total


def _reduce(builder: Builder, angle: Value, half_turns: int) -> tuple[Value, Value]:
    """The nearest multiple of ``half_turns * pi``, as a count, and the remainder."""
    # Subtracting pi in two parts keeps the remainder accurate.
    high = 3.1415927410125732 if angle.type.element == ir.FloatType() else math.pi
    low = math.pi - high + math.sin(math.pi)
    count = _apply(builder, "rint", builder.fmul(angle, angle.type(1 / (half_turns * math.pi))))
    rough = _apply(builder, "fma", count, -half_turns * high, angle)
    return count, _apply(builder, "fma", count, -half_turns * low, rough)


def _zero_unless_below(builder: Builder, vector: Value, limit: float) -> Value:
    below = builder.fcmp_ordered("<", _apply(builder, "fabs", vector), vector.type(limit))
    return builder.select(below, vector, vector.type(0.0))


@primitive(_same)
def within_a_turn(builder: Builder, angle: Value) -> Value:
    """A real pack less the nearest multiple of 2 pi."""
    return _zero_unless_below(builder, _reduce(builder, _reduce(builder, angle, 2)[1], 2)[1], 4.0)


@primitive(lambda pack: types.UniTuple(pack, 2))
def cos_sin(builder: Builder, angle: Value) -> Value:
    """Cosine and sine of a real pack, by Taylor series around the nearest multiple of pi."""
    # For a huge angle the count of whole turns is itself rounded, so a second reduction takes up the rest.
    turns, rest = _reduce(builder, _reduce(builder, angle, 2)[1], 1)
    rest = _zero_unless_below(builder, rest, 2.0)
    pairs = _apply(builder, "rint", builder.fmul(turns, angle.type(0.5)))
    odd = _apply(builder, "fabs", _apply(builder, "fma", pairs, -2.0, turns))
    sign, square = _apply(builder, "fma", odd, -2.0, 1.0), builder.fmul(rest, rest)
    cos, sinc = (_series(builder, square, power) for power in (0, 1))
    return join(builder, [builder.fmul(sign, cos), builder.fmul(builder.fmul(sign, rest), sinc)])


@primitive(lambda pack: types.UniTuple(pack, 2))
def cos_sin_of_turns(builder: Builder, turns: Value) -> Value:
    """Cosine and sine of ``2 pi turns``, from those of half the angle. It is quicker than `cos_sin`."""
    rest = builder.fsub(turns, _apply(builder, "rint", turns))
    square = builder.fmul(rest, rest)
    cos, sin = _series(builder, square, 0, math.pi), builder.fmul(rest, _series(builder, square, 1, math.pi))
    real_part = builder.fmul(builder.fsub(cos, sin), builder.fadd(cos, sin))
    return join(builder, [real_part, builder.fmul(builder.fadd(sin, sin), cos)])
