"""The modules in a Lightning project of the user's own."""

import lightning
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset

import qtorch
from qtorch.data import DigitsData, TrackMLData
from qtorch.models import Classifier, EdgeClassifier
from qtorch.nn import DNN, ClassicalBlock, SegmentGNN


def trainer(steps):
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    return lightning.Trainer(max_steps=steps, accelerator="cpu", **quiet)


def test_loaders_of_inputs_and_labels(tmp_path):
    torch.manual_seed(0)
    labels = torch.arange(400) % 2
    inputs = 5000 + 100 * (
        torch.randn(400, 3, dtype=torch.float64) + 2 * labels[:, None]
    )  # They need scaling.
    loader = DataLoader(TensorDataset(inputs, labels.float()), batch_size=64)
    model, fitter = Classifier(DNN([3], 2)), trainer(60)
    fitter.fit(model, loader, loader)
    scores = torch.cat(fitter.predict(model, DataLoader(inputs, batch_size=64)))[:, 1]
    (metrics,) = fitter.test(model, loader, verbose=False)
    assert metrics["test/auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-6)
    assert metrics["test/accuracy"] > 0.9

    fitter.save_checkpoint(path := tmp_path / "own.ckpt")
    with pytest.raises(ValueError, match="load_from_checkpoint"):
        qtorch.Run(path).predict(inputs)
    torch.testing.assert_close(
        Classifier.load_from_checkpoint(path, network=DNN([3], 2)).eval()(inputs)[:, 1], scores
    )


def test_a_classifier_is_tested_on_its_data_modules_test_set():
    data = DigitsData(classes=[3, 8])
    data.setup()
    model, fitter = Classifier(DNN(**data.input_sizes)), trainer(10)
    fitter.fit(model, datamodule=data)
    probabilities = model.probabilities(data.test)
    torch.testing.assert_close(torch.cat(fitter.predict(model, datamodule=data)), probabilities)
    accuracy = (probabilities.argmax(1).numpy() == data.class_indices(data.test)).mean()
    assert fitter.test(model, datamodule=data, verbose=False)[0]["test/accuracy"] == pytest.approx(accuracy)


def test_an_edge_classifier_is_tested_on_its_data_modules_test_set():
    data = TrackMLData(simulated_events=3)
    data.setup()
    model = EdgeClassifier(SegmentGNN(**data.input_sizes, rounds=1, block=ClassicalBlock))
    (scores,) = trainer(1).predict(model, datamodule=data)
    error = ((scores > 0.5).numpy() != data.test_graphs[0].labels).mean()
    assert trainer(1).test(model, datamodule=data, verbose=False)[0]["test/error"] == pytest.approx(error)
