"""Tells from a file's first bytes how it is laid out. Its name only says whether fitting nothing is a fault."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import pyarrow as pa

from behaviour_assets.readers import limits, parquet_files
from behaviour_assets.readers.contract import PASSED_OVER
from behaviour_assets.readers.csv_files import find_header, read_csv
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.json_files import read_json
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.records import Origin
from behaviour_assets.readers.streams import Stream, codec_of

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\{|\[\s*[{\]])")
_JSON_LINE = re.compile(rb'^\{\s*"', re.MULTILINE)
# A first field that has a length, and further on a tag that no text holds.
_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12].*?\x12", re.DOTALL)
_FRAME = re.compile(rb"[\x00-\x08]...(?:\n|\{|\x28\xb5\x2f\xfd|\x1f\x8b)", re.DOTALL)
_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}
_TABLE_ENDINGS = {".csv", ".tsv"}
_DATA_ENDINGS = {*_JSON_ENDINGS, *_TABLE_ENDINGS, ".parquet", ".pb", ".binpb", ".otlp", ".gz", ".zst"}
_PROSE_ENDINGS = {".md", ".rst", ".html", ".yaml", ".yml", ".toml", ".py", ".ipynb", ".sh", ".js", ".ts", ".sql"}
_UNOPENED = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "a workbook is not read; save the sheet as CSV UTF-8"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"), "an archive is not read; unpack it first"),
}


def read_stream(stream: Stream, file: pa.NativeFile, origin: Origin, intake: Intake) -> Iterator[int]:
    """Yields the size of each part read, so that the caller can keep memory bounded."""
    head, name = stream.head, PurePosixPath(origin.piece.file.url.lower())
    endings = name.suffixes
    if stream.damage and not head:
        raise UnreadableError(stream.damage)
    if name.suffix in _PROSE_ENDINGS or name.stem in ("readme", "license", "licence"):
        intake.note(origin, f"{PASSED_OVER}not a data file")
    elif refusal := next((cause for ending, cause in _UNOPENED.items() if ending in endings[-2:]), None):
        raise UnreadableError(refusal)
    elif head.startswith(parquet_files.MAGIC):
        yield from parquet_files.read_parquet(pa.BufferReader(_whole(stream)) if stream.codec else file, origin, intake)
    elif _FRAME.match(head):
        yield from _read_frames(stream, origin, intake)
    elif _PROTOBUF.match(head):
        yield _read_protobuf(_whole(stream), origin, None, intake)
    elif _JSON_START.match(head) or origin.piece.start:
        yield from read_json(stream, origin, intake)
    else:
        yield from _read_other_text(stream, set(endings), origin, intake)


def _read_other_text(stream: Stream, endings: set[str], origin: Origin, intake: Intake) -> Iterator[int]:
    head = stream.head
    if not head.removeprefix(b"\xef\xbb\xbf").strip() and len(head) < limits.HEAD_BYTES:
        intake.note(origin, f"{PASSED_OVER}it is empty")
    elif head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnreadableError("the text is UTF-16; save the file as UTF-8")
    elif _JSON_LINE.search(head) and not endings & _TABLE_ENDINGS:
        yield from read_json(stream, origin, intake)
    elif header := find_header(head):
        yield from read_csv(stream, header, origin, intake)
    elif endings & _JSON_ENDINGS:
        yield from read_json(stream, origin, intake)
    elif endings & _TABLE_ENDINGS:
        intake.reject(
            (origin, 1), "no header names the columns of a known table, such as trace_id, span_id, start, end"
        )
    elif endings & _DATA_ENDINGS:
        raise UnreadableError(stream.damage or "not OTLP, JSON, CSV or Parquet")
    else:
        intake.note(origin, f"{PASSED_OVER}not a data file")


def _whole(stream: Stream) -> bytes:
    blocks: list[bytes] = []
    while block := stream.read(limits.READ_BYTES):
        blocks.append(block)
        if len(blocks) * limits.READ_BYTES > limits.RECORD_BYTES:
            raise UnreadableError(limits.too_long("the message"))
    return b"".join(blocks)


def _read_protobuf(message: bytes, origin: Origin, number: int | None, intake: Intake) -> int:
    from behaviour_assets.readers.otlp_protobuf import add_message

    add_message(message, (origin, number), intake)
    return len(message)


def _read_frames(stream: Stream, origin: Origin, intake: Intake) -> Iterator[int]:
    """The collector's file exporter puts a length before each message, and compresses each by itself."""
    origin.unit = "message"
    number = 0
    budget = limits.most_expanded(origin.piece.file.size)
    while prefix := stream.read(4):
        number += 1
        size = int.from_bytes(prefix)
        if size > limits.RECORD_BYTES:
            raise UnreadableError(limits.too_long(f"message {number}"))
        message = stream.read(size)
        if len(prefix) < 4 or len(message) < size:
            intake.leave_unfinished(origin, 0)
            intake.note(origin, "its last message is half-written, and will be read once it is whole")
            return
        if not size:
            continue
        inner = Stream(pa.BufferReader(message), size, codec_of(message))
        if inner.head.startswith(b"{"):
            yield from read_json(inner, origin, intake, number)
        elif (body := _whole(inner)) and not inner.damage:
            yield _read_protobuf(body, origin, number, intake)
        if inner.damage:
            intake.reject((origin, number), inner.damage)
        if (budget := budget - inner.given) < 0:
            raise UnreadableError(limits.TOO_EXPANDED)
