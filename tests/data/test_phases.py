import numpy as np
import pytest

from qtorch.data import cache
from qtorch.data.agassi import AgassiData
from qtorch.data.annni import ANNNIData
from qtorch.physics import agassi, annni


def ready(data):
    data.setup()
    return data


def test_training_and_validation_lie_on_the_axes_and_hold_their_own_states():
    data = ready(ANNNIData(spins=4, states="exact", grid=5, train_size=9, cache=False))
    assert [len(each) for each in (data.training, data.validation, data.test)] == [9, 40, 25]
    for part in (data.training, data.validation):
        assert (part.identifiers.kappa * part.identifiers.h == 0).all()
        assert set(part.labels) == {0, 1, 2}
    for part in (data.training, data.validation, data.test):
        np.testing.assert_allclose(
            part.inputs[-1], annni.ground_state(4, *part.identifiers.iloc[-1])[1], atol=1e-6
        )


def test_states_are_cached_by_their_settings_and_a_damaged_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.pooch, "os_cache", lambda _: tmp_path)
    monkeypatch.setattr(cache, "WORTH_KEEPING_SECONDS", 0)

    def build(steps=5):
        return ready(ANNNIData(spins=4, grid=4, train_size=8, validation_size=8, vqe_steps=steps))

    first = build()
    (file,) = (tmp_path / "computed").iterdir()
    file.write_bytes(file.read_bytes()[:200])
    np.testing.assert_array_equal(build().test.inputs, first.test.inputs)
    assert not np.allclose(build(steps=6).test.inputs, first.test.inputs)
    monkeypatch.setattr(ANNNIData, "_solve_and_check", lambda *_: pytest.fail("The cache was not used."))
    np.testing.assert_array_equal(build().vqe_quality["fidelity"], first.vqe_quality["fidelity"])


def test_a_table_of_couplings_is_labelled_by_theory(tmp_path):
    (tmp_path / "points.csv").write_text(
        "\ufeffLambda;name;Chi;Sigma\r\n0,5;a;1,5;0,5\r\n\r\n1,5;b;0;0\r\n", "utf-8"
    )
    data = AgassiData(evolution="exact", times=2, max_time=1.0)
    assert data.source(tmp_path / "points.csv").examples.labels.tolist() == [1, 3]
    examples = data.open(tmp_path / "points.csv")
    assert examples.labels is None
    assert examples.identifiers.name.tolist() == ["a", "b"]
    np.testing.assert_allclose(examples.inputs[:, 0], [[0.1602469585, 0.1204427532], [0, 0]], atol=1e-7)
    (tmp_path / "points.csv").write_text("chi,sigma,lambda\n1,1,1\n1,-1,1\n")
    with pytest.raises(ValueError, match=r"'sigma'.* -1 in line 3"):
        data.open(tmp_path / "points.csv")


def test_the_agassi_splits_share_no_point_and_hold_their_own_curves():
    data = ready(AgassiData(evolution="exact", grid=6, times=10))
    parts = (data.training, data.validation, data.test)
    assert (
        len({tuple(row) for part in parts for row in part.identifiers.values}) == sum(map(len, parts)) == 216
    )
    expected = agassi.exact_correlations(data.test.identifiers.to_numpy(), np.arange(1.0, 11), "descending")
    np.testing.assert_allclose(data.test.inputs[:, 0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ANNNIData(spins=17), "the limit is 16"),
        (lambda: ANNNIData(train_size=4), "train_size must be at least 8"),
        (lambda: ANNNIData(spins=16, grid=1000), "GiB"),
        (lambda: AgassiData(grid=1), "grid must be at least 4"),
        (lambda: AgassiData(grid=5, times=10**10), "GiB"),
        (lambda: AgassiData(trotter_steps=10**6), "limit"),
        (lambda: AgassiData(evolution="euler"), "trotter, exact"),
    ],
)
def test_impossible_settings_are_refused(build, cause):
    with pytest.raises(ValueError, match=cause):
        build().setup()
