import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from qtorch.cli.checkpoint import load_run


@pytest.fixture
def checkpoint(simulation_run):
    return torch.load(simulation_run / "model.ckpt", weights_only=True)


def load(checkpoint, folder, **options):
    torch.save(checkpoint, folder / "model.ckpt")
    return load_run(folder, **options)


def test_the_weights_are_restored(checkpoint, tmp_path):
    assert checkpoint["format_version"] == 1
    torch.testing.assert_close(load(checkpoint, tmp_path)[0].state_dict(), checkpoint["state_dict"])


@pytest.mark.parametrize("target", ["os.mkdir", "qtorch.cli.mistakes.os.mkdir"])
@pytest.mark.parametrize("interpolated", [False, True])
def test_a_saved_config_cannot_run_other_code(checkpoint, tmp_path, target, interpolated):
    marker = tmp_path / "ran"
    call = {"_target_": target, "path": str(marker)}
    if interpolated:
        call = f"${{oc.create:{{_target_: {target}, path: '{marker}'}}}}"
    checkpoint["config"]["data"]["path"] = [call]
    with pytest.raises(ValueError, match="--trust"):
        load(checkpoint, tmp_path)
    assert not marker.exists()
    load(checkpoint, tmp_path, trust=True)
    assert marker.exists()


def test_a_pickled_object_is_not_run(checkpoint, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match="more than tensors"):
        load(checkpoint | {"extra": MakesFolder()}, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "has format 2"),
        ({"config": {}}, "not a qtorch checkpoint"),
        ({"state_dict": {}}, "do not fit"),
    ],
)
def test_an_unusable_checkpoint_says_why(checkpoint, tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        load(checkpoint | changes, tmp_path)


@pytest.mark.parametrize("length", [0, 10, 20_000])
def test_a_truncated_checkpoint_says_so(simulation_run, tmp_path, length):
    (tmp_path / "model.ckpt").write_bytes((simulation_run / "model.ckpt").read_bytes()[:length])
    with pytest.raises(ValueError, match="damaged"):
        load_run(tmp_path)


def test_the_format_of_a_new_table_can_be_named(tmp_path):
    folder = Path(__file__).parent / "format1"
    jets = pd.read_csv(folder / "inputs/jets.csv").assign(remark="é")
    jets.to_csv(tmp_path / "jets.csv", encoding="cp1252", index=False)
    _, data = load_run(folder / "vqc_angle", overrides=["data.encoding=cp1252", "backend.shots=10"])
    assert set(data.open(tmp_path / "jets.csv").identifiers.remark) == {"é"}
    with pytest.raises(ValueError, match=r"not data\.encoding"):
        load_run(folder / "qgnn", overrides=["data.encoding=cp1252"])


def test_code_beside_a_run_is_imported_only_with_trust(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    Path("their_tree.py").write_text("from qtorch.nn import TTN\nopen('ran', 'w').close()")
    checkpoint["config"]["model"]["network"]["block"]["ansatz"]["_target_"] = "their_tree.TTN"
    with pytest.raises(ValueError, match="--trust"):
        load(checkpoint, tmp_path)
    assert not Path("ran").exists()
    load(checkpoint, tmp_path, trust=True)
    assert Path("ran").exists()


def test_weights_that_fail_their_checksum_are_refused(checkpoint, simulation_run, tmp_path):
    weights = max(checkpoint["state_dict"].values(), key=torch.numel).numpy().tobytes()
    content = (simulation_run / "model.ckpt").read_bytes()
    (tmp_path / "model.ckpt").write_bytes(content.replace(weights, bytes(len(weights))))
    with pytest.raises(ValueError, match="checksum"):
        load_run(tmp_path)
