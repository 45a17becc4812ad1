"""A device's noise as a few rates, and its insertion into a program."""

from collections.abc import Sequence
from dataclasses import dataclass

Rate = float | Sequence[float]
"""A probability for every wire, or one for each wire in the circuit's order."""


@dataclass(frozen=True)
class NoiseModel:
    """Errors that follow gates, and errors in reading a wire.

    A run of one-wire gates counts as one gate, since hardware merges it. After it, its wire is depolarised with
    the probability ``one_wire`` (as in ``qml.DepolarizingChannel``), then damped. After a gate on several wires,
    each of them is depolarised with the probability ``two_wire``, then damped ``two_wire_duration`` times over.
    ``readout`` is the probability of reading 1 for 0, and ``readout_one`` of 0 for 1 (by default the same).
    """

    one_wire: Rate = 0.0
    two_wire: Rate = 0.0
    amplitude_damping: Rate = 0.0
    phase_damping: Rate = 0.0
    two_wire_duration: float = 1.0
    readout: Rate = 0.0
    readout_one: Rate | None = None
