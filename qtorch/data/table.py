"""The data module for a user's own table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qtorch.arguments import checked
from qtorch.data.classification import ClassificationData
from qtorch.data.examples import Examples
from qtorch.data.feature_checks import check_features, choose_features
from qtorch.data.readers.table import Table
from qtorch.data.readers.text import column_key


class TableData(ClassificationData):
    """One example for each row of a CSV file, a Parquet file or a ROOT tree.

    Args:
        label: The column of class labels.
        features: The columns to learn from. By default, all that hold numbers, except constants,
            identifiers and copies of the label.
        weight: The column of event weights.
        identifiers: The columns to copy to the predictions. By default, all that have no other use.
        tree: The tree, if a ROOT file has several.
        encoding: That of a text file.
        decimal_comma: Says that 1,234 is not a thousand, in a file where no other number shows it.
        settings: Those of `ClassificationData`.
    """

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
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if label is None:
            raise ValueError("Name the table and its column of labels: data.path=FILE data.label=COLUMN.")
        self.label, self.weight = str(label), None if weight is None else str(weight)
        self.features, self.identifiers = _names("features", features), _names("identifiers", identifiers)
        self.format: dict[str, Any] = {
            "tree": tree,
            "encoding": str(encoding),
            "decimal_comma": decimal_comma,
        }
        used = [column_key(name) for name in (self.label, self.weight, *(self.features or ())) if name]
        if repeated := [name for name in used if used.count(name) > 1]:
            raise ValueError(f"Column {repeated[0]!r} is named twice among the label, weight and features.")

    def read(self, path: Path) -> Examples:
        return self.examples(Table(path, [self.label, *(self.features or ())], **self.format))

    def examples(self, table: Table) -> Examples:
        """The examples in `table`. The first table that is read decides the features."""
        is_first = not self.input_shape
        labels = table.labels(self.label) if is_first or self._has_labels(table) else None
        reserved = [self.label, self.weight]
        if labels is not None and is_first:
            if self.features:
                check_features(table, self.features, labels)
            else:
                candidates = _others(table, [*reserved, *(self.identifiers or ())])
                self.features = choose_features(table, candidates, labels)
        assert self.features is not None
        # Scoring needs no weights, so a new file may lack them.
        weighted = is_first or self.weight in table
        copied = _others(table, [*reserved, *self.features]) if self.identifiers is None else self.identifiers
        return Examples(
            np.column_stack([table.numbers(name) for name in self.features]).astype(np.float32),
            labels,
            table.numbers(self.weight) if self.weight and weighted else None,
            table.frame[[table[name].name for name in copied if is_first or name in table]].reset_index(
                drop=True
            ),
        )

    def describe(self) -> list[str]:
        weighted = [f"Events are weighted by {self.weight}"] if self.weight else []
        return [*super().describe(), f"Features: {', '.join(self.features or ())}", *weighted]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"features": self.features}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.features = state_dict["features"]

    def _has_labels(self, table: Table) -> bool:
        return self.label in table and table[self.label].replace("", None).notna().any()


def _names(setting: str, names: Sequence[str] | None) -> list[str] | None:
    if names is not None and not isinstance(names, list | tuple):
        raise ValueError(f"data.{setting} must be a list such as [pt,eta], not {names!r}.")
    return None if names is None else [str(name) for name in names]


def _others(table: Table, used: Sequence[str | None]) -> list[str]:
    keys = {column_key(name) for name in used if name is not None}
    return [name for name in table.frame if column_key(name) not in keys]
