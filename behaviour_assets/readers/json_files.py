"""Hands each document of a JSON file to the reader of its format."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from behaviour_assets.readers import console, formats, limits, otlp_json, otlp_variants
from behaviour_assets.readers.contract import PASSED_OVER
from behaviour_assets.readers.intake import Intake, Reader
from behaviour_assets.readers.json_documents import CutShort, Documents, Fault, Many
from behaviour_assets.readers.layouts import Layout
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.records import Origin, Place, Stretch
from behaviour_assets.readers.streams import Stream
from behaviour_assets.readers.values import Json

_PAGE_KEYS = (
    "data",
    "content",
    "traces",
    "runs",
    "spans",
    "observations",
    "scores",
    "threads",
    "items",
    "results",
    "post",
    "patch",
)
_OTHER_SIGNALS = ("resourceMetrics", "resource_metrics", "resourceProfiles")
_GROWING_ENDINGS = (".jsonl", ".ndjson", ".log")
_MOST_WRAPPERS = 3
_LONG_RECORD = 16 * 1024
"""One that is mostly content. It is decoded whole, since that passes over the content only once."""
_decode_any = msgspec.json.Decoder().decode
_decode_with_decimals_as_text = msgspec.json.Decoder(float_hook=str).decode


def read_json(stream: Stream, origin: Origin, intake: Intake, message: int | None = None) -> Iterator[int]:
    """Yields the room that each document takes: its size, or a part of that where it is held compactly.

    `message` numbers the stream where it is one frame of a file.
    """
    file = _JsonFile(origin, intake)
    known = fruitless = 0
    documents, layout = Documents(stream, partial(_decode, intake.requests)), Layout(formats.common_reader)
    for line, size, document in documents:
        place = origin, message or line
        known, fruitless = file.known, 0 if file.known > known else fruitless + 1
        if fruitless > limits.FRUITLESS_LINES:
            file.finish()
            raise UnreadableError(limits.TOO_FRUITLESS)
        if type(document) is dict:
            file.add(document, place)
            is_long = size > _LONG_RECORD
            documents.decode_many = layout.pack if file.is_regular and not is_long and not message else None
            size //= 2 if is_long else 1
        elif isinstance(document, otlp_json.Request):
            file.known += 1
            intake.requests.add(document, place, size)
            size //= 16
        elif isinstance(document, Many):
            file.known += document.pack.rows
            intake.add_pack(layout.accepted, document.pack, Stretch(origin, document.lines))
            if size > _LONG_RECORD * document.pack.rows:
                documents.decode_many = None
            size = max(size // 2, 4 * document.pack.rows * len(document.pack.columns))
        elif isinstance(document, Fault):
            file.add_fault(document, place)
        elif not stream.damage:
            file.leave(document, place, can_grow=stream.codec is None and message is None)
        yield size
    file.finish()


def _decode(requests: otlp_json.Requests, document: memoryview) -> Any:
    if otlp_json.STANDARD_START.match(document):
        try:
            return requests.decode(document)
        except msgspec.ValidationError:
            pass
    decoded = _decode_any(document)
    if type(decoded.get("release")) is float:  # 2.10 with no quotes is still not 2.1
        decoded["release"] = _decode_with_decimals_as_text(document)["release"]
    return decoded


def _is_by_columns(record: Json) -> bool:
    """What pandas writes by default. MLflow's two objects aside, no record holds only objects."""
    return len(record) > 2 and set(map(type, record.values())) == {dict} and bool(formats.reader_of(tuple(record)))


class _JsonFile:
    """What is not data can be judged only at the end: alone it is a manifest, among records it is a fault."""

    def __init__(self, origin: Origin, intake: Intake) -> None:
        self._origin = origin
        self._intake = intake
        self.known = 0
        self.is_regular = False
        """Whether the last document was a record, so that those after it are worth decoding at once."""
        self._is_console = False
        self._last_names: tuple[str, ...] = ()
        self._last_reader: Reader | None = None
        self._unknown: list[tuple[Place, str]] = []
        self._stray: list[tuple[Place, str]] = []

    def add(self, record: Json, place: Place, depth: int = 0) -> None:
        if (names := tuple(record)) != self._last_names:
            if _is_by_columns(record):
                self._intake.reject(place, 'a data frame was saved by columns; give to_json orient="records"')
                return
            self._last_names, self._last_reader = names, formats.reader_of(names)
            self.is_regular = not depth and self._last_reader not in (None, otlp_variants.read_requests)
            self._is_console |= self._last_reader in (console.read_spans, otlp_variants.read_log_records)
        if self._last_reader:
            self.known += 1
            self._intake.add_record(self._last_reader, record, place)
            return
        # Beside its traces, `opik export` saves datasets and experiments, whose items only look like records.
        keys = () if "downloaded_at" in record else _PAGE_KEYS
        pages = [record[key] for key in keys if isinstance(record.get(key), list)]
        if isinstance(wrapped := record.get("result"), dict):  # Jaeger's API
            pages.append([wrapped])
        if pages and depth < _MOST_WRAPPERS:
            for item in (item for page in pages for item in page):
                self.add(item if isinstance(item, dict) else {}, place, depth + 1)
        elif any(key in record for key in _OTHER_SIGNALS):
            self._intake.note(self._origin, "its metrics were passed over")
        elif formats.looks_like_data(record) or (record and self.known):
            self._intake.reject(place, formats.why_unknown(record))
        elif record or depth:
            self._hold(self._unknown, place, formats.why_unknown(record))

    def add_fault(self, fault: Fault, place: Place) -> None:
        if not fault.is_stray_text:
            self._intake.reject(place, fault.cause)
        elif not self._is_console or not self._stray:
            self._hold(self._stray, place, fault.cause)

    def leave(self, cut: CutShort, place: Place, *, can_grow: bool) -> None:
        piece = self._origin.piece
        offset = piece.start + cut.offset if cut.offset or self.known == 0 else 0
        if can_grow:
            self._intake.leave_unfinished(self._origin, offset)
        if can_grow and (offset or piece.file.url.endswith(_GROWING_ENDINGS)):
            self._intake.note(self._origin, "its last record is half-written, and will be read once it is whole")
        else:
            self._intake.reject(place, "the JSON ends too early")

    def finish(self) -> None:
        if self._is_console:
            if self._stray:
                self._intake.note(self._origin, "the lines between its spans were passed over")
            self._stray = []
        is_one_document = len({place[1] for place, _ in self._unknown}) == 1 and not self._origin.piece.start
        is_a_log = self._origin.piece.file.url.endswith(_GROWING_ENDINGS)
        if not self.known and not self._stray and is_one_document and not is_a_log:
            self._intake.note(self._origin, f"{PASSED_OVER}a JSON document that holds no traces or scores")
            return
        for place, cause in self._unknown + self._stray:
            self._intake.reject(place, cause)

    def _hold(self, held: list[tuple[Place, str]], place: Place, cause: str) -> None:
        if len(held) < limits.BLOCK_ROWS:
            held.append((place, cause))
        else:
            self._intake.reject(place, cause)
