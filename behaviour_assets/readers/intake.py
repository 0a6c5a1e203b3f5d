"""Gathers records from many files, so that column work is done on many at once, and hands them out in batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import compress

import msgspec
import numpy as np
import pyarrow as pa

from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers import limits
from behaviour_assets.readers.contract import Batch, Reject
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.layouts import Pack
from behaviour_assets.readers.otlp_json import Requests
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Inner, Origin, Place, Records, Refusal, Stretch
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import scores_on_spans
from behaviour_assets.readers.spans import canonical_spans
from behaviour_assets.readers.streams import count_lines
from behaviour_assets.readers.values import UNREADABLE_JSON, WRONG_FIELD, WRONG_SHAPE, Json

Reader = Callable[[Records, Conventions], Iterable[Inner | RawSpans | Rows | Refusal]]


class Intake:
    def __init__(self, settings: ReadingSettings) -> None:
        self.conventions = Conventions(settings)
        self.requests = Requests(self.conventions)
        """Standard OTLP/JSON is added to this directly."""
        self._rows: dict[Reader, tuple[list[Json], list[Place]]] = {}
        self._packs: dict[Reader, tuple[list[Pack], list[Place]]] = {}
        self._blocks: dict[tuple[Reader, frozenset[str]], list[Records]] = {}
        """By their columns too, since unlike tables are slow to read as one."""
        self._pending_bytes = 0
        self._tables: dict[str, list[pa.Table]] = {}
        self._ready_rows = 0
        self._batch = Batch()
        self._rejected: Counter[str] = Counter()
        self._mistyped: Counter[str] = Counter()
        self._given_up: Counter[str] = Counter()

    def add_record(self, reader: Reader, record: Json, place: Place) -> None:
        records, places = self._rows.get(reader) or self._rows.setdefault(reader, ([], []))
        records.append(record)
        places.append(place)

    def add_pack(self, reader: Reader, pack: Pack, stretch: Stretch) -> None:
        packs, places = self._packs.setdefault(reader, ([], []))
        packs.append(pack)
        places += stretch.places(pack.rows)

    def add_block(self, reader: Reader, records: Records) -> None:
        if len(records):
            self._blocks.setdefault((reader, frozenset(records.names)), []).append(records)

    def reject(self, place: Place, cause: str) -> None:
        origin = _origin(place)
        url = origin.piece.file.url
        self._rejected[url] += 1
        if self._rejected[url] > limits.LISTED_REJECTS:
            return
        position = place[0].lines()[place[1] or 0] if isinstance(place[0], Stretch) else place[1]
        if position is None:
            self._batch.rejects.append(Reject(url, None, cause))
        elif origin.unit != "line":
            self._batch.rejects.append(Reject(url, None, f"{origin.unit} {position}: {cause}"))
        else:
            if origin.lines_before is None:
                origin.lines_before = count_lines(url, origin.piece.start)
            self._batch.rejects.append(Reject(url, origin.lines_before + position, cause))

    def note(self, origin: Origin, note: str) -> None:
        self._batch.notes[origin.piece.file.url] = note

    def leave_unfinished(self, origin: Origin, offset: int) -> None:
        self._batch.unfinished[origin.piece.file.url] = offset

    def fail(self, origin: Origin) -> None:
        self._batch.failed.add(origin.piece.file.url)

    def has_batch_after(self, size: int) -> bool:
        """Accounts for `size` more bytes of input."""
        self._pending_bytes += size
        if self._pending_bytes >= limits.PENDING_BYTES:
            self._convert()
        return self._ready_rows >= limits.BATCH_ROWS

    def take_batch(self) -> Batch:
        batch, self._batch = self._batch, Batch()
        batch.tables = {name: pa.concat_tables(parts) for name, parts in self._tables.items()}
        batch.rejects.sort(key=lambda reject: (reject.url, reject.line is None, reject.line or 0))
        self._tables, self._ready_rows = {}, 0
        return batch

    def last_batch(self) -> Batch:
        self._convert()
        batch = self.take_batch()
        for url, count in self._rejected.items():
            if count > limits.LISTED_REJECTS:
                batch.rejects.append(Reject(url, None, f"and {count - limits.LISTED_REJECTS:,} more rejects"))
        batch.rejects += [Reject(url, None, limits.too_mistyped(count)) for url, count in self._given_up.items()]
        return batch

    def _convert(self) -> None:
        self._keep(_canonical([self.requests.take()]))
        for reader in {**self._rows, **self._packs}:
            rows, packs = self._rows.get(reader, ([], [])), self._packs.get(reader, ([], []))
            self._read(reader, *filter(None, (Records.of(*rows), Records.of_packs(*packs))))
        for (reader, _), blocks in self._blocks.items():
            self._read(reader, *blocks)
        self._rows, self._packs, self._blocks, self._pending_bytes = {}, {}, {}, 0

    def _read(self, reader: Reader, *blocks: Records, are_alike: bool = False) -> None:
        """A record with a list where its format has text, say, is found by halving, so that it blocks no other.

        Each step costs milliseconds, so records are first grouped by shape, which mostly parts the bad from the good.
        """
        records = Records.joined(blocks)
        if not len(records):
            return
        try:
            results = list(_canonical(reader(records, self.conventions)))
        except WRONG_SHAPE as error:
            cause = UNREADABLE_JSON if isinstance(error, msgspec.DecodeError) else WRONG_FIELD
        else:
            self._keep(results)
            return
        if len(blocks) == 1 and not are_alike:
            blocks, are_alike = records.by_shape(), True
        if len(blocks) == 1:
            blocks = self._halves(records, cause)
        for half in filter(None, (blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :])):
            self._read(reader, *half, are_alike=are_alike)

    def _halves(self, records: Records, cause: str) -> tuple[Records, ...]:
        """What is left to search of records that failed together."""
        urls = [_origin(place).piece.file.url for place in records.places]
        if len(records) == 1:
            self._mistyped.update(urls)
            self.reject(records.places[0], cause)
            return ()
        is_given_up = np.array([self._mistyped[url] >= limits.MISTYPED_RECORDS for url in urls])
        self._given_up.update(compress(urls, is_given_up))
        return tuple(map(records.take, np.array_split(np.flatnonzero(~is_given_up), 2)))

    def _keep(self, results: Iterable[Inner | Rows | Refusal]) -> None:
        for result in results:
            if isinstance(result, Refusal):
                self.reject(*result)
            elif isinstance(result, Inner):
                self._read(*result)
            else:
                self._tables.setdefault(result.table, []).append(result.rows)
                self._ready_rows += result.rows.num_rows


def _origin(place: Place) -> Origin:
    return place[0].origin if isinstance(place[0], Stretch) else place[0]


def _canonical(results: Iterable[Inner | RawSpans | Rows | Refusal]) -> Iterator[Inner | Rows | Refusal]:
    for result in results:
        if not isinstance(result, RawSpans):
            yield result
        elif len(result):
            yield from canonical_spans(result)
            yield from scores_on_spans(result)
