"""A chain in ordinary torch operations on real numbers: the kernel's slow twin, for any derivative."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qtorch.circuit.operands import table
from qtorch.circuit.program import CONSTANT, Program
from qtorch.circuit.split import split
from qtorch.engine.matrix_product.network import Network, Piece, Site, network
from qtorch.engine.matrix_product.pieces import harmonics
from qtorch.engine.memory import require_memory

STATE_WIRES = 20
"""Up to this width, a state vector gives higher derivatives about as quickly."""
STEP_NUMBERS = 20_000
"""Starting the torch operations of one step takes about as long as computing this many numbers."""


class _Labelled(NamedTuple):
    """``values`` is ``(edges, 1 or rows, 4, 4, ...)``, with a label for each axis of four."""

    values: Tensor
    legs: list[int]

    def contracted(self, piece: Tensor, legs: Sequence[int]) -> "_Labelled":
        """This tensor times a piece, which is ``(1 or rows, 4, 4, ...)``."""
        shared, added = (
            [leg for leg in legs if leg in self.legs],
            [leg for leg in legs if leg not in self.legs],
        )
        rest = [leg for leg in self.legs if leg not in legs]
        matrix = _Labelled(piece[None], list(legs)).as_matrix(shared, added)
        product = self.as_matrix(rest, shared) @ matrix
        return _Labelled(product.reshape(*product.shape[:2], *[4] * len(rest + added)), rest + added)

    def as_matrix(self, first: list[int], second: list[int]) -> Tensor:
        """``(edges, 1 or rows, 4 ** len(first), 4 ** len(second))``."""
        ordered = self.values.permute(0, 1, *(2 + self.legs.index(leg) for leg in first + second))
        return ordered.reshape(*ordered.shape[:2], 4 ** len(first), 4 ** len(second))


def wide_chain(program: Program) -> Network | None:
    """The program as a chain, if it is wide and the twin is less work than a state vector for each part."""
    parts = split(program) if program.wires > STATE_WIRES else [program]
    if max(part.wires for part in parts) <= STATE_WIRES:
        return None
    chain, states = network(program), sum(len(part.gates) << part.wires for part in parts)
    return chain if chain and chain.numbers + STEP_NUMBERS * chain.steps < states else None


def evaluate(program: Program, chain: Network, operands: Sequence[Tensor], rows: int, like: Tensor) -> Tensor:
    """The ``(rows, columns)`` outputs, with the dtype and device of ``like``."""
    if not torch.compiler.is_exporting():
        size = 2 * max(rows, 1) * chain.numbers * like.element_size()
        require_memory(size, f"Running a matrix product state of {program.wires} wires outside the kernels")
    tensors = _piece_tensors(program, chain, operands, like)
    ones, identity = like.new_ones(1, 1), like.new_tensor([[1, 0, 0, 0]])

    rights = [_Labelled(ones, [])]
    for site in chain.sites[:0:-1]:
        right = rights[-1].contracted(identity, [site.measured])
        for piece in site.pieces[::-1]:
            right = right.contracted(tensors[piece], piece.legs)
        rights.append(right)

    output, left = like.new_zeros(rows, program.columns), _Labelled(ones, [])
    for site, right in zip(chain.sites, rights[::-1], strict=True):
        if not site.prefixes:
            break
        for piece in site.pieces:
            left = left.contracted(tensors[piece], piece.legs)
        # A row for each prefix and letter: (prefixes * 4, 1 or rows, numbers).
        crossed = left.as_matrix([site.measured], right.legs).transpose(1, 2).flatten(0, 1)
        output = _measured(output, site, (crossed * right.values.reshape(1, -1, crossed.shape[2])).sum(2))
        onward = {
            index: 4 * number + letter
            for number, prefix in enumerate(site.prefixes)
            for letter, index in prefix.onward.items()
        }
        chosen = crossed.index_select(0, _indices([onward[index] for index in sorted(onward)], like))
        left = _Labelled(chosen.reshape(*chosen.shape[:2], *[4] * len(right.legs)), right.legs)
    return output


def _indices(numbers: list[int], like: Tensor) -> Tensor:
    return torch.tensor(numbers, dtype=torch.long, device=like.device)


def _measured(output: Tensor, site: Site, expectations: Tensor) -> Tensor:
    """Add the terms that end at a site, given ``expectations`` (prefixes * 4, 1 or rows)."""
    ending = [
        (4 * number + letter, term)
        for number, prefix in enumerate(site.prefixes)
        for letter, terms in prefix.ending.items()
        for term in terms
    ]
    if not ending:
        return output
    values = expectations.index_select(0, _indices([index for index, _ in ending], output)).T
    weighted = values * output.new_tensor([term.coefficient for _, term in ending])
    columns = _indices([term.column for _, term in ending], output)
    return output.index_add(1, columns, weighted.expand(output.shape[0], -1))


def _piece_tensors(
    program: Program, chain: Network, operands: Sequence[Tensor], like: Tensor
) -> dict[Piece, Tensor]:
    """Each piece as ``(1 or rows, 4, 4, ...)``. Those of one form and one operand are computed together."""
    alike: dict[tuple, list[Piece]] = {}
    for site in chain.sites:
        for piece in site.pieces:
            alike.setdefault((piece.form, piece.angle.operand if piece.angle else None), []).append(piece)
    tensors: dict[Piece, Tensor] = {}
    for (form, operand), pieces in alike.items():
        parts = like.new_tensor(harmonics(form))
        if operand is None:
            tensors |= dict.fromkeys(pieces, parts[:1])
            continue
        _, elements, scales, offsets = zip(*(piece.angle for piece in pieces), strict=True)
        angles = like.new_tensor([offsets])
        if operand != CONSTANT:
            read = table(program, operands, operand).index_select(1, _indices(list(elements), like))
            angles = angles + read * like.new_tensor(scales)
        waves = [torch.ones_like(angles), angles.cos(), angles.sin(), (angles / 2).cos(), (angles / 2).sin()]
        together = (torch.stack(waves, 2) @ parts.flatten(1)).unflatten(2, parts.shape[1:])
        tensors |= zip(pieces, together.unbind(1), strict=True)
    return tensors
