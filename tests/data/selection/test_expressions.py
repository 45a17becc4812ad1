import awkward as ak
import numpy as np
import pandas as pd
import pytest

from qtorch.data.readers.table import Table
from qtorch.data.selection.evaluation import evaluate
from qtorch.data.selection.syntax import columns_for

NAN = np.nan
FLAT = {
    "MET": np.float32([10, 30, 50]),
    "nJet": np.uint32([3, 0, 1]),
    "event": np.uint64([2**63 + 1, 2**63 + 2, 7]),
    "mass": [-999, 80.0, NAN],
    "Info.run": [1, 2, 3],
    "p(T)": ["1.5", "", "2"],
    "process": ["tt", "WW", "tt"],
    "partner": [2, -1, 0],
}
JAGGED = {
    "Jet_pt": ak.Array([[50.0, 40, 20], [], [35]]),
    "Jet_id": ak.values_astype(ak.Array([[6, 2, 4], [], [0]]), np.uint8),
    "Jet_b": ak.Array([[False, True, True], [], [False]]),
    "Jet_mass": ak.Array([[-999, 5.0, 7], None, [None]]),
    "X": np.arange(12.0).reshape(3, 2, 2),
    "Jet_name": ak.Array([["a", "b", "c"], [], ["d"]]),
}


def computed(text, missing=(-999,)):
    table = Table("events.root", pd.DataFrame(FLAT), JAGGED)
    return evaluate(text, table, columns_for(text, table), missing)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jet_pt[0]", [50, NAN, 35]),
        ("Jet_pt[1] / Jet_pt[0]", [0.8, NAN, NAN]),
        ("Jet_pt[-1]", [20, NAN, 35]),
        ("Jet_pt[-2]", [40, NAN, NAN]),
        ("sum(Jet_pt)", [110, 0, 35]),
        ("sum(Jet_pt[:2])", [90, 0, 35]),
        ("sum(Jet_pt / MET)", [11, 0, 0.7]),
        ("count(Jet_pt > 30)", [2, 0, 1]),
        ("len(Jet_pt) - count(Jet_mass)", [1, 0, 1]),
        ("mean(Jet_mass)", [6, NAN, NAN]),
        ("max(Jet_pt)", [50, NAN, 35]),
        ("min(MET, 20)", [10, 20, 20]),
        ("Jet_pt[Jet_b][0]", [40, NAN, NAN]),
        ("Jet_pt[argmax(Jet_mass)]", [20, NAN, NAN]),
        ("Jet_pt[partner]", [20, NAN, 35]),
        ("count((Jet_id & 2) > 0)", [2, 0, 0]),
        ("any(Jet_b & (Jet_pt > 30))", [1, 0, 0]),
        ("Jet_b[1] & (MET > 0)", [1, 0, 0]),
        ("X[1, 0] + X[0][1]", [3, 11, 19]),
        ("sum(X[:, 1])", [4, 12, 20]),
        ("nJet - 1", [2, -1, 0]),
        ("event % 2", [1, 0, 1]),
        ("(MET > 20) & (nJet >= 1)", [0, 0, 1]),
        ("MET > 20 && nJet >= 1 || !(MET > 20)", [1, 0, 1]),
        ("20 < met < 40", [0, 1, 0]),
        ("(Jet_pt[1] > 30) | (MET > 40)", [1, 0, 1]),
        ("mass != 0", [0, 1, 0]),
        ("where(isnan(mass), -1, mass)", [-1, 80, -1]),
        ("Info.run * 2", [2, 4, 6]),
        ("p(T)", [1.5, NAN, 2]),
        ("`p(T)` ** 2", [2.25, NAN, 4]),
        ("process == 'tt'", [1, 0, 1]),
        ("abs(delta_phi(3, -3))", [2 * np.pi - 6] * 3),
        ("9 ** 9 ** 9 ** 9", [np.inf] * 3),
    ],
)
def test_an_expression_gives_the_value_worked_out_by_hand(text, expected):
    np.testing.assert_allclose(np.asarray(computed(text), float), expected, rtol=1e-6)


def test_an_expression_may_keep_a_list_for_each_row():
    assert computed("Jet_pt[Jet_pt > 30] / 10").tolist() == [[5, 4], [], [3.5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Jet_ptt[0]", "Did you mean Jet_pt"),
        ("MET > 20 & nJet >= 1", "need brackets"),
        ("(MET > 20) & nJet > 1", "need brackets"),
        ("MET ^ 2", r"x\*\*2"),
        ("MET[0]", "a list in each row"),
        ("np.sqrt(MET)", "Did you mean sqrt"),
        ("sqrt(MET, MET)", "takes 1 argument"),
        ("Jet_pt[Jet_id]", "must be a condition"),
        ("Jet_name[0]", "not numbers"),
        ("process * 2", "'tt' in row 0"),
        ("Jet_pt + Jet_pt[:1]", "Cannot compute"),
        ("MET +", "no valid expression"),
        ("MET" + "+1" * 2000, "the limit"),
        ("-" * 1900 + "MET", "no valid expression|Cannot compute"),
        ("print('x')", "no function print"),
        ("MET.sum()", "no function MET.sum"),
        ("(1).real", "a dot can only"),
        ("[MET for MET in nJet]", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("'a' * 3", "not allowed"),
    ],
    ids=lambda text: text[:30],
)
def test_anything_else_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        computed(text)
