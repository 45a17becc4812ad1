"""The kernel that carries edges along a chain of sites.

A forward pass first brings the identity's edge in from the right. It then sweeps from the left, and a word's
expectation is the product of the two edges where the word ends. A backward pass adds the words that have
ended, weighted by their cotangents, into one *total* edge. The loss is then the last total, and its gradient
takes one sweep each way, however many outputs there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir
from numba import types

from qtorch.engine.kernels.feed import (
    CLOSE,
    ONE,
    OPEN,
    RUN,
    Call,
    Feed,
    Workspace,
    clear,
    load_feed,
    share,
    store_slopes,
)
from qtorch.engine.kernels.primitive import inline, kernel, members_of, primitive, struct_of
from qtorch.engine.kernels.simd import clip_to_unit, filled, lane_count, lane_sum
from qtorch.engine.kernels.spans import Ints, Real, Reals, SpanType

LANE_LEGS = 2
LANE_NUMBERS = 4**LANE_LEGS
"""For a single row, the last legs of an edge lie in the SIMD lanes. Their values fill whole packs."""


class Entry(NamedTuple):
    """``weight`` times one of a piece's five harmonics, between two values of its legs, given as offsets.

    The ``first`` entry for a target overwrites it.
    """

    source: int
    target: int
    harmonic: int
    weight: float
    first: int


class Step(NamedTuple):
    """Contracts an edge of ``before`` packs with a piece, into one of ``after`` packs.

    The piece's new legs come first there. ``rest`` holds the offset, before the step, of each value of the
    untouched legs. ``angle`` and ``half_angle`` are slots of cosines. A step with ``lanes`` only reorders the
    legs, and its offsets count scalars: number k of group g comes from ``rest[g] + lanes[k]``. A step
    with a ``plane`` is a rotation of one wire, which turns the numbers at those two offsets in place.
    """

    entries: Sequence[Entry]
    transposed: Sequence[Entry]
    rest: Ints
    lanes: Ints
    plane: Ints
    angle: int
    half_angle: int
    before: int
    after: int


class Output(NamedTuple):
    """A word adds ``coefficient`` times its expectation to the output in ``slot``."""

    slot: int
    coefficient: float


class Branch(NamedTuple):
    """The edge for one letter at a site goes on at ``place`` or, if there are ``outputs``, ends a word."""

    letter: int
    place: int
    outputs: Sequence[Output]


class Edge(NamedTuple):
    """Where an edge on the left of a site is stored, and what becomes of it."""

    place: int
    branches: Sequence[Branch]


class Crossing(NamedTuple):
    """One site. The first of its edges is the total.

    The edges on its right have ``size`` packs each, and lie from ``first`` up to ``end``.
    """

    steps: Sequence[Step]
    edges: Sequence[Edge]
    size: int
    first: int
    end: int


class ChainPlan(NamedTuple):
    """No tensor has more than ``peak`` packs. Rounding must not push ``probabilities`` outside [0, 1].

    In a workspace, ``history`` holds the edges from the left and ``operator`` those from the right. The two
    tiles hold the tensors inside a site.
    """

    shared: Feed
    per_row: Feed
    output: Feed
    sites: Sequence[Crossing]
    probabilities: Sequence[int]
    peak: int
    single_row: int


@primitive(lambda packs: SpanType(types.float32 if packs.item.bits == 32 else types.float64))
def _scalars(builder: ir.IRBuilder, packs: ir.Value) -> ir.Value:
    """The same memory as single numbers."""
    pointer, length = members_of(builder, packs)
    vector = pointer.type.pointee
    scalars = builder.bitcast(pointer, vector.element.as_pointer())
    return struct_of(builder, scalars, builder.mul(length, length.type(vector.count)))


@inline
def _slot(step: Step, harmonic: int) -> int:
    if harmonic == 0:
        return ONE
    return step.angle + harmonic - 1 if harmonic < 3 else step.half_angle + harmonic - 3


@inline
def _add(target: Reals, factor: Real, source: Reals, size: int) -> None:
    for index in range(size):
        target[index] += factor * source[index]


@inline
def _apply(step: Step, values: Reals, before: Reals, after: Reals) -> None:
    rest, lanes = step.rest, step.lanes
    for group in range(len(rest) if len(lanes) else 0):
        numbers, gathered = _scalars(before)[rest[group] :], _scalars(after)[LANE_NUMBERS * group :]
        for lane in range(LANE_NUMBERS):
            gathered[lane] = numbers[lanes[lane]]
    for entry in step.entries:
        factor = values[_slot(step, entry.harmonic)] * entry.weight
        source, target = before[entry.source :], after[entry.target :]
        if entry.first:
            for index in range(len(rest)):
                target[index] = factor * source[rest[index]]
        else:
            for index in range(len(rest)):
                target[index] += factor * source[rest[index]]


@inline
def _apply_transposed(step: Step, values: Reals, after: Reals, before: Reals) -> None:
    rest, lanes = step.rest, step.lanes
    if len(lanes):
        clear(before, 0, step.before)
        for group in range(len(rest)):
            numbers, gathered = _scalars(before)[rest[group] :], _scalars(after)[LANE_NUMBERS * group :]
            for lane in range(LANE_NUMBERS):
                numbers[lanes[lane]] += gathered[lane]
    for entry in step.transposed:
        factor = values[_slot(step, entry.harmonic)] * entry.weight
        source, target = after[entry.source :], before[entry.target :]
        if entry.first:
            for index in range(len(rest)):
                target[rest[index]] = factor * source[index]
        else:
            for index in range(len(rest)):
                target[rest[index]] += factor * source[index]


@inline
def _add_slopes(step: Step, slopes: Reals, before: Reals, adjoint: Reals) -> None:
    rest = step.rest
    for entry in step.entries:
        if entry.harmonic:
            source, target, total = before[entry.source :], adjoint[entry.target :], filled(slopes[0], 0)
            for index in range(len(rest)):
                total += target[index] * source[rest[index]]
            slopes[_slot(step, entry.harmonic)] += total * entry.weight


@inline
def _turn(step: Step, values: Reals, tensor: Reals, direction: float) -> None:
    cos, sin = values[step.angle], values[step.angle + 1] * direction
    xs, ys = tensor[step.plane[0] :], tensor[step.plane[1] :]
    for offset in step.rest:
        x, y = xs[offset], ys[offset]
        xs[offset], ys[offset] = cos * x - sin * y, sin * x + cos * y


@inline
def _add_torque(step: Step, space: Workspace, turned: Reals, adjoint: Reals) -> None:
    x, y, torque = step.plane[0], step.plane[1], filled(turned[0], 0)
    for offset in step.rest:
        torque += adjoint[y + offset] * turned[x + offset] - adjoint[x + offset] * turned[y + offset]
    space.slopes[step.angle] -= torque * space.values[step.angle + 1]
    space.slopes[step.angle + 1] += torque * space.values[step.angle]


@kernel
def _cross(steps: Sequence[Step], values: Reals, edge: Reals, tile: Reals, peak: int, keeps: int) -> int:
    """Contract an edge with a site, and return where in the tile the result is.

    Tensors alternate between the start of the tile and ``peak``. If it ``keeps`` them, none overlap.
    """
    place = 0
    for index in range(steps[0].before):
        tile[index] = edge[index]
    for step in steps:
        if len(step.plane):
            _turn(step, values, tile[place:], 1.0)
            continue
        following = place + step.before if keeps else peak - place
        _apply(step, values, tile[place:], tile[following:])
        place = following
    return place


@inline
def _weight(branch: Branch, values: Reals) -> Real:
    """1 for a word that goes on, and the cotangent of one that ends."""
    weight = filled(values[0], 0 if len(branch.outputs) else 1)
    for output in branch.outputs:
        weight += values[output.slot] * output.coefficient
    return weight


@inline
def _advance(site: Crossing, space: Workspace, peak: int, backward: int) -> None:
    """Compute the edges on the right of a site. A forward pass has no total, and measures instead."""
    left, right, size = space.history, space.operator, site.size
    clear(left, site.first, site.end)
    for edge in site.edges[1 - backward :]:
        place = _cross(site.steps, space.values, left[edge.place :], space.tile, peak, 0)
        for branch in edge.branches:
            crossed = space.tile[place + branch.letter * size :]
            if backward or not len(branch.outputs):
                _add(left[branch.place :], _weight(branch, space.values), crossed, size)
                continue
            expectation = filled(crossed[0], 0)
            for index in range(size):
                expectation += crossed[index] * right[site.first + index]
            for output in branch.outputs:
                space.slopes[output.slot] += expectation * output.coefficient


@inline
def _retreat(site: Crossing, space: Workspace, peak: int, backward: int) -> None:
    """The transpose of `_advance`, with the slopes of the angles. A forward pass needs only the total's."""
    right, adjoints, size = space.operator, space.adjoint_tile, site.size
    for number in range(len(site.edges) if backward else 1):
        edge, place, kept = site.edges[number], 0, 0
        if backward:
            kept = _cross(site.steps, space.values, space.history[edge.place :], space.tile, peak, backward)
        clear(adjoints, 0, 4 * size)
        for branch in edge.branches:
            _add(adjoints[branch.letter * size :], _weight(branch, space.values), right[branch.place :], size)
        for index in range(len(site.steps) - 1, -1, -1):
            step = site.steps[index]
            if len(step.plane):
                if backward:
                    _add_torque(step, space, space.tile[kept:], adjoints[place:])
                    _turn(step, space.values, space.tile[kept:], -1.0)
                _turn(step, space.values, adjoints[place:], -1.0)
                continue
            if backward:
                kept -= step.before
                _add_slopes(step, space.slopes, space.tile[kept:], adjoints[place:])
            _apply_transposed(step, space.values, adjoints[place:], adjoints[peak - place :])
            place = peak - place
        for index in range(site.steps[0].before):
            right[edge.place + index] = adjoints[place + index]


