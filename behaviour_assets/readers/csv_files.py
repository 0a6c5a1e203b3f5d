"""Delimited text. The header is the first row, with any of the usual delimiters, that names a known table."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from behaviour_assets.readers import formats, limits
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.records import Origin, Records
from behaviour_assets.readers.streams import Stream
from behaviour_assets.readers.tabular import TableFile

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30
_BLOCK_CHARACTERS = limits.PENDING_BYTES // 2  # short cells take several times their length as objects
_UNDECODED = re.compile("[\udc80-\udcff]")


class Header(NamedTuple):
    line: int
    delimiter: str
    names: tuple[str, ...]


def find_header(head: bytes) -> Header | None:
    """The header of a known table, else the row that comes nearest to being one."""
    nearest = None
    lines = _text(io.BytesIO(head))
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        for delimiter in filter(line.__contains__, _DELIMITERS):
            names = tuple(name.strip() for name in next(_rows([line.replace("\0", "")], delimiter)))
            if formats.reader_of(names):
                return Header(number, delimiter, names)
            if nearest is None and formats.looks_like_data(names):
                nearest = Header(number, delimiter, names)
    return nearest


def read_csv(stream: Stream, header: Header, origin: Origin, intake: Intake) -> Iterator[int]:
    table = TableFile(header.names, (origin, header.line), intake, header.delimiter)
    if not table.reader:
        return
    block: list[list[str]] = []
    numbers: list[int] = []
    lines = _Lines(stream, header.line)
    for number, row in _whole_rows(lines, header, origin, intake):
        block.append(row)
        numbers.append(number)
        if lines.size >= _BLOCK_CHARACTERS:
            table.add(_records(header, block, numbers, origin))
            yield limits.PENDING_BYTES
            block, numbers, lines.size = [], [], 0
    table.add(_records(header, block, numbers, origin))
    yield lines.size * limits.PENDING_BYTES // _BLOCK_CHARACTERS


def _whole_rows(lines: "_Lines", header: Header, origin: Origin, intake: Intake) -> Iterator[tuple[int, list[str]]]:
    """Each row that says something, with its line, at the header's width."""
    width, names, last_row = len(header.names), list(header.names), 0
    rows = _rows(lines, header.delimiter)
    while (row := next(rows, None)) is not None:
        own, lines.held = lines.held, []
        number = lines.number - len(own) + 1
        if not any(row) or row == names:
            if number - last_row > 10 * limits.FRUITLESS_LINES:
                raise UnreadableError(limits.TOO_FRUITLESS)
            continue
        last_row = number
        if len(row) == width and not lines.is_exhausted and not lines.is_undecoded:
            yield number, row
        elif len(own) == 1 and not own[0].endswith(("\n", "\r")) and (len(row) < width or lines.is_exhausted):
            intake.leave_unfinished(origin, 0)
            intake.note(origin, "its last row is half-written, and will be read once it is whole")
        elif lines.is_exhausted or (len(own) > 1 and len(row) != width):
            intake.reject((origin, number), "a quote opens here and does not close where it should")
            lines.give_back(own[1:])
            rows = _rows(lines, header.delimiter)
        elif lines.is_undecoded:
            lines.is_undecoded = False
            intake.reject((origin, number), "the text is not UTF-8; save the file as CSV UTF-8")
        elif any(row[width:]):
            cause = f"the row has {len(row)} cells and the header has {width}; a cell with a delimiter needs quotes"
            intake.reject((origin, number), cause)
        else:
            yield number, (row + [""] * width)[:width]


def _records(header: Header, block: list[list[str]], numbers: list[int], origin: Origin) -> Records:
    columns = {name: list(map(str.strip, cells)) for name, *cells in zip(header.names, *block, strict=True)}
    rows = Records(columns, [(origin, number) for number in numbers])
    filled = [row for row, cells in enumerate(block) if cells[0].strip() or "".join(cells).strip()]
    return rows if len(filled) == len(block) else rows.take(filled)


def _rows(lines: Any, delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(limits.RECORD_BYTES)
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        raise UnreadableError(limits.too_long("a cell")) from None


def _text(source: Any) -> io.TextIOWrapper:
    return io.TextIOWrapper(source, "utf-8-sig", "surrogateescape", newline="")


class _Lines:
    """The lines below the header. Those that a stray quote swallowed can be given back."""

    def __init__(self, stream: Stream, header_line: int) -> None:
        self._text = _text(io.BufferedReader(_AsFile(stream), limits.READ_BYTES))
        self._again: list[str] = []
        self.held: list[str] = []
        """Those of the row being read."""
        self.number, self.size = header_line, 0
        self.is_exhausted = self.is_undecoded = False
        for _ in range(header_line):
            self._text.readline()

    def __iter__(self) -> Iterator[str]:
        while line := self._again.pop() if self._again else self._text.readline(limits.RECORD_BYTES):
            self.number += 1
            self.size += len(line)
            self.held.append(line)
            if len(line) == limits.RECORD_BYTES or len(self.held) > limits.FRUITLESS_LINES:
                raise UnreadableError(limits.too_long(f"the row on line {self.number - len(self.held) + 1}"))
            if not line.isascii() and _UNDECODED.search(line):
                self.is_undecoded = True
            yield line
        self.is_exhausted = True

    def give_back(self, lines: list[str]) -> None:
        self._again += reversed(lines)
        self.number -= len(lines)
        self.is_exhausted = self.is_undecoded = False


class _AsFile(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)
