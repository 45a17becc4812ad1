"""Toy events for trying models without files. They are no physics simulation."""

import numpy as np
import pandas as pd
from scipy.special import gammainc

_MOST_PARTICLES = 30
_PRONGS = 3
_TOP_MASS = 173.0
_COLLISION_ENERGY = 13_000.0


def toy_jets(count: int = 8000, seed: int = 0) -> dict[str, np.ndarray]:
    """Jets `X` (count, 30, 3) of pT in GeV, η and φ, padded with zeros, and their classes `y` (count,).

    Class 0 has a hard core with soft radiation, like a QCD jet. Class 1 has three prongs, like a top jet.
    """
    random = np.random.default_rng(seed)
    is_top = random.permutation(count)[:, None] % 2 == 1
    pt = 500 + random.exponential(100, (count, 1))
    prongs, particles = (count, _PRONGS), (count, _MOST_PARTICLES)

    shares = random.gamma(np.where(is_top, 2.0, [3.0, 0.5, 0.25]))
    shares /= shares.sum(1, keepdims=True)
    spread = np.where(is_top, 0.6 * _TOP_MASS / pt, np.exp(random.uniform(-4, -1.2, prongs)))
    centres = random.normal(size=(2, *prongs)) * spread

    prong = (random.random(particles)[..., None] > shares.cumsum(1)[:, None, :-1]).sum(2)
    is_present = np.arange(_MOST_PARTICLES) < 4 + random.poisson(np.where(is_top, 14, 11))
    fractions = (0.02 + random.exponential(size=particles) ** 2) * is_present
    fractions /= fractions.sum(1, keepdims=True)
    offsets = np.take_along_axis(centres, prong[None], 2)
    offsets += 0.005 * random.normal(size=offsets.shape) / np.sqrt(fractions + 1e-3)

    eta, phi = random.uniform(-2, 2, (count, 1)) + offsets[0], random.uniform(0, 2 * np.pi, (count, 1))
    jets = np.stack([pt * fractions, eta, (phi + offsets[1]) % (2 * np.pi) - np.pi], 2)
    return {"X": (jets * is_present[..., None]).astype(np.float32), "y": is_top[:, 0].astype(int)}


def toy_dileptons(count: int = 12_000, seed: int = 0) -> dict[str, np.ndarray]:
    """Two leptons' pT, a b jet's pT and the missing pT in GeV, and the class `signal`, each (count,).

    The background falls steeply, like that of top pairs. A tenth of the events come from a heavier state.
    """
    random = np.random.default_rng(seed)
    is_signal = random.permutation(count) % 10 == 0
    scale = random.lognormal(np.log(np.where(is_signal, 100, 35)), np.where(is_signal, 0.2, 0.35))
    first, second, jet, missing = random.gamma([[1.5], [1.5], [2.0], [2.0]], scale)
    return {
        "lep1pt": 20 + np.maximum(first, second),
        "lep2pt": 20 + np.minimum(first, second),
        "b1pt": 30 + jet,
        "MET": missing,
        "signal": is_signal.astype(int),
    }


def toy_showers(count: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Electrons in a sampling calorimeter: the true `energy`, `eta`, and what four layers read, in GeV."""
    random = np.random.default_rng(seed)
    energy, eta = random.uniform(10, 200, count), random.uniform(-1.4, 1.4, count)
    # A gamma profile in radiation lengths, behind dead material that thickens with |η|.
    shape = (1 + 0.5 * np.log(energy / 0.01)) * random.lognormal(0, 0.2, count)
    depths = 2 * np.cosh(1.3 * eta)[:, None] + np.array([0, 1, 5, 14, 17])
    deposits = energy[:, None] * np.diff(gammainc(shape[:, None], 0.5 * depths))
    readings = random.normal(deposits, np.sqrt(0.01 * deposits + 0.05**2))
    layers = dict(zip(("presampler", "front", "middle", "back"), readings.T, strict=True))
    return pd.DataFrame({"energy": energy, "eta": eta, **layers})


def toy_top_pairs(count: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """The `mass` and `rapidity` of top pairs, and the `pt` of each quark, in GeV."""
    random = np.random.default_rng(seed)
    mass = 2 * _TOP_MASS * np.exp(random.gamma(1.8, 0.2, count).clip(max=3))
    velocity = np.sqrt(1 - (2 * _TOP_MASS / mass) ** 2)
    cosine = np.tanh(np.arctanh(velocity) * random.uniform(-1, 1, count)) / velocity  # Forward when fast.
    rapidity = np.log(_COLLISION_ENERGY / mass) * (2 * random.beta(5, 5, count) - 1)
    pt = mass / 2 * velocity * np.sqrt(1 - cosine**2)
    return pd.DataFrame({"mass": mass, "pt": pt, "rapidity": rapidity})
