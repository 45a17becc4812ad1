import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

from qtorch.data import TableData
from qtorch.data.readers import table_file

FEATURES = ["Jet_pt[0]", "Jet_pt[1]", "sum(Jet_pt)", "MET"]


def prepared(**settings):
    data = TableData(**settings)
    data.setup()
    return data


def joined(data, values):
    """`values` of each split, back in the order of the files."""
    parts = (data.training, data.validation, data.test)
    order = np.argsort(np.concatenate([part.identifiers.index for part in parts]))
    return np.concatenate([values(part) for part in parts])[order]


@pytest.fixture
def ntuples(tmp_path, monkeypatch):
    """Three files of 300 events in baskets of 100, read in several chunks, and the events that they hold."""
    monkeypatch.setattr(table_file, "CHUNK_VALUES", 100)
    monkeypatch.chdir(tmp_path)
    rng, events = np.random.default_rng(0), {}
    for number, name in enumerate(["tt_1.root", "tt_2.root", "ttH.pool.root.1"]):
        counts = rng.poisson(2, 300)
        events[name] = {
            "event": np.arange(300, dtype=np.uint64) + 2**60 + 1000 * number,
            "Jet_pt": ak.unflatten(20 + rng.exponential(30, counts.sum()), counts),
            "MET": rng.exponential(30 + 10 * number, 300),
            "mass": rng.normal(100, 20, 300),
            "genWeight": rng.choice([2.0, -2.0], 300, p=[0.9, 0.1]),
        }
        with uproot.recreate(name) as file:
            file.mktree("Runs", {"genEventSumw": np.ones(1)})
            tree = file.mktree("Events", {key: each[:100] for key, each in events[name].items()})
            for start in (100, 200):
                tree.extend({key: each[start : start + 100] for key, each in events[name].items()})
    return {key: ak.concatenate([each[key] for each in events.values()]) for key in events[name]}


def test_signal_and_background_come_from_globs_and_trees(ntuples, caplog):
    data = prepared(
        signal="ttH.pool.root.1:Events", background=["tt_*.root"], features=FEATURES, cut="MET > 20"
    )
    passes = ntuples["MET"].to_numpy() > 20
    jets = ntuples["Jet_pt"][passes].tolist()
    expected = [[*[*each, np.nan, np.nan][:2], sum(each)] for each in jets]
    inputs = joined(data, lambda part: part.inputs)
    np.testing.assert_allclose(
        inputs[:, :3], np.where(np.isnan(expected), data.placeholders[:3], expected), 1e-6
    )
    np.testing.assert_array_equal(joined(data, lambda part: part.labels), (np.arange(900) >= 600)[passes])
    assert f"Jet_pt[1] {sum(len(each) < 2 for each in jets)}" in caplog.text
    assert data.placeholders[1] < 20
    identifiers = data.test.identifiers
    assert list(identifiers) == ["sample", "file", "entry", "event"]
    np.testing.assert_array_equal(identifiers.event, ntuples["event"][identifiers.index.to_numpy()])
    np.testing.assert_array_equal(identifiers.entry, identifiers.index % 300)
    assert [file.name for file in data.input_files()] == ["tt_1.root", "tt_2.root", "ttH.pool.root.1"]


def test_only_the_branches_in_use_are_read(ntuples, monkeypatch):
    read, array = set(), uproot.TBranch.array
    monkeypatch.setattr(
        uproot.TBranch, "array", lambda self, **rest: read.add(self.name) or array(self, **rest)
    )
    prepared(signal="ttH*", background="tt_*", features=["Jet_pt[0]"], cut="MET > 5")
    assert read == {"Jet_pt", "MET", "event"}


def test_samples_are_normalised_to_a_cross_section_or_a_yield(ntuples):
    samples = {
        "tt": {"files": "tt_*.root", "class": "background", "cross_section": 800},
        "ttH": {"files": "ttH*", "class": "Higgs", "yield": 131, "cut": "mass > 80"},
    }
    data = prepared(samples=samples, luminosity=2, weight="genWeight", cut="MET > 20", tree="Events")
    signs, passes = ntuples["genWeight"][:600], ntuples["MET"][:600] > 20
    assert data.classes == ["background", "Higgs"]
    assert data.yields == pytest.approx([1.6e6 * ak.sum(signs[passes]) / ak.sum(signs), 131])
    assert data.features == ["mass", "MET", "nJet_pt"]
    assert "with a yield of 131" in data.describe()[1]
    samples["tt"]["sum_of_weights"] = 4 * ak.sum(signs)
    skimmed = prepared(samples=samples, luminosity=2, weight="genWeight", cut="MET > 20")
    assert skimmed.yields[0] == pytest.approx(data.yields[0] / 4)


