"""Keeping the graphs of raw events on disk, named by what they were built from."""

import hashlib
import logging
from pathlib import Path

from qtorch.data import event_files, raw_event, readers
from qtorch.data.cache import read_arrays, save_arrays
from qtorch.data.event_files import EventFiles, read_event
from qtorch.data.tracking import graph_building, hit_graph
from qtorch.data.tracking.graph_building import GraphCuts, build_graph
from qtorch.data.tracking.hit_graph import HitGraph
from qtorch.files import source_digest
from qtorch.physics import tracking as geometry

log = logging.getLogger(__name__)

_ARRAYS = ("hits", "edges", "labels", "rows", "beam_spot")
_BUILDERS = (readers, event_files, raw_event, graph_building, hit_graph, geometry)


class GraphCache:
    """Labelled graphs by the content of their event's files, the `cuts`, and the code that builds them.

    A file appears whole or not at all, so runs may share the `folder`. One that is damaged is built again,
    and a folder that cannot be written costs only time.
    """

    def __init__(self, folder: Path, cuts: GraphCuts) -> None:
        self.folder, self.cuts = folder, cuts
        self._paths: dict[EventFiles, Path] = {}
        self._is_writable = True

    @property
    def _arrays(self) -> tuple[str, ...]:
        return (*_ARRAYS, "evidence") if self.cuts.covers_endcaps else _ARRAYS

    def graph(self, files: EventFiles) -> HitGraph:
        """The whole-event graph of `files`."""
        if files not in self._paths:
            self._paths[files] = self.folder / f"{self._key(files)}.npz"
        path = self._paths[files]
        if (arrays := read_arrays(path)).keys() == set(self._arrays):
            return HitGraph(files.name, beam_spot=float(arrays.pop("beam_spot")), **arrays)
        graph = build_graph(read_event(files, truth=True), self.cuts)
        if self._is_writable:
            self._store(path, graph)
        return graph

    def _key(self, files: EventFiles) -> str:
        key = hashlib.sha256(f"{source_digest(*_BUILDERS)} {self.cuts!r}".encode())
        for path in files.with_truth():
            with path.open("rb") as stream:
                key.update(hashlib.file_digest(stream, "sha256").digest())
        return key.hexdigest()

    def _store(self, path: Path, graph: HitGraph) -> None:
        try:
            save_arrays(path, {name: getattr(graph, name) for name in self._arrays})
        except OSError as error:
            self._is_writable = False
            log.warning(
                "Cannot cache graphs in %s (%s). Set data.cache to another folder.", self.folder, error
            )
