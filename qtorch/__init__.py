"""Compiled quantum circuits as PyTorch layers, and runs that train them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtorch.nn.layer import QuantumLayer
    from qtorch.runs.comparison import compare
    from qtorch.runs.run import Run
    from qtorch.runs.training import train

__all__ = ["QuantumLayer", "Run", "compare", "train"]

_MODULES = {
    "QuantumLayer": "nn.layer",
    "Run": "runs.run",
    "compare": "runs.comparison",
    "train": "runs.training",
}


def __getattr__(name: str) -> Any:
    """Load torch, PennyLane and Lightning on first use, so that the command line starts at once."""
    if name in _MODULES:
        return getattr(import_module(f"qtorch.{_MODULES[name]}"), name)
    if name in ("tasks", "diagnostics"):
        return import_module(f"qtorch.{name}")
    raise AttributeError(f"module 'qtorch' has no attribute {name!r}")
