"""The data module for a user's own tables and ntuples."""

from collections.abc import Mapping, Sequence
from copy import copy
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from qtorch.arguments import Number, Positive, Whole, checked
from qtorch.data import format1
from qtorch.data.classification import ClassificationData, Source, source_at
from qtorch.data.copies import fingerprints
from qtorch.data.examples import Examples
from qtorch.data.feature_checks import check_features, choose_features, is_identifier
from qtorch.data.labels import class_indices
from qtorch.data.purposes import (
    WITHOUT_CLASSES,
    anomaly_classes,
    read_targets,
    refuse_copies_of_targets,
    refuse_unnamed_label,
    require_complete,
)
from qtorch.data.readers.formats import Format, title_of
from qtorch.data.readers.table import column_key
from qtorch.data.readers.table_file import TableFile
from qtorch.data.selection.events import Events
from qtorch.data.selection.missing import fill, fit_placeholders
from qtorch.data.selection.samples import Files, Sample, configured_samples, find_parts
from qtorch.data.selection.selection import Request, Selection
from qtorch.data.selection.syntax import names_in
from qtorch.data.splits import log_copies_in_folds
from qtorch.data.table_settings import as_names, as_text, one_or_more, require_consistent, require_purpose
from qtorch.data.toys import toy_dileptons, toy_showers, toy_top_pairs

MAX_FOLDS = 100

_TOYS = {"anomalies": toy_dileptons, "regression": toy_showers, "generation": toy_top_pairs}


