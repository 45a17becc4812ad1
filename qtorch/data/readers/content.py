"""The bytes and the text of a file that may be compressed."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import webencodings
from xopen import xopen

from qtorch.data.readers.limits import largest_content, require_content

_BLOCK_BYTES = 2**24


@contextmanager
def decompressed(path: Path) -> Iterator[IO[bytes]]:
    """A stream of the file's content. Damage to a gzip, bzip2, xz or Zstandard file raises a ValueError."""
    # Browsers unpack downloads and keep the name, so xopen gets a stream without one and goes by the content.
    with path.open("rb") as file, io.BufferedReader(io.FileIO(file.fileno(), closefd=False)) as nameless:
        try:
            with xopen(nameless, "rb", threads=0) as stream:
                yield stream
        except (ValueError, MemoryError):
            raise
        except Exception as error:  # Each of xopen's decoders has an error class of its own.
            raise ValueError(f"it is damaged. {error}") from error


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """The text of a file, within the limit on its size. Lines end in LF.

    A byte-order mark, as Excel and PowerShell write one, takes precedence over `encoding`.
    """
    content, limit = bytearray(), largest_content(path)
    require_content(path, path.stat().st_size)
    with decompressed(path) as stream:
        while len(content) <= limit and (block := stream.read(_BLOCK_BYTES)):
            content += block
    require_content(path, len(content))
    try:
        stated = webencodings.Encoding(encoding, codecs.lookup(encoding))
        text, _ = webencodings.decode(content, stated, errors="strict")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not {encoding} text. Save it as UTF-8, or set data.encoding (cp1252, latin-1, …)."
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
