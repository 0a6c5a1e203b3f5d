"""The way in: cuts files into pieces, and reads pieces of any format into batches of canonical rows."""

import gc
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import pyarrow as pa

from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.locations import is_remote
from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers import limits
from behaviour_assets.readers.containers import read_stream
from behaviour_assets.readers.contract import Batch, Piece, SourceFile
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.records import Origin
from behaviour_assets.readers.streams import Opening, Stream, codec_of, open_file, openings

_CANNOT_READ = (OSError, pa.ArrowException, BehaviourError)
_STARTS_WITH_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
# Inside a JSON document there is always a comma between two objects.
_BETWEEN_DOCUMENTS = re.compile(rb"\}\r?\n(?=\{)")
_ENDS_DOCUMENT = re.compile(rb"\}\s*\Z")
_STARTS_DOCUMENT = re.compile(rb"\s*(?:\{|\Z)")
_NEAR = 64


def plan(file: SourceFile, offset: int = 0) -> list[Piece]:
    """What is unread of a file, in pieces. Only a series of JSON documents is cut, and only a large one is opened."""
    cuts = [offset if offset <= file.size else 0]
    if file.size - cuts[0] > limits.PIECE_BYTES * 1.5:
        try:
            with open_file(file.url) as source:
                cuts += _cuts(source, cuts[0], file.size)
        except _CANNOT_READ:
            pass  # `read` meets the same fault, and reports it
    return [Piece(file, start, stop) for start, stop in pairwise([*cuts, file.size])]


def read(pieces: Sequence[Piece], settings: ReadingSettings) -> Iterator[Batch]:
    """What the pieces hold, in bounded batches. Bad input becomes a reject and never an exception."""
    batches = _batches(pieces, Intake(settings))
    while batch := _without_collection(batches):
        yield batch


def _without_collection(batches: Iterator[Batch]) -> Batch | None:
    """Decoded records hold no cycles, and the garbage collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return next(batches, None)
    finally:
        if was_enabled:
            gc.enable()


def _batches(pieces: Sequence[Piece], intake: Intake) -> Iterator[Batch]:
    for piece, opening in zip(pieces, openings([piece.file for piece in pieces]), strict=True):
        for size in _read_piece(Origin(piece), opening, intake):
            if intake.has_batch_after(size):
                yield intake.take_batch()
    yield intake.last_batch()


def _cuts(source: pa.NativeFile, start: int, size: int) -> list[int]:
    if not _STARTS_WITH_OBJECT.match(source.read_at(_NEAR, 0)):
        return []
    count = round((size - start) / limits.PIECE_BYTES)
    cuts = set()
    for near in (start + (size - start) * part // count for part in range(1, count)):
        for window in (limits.HEAD_BYTES * 4, limits.PIECE_BYTES // 2):
            if found := _BETWEEN_DOCUMENTS.search(source.read_at(min(window, size - near), near)):
                cuts.add(near + found.end())
                break
        else:
            break
    return sorted(cuts)


def _can_resume(source: pa.NativeFile, head: bytes, offset: int) -> bool:
    """Not so for other formats, nor where the file was written anew and the offset now falls inside a document."""
    before = source.read_at(min(offset, _NEAR), max(offset - _NEAR, 0))
    is_between = _ENDS_DOCUMENT.search(before) and _STARTS_DOCUMENT.match(source.read_at(_NEAR, offset))
    return bool(_STARTS_WITH_OBJECT.match(head) and is_between)


def _read_piece(origin: Origin, opening: Opening, intake: Intake) -> Iterator[int]:
    try:
        with opening() as source:
            head = source.read_at(_NEAR, 0)
            if origin.piece.start and not _can_resume(source, head, origin.piece.start):
                origin.piece = origin.piece._replace(start=0)
            source.seek(origin.piece.start)
            size, remote = origin.piece.stop - origin.piece.start, is_remote(origin.piece.file.url)
            stream = Stream(source, size, codec_of(head), remote=remote)
            yield from read_stream(stream, source, origin, intake)
            if stream.damage:
                raise UnreadableError(stream.damage)
    except UnreadableError as error:
        intake.reject((origin, None), str(error))
    except _CANNOT_READ as error:
        intake.reject((origin, None), f"cannot be read: {str(error).splitlines()[0][:300]}")
        if isinstance(error, OSError):
            intake.fail(origin)
