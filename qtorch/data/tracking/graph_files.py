"""Reading hit graphs from the .npz files of HEP.TrkX and the quantum tracking studies."""

import logging
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qtorch.arguments import Count, checked
from qtorch.data.readers.limits import require_archive
from qtorch.data.tracking.hit_graph import HitGraph, closes_turn, event_name
from qtorch.physics.tracking.segments import MAX_PHI_SLOPE, phi_slope

log = logging.getLogger(__name__)

_REQUIRED_ARRAYS = ("X", "Ri_rows", "Ri_cols", "Ro_rows", "Ro_cols")
_EVENT_PATTERNS = ("[!.]*.[nN][pP][zZ]", "*[hH][iI][tT][sS].[cC][sS][vV]*")
_MAX_SHOWN = 8
_MM_PER_UNIT = 1000.0
_MAX_RADIUS = 10.0  # In the file's units. No tracker is this large, so such a file is not in metres.


@checked
def read_graphs(path: str | Path, phi_sectors: Count | None = None) -> list[HitGraph]:
    """The graph in a file, or those in a folder in name order.

    The files store φ as a fraction of their sector's half-width, without saying how wide that is.
    `phi_sectors` supplies it, and is needed unless each file holds a whole event.
    """
    events = files_by_event(path).values()
    graphs = [graph for files in events for graph in read_event_graphs(files, phi_sectors)]
    warn_of_unlikely_scale(graphs, phi_sectors)
    return sorted(graphs, key=lambda graph: graph.name)


def files_by_event(path: str | Path) -> dict[str, list[Path]]:
    """The graph files of each event at `path`, in name order."""
    events: dict[str, list[Path]] = {}
    for file in _list_files(Path(path).expanduser()):
        events.setdefault(event_name(file.name), []).append(file)
    return events


def read_event_graphs(files: list[Path], phi_sectors: int | None) -> list[HitGraph]:
    """The graphs in all the `files` of one event."""
    graphs = []
    for file in files:
        try:
            graphs.append(_scale_phi(_decode(file.name, _load_arrays(file)), phi_sectors, len(files)))
        except ValueError as error:
            raise ValueError(f"Cannot read the hit graph {file}: {error}") from error
    return graphs


def as_hit_graph(graph: Any, phi_sectors: int | None = None, name: str = "graph") -> HitGraph:
    """A `HitGraph` as it is, or that of a PyTorch Geometric `Data` object. See `geometric_arrays`."""
    if isinstance(graph, HitGraph):
        return graph
    try:
        return _scale_phi(_decode(name, geometric_arrays(graph)), phi_sectors, 1)
    except ValueError as error:
        raise ValueError(f"Cannot use the {type(graph).__name__} object as a hit graph: {error}") from error


def geometric_arrays(data: Any) -> dict[str, np.ndarray]:
    """The arrays of a graph file, from an object with `x` (N, 3 or more), `edge_index` (2, E) and maybe `y`.

    The first three columns of `x` are those of a file's X. An edge may point either way, and keeps its place.
    """
    given = {name: getattr(data, name, None) for name in ("x", "edge_index", "y")}
    arrays = {
        name: torch.as_tensor(each).numpy(force=True) for name, each in given.items() if each is not None
    }
    if "x" not in arrays or "edge_index" not in arrays:
        raise ValueError("it needs both x and edge_index.")
    hits, edges = arrays.pop("x"), arrays.pop("edge_index")
    if hits.ndim != 2 or hits.shape[1] < 3:
        raise ValueError(f"x has shape {hits.shape}, but it must start with three columns: r, φ and z.")
    if edges.ndim != 2 or len(edges) != 2 or not np.isin(edges, np.arange(len(hits))).all():
        raise ValueError(f"edge_index must have shape (2, edges), and refer to the {len(hits)} rows of x.")
    inner, outer = edges = edges.astype(np.int64)
    inner, outer = edges = np.where(hits[inner, 0] <= hits[outer, 0], edges, edges[::-1])
    if len(np.unique(inner * len(hits) + outer)) < len(inner):
        raise ValueError("edge_index must list each segment once, and not in both directions.")
    columns = np.arange(len(inner))
    return arrays | {
        "X": hits[:, :3],
        "Ro_rows": inner,
        "Ri_rows": outer,
        "Ro_cols": columns,
        "Ri_cols": columns,
    }


def _list_files(path: Path) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"The data path {path} does not exist.")
    if not path.is_dir():
        return [path]
    files = [file for file in path.glob("[!.]*") if file.suffix.lower() == ".npz"]
    if not files:
        inside = [file for pattern in _EVENT_PATTERNS for file in path.glob(f"[!.]*/{pattern}")]
        folders = sorted({str(file.parent) for file in inside})
        shown = ", ".join(folders[:_MAX_SHOWN]) + (", …" if folders[_MAX_SHOWN:] else "")
        advice = f" Name one of the folders inside it that do: {shown}" if folders else ""
        raise FileNotFoundError(
            f"The folder {path} holds no hit graphs (.npz files) or raw events (-hits.csv).{advice}"
        )
    return sorted(files, key=lambda file: file.name)


