"""TTrees and RNTuples in ROOT files."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import uproot
from uproot.interpretation.numerical import Numerical

from qtorch.data.readers.limits import require_content
from qtorch.data.readers.table import Table
from qtorch.data.readers.table_file import TableFile, flat_values, leaf_depths, rows_per_chunk

_TREE_CLASSES = ["TTree", "TNtuple*", "*RNTuple"]
_MOST_THREADS = 4
_LIST_LENGTH = 10  # A guess, which only sets the size of a chunk.


@contextmanager
def open_tree(path: Path, name: str | None, expected: Collection[str]) -> Iterator[TableFile]:
    """The tree of this `name`. By default the only one, or else the only one with an `expected` column."""
    # An open stream, so that uproot takes no part of the name for a URL or an object.
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        names = file.keys(filter_classname=_TREE_CLASSES, cycle=False)
        wanted = [each for each in names if name in (None, each)]
        trees = [_reader(path, file[each]) for each in wanted]
        if len(trees) > 1:
            trees = [tree for tree in trees if any(column in tree for column in expected)]
        if len(trees) != 1:
            raise ValueError(f"it has the trees {names}. Name one with FILE:TREE or data.tree=NAME.")
        yield trees[0]


def _reader(path: Path, tree: Any) -> TableFile:
    return TreeFile(path, tree) if isinstance(tree, uproot.TTree) else RNTupleFile(path, tree)


class TreeFile(TableFile):
    """A TTree. A member of a split object or of a leaf list is named `parent.member`."""

    is_ntuple = True

    def __init__(self, path: Path, tree: Any) -> None:
        self._path = path
        self._branches: dict[str, tuple[Any, str | None]] = {}
        flat: list[str] = []
        jagged: list[str] = []
        aliases = {}
        for key, branch in tree.iteritems():
            parent = key.rpartition("/")[0].replace("/", ".").rstrip(".")
            name = (
                branch.name
                if branch.name.startswith(f"{parent}.") or not parent
                else f"{parent}.{branch.name}"
            )
            for leaf, is_flat in _leaves(branch):
                column = name if leaf is None else f"{name}.{leaf}"
                if column not in self._branches:
                    (flat if is_flat else jagged).append(column)
                    self._branches[column] = branch, leaf
                    aliases[key if leaf is None else f"{key}/{leaf}"] = column
        members = {column: leaf or branch.name for column, (branch, leaf) in self._branches.items()}
        uses = Counter(members.values())
        aliases |= {member: column for column, member in members.items() if uses[member] == 1}
        super().__init__(str(path), tree.num_entries, flat, jagged, aliases)

    def chunks(self, names: Sequence[str]) -> Iterator[Table]:
        branches = {id(branch): branch for branch, _ in map(self._branches.__getitem__, names)}
        for branch in branches.values():
            require_content(self._path, branch.uncompressed_bytes // max(1, branch.num_baskets))
        # A basket is decompressed whole, so chunks end where the longest baskets do.
        basket_ends: list[int] = min((each.entry_offsets for each in branches.values()), key=len, default=[])
        jagged = set(self.jagged)
        for start, stop in _spans(basket_ends, self.rows, _chunk_rows(self, names)):
            with _fast_inflation(), ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
                read = partial(_read_branch, start=start, stop=stop)
                arrays = dict(zip(branches, threads.map(read, branches.values()), strict=True))
            columns = {}
            for name in names:
                branch, leaf = self._branches[name]
                values = arrays[id(branch)] if leaf is None else arrays[id(branch)][leaf]
                columns[name] = values if name in jagged else _native(values)
            yield self.chunk(start, stop, columns)


class RNTupleFile(TableFile):
    """An RNTuple. A member of a record is named `parent.member`."""

    is_ntuple = True

    def __init__(self, path: Path, ntuple: Any) -> None:
        self._path, self._ntuple = path, ntuple
        # ROOT's importer keeps each collection under such a name, and shows its members as fields too.
        leaves = [
            each for each in leaf_depths(ntuple.to_akform()[0]) if not each[0][0].startswith("_collection")
        ]
        self._fields = {".".join(fields): fields for fields, _ in leaves}
        flat = [".".join(fields) for fields, depth in leaves if not depth]
        jagged = [".".join(fields) for fields, depth in leaves if depth]
        super().__init__(str(path), ntuple.num_entries, flat, jagged)

    def chunks(self, names: Sequence[str]) -> Iterator[Table]:
        cluster_ends = [each.num_first_entry + each.num_entries for each in self._ntuple.cluster_summaries]
        jagged = set(self.jagged)
        for start, stop in _spans(cluster_ends, self.rows, _chunk_rows(self, names)):
            require_content(self._path, (stop - start) * len(names))
            columns = {}
            with _fast_inflation():
                for name in names:
                    values = self._field(self._fields[name]).array(entry_start=start, entry_stop=stop)
                    columns[name] = values if name in jagged else flat_values(values)
            yield self.chunk(start, stop, columns)

    def _field(self, fields: Sequence[str]) -> Any:
        found = self._ntuple
        for name in fields:
            found = found[name]
        return found


def _leaves(branch: Any) -> list[tuple[str | None, bool]]:
    """The columns of a branch: the name of each leaf if it has several, and whether that is flat."""
    kind = branch.interpretation
    if isinstance(kind, uproot.AsStrings):
        return [(None, True)]
    if isinstance(kind, Numerical) and not isinstance(kind, uproot.AsStridedObjects):
        dtype = kind.to_dtype
        return (
            [(leaf, not dtype[leaf].shape) for leaf in dtype.names]
            if dtype.names
            else [(None, not dtype.shape)]
        )
    is_list = isinstance(kind, uproot.AsJagged) or (
        isinstance(kind, uproot.AsObjects)
        and branch.typename.startswith(("std::vector", "ROOT::VecOps::RVec"))
    )
    return [(None, False)] if is_list else []


def _read_branch(branch: Any, start: int, stop: int) -> Any:
    library = "np" if isinstance(branch.interpretation, Numerical | uproot.AsStrings) else "ak"
    return branch.array(entry_start=start, entry_stop=stop, library=library)


def _native(values: np.ndarray) -> np.ndarray:
    """ROOT stores big-endian numbers, which pandas does not take."""
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _chunk_rows(file: TableFile, names: Sequence[str]) -> int:
    return rows_per_chunk(len(names) + _LIST_LENGTH * len(set(names) & set(file.jagged)))


def _spans(ends: Sequence[int], rows: int, least: int) -> Iterator[tuple[int, int]]:
    """Runs of at least `least` rows that cover all `rows`, and that stop only at the given `ends`."""
    stops = [0]
    for end in ends:
        if stops[-1] + least <= end < rows:
            stops.append(end)
    return pairwise([*stops, rows])


@contextmanager
def _fast_inflation() -> Iterator[None]:
    """ISA-L, which comes with xopen on most machines, inflates about twice as fast as zlib."""
    before = uproot.ZLIB.library
    uproot.ZLIB.library = "isal" if before == "zlib" and find_spec("isal") else before
    try:
        yield
    finally:
        uproot.ZLIB.library = before
