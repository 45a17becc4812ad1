"""A TrackML event before any graph is built: its hits, and what is known of their particles."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtorch.physics.tracking.barrel import LAYERS
from qtorch.physics.tracking.detector import find_surfaces
from qtorch.physics.tracking.modules import ENDCAP_VOLUMES, layer_numbers

_NOISE_ID = 0
_RADIUS_TOLERANCE = 0.1


class EventTables(NamedTuple):
    """The three tables of TrackML, with its column names. Lengths are in mm and momenta in GeV."""

    hits: pd.DataFrame
    truth: pd.DataFrame | None = None
    particles: pd.DataFrame | None = None


class Truth(NamedTuple):
    """Which of P particles left each of N hits."""

    particles: np.ndarray
    """(N,): an index into `pt` and `eta`, or −1 for noise"""
    weights: np.ndarray
    """(N,): what each hit adds to the TrackML score"""
    pt: np.ndarray
    """(P,): in GeV, at the particle's birth"""
    eta: np.ndarray
    """(P,)"""

    def is_above(self, pt: float) -> np.ndarray:
        """Whether (N,) each hit is from a particle with more than `pt`, in GeV."""
        return np.append(self.pt > pt, False)[self.particles]


@dataclass(frozen=True, eq=False)
class RawEvent:
    """All N hits of an event, in the order of its file."""

    name: str
    """What the files' names share, such as event000001000"""
    hit_ids: np.ndarray
    """(N,)"""
    hits: np.ndarray
    """(N, 3): r in mm, φ in rad, z in mm"""
    layers: np.ndarray
    """(N,): the barrel layer from 0 to 9, or −1 in an endcap"""
    truth: Truth | None


def to_event(name: str, tables: EventTables) -> RawEvent:
    """Join the tables by their identifiers, in whatever order their rows are. Raises if they disagree."""
    hits, truth, particles = tables
    x, y, z = hits[["x", "y", "z"]].to_numpy(dtype=float).T
    hit_ids = _unique_ids(hits.hit_id, "hits")
    layers = layer_numbers(hits.volume_id.to_numpy(), hits.layer_id.to_numpy())
    positions = np.column_stack([np.hypot(x, y), np.arctan2(y, x), z])
    _require_barrel(hit_ids, positions, layers)
    _require_endcaps(hit_ids, positions, hits.volume_id.isin(ENDCAP_VOLUMES).to_numpy())
    known = None if truth is None or particles is None else _join_truth(hit_ids, truth, particles)
    return RawEvent(name, hit_ids.to_numpy(), positions, layers, known)


def _unique_ids(column: pd.Series, table: str) -> pd.Index:
    ids = pd.Index(column)
    if not ids.is_unique:
        raise ValueError(f"{column.name} {ids[ids.duplicated()][0]} is in the {table} file more than once.")
    return ids


def _require_barrel(hit_ids: pd.Index, hits: np.ndarray, layers: np.ndarray) -> None:
    """Other units or another detector would otherwise give wrong tracks without a word."""
    radius, half_length = np.array([layer[:2] for layer in LAYERS])[layers].T
    is_off = (abs(hits[:, 0] / radius - 1) > _RADIUS_TOLERANCE) | (abs(hits[:, 2]) > 1.5 * half_length)
    if (off := np.flatnonzero(is_off & (layers >= 0))).size:
        (r, _, z), place = hits[off[0]], off[0]
        raise ValueError(
            f"hit {hit_ids[place]} has r = {r:.4g} and z = {z:.4g}, but its volume_id and layer_id name the "
            f"barrel layer at r = {radius[place]:g} mm, |z| < {half_length[place]:g} mm. "
            "The hits must be from the TrackML detector, in mm."
        )


def _require_endcaps(hit_ids: pd.Index, hits: np.ndarray, in_endcap: np.ndarray) -> None:
    if (off := np.flatnonzero(in_endcap)[find_surfaces(hits[in_endcap]) < 0]).size:
        r, _, z = hits[off[0]]
        raise ValueError(
            f"hit {hit_ids[off[0]]} has r = {r:.4g} and z = {z:.4g}, but its volume_id names an endcap, "
            "which has no disc there. The hits must be from the TrackML detector, in mm."
        )


def _join_truth(hit_ids: pd.Index, truth: pd.DataFrame, particles: pd.DataFrame) -> Truth:
    truth_ids = _unique_ids(truth.hit_id, "truth")
    rows = truth_ids.get_indexer(hit_ids)
    if (rows < 0).any() or len(truth_ids) != len(hit_ids):
        odd = hit_ids.symmetric_difference(truth_ids)
        raise ValueError(
            f"the hit ids do not match: {len(odd):,} are in only one of the hits and truth files, such as "
            f"hit_id {odd[0]}. The files must be of the same event, with the same hits."
        )
    ids = truth.particle_id.to_numpy()[rows]
    owners = _unique_ids(particles.particle_id, "particles").get_indexer(ids)
    if (unknown := ids[(owners < 0) & (ids != _NOISE_ID)]).size:
        raise ValueError(f"particle_id {unknown[0]} is in the truth file but not in the particles file.")
    pt = np.hypot(particles.px, particles.py).to_numpy()
    eta = np.arcsinh(particles.pz.to_numpy() / np.maximum(pt, 1e-9))
    return Truth(np.where(ids == _NOISE_ID, -1, owners), truth.weight.to_numpy()[rows], pt, eta)
