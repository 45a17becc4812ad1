"""Decide whether a program is better run as a matrix product state."""

from functools import cached_property

from qtorch.circuit.program import Program
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.matrix_product.network import MAX_LEGS, MIN_WIRES, Network, network
from qtorch.engine.matrix_product.tables import STEP_CYCLES, estimate, plan_chain, workspace_bytes
from qtorch.engine.memory import require_memory

GAIN = 1.5
"""Estimates are rough, so a chain must promise to be this many times faster than the alternative."""
MAX_LEGS_IN_GROUPS = 6
"""With more legs than this, an edge for every lane would only waste cache and memory."""


class ChainOption:
    """A program as a chain, which is only looked into once it could be the cheapest way, or is ``forced``."""

    def __init__(self, program: Program, precision: Precision, forced: bool) -> None:
        self._program, self._precision, self._forced = program, precision, forced
        self._blueprints: dict[bool, Blueprint] = {}

    def exists(self) -> bool:
        """Whether the program can be written as a chain."""
        return self._network is not None

    def instead_of(self, cycles: float, rows: int) -> Blueprint | None:
        """A plan for this many rows, if it is clearly better than one that takes ``cycles``."""
        program, precision = self._program, self._precision
        groups = {True: rows, False: -(-rows // precision.lanes)}
        least = 2 * STEP_CYCLES * len(program.gates) * groups[False]
        if not self._forced and (program.wires < MIN_WIRES or GAIN * least > cycles):
            return None
        if (chain := self._network) is None:
            return None
        layouts = (True, False) if chain.peak_legs <= MAX_LEGS_IN_GROUPS else (True,)
        cost, single_row = min((groups[each] * estimate(chain, precision, each), each) for each in layouts)
        if not self._forced and GAIN * cost > cycles:
            return None
        if single_row not in self._blueprints:
            blueprint = plan_chain(program, chain, precision, single_row)
            subject = f"A matrix product state of {program.wires} wires with bond {2**chain.bond_legs}"
            require_memory(workspace_bytes(blueprint), subject)
            self._blueprints[single_row] = blueprint
        return self._blueprints[single_row]

    @cached_property
    def _network(self) -> Network | None:
        # An edge with a leg for every two wires is as large as the state vector.
        useful = MAX_LEGS if self._forced else min(MAX_LEGS, self._program.wires // 2)
        return network(self._program, useful)
