"""Writing a file so that it appears whole or not at all, and naming a cache by the code that fills it."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from uuid import uuid4

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
GIVEN_DATA = ".given-data"
"""The stem of a file that holds what a Python caller gave in memory. Messages do not name such a file"""


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which replaces `path` once it is written and on the disk.

    If the block raises, `path` stays as it was. A full disk is reported as an OSError that names `path`.
    """
    temporary = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())  # A network disk may say only now that it is full.
        temporary.replace(path)
    except (OSError, RuntimeError) as error:
        # torch.save buries the system's error under one of its own.
        cause = error if isinstance(error, OSError) else error.__context__
        if isinstance(cause, OSError) and cause.errno in DISK_FULL:
            raise OSError(cause.errno, cause.strerror, str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


@cache
def source_digest(*sources: ModuleType | Path) -> str:
    """Sixteen hexadecimal digits that change whenever the Python code of one of the `sources` does.

    A source is a module, a package, a file or a folder. A package or a folder includes all that is below it.
    """
    digest = hashlib.sha256()
    for source in sources:
        path = source if isinstance(source, Path) else _location(source)
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _location(module: ModuleType) -> Path:
    file = Path(str(module.__file__))
    return file.parent if file.stem == "__init__" else file
