"""The one file whose replacement publishes a change: the version of each table, and the work that is left."""

from pathlib import Path
from typing import Any

import msgspec
from pyarrow import fs

from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.locations import locate
from behaviour_assets.store.disk import sync

FORMAT = 1


class Manifest(msgspec.Struct):
    format: int = FORMAT
    versions: dict[str, int] = {}
    last_batch: int = 0
    reading: int = 0
    reading_settings: set[str] = set()
    """The readers' revisions, each with a digest of the settings, that files were read with in that reading."""
    assembled_batch: int = 0
    """The spans of batches up to this one are in `settled_traces`."""
    settings: dict[str, dict[str, Any]] = {}
    """By stage: the settings that its rows were computed with."""
    pending: dict[str, list[tuple[Cell, int]]] = {}
    """By stage: the cells that are out of date, each from a given time on."""
    unreported: dict[str, set[Cell]] = {}
    """By stage: the cells that were materialized, and that Dagster has not been told of."""
    rejected: set[Release] = set()
    """The releases that were marked bad."""
    marks: dict[str, int] = {}
    """Named times and batch numbers that stages and sensors keep for themselves."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Each task of a worker takes it along, and `pickle` is twenty times slower on thousands of cells."""
        return _decoded, (msgspec.json.encode(self),)


def _decoded(text: bytes) -> Manifest:
    return msgspec.json.decode(text, type=Manifest)


class _Format(msgspec.Struct):
    format: int


def read_manifest(url: str) -> Manifest | None:
    system, path = locate(f"{url}/manifest.json")
    try:
        with system.open_input_stream(path) as source:
            text = source.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        if (found := msgspec.json.decode(text, type=_Format).format) > FORMAT:
            raise BehaviourError(
                f"the store at {url} has format {found}, and this version reads up to {FORMAT}: please upgrade"
            )
        return _decoded(text)
    except msgspec.DecodeError as error:
        raise BehaviourError(f"{url}/manifest.json is damaged ({error}); restore it from a backup") from None


def write_manifest(url: str, manifest: Manifest) -> None:
    system, path = locate(f"{url}/manifest.json")
    text = msgspec.json.encode(manifest)
    if not isinstance(system, fs.LocalFileSystem):
        with system.open_output_stream(path) as sink:  # an object appears whole or not at all
            sink.write(text)
        return
    draft = Path(f"{path}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_bytes(text)
    sync(draft)
    draft.replace(path)
    sync(draft.parent)
