import numpy as np
import pytest
from sklearn.datasets import load_digits

from qtorch.data import DigitsData, MNISTData


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_folder_with_both_sets_is_split_the_official_way(write_digits, tmp_path, suffix):
    write_digits(tmp_path, "train", 60, suffix)
    images, labels = write_digits(tmp_path, "t10k", 30, suffix)
    data = MNISTData(path=tmp_path)
    data.setup()
    np.testing.assert_array_equal(data.test.inputs[:, 0], images)
    np.testing.assert_array_equal(data.test.labels, labels)
    assert len(data.training) + len(data.validation) == 60


def test_images_need_no_labels_to_be_read(write_digits, tmp_path):
    write_digits(tmp_path, "new", 7)
    (tmp_path / "new-labels-idx1-ubyte.gz").unlink()
    examples = MNISTData().open(tmp_path)
    assert (len(examples), examples.labels) == (7, None)


def test_mnist_without_a_path_says_what_to_do():
    with pytest.raises(ValueError, match=r"data\.download=true.*data=digits"):
        MNISTData().setup()


@pytest.mark.parametrize(
    ("suffix", "length", "cause"), [("", 100, "length"), ("", 3, "not an IDX"), (".gz", 100, "damaged")]
)
def test_a_truncated_file_says_so(write_digits, tmp_path, suffix, length, cause):
    write_digits(tmp_path, "train", 60, suffix)
    file = tmp_path / f"train-images-idx3-ubyte{suffix}"
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(ValueError, match=cause):
        MNISTData(path=tmp_path).setup()


def test_small_digits_are_read_from_a_table(tmp_path):
    digits = load_digits(as_frame=True)
    digits.frame[:20].to_csv(tmp_path / "digits.csv")
    examples = DigitsData().open(tmp_path / "digits.csv")
    np.testing.assert_array_equal(examples.inputs[:, 0], digits.images[:20])
    np.testing.assert_array_equal(examples.labels, digits.target[:20])


def test_a_file_that_a_browser_unpacked_may_keep_its_name(write_digits, tmp_path):
    write_digits(tmp_path, "new", 7, "")
    (tmp_path / "new-images-idx3-ubyte").rename(tmp_path / "new-images-idx3-ubyte.gz")
    assert len(MNISTData().open(tmp_path)) == 7
