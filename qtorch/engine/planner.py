"""Choose how to run each part of a program, by estimated cost."""

from functools import cached_property
from typing import Literal

from qtorch.circuit.fusion import fuse
from qtorch.circuit.lightcone import prune
from qtorch.circuit.program import Program
from qtorch.circuit.split import split
from qtorch.engine.arrangement import arrange
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.compiler import compile_routines
from qtorch.engine.contraction import LINE_CYCLES, plan_contraction
from qtorch.engine.matrix_product.choice import ChainOption
from qtorch.engine.memory import require_memory
from qtorch.engine.statevector import Layout, estimate, layouts, plan_state_vector

Strategy = Literal["contraction", "matrix_product"] | Layout

WORDS_PER_GATE = 48
"""The search for a contraction stops at this many Pauli words for each gate, to keep planning quick."""
SMALL_WIRES = 24
EXTRA_WORDS = 100_000
"""Beyond `SMALL_WIRES` a state vector is so costly that the search may follow this many more."""
JOB_CYCLES = 30_000
"""The cost of starting a part's kernel, forward and backward."""


class Planner:
    """Plans one program for any number of rows. ``strategy`` overrides the estimate wherever it applies.

    ``memory`` is the device's, in bytes; by default it is what this process can have. ``chains`` says
    whether the device can run a matrix product state.
    """

    def __init__(
        self,
        program: Program,
        precision: Precision,
        strategy: Strategy | None = None,
        memory: int | None = None,
        chains: bool = False,
    ) -> None:
        self._precision, self._strategy, self._memory = precision, strategy, memory
        self._forces_chain = chains and strategy == "matrix_product"
        self._considers_chains = self._forces_chain or (chains and strategy is None)
        self._chain = ChainOption(program, precision, self._forces_chain)
        parts = [] if self._forces_chain and self._chain.exists() else split(program)
        self._parts = [(part, fuse(part)) for part in parts]
        self._arranged = [(part, arrange(part, operations, precision)) for part, operations in self._parts]
        self._states: dict[tuple[int, Layout], Blueprint] = {}

        contractions = [self._contract(index) for index in range(len(self._parts))]
        self._contracted = [each for each in contractions if each]
        self._simulated = [index for index, each in enumerate(contractions) if not each]
        if len(self._contracted) > 1 and not self._simulated:
            # One pass over the inputs and outputs for all the parts, which also share their products.
            whole = prune(program)
            words = sum(self._word_limit(index) for index in range(len(self._parts)))
            joined = plan_contraction(whole, fuse(whole), precision, words)
            if joined and joined.cycles <= sum(each.cycles for each in self._contracted):
                self._contracted = [joined]

    def blueprints(self, rows: int) -> list[Blueprint]:
        """The parts of the program, whose outputs add up."""
        return [each if isinstance(each, Blueprint) else self._simulate(*each) for each in self.choices(rows)]

    def choices(self, rows: int) -> list[Blueprint | tuple[int, Layout]]:
        """As `blueprints`, but a state vector is only named by its part and layout, so nothing compiles."""
        rows = max(rows, 1)
        states = {index: self._layout(index, rows) for index in self._simulated}
        chains: dict[int, Blueprint | None] = {}
        if self._considers_chains:
            groups = -(-rows // self._precision.lanes)
            costs = [groups * each.cycles for each in self._contracted]
            costs += [cost for cost, _ in states.values()]
            if whole := self._chain.instead_of(sum(costs) + JOB_CYCLES * (len(costs) - 1), rows):
                return [whole]
            chains = {
                index: chain.instead_of(states[index][0], rows) for index, chain in self._part_chains.items()
            }
        simulated = [chains.get(index) or (index, layout) for index, (_, layout) in states.items()]
        return [*self._contracted, *simulated]

    @cached_property
    def _part_chains(self) -> dict[int, ChainOption]:
        """A chain may suit some parts of a program, though not all of it."""
        return {
            index: ChainOption(self._parts[index][0], self._precision, self._forces_chain)
            for index in (self._simulated if len(self._parts) > 1 else ())
        }

    def _word_limit(self, index: int) -> float:
        part, _ = self._parts[index]
        search = WORDS_PER_GATE * len(part.gates) + len(part.terms) + EXTRA_WORDS * (part.wires > SMALL_WIRES)
        if self._strategy == "contraction":
            return search + EXTRA_WORDS
        return min(search, 3 * self._group_cycles(index) / LINE_CYCLES)

    def _contract(self, index: int) -> Blueprint | None:
        part, operations = self._parts[index]
        if self._strategy not in (None, "contraction") and part.wires:
            return None
        blueprint = plan_contraction(part, operations, self._precision, self._word_limit(index))
        if blueprint is None or self._strategy or not part.wires:
            return blueprint
        return blueprint if blueprint.cycles < self._group_cycles(index) else None

    def _group_cycles(self, index: int) -> float:
        return estimate(*self._arranged[index], self._precision, "rows_in_lanes")[1]

    def _layout(self, index: int, rows: int) -> tuple[float, Layout]:
        """The cycles that a part takes as a state vector, and in which layout."""
        (part, arrangement), precision = self._arranged[index], self._precision

        def cost(layout: Layout) -> tuple[bool, float]:
            once, each = estimate(part, arrangement, precision, layout)
            groups = rows if layout == "amplitudes_in_lanes" else -(-rows // precision.lanes)
            return layout != self._strategy, once + groups * each

        layout = min(layouts(part, arrangement.steps, precision), key=cost)
        return cost(layout)[1], layout

    def _simulate(self, index: int, layout: Layout) -> Blueprint:
        (part, arrangement), precision = self._arranged[index], self._precision
        if (index, layout) not in self._states:
            states = 2 * (1 if layout == "amplitudes_in_lanes" else precision.lanes)
            size = states * (1 if arrangement.is_real else 2) * precision.bits // 8 << part.wires
            require_memory(size, f"A state of {part.wires} entangled wires, with its gradient,", self._memory)
            blueprint = plan_state_vector(part, arrangement, precision, layout)
            require_memory(
                size // 2 * (2 + blueprint.checkpoints),
                "The density matrix, with its checkpoints,",
                self._memory,
            )
            if not precision.on_gpu:
                compile_routines(blueprint, precision.bits)
            self._states[index, layout] = blueprint
        return self._states[index, layout]
