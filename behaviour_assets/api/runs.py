"""`run`: what there is to do, and the summary of where things stand afterwards."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from behaviour_assets.api.pipeline import mark_out_of_date, out_of_date, refresh, stored_cells
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.sources import file_records, list_files, reading_digest, unread
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.stored_history import StoredHistory
from behaviour_assets.api.upkeep import first_kept_day
from behaviour_assets.api.work import Progress, no_progress
from behaviour_assets.api.workspace import DEMO_CONFIG, Workspace
from behaviour_assets.model.cells import LATEST, NO_RELEASE
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.locations import locate
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.times import DAY, day_text, iso, parse_day
from behaviour_assets.model.wording import counted
from behaviour_assets.readers.contract import PASSED_OVER


@dataclass(frozen=True)
class RunSummary:
    traces: int
    """Distinct traces now stored. The other counts of traces are parts of this."""
    spans: int
    files_read: int
    no_release: int
    unsettled: int
    settles_at: str | None
    experiments: int
    excluded: int
    unpriced_models: list[str]
    unknown_exits: list[str]
    files_with_old_settings: int
    kept_from: str | None
    """The first day that `retention_days` keeps."""
    rejects: list[str]
    """What could not be read in the given files, now or in an earlier run, with file, line and cause."""
    notes: dict[str, str]
    """By file: why it was passed over, or what of it waits."""

    @property
    def left_out(self) -> list[str]:
        """What is in no figure, why, and what to do about it."""
        reasons = {
            "with no release: set service.version in your tracing, or run again with --release NAME": self.no_release,
            f"not settled yet: run again after {self.settles_at}": self.unsettled,
            "of experiment runs, which are never compared with production traffic": self.experiments,
            "outside the `include` setting": self.excluded,
        }
        lines = [f"{counted(number, 'trace')} {reason}" for reason, number in reasons.items() if number]
        if self.unpriced_models:
            lines.append(
                f"The cost of traces that call {', '.join(self.unpriced_models)}: give the rates under `prices`"
            )
        if self.unknown_exits:
            lines.append(f"The exit statuses {', '.join(self.unknown_exits)}: map them under `exit_statuses`")
        if self.kept_from:
            lines.append(f"Any trace from before {self.kept_from}, by `retention_days`. After raising it, use --reread")
        if self.files_with_old_settings:
            files = counted(self.files_with_old_settings, "file")
            lines.append(f"Changed reading settings, for {files} read before: run again with --reread")
        return lines


class Run:
    """One `run` over some locations. With none, over the `sources` of the settings."""

    def __init__(
        self,
        workspace: Workspace,
        locations: Sequence[str] = (),
        *,
        release: str | None = None,
        reread: bool = False,
        read_sources: bool = True,
    ) -> None:
        if release is not None and (not release.strip() or release.encode(errors="replace").decode() != release):
            raise BehaviourError("the release name is empty, or is not UTF-8")
        if any(not location for location in locations):
            raise BehaviourError("a path is empty")
        self.workspace, self.label, self.reread = workspace, release, reread
        self.locations = list(locations) or (workspace.sources if read_sources else [])
        self.snapshot = workspace.store.snapshot()
        if not self.locations and (reread or not self.snapshot.manifest.versions):
            raise BehaviourError("give the files or folders to read, or name them under `sources` in behaviour.yaml")
        self._unlisted: list[str] = []
        self.files = list_files(workspace, self.locations, faults=self._unlisted)
        demo = workspace.home / DEMO_CONFIG
        if demo.exists() and any(not file.url.startswith(f"{demo.parent}/") for file in self.files):
            raise BehaviourError(f"{workspace.home} holds the demo's made-up traces: delete it, or choose another home")
        self._records = file_records(self.snapshot, self.files)
        self.unread = self.files if reread else unread(self.files, self._records, release)
        self._stored = StoredHistory(self.snapshot)

    @property
    def has_work(self) -> bool:
        return bool(self.unread) or out_of_date(self.snapshot, self.workspace.settings, self.workspace.clock())

    def stages(self, progress: Progress = no_progress) -> Iterator[Stage]:
        """Does the work, and yields each stage once it is published."""
        if self.has_work:
            self._stored = yield from refresh(
                self.workspace, self.unread, label=self.label, reread=self.reread, progress=progress
            )

    def reader(self) -> Reader:
        """Of the store as this run left it."""
        return Reader.resuming(self.workspace, self._stored)

    def summary(self) -> RunSummary:
        reader = self.reader()
        known = self._records if reader.snapshot is self.snapshot else file_records(reader.snapshot, self.files)
        index, records = reader.index, sorted(known.values())
        named = {locate(location)[1] for location in self.locations}
        # Passing over a README in a folder is a courtesy; a file that was asked for by name must be data.
        not_data = {
            r.url: r.note for r in records if r.url in named and r.size and (r.note or "").startswith(PASSED_OVER)
        }
        fresh = index[(index["settles_at"] > reader.now) & (index["release"] != NO_RELEASE)]
        waiting = reader.snapshot.read(
            COUNTER_TABLE,
            ["settles_at", "release", "included", "experiment"],
            set((fresh["day_start"] // DAY).tolist()),
            (pc.field("settles_at") > reader.now)
            & pc.field("release").is_valid()
            & pc.field("included")
            & ~pc.field("experiment"),
        )
        settings = reading_digest(reader.settings)
        return RunSummary(
            traces=int(index["stored"].sum()),
            spans=int(index["spans"].sum()),
            files_read=len(self.unread),
            no_release=int(index.loc[index["release"] == NO_RELEASE, "traces"].sum()),
            unsettled=len(waiting),
            settles_at=iso(pc.max(waiting["settles_at"]).as_py()) if len(waiting) else None,
            experiments=int(index["experiments"].sum()),
            excluded=int(index["excluded"].sum()),
            unpriced_models=sorted({name for names in index["unpriced_models"].tolist() for name in names}),
            unknown_exits=sorted({name for names in index["unknown_exits"].tolist() for name in names}),
            files_with_old_settings=sum(record.settings != settings for record in records),
            kept_from=day_text(kept) if (kept := first_kept_day(reader.settings, reader.now)) else None,
            rejects=self._unlisted
            + [reject for record in records for reject in record.rejects]
            + [f"{url}: {note}" for url, note in not_data.items()],
            notes={record.url: record.note for record in records if record.note and record.url not in not_data},
        )


def mark_backfill(
    workspace: Workspace, release: str | None, stream: str | None, since: str | None, to: str | None
) -> int:
    """Puts the stored cells of a release and a range of days out of date, and returns how many there are."""
    reader = Reader(workspace)
    found, line = None if release is None else reader.find_release(release, stream), reader.find_stream(stream)
    days = range(parse_day(since) if since else 0, parse_day(to) + 1 if to else LATEST)
    cells = [
        cell
        for cell in stored_cells(reader.snapshot)
        if found in (None, cell.release) and line in (None, cell.release.stream) and cell.day in days
    ]
    if not cells:
        raise BehaviourError("no traces are stored for that release and those days; `behaviour run PATH` takes them in")
    mark_out_of_date(workspace, cells)
    return len(cells)


class Runs(Workspace):
    def run(
        self,
        *locations: str | os.PathLike[str],
        release: str | None = None,
        reread: bool = False,
        progress: Progress = no_progress,
    ) -> RunSummary:
        """Takes in files, folders or URLs, and brings every table up to date.

        Dagster is not started: it learns of the new partitions at the next `behaviour run` or sensor tick.
        What could not be read is in the summary's `rejects`, and the rest is stored.
        """
        run = Run(self, [os.fspath(location) for location in locations], release=release, reread=reread)
        for _ in run.stages(progress):
            pass
        return run.summary()

    def backfill(
        self, release: str | None = None, *, stream: str | None = None, since: str | None = None, to: str | None = None
    ) -> int:
        """Recomputes a release, or the days from `since` to `to`, from stored spans; returns how many cells."""
        partitions = mark_backfill(self, release, stream, since, to)
        for _ in refresh(self):
            pass
        return partitions
