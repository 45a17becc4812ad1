"""What the data modules of separate examples share: classes, the split, event weights and batches."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import LightningDataModule

from qtorch.arguments import Count, Seed, Share, checked
from qtorch.checks import require_fractions
from qtorch.data import format1
from qtorch.data.batches import Batches
from qtorch.data.examples import MEMORY_VALUES, Examples
from qtorch.data.familiar import measure_sizes, row_marks, sampled_rows, unit_warnings
from qtorch.data.labels import Label, class_indices, find_classes, sorted_labels
from qtorch.data.purposes import WITHOUT_CLASSES, Purpose, anomaly_classes, as_background, split_background
from qtorch.data.readers.formats import title_of
from qtorch.data.splits import at_most, split_rows
from qtorch.data.weights import balanced, positive_weights
from qtorch.nn.kernel import WeightedBatch

log = logging.getLogger(__name__)

SAMPLES = Path(__file__).parent / "samples"
EVALUATION_ROWS = 2048
_FITTING_ROWS = 20_000


class Source(NamedTuple):
    """Examples and where they came from, in words that follow a count."""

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
        positive: Of two classes, the one that `score` and the efficiencies refer to. It is needed where the
            labels are names without an evident order.
        balance: Whether each class has the same total weight in the loss. By default it does if the events
            have weights. The metrics always use the physical weights.

    Of two numbered classes, the higher is the positive one. Names decide only where they leave no doubt, as
    with `signal` beside any other name, any name beside `background` or `QCD`, or `bbar` beside `b`. Among
    more than two classes, labels that differ only in letter case are an error, unless `classes` lists them.

    Copies of a row go to the same side of the split, and copies of the rows of `test_path` are left out of
    training, even if they have fewer decimals. Equal rows are no copies if their labels differ, if they are
    placeholders such as all zeros, or if the features are so coarse that rows repeat by chance. Inputs of
    over 256 MB that stay on disk are not compared.
    """

    purpose: Purpose = "classification"
    """What the examples are for, which a task sets before `setup`. "regression" and "generation" have no
    `classes`. With "anomalies", the first class is the background, and only the test has any other"""
    _is_format1 = False

    @checked
    def __init__(
        self,
        path: Any = None,
        test_path: Any = None,
        classes: Sequence[Label] | None = None,
        validation_fraction: Share = 0.15,
        test_fraction: Share = 0.2,
        train_size: Count | None = None,
        validation_size: Count | None = 10_000,
        test_size: Count | None = None,
        batch_size: Count | None = 128,
        split_seed: Seed = 0,
        positive: Label | None = None,
        balance: bool | None = None,
    ) -> None:
        super().__init__()
        require_fractions(validation_fraction, test_fraction)
        self.sizes = {"train_size": train_size, "validation_size": validation_size, "test_size": test_size}
        self.path, self.test_path, self.chosen_classes = path, test_path, classes
        self.validation_fraction, self.test_fraction = validation_fraction, test_fraction
        self.batch_size, self.split_seed = batch_size, split_seed
        self.positive, self.balance = positive, balance
        self.yields: list[float] = []
        """For each class, the sum of the physical weights of all its rows, whatever their split"""
        self.classes: list[Label] = []
        self.input_shape: list[int] = []
        self.origins: dict[str, str] = {}
        self.generated = False
        self.trained_rows: torch.Tensor | None = None
        """Fingerprints of the training and validation rows, if a saved state has them"""
        self._sizes: dict[str, list[float]] = {}
        self._was_balanced = False

    @abstractmethod
    def read(self, path: Path) -> Examples:
        """The examples in a file, with labels if it has them."""

    def follow_format1(self) -> None:
        """Choose features, order classes, split and weight as release 0.2.0 did, for a run that it began."""
        self._is_format1, self.balance = True, False

    def sources(self) -> tuple[Source, Source | None]:
        """The data to split, and the test set if it is separate. Override this for data that has no path."""
        if self.path is None:
            raise ValueError("Give the file to train on with data.path=FILE.")
        return self.source(self.path), None

    def source(self, path: str | Path) -> Source:
        """The examples at `path`."""
        return source_at(self.open(path), title_of(Path(str(path))))

    def open(self, path: str | Path) -> Examples:
        """`read`, checked against the shape of the training inputs."""
        return self._checked_shape(self.read(existing(path)), title_of(Path(str(path))))

    @property
    def _is_trained(self) -> bool:
        return bool(self.classes)

    def _checked_shape(self, examples: Examples, path: object) -> Examples:
        """The `examples` from `path`, if their inputs have the shape of those that were read first."""
        if not len(examples) and not self._is_trained:  # A trained model scores any number of rows.
            raise ValueError(f"{path} holds no examples.")
        shape = list(examples.inputs.shape[1:])
        if self.input_shape and shape != self.input_shape:
            raise ValueError(f"{path} has inputs of shape {shape}, but training has {self.input_shape}.")
        self.input_shape = shape
        return examples

    def setup(self, stage: str | None = None) -> None:
        if self.origins:
            return
        self._sizes = {}
        main, separate = self.sources()
        self.input_shape = list(main.examples.inputs.shape[1:])
        if self.test_path is not None:
            if _is_same_file(self.path, self.test_path):
                raise ValueError(
                    "data.path and data.test_path are the same, which leaves nothing to train on."
                )
            separate = self.source(self.test_path)
        self.classes = self._find_classes([main] if separate is None else [main, separate])
        self._split(self._known_classes(main), None if separate is None else self._known_classes(separate))
        self.generated = main.generated or (separate or main).generated
        self.origins = {"training": main.origin, "validation": main.origin, "test": (separate or main).origin}

    @property
    def input_sizes(self) -> dict[str, Any]:
        """What the network must accept and return."""
        if self.purpose == "anomalies":
            return {"input_shape": self.input_shape}
        return {"input_shape": self.input_shape, "classes": len(self.classes)}

    @property
    def feature_names(self) -> list[str]:
        """A name for each column of inputs (N, features). An image or a series has one name."""
        return (
            [f"feature {n}" for n in range(self.input_shape[0])]
            if len(self.input_shape) == 1
            else ["a value"]
        )

    @property
    def weighs_by_sample(self) -> bool:
        """Whether the physical weight of a row depends on its sample, which a new file does not name."""
        return False

    def score_meaning(self) -> str:
        """What the model's output is the probability of, in a sentence."""
        subject = f"The score is the probability of class {self.classes[1]}"
        is_balanced = self._is_balanced(self.training) if self.origins else self._was_balanced
        mixture = "if all classes were equally likely" if is_balanced else "in the training set's mixture"
        return f"{subject if len(self.classes) == 2 else 'Each probability is that of its class'} {mixture}."

    def unit_warnings(self, examples: Examples) -> list[str]:
        """A line if new `examples` are far larger or smaller than those of a saved state's training."""
        rows = sampled_rows(examples.inputs.shape)
        return unit_warnings(self._sizes, self._measured(examples, rows)) if len(rows) else []

    def class_indices(self, examples: Examples) -> np.ndarray:
        """The position (N,) of each example's label among `classes`, or −1. Without classes, 0."""
        if self.purpose in WITHOUT_CLASSES:
            return np.zeros(len(examples), np.int64)
        assert examples.labels is not None
        return class_indices(examples.labels, self.classes)

    def describe(self) -> list[str]:
        """One line for each split, with its size and origin, and one on the classes."""
        lines = [
            f"{name.capitalize()}: {len(getattr(self, name)):,} examples {origin}"
            for name, origin in self.origins.items()
        ]
        scored = f"; score is the probability of {self.classes[1]}" if len(self.classes) == 2 else ""
        if self.purpose == "classification":
            lines.append(f"Classes: {', '.join(map(str, self.classes))}{scored}")
        if self.origins and self._is_balanced(self.training):
            lines.append(
                "Training gives each class the same total weight, so a score is the probability for equally "
                "likely classes. The test metrics use the physical weights"
            )
        if (
            self.origins
            and self.training.weights is not None
            and (count := (self.training.weights < 0).sum())
        ):
            lines.append(f"{count:,} negative weights are spread over the training events that resemble them")
        return lines

    def training_sample(self, rows: int = _FITTING_ROWS) -> WeightedBatch:
        """One batch of at most `rows` training examples, and of no more than fit in memory."""
        rows = min(rows, MEMORY_VALUES // int(np.prod(self.input_shape)))
        return self.one_batch(at_most(self.training, rows, self.split_seed))

    def one_batch(self, examples: Examples) -> WeightedBatch:
        """Inputs (N, ...), class indices (N,) and the loss's weights (N,) of all the `examples`.

        A regression has (N, targets, 2) in place of the classes: each target, and its error or else its
        spread in training.
        """
        return self._collator(_whole(examples))(np.arange(len(examples)))

    def train_dataloader(self) -> Batches[WeightedBatch]:
        size = self.batch_size or len(_whole(self.training))
        return Batches(len(self.training), size, self._collator(self.training), training=True)

    def val_dataloader(self) -> Batches[WeightedBatch]:
        return Batches(len(self.validation), EVALUATION_ROWS, self._collator(self.validation))

    def test_dataloader(self) -> Batches[WeightedBatch]:
        return Batches(len(self.test), EVALUATION_ROWS, self._collator(self.test))

    predict_dataloader = test_dataloader

    def state_dict(self) -> dict[str, Any]:
        """What reading new files needs to know of the training data."""
        if self.origins and not self._sizes:
            self._remember_training()
        return {
            "purpose": self.purpose,
            "classes": self.classes,
            "input_shape": self.input_shape,
            "generated": self.generated,
            "balanced": self._was_balanced,
            "sizes": self._sizes,
            "trained_rows": self.trained_rows,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.classes, self.input_shape = state_dict["classes"], state_dict["input_shape"]
        self.generated = state_dict["generated"]
        # Release 0.2.0 saved none of these.
        self._was_balanced, self._sizes = state_dict.get("balanced", False), state_dict.get("sizes", {})
        self.trained_rows = state_dict.get("trained_rows")
        self.purpose = state_dict.get("purpose", "classification")

    def _remember_training(self) -> None:
        self._was_balanced = self._is_balanced(self.training)
        classes = self.class_indices(self.training)
        members = [np.flatnonzero(classes == index) for index in np.unique(classes)]
        parts = [
            self._measured(self.training, rows[sampled_rows([len(rows), len(members), *self.input_shape])])
            for rows in members
        ]
        sizes = {name: measure_sizes([part[name] for part in parts]) for name in parts[0]}
        self._sizes = {name: list(each) for name, each in sizes.items() if each}
        if self.training.fits_in_memory and self.validation.fits_in_memory:
            self.trained_rows = row_marks(
                [np.asarray(part.inputs) for part in (self.training, self.validation)]
            )

    def _measured(self, examples: Examples, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The values that these `rows` have, by the `feature_names`."""
        inputs, names = np.asarray(examples.inputs[rows]), self.feature_names
        return dict(zip(names, inputs.reshape(-1, len(names)).T, strict=True))

    def _collator(self, examples: Examples) -> Callable[[np.ndarray], WeightedBatch]:
        """Cuts a batch as one slice of each array. The weights of all the `examples` have a mean of 1."""
        weights = next(
            each
            for each in (examples.loss_weights, examples.weights, np.ones(len(examples)))
            if each is not None
        )
        truth = self.class_indices(examples)
        if (targets := examples.targets) is not None:
            if (errors := examples.target_errors) is None:
                spreads = np.asarray(self.training.targets).std(axis=0)
                errors = np.broadcast_to(np.where(spreads > 0, spreads, 1), targets.shape)
            truth = np.stack([targets, errors], axis=2)
        arrays = (examples.inputs, truth, (weights / weights.mean()).astype(np.float32))

        def collate(rows: np.ndarray) -> WeightedBatch:
            inputs, classes, weights = (torch.from_numpy(np.asarray(array[rows])) for array in arrays)
            return inputs, classes, weights

        return collate

    def _find_classes(self, sources: Sequence[Source]) -> list[Label]:
        """Those of the first source. An anomaly's signal may be in the separate test set alone."""
        if self.purpose in WITHOUT_CLASSES:
            return []
        labels = [source.examples.labels for source in sources if source.examples.labels is not None]
        if self.purpose == "anomalies":
            return anomaly_classes(
                np.concatenate(labels) if labels else np.zeros(1, int), self.chosen_classes, self.positive
            )
        for source in sources:
            if source.examples.labels is None:
                name = source.origin.removeprefix("from ")
                raise ValueError(f"{name} has no labels, which training and testing need.")
        chosen = self.chosen_classes
        if chosen is None and self._is_format1:
            chosen = sorted_labels(labels[0])
        return find_classes(labels[0], chosen, self.positive)

    def _known_classes(self, source: Source) -> Examples:
        examples = source.examples.loaded()
        if self.purpose == "anomalies":
            examples = as_background(examples, self.classes[0])
        known = self.class_indices(examples) >= 0
        if self.chosen_classes is None and not known.all():
            assert examples.labels is not None
            raise ValueError(
                f"The data {source.origin} has the label {examples.labels[~known].tolist()[0]!r}, "
                f"but the training classes are {self.classes}."
            )
        return examples if known.all() else examples.take(np.flatnonzero(known))

    def _split(self, pool: Examples, test: Examples | None) -> None:
        """Set `training`, `validation` and `test`, which is drawn from the `pool` unless it is given."""
        if test is not None and pool.weights is not None and test.weights is None:
            raise ValueError("The test data lacks the event weights that the training data has.")
        rows = self._split_rows(pool, test)
        if (self.sizes["train_size"] or 0) > len(rows[0]):
            raise ValueError(f"data.train_size exceeds the {len(rows[0]):,} examples left for training.")
        whole = [pool.take(rows[0]), pool.take(rows[1]), pool.take(rows[2]) if test is None else test]
        totals = [self._class_totals(part) for part in whole]
        self.yields = np.sum(totals, axis=0).tolist()
        parts = []
        for (setting, size), uncut, total in zip(self.sizes.items(), whole, totals, strict=True):
            if (part := at_most(uncut, size, self.split_seed)) is not uncut:
                total = self._class_totals(part)
            if self.purpose == "anomalies" and setting != "test_size":
                total = total[:1]
            if not (total > 0).all():
                which = f", of class {self.classes[total.argmin()]!r}" if self.classes else ""
                raise ValueError(
                    f"The {setting.removesuffix('_size')} set has no example, or no positive total weight"
                    f"{which}. Add data, or raise data.{setting}."
                )
            parts.append(part.loaded())
        self.training, self.validation = self._with_loss_weights(parts[:2])
        self.test = parts[2]

    def _split_rows(self, pool: Examples, test: Examples | None) -> list[np.ndarray]:
        fractions = self.validation_fraction, self.test_fraction
        if self.purpose == "anomalies":
            return split_background(pool, self.classes[0], fractions, test, self.split_seed)
        split = format1.split_rows if self._is_format1 else split_rows
        return split(pool, *fractions, test, self.split_seed)

    def _class_totals(self, examples: Examples) -> np.ndarray:
        return np.bincount(self.class_indices(examples), examples.weights, minlength=len(self.classes) or 1)

    def _is_balanced(self, examples: Examples) -> bool:
        if self.purpose != "classification":
            return False
        return examples.weights is not None if self.balance is None else self.balance

    def _with_loss_weights(self, parts: Sequence[Examples]) -> Sequence[Examples]:
        if parts[0].weights is None and not self.balance:
            return parts
        classes = [self.class_indices(part) for part in parts]
        weights = positive_weights(parts, classes)
        if self._is_balanced(parts[0]):
            weights = list(map(balanced, weights, classes))
        return [replace(part, loss_weights=each) for part, each in zip(parts, weights, strict=True)]


def source_at(examples: Examples, path: str | Path) -> Source:
    """The `examples` that were read from `path`."""
    if (file := Path(str(path)).expanduser()).resolve().parent == SAMPLES.resolve():
        return Source(examples, f"from the GENERATED sample {file.name} (Pythia 8)", True)
    return Source(examples, f"from {path}")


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


def _is_same_file(*names: object) -> bool:
    paths = [Path(name).expanduser() for name in names if isinstance(name, str | Path)]
    return len(paths) == 2 and all(path.is_file() for path in paths) and paths[0].samefile(paths[1])
