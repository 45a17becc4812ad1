"""The contraction kernel: a list of multiplications on slots, which runs in reverse for the gradient."""

from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.kernels.feed import (
    CLOSE,
    OPEN,
    RUN,
    AnyWorkspace,
    Call,
    Feed,
    clear,
    load_feed,
    share,
    store_slopes,
)
from qtorch.engine.kernels.primitive import inline
from qtorch.engine.kernels.simd import clip_to_unit, filled, lane_count


class Line(NamedTuple):
    """``a * b + sign * c * d`` on the values of four slots. ``sign`` is 1, -1 or 0."""

    a: int
    b: int
    sign: int
    c: int
    d: int


class Result(NamedTuple):
    """Adds ``coefficient`` times the value in ``source`` to the output in ``slot``."""

    slot: int
    coefficient: float
    source: int


class ContractionPlan(NamedTuple):
    """The lines write consecutive slots from ``first``.

    ``probabilities`` lists the output slots that rounding must not push outside [0, 1].
    """

    shared: Feed
    per_row: Feed
    output: Feed
    first: int
    lines: Sequence[Line]
    results: Sequence[Result]
    probabilities: Sequence[int]


@inline
def evaluate(plan: ContractionPlan, space: AnyWorkspace) -> None:
    """Compute every line."""
    values, slot = space.values, plan.first
    for a, b, sign, c, d in plan.lines:
        value = values[a] * values[b]
        if sign > 0:
            value += values[c] * values[d]
        elif sign < 0:
            value -= values[c] * values[d]
        values[slot], space.slopes[slot] = value, filled(value, 0)
        slot += 1


@inline
def collect(plan: ContractionPlan, space: AnyWorkspace) -> None:
    """Add up the results in the output's slots of ``slopes``, where a forward pass leaves them."""
    clear(space.slopes, plan.output.first, plan.output.end)
    for result in plan.results:
        space.slopes[result.slot] += space.values[result.source] * result.coefficient
    for slot in plan.probabilities:
        space.slopes[slot] = clip_to_unit(space.slopes[slot])


@inline
def differentiate(plan: ContractionPlan, space: AnyWorkspace) -> None:
    """Carry the cotangents of the results back through every line."""
    values, slopes = space.values, space.slopes
    for result in plan.results:
        slopes[result.source] += values[result.slot] * result.coefficient
    for index in range(len(plan.lines) - 1, -1, -1):
        (a, b, sign, c, d), slope = plan.lines[index], slopes[plan.first + index]
        slopes[a] += slope * values[b]
        slopes[b] += slope * values[a]
        if sign:
            slope = slope if sign > 0 else -slope
            slopes[c] += slope * values[d]
            slopes[d] += slope * values[c]


def run_contraction(
    plans: Sequence[ContractionPlan], calls: Sequence[Call], worker: int, task: int, _: int
) -> int:
    """Do a task for one worker, with one row in each lane, and return the faults."""
    plan, call = plans[0], calls[0]
    space, tensors = call.spaces[worker], call.tensors
    lanes = lane_count(space.values[0])
    faults = load_feed(plan.shared, tensors, space, 0, 1) if task & OPEN else 0
    first, end = share(-(-call.rows // lanes) if task & RUN else 0, worker, len(call.spaces))
    for row in range(first * lanes, end * lanes, lanes):
        rows = min(lanes, call.rows - row)
        faults |= load_feed(plan.per_row, tensors, space, row, rows)
        evaluate(plan, space)
        if call.backward:
            load_feed(plan.output, tensors, space, row, rows)
            differentiate(plan, space)
        else:
            collect(plan, space)
        store_slopes(plan.per_row if call.backward else plan.output, tensors, space, row, rows)
    if task & CLOSE:
        store_slopes(plan.shared, tensors, space, 0, 1)
    return faults
