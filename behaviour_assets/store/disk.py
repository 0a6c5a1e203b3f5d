"""Gets local files onto the disk, so that a power cut loses none that a manifest names."""

import errno
import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

_THREADS = 8  # they only wait, and a file system serves many at the price of one


class Syncing:
    """Syncs files in the background, while the work goes on."""

    def __init__(self, root: Path) -> None:
        self._root, self._threads = root, ThreadPoolExecutor(_THREADS)
        self._begun: list[Future[None]] = []
        self._folders: set[Path] = set()

    def begin(self, files: Iterable[Path]) -> None:
        for file in files:
            self._begun.append(self._threads.submit(sync, file))
            self._folders.update(folder for folder in file.parents if folder.is_relative_to(self._root))

    def finish(self) -> None:
        """Returns once the files are on the disk, and so are their names."""
        self._begun += (self._threads.submit(sync, folder) for folder in self._folders)
        for future in self._begun:
            future.result()
        self._begun, self._folders = [], set()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL or not path.is_dir():  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
