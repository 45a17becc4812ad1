"""Multiply state vectors by a sum of Pauli words, at a cost that is linear in the words.

The gradient of ``<psi|H|psi>`` by the amplitudes is ``2 H psi``, so the kernels' backward pass does the work.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch.circuit.program import ComplexOperand, Operand, Preparation, Program, Term
from qtorch.engine.applying import apply
from qtorch.engine.autograd import as_memory, in_outer_forward_mode
from qtorch.engine.executor import simulator_type
from qtorch.engine.simulator import Simulator
from qtorch.torch_internals import is_legacy_batched


class PauliSum:
    """A Hermitian operator on ``wires`` wires, as a differentiable function of states.

    A state is ``(rows, 2 * 2 ** wires)``, with each amplitude's real part before its imaginary part. That is
    a real state of one more wire, on which the operator is real and symmetric.
    """

    def __init__(self, wires: int, terms: Sequence[Term]) -> None:
        self._identity = sum(term.coefficient for term in terms if not term.word)
        self._program = Program(
            wires=wires + 1,
            operands=(Operand(2 << wires, per_row=True),),
            gates=(),
            columns=1,
            terms=tuple(_real_form(term, wires) for term in terms if term.word),
            preparation=Preparation(tuple(range(wires + 1)), ComplexOperand(0, None), "keep"),
        )
        self._simulators: dict[tuple, Simulator] = {}

    def __call__(self, states: Tensor) -> Tensor:
        """The operator times each state."""
        images = self.without_identity(states)
        return images.add(states, alpha=self._identity) if self._identity else images

    def without_identity(self, states: Tensor) -> Tensor:
        """The same for all the words but the empty one."""
        if torch.compiler.is_exporting() or is_legacy_batched(states) or not simulator_type(states.device):
            return self._in_torch(states)
        return apply(_Product, self, states)

    def in_kernels(self, states: Tensor) -> Tensor:
        """`without_identity`, outside autograd."""
        if (key := (states.dtype, states.device)) not in self._simulators:
            kind: Any = simulator_type(states.device)
            self._simulators[key] = kind(self._program, states.dtype, None, states.device)
        halves = states.new_full((len(states), 1), 0.5)
        (images,) = self._simulators[key].backward([as_memory(states)], len(states), halves, [True], [])
        assert images is not None
        return images

    def _in_torch(self, states: Tensor) -> Tensor:
        """Word by word, for an exported graph or a device without kernels."""
        last, images = self._program.wires - 1, torch.zeros_like(states)
        for _, coefficient, word in self._program.terms:
            flipped = sum(1 << last - wire for wire, letter in word if letter != "Z")
            signed = sum(1 << last - wire for wire, letter in word if letter != "X")
            sources = np.arange(2 << last) ^ flipped
            signs = (-1.0) ** (np.bitwise_count(sources & signed) + (flipped & signed).bit_count() // 2)
            factors = torch.tensor(coefficient * signs, dtype=states.dtype, device=states.device)
            images = images + factors * states.index_select(1, torch.tensor(sources, device=states.device))
        return images


def _real_form(term: Term, part_wire: int) -> Term:
    """A word with an odd number of Y is imaginary, and multiplying by i is ``-iY`` on the last wire."""
    if sum(letter == "Y" for _, letter in term.word) % 2:
        return Term(0, -term.coefficient, (*term.word, (part_wire, "Y")))
    return Term(0, term.coefficient, term.word)


class _Product(torch.autograd.Function):
    """A symmetric linear map is its own derivative, forward and backward."""

    @staticmethod
    def forward(operator: PauliSum, states: Tensor) -> Tensor:
        return operator.in_kernels(states)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.operator = inputs[0]

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[None, Tensor]:
        return None, ctx.operator.without_identity(cotangent)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> Tensor:
        with in_outer_forward_mode():
            return ctx.operator.without_identity(tangent)

    @staticmethod
    def vmap(info: Any, dims: tuple, operator: PauliSum, states: Tensor) -> tuple[Tensor, int]:
        stacked = states.movedim(dims[1], 0)
        return operator.without_identity(stacked.flatten(0, 1)).reshape(stacked.shape), 0
