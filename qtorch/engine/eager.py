"""A program in ordinary torch operations on real numbers, gate by gate.

This slow twin of the kernels serves what they do not: higher derivatives with noise, with computed matrices
or on a GPU, tensors on other devices, and exported graphs. For the sake of those, it uses no complex tensor,
never looks at the number of rows, and computes like gates' matrices together.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from qtorch.circuit.fusion import FLIP, Factor, Fused, Relabel, fuse
from qtorch.circuit.operands import starting_parts, table
from qtorch.circuit.program import CONSTANT, Controls, Marginal, Program, Term, Unitary
from qtorch.circuit.prologue import SYMBOL, Gather
from qtorch.circuit.split import split
from qtorch.engine.memory import require_memory

_PAULIS = {"I": np.eye(2), "X": np.array([[0, 1], [1, 0]]), "Y": np.array([[0, -1j], [1j, 0]])}
_PAULIS["Z"] = np.diag([1, -1])
_TIMES_I = np.array([[0.0, 1.0], [-1.0, 0.0]])
_MEASURED_TOGETHER = 10  # Wires. A table holds a number for each of their outcomes.


def evaluate(program: Program, operands: Sequence[Tensor], rows: int, like: Tensor) -> Tensor:
    """The ``(rows, columns)`` outputs, differentiable to any order, with the dtype and device of ``like``."""
    output = torch.zeros(rows, program.columns, dtype=like.dtype, device=like.device)
    with torch.autocast(like.device.type, enabled=False):
        for part in split(program):
            if not torch.compiler.is_exporting():
                size = max(rows, 1) * 2 * like.element_size() << part.wires
                require_memory(4 * size, f"Running {part.wires} entangled wires outside the kernels")
            state = _final_state(part, operands, rows, like)
            for basis, terms in _by_basis(part.terms):
                output = _add(output, terms[0].column, state.expectations(basis, terms))
            for marginal in part.marginals:
                output = _add(output, marginal.column, state.marginal(marginal))
    return output


def _add(output: Tensor, column: int, values: Tensor) -> Tensor:
    margins = (column, output.shape[1] - column - values.shape[1])
    return output + (pad(values, margins) if any(margins) else values)


class _State:
    """Real ``values`` for one row or for each: an axis for each wire in ``order``, then one for the parts.

    The parts are the real and the imaginary one. Neighbouring axes may be merged.
    """

    def __init__(self, values: Tensor, order: Sequence[int]) -> None:
        self._values, self._order = values, tuple(order)

    def after(self, matrix: Tensor, targets: Sequence[int], controls: Controls = ()) -> "_State":
        """The state after a gate, whose ``matrix`` is as from `_real_form`, for all rows or for each."""
        moved = self._with_last((*(wire for wire, _ in controls), *targets))
        before = moved._values.reshape(-1, 1 << len(self._order) - len(targets), 2 << len(targets))
        values = before @ matrix
        if controls:
            chosen = sum(bit << place for place, (_, bit) in enumerate(reversed(controls)))
            outcomes = torch.arange(before.shape[1], device=before.device) % (1 << len(controls))
            values = torch.where(outcomes[:, None] == chosen, values, before)
        return _State(values, moved._order)

    def expectations(self, basis: dict[int, str], terms: Sequence[Term]) -> Tensor:
        """``(1 or rows, columns)``, from the first term's column to the last's."""
        state, wires = self, [wire for wire in self._order if wire in basis]
        for wire, letter in basis.items():
            if letter != "Z":  # This gate exchanges the two Paulis.
                state = state.after(
                    _constant((_PAULIS[letter] + _PAULIS["Z"]) / 2**0.5, self._values), [wire]
                )
        outcomes = np.arange(1 << len(wires))
        weights = np.zeros((len(outcomes), terms[-1].column - terms[0].column + 1))
        for term in terms:
            mask = sum(1 << wires[::-1].index(wire) for wire, _ in term.word)
            signs = (-1.0) ** np.bitwise_count(outcomes & mask)
            weights[:, term.column - terms[0].column] += term.coefficient * signs
        return state.marginal(Marginal(0, tuple(wires))) @ _tensor(weights, self._values)

    def marginal(self, marginal: Marginal) -> Tensor:
        """``(1 or rows, marginal.width)``."""
        moved, kept = self._with_last(marginal.wires), len(marginal.wires)
        rest = moved._order[: len(self._order) - kept][::-1]
        values = moved._values.reshape(-1, 1 << len(rest), 1 << kept, 2)
        if marginal.amplitudes:
            return values[:, sum(1 << rest.index(wire) for wire in marginal.ones)].flatten(1)
        return (values * values).sum((1, 3))

    def _with_last(self, wires: Sequence[int]) -> "_State":
        order = (*(wire for wire in self._order if wire not in wires), *wires)
        if order == self._order:
            return self
        # Wires that stay side by side move as one axis.
        steps = enumerate(map(self._order.index, order))
        runs = [[old for _, old in run] for _, run in groupby(steps, lambda step: step[1] - step[0])]
        stored = sorted(runs)
        cube = self._values.reshape(-1, *(1 << len(run) for run in stored), 2)
        return _State(cube.permute(0, *(1 + stored.index(run) for run in runs), len(runs) + 1), order)


def _final_state(program: Program, operands: Sequence[Tensor], rows: int, like: Tensor) -> _State:
    start = program.preparation
    parts = starting_parts(program, operands, start) if start else _tensor(np.array([[[1, 0]]]), like)
    prepared = start.wires if start else ()
    others = [wire for wire in range(program.wires) if wire not in prepared]
    padding = (0, 0, 0, (1 << program.wires) - parts.shape[1])
    state = _State(pad(parts, padding) if others else parts, (*others, *prepared))

    operations = fuse(program)
    fused = {each.factors: None for each in operations if isinstance(each, Fused)}
    matrices = dict(_fused_matrices(list(fused), program, operands, rows, like))
    for gate in operations:
        if isinstance(gate, Unitary):
            state = state.after(_dense_matrix(gate, program, operands, like), gate.wires)
        elif isinstance(gate, Relabel):
            controls = () if gate.control is None else ((gate.control, 1),)
            state = state.after(_constant(_PAULIS[gate.name], like), [gate.wire], controls)
        else:
            state = state.after(matrices[gate.factors], [gate.wire], gate.controls)
    return state


def _fused_matrices(
    gates: Sequence[tuple[Factor, ...]], program: Program, operands: Sequence[Tensor], rows: int, like: Tensor
) -> Iterator[tuple[tuple[Factor, ...], Tensor]]:
    """Each gate with the product of its factors, ``(4, 4)`` or ``(rows, 4, 4)``."""
    alike = defaultdict(list)
    for factors in gates:
        read = [program.operands[each.angle.operand] for each in factors if each.angle.operand != CONSTANT]
        alike[len(factors), any(each.per_row for each in read)].append(factors)
    # A factor is cos(angle / 2) times its first matrix, plus sin(angle / 2) times its second.
    pairs = {kind: (_PAULIS["I"], -1j * _PAULIS[letter]) for kind, letter in enumerate("IXYZ")}
    pairs[FLIP] = (_PAULIS["Z"], _PAULIS["Z"])
    forms = np.array([[_real_form(matrix) for matrix in pairs[kind]] for kind in sorted(pairs)])
    for group in alike.values():
        angles = [[tuple(each.angle.times(0.5).reduced()) for each in factors] for factors in group]
        symbols = np.array(angles, SYMBOL)
        gather = Gather(symbols, program.operands, like.dtype, like.device)
        halves = gather(dict(enumerate(operands)), rows)[..., None, None]
        chosen = forms[[[each.kind for each in factors] for factors in group], :]
        steps = halves.cos() * _tensor(chosen[:, :, 0], like) + halves.sin() * _tensor(chosen[:, :, 1], like)
        yield from zip(group, reduce(torch.matmul, steps.unbind(-3)).unbind(-3), strict=True)


def _dense_matrix(gate: Unitary, program: Program, operands: Sequence[Tensor], like: Tensor) -> Tensor:
    side, products = 1 << len(gate.wires), []
    for operand, unit in zip(gate.matrix, (np.eye(2), _TIMES_I), strict=True):
        if operand is not None:
            batch = (-1,) if program.operands[operand].per_row else ()
            entries = table(program, operands, operand).reshape(*batch, side, 1, side, 1).transpose(-4, -2)
            products.append((entries * _tensor(unit[:, None], like)).reshape(*batch, 2 * side, 2 * side))
    return reduce(torch.add, products)


def _real_form(matrix: np.ndarray) -> np.ndarray:
    """What a row of real and imaginary parts, in turn, is multiplied by to apply a complex ``matrix``."""
    return np.kron(matrix.real.T, np.eye(2)) + np.kron(matrix.imag.T, _TIMES_I)


def _constant(matrix: np.ndarray, like: Tensor) -> Tensor:
    return _tensor(_real_form(matrix), like)


def _tensor(values: np.ndarray, like: Tensor) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=like.dtype, device=like.device)


def _by_basis(terms: Sequence[Term]) -> list[tuple[dict[int, str], list[Term]]]:
    """Groups of terms, in the order of their columns, that agree on the Pauli of each of a few wires."""
    groups: list[tuple[dict[int, str], list[Term]]] = []
    for term in sorted(terms):
        for basis, members in groups:
            joined = dict(term.word) | basis
            if len(joined) <= _MEASURED_TOGETHER and joined.items() >= set(term.word):
                basis.update(joined)
                members.append(term)
                break
        else:
            groups.append((dict(term.word), [term]))
    return groups
