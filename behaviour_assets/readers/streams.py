"""A file's bytes, decompressed where they are compressed, within the limit on expansion."""

import pyarrow as pa

from behaviour_assets.model.locations import locate
from behaviour_assets.readers import limits
from behaviour_assets.readers.limits import UnreadableError

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_DECOMPRESSED_AT_ONCE = 64 * 1024  # what a damaged end can take with it


def open_file(url: str) -> pa.NativeFile:
    filesystem, path = locate(url)
    return filesystem.open_input_file(path)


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

    def __init__(self, file: pa.NativeFile, size: int, codec: str | None = None) -> None:
        self.codec = codec
        self.damage: str | None = None
        """Why the stream ended early, if it did. What came before is good."""
        self.given = 0
        self._file = file
        self._size = size
        self._source = pa.CompressedInputStream(file, codec) if codec else file
        self._ahead = memoryview(b"")
        self.head = self.read(limits.HEAD_BYTES)
        self._ahead = memoryview(self.head)

    def read(self, size: int) -> bytes:
        """Fewer than `size` bytes only at the end."""
        ahead, self._ahead = bytes(self._ahead[:size]), self._ahead[size:]
        size -= len(ahead)
        if not size:
            return ahead
        block: bytes = self._decompress(size) if self.codec else self._source.read(min(size, self._size - self.given))
        self.given += len(block)
        if self.codec and self.given > limits.most_expanded(self._file.tell()):
            raise UnreadableError(limits.TOO_EXPANDED)
        return ahead + block

    def _decompress(self, size: int) -> bytes:
        blocks = []
        try:
            while size and not self.damage and (block := self._source.read(min(size, _DECOMPRESSED_AT_ONCE))):
                blocks.append(block)
                size -= len(block)
        except (OSError, pa.ArrowException):
            self.damage = f"the {self.codec} data is damaged or cut short"
        return b"".join(blocks)
