"""The code that generates the samples."""

from itertools import combinations

import h5py
import numpy as np
import pandas as pd
import pytest

pytest.importorskip("fastjet")
pytest.importorskip("pythia8mc")

from scripts.samples import b_jets, events, substructure
from scripts.samples.__main__ import main

# Two prongs on either side of φ = π, each with a softer neighbour.
JET = np.array([[200, 0.3, 3.0], [90, -0.2, -3.0], [20, 0.35, 3.05], [10, -0.25, -3.05]])


def separation(a, b):
    return np.hypot(a[1] - b[1], np.angle(np.exp(1j * (a[2] - b[2]))))


def test_features_follow_their_definitions():
    total, pairs = JET[:, 0].sum(), list(combinations(JET, 2))
    mass = np.sqrt(sum(2 * a[0] * b[0] * (np.cosh(a[1] - b[1]) - np.cos(a[2] - b[2])) for a, b in pairs))
    beta = np.array([1, 2])
    e2 = sum(a[0] * b[0] * separation(a, b) ** beta for a, b in pairs) / total**2
    e3 = sum(
        a[0] * b[0] * c[0] * (separation(a, b) * separation(a, c) * separation(b, c)) ** beta / total**3
        for a, b, c in combinations(JET, 3)
    )
    *values, tau21 = substructure.features(JET)
    np.testing.assert_allclose(values, [mass, *e3 / e2**2, *e3 / e2**3])
    assert 0 < tau21 < 0.1


def test_trimming_drops_only_soft_subjets():
    trimmed = substructure.trim(np.vstack([JET, [5, 1.0, 2.5], [1, 0.3, 2.95]]))
    assert sorted(trimmed[:, 0]) == [1, 10, 20, 90, 200]


def test_images_keep_the_pt_and_ignore_position_and_mirroring():
    jet = np.vstack([JET, [15, 0.5, -2.9]])
    image = substructure.image(jet)
    assert image.sum() == jet[:, 0].sum()
    np.testing.assert_array_equal(substructure.image(jet * (1, -1, 1) + (0, 0.7, -2)), image)


def test_b_jet_columns_are_in_mev_about_the_jet_axis():
    # Two tracks that balance about a neutral at η = 3 and φ = 0.
    tracks = [(10, 3, 0.1, 13, -1), (10, 3, -0.1, 321, 1), (20, 3, 0, 22, 0)]
    row = b_jets.jet_features(np.array(tracks, events.PARTICLE))
    assert (row["mu_Q"], row["k_Q"], row["pi_Q"], row["pi_pTrel"], row["Jet_muon_q"]) == (-1, 1, 0, 0, -1)
    assert [row["mu_pTrel"], row["mu_dist"], row["Jet_muon_PT"]] == pytest.approx([998.3, 0.1, 1e4], rel=1e-3)
    assert row["Jet_QTOT"] == pytest.approx(0)


def test_files_are_reproducible_and_never_replaced_unasked(tmp_path, monkeypatch, capsys):
    def generate(folder, cache, *more):
        main(["--output", str(tmp_path / folder), "--cache", str(tmp_path / cache), "--chunk-size=4", *more])
        return {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}

    # One chunk of each process: starting Pythia takes longer than these few events.
    monkeypatch.setattr(
        "scripts.samples.__main__.events", lambda p, _, size, *rest: events.events(p, 1, 5 * size, *rest)
    )
    first = generate("first", "cache")
    assert generate("fresh", "other_cache", "--only", "jets")["jets.csv.gz"] == first["jets.csv.gz"]
    monkeypatch.delattr(events, "_generate")
    assert generate("first", "cache", "--overwrite") == first
    with pytest.raises(SystemExit):
        generate("first", "cache")
    assert "--overwrite" in capsys.readouterr().err

    assert pd.read_csv(tmp_path / "first/jets.csv.gz")["Jet_LABEL"].mean() == 0.5
    with h5py.File(tmp_path / "first/pileup_images_pile.h5") as file:
        assert 300 < np.median(file["features"][:].sum(axis=(1, 2, 3))) < 400  # The jets' pT in GeV.
