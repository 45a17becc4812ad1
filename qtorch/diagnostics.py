"""What a circuit can do before any training: the size of its gradients, its entanglement and its reach.

Each function draws the weights of a `QuantumLayer` or a `TorchLayer` uniformly from [0, 2π), and simulates
the circuit exactly, whatever its backend. The layer is left as it was. `inputs` is one row (features,).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.func import functional_call, grad, vmap

from qtorch.arguments import Count, checked
from qtorch.checks import require_listable
from qtorch.nn import QuantumLayer
from qtorch.optim.metric import StateLayer

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

__all__ = ["entangling_capability", "expressibility", "gradient_variance", "plot", "scan"]

Samples = Annotated[Count, Field(ge=2)]

_CHUNK_AMPLITUDES = 2**22
_LABELS = {
    "gradient_variance": "Gradient variance",
    "entangling_capability": "Entangling capability",
    "expressibility": "Expressibility (KL divergence)",
}


@checked
def gradient_variance(
    layer: Any, inputs: Tensor, samples: Samples = 500, output: int = 0, seed: int = 0
) -> float:
    """The variance of the slope of one `output` with respect to a weight, averaged over the weights.

    On a barren plateau it falls exponentially with the number of wires (McClean et al., arXiv 1803.11173).
    """
    exact, row = _exact(layer), _one_row(inputs)

    def value(weights: dict[str, Tensor]) -> Tensor:
        result = functional_call(exact, weights, (row,))
        if result.is_complex():
            raise ValueError(
                "A state has no gradient variance. Measure an expectation value or probabilities."
            )
        return result.flatten()[output]

    if not (weights := _random_weights(layer, samples, seed)):
        raise ValueError("The layer has no weights, so it has no gradient.")
    exact(row)
    if exact.execution == "compiled":
        slopes = vmap(grad(value))(weights)
        rows = torch.cat([each.reshape(samples, -1) for each in slopes.values()], 1)
    else:
        drawn = ({name: each.requires_grad_() for name, each in one.items()} for one in _one_by_one(weights))
        found = (torch.autograd.grad(value(one), list(one.values()), materialize_grads=True) for one in drawn)
        rows = torch.stack([torch.cat([each.flatten() for each in own]) for own in found])
    return float(rows.var(0).mean())


@checked
def entangling_capability(layer: Any, inputs: Tensor, samples: Samples = 1000, seed: int = 0) -> float:
    """The mean Meyer–Wallach entanglement of the states (Sim et al., arXiv 1905.10876).

    It is 0 for product states, 1 for a GHZ state, and (2ⁿ − 2)/(2ⁿ + 1) for random states of n wires.
    """
    purities = []
    for states in _states(layer, inputs, samples, seed):
        for wire in range(states.shape[1].bit_length() - 1):
            halves = states.reshape(len(states), 2**wire, 2, -1).transpose(1, 2).flatten(2)
            purities.append((halves @ halves.mH).abs().square().sum((1, 2)))
    return max(0.0, 2 * (1 - float(torch.cat(purities).mean())))


@checked
def expressibility(
    layer: Any, inputs: Tensor, samples: Samples = 5000, bins: Count = 75, seed: int = 0
) -> float:
    """The KL divergence of the fidelities of `samples` pairs of states from those of random states.

    Lower is more expressive, and a circuit that does nothing has (2ⁿ − 1)·ln(`bins`) (Sim et al., arXiv
    1905.10876). From about ten wires on, nearly all fidelities share the first of 75 bins, which hides any
    difference between good circuits.
    """
    parts = []
    for states in _states(layer, inputs, 2 * samples, seed):
        parts.append(torch.linalg.vecdot(states[::2], states[1::2]).abs().square())
    counts = np.histogram(torch.cat(parts).clamp(max=1), bins, range=(0, 1))[0] / samples
    # Random states exceed the fidelity F with the probability (1 − F)^(2ⁿ − 1), which soon underflows.
    with np.errstate(divide="ignore"):
        tails = (states.shape[1] - 1) * np.log(np.linspace(1, 0, bins + 1))
    log_haar, seen = tails[:-1] + np.log(-np.expm1(np.diff(tails))), counts > 0
    return float(counts[seen] @ (np.log(counts[seen]) - log_haar[seen]))


def scan(
    build: Callable[[int, int], Any],
    wires: Sequence[int],
    depths: Sequence[int],
    inputs: Callable[[int], Tensor] = torch.zeros,
    samples: int = 500,
    seed: int = 0,
) -> "pd.DataFrame":
    """The three diagnostics of the layer `build(wires, depth)`, with a row for each width and depth.

    `inputs` gives the row of inputs for a number of wires. By default it is a zero for each.
    """
    import pandas as pd

    rows = []
    for width, depth in product(wires, depths):
        with torch.random.fork_rng(devices=[]):
            arguments = build(width, depth), inputs(width), samples
        measures = (gradient_variance, entangling_capability, expressibility)
        rows.append([width, depth, *(measure(*arguments, seed=seed) for measure in measures)])
    return pd.DataFrame(rows, columns=["wires", "depth", *_LABELS])


def plot(table: "pd.DataFrame") -> "Figure":
    """A panel for each diagnostic of a `scan`, against the width, with a line for each depth."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for axes, (name, label) in zip(figure.subplots(1, len(_LABELS)), _LABELS.items(), strict=True):
        for depth, rows in table.sort_values("wires").groupby("depth"):
            axes.plot(rows["wires"], rows[name], marker="o", label=f"Depth {depth}")
        is_logarithmic = name != "entangling_capability" and (table[name] > 0).all()
        axes.set(
            xlabel="Wires",
            ylabel=label,
            xticks=table["wires"].unique(),
            yscale="log" if is_logarithmic else "linear",
        )
    figure.axes[0].legend(frameon=False)
    return figure


