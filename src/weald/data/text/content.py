"""A text file's content as one run of UTF-8 bytes, which is mapped and so may exceed memory."""

import codecs
import lzma
import mmap
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa

from weald.data.text.encoding import detect_encoding, known_encoding, wrong_encoding

Content = mmap.mmap | bytes

BLOCK_SIZE = 2**18
LINE = re.compile(rb"[^\r\n]++(?:\r\n?|\n)?|\r\n?|\n")
UNPACKERS: dict[str, Callable[[Path], IO[bytes]]] = {
    ".gz": partial(pa.input_stream, compression="gzip"),
    ".bz2": partial(pa.input_stream, compression="bz2"),
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".xz": lzma.open,
}
_MOST_RESIDENT = 2**26


def load(path: Path, encoding: str | None, source: str) -> Content:
    content = _unpacked(path)
    first = next((block for block in blocks(content) if not block.isascii()), b"")
    # Only such lines show the encoding, and a file's one accent may be in its last row.
    sample = b"".join(line for line in first.splitlines(keepends=True) if not line.isascii())
    encoding = known_encoding(encoding or detect_encoding(sample, source))
    try:
        if encoding != "utf-8" or first.startswith(codecs.BOM_UTF8):
            codec = "utf-8-sig" if encoding == "utf-8" else encoding
            content = spooled(text.encode() for text in codecs.iterdecode(blocks(content), codec))
        elif first:
            for block in blocks(content):
                block.decode()
    except UnicodeError as error:
        raise wrong_encoding(source, encoding.removesuffix("-sig")) from error
    if b"\0" in content[:BLOCK_SIZE].partition(b"\n")[0]:
        raise wrong_encoding(source, encoding)
    return content


def _unpacked(path: Path) -> Content:
    if unpack := UNPACKERS.get(path.suffix.lower()):
        try:
            with unpack(path) as stream:
                return spooled(iter(partial(stream.read, BLOCK_SIZE), b""))
        except (EOFError, lzma.LZMAError) as error:
            raise OSError(str(error)) from error
    with path.open("rb") as file:
        # On Windows a mapped file cannot be saved again, for as long as a traceback refers to it.
        size = os.fstat(file.fileno()).st_size
        return file.read(size) if size <= _MOST_RESIDENT else _mapped(file)


def spooled(pieces: Iterable[bytes]) -> Content:
    with tempfile.TemporaryFile() as file:
        file.writelines(pieces)
        file.flush()
        return _mapped(file)


def _mapped(file: IO[bytes]) -> Content:
    size = os.fstat(file.fileno()).st_size
    return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if size else b""


def blocks(content: Content, stop: int | None = None) -> Iterator[bytes]:
    """The content in pieces of whole lines."""
    start, stop = 0, len(content) if stop is None else stop
    while start < stop:
        end = min(line_end(content, start + BLOCK_SIZE), stop)
        yield content[start:end]
        start = end
        release(content)


def release(content: Content) -> None:
    """Hand the pages that were read back to the system, so that a large file takes no memory."""
    if isinstance(content, mmap.mmap) and len(content) > _MOST_RESIDENT and os.name == "posix":
        content.madvise(mmap.MADV_DONTNEED)


def line_start(content: Content, position: int) -> int:
    start = content.rfind(b"\n", 0, position) + 1
    return max(start, content.rfind(b"\r", start, position) + 1)


def line_end(content: Content, position: int) -> int:
    rest = LINE.match(content, position)
    return rest.end() if rest else len(content)


def line_number(content: Content, position: int) -> int:
    return 1 + sum(1 for _ in LINE.finditer(content, 0, line_start(content, position)))
