"""PennyLane's ``default.qubit`` in float64, one row at a time: the reference for every layer test."""

import pennylane as qml
import torch

from qtorch import QuantumLayer

ALSO_ON_GPU = False
"""The tests marked ``gpu`` set it, so that every comparison with the reference is repeated on a card."""


def reference(function, inputs, weights, device=None):
    """``(rows, outputs)``, flattened and joined."""
    qnode = qml.QNode(
        function, device or qml.device("default.qubit"), interface="torch", diff_method="backprop"
    )
    rows = []
    for row in inputs:
        returned = qnode(row, **weights)
        results = returned if isinstance(returned, list | tuple) else [returned]
        rows.append(torch.cat([torch.as_tensor(result).flatten() for result in results]))
    return torch.stack(rows)


def gradients(output, tensors):
    """The gradients of a fixed random combination of the outputs; zeros where there is no dependence."""
    parts = torch.view_as_real(output.to(torch.complex128).resolve_conj()).flatten()
    mix = torch.randn(len(parts), dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    if not output.requires_grad:
        return [torch.zeros_like(tensor) for tensor in tensors]
    return torch.autograd.grad(
        parts @ mix.to(parts.device), tensors, retain_graph=True, allow_unused=True, materialize_grads=True
    )


def assert_matches(
    function,
    shapes,
    inputs,
    *,
    backend=None,
    dtype=torch.float64,
    device=None,
    execution="compiled",
    on_device=False,
):
    """Compare a layer's values and gradients with the reference, and return the layer.

    With ``on_device``, the function is also compared as a bare QNode on qtorch.qubit.
    """
    torch.manual_seed(0)
    circuit = function if device is None else qml.QNode(function, device)
    layer = QuantumLayer(circuit, shapes, backend=backend, batch="rows").to(dtype)
    ours_in = inputs.detach().to(dtype.to_complex() if inputs.is_complex() else dtype).requires_grad_()
    theirs_in = (
        ours_in.detach().to(torch.complex128 if inputs.is_complex() else torch.float64).requires_grad_()
    )
    weights = {name: each.detach().double().requires_grad_() for name, each in layer.qnode_weights.items()}

    ours = layer(ours_in).reshape(len(inputs), -1)
    assert layer.execution == execution, layer.explain()
    theirs = reference(function, theirs_in, weights, device)
    # On some gates default.mixed itself differs from default.qubit by 1e-8.
    precise = 1e-6 if device is not None and device.name == "default.mixed" else 1e-9
    tolerance = {"atol": precise, "rtol": precise} if dtype == torch.float64 else {"atol": 2e-4, "rtol": 1e-4}
    torch.testing.assert_close(ours, theirs, check_dtype=False, **tolerance)
    torch.testing.assert_close(
        gradients(ours, [ours_in, *layer.qnode_weights.values()]),
        gradients(theirs, [theirs_in, *weights.values()]),
        check_dtype=False,
        **tolerance,
    )
    if on_device:
        plugin = qml.device("qtorch.qubit", None if device is None else device.wires)
        replayed = reference(function, theirs_in, weights, plugin)
        assert plugin.fallback is None
        torch.testing.assert_close(replayed, theirs, check_dtype=False, **tolerance)
        torch.testing.assert_close(
            *(gradients(each, [theirs_in, *weights.values()]) for each in (replayed, theirs)), **tolerance
        )
    if ALSO_ON_GPU and execution != "pennylane":
        _assert_gpu_agrees(layer, ours_in, tolerance)
    return layer


def _assert_gpu_agrees(layer, inputs, tolerance):
    """The layer gives on the last GPU what it gives on the CPU. It is left on the CPU."""
    results = []
    for device in (f"cuda:{torch.cuda.device_count() - 1}", "cpu"):
        moved = inputs.detach().to(device).requires_grad_()
        output = layer.to(device)(moved)
        results.append([output.detach(), *gradients(output, [moved, *layer.qnode_weights.values()])])
    torch.testing.assert_close(*results, check_device=False, **tolerance)


def random_rows(rows, features, seed=0):
    return torch.randn(rows, features, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
