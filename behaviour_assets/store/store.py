"""A store: a folder or bucket of tables, with the lock that its writers share."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from pyarrow import fs

from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.locations import locate
from behaviour_assets.store.disk import Syncing
from behaviour_assets.store.lock import database_lock, file_lock, refuse_to_wait
from behaviour_assets.store.manifest import Manifest, read_manifest, write_manifest
from behaviour_assets.store.parquet import Folder
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.writer import Writer


class Store:
    def __init__(self, url: str, home: Path, database: str | None = None) -> None:
        """Writers on several machines need the same `database`, whose lock they share."""
        system, path = locate(url)
        self._system, self._path = system, path
        self._is_local = is_local = isinstance(system, fs.LocalFileSystem)
        self.folder = Folder(path if is_local else url.rstrip("/"))
        lock_file = Path(path) / "writer.lock" if is_local else home / ".writer.lock"
        self._lock = partial(database_lock, database, self.folder.url) if database else partial(file_lock, lock_file)

    def snapshot(self) -> Snapshot:
        """A store that does not exist yet reads as an empty one."""
        return Snapshot(self.folder, read_manifest(self.folder.url) or Manifest())

    @contextmanager
    def writing(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[Writer]:
        """Holds the lock over read, compute and write. What was not published by the end is dropped."""
        with self._lock(on_wait) as confirm_lock, closing(Syncing(Path(self._path))) as disk:
            manifest = read_manifest(self.folder.url) or self._create()
            yield Writer(self.folder, manifest, confirm_lock, disk if self._is_local else None)

    def is_locked(self) -> bool:
        try:
            with self._lock(refuse_to_wait):
                return False
        except BlockingIOError:
            return True

    def _create(self) -> Manifest:
        # Starting afresh beside existing tables would retract all their rows at the next commit.
        found = self._system.get_file_info(fs.FileSelector(self._path, allow_not_found=True))
        if any(entry.type == fs.FileType.Directory for entry in found):
            raise BehaviourError(
                f"{self.folder.url} holds folders but no manifest.json; restore that file, or choose an empty folder"
            )
        write_manifest(self.folder.url, manifest := Manifest())
        return manifest
