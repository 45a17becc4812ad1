"""Parquet files, with the lists and records that awkward writes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from qtorch.data.readers.limits import require_content
from qtorch.data.readers.table import Table
from qtorch.data.readers.table_file import TableFile, flat_values, leaf_depths, rows_per_chunk


@contextmanager
def open_parquet(path: Path) -> Iterator[TableFile]:
    """The table in a Parquet file."""
    with path.open("rb") as stream:
        schema = pq.read_schema(stream)
        plain = [field.name for field in schema if not _is_nested(field.type)]
        # A text that repeats is stored once, so its full size is known only from the dictionary.
        yield ParquetFile(path, pq.ParquetFile(stream, read_dictionary=plain, pre_buffer=False))


class ParquetFile(TableFile):
    """A member of a record is named `parent.member`. A saved pandas index is an ordinary column."""

    def __init__(self, path: Path, file: pq.ParquetFile) -> None:
        self._path, self._file = path, file
        leaves = [leaf for field in file.schema_arrow for leaf in _leaves(field)]
        named = [(".".join(fields).strip(), fields, depth) for fields, depth in leaves]
        self._fields = {name: fields for name, fields, _ in named}
        flat = [name for name, _, depth in named if not depth]
        super().__init__(str(path), file.metadata.num_rows, flat, [name for name, _, depth in named if depth])

    def chunks(self, names: Sequence[str]) -> Iterator[Table]:
        stored = list(dict.fromkeys(self._fields[name][0] for name in names))
        self._require_room(stored)
        start = 0
        for batch in self._file.iter_batches(rows_per_chunk(len(names)), columns=stored):
            require_content(self._path, sum(map(_text_bytes, batch.columns)))
            columns = {name: self._column(batch, name) for name in names}
            yield self.chunk(start, start + batch.num_rows, columns)
            start += batch.num_rows

    def _require_room(self, stored: Sequence[str]) -> None:
        """A row group's part of a column may be decompressed whole."""
        layout = self._file.metadata
        places = [
            place
            for place in range(layout.num_columns)
            if (path := layout.schema.column(place).path) in stored or path.partition(".")[0] in stored
        ]
        for group in map(layout.row_group, range(layout.num_row_groups)):
            require_content(self._path, sum(group.column(place).total_uncompressed_size for place in places))

    def _column(self, batch: pa.RecordBatch, name: str) -> Any:
        stored, *members = self._fields[name]
        column = batch.column(stored)
        if not _is_nested(column.type):
            return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).to_pandas()
        import awkward as ak

        values = ak.from_arrow(column)
        for member in members:
            values = values[member]
        return values if name in self.jagged else flat_values(values)


def _is_nested(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def _leaves(field: pa.Field) -> list[tuple[tuple[str, ...], int]]:
    if not _is_nested(field.type):
        return [((field.name,), 0)]
    import awkward as ak

    return list(leaf_depths(ak.from_arrow_schema(pa.schema([field]))))


def _text_bytes(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
