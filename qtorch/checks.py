"""The limits and errors that every layer shares."""

import difflib
from collections.abc import Iterable, Mapping

MAX_WIRES = 10_000
MAX_GATES = 200_000
MAX_LISTED_WIRES = 16

_NOT_FINITE = "The circuit was given NaN or infinity in its inputs or weights, or all zero amplitudes."


class LimitError(ValueError):
    """A circuit is beyond a stated limit, on any backend."""


class NotFiniteError(ValueError):
    """A circuit met NaN or infinity. Once training is under way, this means that it has diverged."""

    def __init__(self, message: str = _NOT_FINITE) -> None:
        super().__init__(message)


def require_circuit_size(wires: int = 0, gates: int = 0) -> None:
    """Raise a `LimitError` if a circuit has too many wires or gates."""
    for count, limit, what in ((wires, MAX_WIRES, "wires"), (gates, MAX_GATES, "gates")):
        if count > limit:
            raise LimitError(f"The circuit has more than the limit of {limit:,} {what}.")


def require_listable(wires: int, part: str) -> None:
    """Raise a ValueError if 2ⁿ numbers for each example of a batch would not fit in memory."""
    if wires > MAX_LISTED_WIRES:
        raise ValueError(
            f"{part} holds 2ⁿ numbers per example, so it takes up to {MAX_LISTED_WIRES} wires, not {wires}."
        )


def suggestion(name: str, choices: Iterable[str] | Mapping[str, str], cutoff: float = 0.6) -> str:
    """A sentence to follow a message, with the choice nearest to `name`. Empty if none is near.

    A mapping gives what to suggest for each choice.
    """
    shown = choices if isinstance(choices, Mapping) else {choice: choice for choice in choices}
    spelled = {choice.casefold(): text for choice, text in shown.items()}
    nearest = difflib.get_close_matches(name.casefold(), spelled, 1, cutoff)
    return f" Did you mean {spelled[nearest[0]]}?" if nearest else ""


def require_fractions(validation: float, test: float) -> None:
    """Raise a ValueError unless the two shares leave some data for training."""
    if validation + test >= 1:
        raise ValueError("validation_fraction and test_fraction must have a sum below 1.")
