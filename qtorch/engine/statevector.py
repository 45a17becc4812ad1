"""Plan a state-vector simulation."""

from typing import Literal

from qtorch.circuit.fusion import FLIP, PHASE, Factor, Fused, Operation, X, Y, Z, is_real
from qtorch.circuit.program import CONSTANT, Marginal, Program, Term, Unitary
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.frame import counting_steps
from qtorch.engine.kernels import prepare
from qtorch.engine.kernels import statevector as kernel
from qtorch.engine.kernels.feed import ZERO
from qtorch.engine.kernels.gates import ABOUT_X, ABOUT_Y, DENSE, DIAGONAL, GENERAL, VARYING_DENSE, Sweep
from qtorch.engine.kernels.matrices import Matrix, MatrixFactor
from qtorch.engine.kernels.measure import Outcomes, Pauli
from qtorch.engine.kernels.simd import PACK_BYTES
from qtorch.engine.kernels.statevector import Action, StatePlan
from qtorch.engine.propagation import absorb_relabels
from qtorch.engine.schedule import passes
from qtorch.engine.slots import Slots
from qtorch.engine.staging import Stager

Layout = Literal["rows_in_lanes", "amplitudes_in_lanes", "shared_operator"]
"""What the SIMD lanes hold: a row each, one row's amplitudes, or an operator's basis states."""

MAX_WIRES_IN_GROUPS = 14
"""Beyond this many wires, a state for every lane would only waste cache and memory."""
MAX_OPERATOR_WIRES = 8
TILE_BYTES = 32 * 1024
"""A tile and its adjoint take this much, which is about the size of the first-level cache."""
LARGE_TILE_BYTES, LARGE_STATE_BYTES = 512 * 1024, 4 << 20
"""For a large state, fewer passes over memory matter more than staying in the first-level cache."""
GPU_TILE_BYTES = 32 * 1024
"""A tile and its adjoint take this much shared memory, which every card has for several blocks at once."""
GPU_RUN_BYTES = 64
"""A tile of a larger state takes in its lowest wires too, so that it is read in runs of this length."""
CACHED_STATE_BYTES = 512 * 1024
"""A state and its adjoint of up to this size fit in the second-level cache."""
GATE_CYCLES = 150
"""The cost of a gate, forward and backward, apart from its amplitudes."""


def _form(gate: Fused) -> int:
    kinds = {factor.kind for factor in gate.factors}
    forms = {ABOUT_Y: {Y, FLIP}, ABOUT_X: {X, FLIP}, DIAGONAL: {PHASE, Z, FLIP}}
    return next((form for form, allowed in forms.items() if kinds <= allowed), GENERAL)


def _widest(operations: list[Operation]) -> int:
    return max([2, *(len(each.wires) for each in operations if isinstance(each, Unitary))])


def layouts(program: Program, operations: list[Operation], precision: Precision) -> list[Layout]:
    """The layouts that can run a program."""
    if precision.on_gpu:
        return ["amplitudes_in_lanes"]  # With one lane, that is the plain order of amplitudes.
    possible: list[Layout] = []
    if program.wires - precision.lane_bits >= _widest(operations):
        possible.append("amplitudes_in_lanes")
    if program.wires <= MAX_WIRES_IN_GROUPS or not possible:
        possible.append("rows_in_lanes")
    read = [factor.angle.operand for each in operations if isinstance(each, Fused) for factor in each.factors]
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
    program: Program, operations: list[Operation], precision: Precision, layout: Layout
) -> tuple[float, float]:
    """The cycles that a forward and a backward pass take once in each call, and for each group of rows."""
    real, single_row = is_real(program, operations), layout == "amplitudes_in_lanes"
    packs = 2.0 ** min(program.wires - precision.lane_bits * single_row, 200)
    fused = [each for each in operations if isinstance(each, Fused)]
    gates = [2.0 ** -len(each.controls) * (1 if real or _form(each) == GENERAL else 0.6) for each in fused]
    gates += [2.0 ** len(each.wires) for each in operations if isinstance(each, Unitary)]
    spills = 2 * packs * PACK_BYTES * (1 if real else 2) > CACHED_STATE_BYTES
    weight = packs * (1.3 if single_row else 1) * (1.5 if spills else 1)
    evolving = weight * (4 if real else 15) * sum(gates) + GATE_CYCLES * len(gates)
    measuring = (
        weight * ((4 if real else 15) + 4 * len(program.terms) + 8 * len(program.marginals)) + 2 * GATE_CYCLES
    )
    if layout != "shared_operator":
        return 0.0, evolving + measuring
    blocks = _operator_blocks(program, precision)
    return 1.3 * blocks * evolving, packs * blocks * precision.lanes * (2 if real else 4) + measuring


