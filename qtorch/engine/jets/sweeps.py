"""The passes over a state, which is held as real numbers only.

One bit of the index tells real from imaginary parts. That makes a Pauli word P, and also ``-i P``, a
permutation with signs: ``(A state)[j] = sign (-1) ** |j & signs| state[j ^ flips]``.
"""

from typing import NamedTuple

from qtorch.engine.kernels.lanes import flip_lanes, lane_signs, lanes_matching
from qtorch.engine.kernels.primitive import inline, kernel, parity
from qtorch.engine.kernels.simd import filled
from qtorch.engine.kernels.spans import Real, Reals


class Masks(NamedTuple):
    """Bits of an index. A permutation acts only where ``j & controls == required``."""

    flips: int
    signs: int
    controls: int
    required: int


class Permutation(NamedTuple):
    """A permutation with signs, as it acts on the index of a pack and on that of a lane."""

    packs: Masks
    lanes: Masks
    sign: float


class State(NamedTuple):
    """``size`` packs, whose lowest ``shift`` index bits number the components, and two spare packs."""

    packs: Reals
    size: int
    shift: int
    signed: Reals


@inline
def following(index: int, free: int) -> int:
    """The next number that has only ``free`` bits set. After the last comes 0."""
    return (index - free) & free


@inline
def _pairs(state: State, by: Permutation, components: int) -> tuple[int, int, int, int, int]:
    """Which packs to visit so that each pair comes once, and whether a pair's two signs differ."""
    masks, shift = by.packs, state.shift
    flips, signs = masks.flips << shift, masks.signs << shift
    free = (state.size - (1 << shift)) & ~(masks.controls << shift) & ~(flips & -flips)
    return free | components, masks.required << shift, flips, signs, parity(flips & signs)


@inline
def _acting(like: Real, by: Permutation) -> Real:
    return lanes_matching(like, by.lanes.controls, by.lanes.required)


@inline
def _set_factor(state: State, by: Permutation, factor: Real) -> None:
    """Store the factor with each lane's sign, and its negative, for a pack's parity to choose from."""
    state.signed[0] = factor * lane_signs(factor, by.lanes.signs) * _acting(factor, by) * by.sign
    state.signed[1] = -state.signed[0]


@inline
def _across(pack: Real, lane_flips: int) -> Real:
    return flip_lanes(pack, lane_flips) if lane_flips else pack


@inline
def _combine(state: State, by: Permutation, same: Real, components: int, lane_flips: int) -> None:
    free, required, flips, signs, unlike = _pairs(state, by, components - 2)
    packs, signed, index = state.packs, state.signed, 0
    while True:
        here = index | required
        there, odd = here ^ flips, parity(here & signs)
        up, down = signed[odd], signed[odd ^ unlike]
        for step in range(2):
            first, second = packs[here + step], packs[there + step]
            packs[here + step] = same * first + up * _across(second, lane_flips)
            if flips:
                packs[there + step] = same * second + down * _across(first, lane_flips)
        index = following(index, free)
        if not index:
            return


@kernel
def combine(state: State, by: Permutation, same: Real, crossed: Real, components: int) -> None:
    """``state = (same + crossed A) state`` where the controls hold, for the first ``components``."""
    _set_factor(state, by, crossed)
    acting = _acting(same, by)
    same = same * acting + (1.0 - acting)
    # With a constant 0, the usual case gets a loop of its own that moves no lanes.
    if by.lanes.flips:
        _combine(state, by, same, components, by.lanes.flips)
    else:
        _combine(state, by, same, components, 0)


@inline
def _add(state: State, by: Permutation, components: int, bit: int, lane_flips: int) -> None:
    free, required, flips, signs, unlike = _pairs(state, by, (components - 1) & ~bit)
    packs, signed, index = state.packs, state.signed, 0
    while True:
        here = index | required
        there, odd = here ^ flips, parity(here & signs)
        first = packs[here + bit] + signed[odd] * _across(packs[there], lane_flips)
        second = packs[there + bit] + signed[odd ^ unlike] * _across(packs[here], lane_flips)
        packs[here + bit], packs[there + bit] = first, second
        index = following(index, free)
        if not index:
            return


@kernel
def add(state: State, by: Permutation, factor: Real, components: int, bit: int) -> None:
    """``state[m + bit] += factor A state[m]``, for each of the first ``components`` that lacks the bit."""
    _set_factor(state, by, factor)
    if by.lanes.flips:
        _add(state, by, components, bit, by.lanes.flips)
    else:
        _add(state, by, components, bit, 0)


@inline
def _overlap(state: State, by: Permutation, components: int, last: int, lane_flips: int) -> Real:
    free, required, flips, signs, unlike = _pairs(state, by, components - 2)
    packs, signed, index = state.packs, state.signed, 0
    upper = lower = filled(signed[0], 0.0)
    while True:
        here = index | required
        there, odd = here ^ flips, parity(here & signs)
        upper += signed[odd] * (
            packs[here ^ last] * _across(packs[there], lane_flips)
            + packs[(here ^ last) - 1] * _across(packs[there + 1], lane_flips)
        )
        lower += signed[odd ^ unlike] * (
            packs[there ^ last] * _across(packs[here], lane_flips)
            + packs[(there ^ last) - 1] * _across(packs[here + 1], lane_flips)
        )
        index = following(index, free)
        if not index:
            return upper + lower if flips else upper


@kernel
def overlap(state: State, by: Permutation, factor: Real, components: int, last: int) -> Real:
    """``factor * sum of state[last - m] . A state[m]`` over the first ``components``, in each lane.

    Pairing each component with its complement gives the last component of a product of jets.
    """
    _set_factor(state, by, factor)
    if by.lanes.flips:
        return _overlap(state, by, components, last, by.lanes.flips)
    return _overlap(state, by, components, last, 0)
