"""Delimited text as people and spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import pandas as pd

from qtorch.checks import suggestion
from qtorch.data.readers.content import read_text
from qtorch.data.readers.limits import require_table
from qtorch.data.readers.table import column_key

_DELIMITERS = ("\t", ";", ",", "|", " ")
_HEADER_LINES = 100
_WITHOUT_HEADER = "set data.header=false, which names the columns 0, 1, and so on."
_NUMBER = r"(?i)[-+−]?[\d.,]+(e[-+]?\d+)?|nan?"
_GROUPED = r"[-+−]?[1-9]\d{0,2}(MARK\d{3})+"


def read_csv(
    path: Path, expected: Collection[str], encoding: str, decimal_comma: bool, header: bool
) -> pd.DataFrame:
    """Every cell as text, with decimal points in numbers. The index is the line number.

    The header is the line that names most of the `expected` columns, which also reveals the delimiter.
    Without a `header`, the columns are named 0, 1, …, and comments above the first row are skipped.
    """
    text = read_text(path, encoding)
    if not text.strip():
        raise ValueError("it is empty.")
    start, delimiter, width = _find_header(text, expected) if header else _find_first_row(text)
    text = _without_comment_mark(text.split("\n", start)[-1]).rstrip()
    require_table(path, text.count("\n"), width)
    cells = pd.read_csv(
        io.BytesIO(b"\n" * start + text.encode()),
        skiprows=start,  # So that its errors count the lines from the top of the file.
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
    _refuse_short_rows(cells[filled.any(axis=1)], text, start, delimiter)
    if not header:
        cells = cells.loc[filled.any(axis=1), : filled.any(axis=0)[::-1].idxmax()]
        return _with_decimal_points(cells, decimal_comma)
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    names = [name or f"unnamed_{place}" for place, name in cells.iloc[0].items()]
    if repeated := [key for key, count in Counter(map(column_key, names)).items() if count > 1]:
        raise ValueError(f"it has more than one column named {repeated[0]!r}.")
    return _with_decimal_points(cells.iloc[1:], decimal_comma).set_axis(names, axis=1)


def _without_comment_mark(text: str) -> str:
    """`numpy.savetxt` puts "# " before the header. A lone # before a delimiter is a column's name."""
    return text[2:].lstrip(" ") if text.startswith("# ") else text


def _find_header(text: str, expected: Collection[str]) -> tuple[int, str, int]:
    """The header's position among the lines, its delimiter, and its number of fields."""
    keys, candidates = {column_key(name) for name in expected}, []
    lines = _first_lines(text)
    for position, line in enumerate(lines):
        below = next((each for each in lines[position + 1 :] if each.strip()), "")
        for delimiter in _DELIMITERS:
            fields = _fields(line, delimiter)
            names = set(map(column_key, set(fields))) - {""}
            # Spaces come last, as they also part the words of a title.
            width = len(names) if delimiter != " " else min(len(names), 1.5)
            fits = len(_fields(below, delimiter)) == len(fields)
            if keys:
                candidates.append((len(names & keys), width, fits, -position, delimiter))
            elif fits and len(names) > 1 and _are_names(fields):
                # With no name to look for, it is the first line of names that is as wide as the next.
                candidates.append((1, len(fields) if delimiter != " " else 1.5, fits, -position, delimiter))
    matches, _, _, position, delimiter = max(candidates, key=lambda each: each[:4], default=(0, 0, 0, 0, ""))
    if not matches:
        first = text.lstrip()[:200].partition("\n")[0].strip()
        name = next(iter(expected), None)
        near = suggestion(name, re.findall(r'[^\s,;|"]+', text[:10_000])) if name else ""
        raise ValueError(
            f"no header line names {f'the column {name!r}' if name else 'its columns'}.{near} "
            f"It starts with {first!r}. If it has no header, {_WITHOUT_HEADER}"
        )
    header = _fields(lines[-position], delimiter)
    if not _are_names(header):
        raise ValueError(f"it has no header. Add one, or {_WITHOUT_HEADER}")
    return -position, delimiter, len(header)


def _are_names(fields: list[str]) -> bool:
    """Whether a line can be a header and not a row. Columns may be numbered, if in rising order."""
    filled = [field.strip() for field in fields if field.strip()]
    numbers = [field for field in filled if re.fullmatch(_NUMBER, field)]
    if "".join(numbers).isdecimal():
        return len(numbers) < len(filled) or all(int(one) < int(other) for one, other in pairwise(numbers))
    return not numbers or 2 * len(numbers) <= len(filled)


def _find_first_row(text: str) -> tuple[int, str, int]:
    """The position of the first line that is no comment, its delimiter, and its number of fields."""
    lines = _first_lines(text)
    position = next((place for place, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), 0)
    # A comma comes after the other marks, as it may also be the decimal mark.
    delimiter = next((each for each in "\t;|, " if len(_fields(lines[position], each)) > 1), ",")
    return position, delimiter, len(_fields(lines[position], delimiter))


def _first_lines(text: str) -> list[str]:
    return text[: 2**20].split("\n", _HEADER_LINES)[:_HEADER_LINES]


def _fields(line: str, delimiter: str) -> list[str]:
    line = _without_comment_mark(line).strip(" ")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _refuse_short_rows(cells: pd.DataFrame, text: str, start: int, delimiter: str) -> None:
    """pandas pads a line that ends early, so a truncated or shifted row would pass for missing values."""
    last = max(_numeric_columns(cells.iloc[1:]), default=0)
    if not len(doubtful := cells.index[1:][cells[last].iloc[1:] == ""]):
        return
    lines = text.split("\n")
    rows = (line.split() for line in lines) if delimiter == " " else csv.reader(lines, delimiter=delimiter)
    widths = pd.Series(map(len, rows)).rename(lambda place: start + 1 + place).reindex(doubtful)
    if len(short := widths[widths <= last]):
        raise ValueError(f"line {short.index[0]} ends after {short.iloc[0]} of {cells.shape[1]} fields.")


def _numeric_columns(table: pd.DataFrame) -> list[int]:
    return [
        place
        for place, cells in table.items()
        if cells[cells != ""][:1000].str.fullmatch(_NUMBER).mean() > 0.5
    ]


def _with_decimal_points(table: pd.DataFrame, decimal_comma: bool) -> pd.DataFrame:
    """Turn decimal commas into points. What may be a thousands separator is refused, not guessed at."""
    numeric = _numeric_columns(table)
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
