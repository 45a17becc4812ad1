"""IBM's quantum computers and Qiskit's fake ones. Qiskit is imported only when a circuit runs."""

from qtorch.backends.ibm.backend import IBMBackend
from qtorch.backends.ibm.calibration import calibrated_noise
from qtorch.backends.ibm.circuits import DeviceCircuit
from qtorch.backends.ibm.errors import BudgetError, ServiceError
from qtorch.backends.ibm.rehearsal import Forecast

__all__ = ["BudgetError", "DeviceCircuit", "Forecast", "IBMBackend", "ServiceError", "calibrated_noise"]
