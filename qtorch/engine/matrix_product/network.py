"""Arrange a program as a chain of sites, one for each wire.

The *edge* at a cut is everything to its left, contracted. It has one leg for each bond that crosses the cut.
Crossing a site contracts the edge with that site's pieces, which leaves the wire's last leg open: its four
values are the edges for measuring I, X, Y and Z there. No number is ever left out, so the result is exact.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qtorch.circuit.program import Angle, Program, Reflection, Rotation, Term, axes, projector_terms
from qtorch.engine.matrix_product.pieces import LETTERS, START, Form, roles

MIN_WIRES = 13
"""On fewer wires a state vector is quick, so no chain is considered."""
MAX_LEGS = 12
"""An edge with more legs than this, of four values each, is out of reach."""
MAX_SPELLED = 20_000_000
"""The most sites that all words together may span, to keep planning quick."""
MAX_MARGINAL_WIRES = 8
MAX_WORD_CONTROLS = 3
BLOCK_GATES = 3
"""A run of this many gates on one pair of wires has more bonds than the two legs of a wire."""


class Piece(NamedTuple):
    """A tensor of `harmonics`. Each leg is a number that one other piece, or a measurement, shares."""

    form: Form
    angle: Angle | None
    legs: tuple[int, ...]


class Prefix(NamedTuple):
    """Pauli words that agree to the left of a site, and so share an edge there.

    By their letter at the site, they go on as a prefix of the next site, or are terms that end here.
    """

    onward: dict[int, int]
    ending: dict[int, list[Term]]


class Site(NamedTuple):
    """The pieces in the order of their contraction, the leg that is measured, and the words that pass."""

    pieces: list[Piece]
    measured: int
    prefixes: list[Prefix]


class Network(NamedTuple):
    """The sites from left to right. The edge has at most ``bond_legs`` at a cut, and ``peak_legs`` anywhere.

    ``numbers`` and ``steps`` count the entries and tensors that are written for one value of the outputs.
    """

    sites: list[Site]
    bond_legs: int
    peak_legs: int
    numbers: int
    steps: int


def network(program: Program, max_legs: int = MAX_LEGS) -> Network | None:
    """The program as a chain, unless it has something that a chain lacks or needs too many legs."""
    if not _is_supported(program):
        return None
    links = [wires for gate in program.gates if len(wires := [wire for wire, _ in axes(gate)]) > 1]
    orders = _orders(program.wires, links)
    bonds = [_bonds(order, links) for order in orders]
    best = min(range(len(orders)), key=lambda index: (bonds[index].max(), bonds[index].sum()))
    if bonds[best].max() > max_legs:
        return None
    place = {wire: index for index, wire in enumerate(orders[best])}
    read = ([place[wire] for wire, _ in term.word] for term in program.terms if term.word)
    if sum(max(sites) - min(sites) for sites in read) > MAX_SPELLED:
        return None

    sites = [
        Site(*each, prefixes)
        for each, prefixes in zip(_pieces(program, place), _prefixes(program, place), strict=True)
    ]
    legs: set[int] = set()
    bond_legs = peak_legs = numbers = steps = 0
    for site in sites:
        edges = 1 + len(site.prefixes)
        for piece in site.pieces:
            legs.symmetric_difference_update(piece.legs)
            peak_legs, numbers = max(peak_legs, len(legs)), numbers + edges * 4 ** len(legs)
        legs.remove(site.measured)
        bond_legs, steps = max(bond_legs, len(legs)), steps + edges * len(site.pieces)
    return Network(sites, bond_legs, peak_legs, numbers, steps) if peak_legs <= max_legs else None


def _is_supported(program: Program) -> bool:
    return (
        program.wires > 0
        and program.preparation is None
        and not program.reads_state
        and all(len(each.wires) <= MAX_MARGINAL_WIRES for each in program.marginals)
        and all(
            isinstance(gate, Reflection)
            or (
                isinstance(gate, Rotation) and (len(gate.word) < 2 or len(gate.controls) <= MAX_WORD_CONTROLS)
            )
            for gate in program.gates
        )
    )


def _orders(wires: int, links: list[list[int]]) -> list[list[int]]:
    """The wires as they are numbered, and in an order that keeps linked wires close."""
    pairs = np.array([pair for link in links for pair in pairwise(link)], np.int32).reshape(-1, 2)
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (wires, wires)).tocsr()
    return [list(range(wires)), reverse_cuthill_mckee(graph).tolist()]


def _bonds(order: list[int], links: list[list[int]]) -> np.ndarray:
    """The legs across each cut, where a run of gates on one pair of wires counts as two at most."""
    place, changes = np.argsort(order).tolist(), [0] * len(order)
    runs: dict[int, list[int]] = {}
    for index, link in enumerate(links):
        run = _extend_run(runs, link)
        run.append(index)
        if len(run) < BLOCK_GATES:
            changes[min(place[wire] for wire in link)] += 1
            changes[max(place[wire] for wire in link)] -= 1
    return np.cumsum(changes)


def _extend_run(runs: dict[int, list], wires: Sequence[int]) -> list:
    """The run that a gate on several wires belongs to. ``runs`` holds the latest one on each wire."""
    run = runs.get(wires[0])
    if run is None or len(wires) > 2 or run is not runs.get(wires[1]):
        run = []
    for wire in wires:
        runs[wire] = run if len(wires) == 2 else []
    return run


def _pieces(program: Program, place: dict[int, int]) -> list[tuple[list[Piece], int]]:
    """For each site, its pieces and its wire's last leg."""
    latest, new_leg = list(range(program.wires)), count(program.wires).__next__
    pieces = [Piece(START, None, (leg,)) for leg in latest]
    homes, on_wire = latest.copy(), [[site] for site in latest]
    runs: dict[int, list] = {}
    for parts, angle in (step for gate in program.gates for step in roles(gate)):
        wires = sorted(parts, key=place.__getitem__)
        sites = [place[wire] for wire in wires]
        taken: tuple[int, ...] = ()
        for wire, site in zip(wires, sites, strict=True):
            given, before, latest[site] = () if wire == wires[-1] else (new_leg(),), latest[site], new_leg()
            on_wire[site].append(len(pieces))
            homes.append(site)
            form = Form(*parts[wire], bool(taken), bool(given))
            pieces.append(Piece(form, angle, (latest[site], *given, before, *taken)))
            taken = given
        if len(sites) > 1:
            # The left site takes over a long run whole, so that only the right wire's two ends cross the cut.
            run, own = _extend_run(runs, sites), on_wire[sites[-1]]
            run.append(len(own) - 1)
            if len(run) >= BLOCK_GATES:
                for index in own[run[-BLOCK_GATES] :]:
                    homes[index] = sites[0]
    by_site: list[list[Piece]] = [[] for _ in latest]
    for piece, home in zip(pieces, homes, strict=True):
        by_site[home].append(piece)
    return list(zip(by_site, latest, strict=True))


def _prefixes(program: Program, place: dict[int, int]) -> list[list[Prefix]]:
    """For each site, the distinct beginnings of the words that have not ended before it."""
    words = defaultdict(list)
    for term in (*program.terms, *(term for each in program.marginals for term in projector_terms(each))):
        words[term.word].append(term)
    sites: list[list[Prefix]] = [[] for _ in place]
    spelled = [
        ({place[wire]: LETTERS.index(name) for wire, name in word} or {0: 0}, terms)
        for word, terms in words.items()
    ]
    # Each word branches off prefix 0, which holds identities alone.
    last_start = max((min(letters) for letters, _ in spelled), default=-1)
    for site in range(last_start + 1):
        sites[site].append(Prefix({0: 0} if site < last_start else {}, {}))
    for letters, terms in spelled:
        end, prefix = max(letters), sites[min(letters)][0]
        for site in range(min(letters), end):
            following = prefix.onward.setdefault(letters.get(site, 0), len(sites[site + 1]))
            if following == len(sites[site + 1]):
                sites[site + 1].append(Prefix({}, {}))
            prefix = sites[site + 1][following]
        prefix.ending.setdefault(letters[end], []).extend(terms)
    return sites
