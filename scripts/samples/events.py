"""Truth-level collisions from Pythia 8, cached in seeded chunks so that the detector can be tuned cheaply."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pythia8mc

PARTICLE = np.dtype([("pt", "f4"), ("eta", "f4"), ("phi", "f4"), ("id", "i4"), ("charge", "i1")])
"""pT in GeV, φ in radians, the PDG code, and the charge in units of e."""

_MAX_ETA = 5.0
_MAX_SEED = 900_000_000
_OUTGOING = (5, 6)  # Where Pythia's process record holds the products of a 2 → 2 scattering.
_COMMON = (
    "Print:quiet = on",
    "Random:setSeed = on",
    "ParticleDecays:limitTau0 = on",  # K0S and Λ reach the detector undecayed.
)


class Event(NamedTuple):
    """Arrays of `PARTICLE`."""

    particles: np.ndarray
    """The visible final state"""
    partons: np.ndarray
    """The two products of the hard scattering, in order. A W stands as the two quarks that it decays to"""


@dataclass(frozen=True)
class Process:
    """Pythia's `settings`. An event is showered only if a hard product's |η| lies within `eta_range`.

    Soft collisions have no `eta_range`, and their events no partons.
    """

    name: str
    settings: tuple[str, ...]
    eta_range: tuple[float, float] | None = None


def events(process: Process, chunks: int, chunk_size: int, seed: int, cache: Path) -> Iterator[Event]:
    """`chunks` × `chunk_size` events. Chunks that `cache` lacks are generated and stored there."""
    for chunk in range(chunks):
        # Named after all that decides its content, so that a stale chunk is never reused.
        key = zlib.crc32(repr((process, _COMMON, _MAX_ETA, chunk, chunk_size, seed)).encode())
        path = cache / f"{process.name}_{chunk}_{key:08x}.npz"
        if not path.exists():
            _save(path, _generate(process, chunk_size, 1 + key % _MAX_SEED))
        with np.load(path) as stored:
            yield from map(Event, np.split(stored["particles"], stored["ends"][:-1]), stored["partons"])


class _AcceptanceVeto(pythia8mc.UserHooks):
    """Drops events that miss the detector before the shower, which takes most of the time."""

    def __init__(self, eta_range: tuple[float, float]) -> None:
        super().__init__()
        self.low, self.high = eta_range

    def canVetoProcessLevel(self) -> bool:
        return True

    def doVetoProcessLevel(self, process: Any) -> bool:
        return not any(self.low < abs(process[index].eta()) < self.high for index in _OUTGOING)


def _generate(process: Process, count: int, seed: int) -> list[Event]:
    pythia = pythia8mc.Pythia("", False)
    for setting in (*_COMMON, *process.settings, f"Random:seed = {seed}"):
        if not pythia.readString(setting):
            raise ValueError(f"Pythia does not know the setting {setting!r}.")
    if process.eta_range:
        veto = _AcceptanceVeto(process.eta_range)
        pythia.setUserHooksPtr(veto)
    if not pythia.init():
        raise ValueError(f"Pythia cannot initialise the process {process.name!r}.")
    generated: list[Event] = []
    while len(generated) < count:
        if pythia.next():
            particles = _as_array([each for each in pythia.event if each.isFinal() and each.isVisible()])
            partons = _as_array([each for each in pythia.process if each.isFinal() and process.eta_range])
            generated.append(Event(particles[abs(particles["eta"]) < _MAX_ETA], partons))
    return generated


def _as_array(particles: list[Any]) -> np.ndarray:
    return np.array([(p.pT(), p.eta(), p.phi(), p.id(), int(p.charge())) for p in particles], PARTICLE)


def _save(path: Path, generated: list[Event]) -> None:
    particles, partons = zip(*generated, strict=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.npz")
    ends = np.cumsum([len(each) for each in particles])
    np.savez(partial, particles=np.concatenate(particles), ends=ends, partons=np.stack(partons))
    partial.replace(path)
