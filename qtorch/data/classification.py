"""What every classifier's data module shares: classes, the split, event weights and batches."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import LightningDataModule

from qtorch.arguments import Count, Seed, Share, checked
from qtorch.checks import require_fractions
from qtorch.data.batches import Batches
from qtorch.data.examples import MEMORY_VALUES, Examples
from qtorch.data.labels import Label, class_indices, find_classes
from qtorch.data.splits import at_most, split_off, without_test_rows
from qtorch.nn.kernel import Batch

log = logging.getLogger(__name__)

SAMPLES = Path(__file__).parent / "samples"
EVALUATION_ROWS = 2048
_FITTING_ROWS = 20_000


class Source(NamedTuple):
    """Labelled examples and where they came from, in words that follow a count."""

    examples: Examples
    origin: str
    generated: bool = False


class ClassificationData(LightningDataModule, ABC):
    """Examples split into `training`, `validation` and `test`. A subclass supplies `read`.

    Args:
        path: The data. Without it, the subclass's built-in data is used.
        test_path: If given, the whole test set.
        classes: The labels to keep, in order. The second of two is the one that `score` refers to.
        validation_fraction, test_fraction: Shares of the rows of `path`, in each class alike.
        train_size: Train on exactly this many examples.
        validation_size, test_size: Use at most this many examples.
        batch_size: The most examples in a training step, over all processes. None takes them all.
        split_seed: Decides the split. It is apart from the run's seed, so that all runs share one test set.
    """

    @checked
    def __init__(
        self,
        path: str | None = None,
        test_path: str | None = None,
        classes: Sequence[Label] | None = None,
        validation_fraction: Share = 0.15,
        test_fraction: Share = 0.2,
        train_size: Count | None = None,
        validation_size: Count | None = 10_000,
        test_size: Count | None = None,
        batch_size: Count | None = 128,
        split_seed: Seed = 0,
    ) -> None:
        super().__init__()
        require_fractions(validation_fraction, test_fraction)
        self.sizes = {"train_size": train_size, "validation_size": validation_size, "test_size": test_size}
        self.path, self.test_path, self.chosen_classes = path, test_path, classes
        self.validation_fraction, self.test_fraction = validation_fraction, test_fraction
        self.batch_size, self.split_seed = batch_size, split_seed
        self.classes: list[Label] = []
        self.input_shape: list[int] = []
        self.origins: dict[str, str] = {}
        self.generated = False

    @abstractmethod
    def read(self, path: Path) -> Examples:
        """The examples in a file, with labels if it has them."""

    def sources(self) -> tuple[Source, Source | None]:
        """The data to split, and the test set if it is separate. Override this for data that has no path."""
        if self.path is None:
            raise ValueError("Give the file to train on with data.path=FILE.")
        return self.source(self.path), None

    def source(self, path: str | Path) -> Source:
        """The labelled examples at `path`."""
        examples = self.open(path)
        if examples.labels is None:
            raise ValueError(f"{path} has no labels, which training and testing need.")
        if existing(path).resolve().parent == SAMPLES.resolve():
            return Source(examples, f"from the GENERATED sample {existing(path).name} (Pythia 8)", True)
        return Source(examples, f"from {path}")

    def open(self, path: str | Path) -> Examples:
        """`read`, checked against the shape of the training inputs."""
        examples = self.read(existing(path))
        if not len(examples):
            raise ValueError(f"{path} holds no examples.")
        shape = list(examples.inputs.shape[1:])
        if self.input_shape and shape != self.input_shape:
            raise ValueError(f"{path} has inputs of shape {shape}, but training has {self.input_shape}.")
        self.input_shape = shape
        return examples

    def setup(self, stage: str | None = None) -> None:
        if self.origins:
            return
        main, separate = self.sources()
        self.input_shape = list(main.examples.inputs.shape[1:])
        if self.test_path is not None:
            test_path = existing(self.test_path)
            if self.path is not None and test_path.is_file() and test_path.samefile(existing(self.path)):
                raise ValueError(
                    "data.path and data.test_path are the same, which leaves nothing to train on."
                )
            separate = self.source(self.test_path)
        assert main.examples.labels is not None
        self.classes = find_classes(main.examples.labels, self.chosen_classes)
        self._split(self._known_classes(main), None if separate is None else self._known_classes(separate))
        self.generated = main.generated or (separate or main).generated
        self.origins = {"training": main.origin, "validation": main.origin, "test": (separate or main).origin}

    @property
    def input_sizes(self) -> dict[str, Any]:
        """What the network must accept and return."""
        return {"input_shape": self.input_shape, "classes": len(self.classes)}

    def class_indices(self, examples: Examples) -> np.ndarray:
        """The position (N,) of each example's label among `classes`, or −1."""
        assert examples.labels is not None
        return class_indices(examples.labels, self.classes)

    def describe(self) -> list[str]:
        """One line for each split, with its size and origin, and one on the classes."""
        lines = [
            f"{name.capitalize()}: {len(getattr(self, name)):,} examples {origin}"
            for name, origin in self.origins.items()
        ]
        scored = f"; score is the probability of {self.classes[1]}" if len(self.classes) == 2 else ""
        return [*lines, f"Classes: {', '.join(map(str, self.classes))}{scored}"]

    def training_sample(self, rows: int = _FITTING_ROWS) -> Batch:
        """One batch of at most `rows` training examples, and of no more than fit in memory."""
        rows = min(rows, MEMORY_VALUES // int(np.prod(self.input_shape)))
        return self.one_batch(at_most(self.training, rows, self.split_seed))

    def one_batch(self, examples: Examples) -> Batch:
        """Inputs (N, ...), class indices (N,) and weights (N,) of all the `examples`."""
        return self._collator(_whole(examples))(np.arange(len(examples)))

    def train_dataloader(self) -> Batches[Batch]:
        size = self.batch_size or len(_whole(self.training))
        return Batches(len(self.training), size, self._collator(self.training), training=True)

    def val_dataloader(self) -> Batches[Batch]:
        return Batches(len(self.validation), EVALUATION_ROWS, self._collator(self.validation))

    def state_dict(self) -> dict[str, Any]:
        """What reading new files needs to know of the training data."""
        return {"classes": self.classes, "input_shape": self.input_shape, "generated": self.generated}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.classes, self.input_shape = state_dict["classes"], state_dict["input_shape"]
        self.generated = state_dict["generated"]

    def _collator(self, examples: Examples) -> Callable[[np.ndarray], Batch]:
        """Cuts a batch as one slice of each array. The weights of all the `examples` have a mean of 1."""
        weights = np.ones(len(examples)) if examples.weights is None else examples.weights
        arrays = (
            examples.inputs,
            self.class_indices(examples),
            (weights / weights.mean()).astype(np.float32),
        )

        def collate(rows: np.ndarray) -> Batch:
            inputs, classes, weights = (torch.from_numpy(np.asarray(array[rows])) for array in arrays)
            return inputs, classes, weights

        return collate

    def _known_classes(self, source: Source) -> Examples:
        examples = source.examples.loaded()
        known = self.class_indices(examples) >= 0
        if self.chosen_classes is None and not known.all():
            assert examples.labels is not None
            raise ValueError(
                f"The data {source.origin} has the label {examples.labels[~known].tolist()[0]!r}, "
                f"but the training classes are {self.classes}."
            )
        return examples if known.all() else examples.take(np.flatnonzero(known))

    def _split(self, pool: Examples, test: Examples | None) -> None:
        seed, least, total = self.split_seed, len(self.classes), len(pool)
        if test is None:
            pool, test = split_off(pool, max(least, round(self.test_fraction * total)), seed)
        elif pool.weights is not None and test.weights is None:
            raise ValueError("The test data lacks the event weights that the training data has.")
        pool = _positive_weights(without_test_rows(pool, test))
        training, validation = split_off(pool, max(least, round(self.validation_fraction * total)), seed)
        if (self.sizes["train_size"] or 0) > len(training):
            raise ValueError(f"data.train_size exceeds the {len(training):,} examples left for training.")
        parts = []
        for (setting, size), part in zip(self.sizes.items(), (training, validation, test), strict=True):
            part = at_most(part, size, seed)
            totals = np.bincount(self.class_indices(part), part.weights, minlength=least)
            if not (totals > 0).all():
                raise ValueError(
                    f"The {setting.removesuffix('_size')} set has no example, or no positive total weight, "
                    f"of class {self.classes[totals.argmin()]!r}. Add data, or raise data.{setting}."
                )
            parts.append(part.loaded())
        self.training, self.validation, self.test = parts


def existing(path: str | Path) -> Path:
    """`path` as a Path, if it exists. A folder named 2021 arrives from the command line as a number."""
    found = Path(str(path)).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"The data path {found} does not exist.")
    return found


def _whole(examples: Examples) -> Examples:
    if not examples.fits_in_memory:
        raise ValueError(f"{len(examples):,} examples are too many for one batch. Set data.train_size.")
    return examples


def _positive_weights(examples: Examples) -> Examples:
    """A negative weight rewards mistakes without limit, so such events count only in the test metrics."""
    if examples.weights is None or (examples.weights > 0).all():
        return examples
    log.warning(
        "%d events of negative or zero weight are left out of training and validation. "
        "Test metrics count every event with its sign.",
        (examples.weights <= 0).sum(),
    )
    return examples.take(np.flatnonzero(examples.weights > 0))
