import copy
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import softplus

import qtorch
from qtorch.cli.main import main
from qtorch.models import GAN
from qtorch.nn import DenseGenerator
from tests.running import train

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"pt": 30 + RANDOM.exponential(50, 1500), "event": range(1500)})
ROWS = ROWS.assign(jets=RANDOM.poisson(ROWS.pt / 20), w=np.where(ROWS.pt > 80, 2.0, 1.0))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qgan")
    settings = ("data.weight=w", "data.cut='pt < 300'", "trainer.max_steps=150", "report.pdf=false")
    train("model=qgan", *settings, data=ROWS, folder=folder)
    return qtorch.Run(folder)


def test_events_follow_the_weighted_selected_rows_in_their_units(run):
    events, real = run.sample(20_000), ROWS[ROWS.pt < 300]
    assert events.dtypes.to_dict() == {"pt": np.float32, "jets": np.int64}
    assert events.pt.between(30, 300).all()
    assert events.pt.mean() == pytest.approx(np.average(real.pt, weights=real.w), rel=0.03)
    assert events.pt.corr(events.jets) == pytest.approx(real.pt.corr(real.jets), abs=0.1)
    assert run.metrics["test/auc"] < 0.6
    assert all(title in run.report.read_text() for title in ("Marginals", "Correlations", "test/kl/pt"))


def test_it_predicts_and_compares(run):
    tested = run.table()
    np.testing.assert_allclose(run.predict(ROWS).score[tested.row], tested.score, atol=1e-6)
    assert qtorch.compare(run).numbers["test/auc_bootstrap"][0] == pytest.approx(
        run.metrics["test/auc_error"]
    )


def test_the_command_follows_its_seed_and_keeps_a_users_file(run, tmp_path, monkeypatch):
    def sample(*arguments):
        monkeypatch.setattr(
            sys, "argv", ["qtorch", "sample", str(run.folder), "--output", str(output), *arguments]
        )
        main()
        return pd.read_csv(output)

    output = tmp_path / "events.csv"
    first = sample("--events", "1e2")
    assert first.shape == (100, 2)
    assert sample("--events", "100").equals(first)
    assert not sample("--events", "100", "--seed", "1").equals(first)
    output = tmp_path / "mine.csv"
    first.to_csv(output, index=False)
    for events, message in (("5", "is kept"), ("0", "at least 1")):
        with pytest.raises(SystemExit, match=message):
            sample("--events", events)
    with pytest.raises(SystemExit, match="as an option: --seed=3"):
        sample("--events", "5", "seed=3")
    assert pd.read_csv(output).equals(first)
    with pytest.raises(ValueError, match="generates up to"):
        run.sample(10**12)


def test_one_backward_pass_gives_both_players_their_own_gradients():
    model, events, weights = (
        GAN(DenseGenerator(2), moment_weight=0.3).double(),
        torch.randn(9, 2).double(),
        torch.rand(9),
    )
    twin = copy.deepcopy(model)
    torch.manual_seed(0)
    model.training_step((events, None, weights)).backward()
    torch.manual_seed(0)
    generated = twin.network(torch.randn(9, 3).double())
    of_generated, halves = twin.discriminator(generated), (generated[:5], generated[5:])
    means, squares = [each.mean(0) for each in halves], [e.T @ e / len(e) - torch.eye(2) for e in halves]
    mismatch = 2 * means[0] @ means[1] + (squares[0] * squares[1]).sum()  # From a standard normal.
    of_real = twin.discriminator(twin.scores(events))[:, 0]
    losses = {
        "network": softplus(-of_generated).mean() + 0.3 * mismatch,
        "discriminator": (weights * softplus(-of_real)).mean() + softplus(of_generated).mean(),
    }
    for name, loss in losses.items():
        expected = torch.autograd.grad(loss, list(getattr(twin, name).parameters()), retain_graph=True)
        torch.testing.assert_close([each.grad for each in getattr(model, name).parameters()], expected)


@pytest.mark.parametrize(
    ("setting", "message"), [("optimizer=lbfgs", "no one loss"), ("data.folds=2", "leave out data.folds")]
)
def test_what_a_generator_cannot_use_is_refused(tmp_path, setting, message):
    with pytest.raises(ValueError, match=message):
        train("model=gan", setting, folder=tmp_path)
