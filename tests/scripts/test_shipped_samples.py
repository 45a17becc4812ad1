"""The generated files in the package, alone and against the real ones that they stand in for."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

import qtorch

SAMPLES = Path(qtorch.__file__).parent / "data/samples"


def read(path):
    """Features and labels."""
    if path.suffix != ".h5":
        table = pd.read_csv(path)
        return table.loc[:, "mu_Q":"Jet_QTOT"].to_numpy(), table["Jet_LABEL"].to_numpy()
    with h5py.File(path) as file:
        return file["features"][:], file["targets"][:]


def tree_auc(path):
    features, labels = read(path)
    trees = HistGradientBoostingClassifier(
        max_depth=3, learning_rate=0.05, max_iter=150, early_stopping=False
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(trees, features, labels.ravel(), cv=folds, scoring="roc_auc").mean()


def test_they_fit_in_eight_megabytes():
    assert sum(path.stat().st_size for path in SAMPLES.iterdir()) <= 8e6


@pytest.mark.parametrize("pile_up", ["no_pile", "pile"])
def test_images_and_features_describe_the_same_jets_in_the_official_layout(pile_up):
    features, labels = read(SAMPLES / f"pileup_features_{pile_up}.h5")
    images, image_labels = read(SAMPLES / f"pileup_images_{pile_up}.h5")
    count = len(labels)
    assert (features.shape, images.shape, labels.shape) == ((count, 6), (count, 1, 32, 32), (count, 1))
    assert features.dtype == images.dtype == labels.dtype == np.float32
    np.testing.assert_array_equal(labels, image_labels)
    assert labels.mean() == 0.5
    assert np.isfinite(features).all()
    assert 75 < np.median(features[labels[:, 0] == 1, 0]) < 90  # The W's mass in GeV.


def test_jets_have_the_columns_units_and_sign_of_the_real_file(real_data):
    generated, real = pd.read_csv(SAMPLES / "jets.csv.gz"), pd.read_csv(real_data / "lhcb/jets.csv")
    assert list(generated.dtypes.items()) == list(real.dtypes.items())
    columns = ["Jet_PT", "Jet_ETA", "pi_pTrel", "pi_dist"]
    np.testing.assert_allclose(generated[columns].median(), real[columns].median(), rtol=0.15)
    charges = [table.groupby("Jet_LABEL")["Jet_QTOT"].mean() for table in (generated, real)]
    np.testing.assert_allclose(*charges, atol=0.04)


@pytest.mark.parametrize(
    ("generated", "real"),
    [("jets.csv.gz", "lhcb/jets.csv"), ("pileup_features_no_pile.h5", "w-jets/features_no_pile.h5")],
)
def test_they_are_as_hard_as_the_real_files(real_data, generated, real):
    assert tree_auc(SAMPLES / generated) == pytest.approx(tree_auc(real_data / real), abs=0.03)
