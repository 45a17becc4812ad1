"""The jet of the starting amplitudes, in NumPy. A jet here has the shape (components, rows, numbers)."""

import numpy as np


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Leibniz's rule: each component sums over the ways to share its directions between the factors."""
    result = left[0] * right
    for whole in range(1, len(left)):
        for part in range(1, whole + 1):
            if part & whole == part:
                result[whole] += left[part] * right[whole - part]
    return result


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _product(left, right).sum(2, keepdims=True)


def _inverse_norm(amplitudes: np.ndarray) -> np.ndarray:
    """By the binomial series of ``(1 + excess) ** -0.5``, which ends because the directions run out."""
    square = _dot(amplitudes, amplitudes)
    excess, term = square / square[0], np.zeros_like(square)
    excess[0], term[0] = 0, 1 / np.sqrt(square[0])
    total = term
    for power in range(1, len(square).bit_length()):
        term = _product(excess, term) * ((0.5 - power) / power)
        total = total + term
    return total


class Normalisation:
    """Divides a jet of amplitudes by its norm, and carries a gradient back through that division."""

    def __init__(self, amplitudes: np.ndarray) -> None:
        # Scaling first keeps the squares of very large or small amplitudes in range.
        largest = np.abs(amplitudes[0]).max(1, keepdims=True)
        self._factor = _inverse_norm(amplitudes / largest) / largest
        self.state = _product(self._factor, amplitudes)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """The jet of the amplitudes' gradient, given that of the state."""
        return _product(self._factor, gradient - _product(_dot(self.state, gradient), self.state))
