"""Delimited text. The header is the first row, with any of the usual delimiters, that names a known table."""

import codecs
import csv
import io
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from behaviour_assets.analysis.arrays import whole
from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers import formats, limits
from behaviour_assets.readers.csv_lines import Lines
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.layouts import Pack
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.records import Origin, Place, Records, Stretch
from behaviour_assets.readers.streams import Stream
from behaviour_assets.readers.tabular import TableFile
from behaviour_assets.readers.values import NOT_UTF_8

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30
_CELLS_AT_ONCE = 2_000_000


class Header(NamedTuple):
    line: int
    delimiter: str
    names: tuple[str, ...]


def find_header(head: bytes) -> Header | None:
    """The header of a known table, else the row that comes nearest to being one."""
    nearest = None
    lines = io.TextIOWrapper(io.BytesIO(head), "utf-8-sig", "surrogateescape", newline="")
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
    for cells, places in _blocks(Lines(stream, header.line), header, origin, intake):
        table.add(Records.of_packs([Pack(len(places), dict(zip(header.names, cells, strict=True)))], places))
        yield sum(column.nbytes for column in cells) // 2


def _blocks(
    lines: Lines, header: Header, origin: Origin, intake: Intake
) -> Iterator[tuple[list[pa.Array], list[Place]]]:
    """Arrow parses each block that is in good order. The others are read row by row, to find the faults."""
    while block := lines.next_block():
        if cells := _parsed(block, header):
            stretch = Stretch(origin, partial(_lines_of, block, header, lines.number))
            lines.pass_over(block)
            yield cells, stretch.places(len(cells[0]))
            continue
        rows = _whole_rows(lines, header, origin, intake)
        while some := dict(islice(rows, 1 + _CELLS_AT_ONCE // len(header.names))):
            cells = [pc.utf8_trim_whitespace(pa.array(column, TEXT)) for column in zip(*some.values(), strict=True)]
            yield cells, [(origin, number) for number in some]


def _parsed(block: bytes, header: Header) -> list[pa.Array] | None:
    """The cells by column, unless the block needs a closer look or is too small to gain."""
    if len(block) < limits.HEAD_BYTES or not block.endswith(b"\n") or block.startswith(codecs.BOM_UTF8):
        return None
    names = [str(number) for number in range(len(header.names))]
    # A quote that is left open swallows this last row.
    text = block + header.delimiter.encode() * (len(names) - 1) + b"\n"
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(text),
            pa.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            pa.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowException:
        return None
    cells, lengths = [], 0
    for column in map(whole, table.columns):
        trimmed = pc.utf8_trim_whitespace(column)
        if column[-1].as_py() or (trimmed != column and pc.any(pc.match_substring_regex(column, '^ +"')).as_py()):
            return None
        cells.append(trimmed[:-1])
        lengths += pc.binary_length(cells[-1]).to_numpy()
    has_header = all(pc.any(pc.equal(column, name)).as_py() for column, name in zip(cells, header.names, strict=True))
    return cells if len(cells[0]) and np.all(lengths) and not has_header else None


def _lines_of(block: bytes, header: Header, lines_before: int) -> list[int]:
    rows = csv.reader((line.decode() for line in block.splitlines(keepends=True)), delimiter=header.delimiter)
    ends = [(0, False), *((rows.line_num, bool(row)) for row in rows)]
    return [lines_before + before + 1 for (before, _), (_, is_row) in pairwise(ends) if is_row]


def _whole_rows(lines: Lines, header: Header, origin: Origin, intake: Intake) -> Iterator[tuple[int, list[str]]]:
    """Each row of the block that says something, with its line, at the header's width."""
    width, names = len(header.names), list(header.names)
    rows = _rows(lines, header.delimiter)
    while lines.is_inside_block and (row := next(rows, None)) is not None:
        own, lines.held = lines.held, []
        number = lines.number - len(own) + 1
        if not any(map(str.strip, row)) or row == names:
            if number - lines.last_row > 10 * limits.FRUITLESS_LINES:
                raise UnreadableError(limits.TOO_FRUITLESS)
            continue
        lines.last_row = number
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
            intake.reject((origin, number), f"{NOT_UTF_8}; save the file as CSV UTF-8")
        elif any(row[width:]):
            cause = f"the row has {len(row)} cells and the header has {width}; a cell with a delimiter needs quotes"
            intake.reject((origin, number), cause)
        else:
            yield number, (row + [""] * width)[:width]


def _rows(lines: Any, delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(limits.RECORD_BYTES)
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        raise UnreadableError(limits.too_long("a cell")) from None
