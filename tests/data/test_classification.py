import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import train_test_split

from qtorch.data import ClassificationData, DigitsData, Examples, TableData


def prepared(kind=DigitsData, **settings):
    data = kind(**settings)
    data.setup()
    return data


def rows(examples):
    return examples.identifiers.index.tolist()


def test_the_split_is_a_partition_in_input_order_whatever_the_seed():
    data = prepared()
    parts = [rows(part) for part in (data.training, data.validation, data.test)]
    assert sorted(row for part in parts for row in part) == list(range(1797))
    assert all(part == sorted(part) for part in parts)
    assert np.ptp(np.bincount(data.test.labels)) <= 2
    torch.manual_seed(5)
    assert rows(prepared().test) == parts[2] != rows(prepared(split_seed=1).test)


@pytest.mark.parametrize(("count", "classes", "seed"), [(101, 2, 0), (1000, 2, 1), (333, 7, 2), (60, 3, 3)])
def test_the_split_is_that_of_scikit_learn(count, classes, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(count) % classes if seed % 2 else rng.integers(classes, size=count)
    data = prepared(TableData, label="y", path={"x": rng.normal(size=count), "y": labels}, split_seed=seed)
    rest = np.arange(count)
    for part, fraction in ((data.test, 0.2), (data.validation, 0.15)):
        drawn = train_test_split(
            rest, test_size=round(fraction * count), stratify=labels[rest], random_state=seed
        )
        rest = np.sort(drawn[0])
        assert rows(part) == sorted(drawn[1])
    assert rows(data.training) == rest.tolist()


@pytest.mark.parametrize(("events", "width", "whole"), [(12, 4, False), (150, 1, False), (40, 6, True)])
def test_oversampled_copies_stay_on_one_side(events, width, whole):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(600 + events, width))
    event = np.r_[np.arange(600), 600 + np.arange(600) % events]
    table = pd.DataFrame((30 * noise).round()[event] if whole else noise[event]).assign(y=event >= 600)
    data = prepared(TableData, label="y", path=table)
    parts = [set(event[rows(part)]) for part in (data.training, data.validation, data.test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 600 + events
    assert len(data.training) + len(data.validation) + len(data.test) == len(table)


def test_smaller_training_sets_are_nested_and_balanced_and_keep_the_test_set():
    small, large = (prepared(train_size=size, validation_size=30, test_size=50) for size in (20, 200))
    assert np.bincount(small.training.labels).tolist() == [2] * 10
    assert set(rows(small.training)) < set(rows(large.training))
    assert rows(small.test) == rows(large.test)
    assert (len(large.training), len(large.validation), len(large.test)) == (200, 30, 50)


def test_classes_are_picked_in_the_given_order():
    data = prepared(classes=[5, 3])
    assert set(data.test.labels) == {3, 5}
    np.testing.assert_array_equal(data.class_indices(data.test), data.test.labels == 3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"train_size": 5000}, "exceeds the 1,168"),
        ({"train_size": 5}, "train set has no example"),
        ({"test_size": 0}, "test_size must be"),
        ({"classes": [0, 11]}, r"names \[11\]"),
        ({"classes": [1]}, "at least two"),
        ({"classes": 2}, "must be a list"),
        ({"test_fraction": 0.9}, "sum below 1"),
    ],
)
def test_an_impossible_split_says_why(settings, cause):
    with pytest.raises(ValueError, match=cause):
        prepared(**settings)


def test_an_epoch_holds_each_example_once_in_even_batches():
    data = prepared(batch_size=100)
    batches = list(loader := data.train_dataloader())
    assert {len(labels) for _, labels, _ in batches} == {97, 98}
    seen = sorted(
        (image.sum().item(), label.item()) for x, y, _ in batches for image, label in zip(x, y, strict=True)
    )
    assert seen == sorted(zip(data.training.inputs.sum((1, 2, 3)), data.training.labels, strict=True))
    assert not torch.equal(batches[0][1], next(iter(loader))[1])


def test_a_test_file_is_the_whole_test_set_and_leaves_training(frame, tmp_path):
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame[:50].iloc[::-1, ::-1].to_csv(tmp_path / "test.csv", index=False)
    data = prepared(TableData, label="kind", path=tmp_path / "all.csv", test_path=tmp_path / "test.csv")
    np.testing.assert_allclose(data.test.inputs, frame[["eta", "pt"]][49::-1], rtol=1e-6)
    assert sorted(rows(data.training) + rows(data.validation)) == list(range(50, 200))


def test_a_test_file_with_fewer_decimals_also_leaves_training(frame, tmp_path):
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame[:50].round(3).to_csv(tmp_path / "test.csv", index=False)
    data = prepared(TableData, label="kind", path=tmp_path / "all.csv", test_path=tmp_path / "test.csv")
    assert sorted(rows(data.training) + rows(data.validation)) == list(range(50, 200))


@pytest.mark.parametrize("coarse", [False, True])
def test_copies_within_a_file_do_not_leak_unless_they_are_chance(frame, tmp_path, coarse):
    table = frame.round({"pt": -1, "eta": 0}) if coarse else frame
    table.iloc[np.arange(600) % 200].to_csv(tmp_path / "all.csv", index=False)
    data = prepared(TableData, label="kind", path=tmp_path / "all.csv")
    assert set(data.training.identifiers.name).isdisjoint(data.test.identifiers.name) != coarse


@pytest.mark.parametrize(("values", "count"), [([0, 0], 10), ([-999, -1], 60)])
def test_placeholder_rows_stay_in_training(frame, tmp_path, values, count):
    frame.loc[: count - 1, ["pt", "eta"]] = values
    frame.to_csv(tmp_path / "all.csv", index=False)
    data = prepared(TableData, label="kind", path=tmp_path / "all.csv")
    assert min(rows(data.test)) < count
    assert len(data.training) + len(data.validation) + len(data.test) == len(frame)


def test_an_unusable_test_file_says_why(frame, tmp_path):
    frame.to_csv(tmp_path / "all.csv")
    for test, cause in (
        (frame, "leaves none"),
        (frame[:50].assign(kind=frame.kind + 1), "has the label 2"),
        (frame[:50].drop(columns="kind"), "no labels"),
        (frame[:50].drop(columns="pt"), "no column 'pt'"),
    ):
        test.to_csv(tmp_path / "test.csv")
        with pytest.raises(ValueError, match=cause):
            prepared(TableData, label="kind", path=tmp_path / "all.csv", test_path=tmp_path / "test.csv")


def test_a_subclass_needs_only_to_read(tmp_path):
    class NpzData(ClassificationData):
        def read(self, path):
            with np.load(path) as file:
                return Examples(file["x"].astype(np.float32), file.get("y"))

    np.savez(tmp_path / "events.npz", x=np.arange(600).reshape(100, 2, 3), y=np.arange(100) % 4)
    data = prepared(NpzData, path=tmp_path / "events.npz")
    assert data.input_sizes == {"input_shape": [2, 3], "classes": 4}
    np.testing.assert_array_equal(data.test.inputs[:, 0, 0], 6 * np.array(rows(data.test)))
