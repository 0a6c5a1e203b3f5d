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
from behaviour_assets.readers.records import Origin, Records, plain_name
from behaviour_assets.readers.streams import Stream
from behaviour_assets.readers.tabular import TableFile

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30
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
    if not table.reader or _has_repeated_name(header, origin, intake):
        return
    lines = _Lines(stream)
    rows = _rows(islice(lines, header.line, None), header.delimiter)
    block: list[list[str]] = []
    numbers: list[int] = []
    number, width, names = header.line + 1, len(header.names), list(header.names)
    for row in rows:
        fault = lines.take_fault()
        if any(row) and (len(row) != width or fault or lines.is_exhausted):
            row = _fitted(row, width, fault, lines, (origin, number), intake)
        if any(row) and row != names:
            block.append(row)
            numbers.append(number)
        number = lines.number + 1
        if lines.size >= limits.PENDING_BYTES // 2:
            table.add(_records(header, block, numbers, origin))
            yield 4 * lines.size  # short cells take several times their length as objects
            block, numbers, lines.size = [], [], 0
    table.add(_records(header, block, numbers, origin))
    yield 4 * lines.size


def _fitted(row: list[str], width: int, fault: str | None, lines: "_Lines", place: Any, intake: Intake) -> list[str]:
    """The row at the header's width, or nothing where it cannot be made so."""
    if lines.is_exhausted:
        fault = "a quote opens here and never closes, so the rest of the file is lost"
    elif len(row) < width and not lines.last.endswith(("\n", "\r")):
        intake.leave_unfinished(place[0], 0)
        intake.note(place[0], "its last row is half-written, and will be read once it is whole")
        return []
    elif any(row[width:]):
        fault = f"the row has {len(row)} cells and the header has {width}; a cell that holds the delimiter needs quotes"
    if fault:
        intake.reject(place, fault)
        return []
    return (row + [""] * width)[:width]


def _has_repeated_name(header: Header, origin: Origin, intake: Intake) -> bool:
    names = [name for name in header.names if plain_name(name)]
    repeated = next((name for name in names if names.count(name) > 1), None)
    if repeated:
        intake.reject((origin, header.line), f"the header has the column {repeated[:50]} twice")
    return repeated is not None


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
    def __init__(self, stream: Stream) -> None:
        self._text = _text(io.BufferedReader(_AsFile(stream), limits.READ_BYTES))
        self._fault: str | None = None
        self.number = self.size = 0
        self.last = ""
        self.is_exhausted = False

    def __iter__(self) -> Iterator[str]:
        while line := self._text.readline(limits.RECORD_BYTES):
            self.number += 1
            self.size += len(line)
            self.last = line
            if len(line) == limits.RECORD_BYTES:
                raise UnreadableError(limits.too_long(f"line {self.number}"))
            if not line.isascii() and _UNDECODED.search(line):
                self._fault = "the text is not UTF-8; save the file as CSV UTF-8"
            yield line
        self.is_exhausted = True

    def take_fault(self) -> str | None:
        fault, self._fault = self._fault, None
        return fault


class _AsFile(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)
