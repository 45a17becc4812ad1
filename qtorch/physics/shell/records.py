"""What the readers of interaction files share: lines of numbers, orbits and two-body elements."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from qtorch.physics.shell.basis import MAX_MODES
from qtorch.physics.shell.interaction import Coupled, Orbit

Key = TypeVar("Key", bound=Hashable)

LARGEST_POWER = 10
"""Of the mass number, in the scaling of two-body elements"""

_MAX_LINE = 1 << 16
_LARGEST_NUMBER = 1e6
_AGREEMENT = 1e-5  # MeV, between two listings of one element.


class Records:
    """The lines of a file that hold more than a comment. `kind` names the format in errors."""

    def __init__(self, path: Path, kind: str, lines: Iterable[str]) -> None:
        self._path, self._kind, self._lines, self._number = path, kind, enumerate(lines, start=1), 0
        self._ends_in_number = False
        self._decimals: set[int] = set()  # The lengths after the point in the two-body elements so far.

    def next_fields(self) -> list[str]:
        """Those of the next line, or none at the end of the file."""
        for number, line in self._lines:
            self._number = number
            if fields := re.split("[!#]", line)[0].replace(",", " ").split():
                self._ends_in_number = re.search(r"[!#]|[\s,]\Z", line) is None
                return fields
        return []

    def read(self, what: str, whole: int, real: int = 0, optional: int = 0) -> list[Any]:
        """The next line, as `whole` integers, then `real` numbers, then up to `optional` more."""
        return self.numbers(self.next_fields(), what, whole, real, optional)

    def numbers(
        self, fields: list[str], what: str, whole: int, real: int = 0, optional: int = 0
    ) -> list[Any]:
        """As `read`, for the `fields` of the latest line."""
        if not fields:
            raise ValueError(f"{self._path} is not a whole {self._kind} file: it ends before {what}.")
        try:
            # Fortran may write an exponent with a D.
            numbers = [
                *map(int, fields[:whole]),
                *(float(x.lower().replace("d", "e")) for x in fields[whole:]),
            ]
        except ValueError:
            numbers = []
        if not 0 <= len(numbers) - whole - real <= optional or not all(
            abs(x) < _LARGEST_NUMBER for x in numbers
        ):
            raise self.fault(f"expected {what}, found {' '.join(fields)[:60]!r}")
        return numbers

    def element(self, fields: list[str], what: str, labels: int, orbits: int) -> list[Any]:
        """A two-body element: four orbits, counted here from 0, then `labels` integers and the value.

        Elements end both formats, so this is where a file can be cut without a line going missing. Where no
        line break follows the value, it is taken as whole only if it is as long as all before it.
        """
        numbers = self.numbers(fields, what, 4 + labels, 1)
        decimals = len(fields[-1].partition(".")[2])
        if self._ends_in_number and (self._decimals != {decimals} or not decimals):
            raise self.fault(
                f"the file may be cut inside its last number, {fields[-1]}. If it is whole, end it with a "
                "line break"
            )
        self._decimals.add(decimals)
        self.require_orbits(numbers[:4], orbits)
        return [index - 1 for index in numbers[:4]] + numbers[4:]

    def require_orbits(self, indices: Iterable[int], orbits: int) -> None:
        """Fail unless each of the `indices` names one of so many `orbits`."""
        if not all(1 <= index <= orbits for index in indices):
            raise self.fault(f"the orbits are numbered from 1 to {orbits}")

    def add_orbit(self, orbits: list[Orbit], orbit: Orbit) -> None:
        """Append an orbit, or fail if it is impossible or one too many."""
        if min(orbit[:3]) < 0 or abs(orbit.two_j - 2 * orbit.ell) != 1 or orbit in orbits:
            raise self.fault("each orbit must be new, with a possible n and 2j = 2l ± 1")
        orbits.append(orbit)
        if sum(each.two_j + 1 for each in orbits) > MAX_MODES:
            raise self.fault(f"qtorch reads spaces of at most {MAX_MODES} single-particle states")

    def add_element(self, elements: dict[Key, float], key: Key, value: float) -> None:
        """Enter an element, or fail if it is listed with another value."""
        if not math.isclose(elements.setdefault(key, value), value, abs_tol=_AGREEMENT):
            raise self.fault("an earlier line gives this element another value")

    def require_end(self, count: int) -> None:
        """Fail if anything follows the `count` of two-body elements that the file announced."""
        if self.next_fields():
            raise self.fault(f"the file goes on after the {count} two-body elements that it announces")

    def fault(self, cause: str) -> ValueError:
        """The error for the latest line."""
        return ValueError(f"{self._path}, line {self._number}, is not valid in a {self._kind} file: {cause}.")


@contextmanager
def open_records(path: Path, kind: str) -> Iterator[Records]:
    """The records of a text file."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        yield Records(path, kind, iter(lambda: stream.readline(_MAX_LINE), ""))


def ordered_pair(
    orbits: tuple[Orbit, ...], a: int, b: int, total: int, isospin: int = 1
) -> tuple[Coupled, int]:
    """The state of orbits a and b at J = `total`, with the lower orbit first, and the sign of that change."""
    exchange = (-1) ** ((orbits[a].two_j + orbits[b].two_j) // 2 + total + isospin)
    return (min(a, b), max(a, b), total), exchange if a > b else 1


def conserves(a: Orbit, b: Orbit, c: Orbit, d: Orbit) -> bool:
    """Whether a and b together have the charge and parity of c and d."""
    return a.species + b.species == c.species + d.species and (a.ell + b.ell + c.ell + d.ell) % 2 == 0
