"""From weighted files to scored events, as docs/analysis.md describes it."""

import numpy as np
import pandas as pd
import pytest
import torch
import uproot
from sklearn.metrics import roc_auc_score

import qtorch
from qtorch.data import TableData, familiar
from qtorch.models import Classifier
from qtorch.nn import DNN, VQC
from qtorch.report.style import write_pdf
from qtorch.runs import results
from qtorch.tasks import Outcome
from tests.backends.test_shift import ExactDevice
from tests.running import train

QUICK = ("model=dnn", "model.hidden=[8]", "trainer.max_steps=60", "trainer.enable_progress_bar=false")
TABLE = ("data=table", "data.label=y", "data.features=[pt,eta,noise]")
FOLDS = ("data.folds=3", "data.fold_by=event")
SELECTED = ("data.weight=w", "data.cut=pt > 25", "data.spectators=[mass]")


@pytest.fixture(scope="module")
def ntuple():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    columns = {
        "event": 2**60 + rng.permutation(1500),
        "y": y,
        "w": np.where(y, 0.1, 5) * rng.uniform(0.5, 1.5, 1500),
    }
    features = {"pt": 40 + 10 * (rng.normal(size=1500) + 1.5 * y), "eta": rng.normal(size=1500) + 0.5 * y}
    return pd.DataFrame(columns | features | {"noise": rng.normal(size=1500), "mass": rng.gamma(5, 20, 1500)})


@pytest.fixture(scope="module")
def file(ntuple, tmp_path_factory):
    path = tmp_path_factory.mktemp("ntuple") / "events.root"
    with uproot.recreate(path) as output:
        output.mktree("Events", {name: cells.to_numpy() for name, cells in ntuple.items()})
    return path


@pytest.fixture(scope="module")
def folded(file):
    (file.parent / "run" / "figures").mkdir(parents=True)
    (file.parent / "run" / "figures" / "roc_curve.pdf").write_text("mine")
    labels = ("report.labels={mass:'$m_{jj}$ (GeV)',1:Higgs,Density:Share}", "report.experiment=TEST")
    drawn = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            results, "write_pdf", lambda figure, path: write_pdf(drawn.setdefault(path.stem, figure), path)
        )
        run = qtorch.train(
            *QUICK, *TABLE, *FOLDS, *SELECTED, *labels, f"data.path={file}", folder=file.parent / "run"
        )
    run.figures = drawn
    return run


@pytest.fixture(scope="module")
def single(file):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Outcome, "sections", lambda _: [])
        return qtorch.train(*QUICK, *TABLE, f"data.path={file}", folder=file.parent / "single")


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(Outcome, "sections", lambda _: [])


def test_every_selected_row_is_tested_once_by_its_folds_model(folded, ntuple):
    table, selected = folded.table(), ntuple[ntuple.pt > 25]
    assert table.row.tolist() == selected.index.tolist()
    assert table.fold.tolist() == (selected.event % 3).tolist()
    inputs, folds = (
        torch.tensor(selected[["pt", "eta", "noise"]].to_numpy()),
        torch.tensor(table.fold.to_numpy()),
    )
    with torch.no_grad():
        each = torch.stack([member(inputs)[:, 1] for member in folded.model], 1)
        np.testing.assert_allclose(folded.model(inputs, folds)[:, 1], table.score, atol=1e-6)
    np.testing.assert_allclose(each[range(len(table)), folds], table.score, atol=1e-6)
    auc = roc_auc_score(table.label, table.score, sample_weight=table.weight)
    assert folded.metrics["test/auc"] == pytest.approx(auc)
    assert folded.metrics["parameters"] == sum(each.numel() for each in folded.model[0].parameters())


def test_a_folds_labels_cannot_reach_its_own_scores(folded, ntuple, tmp_path, undrawn):
    is_changed = ntuple.event % 3 == 1
    flipped = ntuple.assign(y=ntuple.y.mask(is_changed, 1 - ntuple.y))
    changed = qtorch.train(*QUICK, *TABLE[1:], *FOLDS, *SELECTED, data=flipped, folder=tmp_path).table()
    is_same = np.isclose(changed.score, folded.table().score, atol=1e-7, rtol=0)
    assert is_same.tolist() == (changed.fold == 1).tolist()


