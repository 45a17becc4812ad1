import numpy as np
import pandas as pd
import pytest

from qtorch.data import JetData
from qtorch.data.classification import SAMPLES


def test_the_sample_has_both_feature_sets():
    complete, muon = JetData(), JetData("muon")
    for data in (complete, muon):
        data.setup()
        assert data.generated
    assert complete.input_shape == [16]
    assert muon.features == ["mu_Q", "mu_pTrel", "mu_dist", "Jet_QTOT"]
    assert set(muon.training.inputs[:, 0]) == {-1, 1}


def test_null_features_mean_the_feature_set():
    assert JetData(features=None).features == JetData().features


def test_the_real_jets_keep_their_identifiers_and_kinematics(real_data):
    data = JetData(path=real_data / "lhcb" / "jets.csv")
    data.setup()
    expected = pd.read_csv(data.path).iloc[data.test.identifiers.index]
    assert not data.generated
    assert data.test.identifiers.idx.tolist() == expected.idx.tolist()
    np.testing.assert_allclose(data.test.inputs, expected[data.features], rtol=1e-6)
    np.testing.assert_allclose(data.test.spectators["pt"], expected.Jet_PT)


@pytest.mark.parametrize("names", [("b", "bbar"), ("b", "anti-b"), (5, -5), (-1, 1), (False, True)])
def test_the_second_class_is_anti_b_however_it_is_spelt(tmp_path, names):
    jets = pd.read_csv(SAMPLES / "jets.csv.gz", nrows=100)
    jets.assign(Jet_LABEL=jets.Jet_LABEL.map(dict(enumerate(names)))).to_csv(tmp_path / "j.csv", index=False)
    data = JetData(path=tmp_path / "j.csv")
    data.setup()
    assert data.class_indices(data.test).tolist() == jets.Jet_LABEL[data.test.identifiers.index].tolist()
