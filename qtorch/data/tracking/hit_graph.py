"""Hit graphs in physical units, and their grouping into events."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from qtorch.physics.tracking.barrel import BEAM_SPOT_LENGTH


@dataclass(frozen=True, eq=False)
class HitGraph:
    """Detector hits, and the candidate track segments between them."""

    name: str
    """The file's name, such as event000001000_g003.npz for graph 3 of event 1000"""
    hits: np.ndarray
    """(N, 3): r in mm, φ in rad, z in mm"""
    edges: np.ndarray
    """(2, E): indices of each segment's inner and outer hit"""
    labels: np.ndarray | None
    """(E,): 1 where both hits come from one particle, else 0. None if unknown."""
    rows: np.ndarray | None = None
    """(N,): each hit's place in the raw event or the whole graph that this one was made from"""
    beam_spot: float = BEAM_SPOT_LENGTH
    """The standard deviation of the collisions' z, in mm"""
    evidence: np.ndarray | None = None
    """(E,): in a graph of the whole detector, records of how well each segment fits a track"""


def event_name(file_name: str) -> str:
    """The part of a graph's file name that all the graphs of its event share."""
    return re.sub(r"_g\d+$", "", PurePath(file_name).stem, flags=re.IGNORECASE)


def closes_turn(graph: HitGraph) -> bool:
    """Whether an edge crosses φ = ±π, as only happens in a whole event."""
    return bool((abs(np.diff(graph.hits[graph.edges, 1], axis=0)) > 1.5 * np.pi).any())


def group_by_event(graphs: Iterable[HitGraph]) -> dict[str, list[HitGraph]]:
    """The graphs of each event, in their given order."""
    events: dict[str, list[HitGraph]] = {}
    for graph in graphs:
        events.setdefault(event_name(graph.name), []).append(graph)
    return events


def join_labels(graphs: Sequence[HitGraph]) -> np.ndarray | None:
    """The labels of all the graphs' edges, or None unless every graph has them."""
    return _join([graph.labels for graph in graphs])


def _join(arrays: list[np.ndarray | None]) -> np.ndarray | None:
    known = [array for array in arrays if array is not None]
    return np.concatenate(known) if len(known) == len(arrays) else None


def merge(graphs: Sequence[HitGraph]) -> HitGraph:
    """One disconnected graph that holds all of `graphs`, named after the first."""
    offsets = np.cumsum([0] + [len(graph.hits) for graph in graphs[:-1]])
    edges = [graph.edges + offset for graph, offset in zip(graphs, offsets, strict=True)]
    hits = np.concatenate([graph.hits for graph in graphs])
    rows = _join([graph.rows for graph in graphs])
    labels, evidence = join_labels(graphs), _join([graph.evidence for graph in graphs])
    return replace(graphs[0], hits=hits, edges=np.hstack(edges), labels=labels, rows=rows, evidence=evidence)


def subgraph(graph: HitGraph, is_kept: np.ndarray, nodes: np.ndarray | None = None) -> HitGraph:
    """The edges where `is_kept` (E,), with the hits that they touch, or else with the sorted hits `nodes`."""
    edges = graph.edges[:, is_kept]
    nodes = np.unique(edges) if nodes is None else nodes
    labels = None if graph.labels is None else graph.labels[is_kept]
    rows = None if graph.rows is None else graph.rows[nodes]
    evidence = None if graph.evidence is None else graph.evidence[is_kept]
    edges = np.searchsorted(nodes, edges)
    return replace(graph, hits=graph.hits[nodes], edges=edges, labels=labels, rows=rows, evidence=evidence)


def share_hits(first: Sequence[HitGraph], second: Sequence[HitGraph]) -> bool:
    """Whether two sets of graphs show the same collision, however each was cut into sectors."""
    # r + iz identifies a hit; φ depends on the sector. Graph files hold fewer digits than raw events.
    smaller, larger = sorted(
        (merge(graphs).hits.round(2) @ [1, 0, 1j] for graphs in (first, second)), key=len
    )
    return 2 * int(np.isin(smaller, larger).sum()) > len(smaller)