@pytest.mark.parametrize("name", ["scores.root", "scores.parquet", "scores.csv.gz"])
def test_the_output_lines_up_with_the_input(folded, ntuple, file, tmp_path, name):
    folded.predict(f"{file}:Events", tmp_path / name)
    if name.endswith("root"):
        with uproot.open(tmp_path / name) as friend:
            assert friend.classnames() == {"scores;1": "TTree"}
            table = pd.DataFrame(friend["scores"].arrays(library="np"))
    else:
        table = (pd.read_parquet if name.endswith("parquet") else pd.read_csv)(tmp_path / name)
    assert table.event.tolist() == ntuple.event.tolist()
    assert table.passes_cut.tolist() == table.score.notna().tolist() == (ntuple.pt > 25).tolist()
    np.testing.assert_allclose(table.score.dropna(), folded.table().score)


def test_a_file_of_which_nothing_passes_and_with_awkward_columns(folded, ntuple, tmp_path):
    failing = ntuple[ntuple.pt < 25].assign(**{"a/b": "η", "a_b": 1, "score": 2.0, "passes_cut": 3})
    folded.predict(failing, tmp_path / "scores.root")
    with uproot.open(tmp_path / "scores.root") as friend:
        found = friend["scores"].arrays(library="np")
    assert np.isnan(found["score"]).sum() == len(failing)
    assert [found[name][0] for name in ("a_b_", "a_b", "input_score", "input_passes_cut")] == ["η", 1, 2, 3]


@pytest.mark.parametrize("name", ["empty.root", "empty.parquet", "empty.csv"])
def test_a_file_without_rows_gets_an_output_without_rows(folded, single, ntuple, tmp_path, name):
    if name.endswith("root"):
        with uproot.recreate(tmp_path / name) as output:
            output.mktree("Events", ntuple.dtypes.to_dict())
    else:
        getattr(ntuple[:0], f"to_{name.partition('.')[2]}")(tmp_path / name, index=False)
    for run in (folded, single):
        table = run.predict(tmp_path / name, tmp_path / f"{run.folder.name}_{name}")
        assert table.empty
        assert "score" in table


@pytest.mark.parametrize("name", ["gaps.csv", "gaps.root"])
def test_rows_without_a_label_or_a_weight_are_scored(folded, ntuple, tmp_path, caplog, name):
    whole = ntuple[ntuple.pt > 25].reset_index(drop=True)
    gaps = whole.assign(y=whole.y.where(whole.index >= 10), w=whole.w.where(whole.index != 10))
    caplog.set_level("INFO")
    table = folded.predict(gaps, tmp_path / name)
    assert "11 rows lack a label or a weight" in caplog.text
    auc = roc_auc_score(whole.y[11:], table.score[11:], sample_weight=whole.w[11:])
    assert float(caplog.text.partition(", AUC ")[2].split()[0]) == pytest.approx(auc, abs=1e-3)
    assert table.score.equals(folded.predict(whole).score)
    assert table.label[:10].isna().all()
    assert list(table.label[10:]) == list(whole.y[10:])


def test_no_weight_is_written_that_lacks_its_normalisation(file, tmp_path, undrawn):
    samples = ",".join(f"s{y}:{{files:{file},class:{y},cut:'y == {y}',yield:50}}" for y in (0, 1))
    settings = ("data=table", "data.features=[pt]", "data.weight=w", f"data.samples={{{samples}}}")
    run = qtorch.train(*QUICK, *settings, folder=tmp_path)
    assert "weight" in run.table()
    assert "weight" not in run.predict(file)


def test_messages_name_the_dataframe_and_not_its_file(single, ntuple, tmp_path):
    with pytest.raises(ValueError, match=r"^the DataFrame has no column 'pt'"):
        single.predict(ntuple.drop(columns="pt"))
    with pytest.raises(ValueError, match=r"^the DataFrame has no column 'kind'"):
        qtorch.train(*QUICK, "data.label=kind", data=ntuple, folder=tmp_path)


