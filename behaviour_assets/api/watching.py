"""Looks at the `sources` of the settings, for a deployment that is left alone."""

from collections.abc import Iterator
from typing import NamedTuple

from behaviour_assets.api.pipeline import refresh
from behaviour_assets.api.sources import file_records, list_files, unread
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import DAY
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.store.snapshot import Snapshot

_RECENT_DAYS = 2


class Look(NamedTuple):
    files: int
    unread: list[SourceFile]
    failures: list[str]
    """What could not be listed. The rest is still read."""


def look_at_sources(workspace: Workspace, snapshot: Snapshot, *, sweep: bool) -> Look:
    """Short of a sweep, folders whose names are dates of some days ago are not listed."""
    since_day = None if sweep else workspace.clock() // DAY - _RECENT_DAYS
    files: set[SourceFile] = set()
    failures: list[str] = []
    for source in workspace.sources:
        try:
            files.update(list_files(workspace, [source], since_day, failures))
        except BehaviourError as error:
            failures.append(str(error))
    listed = sorted(files)
    return Look(len(listed), unread(listed, file_records(snapshot, listed)), failures)


def sweep_is_due(workspace: Workspace, snapshot: Snapshot, empty_sweep_at: int) -> bool:
    """A sweep that finds nothing starts no run, so the store does not know of it."""
    swept_at = min((snapshot.manifest.marks.get(_mark(source), 0) for source in workspace.sources), default=0)
    return workspace.clock() - max(swept_at, empty_sweep_at) > DAY


def refresh_sources(workspace: Workspace, *, sweep: bool) -> Iterator[Stage]:
    began = workspace.clock()
    look = look_at_sources(workspace, workspace.store.snapshot(), sweep=sweep)
    marks = {_mark(source): began for source in workspace.sources if sweep and not look.failures}
    yield from refresh(workspace, look.unread, marks=marks)
    if look.failures:
        raise BehaviourError("; ".join(look.failures))


def _mark(source: str) -> str:
    return f"swept {source}"
