"""What can go wrong between qtorch and IBM."""

import logging
from importlib.util import find_spec


class BudgetError(ValueError):
    """The jobs would exceed a limit, or the time that the plan has left. None has been submitted."""


class ServiceError(OSError):
    """IBM's service cannot be reached, or a job ended without a result."""


def require_qiskit() -> None:
    """Raise an error with the install command if Qiskit is missing, else quiet it. Nothing is imported."""
    for package in ("qiskit", "qiskit_ibm_runtime", "qiskit_aer"):
        if find_spec(package) is None:
            raise ModuleNotFoundError(
                f'IBM backends need {package}. Install it with: pip install ".[ibm]"', name=package
            )
        # Qiskit logs every transpiler pass and every job at the level of our own progress lines.
        if (logger := logging.getLogger(package)).level == logging.NOTSET:
            logger.setLevel(logging.WARNING)
