"""Run a program with channels, as a density matrix on the state-vector kernels."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from qtorch.circuit.density import double
from qtorch.circuit.operands import complex_table, starting_state
from qtorch.circuit.program import Channel, ComplexOperand, PauliMarginal, Preparation, Program
from qtorch.circuit.states import PAULIS
from qtorch.circuit.symbols import UntraceableError
from qtorch.engine.executor import Executor
from qtorch.engine.memory import require_memory
from qtorch.engine.planner import Strategy

MAX_CHANNEL_WIRES = 4


class DensityExecutor:
    """Like `Executor`, for one connected noisy program that measures no amplitudes."""

    def __init__(
        self, program: Program, dtype: torch.dtype, device: torch.device, strategy: Strategy | None
    ) -> None:
        require_memory(
            3 * dtype.itemsize << 2 * program.wires, f"The density matrix of {program.wires} noisy wires"
        )
        self._program, self._doubled = program, double(program)
        if any(len(channel.wires) > MAX_CHANNEL_WIRES for channel in self._doubled.maps):
            raise UntraceableError(
                f"it is noisy, and has a channel or matrix on over {MAX_CHANNEL_WIRES} wires"
            )
        self._executor = Executor(self._doubled.program, dtype, device, strategy)
        with torch.inference_mode(False):
            self._paulis = torch.tensor(PAULIS, dtype=dtype.to_complex(), device=device)
            self._fixed = [
                self._transfer_matrix(each, ()) if not isinstance(each.kraus, ComplexOperand) else None
                for each in self._doubled.maps
            ]
            columns = [term.column for term in program.terms]
            columns += [each.column + step for each in program.marginals for step in range(each.width)]
            self._columns = torch.tensor(columns, dtype=torch.long, device=device)
            factors = [term.coefficient for term in program.terms]
            factors += [1.0] * (len(columns) - len(factors))
            self._factors = torch.tensor(factors, dtype=dtype, device=device) * self._doubled.scale

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        """The ``rows * columns`` outputs in the given shape."""
        maps = zip(self._doubled.maps, self._fixed, strict=True)
        extra = [
            self._transfer_matrix(channel, operands) if fixed is None else fixed for channel, fixed in maps
        ]
        if self._program.preparation:
            extra.append(self._expectations(self._program.preparation, operands))
        picked = self._executor([*operands, *extra], rows, (rows, self._doubled.program.columns))
        values, marginals = picked[:, ::2] * self._factors, self._program.marginals
        if marginals:
            terms, *means = values.split([len(self._program.terms), *(each.width for each in marginals)], 1)
            read = [
                mean if isinstance(each, PauliMarginal) else _probabilities(mean)
                for each, mean in zip(marginals, means, strict=True)
            ]
            values = torch.cat([terms, *read], 1)
        return (
            values.new_zeros(rows, self._program.columns).index_add(1, self._columns, values).reshape(shape)
        )

    def explain(self, rows: int) -> list[str]:
        """A line on each choice made for this many rows."""
        return [
            f"density matrix of {self._program.wires} wires, as a {line}"
            for line in self._executor.explain(rows)
        ]

    def _transfer_matrix(self, channel: Channel, operands: Sequence[Tensor]) -> Tensor:
        """``R[a, b] = sum over K of tr(P_a K P_b K^H) / 2 ** wires``."""
        side, kraus = 1 << len(channel.wires), channel.kraus
        table = (
            complex_table(self._program, operands, kraus)
            if isinstance(kraus, ComplexOperand)
            else self._paulis.new_tensor([kraus])
        )
        matrices = table.unflatten(1, (-1, side, side))
        words = reduce(torch.kron, [self._paulis] * len(channel.wires))
        images = torch.einsum("rkij,bjl,rkml->rbim", matrices, words, matrices.conj())
        return torch.einsum("ami,rbim->rab", words, images).real / side

    def _expectations(self, start: Preparation, operands: Sequence[Tensor]) -> Tensor:
        """``(1 or rows, 4 ** wires)``: every Pauli word's expectation in the prepared state."""
        state = starting_state(self._program, operands, start)
        density = (state[:, :, None] * state[:, None].conj())[:, None]
        for _ in start.wires:
            halves = density.unflatten(3, (2, -1)).unflatten(2, (2, -1))
            density = torch.einsum("pji,rwiajb->rwpab", self._paulis, halves).flatten(1, 2)
        return density.flatten(1).real


def _probabilities(means: Tensor) -> Tensor:
    """The chances ``(rows, 2 ** k)`` of all outcomes, from the means of all words of Z: a Walsh transform."""
    for _ in range(means.shape[1].bit_length() - 1):
        without, with_z = means.chunk(2, 1)
        means = torch.stack([without + with_z, without - with_z], 2).flatten(1) / 2
    return means + (means.clamp(0, 1) - means).detach()  # Rounding must not push a chance outside [0, 1].
