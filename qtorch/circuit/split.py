"""Split a program into smaller ones whose outputs add up to its output."""

from dataclasses import replace
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from qtorch.circuit.lightcone import Cones, bits, light_cones, restrict
from qtorch.circuit.program import Program, Term, Word, axes

SMALL_WIRES = 8
"""Up to this width, one simulation costs less than the bookkeeping for several."""


class Product(NamedTuple):
    """Adds ``coefficient`` times the product of the ``factors`` columns to an output column."""

    column: int
    coefficient: float
    factors: tuple[int, ...]


def factorize(program: Program) -> tuple[Program, tuple[Product, ...]]:
    """Measure a word that spans unentangled groups of wires as one extra column for each group."""
    if program.wires <= SMALL_WIRES or not program.has_unit_norm:
        return program, ()
    groups = DisjointSet(range(program.wires))
    linked = [[wire for wire, _ in axes(gate)] for gate in program.gates]
    for wires in [*linked, program.preparation.wires if program.preparation else ()]:
        for wire in wires[1:]:
            groups.merge(wires[0], wire)

    terms, products = [], []
    columns: dict[Word, int] = {}
    for term in program.terms:
        pieces: dict[int, Word] = {}
        for wire, letter in term.word:
            pieces[groups[wire]] = (*pieces.get(groups[wire], ()), (wire, letter))
        if len(pieces) < 2:
            terms.append(term)
            continue
        factors = [columns.setdefault(piece, program.columns + len(columns)) for piece in pieces.values()]
        products.append(Product(term.column, term.coefficient, tuple(factors)))
    terms += [Term(column, 1.0, word) for word, column in columns.items()]
    return replace(program, terms=tuple(terms), columns=program.columns + len(columns)), tuple(products)


def components(cones: Cones, measurements: int) -> list[int]:
    """Bit sets of measurements, such that no two sets share a wire."""
    groups: list[int] = []
    for users in dict.fromkeys(cones.wires):
        if users:
            joined = users | sum(group for group in groups if group & users)
            groups = [*(group for group in groups if not group & users), joined]
    wireless = (1 << measurements) - 1 - sum(groups)
    return [groups[0] | wireless, *groups[1:]] if groups else [wireless]


def overlapping_cones(cones: Cones, component: int) -> list[int]:
    """Group a component's measurements by light cone, each joining a wider cone that contains it."""
    wires_of = dict.fromkeys(bits(component), 0)
    for wire, users in enumerate(cones.wires):
        for measurement in bits(users & component):
            wires_of[measurement] |= 1 << wire
    groups: dict[int, int] = {}
    for measurement, wires in sorted(wires_of.items(), key=lambda item: -item[1].bit_count()):
        home = next((cone for cone in groups if wires & cone == wires), wires)
        groups[home] = groups.get(home, 0) | 1 << measurement
    return list(groups.values())


def split(program: Program, overlap: bool = True) -> list[Program]:
    """Independent components. With ``overlap``, they are cut into light cones where that is less work."""
    cones = light_cones(program)

    def work(chosen: int) -> int:
        wires = sum(1 for users in cones.wires if users & chosen)
        return sum(1 for users in cones.gates if users & chosen) << max(wires, SMALL_WIRES - 1)

    parts = []
    for component in components(cones, len(program.terms) + len(program.marginals)):
        pieces = overlapping_cones(cones, component) if overlap else []
        parts += pieces if len(pieces) > 1 and sum(map(work, pieces)) < work(component) else [component]
    return [restrict(program, cones, chosen) for chosen in parts]