@inline
def _sweep(plan: ChainPlan, space: Workspace, backward: int) -> None:
    """Sweep both ways. The chain's two ends have no legs, so all the lanes of a single row agree there."""
    sites, one = plan.sites, space.values[ONE]
    last = sites[len(sites) - 1]
    for index in range(last.size):
        space.history[index], space.history[last.size + index] = filled(one, 0), one
        space.operator[last.first + index] = filled(one, 1 / LANE_NUMBERS if plan.single_row else 1.0)
    for sweep in range(2):
        for index in range(len(sites)):
            if sweep == backward:
                _retreat(sites[len(sites) - 1 - index], space, plan.peak, backward)
            else:
                _advance(sites[index], space, plan.peak, backward)


def run_chain(plans: Sequence[ChainPlan], calls: Sequence[Call], worker: int, task: int, _: int) -> int:
    """Do a task for one worker, and return the faults."""
    plan, call = plans[0], calls[0]
    space, tensors = call.spaces[worker], call.tensors
    slopes, lanes = space.slopes, lane_count(space.values[0])
    group = 1 if plan.single_row else lanes
    faults = load_feed(plan.shared, tensors, space, 0, 1) if task & OPEN else 0
    first, end = share(-(-call.rows // group) if task & RUN else 0, worker, len(call.spaces))
    for row in range(first * group, end * group, group):
        rows = min(group, call.rows - row)
        faults |= load_feed(plan.per_row, tensors, space, row, rows)
        if call.backward:
            load_feed(plan.output, tensors, space, row, rows)
        clear(slopes, plan.output.first, plan.output.end)
        _sweep(plan, space, call.backward)
        for slot in plan.probabilities:
            chance = filled(slopes[slot], lane_sum(slopes[slot])) if plan.single_row else slopes[slot]
            slopes[slot] = clip_to_unit(chance) * (group / lanes)
        store_slopes(plan.per_row if call.backward else plan.output, tensors, space, row, rows)
    if task & CLOSE:
        store_slopes(plan.shared, tensors, space, 0, 1)
    return faults
