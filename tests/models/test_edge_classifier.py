import math

import pytest
import torch
from lightning import Trainer

from qtorch.data import TrackMLData
from qtorch.models import EdgeClassifier
from qtorch.nn import ClassicalBlock, SegmentGNN
from qtorch.training.callbacks import History, RunProgressBar


@pytest.fixture
def model():
    torch.manual_seed(0)
    return EdgeClassifier(SegmentGNN(5, 5, rounds=1, block=ClassicalBlock))


def test_the_loss_covers_every_round(model):
    loss = model.loss(torch.tensor([[0.0, 50], [0, -50]]), torch.tensor([1, 0]))
    assert float(loss) == pytest.approx(math.log(2) / 2)


def test_it_trains_under_a_plain_lightning_trainer(model, graph_folder, capsys):
    history = History()
    callbacks = [history, RunProgressBar()]
    trainer = Trainer(
        accelerator="cpu", max_epochs=3, logger=False, enable_checkpointing=False, callbacks=callbacks
    )
    trainer.fit(model, datamodule=TrackMLData(graph_folder))
    assert [epoch["step"] for epoch in history.epochs] == [4, 8, 12]
    assert history.epochs[-1]["val/loss"] < history.epochs[0]["val/loss"]
    assert "12/12" in capsys.readouterr().err


def test_the_published_settings_balance_the_classes_and_hold_the_rate(model, graph_folder):
    model = EdgeClassifier(model.network, balance_classes=True, constant_rate=True)
    data = TrackMLData(graph_folder)
    trainer = Trainer(accelerator="cpu", max_steps=12, logger=False, enable_checkpointing=False)
    trainer.fit(model, datamodule=data)
    (group,) = trainer.optimizers[0].param_groups
    assert (group["lr"], group["betas"]) == (0.01, (0.9, 0.999))
    labels = torch.cat([labels for _, labels in data.train_dataloader()])
    # Sure of one class and undecided on the other, the loss is that other's half.
    for logits in (50.0 * labels, 50.0 * (labels - 1)):
        assert float(model.loss(logits[:, None], labels)) == pytest.approx(math.log(2) / 2)