def _load_arrays(file: Path) -> dict[str, np.ndarray]:
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            require_archive(file)
            return {key: np.asarray(archive[key]) for key in (*_REQUIRED_ARRAYS, "y") if key in archive}
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, MemoryError, ValueError) as error:
        raise ValueError(
            f"it is not an intact .npz archive of numbers, of a usable size ({error})."
        ) from error


def _decode(name: str, arrays: dict[str, np.ndarray]) -> HitGraph:
    """The graph that `arrays` describe, read as if it spanned a whole turn in φ."""
    if missing := [key for key in _REQUIRED_ARRAYS if key not in arrays]:
        raise ValueError(f"it has no array named {', '.join(missing)}.")
    for key, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{key} holds {array.dtype} values, not real numbers.")
        if not np.isfinite(array).all():
            raise ValueError(f"{key} holds NaN or infinity.")
    hits = _decode_hits(arrays["X"])
    edge_count = arrays["Ro_cols"].size
    edges = np.stack([_decode_ends(arrays, side, len(hits), edge_count) for side in ("Ro", "Ri")])
    if (inward := np.flatnonzero(hits[edges[1], 0] <= hits[edges[0], 0])).size:
        raise ValueError(f"edge {inward[0]} does not lead outwards. Ro holds inner hits and Ri outer hits.")
    return HitGraph(name, hits, edges, _decode_labels(arrays["y"], edge_count) if "y" in arrays else None)


def _decode_hits(features: np.ndarray) -> np.ndarray:
    if features.ndim != 2 or features.shape[1] != 3:
        raise ValueError(f"X has shape {features.shape}, but its width must be 3 columns: r, φ and z.")
    r, phi, _ = features.T
    if ((r <= 0) | (r > _MAX_RADIUS) | (abs(phi) > 1.001)).any():
        raise ValueError("the columns of X must be r / 1000 mm, φ scaled to [-1, 1], and z / 1000 mm.")
    return features.astype(np.float64) * (_MM_PER_UNIT, np.pi, _MM_PER_UNIT)


def _decode_ends(arrays: dict[str, np.ndarray], side: str, hit_count: int, edge_count: int) -> np.ndarray:
    """The hit at one end of each edge, from a sparse hit-by-edge matrix whose entries are in any order."""
    rows, columns = arrays[f"{side}_rows"], arrays[f"{side}_cols"]
    if not rows.shape == columns.shape == (edge_count,) or (np.sort(columns) != np.arange(edge_count)).any():
        raise ValueError(f"{side}_rows and {side}_cols must list each of the {edge_count} edges once.")
    if ((rows < 0) | (rows >= hit_count) | (rows % 1 != 0)).any():
        raise ValueError(f"{side}_rows refers to a hit that is not among the {hit_count} rows of X.")
    return rows[np.argsort(columns)].astype(np.int64)


def _decode_labels(labels: np.ndarray, edge_count: int) -> np.ndarray:
    if labels.shape not in ((edge_count,), (edge_count, 1)):
        raise ValueError(f"y has shape {labels.shape}, but there are {edge_count} edges.")
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("y must hold only 0 (fake edge) and 1 (true edge).")
    return labels.reshape(-1).astype(np.int64)


def _scale_phi(graph: HitGraph, phi_sectors: int | None, files_in_event: int) -> HitGraph:
    if files_in_event == 1 and closes_turn(graph):  # This lets sectors and whole events meet in one run.
        return graph
    if phi_sectors is not None:
        return replace(graph, hits=graph.hits / (1, phi_sectors, 1))
    if files_in_event > 1:
        reason = f"its event has {files_in_event} files"
    elif 2 * np.count_nonzero(abs(phi_slope(graph.hits, graph.edges)) > MAX_PHI_SLOPE) > graph.edges.shape[1]:
        reason = "its edges bend too sharply for a whole event, so it looks like one sector"
    else:
        return graph
    raise ValueError(
        f"{reason}, and the files do not record their φ scale. Give the number of φ sectors as "
        "data.phi_sectors=N, or --phi-sectors N to predict. The graphs of the 2020 study have 8."
    )


def warn_of_unlikely_scale(graphs: list[HitGraph], phi_sectors: int | None) -> None:
    """Fake edges reach right up to the graph builder's cut, which makes it a check of the φ scale."""
    if phi_sectors is None:
        return
    steepest = max(abs(phi_slope(graph.hits, graph.edges)).max(initial=0) for graph in graphs)
    if not 0.7 < steepest / MAX_PHI_SLOPE < 1.3:
        log.warning(
            "Check phi_sectors=%d: it makes the largest Δφ/Δr %.2g rad/mm, and the usual cut is %g.",
            phi_sectors,
            steepest,
            MAX_PHI_SLOPE,
        )
