"""Columns in memory, found by name and converted with messages that say where a bad value stands."""

import logging
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qtorch.checks import suggestion
from qtorch.data.labels import TRUTH_VALUES, tidy_labels, tidy_text

if TYPE_CHECKING:
    import awkward as ak

log = logging.getLogger(__name__)

# Such as 1 234,5 or (1.5) or 1.5- or 5%. Taking these for text would drop a feature.
_FORMATTED_NUMBER = "[-+(]?[0-9 \u00a0\u202f.,']*[0-9] ?[-)%]?"
_DATE = r"\d{1,4}\.\d\d?\.\d{2,4}"
_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none")


def column_key(name: object) -> str:
    """Column names match whatever their letter case, padding and Unicode form."""
    return tidy_text(name).casefold()


class NamedColumns:
    """Finds the `names` of columns as users type them. `aliases` are other spellings of some of them."""

    def __init__(self, title: str, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self.title = title
        """What messages call the table, such as its path"""
        self.names, self.aliases = list(names), dict(aliases or {})
        self._exact = {**self.aliases, **{name: name for name in self.names}}

    def find(self, name: object) -> str | None:
        """The column of exactly this name, or else the only one that differs from it in letter case."""
        if (found := self._exact.get(str(name))) is not None:
            return found
        matches = self._by_key.get(column_key(name), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, name: object) -> str:
        """`find`, or a ValueError that lists the columns."""
        if (found := self.find(name)) is None:
            listed = ", ".join(self.names)
            listed = listed if len(listed) <= 400 else f"{listed[:400]}…"
            near = suggestion(str(name), self.names)
            raise ValueError(f"{self.title} has no column {name!r}.{near} It has: {listed}.")
        return found

    def __contains__(self, name: object) -> bool:
        return self.find(name) is not None

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for name in self.names:
            by_key.setdefault(column_key(name), []).append(name)
        return by_key


class Table(NamedColumns):
    """Rows of a file. `frame` has the columns with one value in each row, and `jagged` those with lists.

    The frame's index numbers the rows for messages. For a text file it is named "line".
    """

    def __init__(
        self, title: str, frame: pd.DataFrame, jagged: Mapping[str, "ak.Array"] | None = None
    ) -> None:
        self.frame, self.jagged = frame, dict(jagged or {})
        super().__init__(title, [*frame, *self.jagged])

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: str) -> pd.Series:
        if (found := self.require(name)) in self.jagged:
            raise ValueError(
                f"{name!r} has several values in each row of {self.title}. Choose one, as in {name}[0], "
                f"or combine them, as in sum({name})."
            )
        return self.frame[found]

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these positions."""
        return Table(
            self.title, self.frame.iloc[rows], {key: each[rows] for key, each in self.jagged.items()}
        )

    def place(self, position: int) -> str:
        """Where the row at `position` stands, in words."""
        return f"{self.frame.index.name or 'row'} {self.frame.index[position]} of {self.title}"

    def is_numeric(self, name: str) -> bool:
        """Whether most of the filled cells of the column are truth values or numbers, readable or not."""
        if pd.api.types.is_numeric_dtype(self[name]):
            return True
        filled = self[name].head(1000)
        if _is_missing(filled).any():
            filled = self[name][~_is_missing(self[name])].head(1000)
        text = filled.astype(str)
        is_formatted = text.str.fullmatch(_FORMATTED_NUMBER) & ~text.str.fullmatch(_DATE)
        return bool(len(filled) and (~np.isnan(_as_numbers(filled)) | is_formatted).mean() > 0.5)

    def values(self, name: str) -> np.ndarray:
        """The column (rows,) in its own type of number, with NaN for an empty cell."""
        values = _as_numbers(column := self[name])
        if not pd.api.types.is_numeric_dtype(column) and np.isnan(values).any():
            self.refuse(name, np.isnan(values) & ~_is_missing(column).to_numpy(), "not a finite number")
        return values

    def numbers(self, name: str) -> np.ndarray:
        """The column (rows,) in float64. Every value must be finite, also in float32."""
        values = _as_numbers(self[name]).astype(float)
        self.refuse(name, ~(np.abs(values) <= np.finfo(np.float32).max), "missing or not a finite number")
        return values

    def integers(self, name: str) -> np.ndarray:
        """The column (rows,) as exact integers. Event numbers may have more digits than a float keeps."""
        values = _as_numbers(column := self[name])
        if values.dtype.kind in "iu":
            return values
        values = self.numbers(name)
        is_exact = (values == values.round()) & (abs(values) < 2**53)
        text = column.astype(str)
        is_long = ~is_exact & (abs(values) < 2**63) & text.str.fullmatch(r"-?[0-9]+").to_numpy()
        # A spreadsheet rounds long numbers to such as 9.6377E+17.
        self.refuse(name, ~is_exact & ~is_long, "that must be an exact whole number")
        integers = np.where(is_exact, values, 0).astype(np.int64)
        integers[is_long] = text[is_long].astype("int64[pyarrow]")
        return integers

    def labels(self, name: str, allow_gaps: bool = False) -> np.ndarray:
        """The column (rows,) as class labels. A missing one is an error, or None with `allow_gaps`."""
        column = self[name]
        is_gap = _is_missing(column, ("", "nan", "#n/a")).to_numpy()
        # "None" and "NA" can be the names of classes, but not among numbers.
        if (doubtful := _is_missing(column, (*_MISSING, "?", "-", "<na>")).to_numpy() & ~is_gap).any():
            if np.isnan(_as_numbers(column[~doubtful & ~is_gap])).any():
                log.warning(
                    "The label %r counts as a class. Is it a missing value?", column[doubtful].iloc[0]
                )
            else:
                is_gap = is_gap | doubtful
        if not allow_gaps:
            self.refuse(name, is_gap, "missing")
        try:
            filled = tidy_labels(column[~is_gap])
        except ValueError as error:
            raise ValueError(f"Column {name!r} of {self.title} does not hold classes. {error}") from error
        if not is_gap.any():
            return filled
        labels = np.full(len(column), None)
        labels[~is_gap] = filled
        return labels

    def refuse(self, name: str, is_bad: np.ndarray, fault: str) -> None:
        """Raise a ValueError that names the first row of the column for which `is_bad` (rows,) holds."""
        if is_bad.any():
            first = int(is_bad.argmax())
            raise ValueError(
                f"Column {name!r} has {is_bad.sum():,} value(s) {fault}, first "
                f"{str(self[name].iloc[first])[:40]!r} in {self.place(first)}. Correct or remove them."
            )


def _is_missing(column: pd.Series, spellings: Collection[str] = _MISSING) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna()
    return column.isna() | column.astype(str).str.strip().str.lower().isin(spellings)


def _as_numbers(column: pd.Series) -> np.ndarray:
    """Numbers, with NaN for what is not one."""
    if pd.api.types.is_numeric_dtype(column):
        is_plain = isinstance(column.dtype, np.dtype) or not column.hasnans
        return column.to_numpy() if is_plain else column.to_numpy(float, na_value=np.nan)
    text = column.astype(str)
    try:
        # Exact, and far quicker than what follows.
        return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    except ValueError:
        text = text.str.replace("−", "-").str.lower().replace(TRUTH_VALUES)
        return text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float).to_numpy()
