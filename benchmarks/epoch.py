"""Time whole epochs through `train.py`'s code, with QuantumLayer and with TorchLayer in its place.

python -m benchmarks.epoch [--wires 4 8] [OVERRIDE...]

An epoch includes batching, preprocessing, Lightning, the optimiser, logging and its share of validation.
"""

import argparse
import statistics
import tempfile
import time
from itertools import pairwise
from typing import Any

import pennylane as qml
from lightning import Callback

from qtorch import train
from qtorch.nn import VQC

_EPOCH_ENDS: list[float] = []


class TorchLayer(qml.qnn.TorchLayer):
    """PennyLane's layer, with the one extra method that the report calls."""

    def explain(self) -> str:
        return repr(self)


class TorchLayerVQC(VQC):
    """The same model on `qml.qnn.TorchLayer`, with whole batches and backpropagation on default.qubit."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        weights = {name: weight.detach() for name, weight in self.circuit.qnode_weights.items()}
        function = self.circuit.qnode.func
        qnode = qml.QNode(function, qml.device("default.qubit"), interface="torch", diff_method="backprop")
        self.circuit = TorchLayer(qnode, {name: each.shape for name, each in weights.items()}, weights)


class Stopwatch(Callback):
    """Notes when each epoch ends."""

    def on_train_epoch_end(self, *_: Any) -> None:
        _EPOCH_ENDS.append(time.perf_counter())


def epoch_seconds(overrides: list[str], epochs: int) -> float:
    """The median time of `epochs` epochs, after one that warms up."""
    _EPOCH_ENDS.clear()
    timing = [f"trainer.max_epochs={epochs + 1}", f"+trainer.callbacks=[{{_target_:{__name__}.Stopwatch}}]"]
    with tempfile.TemporaryDirectory() as folder:
        train(*overrides, *timing, "trainer.enable_progress_bar=false", folder=folder)
    return statistics.median(end - start for start, end in pairwise(_EPOCH_ENDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wires", type=int, nargs="+", default=[4, 8])
    parser.add_argument("overrides", nargs="*", help="as for train.py")
    arguments = parser.parse_args()
    # 25 steps and one validation in each epoch.
    common = ["model=vqc_angle", "data.train_size=3200", "data.validation_size=700", "data.test_size=100"]
    print("| Wires | qtorch (ms) | TorchLayer (ms) | Ratio |\n|---|---|---|---|")
    for wires in arguments.wires:
        overrides = [*common, f"model.wires={wires}", *arguments.overrides]
        ours = epoch_seconds(overrides, 9)
        theirs = epoch_seconds([*overrides, f"model.network._target_={__name__}.TorchLayerVQC"], 2)
        print(f"| {wires} | {1e3 * ours:.0f} | {1e3 * theirs:.0f} | {theirs / ours:.0f} |", flush=True)


if __name__ == "__main__":
    main()
