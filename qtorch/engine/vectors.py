"""Let Numba functions treat each row of a table as one SIMD vector, which has the arithmetic of a real pack.

A table is given by its address, and may have any width and alignment. Nothing checks the row.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types

from qtorch.engine.compiler import cached_jit
from qtorch.engine.kernels.primitive import INT, call_llvm, members_of, primitive
from qtorch.engine.kernels.simd import LANE, Builder, PackType, Value, shuffle, suffix


def with_vectors(function: Callable[..., Any]) -> Any:
    """`cached_jit` for a function that calls those of this file."""
    return cached_jit(function, [Path(__file__)], uses_numpy=False, nogil=True)


def _like(numbers: Any, *_: Any) -> PackType:
    return PackType(numbers.dtype.bitwidth, lanes=numbers.count)


def _place(builder: Builder, vector: ir.VectorType, table: Value, row: Value) -> Value:
    numbers = builder.inttoptr(table, vector.element.as_pointer())
    return builder.bitcast(builder.gep(numbers, [builder.mul(row, INT(vector.count))]), vector.as_pointer())


@primitive(_like)
def vector_of(builder: Builder, numbers: Value) -> Value:
    """A tuple of floats as a vector."""
    vector = ir.VectorType(numbers.type.element, numbers.type.count)(None)
    for lane, number in enumerate(members_of(builder, numbers)):
        vector = builder.insert_element(vector, number, LANE(lane))
    return vector


@primitive(_like)
def read_row(builder: Builder, like: Value, table: Value, row: Value) -> Value:
    """A row with the precision and the width of the tuple ``like``."""
    vector = ir.VectorType(like.type.element, like.type.count)
    return builder.load(_place(builder, vector, table, row), align=1)


@primitive(lambda *_: types.none)
def write_row(builder: Builder, table: Value, row: Value, vector: Value) -> None:
    """Replace a row."""
    builder.store(vector, _place(builder, vector.type, table, row), align=1)


@primitive(lambda *_: types.none)
def add_to_row(builder: Builder, table: Value, row: Value, vector: Value) -> None:
    """Add to a row."""
    place = _place(builder, vector.type, table, row)
    builder.store(builder.fadd(builder.load(place, align=1), vector), place, align=1)


@primitive(lambda vector: types.float32 if vector.bits == 32 else types.float64)
def total(builder: Builder, vector: Value) -> Value:
    """The sum of a vector of any width."""
    name, number = f"llvm.vector.reduce.fadd.{suffix(vector.type)}", vector.type.element
    call = call_llvm(builder, name, number, number(0.0), vector)
    call.fastmath.add("reassoc")
    return call


@primitive(lambda vector: vector)
def neighbours_swapped(builder: Builder, vector: Value) -> Value:
    """Lanes 1, 0, 3, 2 and so on."""
    return shuffle(builder, vector, vector, [lane ^ 1 for lane in range(vector.type.count)])


@primitive(lambda vector: vector)
def pairs_swapped(builder: Builder, vector: Value) -> Value:
    """Lanes 2, 3, 0, 1 and so on."""
    return shuffle(builder, vector, vector, [lane ^ 2 for lane in range(vector.type.count)])