def test_the_columns_of_a_spectator_are_no_default_features(ntuples):
    data = prepared(signal="ttH*", background="tt_*", weight="genWeight", spectators=["mass / 1000"])
    assert data.features == ["MET", "nJet_pt"]


def test_scores_line_up_with_every_row_of_a_new_file(ntuples):
    settings = {"signal": "ttH*", "background": "tt_*", "features": FEATURES, "cut": "MET > 20"}
    restored = TableData(**settings, spectators=["mass"], weight="genWeight")
    restored.load_state_dict(prepared(**settings).state_dict())
    examples = restored.open("tt_2.root")
    assert np.isfinite(examples.inputs).all()
    assert examples.labels is None
    table = examples.with_rejected(examples.identifiers.assign(score=examples.inputs[:, 3], prediction=1))
    met = ntuples["MET"][300:600].to_numpy()
    np.testing.assert_array_equal(table.index, np.arange(300))
    np.testing.assert_array_equal(table.event, ntuples["event"][300:600])
    np.testing.assert_array_equal(table.passes_cut, met > 20)
    np.testing.assert_allclose(table.score, np.where(met > 20, met, np.nan), 1e-6)
    np.testing.assert_array_equal(examples.spectators["mass"], ntuples["mass"][300:600][met > 20])
    nothing = restored.open(pd.DataFrame({"Jet_pt": [[30.0], []], "MET": [1, 2]}))
    assert (len(nothing), nothing.weights) == (0, None)
    assert nothing.with_rejected(nothing.identifiers).passes_cut.tolist() == [False, False]


@pytest.mark.parametrize("fold_by", ["event", None])
def test_each_row_is_tested_in_one_fold_and_keeps_it_in_a_new_file(ntuples, fold_by):
    data = prepared(signal="ttH*", background="tt_*", features=FEATURES, folds=3, fold_by=fold_by)
    if fold_by:
        assert data.pool.folds.tolist() == [number % 3 for number in ntuples["event"].tolist()]
    tested = []
    for fold in map(data.for_fold, range(3)):
        seen = [*fold.training.identifiers.index, *fold.validation.identifiers.index]
        assert sorted([*seen, *fold.test.identifiers.index]) == list(range(900))
        tested += fold.test.identifiers.index.tolist()
    assert sorted(tested) == list(range(900))
    assert set(data.test.folds) == {0}
    np.testing.assert_array_equal(data.open("tt_2.root").folds, data.pool.folds[300:600])


def test_blank_infinite_and_declared_values_are_missing_alike(frame, tmp_path, caplog):
    gaps = frame.assign(eta=frame.eta.mask(frame.index < 30, np.resize([np.nan, np.inf, -999], 200)))
    gaps.to_csv(tmp_path / "gaps.csv", index=False)
    data = prepared(path=tmp_path / "gaps.csv", label="kind", missing=-999)
    known = frame.eta[[row for row in data.training.identifiers.index if row >= 30]]
    expected = frame.eta.mask(frame.index < 30, known.min() - known.std(ddof=0))
    np.testing.assert_allclose(joined(data, lambda part: part.inputs[:, 0]), expected, 1e-5)
    assert "eta 30." in caplog.text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"background": "tt*"}, "belongs to both background and signal"),
        ({"background": None}, "at least two classes"),
        ({"features": ["Jet_pt"]}, r"several values in each row.*Jet_pt\[0\]"),
        ({"cut": "Jet_pt > 30"}, r"any\(Jet_pt > 30\)"),
        ({"cut": "MET < 0"}, "No row"),
        ({"weight": "Jet_pt[0]"}, "missing or infinite in row"),
        ({"features": None}, "Name one with FILE:TREE"),
        ({"features": None, "tree": "Events", "exclude": ["mas"]}, "Did you mean mass"),
        ({"label": "MET"}, "leave out data.label"),
        ({"fold_by": "event"}, "number of folds"),
        ({"folds": 2, "fold_by": "MET"}, "exact whole number"),
        ({"folds": 2, "fold_by": "2 * (event % 5)"}, "No row falls in fold 1"),
        ({"luminosity": 1}, "go together"),
        ({"signal": None, "background": None, "samples": {"a": {"file": "x"}}}, "Did you mean files"),
    ],
)
def test_a_slip_in_the_settings_is_named(ntuples, settings, cause):
    with pytest.raises(ValueError, match=cause):
        prepared(**{"signal": "ttH*", "background": "tt_*", "features": ["mass"]} | settings)
