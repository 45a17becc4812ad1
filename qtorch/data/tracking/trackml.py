"""The data module for TrackML events and their hit graphs."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pooch
import torch
from lightning import LightningDataModule
from pydantic import Field
from torch import Tensor
from tqdm import tqdm

from qtorch.arguments import Count, Seed, Share, Whole, checked
from qtorch.checks import require_fractions
from qtorch.data.batches import Batches
from qtorch.data.event_files import GENERATED_MARK, find_events, read_event
from qtorch.data.event_simulation import simulate_event
from qtorch.data.familiar import measure_sizes, unit_warnings
from qtorch.data.raw_event import RawEvent, to_event
from qtorch.data.tracking.barrel_simulation import generated_name, simulate_graph
from qtorch.data.tracking.event_store import Event, MemoryCache
from qtorch.data.tracking.graph_building import GraphCuts, build_graph, split_sectors, wedge_numbers
from qtorch.data.tracking.graph_cache import GraphCache
from qtorch.data.tracking.graph_features import to_chain_features, to_evidence_features, to_features
from qtorch.data.tracking.graph_files import (
    as_hit_graph,
    files_by_event,
    read_event_graphs,
    read_graphs,
    warn_of_unlikely_scale,
)
from qtorch.data.tracking.hit_graph import HitGraph, closes_turn, group_by_event, merge, share_hits, subgraph
from qtorch.nn import Graph
from qtorch.nn.graph import join_graphs
from qtorch.physics.tracking.barrel import BEAM_SPOT_LENGTH
from qtorch.physics.tracking.segments import MAX_PHI_SLOPE, MAX_Z0

log = logging.getLogger(__name__)

Events = dict[str, Event]
GraphBatch = tuple[Graph, Tensor]

_MAX_PARTS, _MAX_EVENTS = 1000, 100_000


class _Piece(NamedTuple):
    """The part of an event that one step sees."""

    event: Event
    group: int
    wedge: int
    edges: int
    true_edges: int


class TrackMLData(LightningDataModule):
    """Hit graphs or raw events from `path`, or else the built-in simulation, split by event.

    In name order, the events go to training, validation and test, so the split is the same for every seed.

    Args:
        test_path: If given, the whole test set.
        phi_sectors, eta_sectors: How raw and simulated events are cut up. For graph files, `phi_sectors`
            says how they were.
        use_truth, min_pt, max_phi_slope, max_z0: The `GraphCuts` for raw and simulated events.
        min_layers: The fewest layers that a reconstructed track may cross. A helix fit needs three.
        join_sectors: Whether a step is a whole event, or one of its sectors.
        wedges: The number of steps that share that graph, each with the tracks of one range of φ.
        cache: The folder for the graphs of raw events. None is the user's cache.
        memory_mb: The most that is kept of graphs and features between steps.
    """

    @checked
    def __init__(
        self,
        path: str | None = None,
        test_path: str | None = None,
        phi_sectors: Count | None = None,
        validation_fraction: Share = 0.15,
        test_fraction: Share = 0.15,
        simulated_events: Annotated[Count, Field(le=_MAX_EVENTS)] = 100,
        simulation_seed: Seed = 0,
        eta_sectors: Count = 1,
        use_truth: bool = True,
        min_pt: float = 1.0,
        max_phi_slope: float = MAX_PHI_SLOPE,
        max_z0: float = MAX_Z0,
        min_layers: Annotated[Whole, Field(ge=3)] = 3,
        join_sectors: bool = True,
        wedges: Annotated[Count, Field(le=_MAX_PARTS)] = 1,
        cache: str | None = None,
        memory_mb: Count = 250,
    ) -> None:
        super().__init__()
        require_fractions(validation_fraction, test_fraction)
        if (sectors := (phi_sectors or 1) * eta_sectors) > _MAX_PARTS:
            raise ValueError(f"phi_sectors × eta_sectors is {sectors:,}, and the limit is {_MAX_PARTS:,}.")
        self.path = path
        self.test_path = test_path
        self.phi_sectors, self.eta_sectors = phi_sectors, eta_sectors
        self.validation_fraction, self.test_fraction = validation_fraction, test_fraction
        self.simulated_events, self.simulation_seed = simulated_events, simulation_seed
        self.cuts = GraphCuts(use_truth, min_pt, max_phi_slope, max_z0)
        self.min_layers, self.join_sectors, self.wedges = min_layers, join_sectors, wedges
        self.splits: dict[str, Events] = {}
        folder = pooch.os_cache("qtorch") / "graphs" if cache is None else Path(str(cache)).expanduser()
        self._cache, self._memory = GraphCache(folder, self.cuts), MemoryCache(1e6 * memory_mb)
        self._pieces: dict[str, list[_Piece]] = {}
        self.trained_events: list[str] | None = None
        """The names of the training and validation events. A run from 0.2.0 has not kept them"""
        self._sizes: dict[str, list[float]] = {}

    def follow_format1(self) -> None:
        """Build the graphs on which release 0.2.0 trained."""
        if not self.cuts.use_truth:
            self.cuts = self._cache.cuts = replace(self.cuts, barrel_chains=True)

    def read(self, path: str | Path) -> list[HitGraph]:
        """The graphs at `path`, in name order. Raw events get labels only if the cuts use the truth."""
        # A folder named 2021 arrives from the command line as a number.
        if events := find_events(str(path)):
            return [graph for files in events for graph in self.build(read_event(files, self.cuts.use_truth))]
        return self._as_steps(read_graphs(str(path), self.phi_sectors))

    def hit_graphs(self, graphs: Iterable[Any]) -> list[HitGraph]:
        """The `graphs`, with any PyTorch Geometric `Data` objects among them converted and numbered."""
        return [as_hit_graph(each, self.phi_sectors, f"graph{i:09d}") for i, each in enumerate(graphs)]

    def build(self, event: RawEvent) -> list[HitGraph]:
        """The graph of a raw event, or those of its sectors."""
        return self._sectors(build_graph(event, self.cuts))

    def features(self, graph: HitGraph) -> Graph:
        """What the network sees of `graph`. Override this to give it other features."""
        graph = as_hit_graph(graph, self.phi_sectors)
        if self.cuts.covers_endcaps:
            return to_evidence_features(graph)
        return to_features(graph) if self.cuts.use_truth else to_chain_features(graph)

    def graphs(self, event: Event) -> list[HitGraph]:
        """The graphs of one of the events in `splits`."""
        return self._memory.get(event, event.graphs)

    def setup(self, stage: str | None = None) -> None:
        if self.splits:
            return
        events = self._simulated() if self.path is None else self._open(str(self.path))
        if not self.cuts.use_truth and any(event.raw is None for event in events.values()):
            raise ValueError(
                f"data.use_truth=false trains on raw events, but {self.path} holds hit graphs, which were "
                "cleaned using the truth. Give raw events, or leave data.path out to train on the simulation."
            )
        if self.test_path is None:
            total = len(events)
            events, test = _split_off(events, self.test_fraction * total)
        else:
            test = self._open(str(self.test_path))
            events = self._without_test_events(events, test)
            total = len(events)
        training, validation = _split_off(events, self.validation_fraction * total)
        splits = {"training": training, "validation": validation, "test": test}
        for name in ("test", "validation", "training"):  # A fault in a few test events is found at once.
            self._pieces[name] = self._survey(name, splits[name])
        self.splits = splits
        self.trained_events = [*training, *validation]
        self._sizes = _hit_sizes(merge(self.graphs(next(iter(training.values())))).hits)

    def unit_warnings(self, hits: np.ndarray) -> list[str]:
        """A line if new `hits` (N, 3) are far larger or smaller than those of training."""
        # A run from 0.2.0 has not kept their sizes, but the features are scaled for the built-in barrel.
        self._sizes = self._sizes or _hit_sizes(simulate_graph(0, 0).hits)
        return unit_warnings(self._sizes, _lengths(hits))

    def state_dict(self) -> dict[str, Any]:
        """What scoring new events needs to know of the training events."""
        return {"trained_events": self.trained_events, "sizes": self._sizes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.trained_events, self._sizes = state_dict.get("trained_events"), state_dict.get("sizes", {})

    @property
    def input_sizes(self) -> dict[str, int]:
        """The widths that the network must accept."""
        graph, _ = self._batch(self._pieces["training"][0])
        return {"edge_features": graph.edge_features.shape[1], "pair_features": graph.pair_features.shape[1]}

    @property
    def generated(self) -> bool:
        """Whether any of the data comes from the built-in simulation."""
        return _is_generated(self.path) or (self.test_path is not None and _is_generated(self.test_path))

    @property
    def test_generated(self) -> bool:
        """Whether the test events do."""
        return _is_generated(self.path if self.test_path is None else self.test_path)

    @property
    def test_graphs(self) -> list[HitGraph]:
        """The test set, in name order."""
        graphs = chain.from_iterable(map(self.graphs, self.splits["test"].values()))
        return sorted(graphs, key=lambda graph: graph.name)

    def purity(self, split: str) -> float:
        """The share of the split's edges that are true."""
        return _purity(self._pieces[split])

    def describe(self) -> list[str]:
        """One line for each split, with its size and origin."""
        lines = []
        for name, events in self.splits.items():
            path = self.test_path if name == "test" and self.test_path is not None else self.path
            origin = ["GENERATED by the built-in simulation"] if _is_generated(path) else []
            origin += [] if path is None else [f"from {path}"]
            edges = sum(piece.edges for piece in self._pieces[name])
            size = f"{len(events)} events, {edges:,} edges ({self.purity(name):.1%} true)"
            lines.append(f"{name.capitalize()}: {size}, {', '.join(origin)}")
        return lines

    def train_dataloader(self) -> Batches[GraphBatch]:
        return self._loader(self._pieces["training"], training=True)

    def val_dataloader(self) -> Batches[GraphBatch]:
        return self._loader(self._pieces["validation"], training=False)

    def test_dataloader(self) -> Batches[GraphBatch]:
        return self._loader(self._pieces["test"], training=False)

    predict_dataloader = test_dataloader

    def _loader(self, pieces: list[_Piece], training: bool) -> Batches[GraphBatch]:
        def collate(chosen: np.ndarray) -> GraphBatch:
            graphs, labels = zip(*(self._batch(pieces[index]) for index in chosen), strict=True)
            return join_graphs(graphs), torch.cat(labels)

        return Batches(len(pieces), 1, collate, training)

    def _batch(self, piece: _Piece) -> GraphBatch:
        def make() -> GraphBatch:
            graph = self._groups(piece.event)[piece.group]
            if self.wedges > 1:
                graph = subgraph(graph, self._wedge_numbers(piece.event, piece.group, graph) == piece.wedge)
            return self.features(graph), torch.tensor(graph.labels)

        return self._memory.get(piece, make)

    def _groups(self, event: Event) -> list[HitGraph]:
        graphs = self.graphs(event)
        return [merge(graphs)] if self.join_sectors and len(graphs) > 1 else graphs

    def _wedge_numbers(self, event: Event, group: int, graph: HitGraph) -> np.ndarray:
        return self._memory.get((event, group), lambda: wedge_numbers(graph, self.wedges))

    def _survey(self, split: str, events: Events) -> list[_Piece]:
        """Load each event once, which checks it, and list its pieces. An empty sector gives none."""
        pieces = []
        for event in tqdm(events.values(), f"Preparing {split} events", leave=False, delay=2, disable=None):
            for group, graph in enumerate(self._groups(event)):
                if graph.labels is None:
                    raise ValueError(f"{graph.name} has no labels (array y), which training needs.")
                wedge = self._wedge_numbers(event, group, graph)
                edges, true_edges = np.bincount(wedge), np.bincount(wedge, graph.labels)
                pieces += [_Piece(event, group, i, n, true_edges[i]) for i, n in enumerate(edges) if n]
        if not pieces:
            hint = "" if self.cuts.covers_endcaps else " Only hits in the barrel are joined."
            raise ValueError(f"The {split} events have no edges.{hint}")
        if not 0 < _purity(pieces) < 1:
            raise ValueError(
                f"The {split} events must have both true and fake edges, but they have one class."
            )
        return pieces

    def _sectors(self, graph: HitGraph) -> list[HitGraph]:
        return split_sectors(graph, self.phi_sectors or 1, self.eta_sectors)

    def _as_steps(self, graphs: list[HitGraph]) -> list[HitGraph]:
        """Where a step is one sector, the files that hold whole events are cut up as raw events are."""
        if self.join_sectors:
            return graphs
        return [part for each in graphs for part in (self._sectors(each) if closes_turn(each) else [each])]

    def _sectored(self, whole: Callable[[], HitGraph], raw: Callable[[], RawEvent] | None = None) -> Event:
        return Event(lambda: self._sectors(whole()), raw)

    def _simulated(self) -> Events:
        def event(number: int) -> Event:
            if self.cuts == GraphCuts():  # The particles that these cuts drop need not be simulated.
                return self._sectored(partial(simulate_graph, number, self.simulation_seed))

            def raw() -> RawEvent:
                # The barrel's cuts are made for the short beam spot.
                beam_spot = None if self.cuts.covers_endcaps else BEAM_SPOT_LENGTH
                tables = simulate_event(number, self.simulation_seed, beam_spot=beam_spot)
                return to_event(generated_name(number), tables)

            return Event(lambda: self.build(raw()), raw)

        return {generated_name(number): event(number) for number in range(self.simulated_events)}

    def _open(self, path: str) -> Events:
        if type(self).read is not TrackMLData.read:  # A subclass's own format can only be read whole.
            graphs = self.hit_graphs(self.read(path))
            return {name: Event(parts.copy) for name, parts in group_by_event(graphs).items()}
        if raw_events := find_events(path):
            for files in raw_events:
                files.with_truth()
            return {
                files.name: self._sectored(
                    partial(self._cache.graph, files), partial(read_event, files, True)
                )
                for files in raw_events
            }

        def read(files: list[Path]) -> list[HitGraph]:
            return self._as_steps(read_event_graphs(files, self.phi_sectors))

        events = {name: Event(partial(read, files)) for name, files in files_by_event(path).items()}
        warn_of_unlikely_scale(self.graphs(next(iter(events.values()))), self.phi_sectors)
        return events

    def _without_test_events(self, events: Events, test: Events) -> Events:
        def is_tested(name: str) -> bool:
            # The simulation writes its events under TrackML's names.
            twin = test.get(name) or test.get(name.replace("generated", "event"))
            return twin is not None and share_hits(self.graphs(events[name]), self.graphs(twin))

        kept = {name: event for name, event in events.items() if not is_tested(name)}
        if not kept:
            raise ValueError(
                "Every event of data.path is also in data.test_path, which leaves none to train on."
            )
        if shared := len(events) - len(kept):
            log.warning("%d events are also in data.test_path, so they are left out of training.", shared)
        return kept


def _lengths(hits: np.ndarray) -> dict[str, np.ndarray]:
    return {"the hits' r in mm": hits[:, 0], "the hits' |z| in mm": hits[:, 2]}


def _hit_sizes(hits: np.ndarray) -> dict[str, list[float]]:
    return {
        name: list(sizes) for name, values in _lengths(hits).items() if (sizes := measure_sizes([values]))
    }


def _purity(pieces: list[_Piece]) -> float:
    return float(sum(piece.true_edges for piece in pieces) / sum(piece.edges for piece in pieces))


def _is_generated(path: str | None) -> bool:
    if path is None:
        return True
    place = Path(str(path)).expanduser()
    return ((place if place.is_dir() else place.parent) / GENERATED_MARK).exists()


def _split_off(events: Events, share: float) -> tuple[Events, Events]:
    """Take the last `share` events, and at least one. Returns those that remain and those taken."""
    count = max(1, round(share))
    if len(events) <= count:
        raise ValueError(
            "Too few events: training, validation and test each need at least one of their own. "
            "Files that differ only in their _gNNN ending are one event. "
            "To train on the simulation and test on your events, give them as data.test_path."
        )
    items = list(events.items())
    return dict(items[:-count]), dict(items[-count:])