class TableData(ClassificationData):
    """One example for each selected row of ROOT, Parquet, HDF5, NumPy or text files, or of a DataFrame.

    Wherever a column is asked for, an expression such as `Jet_pt[0]` or `tau2/tau1` will do. Wherever a file
    is, so will a glob, `FILE:TREE`, a DataFrame, a dictionary of arrays, or a list of these.

    Args:
        label: The column of class labels.
        features: The columns to learn from. By default, all that hold one number in each row, except
            constants, identifiers, copies of the label, and columns that have another use.
        weight: The column of event weights.
        identifiers: The columns to copy to the predictions. By default, all that have no other use; but of a
            ROOT file, only those that are read anyway or are named like an event number.
        tree: The tree of a ROOT file, or the key of an HDF5 file, if it has several.
        encoding: That of a text file.
        decimal_comma: Says that 1,234 is not a thousand, in a file where no other number shows it.
        header: If false, the columns of a text file are named 0, 1, ….
        signal, background: The files of class 1 and of class 0, in place of `path` and `label`.
        samples: By name, each sample's `files`, `class`, and `cross_section` (pb) or `yield`.
        luminosity: In fb⁻¹, for samples with a cross-section.
        cut: The condition that a row must meet.
        exclude: Columns that are no features. `*` stands for any text.
        missing: Numbers that stand for a missing value, such as −999.
        spectators: Columns that the analysis may use and the model does not see, such as a mass.
        folds: The number of folds of a cross-validation.
        fold_by: A column of whole numbers, whose remainder on division by `folds` is a row's fold. By
            default, a fingerprint of the row's features.
        target: The column or columns that a regression predicts.
        target_error: For each target, the column of its standard error. The loss is then χ².
        holdout: If false, a regression is fitted to all rows and judged on the same, as a curve is.
        settings: Those of `ClassificationData`.

    A default feature stops the run if it all but gives the label or the weight, as judged in up to 4,000
    rows. It gives the label, or the weight's sign, if a small decision tree on that column alone gets 98% of
    each class right on average, in rows that it has not seen. For a column of up to 100 whole numbers, 94% is
    enough. It gives the weight if their rank correlation reaches 0.95 in some class. A listed feature only
    gets a warning for this, unless it is a copy of the label.

    Rows of zero weight take no part in training, and a missing weight is an error there. `missing` does not
    apply to labels, weights and identifiers. All folds share the placeholders for missing values. With
    several files, rows are counted in the order of the samples (background before signal) and then of their
    files.

    A text file may have any line ends, blank rows, a title above its header, and the `# ` that
    `numpy.savetxt` writes. An HDF5 file with Blosc compression needs the extra `blosc`.
    """

    optional_columns: Sequence[str] = ()
    """Further columns that a subclass's `examples` uses if the files have them"""

    @checked
    def __init__(
        self,
        label: str | None = None,
        features: Sequence[str] | None = None,
        weight: str | None = None,
        identifiers: Sequence[str] | None = None,
        tree: str | None = None,
        encoding: str = "utf-8",
        decimal_comma: bool = False,
        header: bool = True,
        signal: Files | None = None,
        background: Files | None = None,
        samples: Mapping[str, Any] | None = None,
        luminosity: Positive | None = None,
        cut: str | None = None,
        exclude: Sequence[str] | None = None,
        missing: Number | Sequence[Number] | None = None,
        spectators: Sequence[str] | None = None,
        folds: Annotated[Whole, Field(ge=2, le=MAX_FOLDS)] | None = None,
        fold_by: str | None = None,
        target: str | Sequence[str] | None = None,
        target_error: str | Sequence[str] | None = None,
        holdout: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.label, self.weight, self.cut, self.fold_by = map(as_text, (label, weight, cut, fold_by))
        self.features, self.identifiers = as_names("features", features), as_names("identifiers", identifiers)
        self.exclude, self.spectators = (
            as_names("exclude", exclude) or [],
            as_names("spectators", spectators) or [],
        )
        self.samples, self.luminosity = configured_samples(signal, background, samples), luminosity
        self.missing = (
            [] if missing is None else list(missing) if isinstance(missing, Sequence) else [missing]
        )
        self.format = Format(as_text(tree), str(encoding), decimal_comma, header)
        self.folds, self.holdout = folds, holdout
        self.targets, self.target_errors = one_or_more(target), one_or_more(target_error)
        if self.targets:
            self.purpose = "regression"
        self.directory: Path | None = None
        """Where relative names of files lead from, if not from the working folder"""
        self.placeholders: np.ndarray | None = None
        """What a missing value of each feature becomes, (features,), once the data is set up"""
        self._summary: list[str] = []
        if self.features is not None:
            self.features = [name for name in self.features if not self._is_excluded(name)]
        require_consistent(self)

    @property
    def selection(self) -> Selection:
        """The cut, the weight and the format that apply to every file."""
        return Selection(self.cut, self.weight, self.luminosity, self.missing, self.format, self.directory)

    @property
    def feature_names(self) -> list[str]:
        return self.features or []

    @property
    def input_sizes(self) -> dict[str, Any]:
        if self.purpose == "regression":
            return {"input_shape": self.input_shape, "targets": len(self.targets)}
        return {"columns": self.input_shape[0]} if self.purpose == "generation" else super().input_sizes

    @property
    def weighs_by_sample(self) -> bool:
        return any(sample.is_weighted for sample in self.samples)

    def input_files(self) -> list[Path]:
        """Every file that training and testing read."""
        named = [*(sample.files for sample in self.samples), self.path, self.test_path]
        parts = find_parts([files for files in named if files is not None], self.directory)
        return list(dict.fromkeys(part.origin for part in parts if isinstance(part.origin, Path)))

    def sources(self) -> tuple[Source, Source | None]:
        if self._is_toy:
            self.label = "signal" if self.purpose == "anomalies" else None
            return Source(self.open(_TOYS[self.purpose]()), "of GENERATED toy events", True), None
        if not self.samples:
            return super().sources()
        examples = self.examples(self._events(self.samples))
        names = ", ".join(sample.name for sample in self.samples)
        # The list would suggest that a detector is trained on the signal too.
        return Source(
            examples, "from these samples" if self.purpose == "anomalies" else f"from {names}"
        ), None

    def source(self, path: Files) -> Source:
        return source_at(self.open(path), self._title(path))

    def open(self, path: Files) -> Examples:
        """The examples that pass the cut. Those of a trained model come with the rows that it `rejected`."""
        files: Any = Path(path).expanduser() if isinstance(path, str) else path
        return self._checked_shape(self.read(files), self._title(path))

    def read(self, path: Path) -> Examples:
        return self.examples(self._events([Sample(name="Data", files=path)]))

    def examples(self, table: Events) -> Examples:
        """The examples in `table`. The first table that is read decides the features."""
        is_first, is_trained = not self.input_shape, self._is_trained
        if not len(table) and not is_trained:
            raise ValueError(f"No row of {table.title} passes the cut.")
        labels = self._labels(table, is_first)
        if is_first:
            self._decide_features(table, labels)
            self._summary = table.summary() if self.samples or self.cut else []
        assert self.features is not None
        inputs = self._inputs(table)
        if self.purpose == "generation":
            for name, values in zip(self.features, inputs.T, strict=True):
                require_complete(table, name, values)
        folds = None if self.folds is None else self._folds(table, inputs)
        if is_trained:
            self._fill(inputs, table.title)
        copied = self._copied_columns(table)
        rejected = None if table.rejected is None else _identifiers(table, table.rejected, copied)
        spectators = {name: table.measured(name).astype(float) for name in self.spectators if name in table}
        identifiers = _identifiers(table, table.frame, copied)
        targets = read_targets(table, self.targets, self.target_errors, required=not is_trained)
        return Examples(
            inputs, labels, table.weights, identifiers, spectators, None, folds, rejected, *targets
        )

    def _split(self, pool: Examples, test: Examples | None) -> None:
        """With `folds`, this keeps all examples as `pool`, and splits them as `for_fold(0)` does."""
        if self.folds is None:
            super()._split(pool, test)
            parts = [self.training, self.validation, self.test]
        else:
            parts = [pool]
        known = np.asarray(parts[0].inputs)[self._trained_on(parts[0].labels)]
        self.placeholders = fit_placeholders(self._feature_rows(known))
        for part in parts:
            fill(np.asarray(part.inputs), self.placeholders)
        if self.folds is not None:
            self.pool = pool
            log_copies_in_folds(pool)
            self._hold_out(0)

    def for_fold(self, fold: int) -> "TableData":
        """A copy whose `test` is the rows of this fold, and whose other splits share the remaining rows."""
        if self.folds is None or not 0 <= fold < self.folds:
            raise ValueError(f"There is no fold {fold}, since data.folds is {self.folds}.")
        self.setup()
        held_out = copy(self)
        held_out._hold_out(fold)
        return held_out

    def describe(self) -> list[str]:
        lines = [*self._summary, *super().describe(), f"Features: {', '.join(self.features or ())}"]
        fold_by = self.fold_by or "a fingerprint of the features"
        optional = {
            f"Targets: {', '.join(self.targets)}": self.targets or None,
            "No row is held out: the results measure the fit, and are no test": None if self.holdout else 1,
            f"Rows are selected by {self.cut}": self.cut,
            f"Events are weighted by {self.weight}": self.weight,
            f"{self.folds} folds, by {fold_by}. All are tested; the splits above are fold 0's": self.folds,
        }
        return lines + [line for line, setting in optional.items() if setting is not None]

    def state_dict(self) -> dict[str, Any]:
        placeholders = None if self.placeholders is None else self.placeholders.tolist()
        own = {"features": self.features, "targets": self.targets, "placeholders": placeholders}
        return super().state_dict() | own

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.features, placeholders = state_dict["features"], state_dict.get("placeholders")
        self.placeholders = None if placeholders is None else np.array(placeholders, np.float32)
        self.targets = state_dict.get("targets", [])

    def setup(self, stage: str | None = None) -> None:
        if not self.origins:
            if self._is_toy and self.purpose == "regression" and not self.targets:
                self.targets = ["energy"]
            require_purpose(self)
            # Even after a saved state was loaded, the files are read as training data.
            self.classes, self.placeholders = [], None
        super().setup(stage)

    def _split_rows(self, pool: Examples, test: Examples | None) -> list[np.ndarray]:
        if self.holdout:
            return super()._split_rows(pool, test)
        return [np.arange(len(pool)) if pool.weights is None else np.flatnonzero(pool.weights)] * 3

    @property
    def _is_toy(self) -> bool:
        return self.purpose in _TOYS and self.path is None and not self.samples

    @property
    def _is_trained(self) -> bool:
        return super()._is_trained or self.placeholders is not None

    def _measured(self, examples: Examples, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Placeholders are left out, as they have the training's units whatever the file's."""
        columns = super()._measured(examples, rows)
        if self.placeholders is None:
            return columns
        pairs = zip(columns.items(), self.placeholders, strict=True)
        return {name: values[values != placeholder] for (name, values), placeholder in pairs}

    def _inputs(self, table: Events) -> np.ndarray:
        """What the model sees of each row, (rows, ..., features), with NaN for a missing value."""
        return table.matrix(self.feature_names)

    def _feature_rows(self, inputs: np.ndarray) -> np.ndarray:
        """The values in `inputs` as (any number, features)."""
        return inputs

    def _events(self, samples: Sequence[Sample]) -> Events:
        """Scoring needs no labels, weights or spectators, so a new file may lack them."""
        exact = [*filter(None, (self.label, self.fold_by)), *(self.identifiers or ())]
        truth = [*self.targets, *self.target_errors]
        measured = [*(self.features or ()), *truth, *self.spectators, *self.optional_columns]
        required = [*(self.features or ()), self.fold_by] if self.input_shape else [*exact, *measured]
        optional = [name for name in (*exact, *measured) if name not in required]
        if not self._is_trained:  # A separate test set needs its targets.
            optional = [name for name in optional if name not in truth]
        optional += [name for name in self.optional_columns if name not in (self.features or ())]
        request = Request(
            measured,
            exact,
            optional,
            self._wants,
            keep_rejected=self._is_trained and self.cut is not None,
            needs_weights=not self.input_shape,
            only_scored=self._is_trained,
        )
        return self.selection.read(samples, request)

    def _wants(self, file: TableFile, name: str) -> bool:
        """Whether to read a column that no setting names."""
        if self.features is None and not self._is_excluded(name):
            return True
        return self.identifiers is None and (not file.is_ntuple or is_identifier(name))

    def _is_excluded(self, name: str) -> bool:
        return any(_matches(name, pattern) for pattern in self.exclude)

    def _labels(self, table: Events, is_first: bool) -> np.ndarray | None:
        if self.purpose in WITHOUT_CLASSES:
            return None
        if self.label is None:
            return (
                table.sample_labels() if any(table.files[0].sample is each for each in self.samples) else None
            )
        is_labelled = is_first or (self.label in table and table[self.label].replace("", None).notna().any())
        return table.labels(self.label, allow_gaps=self._is_trained) if is_labelled else None

    def _trained_on(self, labels: np.ndarray | None) -> np.ndarray | slice:
        """Which of the rows with these `labels` may shape the model. No signal may shape a detector."""
        if self.purpose != "anomalies" or labels is None:
            return slice(None)
        classes = self.classes or anomaly_classes(labels, self.chosen_classes, self.positive)
        return class_indices(labels, classes) == 0

    def _decide_features(self, table: Events, labels: np.ndarray | None) -> None:
        rows, labels = self._trained_on(labels), labels if self.purpose == "classification" else None
        if self.features is not None:
            columns = {name: table.measured(name)[rows] for name in self.features}
            check_features(columns, labels, table.weights, "Remove it from data.features.")
            return
        for pattern in self.exclude:  # A slip here would let a truth column through.
            if not any(_matches(name, pattern) for name in table.stored.names):
                table.stored.require(pattern)
        weights = (self.weight, *(sample.weight for sample in self.samples))
        uses = (self.label, self.fold_by, *weights, *self.spectators, *self.targets, *self.target_errors)
        reserved = {
            table.stored.find(name) for text in uses if text is not None for name in _parts(text, table)
        }
        candidates = [name for name in table.others if name not in reserved and not self._is_excluded(name)]
        if self._is_format1:
            self.features = format1.choose_features(table, candidates, labels)
            return
        self.features = choose_features(table, candidates, labels, rows)
        if self.purpose == "anomalies" and self.label is None:
            refuse_unnamed_label(table, self.features)
        if self.purpose == "generation":  # Generated events look like the file.
            self.features = [name for name in candidates if name in self.features]
        if self.targets and len(self.features) > 1:
            refuse_copies_of_targets(table, self.features, self.targets)

    def _copied_columns(self, table: Events) -> list[str]:
        if self.identifiers is not None:
            return [name for name in self.identifiers if name in table.frame]
        uses = (self.label, self.weight, *self.targets, *self.target_errors, *(self.features or ()))
        used = {table.find(name) for name in uses if name}
        order = {name: place for place, name in enumerate(table.stored.names)}
        copied = [name for name in table.frame if name not in used]
        return sorted(copied, key=lambda name: order.get(table.stored.find(name) or "", len(order)))

    def _folds(self, table: Events, inputs: np.ndarray) -> np.ndarray:
        numbers = fingerprints(inputs) if self.fold_by is None else table.integers(self.fold_by)
        return (numbers % self.folds).astype(np.int64)

    def _hold_out(self, fold: int) -> None:
        assert self.pool.folds is not None
        if not (counts := np.bincount(self.pool.folds, minlength=self.folds or 0)).all():
            raise ValueError(f"No row falls in fold {counts.argmin()}. Change data.folds or data.fold_by.")
        is_tested = self.pool.folds == fold
        super()._split(self.pool.take(np.flatnonzero(~is_tested)), self.pool.take(np.flatnonzero(is_tested)))

    def _fill(self, inputs: np.ndarray, title: str) -> None:
        if self.placeholders is not None:
            fill(inputs, self.placeholders)
        elif np.isnan(inputs).any():
            raise ValueError(f"{title} has missing values, which a model from qtorch 0.2.0 cannot take.")

    def _title(self, files: Files) -> str:
        if isinstance(files, Sequence) and not isinstance(files, str):
            return ", ".join(map(self._title, files))
        return title_of(files if isinstance(files, pd.DataFrame | Mapping) else Path(str(files)))


def _matches(name: str, pattern: str) -> bool:
    return column_key(name) == column_key(pattern) or fnmatchcase(column_key(name), column_key(pattern))


def _parts(text: str, table: Events) -> list[str]:
    return [text] if text in table.stored else names_in(text)


def _identifiers(table: Events, frame: pd.DataFrame, copied: Sequence[str]) -> pd.DataFrame:
    """The `copied` columns of `frame`, after those that say which file each row came from."""
    own = frame[[name for name in copied if name in frame]]
    provenance = table.provenance(frame.index)
    return pd.concat([provenance.drop(columns=list(own), errors="ignore"), own], axis=1)
