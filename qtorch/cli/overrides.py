"""Checking the SETTING=VALUE arguments of a command, before a wrong one can fail far from its cause."""

import inspect
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", NoneType: "null"}
_NOT_ZERO = (
    "trainer.max_epochs",
    "trainer.limit_val_batches",
    "trainer.val_check_interval",
    "trainer.check_val_every_n_epoch",
    "tuned.steps",
)
_UNTARGETED: dict[str, Any] = {"seed": int, "tuned.lr": float, "tuned.steps": int}


def quoted(text: str) -> str:
    """`text` as one value in Hydra's grammar."""
    return "'" + re.sub(r"(\\*)('|$)", lambda each: 2 * each[1] + "\\'" * len(each[2]), text) + "'"


def as_typed(override: str) -> str:
    """`override`, with its value quoted if it is text that Hydra would refuse or misread.

    Names of files and columns hold brackets, commas and accents, and the shell has taken the user's quotes.
    """
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise ValueError(f"{override!r} is not of the form NAME=VALUE, such as model=qgnn. See --help.")
    if (key.endswith(("path", "interaction", "resume")) or "," in value) and _exists(value):
        return f"{key}={quoted(value)}"
    for candidate in (override, *([] if value.startswith(("[", "{")) else [f"{key}={quoted(value)}"])):
        try:
            OverridesParser.create().parse_overrides([candidate])
        except OverrideParseException:
            continue
        return candidate
    raise ValueError(
        f"Cannot read {override!r}. Write a list as NAME=[a,b], and put its items in quotes if they hold "
        """signs or accents: "data.features=['p(T)','η']"."""
    )


def _exists(path: str) -> bool:
    try:
        return bool(path) and Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # Too long for a name, or no user's home.
        return False


def require_types(settings: Mapping[str, Any], overrides: Sequence[str]) -> None:
    """Raise a ValueError if an overridden setting does not have the type of the argument that receives it."""
    for key in (override.partition("=")[0].lstrip("+") for override in overrides):
        *parents, name = key.split(".")
        node: Any = settings
        for parent in parents:
            node = node.get(parent) if isinstance(node, Mapping) else None
        if not isinstance(node, Mapping) or name not in node:
            continue
        if parents == ["trainer"] and node[name] in (None, "auto"):  # The task fills these in.
            continue
        annotation = _UNTARGETED.get(key) or next(_annotations(node, name), Any)
        if not _fits(node[name], annotation):
            raise ValueError(f"{key} must be {_described(annotation)}, not {_shown(node[name])}.")
        if name.endswith("seed") and isinstance(node[name], int) and not 0 <= node[name] < 2**32:
            raise ValueError(f"{key} must lie between 0 and {2**32 - 1}, not {node[name]}.")
        if key in _NOT_ZERO and node[name] == 0:
            raise ValueError(f"{key} must not be 0.")


def _annotations(node: Mapping[str, Any], name: str) -> Iterator[Any]:
    """Those of the argument `name`, in the node's target and in whatever that passes its `**settings` to."""
    partials = [each for each in node.values() if isinstance(each, Mapping) and each.get("_partial_")]
    for target in (resolve_name(each["_target_"]) for each in (node, *partials) if "_target_" in each):
        for owner in getattr(target, "__mro__", [target]):
            parameters = inspect.signature(owner.__init__ if isinstance(owner, type) else owner).parameters  # type: ignore[misc]
            if name in parameters:
                yield parameters[name].annotation
            if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                break


def _members(annotation: Any) -> tuple[Any, ...]:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return tuple(get_args(each)[0] if get_origin(each) is Annotated else each for each in members)


def _is_list(annotation: Any) -> bool:
    return (get_origin(annotation) or annotation) in (Sequence, list, tuple)


def _fits(value: Any, annotation: Any) -> bool:
    """Whether a plain `value` can stand for `annotation`. What we cannot judge passes."""
    if len(members := _members(annotation)) > 1:
        return any(_fits(value, member) for member in members)
    (annotation,) = members
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)
    if _is_list(annotation):
        item = get_args(annotation)[0] if len(set(get_args(annotation)) - {...}) == 1 else Any
        return isinstance(value, list) and all(_fits(each, item) for each in value)
    if annotation is bool:
        return value in (True, False)
    if annotation is int:
        return is_number and value % 1 == 0
    if annotation is float:
        return is_number
    if annotation is str:  # A column may be named 2, and a class True.
        return isinstance(value, str | int | float)
    if annotation is NoneType:
        return value is None
    return not isinstance(value, str) or getattr(annotation, "__name__", "") != "Tensor"


def _described(annotation: Any) -> str:
    def one(member: Any) -> str | None:
        if not _is_list(member):
            return _KINDS.get(member)
        items = {(int,): " of whole numbers", (float,): " of numbers"}.get(get_args(member)[:1], "")
        return f"a list{items} in square brackets"

    return " or ".join(dict.fromkeys(filter(None, map(one, _members(annotation)))))


def _shown(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)
