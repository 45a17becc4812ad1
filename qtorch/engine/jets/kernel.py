"""Evolve a jet of states, and read the outputs' highest derivative or, going back, its gradient.

A pack's lanes hold ``2 ** lane_wires`` amplitudes of each of a few rows. Going back, the components of the
adjoint follow those of the state, so one sweep undoes a gate for both.
"""

from typing import Any, NamedTuple

from qtorch.engine.jets.quaternions import (
    Quaternion,
    inverse,
    product,
    tilt_wire,
    torque,
    turn_wire,
    turned_back,
)
from qtorch.engine.jets.sweeps import State, add, combine, following, overlap
from qtorch.engine.jets.tables import (
    MATRIX,
    REFLECTION,
    SPARE_PACKS,
    TURN,
    Call,
    Doubles,
    Gate,
    Matrix,
    Plan,
    Reading,
    Run,
)
from qtorch.engine.kernels.primitive import inline, kernel
from qtorch.engine.kernels.simd import cos_sin, filled, lane_count, lane_sum
from qtorch.engine.kernels.spans import Real, Reals, Scalars


class Group(NamedTuple):
    """The rows from ``row`` on that share the lanes, and the memory of the worker that has them."""

    row: int
    rows: int
    lane_wires: int
    pack: Reals
    lanes: Scalars


@kernel
def _load(group: Group, numbers: Scalars, stride: int, element: int) -> Real:
    """One element of each lane's row. Lanes beyond the batch repeat its last row."""
    like = group.pack[0]
    if not stride:
        return filled(like, numbers[element])
    for lane in range(lane_count(like)):
        row = min(group.row + (lane >> group.lane_wires), group.rows - 1)
        group.lanes[lane] = numbers[row * stride + element]
    return group.pack[0]


@inline
def _live_lanes(group: Group) -> int:
    return min(lane_count(group.pack[0]), group.rows - group.row << group.lane_wires)


@inline
def _is_zero(group: Group, pack: Real) -> bool:
    group.pack[0], is_zero = pack, True
    for lane in range(lane_count(pack)):
        is_zero &= group.lanes[lane] == 0
    return is_zero


@kernel
def _accumulate(group: Group, pack: Real, numbers: Doubles, stride: int, element: int) -> None:
    """Add each lane to one element of its row."""
    if not stride and _live_lanes(group) == lane_count(pack):
        numbers[element] += lane_sum(pack)
        return
    group.pack[0] = pack
    for lane in range(_live_lanes(group)):
        numbers[(group.row + (lane >> group.lane_wires)) * stride + element] += group.lanes[lane]


@kernel
def _multiply(
    call: Call, group: Group, state: State, matrix: Matrix, spare: Reals, is_complex: int, components: int
) -> None:
    """Apply a dense gate, or its inverse if the adjoint is among the ``components``."""
    places, side, undoes = matrix.places, len(matrix.places), components > 1 << call.directions
    real, imaginary = call.sources[matrix.real], call.sources[max(matrix.imaginary, 0)]
    zero, column, part = filled(spare[0], 0.0), spare[2 * side * side :], is_complex << state.shift
    for entry in range(side * side):
        element = entry % side * side + entry // side if undoes else entry
        spare[2 * entry], spare[2 * entry + 1] = _load(group, real.numbers, real.stride, element), zero
        if matrix.imaginary >= 0:
            loaded = _load(group, imaginary.numbers, imaginary.stride, element)
            spare[2 * entry + 1] = -loaded if undoes else loaded
    free = (state.size - (1 << state.shift)) & ~(places[side - 1] << state.shift | part)
    index = 0
    while True:
        for inner in range(side):
            place = index | places[inner] << state.shift
            column[2 * inner], column[2 * inner + 1] = state.packs[place], state.packs[place + part]
        for outer in range(side):
            re = im = zero
            for inner in range(side):
                entry = spare[2 * (outer * side + inner) :]
                re += entry[0] * column[2 * inner] - entry[1] * column[2 * inner + 1]
                im += entry[0] * column[2 * inner + 1] + entry[1] * column[2 * inner]
            place = index | places[outer] << state.shift
            state.packs[place + part] = im  # In a real circuit the next line overwrites it.
            state.packs[place] = re
        index = following(index, free | components - 1)
        if not index:
            return


