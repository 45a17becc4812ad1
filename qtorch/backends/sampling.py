"""Estimate a program's outputs from shots, measuring in as few bases as a greedy search finds."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from qtorch.circuit.program import Angle, Channel, Gate, Marginal, Program, Rotation, Term

SIGNS_AT_ONCE = 1 << 22
"""Readings times terms whose signs are held in memory together."""


class Setting(NamedTuple):
    """``program`` ends by turning into one basis; its one marginal lists the wires to read.

    ``terms`` and ``marginals`` are the measurements that those readings estimate.
    """

    program: Program
    terms: tuple[Term, ...]
    marginals: tuple[Marginal, ...]

    @property
    def wires(self) -> tuple[int, ...]:
        """The wires to read, in the order that `add_estimates` expects."""
        return self.program.marginals[0].wires

    def add_estimates(self, output: np.ndarray, bits: np.ndarray, weights: np.ndarray) -> None:
        """Add to ``output`` (rows, columns).

        ``bits`` is (rows or 1, readings, wires), and ``weights`` (rows or 1, readings) sums to 1 in each row.
        """
        place = {wire: index for index, wire in enumerate(self.wires)}
        by_wire = np.ascontiguousarray(np.moveaxis(bits, -1, 0))
        step = max(1, SIGNS_AT_ONCE // max(1, by_wire[0].size))
        for terms in (self.terms[start : start + step] for start in range(0, len(self.terms), step)):
            odd = [np.logical_xor.reduce(by_wire[[place[wire] for wire, _ in term.word]]) for term in terms]
            signs = torch.from_numpy(1.0 - 2.0 * np.stack(odd, -1)).squeeze(0)
            # Torch's product runs on the threads that the kernels use, and NumPy's would compete with them.
            means = (torch.from_numpy(weights)[:, None] @ signs)[:, 0].numpy()
            for term, mean in zip(terms, means.T, strict=True):
                output[:, term.column] += term.coefficient * mean
        for marginal in self.marginals:
            powers = 1 << np.arange(len(marginal.wires))[::-1]
            outcomes = bits[..., [place[wire] for wire in marginal.wires]] @ powers
            np.add.at(output, (np.arange(len(output))[:, None], marginal.column + outcomes), weights)

    def add_counted(self, output: np.ndarray, counts: np.ndarray, shots: int) -> None:
        """`add_estimates` for the ``counts`` (rows, outcomes) of all outcomes of the wires."""
        seen = np.flatnonzero(counts.any(0))
        bits = (seen[None, :, None] >> np.arange(len(self.wires))[::-1] & 1).astype(bool)
        self.add_estimates(
            output, bits, (counts if len(seen) == counts.shape[1] else counts[:, seen]) / shots
        )


@lru_cache(maxsize=256)
def settings(program: Program) -> tuple[Setting, ...]:
    """Group the measurements that agree on the basis of every wire that they share."""
    groups: list[tuple[dict[int, str], list[Term], list[Marginal]]] = []
    longest_first = sorted(program.terms, key=lambda term: -len(term.word))
    measurements: list[Term | Marginal] = [*program.marginals, *longest_first]
    for each in measurements:
        basis = dict(each.word) if isinstance(each, Term) else dict.fromkeys(each.wires, "Z")
        fitting = (
            group for group in groups if all(group[0].get(w, axis) == axis for w, axis in basis.items())
        )
        if (group := next(fitting, None)) is None:
            groups.append(group := ({}, [], []))
        group[0].update(basis)
        if isinstance(each, Term):
            group[1].append(each)
        else:
            group[2].append(each)
    return tuple(
        Setting(_in_basis(program, basis), tuple(terms), tuple(rest)) for basis, terms, rest in groups
    )


def _in_basis(program: Program, basis: dict[int, str]) -> Program:
    turns = {"X": ("Y", -math.pi / 2), "Y": ("X", math.pi / 2)}
    gates: list[Gate] = [
        Rotation(((wire, turns[axis][0]),), Angle.constant(turns[axis][1]))
        for wire, axis in basis.items()
        if axis != "Z"
    ]
    read = Marginal(0, tuple(sorted(basis)) or (0,))
    return replace(
        program,
        wires=max(program.wires, 1),
        gates=tuple(sorted((*program.gates, *gates), key=lambda g: isinstance(g, Channel) and g.at_readout)),
        terms=(),
        marginals=(read,),
        columns=read.width,
    )
