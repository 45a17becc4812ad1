"""Argument checks whose messages name the setting at fault."""

from collections.abc import Collection

MAX_LISTED_WIRES = 16


def require_positive(**sizes: int) -> None:
    """Raise a ValueError that names the first size that is not a positive whole number."""
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"{name} must be a positive whole number, not {size!r}.")


def require_listable(wires: int, part: str) -> None:
    """Raise a ValueError if 2ⁿ numbers for each example of a batch would not fit in memory."""
    if wires > MAX_LISTED_WIRES:
        raise ValueError(
            f"{part} holds 2ⁿ numbers per example, so it takes up to {MAX_LISTED_WIRES} wires, not {wires}."
        )


def require_choice(choices: Collection[str], **settings: str) -> None:
    """Raise a ValueError that names the first setting that is not among `choices`."""
    for name, value in settings.items():
        if value not in list(choices):
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def require_fractions(validation: float, test: float) -> None:
    """Raise a ValueError unless the two shares leave some data for training."""
    if not (
        all(isinstance(share, float) and share > 0 for share in (validation, test)) and validation + test < 1
    ):
        raise ValueError("validation_fraction and test_fraction must be positive, with a sum below 1.")