def plan_state_vector(
    program: Program, operations: list[Operation], precision: Precision, layout: Layout
) -> Blueprint:
    """Plan a program's fused operations."""
    single_row = layout == "amplitudes_in_lanes"
    blocks = _operator_blocks(program, precision) if layout == "shared_operator" else 0
    is_complex, lane_wires = not is_real(program, operations), precision.lane_bits * single_row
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
            return Sweep(_form(gate), places[gate.factors])
        real_slot, imaginary_slot = map(slots.of_operand, gate.matrix)
        form = VARYING_DENSE if gate.varies else DENSE
        return Sweep(form, real_slot, imaginary=imaginary_slot, lossy=gate.lossy)

    tile_wires, gate_wires = _tile_wires(
        program.wires - lane_wires, _widest(operations), precision, is_complex
    )
    terms = list(program.terms)
    if tile_wires < program.wires - lane_wires and not program.marginals:
        operations, terms = absorb_relabels(operations, terms)
    prepared = program.preparation.wires if program.preparation else ()
    stager = Stager(program.wires, prepared, lane_wires, tile_wires, precision)
    stages = [stager.stage(todo, describe) for todo in passes(operations, program.wires, gate_wires)]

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
        paulis=[_pauli(term, stager.position, lane_wires, slots) for term in terms],
        marginals=[_outcomes(marginal, stager.position, single_row, slots) for marginal in program.marginals],
        packs=1 << program.wires - lane_wires,
        single_row=int(single_row),
        checkpoints=len(stages) * (history > 0),
    )
    forward, backward, resume = (plan._replace(actions=actions) for actions in _routes(plan, blocks > 0))
    gates = sum(isinstance(each, Fused | Unitary) for each in operations)
    where = (
        "on the GPU" if precision.on_gpu else f"{'amplitudes' if single_row else 'rows'} in the SIMD lanes"
    )
    summary = (
        f"{'complex' if is_complex else 'real'} state vector on {program.wires} wires, {where}: "
        f"{len(program.gates)} gates fused into {gates}, in {len(stages)} pass(es) over the state"
    )
    if blocks:
        summary += ", run once for the batch as a shared operator"
    return Blueprint(
        summary,
        forward,
        backward,
        resume,
        group_rows=1 if single_row else precision.lanes,
        cycles=estimate(program, operations, precision, layout)[1],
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


def _tile_wires(wires: int, widest: int, precision: Precision, is_complex: bool) -> tuple[int, int]:
    """How many of the ``wires`` outside the lanes a tile spans, and how many of those gates may choose."""
    pack_bytes = precision.lanes * precision.bits // 8 << is_complex
    large = 2 * pack_bytes << wires > LARGE_STATE_BYTES
    room = GPU_TILE_BYTES if precision.on_gpu else LARGE_TILE_BYTES if large else TILE_BYTES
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


def _pauli(term: Term, position: dict[int, int], lane_wires: int, slots: Slots) -> Pauli:
    flip = sum(1 << position[wire] for wire, letter in term.word if letter != "Z")
    signs = sum(1 << position[wire] for wire, letter in term.word if letter != "X")
    ys, lanes = (flip & signs).bit_count(), (1 << lane_wires) - 1
    coefficient = -term.coefficient if ys % 4 in (1, 2) else term.coefficient  # The sign of (-i) ** ys.
    slot = slots.of_column(term.column)
    return Pauli(
        slot, coefficient, ys % 2, flip >> lane_wires, signs >> lane_wires, flip & lanes, signs & lanes
    )


def _outcomes(marginal: Marginal, position: dict[int, int], single_row: bool, slots: Slots) -> Outcomes:
    read = [1 << position[wire] for wire in reversed(marginal.wires)]
    rest = sorted(
        1 << position[wire] for wire in position if wire not in marginal.wires and not marginal.amplitudes
    )
    place = marginal.column if single_row else slots.of_column(marginal.column)
    return Outcomes(
        place,
        int(marginal.amplitudes),
        1 << len(read),
        counting_steps(read),
        1 << len(rest),
        counting_steps(rest),
        sum(1 << position[wire] for wire in marginal.ones),
    )
