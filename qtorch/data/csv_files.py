"""Delimited text as people and spreadsheets save it."""

import bz2
import csv
import gzip
import io
import lzma
from collections.abc import Callable, Collection
from itertools import islice
from pathlib import Path
from typing import IO

import pandas as pd

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DELIMITERS = ("\t", ";", ",", "|", " ")
_HEADER_LINES = 100
_NUMBER = r"(?i)[-+−]?[\d.,]*(e[-+]?\d+)?|nan?"
_GROUPED = r"[-+−]?[1-9]\d{0,2}(MARK\d{3})+"


def column_key(name: object) -> str:
    """Column names match whatever their letter case and padding."""
    return str(name).strip().casefold()


def read_csv(path: Path, expected: Collection[str], encoding: str, decimal_comma: bool) -> pd.DataFrame:
    """Every cell as text, with decimal points in numbers. The index is the line number.

    The header is the line that names most of the `expected` columns, which also reveals the delimiter.
    """
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as stream:
            text = stream.read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not {encoding} text. Save it as UTF-8, or set data.encoding (utf-16, cp1252, …)."
        ) from error
    start, delimiter = _find_header(text, {column_key(name) for name in expected})
    cells = pd.read_csv(
        io.StringIO(text.split("\n", start)[-1]),
        sep=r"\s+" if delimiter == " " else delimiter,
        header=None,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells.index = pd.RangeIndex(start + 1, start + 1 + len(cells), name="line")
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    table = _with_decimal_points(cells.iloc[1:], decimal_comma)
    return table.set_axis([name or f"unnamed_{place}" for place, name in cells.iloc[0].items()], axis=1)


def _find_header(text: str, expected: set[str]) -> tuple[int, str]:
    """The header's position among the lines, and its delimiter."""
    candidates = []
    for position, line in enumerate(islice(io.StringIO(text[: 2**22]), _HEADER_LINES)):
        for delimiter in _DELIMITERS:
            names = {column_key(name) for name in next(csv.reader([line], delimiter=delimiter), [])} - {""}
            # Spaces come last, as they also part the words of a title.
            width = len(names) if delimiter != " " else min(len(names), 1.5)
            candidates.append((len(names & expected), width, -position, delimiter))
    if not candidates or not text.strip():
        raise ValueError("it is empty.")
    matches, _, position, delimiter = max(candidates, key=lambda each: each[:3])
    if not matches:
        first = next(line for line in io.StringIO(text) if line.strip()).strip()
        raise ValueError(
            f"no header line names the column {min(expected)!r}. It starts with {first[:200]!r}."
        )
    return -position, delimiter


def _with_decimal_points(table: pd.DataFrame, decimal_comma: bool) -> pd.DataFrame:
    """Turn decimal commas into points. What may be a thousands separator is refused, not guessed at."""
    numeric = [
        place for place, cells in table.items() if cells.head(1000).str.fullmatch(_NUMBER).mean() > 0.5
    ]
    commas = {place: table[place][table[place].str.contains(",", regex=False)] for place in numeric}
    commas = {place: cells for place, cells in commas.items() if len(cells)}
    if not commas:
        return table
    for cells in commas.values():
        if len(both := cells[cells.str.contains(".", regex=False)]):
            _refuse(both, "Save")
    grouped = _GROUPED.replace("MARK", ",")
    if not decimal_comma and all(cells.str.fullmatch(grouped).all() for cells in commas.values()):
        _refuse(
            next(iter(commas.values())),
            "If commas are decimal marks, set data.decimal_comma=true. Otherwise save",
        )
    for place in numeric:
        points = table[place][table[place].str.contains(".", regex=False)]
        if len(points) and (place in commas or points.str.fullmatch(_GROUPED.replace("MARK", r"\.")).all()):
            _refuse(points, "Other numbers have decimal commas. Save")
    table = table.copy()
    for place in commas:
        table[place] = table[place].str.replace(",", ".", regex=False)
    return table


def _refuse(cells: pd.Series, advice: str) -> None:
    raise ValueError(
        f"{cells.iloc[0]!r} on line {cells.index[0]} is ambiguous. "
        f"{advice} the file with one decimal mark and no thousands separators."
    )
