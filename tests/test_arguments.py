from collections.abc import Sequence
from typing import Literal

import numpy as np
import pytest

from qtorch.arguments import Count, Positive, Wires, checked


@checked
def build(
    wires: Wires | None = None,
    rate: Positive = 1.0,
    hidden: Sequence[Count] = (),
    loss: Literal["square", "hinge"] = "square",
    skip: bool = False,
    name: str = "",
):
    return wires, rate, hidden, name


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wires": 0}, "wires must be at least 1, not 0."),
        ({"wires": 1.5}, "wires must be a whole number, not 1.5."),
        ({"wires": True}, "wires must be a number, not True."),
        ({"wires": 10**6}, "wires is 1000000, and the limit is 10,000."),
        ({"rate": 0}, "rate must be above 0, not 0."),
        ({"rate": float("nan")}, "rate must be a number, not nan."),
        ({"hidden": [4, -1]}, "hidden must be at least 1, not -1."),
        ({"hidden": 4}, "hidden must be a list in square brackets, not 4."),
        ({"loss": "sqare"}, "loss must be one of square, hinge, not 'sqare'. Did you mean square?"),
        ({"skip": "maybe"}, "skip must be true or false, not 'maybe'."),
    ],
)
def test_the_message_names_the_setting(settings, message):
    with pytest.raises(ValueError, match=next(iter(settings))) as refusal:
        build(**settings)
    assert str(refusal.value) == message


def test_numpy_numbers_become_plain_and_other_arguments_pass():
    values = build(np.int64(3), np.float32(0.5), [2.0], name=2021)
    assert values == (3, 0.5, [2], 2021)
    assert [type(each) for each in values[:2]] == [int, float]
