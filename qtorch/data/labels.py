"""Class labels, however a file spells them."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

log = logging.getLogger(__name__)

Label = int | str

MAX_CLASSES = 100
TRUTH_VALUES = {"false": "0", "true": "1"}

_SIGNAL = re.compile(r"sig|signal|yes|pos|positive|true|real|anomaly|pass|passed")
_BACKGROUND = re.compile(
    r"bg|bkg|bkgd|background|no|neg|negative|false|fake|noise|normal|other|rest|fail|failed"
    r"|qcd|multijets?"
)
_INITIALS = (["b", "s"], ["n", "y"], ["f", "t"])


def tidy_text(value: object) -> str:
    """Text without padding, and with one spelling of each accented letter and of the gaps between words."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def tidy_labels(values: Any) -> np.ndarray:
    """Whole numbers if every label is a number or a truth value, and otherwise text without padding."""
    if (array := np.asarray(values)).dtype.kind in "ib":
        return array.astype(np.int64)
    codes, distinct = pd.factorize(array, use_na_sentinel=False)
    text = pd.Series([tidy_text(each).replace("−", "-") for each in distinct], dtype=object)
    numbers = pd.to_numeric(text.str.lower().replace(TRUTH_VALUES), errors="coerce")
    if array.dtype.kind != "f" and numbers.isna().any():
        return text.to_numpy()[codes]
    if (odd := text[(numbers % 1 != 0) | (numbers.abs() > 2**53)]).size:
        raise ValueError(f"A label must be a whole number or a name, but one is {odd.iloc[0]}.")
    return numbers.to_numpy(np.int64)[codes]


def sorted_labels(labels: np.ndarray) -> list[Label]:
    """The distinct labels, in numerical or alphabetical order."""
    found = pd.unique(labels).tolist()
    return sorted(found, key=lambda label: (label.casefold(), label) if isinstance(label, str) else label)


def find_classes(
    labels: np.ndarray, chosen: Sequence[Label] | None = None, positive: Label | None = None
) -> list[Label]:
    """The `chosen` classes in their given order, or all of them in numerical or alphabetical order.

    Of two classes, the `positive` one comes second. It must be given unless the order is chosen or evident.
    """
    found = sorted_labels(labels)
    if chosen is not None and not isinstance(chosen, list | tuple):
        raise ValueError(f"data.classes must be a list such as [0,1], not {chosen!r}.")
    classes = found if chosen is None else list(dict.fromkeys(tidy_labels(chosen).tolist()))
    if missing := [label for label in classes if label not in found]:
        raise ValueError(f"data.classes names {missing}, but the labels are {found[:MAX_CLASSES]}.")
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least two classes, but there is only {classes}.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"The labels have {len(classes):,} distinct values, and the limit is {MAX_CLASSES} classes. "
            "Does data.label name the right column?"
        )
    _question_letter_case(found, classes, is_chosen=chosen is not None)
    if positive is not None:
        return _positive_last(classes, positive)
    if chosen is None and len(classes) == 2 and isinstance(classes[0], str):
        return _in_evident_order(*map(str, classes))
    return classes


def is_background(label: Label) -> bool:
    """Whether a label is 0, or a name that says that it is no signal."""
    return label == 0 or bool(_BACKGROUND.fullmatch(str(label).casefold()))


def _positive_last(classes: list[Label], positive: Label) -> list[Label]:
    if len(classes) != 2:
        raise ValueError(
            f"data.positive needs two classes, but there are {len(classes)}. Pick two with data.classes."
        )
    (place,) = class_indices(tidy_labels([positive]), classes)
    if place < 0:
        raise ValueError(f"data.positive is {positive!r}, but the classes are {classes}.")
    return classes if place == 1 else classes[::-1]


def _in_evident_order(first: str, second: str) -> list[Label]:
    orders: list[list[Label]] = [
        [one, other]
        for one, other in ((first, second), (second, first))
        if _precedes(one.casefold(), other.casefold())
    ]
    if len(orders) != 1:
        raise ValueError(
            f"The score and the efficiencies refer to one of the classes {first!r} and {second!r}. "
            "Say which with data.positive=NAME."
        )
    return orders[0]


def _precedes(negative: str, positive: str) -> bool:
    """Whether the names say that the second is the signal, or the antiparticle of the first."""
    return bool(
        _SIGNAL.fullmatch(positive)
        or _BACKGROUND.fullmatch(negative)
        or [negative, positive] in _INITIALS
        or re.fullmatch(rf"no[nt]?[-_ ]?{re.escape(positive)}", negative)
        or re.fullmatch(
            rf"anti[-_ ]?{re.escape(negative)}|{re.escape(negative)}([-_ ]?bar|[\u0304\u0305~])", positive
        )
    )


def _question_letter_case(found: Sequence[Label], classes: Sequence[Label], is_chosen: bool) -> None:
    """`Muon` beside `muon` is a slip, but `B` beside `b` is physics. If there are only two, they differ."""
    spellings = {str(label).casefold(): label for label in classes}
    for label in found if len(found) > 2 else ():
        if (twin := spellings.get(str(label).casefold(), label)) == label:
            continue
        if not is_chosen:
            raise ValueError(
                f"The labels {label!r} and {twin!r} differ only in letter case. "
                "Spell them alike or, if they are different classes, list the classes in data.classes."
            )
        if label not in classes:
            log.warning("Rows labelled %r are left out, since data.classes spells it %r.", label, twin)


def class_indices(labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
    """The position of each label among `classes`, or −1."""
    # Saved classes keep the spelling that they were trained with.
    places = {tidy_text(each) if isinstance(each, str) else each: place for place, each in enumerate(classes)}

    def place(label: Label) -> int:
        # One name among a file's labels makes text of all its numbers.
        return next((places[each] for each in (label, str(label), _as_number(label)) if each in places), -1)

    codes, distinct = pd.factorize(labels)
    return np.array([*map(place, distinct), -1], np.int64)[codes]  # A missing label has the code −1.


def _as_number(label: Label) -> Any:
    return pd.to_numeric(TRUTH_VALUES.get(str(label).lower(), label), errors="coerce")
