"""Lists that a flat table spreads over numbered columns, as in pt_0, pt_1 or jet1_pt, jet2_pt."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from qtorch.data.readers.table import Table
from qtorch.data.readers.table_file import TableFile

_NUMBERED = re.compile(r"(?P<before>.+?)_?(?P<number>[0-9]+)(?P<after>[^0-9\]]*)")


class NumberedLists(TableFile):
    """The columns of `file`, and a list for each set of numbered ones, named without the number."""

    def __init__(self, file: TableFile) -> None:
        numbered: dict[str, list[tuple[int, str]]] = {}
        for match in filter(None, map(_NUMBERED.fullmatch, file.flat)):
            name = match["before"] + match["after"]
            numbered.setdefault(name, []).append((int(match["number"]), match.string))
        self.members = {
            name: [column for _, column in sorted(columns)]
            for name, columns in numbered.items()
            if len(columns) > 1 and name not in file.names
        }
        super().__init__(file.title, file.rows, file.flat, [*file.jagged, *self.members], file.aliases)
        self._file, self.is_ntuple = file, file.is_ntuple

    def chunks(self, names: Sequence[str]) -> Iterator[Table]:
        stored = dict.fromkeys(column for name in names for column in self.members.get(name, [name]))
        for chunk in self._file.chunks(list(stored)):
            chunk.title = self.title
            lists = {
                name: np.column_stack([chunk.values(column) for column in self.members[name]])
                for name in names
                if name in self.members
            }
            yield Table(
                self.title, chunk.frame[chunk.frame.columns.intersection(names)], chunk.jagged | lists
            )
