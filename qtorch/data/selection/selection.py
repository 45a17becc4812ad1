"""Reading samples chunk by chunk, and keeping only the rows that pass the cuts and the columns in use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from qtorch.data.readers.formats import Format, Origin, open_table, reading, title_of
from qtorch.data.readers.limits import require_expansion, require_selection
from qtorch.data.readers.table import NamedColumns, Table
from qtorch.data.readers.table_file import TableFile
from qtorch.data.selection.events import Events, FileRows
from qtorch.data.selection.samples import Part, Sample, find_parts, identity
from qtorch.data.selection.syntax import columns_for, names_in


@dataclass(frozen=True)
class Request:
    """The columns or expressions that a task wants of each selected row.

    Attributes:
        measured: Quantities, in which declared placeholders count as missing. They may be jagged.
        exact: Such as labels and event numbers, which are taken as they stand.
        optional: Those of the above that are left out if a file lacks a column for them.
        others: Whether to read a further flat column of this name too. Every file must have it.
        keep_rejected: Whether `Events.rejected` is filled.
        needs_weights: If false, a file that lacks a column of the weight gives no weights.
        only_scored: Nothing is learnt from the rows, so there may be none, and a weight may be NaN.
    """

    measured: Sequence[str] = ()
    exact: Sequence[str] = ()
    optional: Sequence[str] = ()
    others: Callable[[TableFile, str], bool] = lambda file, name: False
    keep_rejected: bool = False
    needs_weights: bool = True
    only_scored: bool = False


@dataclass(frozen=True)
class Selection:
    """What all samples share: the `cut`, the `weight`, the `luminosity` in fb⁻¹, and how files are read.

    `missing` lists numbers that stand for a missing value. Relative names lead from `directory`.
    """

    cut: str | None = None
    weight: str | None = None
    luminosity: float | None = None
    missing: Sequence[float] = ()
    format: Format = field(default_factory=Format)
    directory: Path | None = None

    def read(self, samples: Sequence[Sample], request: Request) -> Events:
        """The selected rows of all `samples`, in the order of the samples, their files and their rows."""
        parts = [(sample, part) for sample in samples for part in find_parts(sample.files, self.directory)]
        _require_distinct(parts)
        reader = _Reader(self, request)
        total = sum(_size(part.origin) for _, part in parts)
        with tqdm(desc="Reading", total=total, unit="B", unit_scale=True, delay=2, mininterval=1) as progress:
            for sample, part in parts:
                reader.add(sample, part, progress.update)
        return reader.events(is_weighted=self.weight is not None or any(each.is_weighted for each in samples))

    @contextmanager
    def first_file(self, sample: Sample, expressions: Sequence[str]) -> Iterator[TableFile]:
        """The sample's first file, opened. The `expressions` that will be read reveal its tree."""
        part = find_parts(sample.files, self.directory)[0]
        expected = [name for text in expressions for name in names_in(text)]
        with open_table(part.origin, expected, self.format_of(sample, part)) as file:
            yield file

    def format_of(self, sample: Sample, part: Part) -> Format:
        """How one file of the sample is read."""
        return self.format._replace(tree=part.tree or sample.tree or self.format.tree)


class _Piece(NamedTuple):
    """What a chunk gave. The frames' index is the position among all rows."""

    sample: Sample
    frame: pd.DataFrame
    jagged: dict[str, Any]
    weights: np.ndarray | None
    all_weights: float
    rejected: pd.DataFrame | None


