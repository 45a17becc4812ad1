"""Reading and checking the settings of a `TableData`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qtorch.data.purposes import WITHOUT_CLASSES
from qtorch.data.readers.table import column_key

if TYPE_CHECKING:
    from qtorch.data.table import TableData


def as_text(value: object) -> str | None:
    """A column named 0 arrives from the command line as a number."""
    return None if value is None else str(value)


def as_names(setting: str, names: Sequence[str] | None) -> list[str] | None:
    """The columns that a `setting` lists."""
    if names is not None and (isinstance(names, str) or not isinstance(names, Sequence)):
        raise ValueError(f"data.{setting} must be a list such as [pt,eta], not {names!r}.")
    return None if names is None else [str(name) for name in names]


def one_or_more(names: str | Sequence[str] | None) -> list[str]:
    """The columns of a setting that takes one, or a list."""
    if isinstance(names, Sequence) and not isinstance(names, str):
        return list(map(str, names))
    return [] if names is None else [str(names)]


def require_purpose(data: "TableData") -> None:
    """Raise a ValueError unless the settings suit what the task wants of the table."""
    if data.targets and data.purpose != "regression":
        raise ValueError("data.target is for a regression, such as model=vqr or model=dnn_regressor.")
    if data.purpose == "regression" and not data.targets:
        raise ValueError("Name the column or columns to predict, with data.target=COLUMN.")
    if data.purpose == "generation" and data.folds is not None:
        raise ValueError("A generator is one model, so leave out data.folds.")
    if not data.holdout and data.purpose != "regression":
        raise ValueError("data.holdout=false is for a regression. Any other model needs rows for its test.")
    if data.purpose == "classification" and data.label is None and not data.samples:
        raise ValueError(
            "Name the table and its column of labels, data.path=FILE data.label=COLUMN, "
            "or the files of each class, data.signal=FILE data.background=FILE."
        )
    if data.purpose in WITHOUT_CLASSES and (data.label, data.chosen_classes) != (None, None):
        raise ValueError(
            f"A {data.purpose} has no classes, so use data=table without data.label and data.classes. "
            "Select rows with data.cut, and leave out a column with data.exclude."
        )
    if data.purpose == "anomalies" and [(each.name, each.label) for each in data.samples] == [("signal", 1)]:
        raise ValueError("An anomaly detector trains on the background. Give it as data.background=FILE.")


def require_consistent(data: "TableData") -> None:
    """Raise a ValueError if the settings contradict each other."""
    if data.target_errors and len(data.target_errors) != len(data.targets):
        raise ValueError("data.target_error must name one column for each of data.target.")
    if data.samples and data.path is not None:
        raise ValueError("Give either data.path, or samples such as data.signal and data.background.")
    if data.label is not None and any(sample.label is not None for sample in data.samples):
        raise ValueError("The samples have their classes, so leave out data.label.")
    if (data.luminosity is None) == any(sample.cross_section for sample in data.samples):
        raise ValueError("data.luminosity (in fb⁻¹) and the samples' cross_section (in pb) go together.")
    if data.features == []:
        raise ValueError("data.features lists no feature that data.exclude leaves.")
    named = (data.label, data.weight, *data.targets, *(data.features or ()))
    used = [column_key(name) for name in named if name]
    if repeated := [name for name in named if name and used.count(column_key(name)) > 1]:
        truth = "targets" if data.targets else "label"
        raise ValueError(f"Column {repeated[0]!r} is named twice among the {truth}, weight and features.")
    if not data.holdout and (data.folds is not None or data.test_path is not None):
        raise ValueError("data.holdout=false fits and judges all rows, so leave out folds and test_path.")
    if data.folds is None and data.fold_by is not None:
        raise ValueError("data.fold_by needs the number of folds, such as data.folds=5.")
    if data.folds is not None and (data.test_path is not None or data.sizes["test_size"] is not None):
        raise ValueError("With data.folds every row is tested once, so leave out test_path and test_size.")
