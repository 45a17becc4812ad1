"""Checking the type of each overridden setting, before a wrong one can fail far from its cause."""

import inspect
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from qtorch.arguments import Seed, check
from qtorch.runs.config import OBJECT, by_key
from qtorch.runs.overrides import key_of

_UNTARGETED: dict[str, Any] = {"seed": int, "tuned.lr": float, "tuned.steps": int}
_NOT_ZERO = (
    "trainer.max_epochs",
    "trainer.limit_val_batches",
    "trainer.val_check_interval",
    "trainer.check_val_every_n_epoch",
    "tuned.steps",
)
_KINDS = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
    "list_type": "a list in square brackets",
    "tuple_type": "a list in square brackets",
}


def require_types(settings: Mapping[str, Any], overrides: Sequence[str]) -> None:
    """Raise a ValueError if an overridden setting does not suit the argument that receives it."""
    nodes = by_key(settings)
    for key in filter(nodes.__contains__, map(key_of, overrides)):
        parent, _, name = key.rpartition(".")
        value = nodes[key]
        if isinstance(value, dict) or (parent == "trainer" and value in (None, "auto")):
            continue  # A group of settings, or a value that the task fills in.
        if isinstance(value, float) and math.isnan(value):
            raise ValueError(f"{key} must be a number, not nan.")
        _require(key, value, _UNTARGETED.get(key) or next(_annotations(nodes.get(parent, {}), name), Any))
        if name.endswith("seed") and isinstance(value, int):
            check(key, value, Seed)
        if key in _NOT_ZERO and value == 0:
            raise ValueError(f"{key} must not be 0.")


def _require(key: str, value: Any, annotation: Any) -> None:
    try:
        adapter = TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError:  # It cannot judge such a type.
        return
    faults = []
    for reading in _readings(value):
        try:
            adapter.validate_json(json.dumps([reading]), strict=True)
            return
        except ValidationError as error:
            faults.append(error.errors())
    kinds = dict.fromkeys(_KINDS[fault["type"]] for fault in faults[0] if fault["type"] in _KINDS)
    shown = repr(value) if isinstance(value, str | list) else json.dumps(value)
    # Bounds and choices are the constructor's to check, and configs in a list are yet to be built.
    if not kinds or (isinstance(value, list) and any(isinstance(part, dict) for part in value)):
        return
    is_in_list = any(isinstance(step, int) for fault in faults[0] for step in fault["loc"][1:])
    raise ValueError(
        f"{'Each item of ' if is_in_list else ''}{key} must be {' or '.join(kinds)}, not {shown}."
    )


def _readings(value: Any) -> Iterator[Any]:
    """What a typed `value` may mean: 1e3 is a whole number, 1 is true, and a column may be named 2."""
    yield value
    if isinstance(value, list):
        yield list(map(str, value))
    elif isinstance(value, int | float):
        yield str(value)
        if isinstance(value, float) and value.is_integer():
            yield int(value)
        if value in (0, 1):
            yield bool(value)


def _annotations(node: Mapping[str, Any], name: str) -> Iterator[Any]:
    """Those of the argument `name`, in the node's target and in whatever that passes its `**settings` to."""
    partials = [part for part in node.values() if isinstance(part, Mapping) and part.get("_partial_")]
    for part in (node, *partials):
        if "_target_" not in part or OBJECT in part:
            continue
        target = resolve_name(part["_target_"])
        for owner in getattr(target, "__mro__", [target]):
            function = owner.__init__ if isinstance(owner, type) else owner  # type: ignore[misc]
            parameters = inspect.signature(function).parameters
            if name in parameters:
                try:
                    yield get_type_hints(function, include_extras=True).get(name, Any)
                except NameError:  # A type that is imported only for type checkers.
                    yield Any
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
                break
