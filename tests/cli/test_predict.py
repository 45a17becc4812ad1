import numpy as np
import pandas as pd
import pytest
import torch

from qtorch.cli.predict import predict
from qtorch.data import HitGraph
from qtorch.data.barrel_simulation import simulate_events
from qtorch.metrics import BinaryScores


def test_unlabelled_files_get_the_scores_of_the_run(simulation_run, write_graph, tmp_path):
    test_events = simulate_events(20, seed=0)[-3:]
    for event in test_events:
        write_graph(tmp_path / f"{event.name}.npz", event, y=None)
    write_graph(tmp_path / "empty.npz", HitGraph("", np.empty((0, 3)), np.empty((2, 0), int), None))
    predict(simulation_run, tmp_path, tmp_path / "new" / "scores.csv")
    table = pd.read_csv(tmp_path / "new" / "scores.csv")
    assert list(table) == ["file", "edge", "inner_hit", "outer_hit", "prediction", "score"]
    np.testing.assert_array_equal(
        table[["inner_hit", "outer_hit"]].T, np.hstack([e.edges for e in test_events])
    )
    np.testing.assert_allclose(table.score, pd.read_csv(simulation_run / "predictions.csv").score, atol=1e-2)


@pytest.mark.parametrize(("folder", "phi_sectors"), [("graphs", None), ("sectors", 8)])
def test_the_simulation_teaches_real_tracking(simulation_run, real_data, tmp_path, folder, phi_sectors):
    predict(simulation_run, real_data / "trackml" / folder, tmp_path / "scores.csv", phi_sectors)
    table = pd.read_csv(tmp_path / "scores.csv")
    assert table.file.is_monotonic_increasing
    assert (
        BinaryScores(torch.tensor(table.score.to_numpy()), torch.tensor(table.label.to_numpy())).auc() > 0.99
    )


def test_results_and_inputs_are_not_overwritten(simulation_run, graph_folder):
    for output in (simulation_run / "predictions.csv", graph_folder / "event0_g000.npz", graph_folder):
        with pytest.raises(ValueError, match="Name a new CSV file"):
            predict(simulation_run, graph_folder, output)
