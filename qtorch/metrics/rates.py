"""Keeping rates between 0 and 1, which negative event weights do not."""

from collections.abc import Mapping

CLIPPED = "_clipped"
"""Ends the name of a flag beside a metric that is only a limit"""

_ROUNDING = 1e-9


def bounded(rates: Mapping[str, float]) -> dict[str, float]:
    """The `rates` clipped to [0, 1]. For each that lay outside, NAME_clipped is 1."""
    limited = {name: min(max(rate, 0.0), 1.0) for name, rate in rates.items()}
    return limited | {name + CLIPPED: 1 for name in rates if abs(rates[name] - limited[name]) > _ROUNDING}


def clipping_warnings(metrics: Mapping[str, float]) -> list[str]:
    """A line on the `metrics` that `bounded` has clipped, if there are any."""
    if not (names := [name.removesuffix(CLIPPED) for name in metrics if name.endswith(CLIPPED)]):
        return []
    return [
        f"WARNING: negative weights push these outside their range, so they are clipped, and are no "
        f"measurement: {', '.join(names)}. More events are needed"
    ]
