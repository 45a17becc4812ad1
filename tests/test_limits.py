"""Input beyond a limit gets a message, in a process that cannot take much more memory than it has."""

import gzip
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pennylane as qml
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import uproot

from qtorch import QuantumLayer, checks
from qtorch.backends import NativeBackend
from qtorch.cli.checkpoint import load_run
from qtorch.data import MNISTData, PileupData, TableData
from qtorch.runs.comparison import read_run

RUNS = Path(__file__).parent / "runs/format1"
SPARE = 2**31  # Arrow reserves address space a GiB at a time.


@pytest.fixture(autouse=True)
def memory_cap():
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def expanding_text(path):
    path.write_bytes(gzip.compress(b"x,kind\n") + gzip.compress(b"0,1\n" * 2**20) * 1000)


def blank_lines_under_a_wide_header(path):
    path.write_text("kind" + ",x" * 5000 + "\n" * 10**6 + "1")


def wide_header(path):
    path.write_text("kind" + "," * 10**5 + "\n1")


def constant_parquet(path):
    block = pa.table({name: np.zeros(10**6, bool) for name in ("kind", *"abcdefghij")})
    pq.write_table(block, path)


def repeated_text(path):
    text = pa.DictionaryArray.from_arrays(np.zeros(10**4, np.int8), ["x" * 10**6])
    pq.write_table(pa.table({"kind": text}), path, store_schema=False, dictionary_pagesize_limit=10**7)


def constant_tree(path):
    with uproot.recreate(path, compression=uproot.ZLIB(9)) as file:
        file.mktree("jets", {"kind": np.zeros(10**7, np.int8)})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.csv.gz", expanding_text),
        ("t.csv", blank_lines_under_a_wide_header),
        ("t.csv", wide_header),
        ("t.parquet", constant_parquet),
        ("t.parquet", repeated_text),
        ("t.root", constant_tree),
    ],
)
def test_a_table_beyond_a_limit(tmp_path, name, write):
    write(tmp_path / name)
    with pytest.raises(ValueError, match="the limit"):
        TableData("kind", path=tmp_path / name).setup()


@pytest.mark.parametrize("shape", [(10**12, 6), (10**7, 6), (40, 10**10)])
def test_an_hdf5_file_that_declares_more_than_it_holds(tmp_path, shape):
    with h5py.File(tmp_path / "jets.h5", "w") as file:
        file.create_dataset("features", shape, "f4", chunks=True)
        file.create_dataset("targets", shape[:1], "f4", chunks=True)
    with pytest.raises(ValueError, match="the limit"):
        PileupData(path=tmp_path / "jets.h5").setup()


@pytest.mark.parametrize(("count", "cause"), [(10**8, "the limit"), (10, "length")])
def test_an_idx_file_that_expands(tmp_path, count, cause):
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(
        gzip.compress(struct.pack(">4I", 0x803, count, 28, 28)) + gzip.compress(bytes(2**22)) * 999
    )
    with pytest.raises(ValueError, match=cause):
        MNISTData(path=path).setup()


@pytest.mark.parametrize(
    ("run", "changes"),
    [
        ("cnn", {"hidden": [9000, 9000]}),
        ("cnn", {"network": {"_target_": "qtorch.nn.DNN", "input_shape": [10**10], "classes": 2}}),
        ("vqc_angle", {"wires": 10**9}),
        ("vqc_angle", {"wires": 10**4, "layers": 10**4}),
        ("qcnn", {"convolutions": 10**9}),
    ],
)
def test_a_checkpoint_that_asks_for_a_huge_model(tmp_path, run, changes):
    checkpoint = torch.load(RUNS / run / "model.ckpt", weights_only=True)
    checkpoint["config"]["model"] |= changes
    torch.save(checkpoint, tmp_path / "model.ckpt")
    with pytest.raises(ValueError, match=r"the limit|far larger|a quarter of"):
        load_run(tmp_path)


def test_a_checkpoint_whose_tensor_repeats_one_number(tmp_path):
    checkpoint = torch.load(RUNS / "qsvm/model.ckpt", weights_only=True)
    checkpoint["state_dict"]["network.support"] = torch.zeros(1).expand(2 * 10**7, 6)
    torch.save(checkpoint, tmp_path / "model.ckpt")
    with pytest.raises(ValueError, match="do not fit") as refusal:
        load_run(tmp_path)
    assert "larger than the file" in str(refusal.value.__cause__)


def test_a_checkpoint_that_expands(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.ckpt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", bytes(2**26 + 1))
    with pytest.raises(ValueError, match="the limit"):
        load_run(tmp_path)


def test_a_config_that_repeats_itself(tmp_path):
    for name in ("run.json", "metrics.json"):
        (tmp_path / name).write_bytes((RUNS / "cnn" / name).read_bytes())
    levels = (f"k{n + 1}: &k{n + 1} {{a: *k{n}, b: *k{n}, c: *k{n}}}" for n in range(25))
    (tmp_path / "config.yaml").write_text("\n".join(["k0: &k0 0", *levels]))
    with pytest.raises(ValueError, match="the limit"):
        read_run(tmp_path)


def endless(inputs, weights):
    while True:
        qml.X(0)


def layered(inputs, weights):
    qml.StronglyEntanglingLayers(weights.expand(10**5, 4, 3), range(4))
    return qml.expval(qml.Z(0))


def wide(inputs, weights):
    qml.Barrier(range(checks.MAX_WIRES + 1))
    return qml.expval(qml.Z(0))


def branching(inputs, weights):
    for wire in range(40):
        qml.RY(weights if inputs.sum() > 0 else 0.1, wire)
    return qml.probs(range(40))


def listed(inputs, weights):
    qml.RY(weights, 0)
    return qml.probs(range(40))


def prepared(inputs, weights):
    qml.AmplitudeEmbedding(inputs, range(40), pad_with=0.0, normalize=True)
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize("backend", ["native", "lightning.qubit", NativeBackend(shots=10)])
@pytest.mark.parametrize("circuit", [endless, layered, wide, branching, listed, prepared])
def test_a_circuit_beyond_a_limit(circuit, backend, monkeypatch):
    if circuit is endless:
        monkeypatch.setattr(checks, "MAX_GATES", 1000)
    with pytest.raises(ValueError, match=r"the limit|this process can have"):
        QuantumLayer(circuit, {"weights": 1}, backend=backend)(torch.ones(2, 2))
