"""Time steps with derivatives in the loss, in the kernels and gate by gate in torch.

usage: python benchmarks/derivatives.py
"""

from collections.abc import Callable
from functools import partial
from unittest import mock

import families
import torch
from timing import seconds
from torch.func import functional_call, grad, jvp

from qtorch import QuantumLayer
from qtorch.engine.request import Request

POINTS = [
    (families.scaled_reuploading, 2, 1024),
    (families.scaled_reuploading, 4, 256),
    (families.iqp, 6, 64),
    (families.qcnn, 8, 32),
    (families.amplitude_classifier, 8, 32),
    (families.controlled_ring, 12, 4),
    (families.basic_entangler, 16, 1),
    (families.basic_entangler, 20, 1),
]
MAX_TORCH_WIRES = 16
"""Torch keeps every gate's state, which beyond this width takes many gigabytes."""


def penalised(layer: QuantumLayer, inputs: torch.Tensor, order: int) -> torch.Tensor:
    """The gradient of a loss that holds a derivative by the inputs, as in a physics-informed network."""
    at = inputs.clone().requires_grad_()
    derivative = layer(at)
    for _ in range(order):
        (derivative,) = torch.autograd.grad(derivative.sum(), at, create_graph=True)
    return torch.autograd.grad(derivative.square().mean(), layer.w)[0]


def hessian_times_vector(layer: QuantumLayer, inputs: torch.Tensor) -> torch.Tensor:
    """Forward mode over the gradient by the weights."""
    slope = grad(lambda w: functional_call(layer, {"w": w}, inputs).square().mean())
    return jvp(slope, (layer.w.detach(),), (torch.ones_like(layer.w),))[1]


STEPS: dict[str, Callable[..., torch.Tensor]] = {
    "slope in the loss": partial(penalised, order=1),
    "curvature in the loss": partial(penalised, order=2),
    "Hessian times vector": hessian_times_vector,
}

torch.manual_seed(0)
for family, wires, rows in POINTS:
    circuit = family(wires)
    layer = QuantumLayer(circuit.function, {"w": circuit.weight_shape})
    inputs = torch.rand(rows, circuit.features)
    for name, function in STEPS.items():
        step = partial(function, layer, inputs)
        found, own = step(), seconds(step)
        line = f"{family.__name__}, {wires} wires, {rows} rows, {name}: {own * 1e3:.2f} ms"
        if wires <= MAX_TORCH_WIRES:
            with mock.patch.object(Request, "jets", return_value=None):
                expected, slow = step(), seconds(step)
            torch.testing.assert_close(
                found, expected, atol=1e-3 * float(expected.abs().max()) + 1e-6, rtol=0
            )
            line += f", in torch {slow * 1e3:.0f} ms, {slow / own:.0f}x"
        print(line, flush=True)
