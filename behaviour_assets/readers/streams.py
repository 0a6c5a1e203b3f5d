"""A file's bytes, decompressed where they are compressed, within the limit on expansion."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from behaviour_assets.model.locations import is_remote, locate
from behaviour_assets.readers import limits
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.readers.limits import UnreadableError

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_DECOMPRESSED_AT_ONCE = 64 * 1024  # what a damaged end can take with it
_FETCHED_AT_ONCE = 4 * limits.MEGABYTE
_FETCHED_AHEAD = 16

Opening = Callable[[], pa.NativeFile]


def open_file(url: str) -> pa.NativeFile:
    filesystem, path = locate(url)
    return filesystem.open_input_file(path) if is_remote(url) else pa.OSFile(path)  # which has a descriptor


def openings(files: Sequence[SourceFile]) -> Iterator[Opening]:
    """For each file, what opens it. A request to an object store takes long, so its next files are on their way."""
    with ThreadPoolExecutor(_FETCHED_AHEAD) as pool:
        ahead: deque[Opening] = deque()
        for file in files:
            ahead.append(pool.submit(_fetch, file).result if is_remote(file.url) else partial(open_file, file.url))
            if len(ahead) > _FETCHED_AHEAD:
                yield ahead.popleft()
        yield from ahead


def _fetch(file: SourceFile) -> pa.NativeFile:
    source = open_file(file.url)
    if source.size() > _FETCHED_AT_ONCE:
        return source
    with source:
        return pa.BufferReader(source.read_buffer())


def codec_of(head: bytes) -> str | None:
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)


def count_lines(url: str, stop: int) -> int:
    """The line ends before an offset."""
    if not stop:
        return 0
    with open_file(url) as file:
        stream = Stream(file, stop)
        return sum(block.count(b"\n") for block in iter(lambda: stream.read(limits.READ_BYTES), b""))


class Stream:
    """Reads `size` bytes from where the file stands. `head` is the start of what `read` will give."""

    def __init__(self, file: pa.NativeFile, size: int, codec: str | None = None, *, remote: bool = False) -> None:
        self.codec = codec
        self.damage: str | None = None
        """Why the stream ended early, if it did. What came before is good."""
        self.given = self._asked = 0
        self._file = file
        self._size = size
        # Each read from an object store is a request, so they had better be few.
        source = pa.BufferedInputStream(file, 2 * _FETCHED_AT_ONCE) if remote and size > _FETCHED_AT_ONCE else file
        self._source = pa.CompressedInputStream(source, codec) if codec else source
        self._ahead = memoryview(b"")
        self.head = self.read(limits.HEAD_BYTES)
        self._ahead = memoryview(self.head)

    def read(self, size: int) -> bytes:
        """Fewer than `size` bytes only at the end."""
        ahead, self._ahead = bytes(self._ahead[:size]), self._ahead[size:]
        size -= len(ahead)
        if not size or (not self.codec and self.given == self._size):
            return ahead
        block: bytes = self._decompress(size) if self.codec else self._source.read(min(size, self._size - self.given))
        self.given += len(block)
        self._ask_ahead()
        if self.codec and self.given > limits.most_expanded(self._file.tell()):
            raise UnreadableError(limits.TOO_EXPANDED)
        return ahead + block

    def _ask_ahead(self) -> None:
        """Has the system fetch from the disk what comes next, while this block is being parsed."""
        if isinstance(self._source, pa.OSFile) and hasattr(os, "posix_fadvise"):
            asked, self._asked = max(self._asked, self.given), min(self.given + _FETCHED_AT_ONCE, self._size)
            if asked < self._asked:
                offset = self._file.tell() + asked - self.given
                os.posix_fadvise(self._file.fileno(), offset, self._asked - asked, os.POSIX_FADV_WILLNEED)

    def _decompress(self, size: int) -> bytes:
        blocks = []
        try:
            while size and not self.damage and (block := self._source.read(min(size, _DECOMPRESSED_AT_ONCE))):
                blocks.append(block)
                size -= len(block)
        except (OSError, pa.ArrowException):
            self.damage = f"the {self.codec} data is damaged or cut short"
        return b"".join(blocks)
