"""An ansatz in the basis of determinants, where each layer is a set of plane rotations by one angle."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qtorch.models.adapt import bfgs
from qtorch.models.adapt.bfgs import Point, minimise
from qtorch.physics.shell import ShellModel, kernels
from qtorch.physics.shell.excitations import prepare
from qtorch.physics.shell.kernels import TwoBody
from qtorch.physics.system import System

compiled = partial(kernels.compiled, calls=[bfgs.__file__])


class Problem(NamedTuple):
    """Minimise ⟨H⟩ + Σ ⟨avoided|state⟩² over the angles of the layers."""

    hamiltonian: TwoBody
    avoided: np.ndarray
    """(states, D), each scaled by the root of its penalty"""
    start: int
    """The index of the first determinant"""
    planes: np.ndarray
    """(rotations, 2), with room to spare"""
    bounds: np.ndarray
    """(layers + 1,): where each layer's planes begin"""


@compiled
def _prepare(problem: Problem, angles: np.ndarray) -> np.ndarray:
    state, planes = np.zeros(len(problem.hamiltonian.diagonal)), problem.planes
    state[problem.start] = 1.0
    for layer in range(len(angles)):
        cos, sin = math.cos(angles[layer]), math.sin(angles[layer])
        for plane in range(np.uint64(problem.bounds[layer]), np.uint64(problem.bounds[layer + 1])):
            i, j = planes[plane, 0], planes[plane, 1]
            state[i], state[j] = cos * state[i] - sin * state[j], sin * state[i] + cos * state[j]
    return state


@compiled
def _image(problem: Problem, state: np.ndarray) -> np.ndarray:
    """The Hamiltonian, with its penalties, times the state."""
    image = kernels.apply(problem.hamiltonian, state)
    for index in range(len(problem.avoided)):
        image = bfgs.combine(1.0, image, bfgs.dot(problem.avoided[index], state), problem.avoided[index])
    return image


@compiled
def _objective(problem: Problem, angles: np.ndarray) -> tuple[float, np.ndarray]:
    """The value and its gradient, by undoing the layers on the state and on its image together."""
    state = _prepare(problem, angles)
    image = _image(problem, state)
    both, planes, gradient = np.empty((len(state), 2)), problem.planes, np.empty(len(angles))
    for index in range(len(state)):
        both[index, 0], both[index, 1] = state[index], image[index]  # Side by side, they share a cache line.
    for layer in range(len(angles) - 1, -1, -1):
        cos, sin, total = math.cos(angles[layer]), math.sin(angles[layer]), 0.0
        for plane in range(np.uint64(problem.bounds[layer]), np.uint64(problem.bounds[layer + 1])):
            i, j = planes[plane, 0], planes[plane, 1]
            state_i, image_i, state_j, image_j = both[i, 0], both[i, 1], both[j, 0], both[j, 1]
            total += image_j * state_i - image_i * state_j
            both[i, 0], both[i, 1] = cos * state_i + sin * state_j, cos * image_i + sin * image_j
            both[j, 0], both[j, 1] = cos * state_j - sin * state_i, cos * image_j - sin * image_i
        gradient[layer] = 2 * total
    return bfgs.dot(state, image), gradient


@compiled
def _minimise(problem: Problem, start: Point, inverse: np.ndarray, tolerance: float, limit: int) -> Point:
    return minimise(_objective, problem, start, inverse, tolerance, limit)


class Survey(NamedTuple):
    """What is measured of a state between two layers."""

    energy: float
    objective: float
    """The energy with the penalties"""
    spread: float
    """The objective's standard deviation, which is zero in an eigenstate"""
    gradients: np.ndarray
    """(K,): of the objective, for each operator of the pool as the next layer"""


class Simulator:
    """Layers on a determinant. The objective adds `penalty` (MeV) times the weight of each avoided state."""

    def __init__(
        self, system: ShellModel, determinant: int, avoided: Sequence[np.ndarray] = (), penalty: float = 0.0
    ) -> None:
        self._space = system.space
        scaled = math.sqrt(penalty) * np.array(avoided, float).reshape(-1, len(self._space))
        start = self._space.index(determinant)
        self._problem = Problem(
            system.operator, scaled, start, np.empty((0, 2), np.uint32), np.zeros(1, np.int64)
        )

    def append(self, excitation: Sequence[int]) -> None:
        """Add a layer."""
        added = kernels.excitation_planes(self._space.words, *excitation)
        planes, bounds = self._problem.planes, self._problem.bounds
        end = bounds[-1] + len(added)
        if end > len(planes):
            planes = np.concatenate([planes, np.empty((end, 2), np.uint32)])
        planes[bounds[-1] : end] = added
        self._problem = self._problem._replace(planes=planes, bounds=np.concatenate([bounds, [end]]))

    def state(self, angles: np.ndarray) -> np.ndarray:
        """The amplitudes (D,) for `angles` (layers,)."""
        return _prepare(self._problem, angles)

    def objective(self, angles: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and its gradient (layers,)."""
        return _objective(self._problem, angles)

    def minimise(self, start: Point, inverse: np.ndarray, tolerance: float, limit: int) -> Point:
        """As `bfgs.minimise`."""
        return _minimise(self._problem, start, inverse, tolerance, limit)

    def survey(self, angles: np.ndarray) -> Survey:
        """The energy and the whole pool's gradients."""
        state = self.state(angles)
        image = _image(self._problem, state)
        objective = bfgs.dot(state, image)
        penalties = sum(bfgs.dot(avoided, state) ** 2 for avoided in self._problem.avoided)
        gradients = self._space.pool_gradients(self._problem.hamiltonian, state, image)
        spread = math.sqrt(max(0.0, bfgs.dot(image, image) - objective**2))
        return Survey(objective - penalties, objective, spread, gradients)


def energy_in_basis(system: System, circuit: Callable[..., None]) -> Callable[[Tensor], Tensor] | None:
    """The energy at angles (L,), with its gradient. None unless `circuit` is a nucleus's excitations."""
    if not (isinstance(system, ShellModel) and isinstance(circuit, partial) and circuit.func is prepare):
        return None
    determinant, excitations = circuit.args
    simulator = Simulator(system, determinant)
    for excitation in excitations:
        simulator.append(excitation)

    def energy(angles: Tensor) -> Tensor:
        value, gradient = simulator.objective(angles.detach().cpu().double().numpy())
        return value + (angles - angles.detach()) @ torch.from_numpy(gradient).to(angles)

    return energy
