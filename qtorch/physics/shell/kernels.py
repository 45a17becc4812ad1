"""Two-body operators on vectors of determinants.

Taking a pair of nucleons out of a determinant leaves a *remainder*, and a two-body operator connects the
determinants that share one. It is therefore a small dense matrix for each remainder, between the pairs of one
charge and M. The table of remainders holds A(A−1)/2 links for each determinant, far fewer than the
Hamiltonian has elements, and it serves every operator. A `basis` is the words (2, D) of its determinants.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from qtorch.engine.compiler import cached_jit
from qtorch.engine.kernels.primitive import inline, parity, primitive
from qtorch.engine.kernels.simd import PACK_BYTES, Builder, PackType, Value, filled, vector_type
from qtorch.physics.shell.basis import WORD_BITS

LANES = PACK_BYTES // 8
STRIP = 4 * LANES
"""The columns that are summed at once, in four registers."""
LINK_BYTES = 9

_VECTOR = vector_type(ir.DoubleType())


class Links(NamedTuple):
    """For each remainder K, the determinants a†p a†q |K⟩. The last three fields are (links,)."""

    starts: np.ndarray
    """(remainders + 1,): where each remainder's links begin"""
    determinants: np.ndarray
    pairs: np.ndarray
    """The pair's row in an operator's matrix, times 2¹⁶, plus its column"""
    signs: np.ndarray


class TwoBody(NamedTuple):
    """An operator, as the kernels take it."""

    diagonal: np.ndarray
    """(D,)"""
    matrix: np.ndarray
    """(pairs, whole strips): off-diagonal elements, with the columns of each pair's own charge and M"""
    links: Links


def compiled(function: Callable[..., Any], calls: Sequence[str] = (), **options: Any) -> Any:
    """Compile on first use, and keep the result on disk.

    `calls` names any file, other than this one and the function's own, whose kernels the function calls.
    """
    sources = [Path(file) for file in (__file__, *calls)]
    arithmetic = {"contract", "reassoc", "nsz"}
    return cached_jit(function, sources, fastmath=arithmetic, error_model="numpy", **options)


@primitive(lambda _: PackType(64))
def _load(builder: Builder, address: Value) -> Value:
    return builder.load(builder.inttoptr(address, _VECTOR.as_pointer()), align=8)


@primitive(lambda *_: types.none)
def _store(builder: Builder, address: Value, pack: Value) -> None:
    builder.store(pack, builder.inttoptr(address, _VECTOR.as_pointer()), align=8)


@inline
def _bits(p: int, q: int) -> tuple[int, int]:
    """The two words in which these modes are filled. Mode −1 stands for none."""
    low = high = 0
    for mode in (p, q):
        if mode >= WORD_BITS:
            high |= 1 << (mode - WORD_BITS)
        elif mode >= 0:
            low |= 1 << mode
    return low, high


