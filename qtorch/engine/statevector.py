"""Plan a state-vector simulation."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from qtorch.circuit.fusion import FLIP, Factor, Fused, Phases, Step
from qtorch.circuit.program import CONSTANT, Program, Unitary
from qtorch.engine import costs
from qtorch.engine.arrangement import CACHED_WIRES, Arrangement
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.diagonal import is_shared
from qtorch.engine.job import SHARED_STATE_BYTES
from qtorch.engine.kernels import prepare
from qtorch.engine.kernels import statevector as kernel
from qtorch.engine.kernels.feed import ZERO
from qtorch.engine.kernels.gates import DENSE, VARYING_DENSE, Sweep
from qtorch.engine.kernels.matrices import Matrix, MatrixFactor
from qtorch.engine.kernels.measure import Families
from qtorch.engine.kernels.simd import PACK_BYTES
from qtorch.engine.kernels.statevector import Action, StatePlan
from qtorch.engine.measuring import MIN_FAMILY, into_families, outcome_table, pauli_table
from qtorch.engine.propagation import absorb_relabels, masks
from qtorch.engine.schedule import passes
from qtorch.engine.slots import Slots
from qtorch.engine.staging import Stager

Layout = Literal["rows_in_lanes", "amplitudes_in_lanes", "shared_operator"]
"""What the SIMD lanes hold: a row each, one row's amplitudes, or an operator's basis states."""

MAX_WIRES_IN_GROUPS = 14
"""Beyond this many wires, a state for every lane would only waste cache and memory."""
MAX_OPERATOR_WIRES = 8
SMALL_TILE_BYTES = 32 * 1024
"""A tile and its adjoint of this size fit in the first-level cache."""
TILE_BYTES = SMALL_TILE_BYTES if PACK_BYTES == 64 else 256 * 1024
"""The second-level cache keeps up with packs that are narrower than AVX-512's, and saves passes."""
LARGE_TILE_BYTES, LARGE_STATE_BYTES = 512 * 1024, 4 << 20
"""For a large state, fewer passes over memory matter more than the speed of the cache."""
GPU_TILE_BYTES = 32 * 1024
"""A tile and its adjoint take this much shared memory, which every card has for several blocks at once."""
GPU_RUN_BYTES = 64
"""A tile of a larger state takes in its lowest wires too, so that it is read in runs of this length."""
CACHED_STATE_BYTES = 512 * 1024
"""A state and its adjoint of up to this size fit in the second-level cache."""


def _widest(operations: Sequence[Step]) -> int:
    return max([2, *(len(each.wires) for each in operations if isinstance(each, Unitary))])


def layouts(program: Program, operations: Sequence[Step], precision: Precision) -> list[Layout]:
    """The layouts that can run a program."""
    if precision.on_gpu:
        return ["amplitudes_in_lanes"]  # With one lane, that is the plain order of amplitudes.
    possible: list[Layout] = []
    if program.wires - precision.lane_bits >= _widest(operations):
        possible.append("amplitudes_in_lanes")
    if program.wires <= MAX_WIRES_IN_GROUPS or not possible:
        possible.append("rows_in_lanes")
    read = [factor.angle.operand for each in operations if isinstance(each, Fused) for factor in each.factors]
    read += [angle.operand for each in operations if isinstance(each, Phases) for _, angle in each.terms]
    read += [
        part for each in operations if isinstance(each, Unitary) for part in each.matrix if part is not None
    ]
    shared = not any(operand != CONSTANT and program.operands[operand].per_row for operand in read)
    start = program.preparation
    lossless = not any(isinstance(each, Unitary) and each.lossy for each in operations)
    if (
        shared
        and lossless
        and start
        and start.amplitudes.imaginary is None
        and program.wires <= MAX_OPERATOR_WIRES
    ):
        possible.append("shared_operator")
    return possible


