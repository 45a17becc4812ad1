import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest

from qtorch.data import JetData, MNISTData, PileupData, digits, jets
from qtorch.data.classification import SAMPLES
from qtorch.data.downloads import fetch

HELLO_BLOB = "git:ce013625030ba8dba906f756967f9e9ca394464a"  # echo hello | git hash-object --stdin


CONTENT = bytes(range(250)) * 40


@contextmanager
def serving(handler, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of a local server, and the folder that it serves."""
    served = tmp_path / "served"
    served.mkdir()
    with serving(partial(SimpleHTTPRequestHandler, directory=served), monkeypatch) as url:
        yield url, served


@pytest.fixture
def site(monkeypatch):
    """A server of one `content` under any name. Each of `cuts` ends a reply after so many bytes."""
    site = SimpleNamespace(
        content=CONTENT, cuts=[], starts=[], status=200, ranges=True, head=True, sized=True
    )

    class Handler(BaseHTTPRequestHandler):
        def begin(self, start=0):
            size = len(site.content)
            self.send_response(416 if start >= size > 0 else 206 if start else site.status)
            self.send_header("ETag", f'"{hash(site.content)}"')
            if site.sized:
                self.send_header("Content-Length", max(0, size - start))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.end_headers()

        def do_HEAD(self):
            self.begin() if site.head else self.send_error(405)

        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if site.ranges else 0
            site.starts.append(start)
            self.begin(start)
            self.wfile.write(site.content[start:][: site.cuts.pop(0) if site.cuts else None])

    with serving(Handler, monkeypatch) as site.url:
        yield site


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def interrupt(site, folder):
    site.cuts = [4000, 0, 0, 0]
    with pytest.raises(OSError, match="same command continues"):
        fetch(site.url, {"a": None}, folder)
    assert not (folder / "a").exists()
    site.starts.clear()


def test_the_size_of_all_files_is_stated(site, tmp_path, caplog):
    fetch(site.url, {"a": None, "b": None}, tmp_path)
    assert f"2 file(s) from {site.url} into {tmp_path}: 20.0 kB" in caplog.text
    assert names(tmp_path) == ["a", "b"]


@pytest.mark.parametrize(("head", "free", "needs"), [(True, 15_000, "20.0 kB"), (False, 5000, "10.0 kB")])
def test_the_free_space_is_checked_first(site, tmp_path, monkeypatch, head, free, needs):
    site.head = head
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(OSError, match=f"needs {needs}, but only .*data.path"):
        fetch(site.url, {"a": None, "b": None}, tmp_path)
    assert not names(tmp_path)


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 1000, 1000, 3000]), (False, [0] * 4)])
def test_a_cut_download_goes_on(site, tmp_path, ranges, starts):
    site.ranges, site.cuts = ranges, [1000, 0, 2000]
    assert fetch(site.url, {"a": None}, tmp_path)[0].read_bytes() == CONTENT
    assert (site.starts, names(tmp_path)) == (starts, ["a"])


def test_a_later_command_needs_room_only_for_the_rest(site, tmp_path, monkeypatch):
    interrupt(site, tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=6000))
    assert fetch(site.url, {"a": None}, tmp_path)[0].read_bytes() == CONTENT
    assert site.starts == [4000]


def test_a_whole_part_is_not_fetched_again(site, tmp_path):
    interrupt(site, tmp_path)
    (tmp_path / "a.part").write_bytes(CONTENT)
    assert (fetch(site.url, {"a": None}, tmp_path)[0].read_bytes(), site.starts) == (CONTENT, [])


@pytest.mark.parametrize("content", [CONTENT[::-1], b"short"], ids=["same size", "shorter"])
def test_a_file_that_has_changed_is_not_joined_to_the_old_one(site, tmp_path, content):
    interrupt(site, tmp_path)
    site.content = content
    assert fetch(site.url, {"a": None}, tmp_path)[0].read_bytes() == content


def test_an_error_page_does_not_replace_what_has_arrived(site, tmp_path):
    interrupt(site, tmp_path)
    site.content, site.ranges = b"<html>Sign in</html>", False
    with pytest.raises(OSError, match="a web page"):
        fetch(site.url, {"a": None}, tmp_path)
    assert (tmp_path / "a.part").read_bytes() == CONTENT[:4000]


@pytest.mark.parametrize(
    ("status", "content", "message"),
    [
        (403, b"No", "HTTP 403 Forbidden"),
        (503, b"Later", "HTTP 503"),
        (202, b"Soon", "HTTP 202"),
        (200, b"\n<!DOCTYPE html><p>Sign in", "HTTP 200, but a web page"),
        (200, b'{"error": "quota"}', "not an intact HDF5"),
        (200, b"", "not an intact HDF5"),
    ],
)
def test_an_error_is_named_and_never_kept(site, tmp_path, status, content, message):
    site.status, site.content = status, content
    with pytest.raises((OSError, ValueError), match=message):
        fetch(site.url, {"a.h5": None}, tmp_path)
    assert not names(tmp_path)


def test_a_cut_is_noticed_without_a_stated_size(site, tmp_path):
    site.content, site.sized, site.cuts = (SAMPLES / "pileup_features_pile.h5").read_bytes(), False, [9000]
    with pytest.raises(ValueError, match="not an intact HDF5"):
        fetch(site.url, {"a.h5": None}, tmp_path)
    assert not names(tmp_path)


def test_runs_side_by_side_fetch_a_file_once(site, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda _: fetch(site.url, {"a": None}, tmp_path)[0], range(3)))
    assert (site.starts, paths[0].read_bytes()) == ([0], CONTENT)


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
    with pytest.raises(OSError, match=r"Could not download .*HTTP 404.*data\.url"):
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
