"""The contraction kernel, with one row for each thread."""

from collections.abc import Sequence

from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.kernels.feed import (
    Call,
    ThreadGroup,
    clear_together,
    load_feed,
    load_shared,
    row_space,
    store_slopes,
)
from qtorch.engine.cuda.kernels.warps import block_count, block_number, thread_number
from qtorch.engine.kernels.contraction import ContractionPlan, collect, differentiate, evaluate
from qtorch.engine.kernels.loops import every


def run_contraction(plans: Sequence[ContractionPlan], calls: Sequence[Call]) -> None:
    """Compute all rows. A thread adds up its own slopes of the shared slots, and hands them in at the end."""
    plan, call, alone = plans[0], calls[0], ThreadGroup(0, 1)
    space = row_space(call, thread_number(), warps.THREADS)
    load_shared(plan.shared, call, space.values)
    clear_together(space.slopes, 0, plan.shared.end if call.backward else 0, alone)
    first = block_number() * warps.THREADS + thread_number()
    for row in every(first, call.rows, block_count() * warps.THREADS):
        load_feed(plan.per_row, call, space.values, row, alone)
        evaluate(plan, space)
        if call.backward:
            clear_together(space.slopes, plan.per_row.first, plan.per_row.end, alone)
            load_feed(plan.output, call, space.values, row, alone)
            differentiate(plan, space)
        else:
            collect(plan, space)
        store_slopes(plan.per_row if call.backward else plan.output, call, space, row, alone, 0)
    if call.backward:
        store_slopes(plan.shared, call, space, 0, alone, 1)