def _operator_blocks(program: Program, precision: Precision) -> int:
    assert program.preparation
    return -(-program.operands[program.preparation.amplitudes.real].size // precision.lanes)


def estimate(
    program: Program, arrangement: Arrangement, precision: Precision, layout: Layout
) -> tuple[float, float]:
    """The cycles that a forward and a backward pass take once in each call, and for each group of rows."""
    real, single_row = arrangement.is_real, layout == "amplitudes_in_lanes"
    packs = 2.0 ** min(program.wires - precision.lane_bits * single_row, 200)
    spills = 2 * packs * PACK_BYTES * (1 if real else 2) > CACHED_STATE_BYTES
    weight = packs * (1.3 if single_row else 1) * (1.5 if spills else 1)
    one_gate = costs.REAL_SWEEP if real else costs.GENERAL_SWEEP

    def cycles(step: Step, weight: float) -> float:
        if isinstance(step, Phases):
            kept = program.wires <= CACHED_WIRES and is_shared(step.terms, program.operands)
            return weight * costs.phases(kept) + costs.PHASE_TERM * len(step.terms)
        if isinstance(step, Fused):
            return weight * (one_gate / 2 ** len(step.controls) if real else costs.sweep(step)) + costs.GATE
        return weight * one_gate * 2 ** len(step.wires) + costs.GATE if isinstance(step, Unitary) else 0

    evolving = sum(
        cycles(step, weight / 2**waiting)
        for waiting, stretch in enumerate(reversed(arrangement.stretches))
        for step in stretch
    )
    alike = Counter(masks(term.word)[0] for term in program.terms).values()
    sweeps = len(program.terms) if precision.on_gpu else sum(min(count, MIN_FAMILY) for count in alike)
    measuring = weight * (one_gate + 4 * sweeps + 8 * len(program.marginals)) + 2 * costs.GATE
    measuring += costs.PHASE_TERM * (len(program.terms) - sweeps)
    if layout != "shared_operator":
        return 0.0, evolving + measuring
    blocks = _operator_blocks(program, precision)
    return 1.3 * blocks * evolving, packs * blocks * precision.lanes * (2 if real else 4) + measuring


def plan_state_vector(
    program: Program, arrangement: Arrangement, precision: Precision, layout: Layout
) -> Blueprint:
    """Plan a program's arranged steps."""
    operations = arrangement.steps
    single_row = layout == "amplitudes_in_lanes"
    blocks = _operator_blocks(program, precision) if layout == "shared_operator" else 0
    is_complex, lane_wires = not arrangement.is_real, precision.lane_bits * single_row
    fused = list(dict.fromkeys(each.factors for each in operations if isinstance(each, Fused)))
    columns = [term.column for term in program.terms]
    for marginal in () if single_row else program.marginals:
        columns += range(marginal.column, marginal.column + marginal.width)
    slots = Slots(
        program.operands,
        (factor.angle.times(0.5) for factors in fused for factor in factors if factor.kind != FLIP),
        columns,
        rows_in_lanes=not single_row,
        whole=[
            part
            for each in operations
            if isinstance(each, Unitary)
            for part in each.matrix
            if part is not None
        ],
        plain=[angle for each in operations if isinstance(each, Phases) for _, angle in each.terms],
    )

    # Gates with the same factors share one matrix, and their torques add up.
    def is_per_row(factors: tuple[Factor, ...]) -> bool:
        return any(slots.is_per_row(angle.operand) for _, angle in factors)

    places = {factors: 4 * index for index, factors in enumerate(sorted(fused, key=is_per_row))}
    matrices: dict[bool, list[Matrix]] = {False: [], True: []}
    for factors, place in places.items():
        table = [
            MatrixFactor(kind, ZERO if kind == FLIP else slots.of_angle(angle.times(0.5)))
            for kind, angle in factors
        ]
        matrices[is_per_row(factors)].append(Matrix(place, table))

    def describe(gate: Fused | Unitary) -> Sweep:
        if isinstance(gate, Fused):
            return Sweep(costs.form(gate), places[gate.factors])
        real_slot, imaginary_slot = map(slots.of_operand, gate.matrix)
        form = VARYING_DENSE if gate.varies else DENSE
        return Sweep(form, real_slot, imaginary=imaginary_slot, lossy=gate.lossy)

    tile_wires, gate_wires = _tile_wires(
        program.wires - lane_wires, operations, precision, is_complex, single_row
    )
    terms, (*stretches, last) = list(program.terms), arrangement.stretches
    if tile_wires < program.wires - lane_wires and not program.marginals:
        last, terms = absorb_relabels(last, terms)
    stager = Stager(program, arrangement, lane_wires, tile_wires, precision, slots)
    stages = [
        stager.stage(todo, describe)
        for stretch in (*stretches, last)
        for todo in passes(stretch, program.wires, gate_wires)
    ]
    packs = 1 << program.wires - lane_wires
    paulis = [pauli_table(term, stager.position, lane_wires, slots) for term in terms]
    paulis, families = (paulis, Families()) if precision.on_gpu else into_families(paulis, packs, slots)

    history = max((sum(sweep.lossy for sweep in stage.sweeps) for stage in stages), default=0) << tile_wires
    plan = StatePlan(
        actions=(),
        shared=slots.shared,
        per_row=slots.per_row,
        output=slots.output,
        shared_gates=matrices[False],
        per_row_gates=matrices[True],
        start=_start(program, lane_wires, slots.reserve(1)),
        stages=stages,
        paulis=paulis,
        families=families,
        marginals=[
            outcome_table(
                each, stager.position, lane_wires, each.column if single_row else slots.of_column(each.column)
            )
            for each in program.marginals
        ],
        packs=packs,
        single_row=int(single_row),
        checkpoints=len(stages) * (history > 0),
    )
    forward, backward, resume = (plan._replace(actions=actions) for actions in _routes(plan, blocks > 0))
    gates = sum(isinstance(each, Fused | Unitary | Phases) for each in operations)
    where = (
        "on the GPU" if precision.on_gpu else f"{'amplitudes' if single_row else 'rows'} in the SIMD lanes"
    )
    summary = (
        f"{'complex' if is_complex else 'real'} state vector on {program.wires} wires, {where}: "
        f"{len(program.gates)} gates fused into {gates}, in {len(stages)} pass(es) over the state"
    )
    if runs := sum(len(stage.runs) for stage in stages):
        summary += f", with diagonal gates merged into {runs} run(s)"
    if any(stage.twins for stage in stages):
        summary += ", rotations in pairs"
    if any(stage.series for stage in stages):
        summary += ", general gates in series"
    if blocks:
        summary += ", run once for the batch as a shared operator"
    return Blueprint(
        summary,
        forward,
        backward,
        resume,
        group_rows=1 if single_row else precision.lanes,
        cycles=estimate(program, arrangement, precision, layout)[1],
        slots=slots.count,
        is_complex=is_complex,
        entries=4 * len(fused),
        tile=1 << tile_wires,
        column=max(1 << _widest(operations), blocks * precision.lanes),
        operator=blocks * plan.packs,
        history=history,
        packs=plan.packs,
        checkpoints=plan.checkpoints,
    )


def _cpu_tile_bytes(state_bytes: int, single_row: bool, operations: Sequence[Step]) -> int:
    """The room for a tile and its adjoint."""
    if 2 * state_bytes > LARGE_STATE_BYTES:
        return LARGE_TILE_BYTES
    if any(isinstance(each, Unitary) and each.lossy for each in operations):
        return min(TILE_BYTES, SMALL_TILE_BYTES)  # The backward pass keeps a copy of it for each channel.
    # Cores that work on one state together need a tile each.
    sharers = (os.cpu_count() or 1) if single_row and state_bytes >= SHARED_STATE_BYTES else 1
    return min(TILE_BYTES, max(SMALL_TILE_BYTES, 2 * state_bytes // sharers))


def _tile_wires(
    wires: int, operations: Sequence[Step], precision: Precision, is_complex: bool, single_row: bool
) -> tuple[int, int]:
    """How many of the ``wires`` outside the lanes a tile spans, and how many of those gates may choose."""
    pack_bytes, widest = precision.lanes * precision.bits // 8 << is_complex, _widest(operations)
    room = (
        GPU_TILE_BYTES if precision.on_gpu else _cpu_tile_bytes(pack_bytes << wires, single_row, operations)
    )
    fitting = (room // (2 * pack_bytes)).bit_length() - 1
    if precision.on_gpu and widest > fitting:
        raise ValueError(f"On a GPU, a dense matrix may act on {fitting} wires at most, not {widest}.")
    tile = min(wires, max(fitting, widest))
    kept_low = (GPU_RUN_BYTES // pack_bytes).bit_length() - 1 if precision.on_gpu and tile < wires else 0
    return tile, min(tile, max(tile - kept_low, widest))


def _routes(plan: StatePlan, operator: bool) -> tuple[list[Action], list[Action], list[Action]]:
    """The actions of `Blueprint.forward`, ``backward`` and ``resume``."""

    def actions(kind: int, items: range) -> list[Action]:
        return [Action(kind, item) for item in items]

    stages, marginals, load = range(len(plan.stages)), range(len(plan.marginals)), [Action(kernel.LOAD_ROW)]
    start = [Action(kernel.START)]
    evolve = [Action(kernel.APPLY_OPERATOR)] if operator else actions(kernel.APPLY, stages)
    undo = [Action(kernel.PULL_BACK_OPERATOR)] if operator else actions(kernel.UNDO, stages[::-1])
    forward = [*load, Action(kernel.CLEAR), *start, *evolve]
    measure = [
        Action(kernel.MEASURE_PAULIS),
        *actions(kernel.MEASURE_OUTCOMES, marginals),
        Action(kernel.STORE_OUTPUTS),
    ]
    reverse = [Action(kernel.SEED_PAULIS), *actions(kernel.SEED_OUTCOMES, marginals), *undo]
    reverse += [Action(kernel.START_GRADIENT), Action(kernel.STORE_GRADIENTS)]
    saving = [*load, Action(kernel.CLEAR), *start]
    saving += [Action(kind, item) for item in stages for kind in (kernel.SAVE_CHECKPOINT, kernel.APPLY)]
    return (
        forward + measure,
        (saving if plan.checkpoints else forward) + reverse,
        (load + start if operator else load) + reverse,
    )


def _start(program: Program, lane_wires: int, slot: int) -> prepare.Start:
    if program.preparation is None:
        return prepare.Start((), 0, 0, prepare.KEEP, slot)
    tensors = [part for part in program.preparation.amplitudes if part is not None]
    length = program.operands[tensors[0]].size
    norm = {"keep": prepare.KEEP, "check": prepare.CHECK, "divide": prepare.DIVIDE}[program.preparation.norm]
    return prepare.Start(tensors, length, -(-length >> lane_wires), norm, slot)
