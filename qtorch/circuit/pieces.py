"""Lower one part of a tape, once for each structure: an operator, the starting state, or the measurements."""

import copy
import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor

from qtorch.checks import LimitError
from qtorch.circuit.lowering import Lowering
from qtorch.circuit.program import Gate, Operand, Preparation, Reflection, Rotation
from qtorch.circuit.prologue import Prologue
from qtorch.circuit.readout import Measurer, Multiplier
from qtorch.circuit.recorder import Recorder
from qtorch.circuit.structure import SIMPLE_GATES, Slot, rebuilt, simple_gate
from qtorch.circuit.symbols import SymbolTable, UntraceableError
from qtorch.circuit.trace import isolated, recording

CACHED_SIZE = 500_000
"""What a cache of pieces or plans may hold, in gates. That takes a few hundred megabytes at most."""
BYTES_PER_GATE = 256


class Target(NamedTuple):
    """What tapes are lowered for. Without ``dense``, fixed matrices become rotations.

    ``multiplier`` is as for `Measurer`.
    """

    dtype: torch.dtype
    device: torch.device
    dense: bool
    multiplier: Multiplier | None


class Group(NamedTuple):
    """Values that travel as one tensor: all scalars of one kind stacked, or a single array."""

    slot: Slot
    places: list[int]

    @property
    def shape(self) -> tuple[int, ...]:
        """The tensor's shape for one row."""
        return self.slot.shape or (len(self.places),)

    @property
    def size(self) -> int:
        """Its numbers for one row."""
        return math.prod(self.shape)


def grouped(slots: Sequence[Slot]) -> list[Group]:
    """The groups of these values, in the order of their first members."""
    groups: dict[Hashable, Group] = {}
    for place, slot in enumerate(slots):
        if (key := place if slot.shape else slot) not in groups:
            groups[key] = Group(slot, [])
        groups[key].places.append(place)
    return list(groups.values())


@dataclass(frozen=True)
class Piece:
    """Gates on wires of its own, which stand for ``labels``, or else for those of the operator.

    The prologue turns the ``groups`` of the part's values into its ``operands``. If each operand is just one
    of the groups, read as angles, ``copied`` says which.
    """

    groups: list[Group]
    prologue: Prologue
    operands: tuple[Operand, ...]
    labels: tuple[Hashable, ...] | None
    gates: Sequence[Gate] = ()
    preparation: Preparation | None = None
    measurer: Measurer | None = None
    copied: list[int] | None = None

    @property
    def size(self) -> int:
        """Its memory, in gates. Fixed numbers stand in its key too."""
        fixed = 2 * sum(each.nbytes for each in self.prologue.constants.values()) // BYTES_PER_GATE
        return (
            20
            + len(self.gates)
            + fixed
            + (
                len(self.measurer.terms) + self.measurer.sparse_bytes // BYTES_PER_GATE
                if self.measurer
                else 0
            )
        )


class BoundedCache:
    """Keeps the most recently used of things that have a ``size``, up to `CACHED_SIZE`, for all threads."""

    def __init__(self) -> None:
        self._kept: LRUCache = LRUCache(
            CACHED_SIZE, lambda kept: min(getattr(kept, "size", 500), CACHED_SIZE)
        )
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._kept)

    def __reduce__(self) -> tuple:
        return BoundedCache, ()

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What ``make`` gives for this key. An `UntraceableError` is kept and raised again."""
        with self._lock:
            try:
                kept = self._kept[key]
            except KeyError:
                kept = None
        if kept is None:
            try:
                kept = make()
            except UntraceableError as error:
                kept = copy.copy(error)  # A traceback would keep the tape's tensors alive.
            with self._lock:
                self._kept[key] = kept
        if isinstance(kept, UntraceableError):
            raise copy.copy(kept)
        return kept


_pieces = BoundedCache()


def operator_piece(op: Any, key: Any, slots: Sequence[Slot], target: Target) -> Piece:
    """An operator that may act on any state. A simple gate is lowered once for all its wires."""
    if type(op) not in SIMPLE_GATES:
        return _cached(
            key, slots, target, (), lambda to, values: {"gates": to.gates([rebuilt(op, key, values)])}
        )
    wires = range(len(key[1]))

    def lower(lowering: Lowering, values: Iterator[Tensor]) -> dict[str, Any]:
        return {"gates": lowering.gates([simple_gate(key, wires, values)]), "labels": None}

    return _cached((key[0], wires, *key[2:]), slots, target, wires, lower)


def preparation_piece(
    starts: Sequence[Any], keys: Sequence[Any], slots: Sequence[Slot], target: Target
) -> Piece:
    """The state preparations on untouched wires, as one."""

    def lower(lowering: Lowering, values: Iterator[Tensor]) -> dict[str, Any]:
        return {"preparation": lowering.preparation(rebuilt(starts, keys, values))}

    return _cached(("start", *keys), slots, target, (), lower)


def measurement_piece(
    measurements: Sequence[Any],
    keys: Sequence[Any],
    slots: Sequence[Slot],
    target: Target,
    wires: tuple[Hashable, ...],
    noisy: bool,
    mixed: bool,
) -> Piece:
    """All measurements of a circuit on these wires. ``noisy`` and ``mixed`` are as for `Measurer`."""

    def lower(lowering: Lowering, values: Iterator[Tensor]) -> dict[str, Any]:
        renewed = [
            each if each.obs is None else kind(obs=rebuilt(each.obs, key, values))
            for each, (kind, key) in zip(measurements, keys, strict=True)
        ]
        return {"measurer": Measurer(lowering, renewed, noisy, mixed, target.multiplier)}

    return _cached(("end", wires, noisy, mixed, *keys), slots, target, wires, lower)


Lower = Callable[[Lowering, Iterator[Tensor]], dict[str, Any]]
"""Lowers a part, given stand-ins for its values, and returns fields of its `Piece`."""


def _cached(
    key: Hashable, slots: Sequence[Slot], target: Target, wires: Sequence[Hashable], lower: Lower
) -> Piece:
    return _pieces.get((key, target), lambda: _lowered(slots, target, wires, lower))


def _lowered(slots: Sequence[Slot], target: Target, wires: Sequence[Hashable], lower: Lower) -> Piece:
    groups, table = grouped(slots), SymbolTable(target.dtype, target.device)
    recorder = Recorder(table)
    with isolated(target.device):
        stand_ins: dict[int, Tensor] = {}
        for group in groups:
            dtype = target.dtype.to_complex() if group.slot.is_complex else target.dtype
            tensor = recorder.argument(group.shape, dtype, group.slot.per_row)
            stand_ins.update(
                zip(group.places, [tensor] if group.slot.shape else tensor.unbind(), strict=True)
            )
        lowering = Lowering(recorder, wires, target.dense)
        try:
            with recording(recorder):
                fields = lower(lowering, (stand_ins[place] for place in range(len(slots))))
        except (LimitError, UntraceableError):
            raise
        except Exception as error:  # Not all of PennyLane's code can do without the values.
            raise UntraceableError(recorder.refusal or f"lowering it failed with {error!r}") from error
        prologue = table.prologue(list(lowering.operands))
    operands = tuple(table.sources[source] for source in lowering.operands)
    piece = Piece(groups, prologue, operands, **{"labels": tuple(lowering.number), **fields})
    only_angles = "gates" in fields and all(isinstance(gate, Rotation | Reflection) for gate in piece.gates)
    return replace(piece, copied=prologue.copied if only_angles else None)
