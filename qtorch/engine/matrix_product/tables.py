"""Write a network as the kernel's tables, and estimate what running it costs."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from qtorch.circuit.program import Angle, Program
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.kernels.feed import ZERO
from qtorch.engine.kernels.simd import PACK_BYTES
from qtorch.engine.matrix_product.kernel import (
    LANE_LEGS,
    LANE_NUMBERS,
    Branch,
    ChainPlan,
    Crossing,
    Edge,
    Entry,
    Output,
    Step,
)
from qtorch.engine.matrix_product.network import Network, Piece, Site
from qtorch.engine.matrix_product.pieces import LETTERS, Form, harmonics
from qtorch.engine.slots import Slots

PACK_CYCLES, STEP_CYCLES = 12, 350
"""The cost of each pack that a step writes, and of the step itself, forward and backward."""
REORDERING = 1.7
"""A single row costs this many times more, because its legs must take turns in the lanes."""
CACHED_BYTES = 256 * 1024
"""Larger tensors cost twice as much for each pack, since a site's worth no longer fits in the cache."""

VACANT = -1
"""Stands in the lanes when an edge has too few legs to fill them. All of its four values are equal."""


def _packs(numbers: int, precision: Precision, single_row: bool) -> int:
    return -(-numbers // precision.lanes) if single_row else numbers


def estimate(chain: Network, precision: Precision, single_row: bool) -> float:
    """The cycles that a forward and a backward pass take for one row, or for a pack of rows."""
    spills = _packs(4**chain.peak_legs, precision, single_row) * PACK_BYTES > CACHED_BYTES
    numbers = max(chain.numbers, 4 * LANE_NUMBERS * chain.steps) if single_row else chain.numbers
    cycles = PACK_CYCLES * (1 + spills) * _packs(numbers, precision, single_row) + STEP_CYCLES * chain.steps
    return cycles * (REORDERING if single_row else 1)


def workspace_bytes(blueprint: Blueprint) -> int:
    """The memory that one worker needs."""
    return 2 * (blueprint.slots + blueprint.tile + blueprint.history) * PACK_BYTES


def plan_chain(program: Program, chain: Network, precision: Precision, single_row: bool) -> Blueprint:
    """Plan a program's network, with one row's numbers in the lanes or with a row in each."""
    angles = [each for site in chain.sites for piece in site.pieces for each in _angles(piece) if each]
    chances = [each.column + outcome for each in program.marginals for outcome in range(each.width)]
    columns = [term.column for term in program.terms] + chances
    slots = Slots(program.operands, angles, columns, rows_in_lanes=not single_row)
    writer = _StepWriter(chain.sites, slots, precision.lanes if single_row else 1)

    crossings, first, size = [], 0, writer.packs
    end = 2 * size  # The total, and the identity.
    for site, following in zip(chain.sites, [*chain.sites[1:], None], strict=True):
        steps, next_size = writer.steps(site), writer.packs
        edges = [Edge(first, [Branch(0, end, ())])]
        for number, (onward, ending) in enumerate(site.prefixes, 1):
            branches = [Branch(letter, end + (1 + index) * next_size, ()) for letter, index in onward.items()]
            for letter, terms in ending.items():
                outputs = [Output(slots.of_column(term.column), term.coefficient) for term in terms]
                branches.append(Branch(letter, end, outputs))
            edges.append(Edge(first + number * size, branches))
        first, size = end, next_size
        end += size * (1 + len(following.prefixes if following else ()))
        crossings.append(Crossing(steps, edges, size, first, end))

    peak = max(max(step.before, step.after) for each in crossings for step in each.steps)
    tile = max(
        each.steps[0].before + sum(step.after for step in each.steps if not step.plane) for each in crossings
    )
    probabilities = [slots.of_column(column) for column in chances]
    plan = ChainPlan(slots.shared, slots.per_row, slots.output, crossings, probabilities, peak, single_row)
    summary = (
        f"exact matrix product state on {program.wires} wires with bond {2**chain.bond_legs}, "
        f"{'one row' if single_row else 'rows'} in the SIMD lanes: {len(program.gates)} gates"
    )
    return Blueprint(
        summary,
        plan,
        plan,
        plan,
        group_rows=1 if single_row else precision.lanes,
        cycles=estimate(chain, precision, single_row),
        slots=slots.count,
        tile=max(tile, 2 * peak),
        operator=end,
        history=end,
    )


@cache
def _uses(form: Form) -> tuple[bool, bool]:
    return bool(harmonics(form)[1:3].any()), bool(harmonics(form)[3:].any())


def _angles(piece: Piece) -> tuple[Angle | None, Angle | None]:
    """The angle and the half angle, if the piece depends on them."""
    (whole, half), angle = _uses(piece.form), piece.angle
    return angle if whole else None, angle.times(0.5) if angle and half else None


def _offsets(strides: Sequence[int]) -> np.ndarray:
    """The offset of each value of some legs, with the last leg counting fastest."""
    offsets = np.zeros(1, np.int64)
    for stride in strides:
        offsets = (offsets[:, None] + stride * np.arange(4)).ravel()
    return offsets


def _entries(parts: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> list[Entry]:
    """The entries of ``parts`` (targets, sources, harmonics). A target without any gets a zero."""
    entries = []
    for target, row in zip(targets.tolist(), parts, strict=True):
        for index, (source, harmonic) in enumerate(np.argwhere(row).tolist() or [(0, 0)]):
            entries.append(Entry(int(sources[source]), target, harmonic, row[source, harmonic], index == 0))
    return entries


class _StepWriter:
    """Follows the order of the edge's legs along the chain. ``lanes`` of its numbers share a pack."""

    def __init__(self, sites: list[Site], slots: Slots, lanes: int) -> None:
        self._slots, self._lanes, self._lane_legs = slots, lanes, LANE_LEGS if lanes > 1 else 0
        self._legs = [VACANT] * self._lane_legs
        uses = [legs for site in sites for legs in (*(each.legs for each in site.pieces), (site.measured,))]
        self._last_use = {leg: time for time, legs in enumerate(uses) for leg in legs}
        # Sites are mostly alike, so they share their tables.
        self._contraction, self._reordering = cache(self._new_contraction), cache(self._new_reordering)

    @property
    def packs(self) -> int:
        """The size of the edge."""
        return 4 ** len(self._legs) // self._lanes

    def steps(self, site: Site) -> list[Step]:
        """Cross a site. The measured leg comes first after the last step, and is then dropped."""
        steps = []
        for piece in site.pieces:
            steps += self._clear_lanes(piece.legs)
            places = tuple(self._legs.index(leg) if leg in self._legs else None for leg in piece.legs)
            step = self._contraction(piece.form, places, len(self._legs))
            angle, half = (self._slots.of_angle(each) if each else ZERO for each in _angles(piece))
            steps.append(step._replace(angle=angle, half_angle=half))
            if step.plane:
                self._legs[self._legs.index(piece.legs[1])] = piece.legs[0]
                continue
            added = [leg for leg in piece.legs if leg not in self._legs]
            self._legs = added + [leg for leg in self._legs if leg not in piece.legs]
        steps += self._clear_lanes((site.measured,))
        if place := self._legs.index(site.measured):
            steps.append(self._contraction(Form("reflect", "I"), (None, place), len(self._legs)))
        self._legs.remove(site.measured)
        return steps

    def _clear_lanes(self, needed: tuple[int, ...]) -> list[Step]:
        """Move needed legs out of the lanes, and fill those with the legs that can stay there longest."""
        if not self._lane_legs:
            return []
        held, real = self._legs[-LANE_LEGS:], [leg for leg in self._legs if leg != VACANT]
        if VACANT not in held and not any(leg in needed for leg in held):
            return []
        spare = sorted((leg for leg in real if leg not in needed), key=self._last_use.__getitem__)
        chosen = ([VACANT] * LANE_LEGS + spare)[-LANE_LEGS:]
        if chosen == held:
            return []
        legs = [leg for leg in real if leg not in chosen] + chosen
        places = tuple(None if leg == VACANT else self._legs.index(leg) for leg in legs)
        step, self._legs = self._reordering(places, len(self._legs)), legs
        return [step]

    def _new_reordering(self, places: tuple[int | None, ...], legs: int) -> Step:
        strides = [0 if place is None else 4 ** (legs - 1 - place) for place in places]
        rest, lanes = _offsets(strides[:-LANE_LEGS]), _offsets(strides[-LANE_LEGS:])
        return Step(
            (), (), rest, lanes, (), ZERO, ZERO, 4**legs // self._lanes, 4 ** len(places) // self._lanes
        )

    def _new_contraction(self, form: Form, places: tuple[int | None, ...], legs: int) -> Step:
        """``places`` says where the edge, which has this many ``legs``, holds each leg of the piece."""
        shared = [axis for axis, place in enumerate(places, 1) if place is not None]
        added = [axis for axis, place in enumerate(places, 1) if place is None]
        parts = harmonics(form).transpose(*added, *shared, 0).reshape(4 ** len(added), 4 ** len(shared), -1)
        strides = [4 ** (legs - 1 - place) // self._lanes for place in range(legs - self._lane_legs)]
        sources = _offsets([strides[place] for place in places if place is not None])
        untouched = _offsets([stride for place, stride in enumerate(strides) if place not in places])
        rest = (untouched[:, None] + np.arange(4**self._lane_legs // self._lanes)).ravel()
        if form.role == "turn" and places[0] is None:
            axis, size = LETTERS.index(form.letter), 4 * len(rest)
            plane = sources[[axis % 3 + 1, (axis + 1) % 3 + 1]].tolist()
            return Step((), (), rest, (), plane, ZERO, ZERO, size, size)
        targets = len(rest) * np.arange(len(parts))
        entries = _entries(parts, sources, targets), _entries(parts.swapaxes(0, 1), targets, sources)
        return Step(*entries, rest, (), (), ZERO, ZERO, len(rest) * len(sources), len(rest) * len(targets))
