from pathlib import Path

import torch

TRAIN_SCRIPT = Path(__file__).parents[2] / "train.py"
DIGITS = ("data=digits", "data.classes=[3,5,8]", "data.train_size=60", "data.batch_size=16")
DENSE = ("model=dnn", *DIGITS, "model.hidden=[4]", "model.dropout=0.3", "trainer.val_check_interval=5")
CIRCUIT = ("model=vqc_angle", *DIGITS, "model.wires=2", "model.layers=1")
# Five training events, and one for validation.
GRAPHS = ("model=qgnn", "data.simulated_events=7", "trainer.max_steps=8")
SHORT = (*DENSE, "trainer.max_steps=14")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_run(folder, reference):
    one, other = contents(Path(folder)), contents(Path(reference))
    assert one.keys() == other.keys()
    for name in one:
        if name.suffix in (".csv", ".yaml") or name.name == "metrics.json":
            assert one[name] == other[name], name
    weights = [torch.load(Path(each) / "model.ckpt")["state_dict"] for each in (folder, reference)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
