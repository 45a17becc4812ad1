"""Reading SETTING=VALUE arguments as their user means them."""

import re
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException

_FILE_KEYS = ("path", "interaction", "resume", "data.signal", "data.background")
_QUOTES = ("'", '"')
_NAME_KEYS = (*_FILE_KEYS, "dir", "data.cache", "data.label", "data.weight", "data.tree")


def key_of(override: str) -> str:
    """The setting or group that an override names."""
    return override.lstrip("+~").partition("=")[0]


def group_of(override: str) -> str:
    """The top-level group of that setting."""
    return key_of(override).partition(".")[0]


def quoted(text: str) -> str:
    """`text` as one value in Hydra's grammar."""
    escaped = re.sub(r"(\\*)(?='|$)", r"\1\1", text).replace("'", "\\'")
    return f"'{escaped}'"


def as_typed(override: str) -> str:
    """`override`, with its value quoted if it is text that Hydra would refuse or misread.

    File names, columns and expressions hold brackets and signs, and the shell has taken the user's quotes.
    """
    if override.startswith("+trainer."):  # Any of Lightning's arguments may be added, listed or not.
        override = f"+{override}"
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise ValueError(f"{override!r} is not of the form NAME=VALUE, such as model=qgnn. See --help.")
    as_text = f"{key}={quoted(value)}"
    if (key.endswith(_FILE_KEYS) or "," in value) and _exists(value):
        return as_text
    fallback = f"{key}={_with_quoted_items(value)}" if value.startswith(("[", "{")) else as_text
    for candidate in (override, fallback):
        try:
            parsed = OverridesParser.create().parse_overrides([candidate])[0].value()
        except OverrideParseException:
            continue
        # Hydra reads 2024_01 as the number 202401, and 1.10 as 1.1.
        is_respelled = type(parsed) in (int, float) or (key.endswith("dir") and isinstance(parsed, bool))
        return as_text if is_respelled and key.endswith(_NAME_KEYS) else candidate
    raise ValueError(
        f"Cannot read {override!r}. Write a list as NAME=[a,b], and put its items in quotes if they hold "
        """signs or accents: "data.features=['p(T)','η']"."""
    )


def _with_quoted_items(value: str) -> str:
    """A list such as [Jet_pt[0],max(a,b)], with each item as text. Anything else stays as it is."""
    items, depth = [""], 0
    for character in value[1:-1]:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    if value[0] + value[-1] != "[]" or depth or "{" in value:
        return value
    items = [item.strip() for item in items]
    return f"[{','.join(item if item.startswith(_QUOTES) else quoted(item) for item in items)}]"


def _exists(path: str) -> bool:
    try:
        return bool(path) and Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # Too long for a name, or no user's home.
        return False
