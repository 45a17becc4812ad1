"""Run a program with channels, as a density matrix on the state-vector kernels."""

from collections.abc import Sequence
from functools import reduce

import torch
from scipy.linalg import hadamard
from torch import Tensor

from qtorch.circuit.density import double
from qtorch.circuit.operands import complex_table, starting_state
from qtorch.circuit.program import Channel, ComplexOperand, Preparation, Program
from qtorch.engine.executor import Executor
from qtorch.engine.memory import require_memory
from qtorch.engine.planner import Strategy

MAX_CHANNEL_WIRES = 3
_PAULIS = [[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]]]  # I, Z, X, Y


class DensityExecutor:
    """Like `Executor`, for one connected noisy program that measures only terms and probabilities."""

    def __init__(
        self, program: Program, dtype: torch.dtype, device: torch.device, strategy: Strategy | None
    ) -> None:
        require_memory(
            3 * dtype.itemsize << 2 * program.wires, f"The density matrix of {program.wires} noisy wires"
        )
        self._program, self._doubled = program, double(program)
        if any(len(channel.wires) > MAX_CHANNEL_WIRES for channel in self._doubled.maps):
            raise ValueError(
                f"In a noisy circuit, channels and matrices may have {MAX_CHANNEL_WIRES} wires at most."
            )
        self._executor = Executor(self._doubled.program, dtype, device, strategy)
        with torch.inference_mode(False):
            self._paulis = torch.tensor(_PAULIS, dtype=dtype.to_complex(), device=device)
            self._fixed = [
                self._transfer_matrix(each, ()) if not isinstance(each.kraus, ComplexOperand) else None
                for each in self._doubled.maps
            ]
            self._readout, self._is_probability = (each.to(device) for each in self._readout_matrix(dtype))

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        """The ``rows * columns`` outputs in the given shape."""
        maps = zip(self._doubled.maps, self._fixed, strict=True)
        extra = [
            self._transfer_matrix(channel, operands) if fixed is None else fixed for channel, fixed in maps
        ]
        if self._program.preparation:
            extra.append(self._expectations(self._program.preparation, operands))
        picked = self._executor([*operands, *extra], rows, (rows, self._doubled.program.columns))
        output = picked[:, ::2] @ self._readout
        if self._program.marginals:  # Rounding must not push a probability outside [0, 1].
            output = output + ((output.clamp(0, 1) - output) * self._is_probability).detach()
        return output.reshape(shape)

    def explain(self, rows: int) -> list[str]:
        """A line on each choice made for this many rows."""
        return [
            f"density matrix of {self._program.wires} wires, as a {line}"
            for line in self._executor.explain(rows)
        ]

    def _readout_matrix(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        program = self._program
        matrix = torch.zeros(self._doubled.program.columns // 2, program.columns, dtype=dtype)
        is_probability, row = torch.zeros(program.columns, dtype=dtype), len(program.terms)
        for index, term in enumerate(program.terms):
            matrix[index, term.column] = term.coefficient
        for marginal in program.marginals:
            size, columns = marginal.width, slice(marginal.column, marginal.column + marginal.width)
            matrix[row : row + size, columns] = torch.from_numpy(hadamard(size) / size)
            is_probability[columns], row = 1, row + size
        return matrix * self._doubled.scale, is_probability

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
