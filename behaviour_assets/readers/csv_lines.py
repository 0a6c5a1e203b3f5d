"""The text of a CSV file, as lines or as blocks of rows."""

import re
from collections.abc import Iterator

import numpy as np

from behaviour_assets.readers import limits
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.streams import Stream

_LINE_END = re.compile(rb"\r\n?|\n")
_UNDECODED = re.compile("[\udc80-\udcff]")
_LINES_IN_A_CELL = 1000


class Lines:
    """The lines below the header. Those that a stray quote swallowed can be given back."""

    def __init__(self, stream: Stream, header_line: int) -> None:
        self._stream = stream
        self._buffer, self._at = b"", 0
        self._again: list[str] = []
        self._owed = 0
        self.held: list[str] = []
        """Those of the row being read."""
        self.number = self.last_row = header_line
        self.is_exhausted = self.is_undecoded = False
        for _ in range(header_line):
            self._line()

    def next_block(self) -> bytes:
        """Whole rows, as far as the count of quotes tells. They are then either passed over or read as lines."""
        if len(self._buffer) - self._at < limits.READ_BYTES:
            self._fill()
        buffer, at = self._buffer, self._at
        end = buffer.rfind(b"\n", at, at + limits.READ_BYTES) + 1 or at + limits.READ_BYTES
        quotes = np.count_nonzero(np.frombuffer(buffer, np.uint8)[at:end] == ord('"'))
        for _ in range(_LINES_IN_A_CELL):
            if quotes % 2 == 0 or not (before := buffer.rfind(b"\n", at, end - 1) + 1):
                break
            quotes, end = quotes - buffer.count(b'"', before, end), before
        block = buffer[at:end]
        self._owed = len(block)
        return block

    def pass_over(self, block: bytes) -> None:
        text = np.frombuffer(block, np.uint8)
        feeds = text == ord("\n")
        self.number += int(np.count_nonzero(feeds) + np.count_nonzero((text[:-1] == ord("\r")) & ~feeds[1:]))
        self.last_row, self._at = self.number, self._at + len(block)

    @property
    def is_inside_block(self) -> bool:
        return self._owed > 0 or bool(self._again)

    def __iter__(self) -> Iterator[str]:
        while line := self._again.pop() if self._again else self._line():
            self.number += 1
            self.held.append(line)
            if len(self.held) > limits.FRUITLESS_LINES:
                raise self._too_long(self.number - len(self.held) + 1)
            if not line.isascii() and _UNDECODED.search(line):
                self.is_undecoded = True
            yield line
        self.is_exhausted = True

    def give_back(self, lines: list[str]) -> None:
        self._again += reversed(lines)
        self.number -= len(lines)
        self.is_exhausted = self.is_undecoded = False

    def _line(self) -> str:
        # An end at the very end of the buffer may be half of one.
        while not (found := _LINE_END.search(self._buffer, self._at)) or found.end() == len(self._buffer):
            if len(self._buffer) - self._at >= limits.RECORD_BYTES:
                raise self._too_long(self.number - len(self.held) + 1)
            if not self._fill():
                break
        line = self._buffer[self._at : found.end() if found else None]
        self._at, self._owed = self._at + len(line), self._owed - len(line)
        return line.decode(errors="surrogateescape")

    def _fill(self) -> bool:
        held = len(self._buffer) - self._at
        if block := self._stream.read(max(limits.READ_BYTES, min(held, limits.RECORD_BYTES - held))):
            self._buffer, self._at = self._buffer[self._at :] + block, 0
        return bool(block)

    def _too_long(self, line: int) -> UnreadableError:
        return UnreadableError(limits.too_long(f"the row on line {line}"))
