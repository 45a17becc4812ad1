import awkward as ak
import numpy as np
import pytest
import uproot
from sklearn.metrics import roc_auc_score

import qtorch
from qtorch.data.toys import toy_jets
from qtorch.tasks import Outcome

SHORT = ("trainer.enable_progress_bar=false", "report.pdf=false", "data.validation_size=100")


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(Outcome, "sections", lambda _: [])


@pytest.mark.parametrize("model", ["particle_vqc", "qcgnn", "deep_sets"])
def test_each_model_learns_and_scores_clouds_of_another_length(tmp_path, model):
    run = qtorch.train(
        f"model={model}", *SHORT, "trainer.max_steps=60", "data.test_size=400", folder=tmp_path
    )
    assert run.metrics["test/auc"] > 0.8 > run.metrics["baseline/summed_pt_auc"]
    tested = run.table()
    jets = toy_jets()["X"][tested.row]
    longer = np.concatenate([np.pad(jets[:, ::-1], ((0, 0), (5, 0), (0, 0))), np.ones((1, 35, 3))])
    np.testing.assert_allclose(qtorch.Run(tmp_path).predict(longer).score[:-1], tested.score, atol=1e-5)


def test_the_sum_takes_its_direction_from_training_and_any_network_can_score_longer_clouds(tmp_path):
    jets = toy_jets(300)
    short = jets["X"][:, :4].copy()
    short[..., 0] /= 1 + jets["y"][:, None]
    np.savez(tmp_path / "jets.npz", X=short, y=jets["y"])
    data = ("data=particles", f"data.path={tmp_path}/jets.npz")
    run = qtorch.train("model=dnn", *data, *SHORT, "trainer.max_steps=2", folder=tmp_path / "run")
    tested = run.table()
    expected = roc_auc_score(tested.label, -short[tested.row, :, 0].sum(1))
    assert run.metrics["baseline/summed_pt_auc"] == pytest.approx(expected)
    assert run.predict(jets["X"]).score.notna().all()


def test_a_named_collection_is_read_from_root_and_from_uproots_arrays(tmp_path):
    jets = toy_jets(200)
    is_present = ak.from_regular(jets["X"][..., 0] > 0)
    lists = {name: ak.Array(jets["X"][..., n])[is_present] for n, name in enumerate(["pt", "eta", "phi"])}
    with uproot.recreate(path := tmp_path / "jets.root") as file:
        columns = {"Part": ak.zip(lists), "Other": ak.zip(lists)[:, :1], "top": jets["y"]}
        file.mktree("jets", columns)
    settings = ("model=deep_sets", "data.features=Part", "data.label=top", "trainer.max_steps=2", *SHORT[:2])
    run = qtorch.train(*settings, f"data.path={path}", folder=tmp_path / "run")
    expected = run.predict(path).score
    with uproot.open(path) as file:
        for library in ("ak", "np"):
            np.testing.assert_array_equal(run.predict(file["jets"].arrays(library=library)).score, expected)
        assert run.predict(file["jets"].arrays()[:0]).empty
