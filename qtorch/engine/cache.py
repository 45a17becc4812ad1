"""Keep compiled code on disk with a checksum, so that a damaged file is compiled again and never run."""

import hashlib
import logging
import sys
from pathlib import Path

from qtorch.files import atomic_write

log = logging.getLogger(__name__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class CodeFile:
    """The file in ``folder`` for one piece of compiled code. Without a folder, nothing is kept.

    The ``repr`` of ``key`` must cover all that the code depends on. Each key has a file of its own, which
    appears whole or not at all, so any number of processes can share the folder.
    """

    def __init__(self, folder: Path | None, name: str, key: object) -> None:
        self._key = hashlib.sha256(repr((sys.implementation.cache_tag, key)).encode())
        self._path = folder / f"{name}-{self._key.hexdigest()[:24]}.nbc" if folder else None

    def read(self) -> bytes | None:
        """The code, or None if the file is missing, unreadable or damaged."""
        if self._path is None:
            return None
        try:
            stored = self._path.read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(code):
            log.warning("The cached kernel %s is damaged, so qtorch is compiling it again.", self._path)
            return None
        return code

    def write(self, code: bytes) -> None:
        """Store the code. If that fails, the run goes on, and the next one compiles again."""
        if self._path is None:
            return
        try:
            with atomic_write(self._path) as temporary:
                temporary.write_bytes(self._checksum(code) + code)
        except OSError as error:
            warn_uncached(str(error))

    def _checksum(self, code: bytes) -> bytes:
        """The key is part of it, so that another kernel's file under this name counts as damaged."""
        return hashlib.sha256(self._key.digest() + code).digest()


def warn_uncached(reason: str) -> None:
    """Say that compiled code cannot be kept, and what to do about it."""
    log.warning("A kernel cannot be cached (%s). Set NUMBA_CACHE_DIR to a writable folder.", reason)
