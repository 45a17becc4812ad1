"""The Walsh transform, which evaluates a sum of many words of Z on all basis states at once."""

from qtorch.engine.kernels.feed import Workspace
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.routines import routine


@routine
def walsh(space: Workspace, first: int, size: int) -> None:
    """``new[i] = sum of (-1) ** parity(i & j) * old[j]``, for ``size`` values from the slot ``first``."""
    values, step = space.values[first:], 1
    while 4 * step <= size:
        for start in every(0, size, 4 * step):
            for i in every(start, start + step, 1):
                a, b, c, d = values[i], values[i + step], values[i + 2 * step], values[i + 3 * step]
                a, b, c, d = a + b, a - b, c + d, c - d
                values[i], values[i + step] = a + c, b + d
                values[i + 2 * step], values[i + 3 * step] = a - c, b - d
        step *= 4
    for i in every(0, size - step, 1):  # An odd number of bits leaves one.
        values[i], values[i + step] = values[i] + values[i + step], values[i] - values[i + step]
