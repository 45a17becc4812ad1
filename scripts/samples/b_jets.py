"""b and anti-b jets in a forward spectrometer like LHCb, in the columns and units of its published table.

Jets are anti-kT jets with two tracks or more, and exactly one b quark near their axis. The columns `mu_`,
`k_`, `pi_`, `e_` and `p_` give the charge, the pT relative to the jet's axis and the ΔR of that species'
track of highest relative pT, or zeros if there is none. `Jet_QTOT` is the mean charge of the tracks, weighted
by relative pT. `Jet_muon_q` and `Jet_muon_PT` describe the hardest muon above 4 GeV, or are 0 and −99.
"""

from collections.abc import Iterable, Iterator

import fastjet
import numpy as np
import pandas as pd

from scripts.samples.clustering import delta_r, find_jets, jet_axis, kinematics, momenta
from scripts.samples.events import Event

SPECIES = {"mu": 13, "k": 321, "pi": 211, "e": 11, "p": 2212}
"""The column prefix and PDG code of each kind of track."""

# The chance that a track of each true species (rows) is called each species (columns), in SPECIES' order.
_IDENTIFIED_AS = np.array(
    [
        [0.80, 0.00, 0.20, 0.00, 0.00],
        [0.01, 0.42, 0.53, 0.02, 0.02],
        [0.005, 0.015, 0.955, 0.02, 0.005],
        [0.00, 0.01, 0.24, 0.75, 0.00],
        [0.00, 0.10, 0.62, 0.02, 0.26],
    ]
)
_ETA_RANGE = (2.0, 4.9)
_TRACK_MIN_P = 3.0  # GeV. The magnet sweeps slower particles out.
_TRACK_EFFICIENCY = 0.8
_TRACK_RESOLUTION = 0.005
_CONVERSION_PROBABILITY = 0.16  # That a photon is seen as one electron track.
_NEUTRAL_MIN_PT = 0.2  # GeV
_NEUTRAL_RESOLUTION = 0.2
_NEUTRAL_ANGULAR_RESOLUTION = 0.02
_RADIUS = 0.5
_JET_PT_RANGE = (20, 100)  # GeV
_JET_ETA_RANGE = (2.2, 4.2)
_MATCH_RADIUS = 0.4
_TAG_MUON_MIN_PT = 4.0  # GeV
_NO_MUON_PT = -99.0
_PHOTON = 22
_MEV = 1000


def jet_table(events: Iterable[Event], generator: np.random.Generator) -> pd.DataFrame:
    """One row for each accepted jet, without the `idx` column."""
    return pd.DataFrame([row for event in events for row in _jets(_facing_forward(event), generator)])


def detect(particles: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """What is measured of an array of `PARTICLE`. A track's `id` is the species it is taken for."""
    seen = particles[(particles["eta"] > _ETA_RANGE[0]) & (particles["eta"] < _ETA_RANGE[1])]
    converted = (seen["id"] == _PHOTON) & (generator.random(len(seen)) < _CONVERSION_PROBABILITY)
    seen["id"][converted] = SPECIES["e"]
    seen["charge"][converted] = generator.choice([-1, 1], converted.sum())

    tracks = seen[(seen["charge"] != 0) & (seen["pt"] * np.cosh(seen["eta"]) > _TRACK_MIN_P)]
    tracks = tracks[generator.random(len(tracks)) < _TRACK_EFFICIENCY]
    tracks["pt"] *= generator.lognormal(0, _TRACK_RESOLUTION, len(tracks))
    tracks["id"] = _identify(tracks["id"], generator)

    neutrals = seen[seen["charge"] == 0]
    neutrals["pt"] *= generator.lognormal(0, _NEUTRAL_RESOLUTION, len(neutrals))
    for angle in ("eta", "phi"):
        neutrals[angle] += generator.normal(0, _NEUTRAL_ANGULAR_RESOLUTION, len(neutrals))
    return np.concatenate([tracks, neutrals[neutrals["pt"] > _NEUTRAL_MIN_PT]])


def jet_features(constituents: np.ndarray) -> dict[str, float]:
    """The columns of one jet, from its detected `constituents`. Momenta are in MeV."""
    axis, tracks = jet_axis(kinematics(constituents)), constituents[constituents["charge"] != 0]
    direction = momenta(axis) / np.linalg.norm(momenta(axis))
    relative_pt = _MEV * np.linalg.norm(np.cross(momenta(kinematics(tracks)), direction), axis=1)
    distance = delta_r(kinematics(tracks), axis)

    muons = np.sort(tracks[(tracks["id"] == SPECIES["mu"]) & (tracks["pt"] > _TAG_MUON_MIN_PT)], order="pt")
    row = {
        "Jet_foundMuon": len(muons) > 0,
        "Jet_muon_q": int(muons["charge"][-1]) if len(muons) else 0,
        "Jet_muon_PT": _MEV * float(muons["pt"][-1]) if len(muons) else _NO_MUON_PT,
        "Jet_PT": _MEV * axis[0],
        "Jet_ETA": axis[1],
        "Jet_PHI": axis[2],
    }
    columns = np.column_stack([tracks["charge"], relative_pt, distance])
    for name, code in SPECIES.items():
        leading = max(columns[tracks["id"] == code], key=lambda track: track[1], default=np.zeros(3))
        row |= dict(zip((f"{name}_Q", f"{name}_pTrel", f"{name}_dist"), leading, strict=True))
    return row | {"Jet_QTOT": np.average(tracks["charge"], weights=relative_pt)}


def _facing_forward(event: Event) -> Event:
    """Collisions are symmetric, so one whose quarks go backwards serves as its mirror image."""
    partons = event.partons
    if partons["eta"][np.argmin(abs(abs(partons["eta"]) - np.mean(_JET_ETA_RANGE)))] > 0:
        return event
    mirrored = Event(event.particles.copy(), partons.copy())
    for part in mirrored:
        part["eta"] *= -1
    return mirrored


def _identify(codes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    known = np.array(list(SPECIES.values()))
    # Charged hyperons count as protons.
    species = np.where(np.isin(abs(codes), known), abs(codes), SPECIES["p"])
    chances = _IDENTIFIED_AS[(species[:, None] == known).argmax(axis=1)]
    return known[generator.multinomial(1, chances).argmax(axis=1)]


def _jets(event: Event, generator: np.random.Generator) -> Iterator[dict[str, float]]:
    detected = detect(event.particles, generator)
    points = kinematics(detected)
    for members in find_jets(points, fastjet.antikt_algorithm, _RADIUS, _JET_PT_RANGE[0]):
        pt, eta, _ = axis = jet_axis(points[members])
        quarks = event.partons["id"][delta_r(kinematics(event.partons), axis) < _MATCH_RADIUS]
        accepted = pt < _JET_PT_RANGE[1] and _JET_ETA_RANGE[0] < eta < _JET_ETA_RANGE[1]
        if accepted and len(quarks) == 1 and np.count_nonzero(detected["charge"][members]) >= 2:
            yield jet_features(detected[members]) | {"Jet_LABEL": int(quarks[0] < 0)}
