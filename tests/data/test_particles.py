import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot

from qtorch.data import ParticleData
from qtorch.data.toys import toy_jets

JETS = toy_jets(40)
PADDED, LABELS = JETS["X"], JETS["y"]
LISTS = [ak.Array(PADDED[..., place])[ak.from_regular(PADDED[..., 0] > 0)] for place in range(3)]
NAMED = dict(zip(("part_pt", "part_eta", "part_phi"), LISTS, strict=True))
WIDTH = (PADDED[..., 0] > 0).sum(1).max()
EXPECTED = np.take_along_axis(PADDED, np.argsort(-PADDED[..., :1], axis=1), 1)[:, :WIDTH]


def clouds(path, **settings):
    """All the inputs, in the file's order."""
    data = ParticleData(path=path, **settings)
    data.setup()
    return data.open(path).inputs


def write_root(path, **columns):
    with uproot.recreate(path) as file:
        file["jets"] = columns | {"y": LABELS}
    return path


@pytest.mark.parametrize("filler", [0, np.nan, -999, -1])
def test_any_order_and_padding_of_an_array_gives_the_same_inputs(tmp_path, filler):
    wide = np.pad(PADDED, ((0, 0), (3, 4), (0, 1)))[:, np.random.default_rng(0).permutation(37)]
    np.savez(tmp_path / "jets.npz", X=np.where(wide[..., :1] > 0, wide, filler), y=LABELS)
    np.testing.assert_array_equal(clouds(tmp_path / "jets.npz"), EXPECTED)


def test_a_model_of_an_array_does_not_guess_among_collections(tmp_path):
    data = ParticleData(path=JETS)
    data.setup()
    other = {name.replace("part", "muon"): each for name, each in NAMED.items()}
    with pytest.raises(ValueError, match=r"trained on an array.* several kinds: .*muon"):
        data.read(write_root(tmp_path / "two.root", **NAMED, **other))


def test_every_format_gives_the_same_inputs(tmp_path):
    ak.to_parquet(ak.Array(NAMED | {"y": LABELS}), tmp_path / "jets.parquet")
    np.savez(tmp_path / "columns.npz", y=LABELS, pt=PADDED[..., 0], eta=PADDED[..., 1], phi=PADDED[..., 2])
    with h5py.File(tmp_path / "records.h5", "w") as file:
        file["tracks"] = np.rec.fromarrays(PADDED.transpose(2, 0, 1), names="pt,eta,phi")
        file["y"] = LABELS
    write_root(tmp_path / "jets.root", **NAMED)
    frame = pd.DataFrame({name: lists.tolist() for name, lists in NAMED.items()}).assign(y=LABELS)
    for source in [*tmp_path.iterdir(), frame]:
        np.testing.assert_array_equal(clouds(source, label="y"), EXPECTED)
    data = ParticleData(path=tmp_path / "columns.npz", label="y")
    data.setup()
    assert data.test.identifiers.columns.empty


@pytest.mark.parametrize("pattern", ["{}_{}", "jet{1}_{0}"])
def test_numbered_columns_of_a_flat_table_are_particles(tmp_path, pattern):
    frame = pd.DataFrame(
        {
            pattern.format(name, particle): PADDED[:, particle, place]
            for place, name in enumerate(["pt", "eta", "phi"])
            for particle in np.random.default_rng(place).permutation(30)
        }
    ).assign(y=LABELS, tag1="a", tag2="b", event=range(40))
    frame.replace(0.0, np.nan).assign(y=LABELS).to_csv(tmp_path / "jets.csv", index=False)
    for source in (frame, tmp_path / "jets.csv"):
        np.testing.assert_array_equal(clouds(source, label="y"), EXPECTED)
    data = ParticleData(path=frame, label="y", cut=f"{pattern.format('pt', 0)} > 0")
    data.setup()
    assert "event" in data.test.identifiers
    assert pattern.format("eta", 3) not in data.test.identifiers


def test_momenta_are_turned_into_pt_eta_and_phi(tmp_path):
    pt, eta, phi = LISTS
    path = write_root(tmp_path / "jets.root", px=pt * np.cos(phi), py=pt * np.sin(phi), pz=pt * np.sinh(eta))
    np.testing.assert_allclose(clouds(path, label="y"), EXPECTED, rtol=1e-5, atol=1e-5)
    with pytest.raises(ValueError, match="must begin with pT, η and φ"):
        clouds(path, label="y", features=["px", "py", "pz"])


def test_further_features_follow_their_particles(tmp_path, caplog):
    path = write_root(tmp_path / "jets.root", **NAMED, mass=np.arange(40.0))
    features = [*NAMED, "where(part_pt > 50, 2 * part_pt, 0 / 0)", "mass"]
    inputs = clouds(path, label="y", features=features, max_particles=4)
    is_hard = EXPECTED[:, :4, 0] > 50
    np.testing.assert_array_equal(inputs[..., :3], EXPECTED[:, :4])
    np.testing.assert_array_equal(inputs[..., 3][is_hard], 2 * inputs[..., 0][is_hard])
    assert len(placeholder := np.unique(inputs[..., 3][~is_hard])) == 1
    assert placeholder < 100
    assert (inputs[..., 4] == np.arange(40)[:, None]).all()
    assert "keep only their 4 hardest" in caplog.text


def test_a_test_file_may_have_longer_clouds(tmp_path):
    np.savez(tmp_path / "short.npz", X=toy_jets(40, seed=1)["X"][:, :3], y=LABELS)
    data = ParticleData(path=tmp_path / "short.npz", test_path=write_root(tmp_path / "long.root", **NAMED))
    data.setup()
    np.testing.assert_array_equal(data.test.inputs, EXPECTED)
    assert data.training.inputs.shape[1] == data.input_shape[0] == WIDTH


def test_folds_do_not_depend_on_order_or_padding():
    data = ParticleData(path=JETS, folds=2)
    data.setup()
    longer = np.concatenate([np.pad(PADDED[:, ::-1], ((0, 0), (0, 9), (0, 0))), np.ones((1, 39, 3), "f4")])
    np.testing.assert_array_equal(data.open({"X": longer}).folds[:-1], data.pool.folds)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        (NAMED | {name[3:]: each for name, each in NAMED.items()}, {}, "Choose among .*part"),
        (NAMED, {"features": "parts"}, r"no collection 'parts' .* Did you mean part\?"),
        ({"a": LISTS[0]}, {}, "These have a list in each row: a"),
        ({"a": LABELS}, {}, "data=table"),
        (NAMED, {"features": ["part_pt[part_pt > 30]", "part_eta", "part_phi"]}, "same mask"),
        (NAMED, {"features": ["part_pt", "part_eta", "part_phi * 57"]}, "too large for an angle"),
        (NAMED, {"features": ["part_pt", "sqrt(part_eta)", "part_phi"]}, r"missing .* first in row \d"),
        (NAMED, {"features": ["part_pt", "part_eta"]}, "pT, η and φ"),
        (NAMED, {"features": ["0 * part_pt", "part_eta", "part_phi"]}, "No training row has a particle"),
    ],
)
def test_a_mistake_is_named(tmp_path, columns, settings, message):
    with pytest.raises(ValueError, match=message):
        clouds(write_root(tmp_path / "jets.root", **columns), label="y", **settings)


def test_real_nanoaod_jets(real_data):
    path = real_data / "root" / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    inputs = clouds(path, features="Jet", label="nMuon > 0")
    with uproot.open(path) as file:
        expected = ak.sum(file["Events"]["Jet_pt"].array(), axis=1)
    np.testing.assert_allclose(inputs[..., 0].sum(1), expected, rtol=1e-5)
