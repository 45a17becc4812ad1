"""Plans and kernels that run a `Program`. The engine knows nothing of PennyLane, Lightning or physics."""
