"""What can go wrong between qtorch and IBM."""

from importlib.util import find_spec


class BudgetError(ValueError):
    """The next jobs would exceed the budget. None of them has been submitted."""


class ServiceError(OSError):
    """IBM's service cannot be reached, or a job ended without a result."""


def require_qiskit() -> None:
    """Raise an error with the install command if Qiskit is missing, without importing it."""
    for package in ("qiskit", "qiskit_ibm_runtime", "qiskit_aer"):
        if find_spec(package) is None:
            raise ModuleNotFoundError(
                f'IBM backends need {package}. Install it with: pip install ".[ibm]"', name=package
            )