@kernel
def _add_tangents(call: Call, group: Group, state: State, gate: Gate, run: Run, back: int) -> None:
    """``exp(A (angle + e₁ v₁ + ...)) = exp(A angle) (1 + e₁ v₁ A) ...``, since each ``eᵢ² = 0``."""
    components, scale = 1 << call.directions + back, gate.scale * (1 - 2 * back)
    for direction in range(call.directions if gate.operand >= 0 else 0):
        source = call.sources[(direction + 1) * len(call.targets) + gate.operand]
        if len(source.numbers):
            tangent = _load(group, source.numbers, source.stride, gate.element)
            if _is_zero(group, tangent):
                continue
            if run.length > 1:
                tilt_wire(state, run.wire, gate.axis, tangent * scale, components, 1 << direction)
            else:
                add(state, gate.by, tangent * scale, components, 1 << direction)


@inline
def _wants_slope(call: Call, gate: Gate) -> bool:
    return gate.operand >= 0 and len(call.targets[gate.operand].numbers) > 0


@inline
def _add_slope(call: Call, group: Group, gate: Gate, slope: Real, worker: int) -> None:
    target = call.targets[gate.operand]
    _accumulate(group, slope, target.numbers, target.stride, worker * target.worker_stride + gate.element)


@inline
def _quaternion(gate: Gate, turn: Reals) -> Quaternion:
    sine, zero = turn[1], filled(turn[1], 0.0)
    return (
        turn[0],
        sine if gate.axis == 1 else zero,
        sine if gate.axis == 2 else zero,
        sine if gate.axis == 3 else zero,
    )


@kernel
def _turn_run(
    plan: Plan, call: Call, group: Group, state: State, run: Run, turns: Reals, worker: int, back: int
) -> None:
    """Going ``back``, one torque gives every slope, since each turn only rotates it."""
    components, first = 1 << call.directions, plan.gates[run.first]
    whole = _quaternion(first, turns[2 * run.first :])
    for place in range(run.first + 1, run.first + run.length):
        whole = product(_quaternion(plan.gates[place], turns[2 * place :]), whole)
    if not back:
        _add_tangents(call, group, state, first, run, back)
        turn_wire(state, run.wire, whole, components)
        return
    slopes = torque(state, run.wire, components)
    for place in range(run.first + run.length - 1, run.first - 1, -1):
        gate = plan.gates[place]
        if _wants_slope(call, gate):
            slope = slopes[1] if gate.axis == 1 else slopes[2] if gate.axis == 2 else slopes[3]
            _add_slope(call, group, gate, slope * gate.scale, worker)
        slopes = turned_back(slopes, gate.axis, turns[2 * place], turns[2 * place + 1])
    turn_wire(state, run.wire, inverse(whole), 2 * components)
    _add_tangents(call, group, state, first, run, back)


@kernel
def _evolve(plan: Plan, call: Call, group: Group, state: State, turns: Reals, worker: int, back: int) -> None:
    """Apply the gates. Going ``back``, undo them for the state and its adjoint, and add the gradients."""
    components, like = 1 << call.directions, group.pack[0]
    for step in range(len(plan.runs)):
        run = plan.runs[len(plan.runs) - 1 - step if back else step]
        gate, turn = plan.gates[run.first], turns[2 * run.first :]
        if run.length > 1:
            _turn_run(plan, call, group, state, run, turns, worker, back)
        elif gate.kind == REFLECTION:
            combine(state, gate.by, filled(like, 0.0), filled(like, 1.0), components << back)
        elif gate.kind == MATRIX:
            matrix, spare = plan.matrices[gate.element], turns[2 * len(plan.gates) :]
            _multiply(call, group, state, matrix, spare, plan.is_complex, components << back)
        else:
            if back and _wants_slope(call, gate):
                slope = overlap(state, gate.by, filled(like, gate.scale), components, 2 * components - 1)
                _add_slope(call, group, gate, slope, worker)
            combine(state, gate.by, turn[0], turn[1] * (1.0 - 2.0 * back), components << back)
            _add_tangents(call, group, state, gate, run, back)


@kernel
def _load_turns(plan: Plan, call: Call, group: Group, turns: Reals, is_first: bool) -> None:
    """The cosine and sine of each turn. Those that all rows share stay from a worker's first group."""
    for place in range(len(plan.gates)):
        gate = plan.gates[place]
        if gate.kind == TURN and (is_first or (gate.operand >= 0 and call.sources[gate.operand].stride)):
            angle = filled(group.pack[0], gate.offset)
            if gate.operand >= 0:
                source = call.sources[gate.operand]
                angle += _load(group, source.numbers, source.stride, gate.element) * gate.scale
            turns[2 * place], turns[2 * place + 1] = cos_sin(angle)


