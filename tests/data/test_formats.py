import pickle

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot

from qtorch.data import TableData
from qtorch.data.readers.formats import Format, open_table


def inputs(path, features=None, label="kind", **settings):
    return TableData(label, features, **settings).read(path).inputs


def write_fixed(path, frame):
    """As `DataFrame.to_hdf` does by default."""
    with h5py.File(path, "w") as file:
        group = file.create_group("df")
        group.attrs.update(pandas_type="frame", nblocks=2)
        for block, names in enumerate([["pt", "eta"], ["kind"]]):
            group[f"block{block}_items"], group[f"block{block}_values"] = np.bytes_(names), frame[names]


def write_table(path, frame):
    """As `DataFrame.to_hdf(format="table")` does."""
    rows = np.zeros(len(frame), [("index", "i8"), ("values_block_0", "f8", 2), ("kind", "i8")])
    rows["values_block_0"], rows["kind"] = frame[["pt", "eta"]], frame.kind
    with h5py.File(path, "w") as file:
        file.create_group("df").attrs["pandas_type"] = np.bytes_("frame_table")
        table = file.create_dataset("df/table", data=rows)
        for field, names in {"values_block_0": ["pt", "eta"], "kind": ["kind"]}.items():
            table.attrs[f"{field}_kind"] = np.bytes_(pickle.dumps(names, 0))


def write_datasets(path, frame):
    with h5py.File(path, "w") as file:
        file.update({"X": frame[["eta", "pt"]], "kind": frame[["kind"]], "edges": np.arange(3)})


WRITERS = {
    "fixed.h5": write_fixed,
    "table.h5": write_table,
    "datasets.hdf5": write_datasets,
    "columns.npz": lambda path, frame: np.savez(path, **frame, notes=np.array([{}] * len(frame))),
    "matrix.npz": lambda path, frame: np.savez_compressed(path, X=frame[["eta", "pt"]], kind=frame.kind),
    "records.npy": lambda path, frame: np.save(path, frame[["pt", "eta", "kind"]].to_records(index=False)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_arrays_and_saved_dataframes_read_alike(frame, tmp_path, name):
    WRITERS[name](tmp_path / name, frame)
    np.testing.assert_array_equal(inputs(tmp_path / name), frame[["eta", "pt"]].astype("f4"))


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_what_pandas_itself_writes(frame, tmp_path, layout):
    pytest.importorskip("tables")
    frame = frame.assign(flag=frame.eta > 0)
    if layout == "table":
        frame["kind"] = frame.kind.map({0: "background", 1: "signal"}).astype("category")
    for key in ("first", "second"):
        frame.to_hdf(tmp_path / "t.h5", key=key, format=layout)
    with pytest.raises(ValueError, match="FILE:KEY"):
        inputs(tmp_path / "t.h5")
    examples = TableData("kind").open(f"{tmp_path}/t.h5:second")
    np.testing.assert_array_equal(examples.inputs, frame[["eta", "flag", "pt"]].astype("f4"))
    np.testing.assert_array_equal(examples.labels, frame.kind)


@pytest.mark.parametrize("name", ["tree.root", "ntuple.root", "lists.parquet"])
def test_jagged_columns_are_no_default_features_but_serve_in_expressions(frame, tmp_path, name):
    pts = ak.unflatten(np.arange(199.0), np.arange(200) % 3)
    columns = {"kind": frame.kind.to_numpy(), "eta": frame.eta.to_numpy(), "Jet": ak.zip({"pt": pts})}
    if name.endswith("parquet"):
        ak.to_parquet(ak.Array(columns), tmp_path / name)
    else:
        with uproot.recreate(tmp_path / name) as file:
            (file.mktree if name == "tree.root" else file.mkrntuple)("events", columns)
    column = "Jet_pt" if name == "tree.root" else "Jet.pt"
    np.testing.assert_array_equal(
        inputs(tmp_path / name, exclude=["n*"] if name == "tree.root" else None), frame[["eta"]].astype("f4")
    )
    np.testing.assert_array_equal(inputs(tmp_path / name, [f"sum({column})"])[:, 0], ak.sum(pts, axis=1))


def test_the_leaves_of_a_leaf_list_are_columns(frame, tmp_path, monkeypatch):
    """uproot writes no leaf list, so a branch of two numbers is read as one."""
    with uproot.recreate(tmp_path / "t.root") as file:
        file.mktree("t", {"kind": frame.kind.to_numpy(), "jet": frame[["eta", "pt"]].to_numpy()})
    usual = uproot.TBranch.interpretation.fget
    leaves = uproot.AsDtype([("eta", ">f8"), ("pt", ">f8")])
    monkeypatch.setattr(
        uproot.TBranch, "interpretation", property(lambda self: leaves if self.name == "jet" else usual(self))
    )
    for features in (None, ["jet.eta", "pt"]):
        np.testing.assert_array_equal(
            inputs(tmp_path / "t.root", features), frame[["eta", "pt"]].astype("f4")
        )


@pytest.mark.parametrize("name", ["bad.h5", "bad.npz", "bad.npy", "bad.root.1"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what its name says" * 50)
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        inputs(tmp_path / name)


@pytest.mark.parametrize(
    ("pattern", "branch"),
    [
        ("nanoAOD*", "Jet_pt"),
        ("*rntuple*", "Jet_pt"),
        ("*HZZ*", "Jet_E"),
        ("PHYSLITE*", "AnalysisJetsAuxDyn.pt"),
    ],
)
def test_real_ntuples_agree_with_uproot(real_data, pattern, branch):
    (path,) = (real_data / "root").glob(pattern)
    with uproot.open(path) as file:
        lists = file[file.keys()[0]][branch].array().tolist()
    label = f"len({branch}) % 2"
    expected = [[each[0] if each else np.nan, sum(each)] for each in lists]
    np.testing.assert_allclose(inputs(path, [f"{branch}[0]", f"sum({branch})"], label), expected, 1e-6)
    with open_table(path, [], Format()) as table:
        assert branch in table.jagged
        assert sum(map(len, table.chunks(table.flat))) == len(lists)


def test_real_tables_are_split(real_data, caplog):
    dijets = TableData(signal=real_data / "lhco/*sig*", background=real_data / "lhco/*bkg*")
    bare = TableData(0, path=real_data / "tables/higgs.tsv", header=False)
    weighted = TableData(
        "labels", path=real_data / "tables/higgs_tautau.parquet", weight="weights", missing=-25
    )
    indexed = TableData(signal=real_data / "heavy-higgs/s*", background=real_data / "heavy-higgs/b*")
    for data, rows, features in (
        (dijets, 30_000, 45),
        (bare, 7000, 28),
        (weighted, 1000, 28),
        (indexed, 41_000, 9),
    ):
        data.setup()
        assert (len(data.training) + len(data.validation) + len(data.test), len(data.features)) == (
            rows,
            features,
        )
        assert np.isfinite(data.training.inputs).all()
    assert dijets.yields == [27_345, 2655]
