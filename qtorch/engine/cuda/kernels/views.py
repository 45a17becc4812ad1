"""Views: one team's numbers, in memory that a block's teams interleave so that a warp reads neighbours.

A view is indexed like a span. Its first ``common`` items are held once for all teams.
"""

import operator
from typing import Any, NamedTuple

from numba import types
from numba.extending import models, overload, register_model

from qtorch.engine.cuda.kernels import warps
from qtorch.engine.kernels.feed import add_to
from qtorch.engine.kernels.primitive import INLINE, inline, primitive
from qtorch.engine.kernels.simd import Builder, Value
from qtorch.engine.kernels.spans import Real, Span


class Interleaving(NamedTuple):
    """Where a view's items lie in ``memory``. ``in_step`` says that a team's threads add to it together."""

    memory: Span
    start: int
    common: int
    team: int
    teams: int
    in_step: int


class ViewType(types.Type):
    """The Numba type of a view. It holds an `Interleaving`, and differs from it only in how it is indexed."""

    def __init__(self, interleaving: types.Type) -> None:
        self.interleaving = interleaving
        super().__init__(f"view({interleaving})")


@register_model(ViewType)
class ViewModel(models.PrimitiveModel):
    """The value of its `Interleaving`."""

    def __init__(self, manager: Any, view: ViewType) -> None:
        super().__init__(manager, view, manager.lookup(view.interleaving).get_value_type())


@primitive(ViewType)
def as_view(builder: Builder, interleaving: Value) -> Value:
    """The view that an `Interleaving` describes."""
    return interleaving


@primitive(lambda view: view.interleaving)
def interleaving_of(builder: Builder, view: Value) -> Value:
    """The inverse of `as_view`."""
    return view


@inline
def interleaved(memory: Span, common: int, team: int, teams: int, in_step: int) -> Span:
    """One team's view of a block's memory."""
    return as_view(Interleaving(memory, 0, common, team, teams, in_step))


@inline
def is_common(at: Interleaving, index: int) -> bool:
    """Whether all teams share an item. The first test lets the compiler drop the second for most views."""
    return at.common > 0 and at.start + index < at.common


@inline
def memory_at(view: Span, index: int) -> Span:
    """The memory from a view's item on."""
    at = interleaving_of(view)
    item = at.start + index
    return at.memory[item if is_common(at, index) else at.common + (item - at.common) * at.teams + at.team :]


@inline
def view_from(view: Span, first: int) -> Span:
    """The view without its first items."""
    at = interleaving_of(view)
    return as_view(Interleaving(at.memory, at.start + first, at.common, at.team, at.teams, at.in_step))


def add_to_view(sums: Span, index: int, value: Real) -> None:
    """`add_to` for a view. A warp that is known to run in step makes one addition for each address."""
    at = interleaving_of(sums)
    together = at.in_step or at.teams >= warps.WARP
    low = 1 if is_common(at, index) else at.teams
    warps.add_across(memory_at(sums, index), value, low, warps.WARP if together else 0)


@overload(add_to, jit_options=INLINE, strict=False)
def _add_to(sums: Any, index: Any, value: Any) -> Any:
    return add_to_view if isinstance(sums, ViewType) else None


@overload(operator.getitem, jit_options=INLINE, strict=False)
def _get(view: Any, index: Any) -> Any:
    if not isinstance(view, ViewType):
        return None
    if isinstance(index, types.SliceType):
        return lambda view, index: view_from(view, index.start)
    return lambda view, index: memory_at(view, index)[0]


@overload(operator.setitem, jit_options=INLINE, strict=False)
def _set(view: Any, index: Any, value: Any) -> Any:
    def set_item(view: Any, index: Any, value: Any) -> None:
        memory_at(view, index)[0] = value

    return set_item if isinstance(view, ViewType) else None
