"""From a raw event to its hit graph, and from a whole graph to its parts."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from qtorch.arguments import Number, check
from qtorch.data.raw_event import RawEvent, Truth
from qtorch.data.tracking.hit_graph import HitGraph, event_name, subgraph
from qtorch.physics.tracking.barrel import BEAM_SPOT_LENGTH
from qtorch.physics.tracking.candidates import LOWEST_PT, find_segments, z0_reach
from qtorch.physics.tracking.chains import beam_spot_length, connect_chains
from qtorch.physics.tracking.segments import (
    MAX_PHI_SLOPE,
    MAX_Z0,
    connect_layers,
    fit_helices,
    wrap_angle,
)
from qtorch.physics.tracking.tracks import group_hits

_MAX_ETA = 5.0


@dataclass(frozen=True)
class GraphCuts:
    """Which hits and segments make the graph. The defaults are the HEP.TrkX cuts of the quantum studies.

    With `use_truth`, the nodes are the innermost hit in each layer of each particle above `min_pt` (GeV).
    Without it, all hits are tried, `min_pt` applies to the tracks that are sought, `max_phi_slope` is not
    used, and `max_z0` (mm) grows if the event has a longer beam spot than 5.5 mm.
    """

    use_truth: bool = True
    min_pt: float = 1.0
    max_phi_slope: float = MAX_PHI_SLOPE
    max_z0: float = MAX_Z0
    barrel_chains: bool = False
    """Without the truth, join only the barrel, as the networks that release 0.2.0 trained expect"""

    @property
    def covers_endcaps(self) -> bool:
        """Whether the graph spans the whole detector."""
        return not (self.use_truth or self.barrel_chains)

    def __post_init__(self) -> None:
        check("use_truth", self.use_truth, bool)
        least = {"min_pt": 0 if self.use_truth else LOWEST_PT, "max_phi_slope": 1e-6, "max_z0": 1}
        for name, limit in least.items():
            check(name, getattr(self, name), Annotated[Number, Field(ge=limit)])


def build_graph(event: RawEvent, cuts: GraphCuts) -> HitGraph:
    """The graph of the event, with labels if the event has its truth."""
    beam_spot, evidence = BEAM_SPOT_LENGTH, None
    if cuts.covers_endcaps:
        rows = np.arange(len(event.hits))
        edges, evidence, beam_spot = find_segments(event.hits, cuts.min_pt, cuts.max_z0)
    elif not cuts.use_truth:
        beam_spot = beam_spot_length(event.hits, event.layers)
        max_z0 = z0_reach(cuts.max_z0, beam_spot)
        rows = np.flatnonzero(event.layers >= 0)
        edges = connect_chains(event.hits[rows], event.layers[rows], cuts.min_pt, max_z0)
    elif event.truth is not None:
        rows = _cleaned_rows(event, event.truth, cuts.min_pt)
        edges = connect_layers(event.hits[rows], event.layers[rows], cuts.max_phi_slope, cuts.max_z0)
    else:
        raise ValueError(f"The cuts select hits by their true pT, but {event.name} comes without its truth.")
    labels = None
    if event.truth is not None:
        inner, outer = event.truth.particles[rows[edges]]
        labels = ((inner == outer) & (inner >= 0)).astype(np.int64)
    return HitGraph(event.name, event.hits[rows], edges, labels, rows, beam_spot, evidence)


def _cleaned_rows(event: RawEvent, truth: Truth, min_pt: float) -> np.ndarray:
    rows = np.flatnonzero((event.layers >= 0) & truth.is_above(min_pt))
    rows = rows[np.argsort(event.hits[rows, 0], kind="stable")]
    return np.sort(rows[np.unique(_crossings(event.layers, truth)[rows], return_index=True)[1]])


def _crossings(layers: np.ndarray, truth: Truth) -> np.ndarray:
    """For each hit, a number (N,) for its particle and layer, which grows by 1 from a layer to the next."""
    return truth.particles * 100 + layers


def count_segments(layers: np.ndarray, truth: Truth, edges: np.ndarray, min_pt: float) -> tuple[int, int]:
    """How many steps from layer to layer the particles above `min_pt` take, and how many have an edge.

    `edges` (2, E) index the hits. Their `layers` (N,) are numbered outwards, and negative ones do not count.
    """
    crossings = _crossings(layers, truth)
    seen = np.unique(crossings[(layers >= 0) & truth.is_above(min_pt)])
    steps = (seen[:-1] * 100 + seen[1:] % 100)[np.diff(seen // 100) == 0]
    inner, outer = crossings[edges]
    joined = (inner * 100 + outer % 100)[inner // 100 == outer // 100]
    return len(steps), int(np.isin(steps, joined).sum())


def split_sectors(graph: HitGraph, phi_sectors: int, eta_sectors: int) -> list[HitGraph]:
    """A whole-event graph as equal sectors, each centred on φ = 0. Edges between sectors are lost."""
    if phi_sectors == eta_sectors == 1:
        return [graph]
    r, phi, z = graph.hits.T
    phi_sector = _bin(phi, np.pi, phi_sectors)
    eta_sector = _bin(np.arcsinh(z / r), _MAX_ETA, eta_sectors)
    hits = graph.hits - np.outer((2 * phi_sector + 1) * np.pi / phi_sectors - np.pi, (0, 1, 0))
    rows = np.arange(len(hits)) if graph.rows is None else graph.rows
    sectors = []
    for number, (across, along) in enumerate(product(range(phi_sectors), range(eta_sectors))):
        inside = (phi_sector == across) & (eta_sector == along)
        name = f"{event_name(graph.name)}_g{number:03d}"
        whole = replace(graph, name=name, hits=hits, rows=rows)
        sectors.append(subgraph(whole, inside[graph.edges].all(axis=0), np.flatnonzero(inside)))
    return sectors


def wedge_numbers(graph: HitGraph, wedges: int) -> np.ndarray:
    """The wedge of φ (E,) in which each edge's helix starts. Unlike sectors, wedges keep tracks whole."""
    if wedges == 1:
        return np.zeros(graph.edges.shape[1], dtype=int)
    if graph.evidence is not None:  # Its connected parts are small, and each stays whole.
        parts = group_hits(graph.hits, graph.edges)
        first_hits = np.unique(parts, return_index=True)[1]
        return _bin(graph.hits[first_hits[parts[graph.edges[0]]], 1], np.pi, wedges)
    r, phi, _ = graph.hits[graph.edges[0]].T
    half_turn = np.arcsin(np.clip(fit_helices(graph.hits, graph.edges).curvature * r / 2, -1, 1))
    return _bin(wrap_angle(phi - half_turn), np.pi, wedges)


def _bin(values: np.ndarray, limit: float, count: int) -> np.ndarray:
    return np.digitize(values, np.linspace(-limit, limit, count + 1)[1:-1])