class _Reader:
    stored: NamedColumns

    def __init__(self, selection: Selection, request: Request) -> None:
        self.selection, self.request = selection, request
        self.wanted = list(dict.fromkeys([*request.measured, *request.exact]))
        self.others: list[str] = []
        self.unread: dict[str, list[str]] = {}
        self.files: list[FileRows] = []
        self.pieces: list[_Piece] = []
        self.has_weights = True
        self.kept_rows = self.kept_bytes = 0

    def add(self, sample: Sample, part: Part, advance: Callable[[int], object]) -> None:
        """Read one file. `advance` is told how many of its bytes each chunk stands for."""
        common = self.selection
        cuts = [each for each in (common.cut, sample.cut) if each is not None]
        weights = [each for each in (common.weight, sample.weight) if each is not None]
        expected = [name for text in (*self.wanted, *cuts, *weights) for name in names_in(text)]
        with open_table(part.origin, expected, common.format_of(sample, part)) as file:
            if not self.request.needs_weights and not all(can_compute(text, file) for text in weights):
                self.has_weights, weights = False, []
            self._narrow_to(file)
            needs = {text: columns_for(text, file) for text in (*self.wanted, *self.others, *cuts, *weights)}
            names = list(dict.fromkeys(name for columns in needs.values() for name in columns.values()))
            first = start = sum(each.rows for each in self.files)
            selected, lines = 0, None
            for chunk in _chunks(file, names or file.names[:1], part.origin):
                piece = self._select(sample, chunk, start, needs, cuts, weights)
                self.pieces.append(piece)
                start, selected = start + len(chunk), selected + len(piece.frame)
                lines = chunk.frame.index if chunk.frame.index.name == "line" else None
                with reading(part.origin):
                    self._require_room(
                        part.origin, piece, start - first if piece.rejected is not None else selected
                    )
                advance(_size(part.origin) * len(chunk) // max(1, file.rows))
        self.files.append(FileRows(sample, file.title, start - first, selected, lines))

    def events(self, is_weighted: bool) -> Events:
        """All that has been read."""
        names = [*self.wanted, *self.others]
        if not any(file.rows for file in self.files):
            if not self.request.only_scored:
                raise ValueError(f"{self.files[0].title} has no rows.")
            empty = pd.DataFrame(columns=names, dtype=float)
            self.pieces = [_Piece(self.files[0].sample, empty, {}, None, 0, empty)]
        jagged = {name: self._joined_lists(name) for name in names if name in self.pieces[0].jagged}
        frame = _joined(
            [piece.frame for piece in self.pieces], [name for name in names if name not in jagged]
        )
        events = Events(frame, jagged, self.files, self.stored, self.selection.missing)
        events.others, events.unread = self.others, self.unread
        if is_weighted and self.has_weights:
            events.weights = self._normalised_weights()
        if self.request.keep_rejected:
            rejected = [piece.rejected for piece in self.pieces]
            events.rejected = pd.concat(rejected, join="inner")
        return events

    def _narrow_to(self, file: TableFile) -> None:
        """Give up the optional and the further columns that `file` lacks."""
        optional = self.request.optional
        self.wanted = [text for text in self.wanted if text not in optional or can_compute(text, file)]
        if not self.files:
            self.stored = NamedColumns(file.title, file.names, file.aliases)
            named = {file.find(text) for text in self.wanted}
            self.others = [
                name for name in file.flat if name not in named and self.request.others(file, name)
            ]
            lists = [name for name in file.jagged if name not in named and f"{name}[0]" not in file]
            self.unread = {"with several values in a row": lists}
            return
        flat = set(file.flat)
        if lacking := [name for name in self.others if file.find(name) not in flat]:
            self.others = [name for name in self.others if name not in lacking]
            self.unread.setdefault("not in every file", []).extend(lacking)

    def _select(
        self,
        sample: Sample,
        chunk: Table,
        start: int,
        needs: Mapping[str, Mapping[str, str]],
        cuts: Sequence[str],
        weights: Sequence[str],
    ) -> _Piece:
        def compute(text: str, table: Table, missing: Sequence[float] = ()) -> Any:
            if (
                text in needs[text]
                and needs[text][text] not in table.jagged
                and text not in (*cuts, *weights)
            ):
                return table[needs[text][text]].array  # Text stays text until its use is known.
            from qtorch.data.selection.evaluation import evaluate  # Awkward takes a while to load.

            return evaluate(text, table, needs[text], missing)

        passes = np.ones(len(chunk), bool)
        for cut in cuts:
            values = _one_per_row(cut, compute(cut, chunk, self.selection.missing), "any")
            passes &= (values != 0) & ~np.isnan(values)
        weight = None
        for text in weights:
            factor = _one_per_row(text, compute(text, chunk), "sum").astype(float)
            if (is_bad := passes & ~np.isfinite(factor)).any() and not self.request.only_scored:
                place = chunk.place(int(is_bad.argmax()))
                raise ValueError(
                    f"The weight {text!r} is missing or infinite in {place}. Correct it, or cut it away."
                )
            weight = factor if weight is None else weight * factor

        def columns(rows: np.ndarray | None, texts: Sequence[str]) -> tuple[pd.DataFrame, dict[str, Any]]:
            table = chunk if rows is None else chunk.take(rows)
            measured, missing = self.request.measured, self.selection.missing
            values = {text: compute(text, table, missing if text in measured else ()) for text in texts}
            index = pd.RangeIndex(start, start + len(chunk)) if rows is None else pd.Index(start + rows)
            flat = {text: each for text, each in values.items() if each.ndim == 1}
            return pd.DataFrame(flat, index, copy=False), {
                text: values[text] for text in values.keys() - flat.keys()
            }

        frame, jagged = columns(
            None if passes.all() else np.flatnonzero(passes), [*self.wanted, *self.others]
        )
        rejected = None
        if self.request.keep_rejected:
            copied = [text for text in self.wanted if text in self.request.exact]
            rejected = columns(np.flatnonzero(~passes), [*copied, *self.others])[0]
        if weight is None:
            return _Piece(sample, frame, jagged, None, len(chunk), rejected)
        return _Piece(sample, frame, jagged, weight[passes], weight[np.isfinite(weight)].sum(), rejected)

    def _require_room(self, origin: Origin, piece: _Piece, rows_of_file: int) -> None:
        frames = [piece.frame] if piece.rejected is None else [piece.frame, piece.rejected]
        self.kept_rows += sum(map(len, frames))
        self.kept_bytes += sum(frame.memory_usage().sum() for frame in frames)
        self.kept_bytes += sum(lists.nbytes for lists in piece.jagged.values())
        if isinstance(origin, Path):
            require_expansion(origin, 8 * rows_of_file * piece.frame.shape[1])
            require_selection(self.kept_rows, self.kept_bytes)

    def _joined_lists(self, name: str) -> Any:
        import awkward as ak

        if not all(name in piece.jagged for piece in self.pieces):
            raise ValueError(f"{name!r} has a list in each row of some files, and one value in others.")
        return ak.concatenate([piece.jagged[name] for piece in self.pieces])

    def _normalised_weights(self) -> np.ndarray:
        scaled = []
        for sample in {file.sample.name: file.sample for file in self.files}.values():
            pieces = [piece for piece in self.pieces if piece.sample is sample]
            parts = [np.ones(len(each.frame)) if each.weights is None else each.weights for each in pieces]
            weights = np.concatenate([np.zeros(0), *parts])
            all_weights = sum(piece.all_weights for piece in pieces)
            scaled.append(weights * sample.scale(all_weights, weights.sum(), self.selection.luminosity))
        return np.concatenate(scaled)


def _chunks(file: TableFile, names: Sequence[str], origin: Origin) -> Iterator[Table]:
    with reading(origin):
        yield from file.chunks(names)


def _joined(frames: Sequence[pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
    if mixed := [name for name in names if not all(name in frame for frame in frames)]:
        raise ValueError(f"{mixed[0]!r} has a list in each row of some files, and one value in others.")
    return pd.concat([frame[names] for frame in frames if len(frame)] or [frames[0][names]])


def can_compute(text: str, file: TableFile) -> bool:
    """Whether the `file` has every column that the expression needs."""
    try:
        columns_for(text, file)
    except ValueError:
        return False
    return True


def _one_per_row(text: str, values: Any, reduction: str) -> np.ndarray:
    if not isinstance(values, np.ndarray):
        raise ValueError(
            f"{text!r} has several values in each row. Choose one, or write {reduction}({text})."
        )
    return values


def _size(origin: Origin) -> int:
    return origin.stat().st_size if isinstance(origin, Path) else 0


def _require_distinct(parts: Sequence[tuple[Sample, Part]]) -> None:
    """Overlapping globs would count events twice, or as both signal and background."""
    owners: dict[object, Sample] = {}
    for sample, part in parts:
        other = owners.setdefault(identity(part._replace(tree=part.tree or sample.tree)), sample)
        if other is not sample and (sample.cut is None or other.cut is None):
            raise ValueError(
                f"{title_of(part.origin)} belongs to both {other.name} and {sample.name}. "
                "Samples can share a file only if each has a cut of its own."
            )
