import gzip

import numpy as np
import pytest


@pytest.fixture
def write_digits():
    """Saves random images and their labels as a set of IDX files, and returns both arrays."""

    def write(folder, name, count, suffix=".gz"):
        images = np.random.default_rng(count).integers(256, size=(count, 5, 4), dtype="u1")
        labels = np.arange(count, dtype="u1") % 3
        for part, array in (("images-idx3", images), ("labels-idx1", labels)):
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            (folder / f"{name}-{part}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )
        return images, labels

    return write
