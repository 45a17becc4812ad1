"""Cutting a circuit into passes over the state."""

from qtorch.circuit.fusion import Factor, Fused, Relabel, Y, wires_of
from qtorch.engine.schedule import passes


def test_a_tile_follows_linked_wires_however_they_are_numbered():
    groups = [range(first, 12, 3) for first in range(3)]
    layer = [Fused(wire, (), (Factor(Y),)) for wire in range(12)]
    layer += [Relabel("X", (wire + 3) % 12, wire) for wire in range(12)]
    found = list(passes(3 * layer, wires=12, tile_wires=4))
    assert [each.wires for each in found] == [sum(1 << wire for wire in group) for group in groups]
    for each, group in zip(found, groups, strict=True):
        assert each.operations == [step for step in 3 * layer if wires_of(step)[0] in group]
