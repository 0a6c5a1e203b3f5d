"""Which files the given paths hold, and what of them has not been taken in."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from pyarrow import fs

from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.locations import is_remote, locate
from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.model.times import day_text
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.tables import SOURCE_FILES

_DATE = re.compile(r"[/=](20\d\d)(?:[/-](?:month=)?(\d\d?)(?:[/-](?:day=)?(\d\d?))?)?(?=/|$)")
_PROBE_BYTES = 4096
_WORTH_RESUMING = 2**18


class FileRecord(NamedTuple):
    """A row of `source_files`."""

    url: str
    size: int
    modified: int | None
    offset: int
    digest: str | None
    label: str | None
    settings: str
    rejects: list[str]
    note: str | None


def list_files(
    workspace: Workspace, locations: Iterable[str], since_day: int | None = None, faults: list[str] | None = None
) -> list[SourceFile]:
    """Folders are searched to any depth, but for those whose names are dates before `since_day`.

    Hidden entries, the settings file and the home's own files are left out. What cannot be listed inside a location
    is added to `faults`, and blocks nothing else.
    """
    own_folders = (f"{workspace.home}/dagster/", f"{workspace.home}/state/", f"{workspace.store.folder.url}/")
    config = str(workspace.config)
    found = {
        file.url: file
        for location in locations
        for file in _files_at(location, since_day, [] if faults is None else faults)
        if not file.url.startswith(own_folders) and file.url != config
    }
    return sorted(found.values())


def _files_at(location: str, since_day: int | None, faults: list[str]) -> Iterator[SourceFile]:
    system, path = locate(location)
    prefix = "" if isinstance(system, fs.LocalFileSystem) else f"{location.partition('://')[0]}://"
    try:
        top = system.get_file_info(path := path.rstrip("/") or "/")
        if top.type == fs.FileType.NotFound:
            raise BehaviourError(f"{location}: no such file or folder")
        if top.type == fs.FileType.Unknown:
            raise BehaviourError(f"{location} is a pipe or a device; save it to a file first")
        for entry in [top] if top.is_file else _walk(system, path, since_day, faults):
            yield SourceFile(prefix + entry.path, entry.size, entry.mtime_ns or 0)
    except OSError as error:
        raise BehaviourError(f"cannot list {location}: {error}") from None


def _walk(system: fs.FileSystem, top: str, since_day: int | None, faults: list[str]) -> Iterator[fs.FileInfo]:
    is_local = isinstance(system, fs.LocalFileSystem)
    folders, seen = [top], {Path(top).resolve()}
    while folders:
        folder = folders.pop()
        date = _date_in(folder[len(top) :])
        if since_day is not None and date < _date_in("/" + day_text(since_day))[: len(date)]:
            continue
        # An object store lists a whole prefix in one request, which pays where nothing below it can be passed over.
        deep = not is_local and (since_day is None or len(date) == 3)
        for entry in _entries(system, top, folder, deep, faults):
            if entry.is_file:
                yield entry
            # Links can lead to a folder twice, or in a circle.
            elif entry.type == fs.FileType.Directory and not deep and (real := Path(entry.path).resolve()) not in seen:
                seen.add(real)
                folders.append(entry.path)


def _entries(system: fs.FileSystem, top: str, folder: str, deep: bool, faults: list[str]) -> Iterator[fs.FileInfo]:
    try:
        entries = system.get_file_info(fs.FileSelector(folder, recursive=deep, allow_not_found=True))
    except OSError as error:
        if folder == top:
            raise
        faults.append(f"{folder}: cannot be listed: {error}")
        return
    for entry in entries:
        try:
            if "/." not in entry.path[len(top) :] and entry.base_name != "lost+found":
                yield entry
        except UnicodeDecodeError:
            faults.append(f"{folder}: the name of an entry is not UTF-8; rename it")


def _date_in(path: str) -> tuple[int, ...]:
    """As much of year, month and day as the path spells."""
    match = _DATE.search(path)
    return tuple(int(part) for part in match.groups() if part) if match else ()


def file_records(snapshot: Snapshot, files: Sequence[SourceFile]) -> dict[str, FileRecord]:
    rows = snapshot.read(SOURCE_FILES, where=pc.field("url").isin(pa.array([file.url for file in files], pa.string())))
    return {row[0]: FileRecord(*row) for row in zip(*(column.to_pylist() for column in rows.columns), strict=True)}


def all_rejects(snapshot: Snapshot) -> list[str]:
    """Of every file as it was last read."""
    return sorted(pc.list_flatten(snapshot.read(SOURCE_FILES, ["rejects"])["rejects"]).to_pylist())


def unread(files: Sequence[SourceFile], records: dict[str, FileRecord], label: str | None = None) -> list[SourceFile]:
    """Files that are new or changed, and those that a label has yet to reach."""

    def is_read(file: SourceFile, record: FileRecord) -> bool:
        return (file.size, file.modified) == (record.size, record.modified) and (not label or bool(record.label))

    return [file for file in files if file.url not in records or not is_read(file, records[file.url])]


def resume_offset(file: SourceFile, record: FileRecord | None) -> int:
    """Where reading stopped, if the file has only grown since; else 0. Reading a span twice does no harm."""
    if record is None or record.digest is None or file.size <= record.size:
        return 0
    is_same = digest_before(file.url, record.offset, whole=bool(record.rejects)) == record.digest
    return record.offset if is_same else 0


def digest_before(url: str, offset: int, *, whole: bool) -> str | None:
    """Of a file's first bytes and those just before an offset. None where reading it all again is as cheap.

    A file with rejects is digested `whole`, since its owner may mend any line.
    """
    if offset < _WORTH_RESUMING or is_remote(url):  # an object is replaced, and never grows
        return None
    system, path = locate(url)
    size, digest = _WORTH_RESUMING if whole else _PROBE_BYTES, xxhash.xxh3_64()
    try:
        with system.open_input_file(path) as source:
            for start in range(0, offset, size) if whole else (0, offset - size):
                digest.update(source.read_at(min(size, offset - start), start))
    except OSError:
        return None
    return digest.hexdigest()


def reading_digest(settings: ReadingSettings) -> str:
    changed = settings.model_dump_json(include=set(ReadingSettings.model_fields), exclude_defaults=True)
    return xxhash.xxh3_64_hexdigest(changed.encode())
