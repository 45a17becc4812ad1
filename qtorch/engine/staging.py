"""Turn scheduled operations into the tables of `Stage`, following each wire's place in the state."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from qtorch.circuit.fusion import Fused, Phases, Relabel, Step, X
from qtorch.circuit.lightcone import bits
from qtorch.circuit.program import Program, Unitary
from qtorch.engine.arrangement import Arrangement
from qtorch.engine.blueprint import Precision
from qtorch.engine.costs import can_be_twin
from qtorch.engine.diagonal import is_shared
from qtorch.engine.frame import Frame, counting_steps, subset_xors
from qtorch.engine.kernels.gates import GENERAL, PHASES, SERIES, TWINS, Sweep
from qtorch.engine.kernels.phases import PhaseRun, PhaseTerm
from qtorch.engine.kernels.series import MAX_SERIES, MIN_SERIES, Series, WholeGate
from qtorch.engine.kernels.simd import PACK_BYTES
from qtorch.engine.kernels.stages import Exchange, Stage
from qtorch.engine.kernels.twins import Turn, Twins
from qtorch.engine.schedule import LOOKAHEAD, Pass
from qtorch.engine.slots import Slots

MIN_JOINT_WIRES = 5
"""In a smaller tile, setting up twins or a series costs more than it saves."""
KEPT_PHASE_SLOTS = 1 << 18
"""A worker keeps this many packs of phases from row to row, at most."""


class Stager:
    """Builds stages in time order.

    ``position[wire]`` is the wire's bit in an amplitude's index; the lowest ``lane_wires`` bits are lanes.
    A wire is *open* once it may differ from 0. Amplitudes with a 1 on any other wire are zero and are
    skipped, so a first layer of one-wire gates costs as little as writing down a product state.
    """

    def __init__(
        self,
        program: Program,
        arrangement: Arrangement,
        lane_wires: int,
        tile_wires: int,
        precision: Precision,
        slots: Slots,
    ) -> None:
        prepared, late = program.preparation.wires if program.preparation else (), arrangement.late
        others = (wire for wire in range(program.wires) if wire not in prepared and wire not in late)
        self.position = {wire: index for index, wire in enumerate([*reversed(prepared), *others, *late])}
        self._open, self._late = set(prepared), set(late)
        self._lane_wires, self._tile_wires, self._precision = lane_wires, tile_wires, precision
        self._slots, self._operands = slots, program.operands
        self._is_complex = not arrangement.is_real
        self._work, self._room = 0, KEPT_PHASE_SLOTS

    def stage(self, todo: Pass, describe: Callable[[Fused | Unitary], Sweep]) -> Stage:
        """The next stage. ``describe`` gives a sweep with a gate's form and entries filled in."""
        inside, exchanges = self._choose_tile(todo)
        outside = [wire for wire in self._open if wire not in inside and self._stride(wire)]
        bit = {wire: index for index, wire in enumerate(inside)}
        # GPU threads share a walk by the top bits of its count, and neighbours should read neighbours.
        frame, items = Frame(len(inside), descending=self._precision.on_gpu), list[Sweep | WholeGate]()
        joins = not self._precision.on_gpu and len(inside) >= MIN_JOINT_WIRES
        runs, twins = list[PhaseRun](), list[Twins]()
        for operation, twin in self._with_twins(todo.operations, frame, bit, joins):
            if isinstance(operation, Relabel):
                control = None if operation.control is None else bit[operation.control]
                frame.relabel(Relabel(operation.name, bit[operation.wire], control))
            elif isinstance(operation, Phases):
                items.append(Sweep(PHASES, len(runs)))
                runs.append(self._phase_run(operation, frame, bit, 1 << len(outside)))
            elif isinstance(operation, Fused) and twin:
                for table in self._twins(operation, twin, describe, frame, bit):
                    items.append(Sweep(TWINS, len(twins)))
                    twins.append(table)
            else:
                sweeps = self._sweeps(operation, describe(operation), frame, bit)
                is_whole = isinstance(operation, Fused) and not operation.controls
                items += [WholeGate(sweeps)] if joins and is_whole and sweeps[0].form == GENERAL else sweeps
            self._open.update(self._opened_by(operation))
        (sources, signs), (sweeps, series) = frame.settle(), _into_series(items)
        steps = counting_steps(sorted(map(self._stride, outside)))
        places = subset_xors(map(self._stride, inside))
        replaced = [each.tile_bit for each in sorted(exchanges, key=lambda each: each.lane_bit)]
        return Stage(
            1 << len(outside),
            steps,
            places,
            exchanges,
            subset_xors(replaced) if 1 < len(replaced) == self._lane_wires else (),
            sweeps,
            sources,
            signs.astype(self._precision.dtype),
            runs,
            twins,
            series,
        )

    def _stride(self, wire: int) -> int:
        """The distance in packs between a wire's 0 and its 1. It is 0 for a wire in the lanes."""
        return 1 << self.position[wire] >> self._lane_wires

    def _choose_tile(self, todo: Pass) -> tuple[list[int], list[Exchange]]:
        """The tile's wires by ascending stride, and the exchanges that bring them there.

        A needed wire that is in the lanes changes places with the wire whose next use is furthest off.
        """
        needed = list(bits(todo.wires))
        spare = [wire for wire in self.position if wire not in needed and self._stride(wire)]
        next_use: dict[int, int] = {}
        for time, item in enumerate(todo.later[:LOOKAHEAD] if self._lane_wires else ()):
            for wire in bits(item.inside):
                next_use.setdefault(wire, time)
            if len(next_use) == len(self.position):
                break
        waiting = self._late - self._open  # In the lanes, such a wire would save no work.
        spare.sort(
            key=lambda wire: (wire not in waiting, next_use.get(wire, LOOKAHEAD), -self.position[wire])
        )
        lane_bits = {}
        for wire in [wire for wire in needed if not self._stride(wire)]:
            other, lane_bits[wire] = spare.pop(), 1 << self.position[wire]
            self.position[wire], self.position[other] = self.position[other], self.position[wire]
        filling = sorted((wire for wire in spare if wire in self._open), key=self._stride)
        inside = sorted(needed + filling[: self._tile_wires - len(needed)], key=self._stride)
        return inside, [Exchange(1 << inside.index(wire), lane_bit) for wire, lane_bit in lane_bits.items()]

    def _sweeps(self, gate: Fused | Unitary, sweep: Sweep, frame: Frame, bit: dict[int, int]) -> list[Sweep]:
        targets, controls = (
            ((gate.wire,), dict(gate.controls)) if isinstance(gate, Fused) else (gate.wires, {})
        )
        free = [
            bit[wire] for wire in bit if wire in self._open and wire not in targets and wire not in controls
        ]
        near = tuple((bit[wire], value) for wire, value in controls.items() if wire in bit)
        # A sweep's masks always leave room for the lanes, also when those hold rows.
        shift = self._precision.lane_bits - self._lane_wires
        far = [(self.position[wire] + shift, value) for wire, value in controls.items() if wire not in bit]
        flips = [frame.flips[bit[wire]] for wire in reversed(targets)]
        shape: dict[str, Any] = {
            "flip": flips[0],
            "mask": sum(1 << position for position, _ in far),
            "bits": sum(value << position for position, value in far),
            "offsets": () if isinstance(gate, Fused) else subset_xors(flips),
        }
        return [
            sweep._replace(**shape, start=start, length=length, steps=steps, sign=sign)
            for start, length, steps, (sign,) in frame.walks([bit[targets[0]]], near, free)
        ]

    def _with_twins(
        self, steps: list[Step], frame: Frame, bit: dict[int, int], pairs: bool
    ) -> Iterator[tuple[Step, Fused | None]]:
        """Each step, with a second rotation for the same sweep if there is one and ``pairs`` allows it.

        The caller must apply each step to the ``frame`` before it asks for the next.
        """
        waiting: dict[int, Fused] = {}
        for step in steps:
            if not (pairs and can_be_twin(step) and step.wire in self._open and step.wire not in waiting):
                yield from ((gate, None) for gate in waiting.values())
                waiting.clear()
                yield step, None
                continue
            # After a CZ between them, each rotation's sign would differ within a sweep.
            linked, kind = frame.links[bit[step.wire]], step.factors[0].kind
            suited = (
                wire
                for wire, gate in waiting.items()
                if gate.factors[0].kind == kind and not linked >> bit[wire] & 1
            )
            if (wire := next(suited, None)) is None:
                waiting[step.wire] = step
            else:
                yield waiting.pop(wire), step
        yield from ((gate, None) for gate in waiting.values())

    def _twins(
        self,
        first: Fused,
        second: Fused,
        describe: Callable[[Fused], Sweep],
        frame: Frame,
        bit: dict[int, int],
    ) -> Iterator[Twins]:
        """The tables for two rotations of one kind. They count bytes, since they address real vectors.

        In a complex state, each walk gains a first stride, from one half of the real numbers to the other.
        """
        targets, about_x = [bit[first.wire], bit[second.wire]], first.factors[0].kind == X
        free = [bit[wire] for wire in bit if wire in self._open and bit[wire] not in targets]
        size, to_imaginary = PACK_BYTES << self._is_complex, PACK_BYTES if about_x else 0
        flips = [frame.flips[target] * size for target in targets]
        inner = flips[0] if about_x else PACK_BYTES if self._is_complex else 0
        places = describe(first).place, describe(second).place
        for start, length, steps, signs in frame.walks(targets, (), free):
            one, other = map(Turn, places, (flip ^ to_imaginary for flip in flips), signs)
            in_bytes = ([inner] if inner else []) + [step * size ^ inner for step in steps]
            yield Twins(
                one, other, about_x, start * size ^ to_imaginary, length << self._is_complex, in_bytes
            )

    def _phase_run(self, phases: Phases, frame: Frame, bit: dict[int, int], tiles: int) -> PhaseRun:
        terms, size, lanes = [], 1 << len(bit), (1 << self._lane_wires) - 1
        for word, angle in phases.terms:
            in_tile, sign = frame.word(bit[wire] for wire in bits(word) if wire in bit)
            far = sum(1 << self.position[wire] for wire in bits(word) if wire not in bit)
            _, _, scale, offset = angle.times(sign / 2).reduced()
            source = self._slots.of_source(angle)
            terms.append(PhaseTerm(source, scale, offset, in_tile, far >> self._lane_wires, far & lanes))
        self._work = self._work or self._slots.reserve(1 << self._tile_wires)
        if not is_shared(phases.terms, self._operands) or (wanted := tiles * (size + 1)) > self._room:
            return PhaseRun(terms, size, self._work)
        self._room -= wanted
        return PhaseRun(terms, size, self._work, self._slots.reserve(wanted))

    def _opened_by(self, operation: Step) -> tuple[int, ...]:
        if isinstance(operation, Phases):
            return ()
        if isinstance(operation, Unitary):
            return operation.wires
        if isinstance(operation, Fused):
            return (operation.wire,)
        moves = operation.name == "X" and (operation.control is None or operation.control in self._open)
        return (operation.wire,) if moves else ()


def _into_series(items: list[Sweep | WholeGate]) -> tuple[list[Sweep], list[Series]]:
    """A stage's sweeps, of which one stands for each series of enough whole gates.

    Gates reach more amplitudes as wires open. Those of a series must reach the same, since they scale them.
    """

    def reach(item: Sweep | WholeGate) -> int:
        return sum(sweep.length for sweep in item.sweeps) if isinstance(item, WholeGate) else 0

    sweeps, series = list[Sweep](), list[Series]()
    for reached, group in groupby(items, reach):
        gates: list[Any] = list(group)
        if not reached:
            sweeps += gates
            continue
        for first in range(0, len(gates), MAX_SERIES):
            if len(chosen := gates[first : first + MAX_SERIES]) < MIN_SERIES:
                sweeps += [sweep for gate in chosen for sweep in gate.sweeps]
            else:
                sweeps.append(Sweep(SERIES, len(series)))
                series.append(Series(chosen))
    return sweeps, series