def _exact(layer: Any) -> QuantumLayer:
    function, name = layer.qnode.func, layer.input_arg

    def circuit(inputs: Tensor, **weights: Tensor) -> Any:
        return function(**{name: inputs}, **weights)

    shapes = {name: weight.shape for name, weight in layer.qnode_weights.items()}
    return _Exact(circuit, shapes, torch.nn.init.zeros_, batch=getattr(layer, "batch", None)).double()


class _Exact(QuantumLayer):
    _input_arg = "inputs"


def _one_row(inputs: Tensor) -> Tensor:
    row = torch.as_tensor(inputs).detach().cpu()
    if row.ndim not in (1, 2) or row.numel() != row.shape[-1]:
        raise ValueError(f"Give one row of inputs, (features,), and not the shape {tuple(row.shape)}.")
    return row.to(torch.promote_types(row.dtype, torch.float64)).reshape(1, -1)


def _random_weights(layer: Any, samples: int, seed: int) -> dict[str, Tensor]:
    random = torch.Generator().manual_seed(seed)
    return {
        name: 2 * math.pi * torch.rand(samples, *weight.shape, dtype=torch.float64, generator=random)
        for name, weight in layer.qnode_weights.items()
    }


def _one_by_one(weights: dict[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    return (dict(zip(weights, each, strict=True)) for each in zip(*weights.values(), strict=True))


def _states(layer: Any, inputs: Tensor, samples: int, seed: int) -> Iterator[Tensor]:
    """The states (rows, 2ⁿ) at random weights, in parts of an even number of rows."""
    simulator, row = StateLayer(layer), _one_row(inputs)
    require_listable(wires := simulator.wire_count(row), "A diagnostic of the state")
    weights, size = _random_weights(layer, samples, seed), _CHUNK_AMPLITUDES >> wires

    def state(own: dict[str, Tensor]) -> Tensor:
        return functional_call(simulator, own, (row,))[0].detach()

    if (first := state({})).ndim != 1:
        raise ValueError("This diagnostic needs a pure state, and the circuit has noise channels.")
    for start in range(0, samples, size):
        part = {name: each[start : start + size] for name, each in weights.items()}
        if not part:
            yield first.expand(min(size, samples - start), -1)
        elif simulator.execution == "compiled":
            yield vmap(state)(part)
        else:
            yield torch.stack([state(one) for one in _one_by_one(part)])
