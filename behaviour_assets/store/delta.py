"""The Delta log of one table: which Parquet files make up each version."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import dropwhile
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import day_text, parse_day
from behaviour_assets.store.parquet import BOUNDED_COLUMNS, DataFile, Folder

_HOURS_FOR_READERS = 1
"""How long a file outlives its removal, for readers that hold an older snapshot."""
_COLOURS = re.compile(r"\x1b\[\d+m")


@contextmanager
def _as_os_error(table: Table) -> Iterator[None]:
    """Delta reports a full disk or an unreachable bucket in errors of its own."""
    try:
        yield
    except DeltaError as error:
        raise OSError(f"table {table.name}: {' '.join(_COLOURS.sub('', str(error)).split())}") from error


def files_at(folder: Folder, table: Table, version: int) -> list[DataFile]:
    with _as_os_error(table):
        return _files_of(_open_log(folder, table, version))


def _open_log(folder: Folder, table: Table, version: int | None = None) -> DeltaTable:
    return DeltaTable(folder.table_url(table), version=version, storage_options=_storage_options())


def _files_of(log: DeltaTable) -> list[DataFile]:
    actions = pa.table(log.get_add_actions(flatten=True))
    bounded = [name for name in BOUNDED_COLUMNS if f"min.{name}" in actions.column_names]
    files = [
        DataFile(
            action["path"],
            action["size_bytes"],
            action["num_records"],
            parse_day(day.isoformat()) if isinstance(day := action.get("partition.day"), date) else None,
            {name: (action[f"min.{name}"], action[f"max.{name}"]) for name in bounded},
        )
        for action in actions.to_pylist()
    ]
    return sorted(files, key=lambda file: file.path)


def commit(folder: Folder, table: Table, files: Sequence[DataFile], known: Mapping[int, Sequence[DataFile]]) -> int:
    """Makes these files the table's newest version, and returns its number.

    The change is taken against the head of the log, so it also undoes what a killed writer left there.
    `known` has the files of some versions, which then need not be listed again.
    """
    with _as_os_error(table):
        return _commit(folder, table, files, known)


def _commit(folder: Folder, table: Table, files: Sequence[DataFile], known: Mapping[int, Sequence[DataFile]]) -> int:
    schema = table.schema.append(pa.field("day", pa.date32())) if table.day_of else table.schema
    partition_by = ["day"] if table.day_of else []
    try:
        log = _open_log(folder, table)
    except TableNotFoundError:
        create_table_with_add_actions(
            folder.table_url(table),
            Schema.from_arrow(schema),
            [_add(file) for file in files],
            partition_by=partition_by,
            description=table.description,
            configuration={
                "delta.dataSkippingStatsColumns": ",".join(n for n in BOUNDED_COLUMNS if n in schema.names) or None,
                "delta.checkpointInterval": "20",
                "delta.logRetentionDuration": "interval 1 days",
                "delta.deletedFileRetentionDuration": "interval 1 days",
                # A commit that is never published must not clean away the version that the manifest names.
                "delta.enableExpiredLogCleanup": "false",
            },
            storage_options=_storage_options(),
        )
        return 0
    present = {file.path: file for file in known.get(log.version()) or _files_of(log)}
    wanted = {file.path: file for file in files}
    actions: list[AddAction | RemoveAction] = [_add(file) for path, file in wanted.items() if path not in present]
    actions += [
        RemoveAction(path, True, _milliseconds(), file.size, _partition(file))
        for path, file in present.items()
        if path not in wanted
    ]
    if not actions:
        return log.version()
    log.create_write_transaction(actions, "append", schema, partition_by)
    log.update_incremental()
    return log.version()


def entries_after(table_folder: Path, published: int) -> list[Path]:
    """The files of a local log that are newer than a version, oldest first."""
    log, first = table_folder / "_delta_log", f"{published + 1:020}"
    return [log / name for name in sorted(os.listdir(log)) if name >= first] if log.exists() else []  # noqa: PTH208


def drop_torn_entries(table_folder: Path, published: int) -> None:
    """A power cut can leave an unpublished commit empty or in part zeros, and Delta could never read past it."""
    entries = [entry for entry in entries_after(table_folder, published) if entry.suffix == ".json"]
    for entry in reversed(list(dropwhile(_is_whole, entries))):
        entry.unlink()


def _is_whole(entry: Path) -> bool:
    text = entry.read_bytes()
    return text.rstrip().endswith(b"}") and b"\0" not in text


def vacuum(folder: Folder, table: Table, published: int) -> None:
    with _as_os_error(table):
        log = _open_log(folder, table)
        # Past the published version lies a killed writer's commit, which must not decide what is still needed.
        if log.version() == published:
            log.vacuum(_HOURS_FOR_READERS, dry_run=False, enforce_retention_duration=False, full=True)
            log.cleanup_metadata()


def _add(file: DataFile) -> AddAction:
    stats = {
        "numRecords": file.rows,
        "minValues": {name: low for name, (low, _) in file.bounds.items()},
        "maxValues": {name: high for name, (_, high) in file.bounds.items()},
        "nullCount": dict.fromkeys(file.bounds, 0),
    }
    return AddAction(file.path, file.size, _partition(file), _milliseconds(), True, json.dumps(stats))


def _partition(file: DataFile) -> dict[str, str | None]:
    return {} if file.day is None else {"day": day_text(file.day)}


def _milliseconds() -> int:
    return time.time_ns() // 10**6


def _storage_options() -> dict[str, str]:
    # Whoever names a plain-HTTP endpoint means to use it.
    return {"allow_http": "true"} if os.getenv("AWS_ENDPOINT_URL", "").startswith("http://") else {}
