"""A run's settings as plain values, and the one walk through them."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

Settings = dict[str, Any]
Place = tuple[Any, ...]

MAX_VALUES = 100_000
MAX_DEPTH = 30
OBJECT = "_object_"
"""The key that marks a group whose model or data was given as a Python object"""

_PLAIN = (dict, list, tuple, str, int, float, type(None))


def walk(config: Mapping[str, Any], source: Path | str = "use") -> Iterator[tuple[Place, Any]]:
    """Every value in `config`, in order, with the keys that lead to it. Messages name the file `source`.

    YAML and pickle can repeat a value by reference, so that a tiny file holds a huge or endless config.
    """
    pending: list[tuple[Place, Any]] = [((), config)]
    count = 0
    while pending:
        place, node = pending.pop()
        if not isinstance(node, _PLAIN):
            raise ValueError(f"The config in {source} holds a {type(node).__name__}, not only plain values.")
        if isinstance(node, dict | list | tuple):
            count += len(node)
            if count > MAX_VALUES or len(place) > MAX_DEPTH:
                limit = f"{MAX_VALUES:,} values in {MAX_DEPTH} levels"
                raise ValueError(f"The config in {source} exceeds the limit of {limit}.")
            children = node.items() if isinstance(node, dict) else enumerate(node)
            pending += reversed([((*place, key), child) for key, child in children])
        yield place, node


def by_key(config: Mapping[str, Any], source: Path | str = "use") -> dict[str, Any]:
    """Every setting and group of settings by its dotted key. A list is one setting."""
    nodes = dict(walk(config, source))
    return {
        ".".join(map(str, place)): node
        for place, node in nodes.items()
        if place and all(isinstance(nodes[place[:depth]], dict) for depth in range(len(place)))
    }


def with_backend(group: Settings, backend: Any) -> Settings:
    """A copy of a config `group` in which every `backend` key is set to `backend`."""
    group = copy.deepcopy(group)
    for node in [node for _, node in walk(group) if isinstance(node, dict) and "backend" in node]:
        node["backend"] = backend
    return group


def subject(settings: Mapping[str, Any]) -> str:
    """The group that holds what the model works on: "system" for a ground-state solver, or else "data"."""
    groups = [group for group in ("data", "system") if settings.get(group)]
    if len(groups) != 1:
        raise ValueError("A model takes either data= or, if it solves for an energy, system=, but not both.")
    return groups[0]


def object_groups(settings: Mapping[str, Any]) -> list[str]:
    """The groups that were given as Python objects, and so cannot be built from the settings."""
    return [group for group in ("model", subject(settings)) if OBJECT in settings[group]]