@kernel
def _exchange_start(plan: Plan, call: Call, group: Group, numbers: Scalars, shift: int, back: int) -> None:
    """Write the starting amplitudes into the state's ``numbers`` or, going ``back``, read their gradient."""
    lanes, wires, components = lane_count(group.pack[0]), group.lane_wires, 1 << call.directions
    for member in range(_live_lanes(group) >> wires):
        if not len(plan.prepared):
            numbers[member << wires] = 1
        for component in range(components):
            given = (component * call.rows + group.row + member) * len(plan.prepared)
            for index in plan.prepared:
                pack = (index >> wires << shift) + back * components + component
                place = pack * lanes + (member << wires) + (index & (1 << wires) - 1)
                if back:
                    call.pulled[given] += numbers[place]
                else:
                    numbers[place] = call.start[given]
                given += 1


@inline
def _column(reading: Reading, index: int) -> int:
    column = reading.column
    for stride in reading.strides:
        column += stride * (index & 1)
        index >>= 1
    return column


@kernel
def _read(call: Call, group: Group, state: State, reading: Reading, back: int) -> None:
    """Add a reading to the output or, going ``back``, its share of the cotangent to the adjoint."""
    wires, components, zero = group.lane_wires, 1 << call.directions, filled(group.pack[0], 0.0)
    for number in range(state.size >> state.shift):
        jet, first = state.packs[number << state.shift :], _column(reading, number)
        value = zero if reading.squares or back else jet[components - 1]
        for component in range(components if reading.squares and not back else 0):
            value += jet[component] * jet[components - 1 - component]
        group.pack[0] = value
        for amplitude in range(1 << wires):
            if (number << wires | amplitude) & reading.controls == reading.required:
                column = first + reading.offsets[amplitude]
                for member in range(_live_lanes(group) >> wires):
                    lane, place = member << wires | amplitude, (group.row + member) * call.columns + column
                    if back:
                        group.lanes[lane] = call.cotangent[place]
                    else:
                        call.output[place] += group.lanes[lane]
        if back and reading.squares:
            for component in range(components):
                jet[components + component] += 2.0 * group.pack[0] * jet[component]
        elif back:
            jet[components] += group.pack[0]


@kernel
def _measure(plan: Plan, call: Call, group: Group, state: State, back: int) -> None:
    components = 1 << call.directions
    for term in plan.expectations:
        if back:
            weight = _load(group, call.cotangent, call.columns, term.column) * (2 * term.coefficient)
            add(state, term.by, weight, components, components)
        else:
            value = overlap(
                state, term.by, filled(group.pack[0], term.coefficient), components, components - 1
            )
            _accumulate(group, value, call.output, call.columns, term.column)
    for reading in plan.readings:
        _read(call, group, state, reading, back)


def run_jets(plans: Any, calls: Any, worker: int, back: int, _: int) -> int:
    """Do one worker's rows. Its memory holds the spare packs, the state, the turns and a dense gate."""
    plan, call = plans[0], calls[0]
    share, shift = len(call.packs) // call.workers, call.directions + back
    packs, lanes = call.packs[worker * share :], lane_count(call.packs[0])
    numbers, size = call.numbers[worker * share * lanes :], plan.packs << shift
    state, turns = State(packs[SPARE_PACKS:], size, shift, packs[1:]), packs[SPARE_PACKS + size :]
    together = lanes >> plan.lane_wires
    groups = (call.rows + together - 1) // together
    first = worker * groups // call.workers
    for number in range(first, (worker + 1) * groups // call.workers):
        group = Group(number * together, call.rows, plan.lane_wires, packs, numbers)
        _load_turns(plan, call, group, turns, number == first)
        for index in range(size):
            state.packs[index] = filled(packs[0], 0.0)
        _exchange_start(plan, call, group, numbers[SPARE_PACKS * lanes :], shift, 0)
        _evolve(plan, call, group, state, turns, worker, 0)
        _measure(plan, call, group, state, back)
        if back:
            _evolve(plan, call, group, state, turns, worker, 1)
        if len(plan.prepared) and len(call.pulled):
            _exchange_start(plan, call, group, numbers[SPARE_PACKS * lanes :], shift, 1)
    return 0
