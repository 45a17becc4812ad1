"""The quantum natural gradient."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from qtorch.arguments import Count, NonNegative, Positive, checked
from qtorch.nn import QuantumLayer
from qtorch.optim.derivative_free import Closure
from qtorch.optim.metric import StateLayer


class QNG(Optimizer):
    """Gradient descent in the geometry of quantum states: θ ← θ − lr (g + damping)⁻¹ ∇L.

    g is each `QuantumLayer`'s full `metric_tensor`, averaged over some of the inputs that the layer receives
    in the step. Other parameters follow their plain gradient. Call `attach` before the first step.

    Args:
        params: The parameters. Groups may differ in `lr` and `momentum`.
        lr: The learning rate.
        momentum: As in SGD, on the natural gradient.
        damping: Added to the metric's diagonal, whose elements are at most 1/4 for a single rotation.
        metric_samples: How many input rows the metric is averaged over. Each costs one simulation per weight.
    """

    uses_gradients = True
    needs_fixed_objective = False
    runs_distributed = False  # Each process would have the metric of its own rows.
    _simulators: dict[QuantumLayer, StateLayer] | None = None

    @checked
    def __init__(
        self,
        params: ParamsT,
        lr: Positive = 0.2,
        momentum: Annotated[NonNegative, Field(lt=1)] = 0.9,
        damping: Positive = 0.1,
        metric_samples: Count = 8,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "damping": damping, "metric_samples": metric_samples}
        super().__init__(params, defaults)

    def attach(self, module: nn.Module) -> None:
        """Find the quantum layers of `module`, the network that the closure calls."""
        layers = [each for each in module.modules() if isinstance(each, QuantumLayer)]
        if not layers:
            raise ValueError(
                "The quantum natural gradient needs a model with a QuantumLayer. Use SGD or Adam."
            )
        self._simulators = {layer: StateLayer(layer) for layer in layers}

    @torch.no_grad()
    def step(self, closure: Closure | None = None) -> Any:
        """Call `closure`, which computes the gradients and returns the loss, and take one step."""
        if closure is None or self._simulators is None:
            raise ValueError("QNG must see the circuits' inputs: call attach(network), then step(closure).")
        with _recorded_inputs(self._simulators) as inputs, torch.enable_grad():
            loss = closure()
        directions = {p: p.grad for group in self.param_groups for p in group["params"] if p.grad is not None}
        for layer, calls in inputs.items():
            directions |= self._natural(layer, self._simulators[layer], torch.cat(calls), directions)
        for group in self.param_groups:
            for parameter in filter(directions.__contains__, group["params"]):
                velocity = self.state[parameter].setdefault("velocity", torch.zeros_like(parameter))
                velocity.mul_(group["momentum"]).add_(directions[parameter])
                parameter.sub_(velocity, alpha=group["lr"])
        return loss

    def _natural(
        self, layer: QuantumLayer, simulator: StateLayer, rows: Tensor, gradients: dict[Tensor, Tensor]
    ) -> dict[Tensor, Tensor]:
        """The natural gradient of each of the layer's weights that is in `gradients`."""
        trained = {name: weight for name, weight in layer.qnode_weights.items() if weight in gradients}
        if not trained or not len(rows):
            return {}
        settings = self.param_groups[0]
        # Evenly spaced, as an unshuffled batch may be sorted by class.
        chosen = torch.linspace(0, len(rows) - 1, min(len(rows), settings["metric_samples"])).long()
        metric = simulator.metric(rows[chosen], layer.qnode_weights, list(trained))
        metric.diagonal().add_(settings["damping"])
        gradient = torch.cat([gradients[weight].flatten() for weight in trained.values()])
        parts = torch.linalg.solve(metric, gradient.to(metric)).split([w.numel() for w in trained.values()])
        return {w: part.view_as(w).to(w) for w, part in zip(trained.values(), parts, strict=True)}


@contextmanager
def _recorded_inputs(layers: Iterable[QuantumLayer]) -> Iterator[dict[QuantumLayer, list[Tensor]]]:
    """Collects the rows (rows, features) of every call of each layer. No hook outlives the block."""
    inputs: dict[QuantumLayer, list[Tensor]] = defaultdict(list)

    def record(layer: QuantumLayer, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        batch = torch.atleast_2d([*args, *kwargs.values()][0].detach())
        inputs[layer].append(batch.flatten(end_dim=-2))

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(record, with_kwargs=True))
        yield inputs
