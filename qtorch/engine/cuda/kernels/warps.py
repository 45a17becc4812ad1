"""How threads work together: thread numbers, barriers and sums over a warp."""

from llvmlite import ir
from numba import cuda, types

from qtorch.engine.cuda.kernels.memory import int32
from qtorch.engine.kernels.primitive import INT, inline, primitive, trailing_zeros
from qtorch.engine.kernels.simd import LANE, Builder, Value, filled
from qtorch.engine.kernels.spans import Real, Reals

THREADS = 64
"""The threads in a block. With this few, each has at least eight pairs of a full tile for every gate."""
WARP = 32
_EVERY_LANE = 0xFFFFFFFF


@inline
def thread_number() -> int:
    """This thread's number in its block."""
    return types.int64(cuda.threadIdx.x)


@inline
def block_number() -> int:
    """This block's number in the grid."""
    return types.int64(cuda.blockIdx.x)


@inline
def block_count() -> int:
    """The number of blocks in the grid."""
    return types.int64(cuda.gridDim.x)


@inline
def barrier(team_size: int) -> None:
    """Wait for the whole block, unless each team is one thread and so has nobody to wait for."""
    if int32(team_size) != 1:
        cuda.syncthreads()


@primitive(lambda pack: types.float32 if pack.bits == 32 else types.float64)
def number(builder: Builder, pack: Value) -> Value:
    """The float in a real pack."""
    return builder.extract_element(pack, LANE(0))


@primitive(lambda *_: types.none)
def add_atomically(builder: Builder, sums: Value, value: Value) -> None:
    """Add a float to ``sums[0]`` in global memory. ``red`` does not wait for the old value."""
    kind, register = ("f32", "f") if value.type == ir.FloatType() else ("f64", "d")
    address = builder.ptrtoint(builder.extract_value(sums, 0), INT)
    signature = ir.FunctionType(ir.VoidType(), [INT, value.type])
    code = f"{{ .reg .u64 a; cvta.to.global.u64 a, $0; red.global.add.{kind} [a], $1; }}"
    builder.asm(signature, code, f"l,{register},~{{memory}}", [address, value], True)


@inline
def from_partner(value: Real, distance: int) -> Real:
    """The value in the thread of this warp whose number differs in the bit ``distance``."""
    return filled(value, cuda.shfl_xor_sync(_EVERY_LANE, number(value), distance))


@inline
def add_across(sums: Reals, value: Real, low: int, high: int) -> None:
    """Add atomically to ``sums[0]``, after joining threads whose numbers differ by ``low`` up to ``high``.

    Both are powers of two. If any threads are joined, the whole warp must make the call.
    """
    joined, distance = 0, low
    while distance < min(high, WARP):
        value += from_partner(value, distance)
        joined, distance = joined | distance, 2 * distance
    if thread_number() & joined == 0:
        add_atomically(sums, number(value))


@inline
def add_over_lanes(sums: Reals, value: Real, spacing: int, lanes: int) -> None:
    """Add to ``sums[0]`` once for each run of ``lanes`` threads, joining those that are ``spacing`` apart.

    ``lanes`` is a constant, and no shuffle depends on ``spacing``, so this compiles to code without branches.
    """
    distance = lanes >> 1
    while distance:
        joined = value + from_partner(value, distance)
        value, distance = joined if distance >= spacing else value, distance >> 1
    if thread_number() & lanes - 1 < spacing:
        add_atomically(sums, number(value))


@inline
def add_over_warp(sums: Reals, value: Real, spacing: int) -> None:
    """Add every thread's value to ``sums[0]``, which is the same for threads that are ``spacing`` apart.

    The spacing is a power of two, and the whole warp must make the call.
    """
    add_over_lanes(sums, value, spacing, WARP)


@inline
def split_sums(first: Real, second: Real, distance: int) -> Real:
    """Add up two values with one shuffle. Of two partners, the lower gets the first sum."""
    kept, sent = (second, first) if thread_number() & distance else (first, second)
    return kept + from_partner(sent, distance)


@inline
def add_four_over_warp(sums: Reals, values: tuple, spacing: int) -> None:
    """`add_over_warp` for four consecutive sums. Each quarter of the warp finishes one of them."""
    (a, b, c, d), half, quarter = values, WARP >> 1, WARP >> 2
    if spacing <= quarter:
        total = split_sums(split_sums(a, c, half), split_sums(b, d, half), quarter)
        add_over_lanes(
            sums[(thread_number() & WARP - 1) >> trailing_zeros(quarter) :], total, spacing, quarter
        )
    else:  # At most two threads of the warp share these sums.
        add_atomically(sums, number(a))
        add_atomically(sums[1:], number(b))
        add_atomically(sums[2:], number(c))
        add_atomically(sums[3:], number(d))
