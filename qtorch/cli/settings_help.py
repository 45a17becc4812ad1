"""The part of `qtorch train --help` that lists the settings, with the comments of their config files."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

import yaml
from omegaconf import OmegaConf

from qtorch.runs.composition import Folder, choice_overrides, composed, config_files, without_hydra

_LEAST_COMMENT_WIDTH = 30


def settings_help(overrides: Sequence[str], config_dir: Folder, width: int) -> str:
    """What each option that the `overrides` choose is, and then its settings as commented YAML."""
    choices = next(choice_overrides(overrides, config_dir))
    config = composed(choices, config_dir)
    chosen = {f"{group}/{name}": f"{group}={name}" for group, name in config.hydra.runtime.choices.items()}
    lines: list[str] = []
    comments: dict[str, str] = {}
    for file in config_files(choices, config_dir):
        text = file.path.read_text(encoding="utf-8")
        if file.name in chosen and (heading := _heading(text)):
            lines += textwrap.wrap(f"{chosen[file.name]}: {heading}", width, subsequent_indent="  ")
        comments |= {f"{file.package}.{key}".lstrip("."): comment for key, comment in _comments(text)}
    settings = OmegaConf.to_yaml(without_hydra(config))
    keys = {node.start_mark.line: key for key, node, _ in _entries(yaml.compose(settings))}
    lines.append("")
    for number, line in enumerate(settings.splitlines()):
        lines += _commented(line, comments.get(keys.get(number, ""), ""), width)
    return "\n".join(lines) + "\n"


def _entries(node: yaml.Node | None, prefix: str = "") -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
    """The dotted name of each key at any depth, with its node and its value's."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        yield prefix + key.value, key, value
        yield from _entries(value, f"{prefix}{key.value}.")


def _heading(text: str) -> str:
    """The comment that opens a file, without Hydra's directives."""
    opening = itertools.takewhile(_is_comment, text.splitlines())
    return _joined([line for line in opening if not line.startswith("# @")])


def _comments(text: str) -> Iterator[tuple[str, str]]:
    """Each key's comment: the lines directly above it, unless they open the file, and the end of its line."""
    lines, seen = text.splitlines(), set()
    for name, key, value in _entries(yaml.compose(text)):
        if (number := key.start_mark.line) in seen:  # In `tuned: {lr: 0.01}`, the comment is the first key's.
            continue
        seen.add(number)
        above = list(itertools.takewhile(_is_comment, reversed(lines[:number])))[::-1]
        last = value if value.end_mark.line == number else key
        ending = lines[number][last.end_mark.column :].partition(" #")[2]
        if comment := _joined([*(above if len(above) < number else ()), ending]):
            yield name, comment


def _commented(line: str, comment: str, width: int) -> list[str]:
    first, further = f"{line}  # ", f"{' ' * len(line)}  # "
    width = max(width, len(first) + _LEAST_COMMENT_WIDTH)
    return textwrap.wrap(comment, width, initial_indent=first, subsequent_indent=further) or [line]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _joined(comments: Sequence[str]) -> str:
    return " ".join(line.strip().removeprefix("#").strip() for line in comments).strip()