@inline
def _is_filled(basis: np.ndarray, index: int, mode: int) -> int:
    return basis[mode // WORD_BITS, index] >> (mode % WORD_BITS) & 1


@inline
def _sign_below(low: int, high: int, mode: int) -> int:
    """The Jordan–Wigner sign of a ladder operator on the determinant with these words."""
    if mode >= WORD_BITS:
        return 1 - 2 * parity(low ^ (high & ((1 << (mode - WORD_BITS)) - 1)))
    return 1 - 2 * parity(low & ((1 << max(mode, 0)) - 1))


@inline
def _position(basis: np.ndarray, low: int, high: int) -> int:
    """A binary search without branches, for the words of a determinant that is in the basis."""
    first, size = 0, basis.shape[1]
    while size > 1:
        half = size >> 1
        other_low, other_high = basis[0, first + half], basis[1, first + half]
        first += half * ((other_high < high) | ((other_high == high) & (other_low <= low)))
        size -= half
    return first


@compiled
def fill_links(
    links: Links, rows: int, basis: np.ndarray, remainders: np.ndarray, pairs: np.ndarray, first_row: int
) -> int:
    """Add the remainders of one group of `pairs` to the `rows` in `links`, and return the new count."""
    for remainder in range(remainders.shape[1]):
        low, high, end = remainders[0, remainder], remainders[1, remainder], links.starts[rows]
        for column in range(len(pairs)):
            p, q = pairs[column, 0], pairs[column, 1]
            pair_low, pair_high = _bits(p, q)
            if not (low & pair_low) | (high & pair_high):
                links.determinants[end] = _position(basis, low | pair_low, high | pair_high)
                links.pairs[end] = (first_row + column) << 16 | column
                links.signs[end] = _sign_below(low, high, p) * _sign_below(low, high, q)
                end += 1
        if end - links.starts[rows] > 1:  # A lone link adds only to the diagonal.
            rows += 1
            links.starts[rows] = end
    return rows


@compiled
def diagonal_elements(basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each determinant, the sum of `weights` (modes, modes) over its occupied p ≥ q."""
    result, modes = np.zeros(basis.shape[1]), np.empty(len(weights), np.int64)
    for index in range(len(result)):
        count = 0
        for p in range(len(weights)):
            if _is_filled(basis, index, p):
                modes[count] = p
                count += 1
                for earlier in range(count):
                    result[index] += weights[p, modes[earlier]]
    return result


@compiled
def apply(operator: TwoBody, state: np.ndarray) -> np.ndarray:
    """The operator times a state (D,)."""
    links, width = operator.links, operator.matrix.shape[1]
    result, sums = np.empty(len(state)), np.empty(width)
    for index in range(len(state)):
        result[index] = operator.diagonal[index] * state[index]
    zero = filled(_load(operator.matrix.ctypes.data), 0.0)
    for remainder in range(len(links.starts) - 1):
        first, last = np.uint64(links.starts[remainder]), np.uint64(links.starts[remainder + 1])
        # Columns ascend, so the last link has the highest one that is needed.
        for strip in range(0, (links.pairs[last - np.uint64(1)] & 0xFFFF) + 1, STRIP):
            a = b = c = d = zero
            for link in range(first, last):
                amplitude = links.signs[link] * state[links.determinants[link]]
                row = np.int64(operator.matrix.ctypes.data) + 8 * ((links.pairs[link] >> 16) * width + strip)
                a += amplitude * _load(row)
                b += amplitude * _load(row + PACK_BYTES)
                c += amplitude * _load(row + 2 * PACK_BYTES)
                d += amplitude * _load(row + 3 * PACK_BYTES)
            target = np.int64(sums.ctypes.data) + 8 * strip
            _store(target, a)
            _store(target + PACK_BYTES, b)
            _store(target + 2 * PACK_BYTES, c)
            _store(target + 3 * PACK_BYTES, d)
        for link in range(first, last):
            result[links.determinants[link]] += links.signs[link] * sums[np.uint16(links.pairs[link])]
    return result


@compiled
def transition_density(operator: TwoBody, bra: np.ndarray, ket: np.ndarray) -> np.ndarray:
    """⟨bra| a†p a†q as ar |ket⟩ between different pairs, laid out like the operator's matrix."""
    links, width = operator.links, operator.matrix.shape[1]
    density, amplitudes = np.zeros(operator.matrix.shape), np.zeros(width)
    for remainder in range(len(links.starts) - 1):
        first, last = np.uint64(links.starts[remainder]), np.uint64(links.starts[remainder + 1])
        for link in range(first, last):
            amplitudes[np.uint16(links.pairs[link])] = links.signs[link] * ket[links.determinants[link]]
        for link in range(first, last):
            weight, row = links.signs[link] * bra[links.determinants[link]], links.pairs[link] >> 16
            for column in range(0, width, LANES):
                target = np.int64(density.ctypes.data) + 8 * (row * width + column)
                _store(target, _load(target) + weight * _load(np.int64(amplitudes.ctypes.data) + 8 * column))
        for column in range(width):
            amplitudes[column] = 0.0
    return density


@compiled
def excitation_planes(basis: np.ndarray, p: int, q: int, r: int, s: int) -> np.ndarray:
    """Rows (i, j) for which G = a†p a†q as ar − h.c. takes determinant i to j, and j to minus i.

    With q = s = −1, G is a†p ar − h.c.
    """
    (created_low, created_high), (removed_low, removed_high) = _bits(p, q), _bits(r, s)
    planes, count = np.empty((basis.shape[1], 2), np.uint32), 0
    for source in range(basis.shape[1]):
        if basis[0, source] & (created_low | removed_low) != removed_low:
            continue
        if basis[1, source] & (created_high | removed_high) == removed_high:
            low, high, sign = basis[0, source] ^ removed_low, basis[1, source] ^ removed_high, 1
            for mode in (p, q, r, s):
                sign *= _sign_below(low, high, mode)
            side = int(sign < 0)  # Swapping the two determinants absorbs a minus sign.
            planes[count, side] = source
            planes[count, 1 - side] = _position(basis, low | created_low, high | created_high)
            count += 1
    return planes[:count]
