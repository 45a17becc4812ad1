import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from qtorch.data import JetData, MNISTData, PileupData, digits, jets
from qtorch.data.classification import SAMPLES
from qtorch.data.downloads import fetch

HELLO_BLOB = "git:ce013625030ba8dba906f756967f9e9ca394464a"  # echo hello | git hash-object --stdin


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of a local server, and the folder that it serves."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    served = tmp_path / "served"
    served.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", served
        http.shutdown()


def test_a_file_is_fetched_once_with_a_progress_bar(server, tmp_path, capsys):
    url, served = server
    (served / "hello").write_bytes(b"hello\n")
    (path,) = fetch(url, {"hello": HELLO_BLOB}, tmp_path / "cache")
    assert path.read_bytes() == b"hello\n"
    assert "100%" in capsys.readouterr().err
    (served / "hello").unlink()
    assert fetch(url, {"hello": HELLO_BLOB}, tmp_path / "cache") == [path]


@pytest.mark.parametrize("checksum", [HELLO_BLOB, "md5:" + "0" * 32])
def test_a_wrong_download_is_deleted_but_a_users_file_is_not(server, tmp_path, checksum):
    url, served = server
    (served / "hello").write_text("other")
    for folder in (tmp_path / "cache", served):
        with pytest.raises(ValueError, match="checksum"):
            fetch(url, {"hello": checksum}, folder)
    assert not list((tmp_path / "cache").iterdir())
    assert (served / "hello").read_text() == "other"


def test_a_failed_download_says_what_to_do(server, tmp_path):
    with pytest.raises(OSError, match=r"Could not download .*data\.url"):
        fetch(server[0], {"absent": None}, tmp_path / "cache")


def test_mnist_is_downloaded(server, write_digits, tmp_path, monkeypatch):
    url, served = server
    write_digits(served, "train", 60)
    write_digits(served, "t10k", 30)
    for name in digits.FILES:
        monkeypatch.setitem(
            digits.FILES, name, "md5:" + hashlib.md5((served / name).read_bytes()).hexdigest()
        )
    data = MNISTData(download=True, url=url, path=tmp_path / "cache")
    data.setup()
    assert len(data.test) == 30


def test_jets_are_downloaded(server, tmp_path, monkeypatch):
    url, served = server
    sample = pd.read_csv(SAMPLES / "jets.csv.gz", nrows=300)
    sample[:200].filter(regex="^idx|_(Q|pTrel|dist|QTOT|LABEL)$").to_csv(
        served / "trainData.csv", index=False
    )
    sample[200:].to_csv(served / "testData.csv", index=False)
    monkeypatch.setattr(jets, "FILES", dict.fromkeys(jets.FILES))
    data = JetData(download=True, url=url, path=tmp_path / "cache")
    data.setup()
    assert (len(data.training), len(data.test)) == (170, 100)
    assert "pt" in data.test.spectators


def test_pileup_files_are_downloaded(server, tmp_path):
    url, served = server
    (served / "highlevel").mkdir()
    for sample, name in (("pile", "train_pile_10000000"), ("no_pile", "test_pile_5000000")):
        shutil.copy(SAMPLES / f"pileup_features_{sample}.h5", served / "highlevel" / f"{name}.h5")
    data = PileupData(download=True, url=url, path=tmp_path / "cache")
    data.setup()
    assert data.describe()[2].endswith("test_pile_5000000.h5")
