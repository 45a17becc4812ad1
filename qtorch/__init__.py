"""Compiled quantum circuits as PyTorch layers."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtorch.nn.layer import QuantumLayer

__all__ = ["QuantumLayer"]


def __getattr__(name: str) -> Any:
    """Load torch and PennyLane on first use, so that the command line starts at once."""
    if name == "QuantumLayer":
        from qtorch.nn.layer import QuantumLayer

        return QuantumLayer
    raise AttributeError(f"module 'qtorch' has no attribute {name!r}")