def test_copies_are_counted_once_for_all_folds(ntuple, caplog):
    copied = pd.concat([ntuple, ntuple[:40].assign(event=np.arange(40))])
    data = TableData("y", ["pt", "eta"], path=copied, folds=3, fold_by="event")
    for fold in range(3):
        data.for_fold(fold)
    assert [line[:18] for line in caplog.messages if "copies" in line] == ["40 rows are copies"]


def test_outputs_that_would_lie_or_destroy_are_refused(folded, file, tmp_path):
    for name in ("scores.h5", "scores.root.gz"):
        with pytest.raises(ValueError, match="file that ends in"):
            folded.predict(file, tmp_path / name)
    for source in (f"{file}:Events", file.parent / "*.root"):
        with pytest.raises(ValueError, match="the input itself"):
            folded.predict(source, file, overwrite=True)


def test_the_significance_follows_from_the_predictions(single, ntuple):
    metrics, table = single.metrics, single.table()
    shares = (table.score > metrics["test/significance_cut"]).groupby(table.label).mean()
    b, s = shares * ntuple.y.value_counts().sort_index()
    assert metrics["test/significance"] == pytest.approx(np.sqrt(2 * ((s + b) * np.log(1 + s / b) - s)))


def test_the_importance_ranks_the_features(folded):
    table = folded.table("importance.csv").set_index("feature")
    assert table.index.tolist() == ["pt", "eta", "noise"]
    assert abs(table.auc_drop["noise"]) < 0.02 < 5 * table.error["pt"] < table.auc_drop["pt"]


def test_overtraining_is_found_where_there_is_some(folded, tmp_path, undrawn, caplog):
    assert min(folded.metrics[f"overtraining/ks_p_{label}"] for label in (0, 1)) > 0.01
    caplog.set_level("INFO")
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(400, 12)), rng.integers(2, size=400)
    by_heart = (
        "model=dnn",
        "model.keep_best=false",
        "model.sparsity=0",
        "model.dropout=0",
        "trainer.max_steps=200",
    )
    assert train(*by_heart, data=noise, folder=tmp_path)["overtraining/ks_p_1"] < 1e-3
    assert "may be overtrained" in caplog.text


def test_each_figure_is_a_pdf_with_the_users_labels(folded):
    figures = folded.folder / "figures"
    assert (figures / "roc_curve.pdf").read_text() == "mine"
    expected = {
        "roc_curve_2",
        "scores_and_overtraining",
        "significance",
        "spectator_mass",
        "permutation_importance",
    }
    assert expected < folded.figures.keys()
    for stem in folded.figures:
        content = (figures / f"{stem}.pdf").read_bytes()
        assert (content[:4], b"/Type3" in content, b"FiraSans" in content) == (b"%PDF", False, True)
    figure = folded.figures["spectator_mass"]
    signal = figure.axes[1]
    texts = signal.xaxis.label, signal.yaxis.label, signal.get_legend().get_title(), *figure.artists
    assert [text.get_text() for text in texts] == ["$m_{jj}$ (GeV)", "Share", "Higgs", "TEST"]
    assert "if all classes were equally likely" in folded.report.read_text(encoding="utf-8")


@pytest.mark.parametrize("setting", ["report.style=Belle", r"report.status=$\nosuch$"])
def test_a_style_that_cannot_be_drawn_is_refused_before_training(tmp_path, setting):
    with pytest.raises(ValueError, match="report"):
        train("model=dnn", setting, folder=tmp_path)
    assert not (tmp_path / "model.ckpt").exists()


@pytest.mark.parametrize("rows", [1, 1500])
@pytest.mark.parametrize("factor", [1000, 1e-3])
def test_other_units_are_named(single, ntuple, caplog, rows, factor):
    for label in (0, 1):
        single.predict(ntuple[ntuple.y == label][:rows])
    assert "units" not in caplog.text
    single.predict(ntuple.assign(pt=factor * ntuple.pt)[:rows])
    assert "pt is typically" in caplog.text
    assert "eta is" not in caplog.text


