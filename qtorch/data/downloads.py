"""Fetching the official data sets."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

import h5py
import pooch
import requests
import urllib3
from filelock import FileLock
from tqdm import tqdm

from qtorch.files import DISK_FULL

log = logging.getLogger(__name__)

_GIT_BLOB = "git:"
_TIMEOUT = 60  # Seconds of silence.
_CHUNK = 2**20
_FRUITLESS_ATTEMPTS = 3
_UNITS = ("bytes", "kB", "MB", "GB", "TB")
_UNCOMPRESSED = {"Accept-Encoding": "identity"}  # Sizes and ranges then count the file's own bytes.
_ALTERNATIVES = "Try a mirror with data.url, or fetch the files yourself and set data.path."
_CONTINUES = "What has arrived is kept, and the same command continues from there."


def fetch(url: str, files: Mapping[str, str | None], folder: str | Path | None) -> list[Path]:
    """Download `files` from below `url` into `folder`, or the user's cache, unless they are there already.

    Each name maps to its checksum, if one is known: "md5:…", or "git:…" for the SHA-1 of a Git blob.
    """
    target = Path(pooch.os_cache("qtorch") if folder is None else str(folder)).expanduser()
    if target.is_file():
        raise ValueError(f"With data.download=true, data.path is the folder to fill, but {target} is a file.")
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"data.url must start with http:// or https://, and {url!r} does not.")
    missing = []
    for name, checksum in files.items():
        if not (path := target / name).exists():
            missing.append(_Download(f"{url.rstrip('/')}/{name}", path, checksum))
        elif fault := _fault(path, path.suffix, checksum):  # It may be the user's own, so it stays.
            raise ValueError(f"{path} {fault}. Move it away to download the official file.")
    if missing:
        target.mkdir(parents=True, exist_ok=True)
        sizes = [each.bytes_to_come() for each in missing]
        known = sum(filter(None, sizes))
        amount = _size(known) if None not in sizes else f"over {_size(known)}" if known else "size not stated"
        log.warning("Downloading %d file(s) from %s into %s: %s.", len(missing), url, target, amount)
        _require_space(target, known)
    for each in missing:
        each.complete()
    return [target / name for name in files]


class _Download:
    """A file that grows as NAME.part, and takes its own name only once it is whole and checked."""

    def __init__(self, address: str, path: Path, checksum: str | None) -> None:
        self._address, self._path, self._checksum = address, path, checksum
        self._part = path.with_name(f"{path.name}.part")
        self._version = path.with_name(f"{path.name}.part.version")
        """What the server said of the file whose start is in the part"""

    def bytes_to_come(self) -> int | None:
        """None if the server does not say. A failure is left for the download itself to report."""
        with suppress(requests.RequestException):
            reply = requests.head(
                self._address, headers=_UNCOMPRESSED, timeout=_TIMEOUT, allow_redirects=True
            )
            if reply.ok and (size := _whole_size(reply)) is not None:
                return max(0, size - self._arrived)
        return None

    def complete(self) -> None:
        """Fetch the rest of the file, check it, and give it its name."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with _alone(self._path):
            if self._path.exists():  # Another run of a sweep has fetched it meanwhile.
                return
            self._transfer_through_cuts()
            if fault := _fault(self._part, self._path.suffix, self._checksum):
                self._discard()
                raise ValueError(f"{self._address} {fault}, so it was not kept. {_ALTERNATIVES}")
            self._part.replace(self._path)
            self._discard()

    @property
    def _arrived(self) -> int:
        return self._part.stat().st_size if self._part.exists() else 0

    def _discard(self) -> None:
        self._part.unlink(missing_ok=True)
        self._version.unlink(missing_ok=True)

    def _transfer_through_cuts(self) -> None:
        furthest, fruitless = self._arrived, 0
        while True:
            try:
                return self._transfer()
            except requests.HTTPError as error:
                cause, fruitless = str(error), _FRUITLESS_ATTEMPTS
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                cause, fruitless = type(error).__name__, 0 if self._arrived > furthest else fruitless + 1
            except OSError as error:
                if error.errno in DISK_FULL:
                    raise OSError(f"There is no more room for {self._path}. {_CONTINUES}") from error
                raise
            furthest = max(furthest, self._arrived)
            if fruitless >= _FRUITLESS_ATTEMPTS:
                advice = f"{_CONTINUES} {_ALTERNATIVES}" if self._arrived else _ALTERNATIVES
                raise OSError(f"Could not download {self._address} ({cause}). {advice}")

    def _transfer(self) -> None:
        start = self._arrived if self._version.exists() else 0
        if start and self._version.read_bytes().split()[:1] == [b"%d" % start]:  # Only its check was left.
            return None
        headers = _UNCOMPRESSED | ({"Range": f"bytes={start}-"} if start else {})
        with requests.get(self._address, headers=headers, stream=True, timeout=_TIMEOUT) as reply:
            is_rest = reply.status_code == HTTPStatus.PARTIAL_CONTENT
            if start and (
                reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
                or (is_rest and not self._is_continued_by(reply, start))
            ):
                self._discard()
                return self._transfer()
            if reply.status_code != HTTPStatus.OK and not (start and is_rest):
                raise requests.HTTPError(f"HTTP {reply.status_code} {reply.reason}".strip())
            self._receive(reply, start if is_rest else 0)
        return None

    def _is_continued_by(self, reply: requests.Response, start: int) -> bool:
        """Whether the reply holds the next bytes of the very same file."""
        is_next = reply.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        return is_next and self._version.read_bytes() == _version(reply)

    def _receive(self, reply: requests.Response, start: int) -> None:
        size = _whole_size(reply)
        _require_space(self._path.parent, (size or 0) - self._arrived)
        # `read1` hands over what has come, where `iter_content` would lose its last chunk to a cut.
        chunk = reply.raw.read1(_CHUNK, decode_content=True)
        if not start and _is_page(chunk):  # Before it replaces hours of an earlier attempt.
            raise requests.HTTPError(f"HTTP {reply.status_code}, but a web page and not the data")
        with (
            self._part.open("ab" if start else "wb") as stream,
            tqdm(desc=self._path.name, total=size, initial=start, unit="B", unit_scale=True) as bar,
        ):
            self._version.write_bytes(_version(reply))
            while chunk:
                bar.update(stream.write(chunk))
                chunk = reply.raw.read1(_CHUNK, decode_content=True)
        if size is not None and self._arrived < size:
            raise requests.ConnectionError


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    lock = path.with_name(f"{path.name}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _whole_size(reply: requests.Response) -> int | None:
    headers = reply.headers
    stated = headers.get("Content-Range", "").rpartition("/")[2] or headers.get("Content-Length", "")
    return (
        int(stated)
        if stated.isdecimal() and headers.get("Content-Encoding", "identity") == "identity"
        else None
    )


def _version(reply: requests.Response) -> bytes:
    """The file's size, and whatever else changes when the file on the server does."""
    return f"{_whole_size(reply)} {reply.headers.get('ETag')} {reply.headers.get('Last-Modified')}".encode()


def _require_space(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"The download needs {_size(size)}, but only {_size(free)} are free in {folder}. "
            "Make room, or name a folder on another disk with data.path."
        )


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, len(_UNITS) - 1)
    return f"{count / 1000**power:,.{1 if power else 0}f} {_UNITS[power]}"


def _is_page(start: bytes) -> bool:
    """Servers and proxies also send their errors and sign-in forms with the status of success."""
    return start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<")


def _fault(path: Path, suffix: str, checksum: str | None) -> str | None:
    """What is wrong with the file, if anything."""
    if checksum is not None:
        return None if _checksum(path, checksum) == checksum else "does not have the official file's checksum"
    if suffix == ".h5":
        try:
            h5py.File(path, "r").close()
        except OSError:
            return "is not an intact HDF5 file"
    return None if path.stat().st_size else "is empty"


def _checksum(path: Path, like: str) -> str:
    if like.startswith(_GIT_BLOB):
        content = path.read_bytes()
        return _GIT_BLOB + hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    algorithm = like.partition(":")[0]
    return f"{algorithm}:{pooch.file_hash(str(path), algorithm)}"
