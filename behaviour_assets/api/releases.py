"""The trend, the verdict on a release, and its counters."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, Unpack

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.comparison import compare, count_settled
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.frames import with_times
from behaviour_assets.api.pipeline import changed_settings
from behaviour_assets.api.reader import Reader, Terms
from behaviour_assets.api.side_by_side import side_by_side
from behaviour_assets.api.stages.cells import cell_of, read_cells
from behaviour_assets.api.stages.findings import COMPARED_STATUSES, FINDINGS_STAGE
from behaviour_assets.api.stages.index import verdicts_reached
from behaviour_assets.api.stages.verdicts import BASELINES_STAGE
from behaviour_assets.api.stored_history import of_release
from behaviour_assets.api.work import working
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import LATEST, Cell, Release, may_be_another_release
from behaviour_assets.model.counters import COUNTERS
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.findings import FINDINGS
from behaviour_assets.model.results import (
    BAND_VERDICTS,
    COUNTER_TABLE,
    REFERENCE_BASELINES,
    RELEASE_INDEX,
    RELEASE_TREND,
)
from behaviour_assets.model.times import DAY

TREND_COLUMNS = (
    *("release", "stream", "first_seen", "last_seen", "traces", "status"),
    *("reference", "sample", "judged", "outside", "largest_ratio", "rejected", "findings"),
)
COUNTER_COLUMNS = (
    *("trace_id", "release", "start", "agent"),
    *(counter.id for counter in COUNTERS.values() if not counter.keyed),
    *("exit", "experiment"),
)


class Releases(Workspace):
    def verdict(self, release: str | None = None, **terms: Unpack[Terms]) -> Verdict:
        """The bands of a release, by default the one first seen last."""
        return Verdict.of(Reader(self).comparison(release, **terms))

    def releases(self, *, stream: str | None = None, cut: str | Cut | None = None) -> pd.DataFrame:
        """The trend, oldest first: each release judged over its own last 7 days."""
        return trend(Reader(self), stream, Cut.parse(cut))

    def mark(self, release: str, judgement: Literal["good", "bad"], *, stream: str | None = None) -> Release:
        """A bad release is never a default reference. The stored verdicts follow at the next run or sensor tick."""
        if judgement not in ("good", "bad"):
            raise BehaviourError(f"a release is marked good or bad, not {judgement!r}")
        found = (reader := Reader(self)).find_release(release, stream)
        if may_be_another_release(release, found.name, (stored.name for stored in reader.stored_releases)):
            raise BehaviourError(f"no release {release!r} is stored; to mark {found}, give its whole name")
        with working(self) as work:
            manifest, history = work.writer.manifest, work.stored.history
            manifest.rejected = manifest.rejected | {found} if judgement == "bad" else manifest.rejected - {found}
            reached = verdicts_reached(work.writer, history, {Cell(found, day) for day in history.days(found)})
            work.writer.mark_pending(BASELINES_STAGE.name, reached)
            work.writer.publish()
        return found

    def counters(
        self, release: str | None = None, *, stream: str | None = None, cut: str | Cut | None = None
    ) -> pd.DataFrame:
        """One row per settled trace, in time order. With no release, every one."""
        days = self.counters_by_day(release, stream=stream, cut=cut)
        return pd.concat([_counter_frame(COUNTER_TABLE.schema.empty_table()), *days], ignore_index=True)

    def counters_by_day(
        self,
        release: str | None = None,
        *,
        stream: str | None = None,
        cut: str | Cut | None = None,
        newest_first: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """As `counters`, a day at a time, for more traces than fit in memory."""
        reader, terms = Reader(self), Cut.parse(cut)
        wanted, rows = pc.field("included") & (pc.field("settles_at") <= reader.now), reader.index
        if release is not None:
            found = reader.find_release(release, stream)
            wanted &= of_release(found)
            rows = rows[(rows["stream"] == found.stream) & (rows["release"] == found.name)]
        elif stream is not None:
            wanted &= pc.field("stream") == reader.find_stream(stream)
        columns = [*{*COUNTER_COLUMNS, "stream", "included", "settles_at", *terms.columns(COUNTER_TABLE.schema.names)}]

        def read(day: int) -> pd.DataFrame:
            traces = reader.snapshot.read(COUNTER_TABLE, columns, {day}, wanted)
            traces = traces.filter(terms.mask(COUNTER_TABLE.frame(traces)))
            return _counter_frame(traces.sort_by([("start", "ascending"), ("trace_id", "ascending")]))

        return map(read, sorted(set((rows["day_start"] // DAY).tolist()), reverse=newest_first))


def _counter_frame(rows: pa.Table) -> pd.DataFrame:
    return with_times(COUNTER_TABLE.frame(rows.select(COUNTER_COLUMNS)), "start")


def trend(reader: Reader, stream: str | None, cut: Cut) -> pd.DataFrame:
    line, history = reader.find_stream(stream), reader.history
    naming = cut.only("release")
    index = naming.apply(history.index if line is None else history.index[history.index["stream"] == line])
    spans = index.groupby(["stream", "release"], as_index=False).agg(
        first_seen=("first_start", "min"),
        last_seen=("last_start", "max"),
        traces=("traces", "sum"),
        settles_at=("settles_at", "max"),
    )
    cut = cut.without("release")
    stored = {} if cut else _stored_trend(reader)

    def complete(own: Reader, part: list[dict[Any, Any]]) -> None:
        for row in part:
            release = Release(row["stream"], row["release"])
            view = own.default_view(cut)
            row |= stored.get(release) or _summary(Verdict.of(compare(own.history, release, view)))
            row["rejected"] = release in view.rejected
            if cut or row["settles_at"] > own.now:
                row["traces"] = count_settled(own.history, release, view)

    rows = spans.sort_values(["first_seen", "stream", "release"]).to_dict("records")
    # Under a cut every release is judged afresh, which for large ones is mostly loading. A reader serves one thread.
    half, size = len(rows) // 2 if cut else 0, int(spans["traces"].sum()) // max(len(rows), 1)
    another = Reader(reader.workspace, reader.now, reader.snapshot)
    side_by_side([(size, partial(complete, another, rows[:half])), (size, partial(complete, reader, rows[half:]))])
    frame = pd.DataFrame(rows, columns=TREND_COLUMNS).astype(
        {"judged": "Int64", "outside": "Int64", "findings": "Int64", "largest_ratio": float}
    )
    return with_times(frame.assign(stream=frame["stream"].where(frame["stream"] != "")), "first_seen", "last_seen")


def _summary(verdict: Verdict) -> dict[str, Any]:
    ratios = [row.ratio or 0.0 for row in verdict.judged]
    return _trend_fields(verdict.status, verdict.reference, verdict.traces, ratios)


def _trend_fields(status: str, reference: str | None, sample: int, ratios: list[float]) -> dict[str, Any]:
    fields = {"status": status, "reference": reference, "sample": sample}
    if not ratios:
        return fields
    return fields | {"judged": len(ratios), "outside": sum(ratio > 1 for ratio in ratios), "largest_ratio": max(ratios)}


def _stored_trend(reader: Reader) -> dict[Release, dict[str, Any]]:
    """The stored entries that nothing has put out of date."""
    snapshot = reader.snapshot
    if changed_settings(snapshot, BASELINES_STAGE, reader.settings):
        return {}
    stale = verdicts_reached(snapshot, reader.history, snapshot.pending(RELEASE_INDEX.name, reader.now))
    stale |= snapshot.pending(REFERENCE_BASELINES.name) | snapshot.pending(BAND_VERDICTS.name)
    heads = ["stream", "release", "release_status", "reference", "traces"]
    guards = [counter.id for counter in COUNTERS.values() if counter.guard]
    rows = snapshot.read(RELEASE_TREND, [*heads, "counter", "ratio"])
    rows = rows.set_column(6, "ratio", pc.if_else(pc.is_in(rows["counter"], pa.array(guards)), None, rows["ratio"]))
    findings = _stored_findings(reader, stale)
    return {
        release: _trend_fields(
            row["release_status"], row["reference"], row["traces"], [r for r in row["ratio_list"] if r is not None]
        )
        | {"findings": findings.get((release, row["reference"]))}
        for row in rows.group_by(heads).aggregate([("ratio", "list")]).to_pylist()
        if Cell(release := Release(row["stream"], row["release"]), LATEST) not in stale
    }


def _stored_findings(reader: Reader, stale: set[Cell]) -> dict[tuple[Release, str], int]:
    """By release and reference: how many findings its last day has, where it was compared and is up to date."""
    snapshot = reader.snapshot
    if changed_settings(snapshot, FINDINGS_STAGE, reader.settings):
        return {}
    lasts = {Cell(release, reader.history.days(release)[-1]) for release in reader.history.releases}
    heads = ["stream", "release", "day_start", "reference", "status"]
    rows = read_cells(snapshot, FINDINGS, lasts - stale - snapshot.pending(FINDINGS.name), [*heads, "kind"])
    return {
        (cell_of(row).release, row["reference"]): row["kind_list"].count("finding")
        for row in rows.group_by(heads).aggregate([("kind", "list")]).to_pylist()
        if row["status"] in COMPARED_STATUSES
    }
