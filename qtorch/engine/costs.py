"""What the steps of a state-vector simulation cost, in cycles for a forward and a backward pass."""

from typing import TypeGuard

from qtorch.circuit.fusion import FLIP, PHASE, Fused, Step, X, Y, Z
from qtorch.engine.kernels.gates import ABOUT_X, ABOUT_Y, DIAGONAL, GENERAL

GATE = 150
"""The cost of a gate, apart from its amplitudes."""
PHASE_TERM = 25
"""The cost of one term of merged diagonal gates, in each tile."""
CZ = 1
"""For each pack, a CZ costs a little: it splits later sweeps in two, and needs both its wires in the tile."""
GENERAL_SWEEP, SIMPLE_SWEEP, TWIN_SWEEP, REAL_SWEEP = 15, 9, 7, 4
COMPUTED_PHASES, KEPT_PHASES = 60, 30

_FORMS = {ABOUT_Y: {Y, FLIP}, ABOUT_X: {X, FLIP}, DIAGONAL: {PHASE, Z, FLIP}}


def form(gate: Fused) -> int:
    """The cheapest form of sweep that can apply a gate."""
    kinds = {factor.kind for factor in gate.factors}
    return next((form for form, allowed in _FORMS.items() if kinds <= allowed), GENERAL)


def can_be_twin(step: Step) -> TypeGuard[Fused]:
    """Whether a step is a plain rotation about X or about Y, two of which can share a sweep."""
    return isinstance(step, Fused) and not step.controls and {kind for kind, _ in step.factors} in ({X}, {Y})


def sweep(gate: Fused) -> float:
    """The cost of a 2 x 2 gate for each pack of the state."""
    if can_be_twin(gate):
        return TWIN_SWEEP
    return (GENERAL_SWEEP if form(gate) == GENERAL else SIMPLE_SWEEP) / 2 ** len(gate.controls)


def phases(kept: bool) -> float:
    """The cost of merged diagonal gates for each pack. It is less if the phases are ``kept``."""
    return KEPT_PHASES if kept else COMPUTED_PHASES