def test_training_rows_give_no_auc(single, ntuple, file, caplog):
    caplog.set_level("INFO")
    single.predict(file)
    assert "the 300 rows, of 1,500, that are known not to be training data" in caplog.text
    assert f"AUC {single.metrics['test/auc']:.3f}" in caplog.text
    caplog.clear()
    single.predict(ntuple.drop(single.table().row))
    assert "AUC" not in caplog.text


def test_of_a_large_training_set_no_row_passes_as_unseen(monkeypatch):
    monkeypatch.setattr(familiar, "_MOST_MARKS", 100)
    trained, new = np.random.default_rng(0).normal(size=(2, 1000, 3))
    marks = familiar.row_marks([trained])
    assert not familiar.is_unseen(marks, trained).any()
    assert 60 < familiar.is_unseen(marks, new).sum() < 140


def test_rates_that_negative_weights_break_are_marked_everywhere(ntuple, tmp_path, caplog, undrawn):
    caplog.set_level("INFO")
    ntuple.assign(w=1.0).to_parquet(tmp_path / "train.parquet")
    test = ntuple.assign(pt=ntuple.pt + 0.01, w=np.where((ntuple.y == 1) & (ntuple.pt < 45), -3.0, 1))
    test.to_parquet(tmp_path / "test.parquet")
    paths = (f"data.path={tmp_path}/train.parquet", f"data.test_path={tmp_path}/test.parquet")
    run = qtorch.train(*QUICK, *TABLE, "data.weight=w", *paths, folder=tmp_path / "run")
    assert (run.metrics["test/auc"], run.metrics["test/auc_clipped"]) == (1, 1)
    assert "test/auc_minus_trees" not in run.metrics
    assert "AUC 1 (CLIPPED)" in caplog.text
    assert "1 (CLIPPED)" in run.report.read_text(encoding="utf-8")
    assert qtorch.compare(run).table["AUC"].tolist() == ["clipped"]


def test_a_classifier_trains_on_a_device_of_the_users(ntuple, tmp_path, undrawn):
    device = ExactDevice()
    data = TableData("y", ["pt", "eta"], path=ntuple[:200])
    data.setup()
    model = Classifier(VQC(**data.input_sizes, layers=1, backend=device))
    assert "test/auc" in train("trainer.max_steps=2", folder=tmp_path, model=model, data=data)
    assert device.rows_by_call


def test_objects_are_cross_validated_too(ntuple, tmp_path, undrawn):
    data = TableData("y", ["pt", "eta"], path=ntuple, folds=2, fold_by="event")
    model = Classifier(DNN(input_shape=[2], classes=2))
    run = qtorch.train(*QUICK[2:], model=model, data=data, folder=tmp_path)
    assert run.model[0] is model
    opened = qtorch.Run(tmp_path, trust=True)
    assert not hasattr(opened.data, "pool")
    np.testing.assert_allclose(opened.predict(ntuple).score, run.table().score)


def test_the_comparison_pairs_the_models_and_shows_the_trees(folded, file, tmp_path, undrawn):
    short = ("trainer.max_steps=10", "report.style=CMS", f"data.path={file}")
    other = qtorch.train(*QUICK, *TABLE, *FOLDS, *SELECTED, *short, folder=tmp_path / "short")
    comparison = qtorch.compare(other, folded, labels={"dnn, max_steps=10": "Short"})
    assert comparison.table["Model"][0] == "Short"
    assert comparison.numbers["test/auc_bootstrap"][1] == pytest.approx(folded.metrics["test/auc_error"])
    difference = comparison.differences.iloc[0]
    assert difference.difference == pytest.approx(folded.metrics["test/auc"] - other.metrics["test/auc"])
    assert 0 < difference.total_error < np.hypot(*comparison.numbers["test/auc_bootstrap"])
    figure = comparison.figures["roc"].figure
    assert figure.legends[0].get_texts()[-1].get_text() == "Boosted trees"
    area = 1 - np.trapezoid(*figure.axes[0].lines[-1].get_data())
    assert area == pytest.approx(folded.metrics["baseline/trees_auc"], abs=2e-3)
