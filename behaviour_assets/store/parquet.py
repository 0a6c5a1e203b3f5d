"""The Parquet files of a table. Any process may write them; they count only once a writer has added them."""

import re
import uuid
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from behaviour_assets.analysis.arrays import Flags, rows_at, runs
from behaviour_assets.model.locations import locate
from behaviour_assets.model.tables import LABEL, Table
from behaviour_assets.model.times import DAY, day_text

Keys = npt.NDArray[np.int64]

BOUNDED_COLUMNS = ("batch", "trace_key", "start")
"""Each file's least and greatest value of these is in the log, so that a read can pass the file over."""

_ROW_GROUP = 32_768
_FEW_DAYS = 8
_RANDOM = re.compile(r"span_id|.*_spans?|start|end|settles_at|duration|(priced_)?cost")
_MOSTLY_DISTINCT = re.compile(r"trace_id|trace_key|parent_id|thread_id|input_digest|(input|output)_tokens")


@dataclass(frozen=True)
class DataFile:
    path: str
    """From the table's folder."""
    size: int
    rows: int
    day: int | None
    bounds: Mapping[str, tuple[int, int]]

    def may_hold(self, column: str, values: Keys) -> bool:
        """The values must be sorted."""
        low, high = self.bounds[column]
        return bool(values.searchsorted(low) < values.searchsorted(high, "right"))


@dataclass(frozen=True)
class Folder:
    """Where a store's tables lie. Small enough to send to a worker process."""

    url: str

    def table_url(self, table: Table) -> str:
        return f"{self.url}/{table.name}"

    def write(self, table: Table, rows: pa.Table) -> list[DataFile]:
        """Checks the rows against the table's schema, then writes one file for each day among them."""
        if not len(rows):
            return []
        table.validate(rows)
        if table.day_of is None:
            return [self.write_file(table, rows, None)]
        days = np.asarray(rows[table.day_of]) // DAY
        order = np.argsort(days, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(days[order])) + 1)
        if len(parts) > _FEW_DAYS:
            rows = rows.combine_chunks()  # which `take` would do for each day
        return [self.write_file(table, rows_at(rows, part), int(days[part[0]])) for part in parts]

    def write_file(self, table: Table, rows: pa.Table, day: int | None) -> DataFile:
        """Writes rows that were already checked."""
        path = f"{'' if day is None else f'day={day_text(day)}/'}{uuid.uuid4().hex}.parquet"
        system, target = locate(f"{self.table_url(table)}/{path}")
        if isinstance(system, fs.LocalFileSystem):
            system.create_dir(target.rpartition("/")[0])
        bounded = [name for name in BOUNDED_COLUMNS if name in rows.column_names]
        with system.open_output_stream(target) as sink:
            pq.write_table(
                rows.unify_dictionaries(),
                sink,
                row_group_size=_ROW_GROUP,
                **_encodings(rows.schema),
                write_statistics=bounded,
                write_batch_size=_ROW_GROUP // 4,
                store_schema=False,
            )
            size = sink.tell()
        bounds = {name: tuple(pc.min_max(rows[name]).as_py().values()) for name in bounded}
        return DataFile(path, size, len(rows), day, bounds)

    def read(
        self,
        table: Table,
        files: Sequence[DataFile],
        columns: Sequence[str] | None = None,
        keys: Keys | None = None,
        labels: Container[str] = (),
    ) -> pa.Table:
        """The files' rows; with `keys`, which must be sorted, only those traces'. `labels` come as `LABEL` arrays."""
        names = table.schema.names if columns is None else columns
        schema = pa.schema(pa.field(name, LABEL) if name in labels else table.schema.field(name) for name in names)
        parts = [self._read_file(table, file, schema, keys) for file in files]
        parts = [pa.Table.from_arrays(part.columns, schema=schema) for part in parts if part is not None]
        return pa.concat_tables(parts) if parts else schema.empty_table()

    def _read_file(self, table: Table, file: DataFile, schema: pa.Schema, keys: Keys | None) -> pa.Table | None:
        system, path = locate(f"{self.table_url(table)}/{file.path}")
        columns, labels = schema.names, [field.name for field in schema if field.type == LABEL]
        is_remote = not isinstance(system, fs.LocalFileSystem)
        with pq.ParquetFile(path, filesystem=system, pre_buffer=is_remote, read_dictionary=labels) as source:
            if keys is None:
                return source.read(columns)
            groups, masks = [], []
            key_column = source.schema.names.index("trace_key")
            for group in range(source.num_row_groups):
                bounds = source.metadata.row_group(group).column(key_column).statistics
                near = keys[keys.searchsorted(bounds.min) : keys.searchsorted(bounds.max, "right")]
                if len(near):
                    held = np.asarray(source.read_row_group(group, ["trace_key"])["trace_key"])
                    if (mask := _are_among(held, near)).any():
                        groups.append(group)
                        masks.append(mask)
            if not groups:
                return None
            return rows_at(source.read_row_groups(groups, columns), np.flatnonzero(np.concatenate(masks)))


def _are_among(held: Keys, wanted: Keys) -> Flags:
    """A trace's spans mostly stand together, so only the first of each run is looked up."""
    firsts, sizes = runs(held)
    found = wanted[np.minimum(wanted.searchsorted(held[firsts]), len(wanted) - 1)] == held[firsts]
    return np.repeat(found, sizes)


def _encodings(schema: pa.Schema) -> dict[str, Any]:
    """Looking for repeats where there are none takes a third of the time of a write, and saves next to nothing."""
    leaves = {field.name: field.name + ".list.element" * pa.types.is_list(field.type) for field in schema}
    repeating = {name: leaf for name, leaf in leaves.items() if not _RANDOM.fullmatch(name)}
    return {
        "compression": dict.fromkeys(repeating.values(), "snappy"),
        "use_dictionary": [leaf for name, leaf in repeating.items() if not _MOSTLY_DISTINCT.fullmatch(name)],
    }
