"""Reads KSHELL's .snt format."""

from pathlib import Path

from qtorch.physics.shell.interaction import NEUTRON, PROTON, Coupled, Interaction, Orbit, coupled_pairs
from qtorch.physics.shell.records import LARGEST_POWER, Records, conserves, open_records, ordered_pair


def read_snt(path: Path) -> Interaction:
    """The interaction in a file. A ValueError names the line of any fault."""
    with open_records(path, "KSHELL .snt") as records:
        core, orbits = _space(records)
        energies = _one_body(records, len(orbits))
        count, scaling = _two_body_header(records)
        elements = _two_body(records, orbits, count)
        records.require_end(count)
    return Interaction(core, orbits, energies, elements, scaling)


def _space(records: Records) -> tuple[tuple[int, int], tuple[Orbit, ...]]:
    header = records.read(
        "the numbers of proton orbits, neutron orbits, core protons and core neutrons (a NuShellX file must "
        "be named .int)",
        4,
    )
    if min(header[:2]) < 0 or not sum(header[:2]):
        raise records.fault("it needs at least one orbit, and no negative count of orbits")
    orbits: list[Orbit] = []
    for number, species in enumerate([PROTON] * header[0] + [NEUTRON] * header[1], start=1):
        index, *labels = records.read(f"orbit {number} (index, n, l, 2j, 2tz)", 5)
        orbit = Orbit(*labels)
        if (index, orbit.species) != (number, species):
            raise records.fault(f"expected orbit {number}, with 2tz = {species}")
        records.add_orbit(orbits, orbit)
    return (header[2], header[3]), tuple(orbits)


def _one_body(records: Records, orbits: int) -> tuple[float, ...]:
    count, *rest = records.read("the number of one-body elements and a method", 1, optional=2)
    # Method 1 only adds ħω, which KSHELL needs for transitions and not for energies.
    if count < 0 or rest[:1] not in ([], [0], [1]):
        raise records.fault("qtorch reads a count of one-body elements with method 0 or 1")
    energies: dict[int, float] = {}
    for number in range(1, count + 1):
        a, b, value = records.read(f"one-body element {number} of {count} (a, b, energy)", 2, 1)
        records.require_orbits((a, b), orbits)
        if a != b and value:
            raise records.fault("qtorch takes only diagonal one-body elements")
        if a == b and energies.setdefault(a, value) != value:
            raise records.fault(f"orbit {a} already has another energy")
    return tuple(energies.get(orbit, 0.0) for orbit in range(1, orbits + 1))


def _two_body_header(records: Records) -> tuple[int, tuple[float, float]]:
    count, *rest = records.read("the number of two-body elements and a method", 1, optional=3)
    match rest:
        case [] | [0, *_] if count >= 0:
            return count, (1.0, 0.0)
        case [1, mass, power] if count >= 0 and mass >= 1 and abs(power) < LARGEST_POWER:
            return count, (mass, power)
    raise records.fault(
        "qtorch reads a count of two-body elements with method 0, or 1 with a mass and a power"
    )


def _two_body(
    records: Records, orbits: tuple[Orbit, ...], count: int
) -> dict[tuple[Coupled, Coupled], float]:
    allowed = set(coupled_pairs(orbits))
    elements: dict[tuple[Coupled, Coupled], float] = {}
    for number in range(1, count + 1):
        what = f"two-body element {number} of {count} (a, b, c, d, J, V)"
        *indices, total, value = records.element(records.next_fields(), what, 1, len(orbits))
        bra, bra_sign = ordered_pair(orbits, indices[0], indices[1], total)
        ket, ket_sign = ordered_pair(orbits, indices[2], indices[3], total)
        a, b, c, d = (orbits[index] for index in indices)
        if conserves(a, b, c, d) and {bra, ket} <= allowed:
            records.add_element(elements, (min(bra, ket), max(bra, ket)), bra_sign * ket_sign * value)
        elif value:
            raise records.fault(f"{a} and {b} cannot scatter into {c} and {d} with J = {total}")
    return elements
