"""The collisions behind each sample."""

from scripts.samples.events import Process

_B_PAIRS = ("Beams:eCM = 13000", "HardQCD:hardbbbar = on")
_FORWARD = (2.1, 4.3)
_BOOSTED = ("Beams:eCM = 14000", "PhaseSpace:pTHatMin = 290", "PhaseSpace:pTHatMax = 420")
_CENTRAL = (0.0, 1.5)

# LHCb's open data is generated in the same two slices of the hard scattering's pT.
SOFT_B_PAIRS = Process(
    "bb_soft", (*_B_PAIRS, "PhaseSpace:pTHatMin = 20", "PhaseSpace:pTHatMax = 50"), _FORWARD
)
HARD_B_PAIRS = Process("bb_hard", (*_B_PAIRS, "PhaseSpace:pTHatMin = 50"), _FORWARD)
W_PAIRS = Process(
    "ww", (*_BOOSTED, "WeakDoubleBoson:ffbar2WW = on", "24:onMode = off", "24:onIfAny = 1 2 3 4"), _CENTRAL
)
DIJETS = Process("dijets", (*_BOOSTED, "HardQCD:all = on"), _CENTRAL)
MINIMUM_BIAS = Process("minimum_bias", ("Beams:eCM = 14000", "SoftQCD:inelastic = on"))
