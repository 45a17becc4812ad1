"""The state-vector kernel: a list of actions, done for each group of rows.

A *group* is one row in each lane or, for larger states, a single row spread over the lanes. Workers either
take whole groups (`RUN`), or do one action at a time together on one large state.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qtorch.engine.kernels.feed import (
    CLOSE,
    FIRST_ACTION,
    OPEN,
    RUN,
    Call,
    Feed,
    Tensor,
    clear,
    copy,
    load_feed,
    share,
    store_slopes,
)
from qtorch.engine.kernels.gates import (
    DENSE,
    PHASES,
    SERIES,
    TWINS,
    VARYING_DENSE,
    apply_dense_gate,
    undo_dense_gate,
)
from qtorch.engine.kernels.matrices import Matrix, build_matrices, distribute_torques
from qtorch.engine.kernels.measure import (
    Families,
    Outcomes,
    Pauli,
    measure_families,
    measure_outcomes,
    measure_paulis,
    seed_families,
    seed_outcomes,
    seed_paulis,
)
from qtorch.engine.kernels.phases import apply_phases, compute_phases, forget_phases, undo_phases
from qtorch.engine.kernels.prepare import (
    Start,
    load_start,
    start_at_zero,
    store_start_gradient,
    wants_gradient,
)
from qtorch.engine.kernels.primitive import inline
from qtorch.engine.kernels.series import apply_series, undo_series
from qtorch.engine.kernels.shared_operator import (
    apply_operator,
    build_operator,
    pull_back_operator,
    undo_operator,
)
from qtorch.engine.kernels.simd import lane_count
from qtorch.engine.kernels.stages import Stage, apply_stage, evolve_tile, exchange_wires, undo_stage
from qtorch.engine.kernels.twins import apply_twins, undo_twins
from qtorch.engine.kernels.walsh import walsh

LOAD_ROW, CLEAR, START, APPLY, MEASURE_PAULIS, MEASURE_OUTCOMES, STORE_OUTPUTS = range(7)
"""The actions of a forward pass, in order."""
SEED_PAULIS, SEED_OUTCOMES, UNDO, START_GRADIENT, STORE_GRADIENTS = range(7, 12)
"""The actions of a backward pass, in order. To *seed* is to start the adjoint vector from the cotangents."""
APPLY_OPERATOR, PULL_BACK_OPERATOR, SAVE_CHECKPOINT = range(12, 15)
"""The actions that only a shared operator or a noisy circuit needs."""
IN_TURN = (STORE_OUTPUTS, STORE_GRADIENTS)
"""Actions in which workers on the same state would add to the same numbers, so they take turns."""


class Action(NamedTuple):
    """The kind of an action, and the number of the stage or marginal that it concerns."""

    kind: int
    item: int = 0


class StatePlan(NamedTuple):
    """Everything about a circuit that does not change between calls. ``packs`` is the size of a state.

    Each state is followed by room for its ``checkpoints``: one for each stage of a lossy circuit.
    """

    actions: Sequence[Action]
    shared: Feed
    per_row: Feed
    output: Feed
    shared_gates: Sequence[Matrix]
    per_row_gates: Sequence[Matrix]
    start: Start
    stages: Sequence[Stage]
    paulis: Sequence[Pauli]
    families: Families
    marginals: Sequence[Outcomes]
    packs: int
    single_row: int
    checkpoints: int


def routines_of(plan: StatePlan, has_operator: bool) -> list[Callable[..., Any]]:
    """Every routine that a plan calls."""
    forms = {sweep.form for stage in plan.stages for sweep in stage.sweeps}
    needs: list[tuple[Any, list[Callable[..., Any]]]] = [
        (plan.stages, [evolve_tile, apply_stage, undo_stage]),
        (any(stage.exchanges for stage in plan.stages), [exchange_wires]),
        (forms & {DENSE, VARYING_DENSE}, [apply_dense_gate, undo_dense_gate]),
        (TWINS in forms, [apply_twins, undo_twins]),
        (SERIES in forms, [apply_series, undo_series]),
        (PHASES in forms, [walsh, compute_phases, apply_phases, undo_phases]),
        (plan.start.tensors, [load_start, store_start_gradient]),
        (has_operator, [build_operator, undo_operator, apply_operator, pull_back_operator]),
        (plan.paulis, [measure_paulis, seed_paulis]),
        (plan.families.families, [walsh, measure_families, seed_families]),
        (plan.marginals, [measure_outcomes, seed_outcomes]),
    ]
    return [function for needed, functions in needs if needed for function in functions]


@inline
def perform(plan: StatePlan, call: Call, action: Action, worker: int, group: int, together: bool) -> int:
    """Do one action on one group of rows, and return the faults."""
    space, tensors, single, kind = call.spaces[worker], call.tensors, plan.single_row, action.kind
    lanes = 1 if single else lane_count(space.values[0])
    row, rows = group * lanes, min(lanes, call.rows - group * lanes)
    own, part, parts = (0, worker, len(call.spaces)) if together else (worker, 0, 1)
    state = call.states[(group if call.keeps_states else own) * (1 + plan.checkpoints) * plan.packs :]
    checkpoint = state[(1 + action.item) * plan.packs :] if plan.checkpoints else state
    adjoint = call.adjoints[own * plan.packs :]
    first, end = share(plan.packs // plan.families.block, part, parts)
    first, end = first * plan.families.block, end * plan.families.block
    whole = tensors[len(tensors) - 1]
    output = Tensor(whole.values[row * whole.stride :], whole.gradient[row * whole.stride :], whole.stride)

    # A shared operator keeps the starting amplitudes in `column`, and writes their adjoint over the state.
    initial, initial_adjoint = (space.column, state) if len(space.operator) else (state, adjoint)

    faults = 0
    if kind == LOAD_ROW:
        faults = load_feed(plan.per_row, tensors, space, row, rows)
        build_matrices(plan.per_row_gates, space)
        if call.backward:
            load_feed(plan.output, tensors, space, row, rows)
        else:
            clear(space.slopes, plan.output.first, plan.output.end)
    elif kind == CLEAR:
        clear(state, first, end)
    elif kind == START and part == 0 and not len(plan.start.tensors):
        start_at_zero(space, state, single)
    elif kind == START and part == 0:
        clear(space.column, 0, len(space.column) if len(space.operator) else 0)
        faults = load_start(plan.start, tensors, space, initial, row, rows, single)
    elif kind == SAVE_CHECKPOINT:
        copy(state, checkpoint, first, end)
    elif kind == APPLY:
        apply_stage(plan.stages[action.item], space, state, part, parts)
    elif kind == MEASURE_PAULIS:
        if len(plan.paulis):
            measure_paulis(plan.paulis, space, state, first, end)
        if len(plan.families.families):
            measure_families(plan.families, space, state, first, end)
    elif kind == MEASURE_OUTCOMES:
        measure_outcomes(plan.marginals[action.item], space, output, state, single, part, parts)
    elif kind == STORE_OUTPUTS:
        store_slopes(plan.output, tensors, space, row, rows)
    elif kind == SEED_PAULIS:
        if len(plan.paulis):
            seed_paulis(plan.paulis, space, state, adjoint, first, end)
        else:
            clear(adjoint, first, end)
        if len(plan.families.families):
            seed_families(plan.families, space, state, adjoint, first, end)
    elif kind == SEED_OUTCOMES:
        seed_outcomes(plan.marginals[action.item], space, output, state, adjoint, single, part, parts)
    elif kind == UNDO:
        undo_stage(plan.stages[action.item], space, checkpoint, adjoint, part, parts)
    elif kind == APPLY_OPERATOR:
        apply_operator(space, state, plan.packs)
    elif kind == PULL_BACK_OPERATOR:
        pull_back_operator(
            space, adjoint, plan.packs, state, plan.start.length * wants_gradient(plan.start, tensors)
        )
    elif kind == START_GRADIENT and part == 0 and wants_gradient(plan.start, tensors):
        store_start_gradient(plan.start, tensors, space, initial, initial_adjoint, row, rows, single)
    elif kind == STORE_GRADIENTS:
        distribute_torques(plan.per_row_gates, space)
        store_slopes(plan.per_row, tensors, space, row, rows)
    return faults


def run_state_vector(
    plans: Sequence[StatePlan], calls: Sequence[Call], worker: int, task: int, group: int
) -> int:
    """Do a task for one worker, and return the faults."""
    plan, call = plans[0], calls[0]
    space, faults = call.spaces[worker], 0
    if task & OPEN:
        faults = load_feed(plan.shared, call.tensors, space, 0, 1)
        build_matrices(plan.shared_gates, space)
        for stage in plan.stages:
            for run in stage.runs:
                forget_phases(run, space, stage.tiles)
        if len(space.operator):
            build_operator(plan.stages, space, plan.packs, plan.start.length)

    together, end_action = task >= FIRST_ACTION, task // FIRST_ACTION
    first, end, first_action = group, group + together, end_action - 1
    if task & RUN:
        groups = call.rows if plan.single_row else -(-call.rows // lane_count(space.values[0]))
        first, end = share(groups, worker, len(call.spaces))
        first_action, end_action = 0, len(plan.actions)
    for index in range(first, end):
        for step in range(first_action, end_action):
            faults |= perform(plan, call, plan.actions[step], worker, index, together)

    if task & CLOSE:
        if len(space.operator):
            undo_operator(plan.stages, space, plan.packs)
        distribute_torques(plan.shared_gates, space)
        store_slopes(plan.shared, call.tensors, space, 0, 1)
    return faults
