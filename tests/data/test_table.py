import gzip
import logging

import numpy as np
import pytest
import uproot

from qtorch.data import TableData


def prepared(path, **settings):
    data = TableData(path=path, **{"label": "kind", **settings})
    data.setup()
    return data


def save(frame, folder, name="table.csv"):
    frame.to_csv(folder / name, index=False)
    return folder / name


def assert_same_examples(data, clean):
    for split in ("training", "validation", "test"):
        ours, theirs = getattr(data, split), getattr(clean, split)
        np.testing.assert_array_equal(ours.inputs, theirs.inputs)
        np.testing.assert_array_equal(data.class_indices(ours), clean.class_indices(theirs))


SPELLINGS = {
    "semicolons and decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(index=False, decimal=","),
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "aligned with spaces": lambda t: t.to_string(index=False),
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "blank rows": lambda t: "\n" + t.to_csv(index=False).replace("\n", "\n\n,,,\n", 5),
    "title": lambda t: "Jets of every kind, run 3,,\n\n" + t.to_csv(index=False),
    "padding": lambda t: t.to_csv(index=False).replace(",", " , "),
    "trailing delimiters": lambda t: t.to_csv(index=False, lineterminator=",\n"),
    "case and order": lambda t: t.iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False),
    "saved index": lambda t: t.to_csv(),
    "typographic minus": lambda t: t.to_csv(index=False).replace("-", "−"),
    "named labels": lambda t: t.assign(kind=t.kind.map({0: "b", 1: "bbar"})).to_csv(index=False),
    "truth values": lambda t: t.assign(kind=t.kind == 1).to_csv(index=False),
    "mixed Unicode forms": lambda t: t.assign(
        kind=[
            ["e\u0301 a", "\u00e9\u00a0a"][row % 2] if kind else "non-é a" for row, kind in enumerate(t.kind)
        ]
    ).to_csv(index=False),
    "numpy.savetxt": lambda t: "# " + t.to_csv(index=False, sep=" "),
    "a title that names the label": lambda t: "jets by kind\n" + t.to_csv(index=False, sep=" "),
    "dates with points": lambda t: t.assign(day="05.03.2024").to_csv(index=False, sep=";", decimal=","),
    "a rare remark": lambda t: t.assign(note=["a, b."] + [""] * 199).to_csv(
        index=False, sep=";", decimal=","
    ),
    "signs": lambda t: t.assign(kind=2.0 * t.kind - 1).to_csv(index=False),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(frame, tmp_path, spelling):
    (tmp_path / "saved.csv").write_bytes(SPELLINGS[spelling](frame).encode())
    assert_same_examples(prepared(tmp_path / "saved.csv"), prepared(save(frame, tmp_path)))


@pytest.mark.parametrize("name", ["table.parquet", "tree.root", "ntuple.root", "table.csv.gz"])
def test_every_format_reads_alike(frame, tmp_path, name):
    columns = {key: frame[key].to_numpy() for key in ("pt", "eta", "kind")}
    if name.endswith("parquet"):
        frame.to_parquet(tmp_path / name)
    elif name.endswith("gz"):
        (tmp_path / name).write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    else:
        with uproot.recreate(tmp_path / name) as file:
            make = file.mktree if name == "tree.root" else file.mkrntuple
            make("folder/jets", columns | {"tracks": np.ones((len(frame), 3))})
    assert_same_examples(prepared(tmp_path / name), prepared(save(frame, tmp_path)))


