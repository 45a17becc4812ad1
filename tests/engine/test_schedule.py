"""The order of a circuit's operations, and the passes over the state."""

from qtorch.circuit.fusion import Factor, Fused, Relabel, Y, wires_of
from qtorch.circuit.program import Program
from qtorch.engine.arrangement import arrange
from qtorch.engine.blueprint import Precision
from qtorch.engine.schedule import passes


def test_a_tile_follows_linked_wires_however_they_are_numbered():
    groups = [range(first, 12, 3) for first in range(3)]
    layer = [Fused(wire, (), (Factor(Y),)) for wire in range(12)]
    layer += [Relabel("X", (wire + 3) % 12, wire) for wire in range(12)]
    found = list(passes(3 * layer, wires=12, tile_wires=4))
    assert [each.wires for each in found] == [sum(1 << wire for wire in group) for group in groups]
    for each, group in zip(found, groups, strict=True):
        assert each.operations == [step for step in 3 * layer if wires_of(step)[0] in group]


def test_gates_run_before_the_wires_that_they_do_not_need_are_touched():
    turn = [Fused(wire, (), (Factor(Y),)) for wire in range(3)]
    near, far = Relabel("X", 1, 0), Relabel("X", 2, 1)
    program = Program(wires=3, operands=(), gates=(), columns=1, terms=())
    steps = arrange(program, [*turn, near, far, *turn], Precision(32)).steps
    assert steps == [turn[1], turn[0], near, turn[0], turn[2], far, turn[1], turn[2]]
