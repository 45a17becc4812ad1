"""Reads the format of NuShellX and OXBASH: an .int file of matrix elements, and an .sp file of orbits.

In the isospin form, an orbit of the files stands for a proton's and a neutron's. In the proton–neutron form
they are listed apart. Either way an element has an isospin T, and is normalised as for states of good T.
"""

from collections import defaultdict
from itertools import count, product
from math import sqrt
from pathlib import Path
from typing import NamedTuple

from qtorch.physics.shell.interaction import NEUTRON, PROTON, Coupled, Interaction, Orbit, coupled_pairs
from qtorch.physics.shell.records import LARGEST_POWER, Records, conserves, open_records, ordered_pair

_UNCOUNTED = (0, 999)  # Written in place of the number of elements.


class _ModelSpace(NamedTuple):
    core: tuple[int, int]
    orbits: tuple[Orbit, ...]
    """The protons', then the neutrons'"""
    listed: int
    """The number of orbits in the files"""

    def meanings(self, index: int) -> range:
        """The places in `orbits` that an orbit of the files stands for."""
        return range(index, len(self.orbits), self.listed)


def read_int(path: Path, model_space: Path | None = None) -> Interaction:
    """The interaction in an .int file. By default its `model_space` is the .sp file of the same name."""
    with open_records(path, "NuShellX .int") as records:
        if model_space is None and not path.with_suffix(".sp").exists():
            raise ValueError(
                f"{path} is in NuShellX's format, whose orbits are listed in a separate .sp file, such as "
                "sd.sp. Name that file with system.model_space=FILE."
            )
        space = _read_sp(model_space or path.with_suffix(".sp"))
        announced, energies, scaling = _header(records, space)
        elements = _two_body(records, space, announced)
    return Interaction(space.core, space.orbits, energies, elements, scaling)


def _read_sp(path: Path) -> _ModelSpace:
    with open_records(path, "NuShellX .sp") as records:
        if (form := " ".join(records.next_fields()).lower()) not in ("t", "pn"):
            raise records.fault("it must begin with t, for the isospin form, or pn")
        mass, protons = records.read("the core's mass number and protons", 2)
        if not 0 <= protons <= mass:
            raise records.fault("the core must have from 0 to A protons")
        (listed,) = records.read("the number of orbits", 1)
        _, *sizes = records.read("the number of shells, and of orbits in each", 2, optional=max(0, listed))
        if listed < 1 or min(sizes) < 0 or sum(sizes) != listed or (form == "pn" and len(sizes) != 2):
            shells = "a proton and a neutron shell" if form == "pn" else "shells"
            raise records.fault(f"expected {shells} with {listed} orbits in all")
        orbits: list[Orbit] = []
        for number in range(1, listed + 1):
            index, n, ell, two_j = records.read(f"orbit {number} (index, n from 1, l, 2j)", 4)
            if index != number:
                raise records.fault(f"expected orbit {number}")
            species = NEUTRON if form == "pn" and number > sizes[0] else PROTON
            records.add_orbit(orbits, Orbit(n - 1, ell, two_j, species))
        for orbit in list(orbits) if form == "t" else ():
            records.add_orbit(orbits, orbit._replace(species=NEUTRON))
    return _ModelSpace((protons, mass - protons), tuple(orbits), listed)


def _header(records: Records, space: _ModelSpace) -> tuple[int, tuple[float, ...], tuple[float, float]]:
    """The number of elements, each orbit's energy, and the scaling, which a negative number switches on."""
    what = f"the number of two-body elements, and the energies of the {space.listed} orbits in the .sp file"
    fields = records.next_fields()
    if fields and "." in fields[0]:  # Some files leave the number out.
        fields.insert(0, str(_UNCOUNTED[0]))
    announced, *rest = records.numbers(fields, what, 1, space.listed, optional=3)
    energies = tuple(rest[index % space.listed] for index in range(len(space.orbits)))
    match rest[space.listed :]:
        case [] if announced >= 0:
            return announced, energies, (1.0, 0.0)
        case [_, _, 0]:
            return abs(announced), energies, (1.0, 0.0)
        case [core, mass, power] if core == sum(space.core) and mass >= 1 and abs(power) < LARGEST_POWER:
            if announced < 0:
                return -announced, energies, (mass, -power)
            raise records.fault(
                f"the scaling ({mass:g}/A)^{power:g} needs a negative number of elements. Add the minus sign "
                "to apply it, or delete the line's last three numbers"
            )
    raise records.fault(
        f"expected the energies of the {space.listed} orbits in the .sp file and, after a negative number of "
        f"elements, its core's mass number {sum(space.core)}, a reference mass and a power"
    )


def _two_body(records: Records, space: _ModelSpace, announced: int) -> dict[tuple[Coupled, Coupled], float]:
    allowed = set(coupled_pairs(space.orbits))
    by_isospin: dict[tuple[Coupled, Coupled, int], float] = {}
    for number in count(1) if announced in _UNCOUNTED else range(1, announced + 1):
        if not (fields := records.next_fields()) and announced in _UNCOUNTED:
            break
        what = f"two-body element {number} (a, b, c, d, J, T, V)"
        *indices, total, isospin, value = records.element(fields, what, 2, space.listed)
        is_used = False
        for a, b, c, d in product(*map(space.meanings, indices)):
            bra, bra_weight = _pair(space.orbits, a, b, total, isospin)
            ket, ket_weight = _pair(space.orbits, c, d, total, isospin)
            weight = bra_weight * ket_weight
            if weight and {bra, ket} <= allowed and conserves(*(space.orbits[x] for x in (a, b, c, d))):
                records.add_element(by_isospin, (min(bra, ket), max(bra, ket), isospin), weight * value)
                is_used = True
        if value and not is_used:
            raise records.fault(
                f"these orbits of the .sp file have no element with J = {total} and T = {isospin}"
            )
    records.require_end(announced)
    elements: dict[tuple[Coupled, Coupled], float] = defaultdict(float)
    for (bra, ket, _), value in by_isospin.items():
        elements[bra, ket] += value
    return dict(elements)


def _pair(orbits: tuple[Orbit, ...], a: int, b: int, total: int, isospin: int) -> tuple[Coupled, float]:
    """Two nucleons in proton–neutron form, and their overlap with the state of this isospin."""
    pair, sign = ordered_pair(orbits, a, b, total, isospin)
    if orbits[a].species == orbits[b].species:
        return pair, sign if isospin == 1 else 0
    if isospin not in (0, 1):
        return pair, 0
    if orbits[a][:3] == orbits[b][:3]:  # In one orbit, the Pauli principle makes J + T odd.
        return pair, (total + isospin) % 2
    return pair, sign / sqrt(2)
