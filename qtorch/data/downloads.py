"""Fetching the official data sets."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import pooch

_GIT_BLOB = "git:"


def fetch(url: str, files: Mapping[str, str | None], folder: str | None) -> list[Path]:
    """Download `files` from below `url` into `folder`, or the user's cache, unless they are there already.

    Each name maps to its checksum, if one is known: "md5:…", or "git:…" for the SHA-1 of a Git blob.
    """
    target = Path(pooch.os_cache("qtorch") if folder is None else str(folder)).expanduser()
    if target.is_file():
        raise ValueError(f"With data.download=true, data.path is the folder to fill, but {target} is a file.")
    paths = []
    for name, checksum in files.items():
        path, address = target / name, f"{url.rstrip('/')}/{name}"
        is_new = not path.exists()
        if is_new:  # Pooch would replace a file of the user's that has another checksum.
            try:
                pooch.retrieve(address, None, path.name, path.parent, progressbar=True)
            except OSError as error:
                raise OSError(
                    f"Could not download {address} ({type(error).__name__}). "
                    "Try a mirror with data.url, or fetch the files yourself and set data.path."
                ) from error
        if checksum is not None and _checksum(path, checksum) != checksum:
            if is_new:
                path.unlink()
            raise ValueError(f"{address if is_new else path} does not have the official file's checksum.")
        paths.append(path)
    return paths


def _checksum(path: Path, like: str) -> str:
    if like.startswith(_GIT_BLOB):
        content = path.read_bytes()
        return _GIT_BLOB + hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    algorithm = like.partition(":")[0]
    return f"{algorithm}:{pooch.file_hash(str(path), algorithm)}"
