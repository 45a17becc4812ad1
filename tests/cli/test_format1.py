from pathlib import Path

import pandas as pd
import pytest

from qtorch.cli.compare_runs import find_runs, read_run
from qtorch.cli.predict import predict
from qtorch.report.compare import compare

FOLDER = Path(__file__).parents[1] / "runs" / "format1"
INPUTS = {
    "qgnn": "graph.npz",
    "vqc_angle": "jets.csv",
    "vqc_amplitude": "features.h5",
    "qcnn": "images.h5",
    "cnn": "images.h5",
    "qsvm": "features.h5",
}


@pytest.mark.parametrize(("model", "source"), INPUTS.items())
def test_an_earlier_run_gives_the_predictions_it_gave_then(model, source, tmp_path):
    predict(FOLDER / model, FOLDER / "inputs" / source, tmp_path / "now.csv")
    then, now = pd.read_csv(FOLDER / "expected" / f"{model}.csv"), pd.read_csv(tmp_path / "now.csv")
    assert then.score.std() > 0.01
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=0, atol=1e-4)


def test_earlier_runs_can_be_compared():
    finished, _ = find_runs([FOLDER / name for name in INPUTS])
    assert len(compare([read_run(folder) for folder in finished]).table) == len(INPUTS)
