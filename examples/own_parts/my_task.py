"""A whole task from outside qtorch: calibrating a calorimeter's energy. In this folder:

qtorch train --config-dir my_conf -m model=calibration seed=0,1 hydra.sweep.dir=sweep
qtorch predict sweep/0 showers.csv --output energies.csv --trust
qtorch compare sweep
"""

from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import pennylane as qml
import torch
from lightning import LightningDataModule
from matplotlib.figure import Figure
from torch import Tensor

from qtorch import QuantumLayer
from qtorch.data.batches import Batches
from qtorch.models import MinimisedModule
from qtorch.tasks import Fit, Outcome, Section, Task

COLUMNS = ["deposit", "eta"]


class ShowerData(LightningDataModule):
    """Generated showers: the deposit (GeV) and pseudorapidity (N, 2), and the true energy (N,) in GeV."""

    generated = True

    def __init__(self, showers: int = 3000, batch_size: int = 128) -> None:
        super().__init__()
        random = torch.Generator().manual_seed(0)
        energy, eta = (
            20 + 80 * torch.rand(showers, generator=random),
            2 * torch.rand(showers, generator=random),
        )
        response = (0.9 - 0.08 * eta**2) * (1 + 0.02 * torch.randn(showers, generator=random))
        inputs = torch.stack([response * energy, eta], dim=1)
        self.training, self.validation, self.test = zip(inputs.chunk(3), energy.chunk(3), strict=True)
        self.batch_size = batch_size

    def describe(self) -> list[str]:
        return [f"{len(self.test[0]):,} GENERATED showers each for training, validation and test"]

    def train_dataloader(self) -> Batches:
        return self._batches(*self.training, training=True)

    def val_dataloader(self) -> Batches:
        return self._batches(*self.validation, training=False)

    def _batches(self, inputs: Tensor, energy: Tensor, training: bool) -> Batches:
        # With Batches in place of a DataLoader, the run resumes exactly and can use several processes.
        return Batches(len(inputs), self.batch_size, lambda rows: (inputs[rows], energy[rows]), training)


class CalibrationTask(Task):
    """Judges a calibration by its resolution, beside that of the raw deposit."""

    title = "Calibration"
    data_type = ShowerData
    headline: ClassVar = {"test/resolution": "Resolution"}

    def test(self, model: "Calibration", data: ShowerData, fit: Fit) -> Outcome:
        inputs, energy = data.test
        table = self._table(model, pd.DataFrame(inputs.numpy(), columns=COLUMNS)).assign(
            energy=energy.numpy()
        )
        ratios = {"Calibrated": table.prediction / table.energy, "Deposit": table.deposit / table.energy}
        calibrated, raw = (ratio.std() / ratio.mean() for ratio in ratios.values())

        def sections() -> list[Section]:
            figure = Figure(figsize=(6, 3.5), layout="constrained")
            axes = figure.subplots()
            axes.hist(ratios.values(), bins=60, histtype="step", label=list(ratios))
            axes.set(xlabel="Measured / true energy", ylabel="Generated showers")
            axes.legend()
            return [Section("Response", "The test showers, before and after the calibration.", figure)]

        metrics = {"test/resolution": calibrated, "baseline/deposit_resolution": raw}
        return Outcome(metrics, {"predictions.csv": table}, sections)

    def predict(self, model: "Calibration", data: ShowerData, source: Path) -> pd.DataFrame:
        read = pd.read_parquet if source.suffix == ".parquet" else pd.read_csv
        return self._table(model, read(source)[COLUMNS])

    @torch.no_grad()
    def _table(self, model: "Calibration", showers: pd.DataFrame) -> pd.DataFrame:
        return showers.assign(prediction=model(torch.tensor(showers.to_numpy("float32"))).numpy())


class Calibration(MinimisedModule):
    """Multiplies the deposit by a factor from 0 to 2, which a one-wire circuit computes from η."""

    task = CalibrationTask

    def __init__(self, layers: int, optimizer: Any = torch.optim.Adam, backend: Any = None) -> None:
        super().__init__(optimizer)

        def circuit(inputs: Tensor, weights: Tensor) -> Any:
            for angles in weights:
                qml.RY(inputs[..., 0], 0)
                qml.Rot(*angles, 0)
            return qml.expval(qml.Z(0))

        self.circuit = QuantumLayer(circuit, {"weights": (layers, 3)}, backend=backend)

    def forward(self, inputs: Tensor) -> Tensor:
        """The energy (batch,) in GeV of showers (batch, 2)."""
        return inputs[:, 0] * (1 + self.circuit(inputs[:, 1:]))

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self.record_training(len(batch[1]), loss=self._loss(*batch))

    def validation_step(self, batch: tuple[Tensor, Tensor] | None) -> None:
        if batch is not None:  # Of several processes, one may have no share of the last batch.
            self.record_validation(len(batch[1]), loss=self._loss(*batch))

    def _loss(self, inputs: Tensor, energy: Tensor) -> Tensor:
        return (self(inputs) / energy - 1).square().mean()
