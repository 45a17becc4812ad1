import pennylane as qml
import pytest
import torch

from qtorch.nn import MPS, TTN, AngleEmbedding


def test_ttn_merges_level_by_level():
    assert TTN().pairs(range(4, 8)) == [(4, 5), (6, 7), (5, 7)]
    assert TTN().pairs(range(5)) == [(0, 1), (2, 3), (1, 3), (3, 4)]


@pytest.mark.parametrize("ansatz", [TTN(), MPS()])
@pytest.mark.parametrize("width", range(1, 9))
def test_every_wire_is_dropped_once_and_reaches_the_readout(ansatz, width):
    sources = {wire: {wire} for wire in range(width)}
    for dropped, kept in ansatz.pairs(range(width)):
        sources[kept] |= sources.pop(dropped)
    assert sources == {wire: set(range(width)) for wire in ansatz.readout(range(width))}
    assert ansatz.weight_count(range(width)) == 2 * width - 1


def test_each_weight_turns_one_gate():
    tape = qml.tape.make_qscript(MPS())(torch.arange(5.0), range(3))
    assert [float(angle) for angle in tape.get_parameters()] == [0, 1, 2, 3, 4]


def test_an_embedding_that_would_ignore_its_inputs_is_refused():
    with pytest.raises(ValueError, match="one of X, Y"):
        AngleEmbedding("Z")
