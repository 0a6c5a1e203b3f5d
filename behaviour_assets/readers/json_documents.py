"""Finds the JSON documents in a stream: one a line, pretty-printed one after another, or the items of an array."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from behaviour_assets.readers import limits
from behaviour_assets.readers.layouts import FEWEST_BYTES, MOST_BYTES, Pack, decoder
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.streams import Stream
from behaviour_assets.readers.values import NOT_UTF_8, UNREADABLE_JSON

_BETWEEN = re.compile(rb"(?:[\s,\x00\x1e]++|\xef\xbb\xbf)*+")
_ARRAY = re.compile(rb"\[\s*(?:[{\]]|\Z)")
_NEAR = 64 * 1024
_BRACE = ord("{")
_BYTE_IN_MESSAGE = re.compile(r"\(byte (\d+)\)")
_STRING_OR_CONSTANT = re.compile(rb'("(?:[^"\\\n]++|\\.)*+"?)|NaN|-?Infinity')
_ESCAPE = re.compile(rb"(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\\\)|\\u[dD][89a-fA-F]\w\w")
_skip = msgspec.json.Decoder(msgspec.Raw).decode


class Fault(NamedTuple):
    cause: str
    is_stray_text: bool = False


_TOO_DEEP = Fault("the JSON is nested too deeply")


class CutShort(NamedTuple):
    """The stream ends inside a document."""

    offset: int


class Many(NamedTuple):
    """Documents in a row that were decoded at once."""

    pack: Pack
    lines: Callable[[], list[int]]


class Documents:
    """Gives each document's line, its size, and what `decode` made of it or why that failed."""

    def __init__(self, stream: Stream, decode: Callable[[memoryview], Any]) -> None:
        self._stream = stream
        self._decode = decode
        self._buffer = b""
        self._at = 0
        self._read = 0
        self._line = 1
        self._in_array = False
        self._is_repaired = False
        self.decode_many: Callable[[Callable[[Any], list[Any]]], Pack | None] | None = None
        """Where set, it is offered a function that decodes many documents as a type, and gives None to decline."""
        self._many_bytes = FEWEST_BYTES
        self._singly_until = 0

    def __iter__(self) -> Iterator[tuple[int, int, Any]]:
        while self._to_next_document():
            line, before = self._line, self._offset()
            if self._may_decode_many(self._at) and (many := self._many()):
                yield line, self._offset() - before, many
                continue
            yield from self._regular_items() if self._in_array else self._regular_documents()
            if self._offset() == before and (found := self._scan()) is not None:
                yield line, self._offset() - before, found
        if self._in_array:
            yield self._line, 0, CutShort(0)

    def _offset(self) -> int:
        return self._read - len(self._buffer) + self._at

    def _may_decode_many(self, at: int) -> bool:
        return self.decode_many is not None and self._read - len(self._buffer) + at >= self._singly_until

    def _many(self) -> Many | None:
        """Runs grow while they decode. One that does not is read singly, which finds the fault and its line."""
        if len(self._buffer) - self._at < self._many_bytes:
            self._fill()
        buffer, at, in_array = self._buffer, self._at, self._in_array
        opening = self._opening() if in_array else b"\n{"
        end = buffer.find(opening, at + self._many_bytes)
        end = end if end > 0 else max(buffer.rfind(opening, at + 1), at)
        text = buffer[at:end]
        if end - at >= FEWEST_BYTES and self.decode_many:
            text = b"[%b]" % text.rstrip().removesuffix(b",") if in_array else text
            if pack := self.decode_many(partial(_decode_all, text, in_array)):
                many = Many(pack, partial(_lines_of, text, in_array, self._line))
                self._many_bytes = min(4 * self._many_bytes, MOST_BYTES)
                self._move(end)
                return many
        self._singly_until = self._offset() + max(end - at, FEWEST_BYTES)
        self._many_bytes = FEWEST_BYTES
        return None

    def _opening(self) -> bytes:
        """An item up to its first key, with which the next item most likely begins too."""
        return self._buffer[self._at : self._buffer.find(b":", self._at, self._at + 100) + 1]

    def _to_next_document(self) -> bool:
        while True:
            if len(self._buffer) - self._at < limits.HEAD_BYTES:
                self._fill()
            self._move(_BETWEEN.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at == len(self._buffer):
                if not self._fill():
                    return False
            elif self._buffer.startswith(b"]", self._at) if self._in_array else _ARRAY.match(self._buffer, self._at):
                self._in_array = not self._in_array
                self._at += 1
            else:
                return True

    def _regular_documents(self) -> Iterator[tuple[int, int, Any]]:
        """Most documents end with their line, or at a brace in the first column. Those are parsed only once."""
        is_pretty = self._buffer.startswith((b"{\n", b"{\r\n"), self._at)
        ending = b"\n}" if is_pretty else b"\n"
        if len(self._buffer) - self._at < limits.READ_BYTES and self._buffer.find(ending, self._at) < 0:
            self._fill()
        buffer, view, at, line, decode = self._buffer, memoryview(self._buffer), self._at, self._line, self._decode
        while (end := buffer.find(ending, at)) > 0 and buffer[at] == _BRACE:
            end += 3 if is_pretty else 1
            try:
                document = decode(view[at:end])
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                break
            yield line, end - at, document
            line += buffer.count(b"\n", at, end) if is_pretty else 1
            at = min(end, len(buffer))
            if self._may_decode_many(at):
                break
        self._at, self._line = at, line

    def _regular_items(self) -> Iterator[tuple[int, int, Any]]:
        """Most items of an array end where the next begins with the same key."""
        buffer, view = self._buffer, memoryview(self._buffer)
        opening = self._opening()
        while opening.startswith(b"{") and (following := buffer.find(opening, self._at + 1, self._at + _NEAR)) > 0:
            comma = buffer.rfind(b",", self._at, following)
            if comma < 0 or buffer[comma + 1 : following].strip():
                return
            try:
                item = self._decode(view[self._at : comma])
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return
            yield self._line, following - self._at, item
            self._move(following)
            if self._may_decode_many(following):
                return

    def _scan(self) -> Any:
        """Lets the parser find where the document ends. None means that it is to be tried again."""
        if not self._buffer.startswith(b"{", self._at):
            return self._drop(Fault("this is not a JSON object", is_stray_text=True))
        try:
            _skip(memoryview(self._buffer)[self._at :])
            end = len(self._buffer)
        except RecursionError:
            return self._drop(_TOO_DEEP)
        except msgspec.DecodeError as error:
            position = _BYTE_IN_MESSAGE.search(str(error))
            if position is None:
                return self._when_truncated()
            end = self._at + int(position[1])
            if "trailing characters" not in str(error):
                return self._when_malformed(str(error), end)
            end -= 1
        return self._take(end)

    def _take(self, end: int) -> Any:
        try:
            document = self._decode(memoryview(self._buffer)[self._at : end])
        except UnicodeError:
            document = Fault(NOT_UTF_8)
        except RecursionError:
            document = _TOO_DEEP
        except msgspec.DecodeError:
            document = Fault(UNREADABLE_JSON)
        self._move(end)
        return document

    def _when_truncated(self) -> Fault | CutShort | None:
        if len(self._buffer) - self._at > limits.RECORD_BYTES:
            return self._drop(Fault(limits.too_long("the line or document")))
        if self._fill():
            return None
        rest = self._buffer[self._at :]
        is_ended_line = rest.endswith(b"\n") and b"\n" not in rest.rstrip() and len(rest.strip()) > 1
        if is_ended_line or (b"\n{" in rest and not self._in_array):
            return self._drop(Fault("the JSON ends too early"))
        offset = 0 if self._in_array else max(0, self._read - len(rest))
        self._at, self._in_array = len(self._buffer), False
        return CutShort(offset)

    def _when_malformed(self, message: str, position: int) -> Fault | CutShort | None:
        near = self._buffer[max(position - 1, 0) : position + 9]
        if len(self._buffer) - position < 9 and self._fill():
            return None
        if position >= len(self._buffer):  # inside a number
            return self._when_truncated()
        if not self._is_repaired and (b"NaN" in near or b"Infinity" in near or re.search("surrogate|escape", message)):
            self._repair()
            return None
        lines = self._buffer.count(b"\n", self._at, position)
        is_pretty = self._buffer.startswith((b"{\n", b"{\r\n"), self._at)
        cause = _BYTE_IN_MESSAGE.sub("", message).removeprefix("JSON is malformed: ").strip()
        place = f" on line {lines + 1} of the document that starts here" if is_pretty else ""
        return self._drop(Fault(f"not valid JSON: {cause}{place}"))

    def _repair(self) -> None:
        """Python writes NaN, and a tracer that cuts text may leave half of an emoji. Neither should cost a span."""
        rest = _ESCAPE.sub(lambda match: match[1] or rb"\ufffd", self._buffer[self._at :])
        self._buffer = _STRING_OR_CONSTANT.sub(lambda match: match[1] or b"null", rest)
        self._at, self._is_repaired = 0, True

    def _drop(self, fault: Fault) -> Fault:
        """Goes on at the next line, or after a pretty-printed document at the next one with its indentation."""
        ending = b"\n"
        if self._buffer.startswith((b"{\n", b"{\r\n"), self._at):
            before = self._buffer[max(self._at - 16, 0) : self._at]
            ending += b" " * (len(before) - len(before.rstrip(b" "))) * self._in_array + b"{"
        skipped = 0
        while (end := self._buffer.find(ending, self._at)) < 0:
            skipped += len(self._buffer) - self._at
            self._move(max(self._at, len(self._buffer) - len(ending)))
            if self._stream.codec and skipped > limits.RECORD_BYTES:
                raise UnreadableError(limits.too_long(f"line {self._line}"))
            if not self._fill():
                end, self._in_array = len(self._buffer), False
                break
        self._move(end)
        return fault

    def _move(self, position: int) -> None:
        self._line += _line_ends(self._buffer, self._at, position)
        self._at = position

    def _fill(self) -> bool:
        """At least doubles what is held, so that a long document is scanned only a few times over."""
        held = len(self._buffer) - self._at
        block = self._stream.read(max(limits.READ_BYTES, min(3 * held, limits.RECORD_BYTES + 1 - held)))
        if block:
            kept = min(self._at, 16)  # the indentation before the document
            self._buffer = self._buffer[self._at - kept :] + block
            self._at, self._is_repaired = kept, False
            self._read += len(block)
        return bool(block)


def _line_ends(text: bytes, start: int, stop: int) -> int:
    if stop - start < FEWEST_BYTES:
        return text.count(b"\n", start, stop)
    return int(np.count_nonzero(np.frombuffer(text, np.uint8)[start:stop] == ord("\n")))  # many times faster


def _decode_all(text: bytes, is_array: bool, type_: Any) -> list[Any]:
    if not text.isascii():
        text.decode()  # what stays JSON would not be checked
    decoded: list[Any] = decoder(list[type_]).decode(text) if is_array else decoder(type_).decode_lines(text)
    return decoded


def _lines_of(text: bytes, is_array: bool, line: int) -> list[int]:
    lines, start, end = [], 0, 0
    for document in _decode_all(text, is_array, msgspec.Raw):
        previous, start = start, text.index(b"{", end)
        line, end = line + text.count(b"\n", previous, start), start + len(document)
        lines.append(line)
    return lines
