"""Writing a number with the digits that its error supports."""

import math


def with_error(mean: float, error: float, digits: int = 5) -> str:
    """`0.6671 ± 0.0023`: the error to two significant digits, and the mean to the same place.

    With an error of NaN, the mean has `digits` significant digits.
    """
    if math.isnan(mean):
        return "n/a"
    if not error > 1e-12 * abs(mean):  # No error, or one from rounding alone.
        return f"{mean:.{digits}g} ± 0" if error >= 0 else f"{mean:.{digits}g}"
    if (size := max(abs(mean), error)) < 1e-4:
        power = math.floor(math.log10(size))
        return f"({with_error(mean / 10**power, error / 10**power)})e{power:03d}"
    place = 1 - math.floor(math.log10(float(f"{error:.1e}")))
    return " ± ".join(f"{round(number, place):z.{max(0, place)}f}" for number in (mean, error))
