"""Numba kernels that interpret a plan's tables. They compile once for a machine, never for a circuit."""
