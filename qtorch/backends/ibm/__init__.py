"""IBM's quantum computers and Qiskit's fake ones. Qiskit is imported only when a circuit runs."""

from qtorch.backends.ibm.backend import IBMBackend
from qtorch.backends.ibm.calibration import calibrated_noise
from qtorch.backends.ibm.errors import BudgetError, ServiceError

__all__ = ["BudgetError", "IBMBackend", "ServiceError", "calibrated_noise"]
