"""Argument checks whose messages name the setting at fault."""


def require_positive(**sizes: int) -> None:
    """Raise a ValueError that names the first size that is not a positive whole number."""
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"{name} must be a positive whole number, not {size!r}.")
