"""How large a data file may be. Readers check what a file declares before they take memory for it."""

import zipfile
from pathlib import Path

from qtorch.engine.memory import memory_limit

MAX_BYTES = 2**32
"""Of what is read into memory at once, uncompressed"""
MAX_ROWS = 100_000_000
MAX_COLUMNS = 10_000
MAX_EXPANSION = 200
"""Tables compress about tenfold, and sparse images up to a hundredfold"""

_ANY_EXPANSION = 2**26  # Up to this many bytes, it does not matter how well a file compresses.
_WORKING_COPIES = 8  # Reading, checking and splitting take up to this many times the content's size.
_SELECTION_COPIES = 5  # Selected rows are numbers already.


def largest_content(path: Path) -> int:
    """The most bytes that may be read from the file at `path` into memory."""
    return min(MAX_BYTES, memory_limit() // _WORKING_COPIES, _largest_expansion(path))


def require_content(path: Path, size: int) -> None:
    """Raise a ValueError unless `size` bytes may be read from the file at `path` into memory."""
    require_expansion(path, size)
    if size > (limit := largest_content(path)):
        rule = "" if limit == MAX_BYTES else f", 1/{_WORKING_COPIES} of the memory that this process can have"
        raise ValueError(f"it holds more than the limit of {limit / 2**20:,.0f} MiB{rule}. Use a part of it.")


def require_expansion(path: Path, size: int) -> None:
    """Raise a ValueError if `size` bytes are implausibly many for the file at `path`."""
    if size > _largest_expansion(path):
        raise ValueError(
            f"it would expand beyond the limit of {MAX_EXPANSION} times its size. "
            "If it is not damaged, save it without compression."
        )


def require_selection(rows: int, size: int) -> None:
    """Raise a ValueError unless so many selected `rows`, of `size` bytes together, can be worked on."""
    limit = memory_limit() // _SELECTION_COPIES
    if rows > MAX_ROWS or size > limit:
        raise ValueError(
            f"the selected rows exceed the limit of {MAX_ROWS:,} rows or {limit / 2**20:,.0f} MiB, "
            f"1/{_SELECTION_COPIES} of the memory that this process can have. "
            "Tighten data.cut, or list fewer data.features and data.identifiers."
        )


def require_archive(path: Path) -> None:
    """`require_content` for all the members of a zip archive, such as an .npz file or a checkpoint."""
    with zipfile.ZipFile(path) as archive:
        require_content(path, sum(member.file_size for member in archive.infolist()))


def require_table(path: Path, rows: int, columns: int) -> None:
    """Raise a ValueError unless a table of this shape, at 8 bytes a value, may be read from `path`."""
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(f"it has {count:,} {what}, and the limit is {limit:,}.")
    require_content(path, 8 * rows * columns)


def _largest_expansion(path: Path) -> int:
    return max(_ANY_EXPANSION, MAX_EXPANSION * path.stat().st_size)
