"""Delimited text as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from qtorch.checks import suggestion
from qtorch.data.labels import tidy_text
from qtorch.data.readers.content import read_text
from qtorch.data.readers.limits import require_table

_DELIMITERS = ("\t", ";", ",", "|", " ")
_HEADER_LINES = 100
_NUMBER = r"(?i)[-+−]?[\d.,]+(e[-+]?\d+)?|nan?"
_GROUPED = r"[-+−]?[1-9]\d{0,2}(MARK\d{3})+"


def column_key(name: object) -> str:
    """Column names match whatever their letter case, padding and Unicode form."""
    return tidy_text(name).casefold()


def read_csv(path: Path, expected: Collection[str], encoding: str, decimal_comma: bool) -> pd.DataFrame:
    """Every cell as text, with decimal points in numbers. The index is the line number.

    The header is the line that names most of the `expected` columns, which also reveals the delimiter.
    """
    text = read_text(path, encoding)
    start, delimiter, width = _find_header(text, expected)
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
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    table = _with_decimal_points(cells.iloc[1:], decimal_comma)
    return table.set_axis([name or f"unnamed_{place}" for place, name in cells.iloc[0].items()], axis=1)


def _without_comment_mark(text: str) -> str:
    """`numpy.savetxt` puts "# " before the header. A lone # before a delimiter is a column's name."""
    return text[2:].lstrip(" ") if text.startswith("# ") else text


def _find_header(text: str, expected: Collection[str]) -> tuple[int, str, int]:
    """The header's position among the lines, its delimiter, and its number of fields."""
    keys, candidates = {column_key(name) for name in expected}, []
    lines = text[: 2**20].split("\n", _HEADER_LINES)[:_HEADER_LINES]
    for position, line in enumerate(lines):
        below = next((each for each in lines[position + 1 :] if each.strip()), "")
        for delimiter in _DELIMITERS:
            fields = _fields(line, delimiter)
            names = set(map(column_key, set(fields))) - {""}
            # Spaces come last, as they also part the words of a title.
            width = len(names) if delimiter != " " else min(len(names), 1.5)
            fits = bool(names & keys) and len(_fields(below, delimiter)) == len(fields)
            candidates.append((len(names & keys), width, fits, -position, delimiter))
    matches, _, _, position, delimiter = max(candidates, key=lambda each: each[:4])
    if not matches:
        if not (first := text.lstrip()[:200].partition("\n")[0].strip()):
            raise ValueError("it is empty.")
        name = next(iter(expected))
        near = suggestion(name, re.findall(r'[^\s,;|"]+', text[:10_000]))
        raise ValueError(f"no header line names the column {name!r}.{near} It starts with {first!r}.")
    header = [field.strip() for field in _fields(lines[-position], delimiter)]
    # Columns may be named 0, 1, 2, but not all by numbers with decimals among them.
    if all(re.fullmatch(_NUMBER, name) for name in header) and not "".join(header).isdigit():
        raise ValueError("it has no header. Add a first line that names the columns.")
    return -position, delimiter, len(header)


def _fields(line: str, delimiter: str) -> list[str]:
    line = _without_comment_mark(line).strip(" ")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _with_decimal_points(table: pd.DataFrame, decimal_comma: bool) -> pd.DataFrame:
    """Turn decimal commas into points. What may be a thousands separator is refused, not guessed at."""
    numeric = [
        place
        for place, cells in table.items()
        if cells[cells != ""][:1000].str.fullmatch(_NUMBER).mean() > 0.5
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
