"""The data modules for handwritten digits: MNIST, and scikit-learn's small set."""

import math
from pathlib import Path
from typing import IO, Any

import numpy as np

from qtorch.data.classification import ClassificationData, Source, existing
from qtorch.data.downloads import fetch
from qtorch.data.examples import Examples
from qtorch.data.readers.content import decompressed
from qtorch.data.readers.formats import read_table
from qtorch.data.readers.limits import require_content

URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
FILES = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


class MNISTData(ClassificationData):
    """Images (N, 1, height, width) in IDX files, gzipped or not, with their labels in files beside them.

    `path` is an image file or a folder. A folder with both official sets is split the official way.
    `download` fetches them from `url`. Other settings are those of `ClassificationData`.
    """

    def __init__(self, download: bool = False, url: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.download, self.url = download, url or URL

    def sources(self) -> tuple[Source, Source | None]:
        path = fetch(self.url, FILES, self.path)[0].parent if self.download else self.path
        if path is None:
            raise ValueError(
                "MNIST is not shipped with qtorch. Fetch it with data.download=true, name a folder of its "
                "IDX files with data.path=FOLDER, or use the built-in 8×8 images with data=digits."
            )
        files = _image_files(existing(path))
        if "train" in files and "t10k" in files:
            return self.source(files["train"]), self.source(files["t10k"])
        return self.source(path), None

    def read(self, path: Path) -> Examples:
        files = _image_files(path)
        if len(files) > 1 and "t10k" not in files:
            raise ValueError(f"{path} holds several sets of images. Name one of the files.")
        file = files.get("t10k") or next(iter(files.values()))
        images = read_idx(file, dimensions=3)[:, None].astype(np.float32)
        label_files = [
            each for each in sorted(file.parent.iterdir()) if _set_name(each, "labels") == _set_name(file)
        ]
        if not label_files or _set_name(file) is None:
            return Examples(images)
        labels = read_idx(label_files[0], dimensions=1).astype(np.int64)
        if len(labels) != len(images):
            raise ValueError(
                f"{file} has {len(images):,} images, but {label_files[0]} has {len(labels):,} labels."
            )
        return Examples(images, labels)


class DigitsData(MNISTData):
    """Scikit-learn's 1,797 images (N, 1, 8, 8), with pixels from 0 to 16.

    Other files are IDX, or tables with the columns pixel_0_0 to pixel_7_7 and target.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(download=False, **settings)

    def sources(self) -> tuple[Source, Source | None]:
        if self.path is not None:
            return self.source(self.path), None
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = Examples(digits.images[:, None].astype(np.float32), digits.target)
        return Source(images, "from scikit-learn's 8×8 digits"), None

    def read(self, path: Path) -> Examples:
        if path.is_dir() or "idx" in path.name.lower():
            return super().read(path)
        pixels = [f"pixel_{row}_{column}" for row, column in np.ndindex(8, 8)]
        table = read_table(path, pixels)
        images = np.column_stack([table.numbers(name) for name in pixels]).astype(np.float32)
        return Examples(images.reshape(-1, 1, 8, 8), table.labels("target") if "target" in table else None)


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """The array of unsigned bytes in an IDX file, which must have this many `dimensions`."""
    try:
        with decompressed(path) as stream:
            return _decode_idx(path, stream, dimensions)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _decode_idx(path: Path, stream: IO[bytes], dimensions: int) -> np.ndarray:
    header = stream.read(length := 4 + 4 * dimensions)
    if len(header) < length or header[:4] != bytes([0, 0, 8, dimensions]):
        raise ValueError(f"it is not an IDX file of {'images' if dimensions == 3 else 'labels'}.")
    shape = np.frombuffer(header, ">u4", offset=4).tolist()
    require_content(path, size := math.prod(shape))
    content = stream.read(size + 1)
    if len(content) != size or 0 in shape[1:]:
        raise ValueError(f"it is damaged: its length does not fit the shape {shape} that it declares.")
    return np.frombuffer(content, np.uint8).reshape(shape)


def _set_name(file: Path, part: str = "images") -> str | None:
    """The "train" of train-images-idx3-ubyte.gz. None if the file is not named as that `part` of a set."""
    name, found, _ = file.name.lower().partition(part)
    return name.rstrip("-_") if found and file.is_file() and not name.startswith(".") else None


def _image_files(path: Path) -> dict[str | None, Path]:
    """The image file `path`, or those in that folder, by the name of their set."""
    if not path.is_dir():
        return {_set_name(path): path}
    files = {_set_name(file): file for file in sorted(path.iterdir()) if _set_name(file) is not None}
    if not files:
        raise FileNotFoundError(f"The folder {path} has no file named like train-images-idx3-ubyte.gz.")
    return files