def test_one_of_several_trees_must_be_named(frame, tmp_path):
    with uproot.recreate(tmp_path / "two.root") as file:
        for name, rows in (("all", frame), ("half", frame[:100])):
            file.mktree(name, {key: rows[key].to_numpy() for key in ("pt", "kind")})
    with pytest.raises(ValueError, match=r"data\.tree"):
        prepared(tmp_path / "two.root")
    assert len(prepared(tmp_path / "two.root", tree="half").test) == 20


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("pt,kind\n", "no rows"),
        ("1,2\n3,4\n", "no header line names the column 'kind'"),
        ("pt,kind\n1,0\n\n2,1\n2 GeV,1\n", "'2 GeV' in line 5"),
        ("pt,kind\n1,0\n1e40,1\n", "not a finite number"),
        ("pt,kind\n1,0\n2,\n", "'kind'.* missing"),
        ("pt,kind\n1,0\n2,0.5\n", "whole number"),
        ("pt,kind\n1,0\n2,0\n", "at least two classes"),
        ("pt,kind\n1,0\n2,1\n3,1\n", "too few"),
        ("pt,kind\n1,0\n2,1,7\n", "line 3"),
        ("kind pt eta\n0 1 2\n1 3\n", "line 3 ends after 2 of 3"),
        ("kind,pt,eta\n0,1,\n0,1,2\n1,3", "line 4 ends after 2 of 3"),
        ("pt,PT,kind\n1,2,0\n", "more than one column named 'pt'"),
        ("pt;kind\n1,234;0\n2,500;1\n", "'1,234' on line 2 is ambiguous"),
        ("pt;eta;kind\n1.234;0,5;0\n2.500;1,5;1\n", "'1.234' on line 2 is ambiguous"),
        ("pt,kind\n1,0\n2,1\n3,NA\n", "missing, first 'NA' in line 4"),
        ("pt,knd\n1,0\n", "Did you mean knd"),
        ("pt,kind\n1,e\n2,mu\n3,Mu\n", "differ only in letter case"),
        ("name,kind\na,0\nb,1\n", "no column of numbers"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(ValueError, match=cause):
        prepared(tmp_path / "bad.csv")


@pytest.mark.parametrize("name", ["bad.parquet", "bad.root", "bad.csv.gz", "bad.csv.xz", "bad.xlsx"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what its name says" * 50)
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        prepared(tmp_path / name)


def test_options_settle_the_encoding_and_the_decimal_mark(tmp_path):
    (tmp_path / "table.csv").write_text("η;kind\n1,234;0\n2,500;1\n", encoding="cp1253")
    with pytest.raises(ValueError, match=r"data\.encoding"):
        prepared(tmp_path / "table.csv")
    examples = TableData("kind", encoding="cp1253", decimal_comma=True).read(tmp_path / "table.csv")
    np.testing.assert_allclose(examples.inputs, [[1.234], [2.5]])


def test_doubtful_columns_are_left_out_with_a_warning(frame, tmp_path, caplog):
    rng = np.random.default_rng(0)
    doubtful = {
        "beam": 6500,
        "truth": 5 - 10 * frame.kind,
        "serial": rng.permutation(len(frame)),
        "eventNumber": rng.integers(9, size=len(frame)),
        "trackID": rng.integers(10**6, size=len(frame)),
        "weight": rng.random(len(frame)),
    }
    with caplog.at_level(logging.WARNING):
        data = prepared(save(frame.assign(**doubtful), tmp_path))
    assert data.features == ["eta", "pt"]
    assert all(repr(name) in caplog.text for name in doubtful)
    assert list(data.test.identifiers) == ["name", *doubtful]


def test_a_byte_order_mark_settles_the_encoding(frame, tmp_path):
    frame.to_csv(tmp_path / "excel.txt", sep="\t", index=False, encoding="utf-16")
    assert_same_examples(prepared(tmp_path / "excel.txt"), prepared(save(frame, tmp_path)))


def test_a_label_that_may_mean_missing_is_questioned(frame, tmp_path, caplog):
    assert "NA" in prepared(save(frame.assign(kind=np.resize(["b", "c", "NA"], 200)), tmp_path)).classes
    assert "'NA' counts as a class" in caplog.text


def test_parquet_columns_of_lists_are_left_out(frame, tmp_path, caplog):
    frame.assign(tracks=[[1.0, 2.0]] * 200, kind=frame.kind.astype(str).astype("category")).to_parquet(
        tmp_path / "t.parquet"
    )
    assert_same_examples(prepared(tmp_path / "t.parquet"), prepared(save(frame, tmp_path)))
    assert "several values in a row ('tracks')" in caplog.text


def test_one_column_of_a_one_hot_label_is_no_feature(frame, tmp_path, caplog):
    kind = frame.index % 3
    assert prepared(save(frame.assign(kind=kind, is_b=kind == 2), tmp_path)).features == ["eta", "pt"]
    assert "set by the label alone ('is_b')" in caplog.text


@pytest.mark.parametrize(("names", "classes"), [("bB", ["b", "B"]), ("bBc", ["b", "B", "c"])])
def test_labels_may_differ_in_case_on_purpose(frame, tmp_path, names, classes):
    path = save(frame.assign(kind=np.resize(list(names), len(frame))), tmp_path)
    assert sorted(prepared(path, classes=classes).classes) == sorted(names)


def test_chosen_features_are_checked(frame, tmp_path, caplog):
    path = save(frame.assign(truth=frame.kind, beam=1, leak=frame.kind + frame.pt / 1e6), tmp_path)
    for features, cause in (
        (["KIND"], "named twice"),
        (["truth"], "repeats the label"),
        (["m"], "no column"),
    ):
        with pytest.raises(ValueError, match=cause):
            prepared(path, features=features)
    assert prepared(path, features=["pt", "beam", "leak"]).features == ["pt", "beam", "leak"]
    assert "'beam' is constant" in caplog.text
    assert "'leak' all but gives the label" in caplog.text


@pytest.mark.parametrize("spelling", ["({:.2f})", "{:.2f}-", "1 00{:.2f}", "{:.2f}%"])
def test_a_column_of_formatted_numbers_is_refused_and_not_dropped(frame, tmp_path, spelling):
    frame["eta"] = frame["eta"].abs().map(spelling.format)
    with pytest.raises(ValueError, match=r"'eta'.*not a finite number"):
        prepared(save(frame, tmp_path))


@pytest.mark.parametrize("spelling", [("0", "1"), ("False", "True"), ("0.0", "1.0")])
def test_one_unknown_name_leaves_the_other_labels_known(frame, tmp_path, spelling):
    data = prepared(save(frame, tmp_path))
    labels = ["unknown", *np.array(spelling)[frame.kind[1:]]]
    examples = data.open(save(frame.assign(kind=labels), tmp_path))
    assert data.class_indices(examples).tolist() == [-1, *frame.kind[1:]]


def test_a_column_that_rounding_makes_constant_is_left_out(frame, tmp_path, caplog):
    assert prepared(save(frame.assign(time=1e9 + frame.eta), tmp_path)).features == ["eta", "pt"]
    assert "constant in single precision ('time')" in caplog.text


def test_a_copy_of_the_label_is_questioned_in_a_short_table(frame, tmp_path, caplog):
    prepared(save(frame.assign(truth=frame.kind)[:24], tmp_path))
    assert "'truth' alone separates the classes" in caplog.text


def test_columns_may_be_numbered_but_a_row_is_no_header(frame, tmp_path):
    numbers = frame[["kind", "pt", "eta"]].set_axis(range(3), axis=1)
    assert prepared(save(numbers, tmp_path), label=0).features == ["1", "2"]
    numbers.to_csv(tmp_path / "bare.csv", index=False, header=False)
    with pytest.raises(ValueError, match="no header"):
        prepared(tmp_path / "bare.csv", label=0)


def test_a_long_row_below_a_title_is_found_by_its_line(tmp_path):
    (tmp_path / "table.csv").write_text("Jets\n\npt,kind\n1,0\n2,1,3\n")
    with pytest.raises(ValueError, match="line 5"):
        prepared(tmp_path / "table.csv")


def test_a_table_without_a_header_has_numbered_columns(frame, tmp_path):
    numbers = frame[["kind", "eta", "pt"]]
    for name, options in {"a.csv": {}, "b.csv": {"sep": ";", "decimal": ","}, "c.txt": {"sep": " "}}.items():
        text = numbers.to_csv(index=False, header=False, **options)
        (tmp_path / name).write_text("# Made by hand, in 2024\n" + text)
        data = prepared(tmp_path / name, label=0, header=False)
        assert data.features == ["1", "2"]
        assert_same_examples(data, prepared(save(frame, tmp_path)))
    with pytest.raises(ValueError, match="no column '7'"):
        prepared(tmp_path / "a.csv", label=7, header=False)


def test_whole_numbers_are_not_taken_for_a_header(tmp_path):
    np.savetxt(tmp_path / "pixels.csv", np.arange(300).reshape(100, 3)[:, ::-1] % 7, "%d", ",")
    with pytest.raises(ValueError, match=r"has no header.*data\.header=false"):
        prepared(tmp_path / "pixels.csv", label=0)


@pytest.mark.parametrize(
    ("names", "positive", "classes"),
    [
        (["Higgs", "top"], "Higgs", ["top", "Higgs"]),
        (["Higgs", "QCD"], None, ["QCD", "Higgs"]),
        (["Higgs", "QCD"], "QCD", ["Higgs", "QCD"]),
        (["signal", "ttbar"], None, ["ttbar", "signal"]),
        (["Higgs", "background"], None, ["background", "Higgs"]),
        (["top", "not top"], None, ["not top", "top"]),
        (["s", "b"], None, ["b", "s"]),
        ([0, 1], 0, [1, 0]),
    ],
)
def test_the_positive_class_comes_second(frame, names, positive, classes):
    data = prepared(frame.assign(kind=np.array(names)[frame.kind]), positive=positive)
    assert data.classes == classes
    assert f"probability of {classes[1]}" in " ".join(data.describe())


@pytest.mark.parametrize(
    ("names", "positive", "cause"),
    [
        (["Higgs", "top"], None, "Say which with data.positive"),
        (["QCD", "background"], None, "Say which with data.positive"),
        (["Higgs", "QCD"], "top", "the classes are"),
        (["b", "c", "light"], "b", "needs two classes"),
    ],
)
def test_names_without_an_evident_order_need_the_positive_class(frame, names, positive, cause):
    with pytest.raises(ValueError, match=cause):
        prepared(frame.assign(kind=np.resize(names, len(frame))), positive=positive)
