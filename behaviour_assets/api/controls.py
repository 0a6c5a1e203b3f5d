"""Runtime controls."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.controls.evaluation import worst_of
from behaviour_assets.analysis.controls.releases import controlled_releases, in_streams_of
from behaviour_assets.api.control_records import control_rows
from behaviour_assets.api.control_rows import ControlRows
from behaviour_assets.api.frames import with_times
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import Release
from behaviour_assets.model.controls import CONTROL_HISTORY, ControlResult
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.controls import Control
from behaviour_assets.model.tables import load_checks
from behaviour_assets.model.times import Moment
from behaviour_assets.store.lock import refuse_to_wait

_NO_SUCH_RELEASE = Release("\0", "\0")


class Controls(Workspace):
    def controls(
        self,
        at: Moment | None = None,
        *,
        release: str | None = None,
        stream: str | None = None,
        cut: str | Cut | None = None,
    ) -> pd.DataFrame:
        """One row per control. `release` is the one for `per_release` controls, and `cut` is added to each one's own.

        The evaluations join the history, unless a run is writing or the store is read-only: `kept` says so.
        """
        reader, terms = Reader(self, at), Cut.parse(cut)
        judged = [reader.judged_release(release, stream, until=reader.now)] if release or stream else None
        controls = [
            control.model_copy(update={"cut": str(control.terms & terms)}) for control in self.settings.controls
        ]
        results = evaluate_controls(reader, judged, controls, to_keep=True)
        return results_frame(results, self.clock()).assign(kept=keep_evaluations(reader, results))

    def control_history(self, name: str, *, limit: int | None = None) -> pd.DataFrame:
        """The kept evaluations of a control, or the newest `limit`, oldest first. It may have left the settings."""
        snapshot, rows = self.store.snapshot(), CONTROL_HISTORY.schema.empty_table()
        for day in sorted({file.day or 0 for file in snapshot.files(CONTROL_HISTORY)}, reverse=True):
            if limit is None or len(rows) < limit:
                rows = pa.concat_tables([snapshot.read(CONTROL_HISTORY, None, {day}, pc.field("name") == name), rows])
        if not len(rows) and name not in (known := {control.name for control in self.settings.controls}):
            known.update(pc.unique(snapshot.read(CONTROL_HISTORY, ["name"])["name"]).to_pylist())
            raise BehaviourError(f"there is no control {name!r}; there are: {', '.join(sorted(known)) or 'none'}")
        rows = rows.sort_by([(key, "ascending") for key in ("evaluated_at", "window_end", "stream", "release")])
        return _frame(rows if limit is None else rows.slice(max(0, len(rows) - limit)))


def evaluate_controls(
    reader: Reader,
    releases: list[Release] | None = None,
    controls: Sequence[Control] | None = None,
    *,
    to_keep: bool = False,
) -> list[ControlResult]:
    """At `reader.now`, over all traffic. Keeps nothing.

    A `per_release` control gives its worst result among `releases`, by default the newest of each stream.
    """
    controls = reader.settings.controls if controls is None else controls
    rows = ControlRows(reader.workspace, reader, controls, reader.now)
    if releases is None and any(control.per_release for control in controls):
        releases = controlled_releases(reader.history, reader.now)

    def result_of(control: Control) -> ControlResult:
        if not control.per_release:
            return rows.evaluate(control)
        judged = (in_streams_of(control.terms, releases, reader.settings) or releases) if releases else ()
        return worst_of(rows.evaluate(control, each) for each in judged) or replace(
            rows.evaluate(control, _NO_SUCH_RELEASE), release=None, reason="no trace has a release"
        )

    # Spans take longest, and Arrow frees the interpreter while it works, so the other models go on beside them.
    with ThreadPoolExecutor(1) as beside:
        of_spans = {c.name: beside.submit(result_of, c) for c in controls if c.model == "span"}
        others = {c.name: result_of(c) for c in controls if c.model != "span"}
        if to_keep and of_spans:
            load_checks()  # keeping will need them, and this thread would only wait
    return [others.get(control.name) or of_spans[control.name].result() for control in controls]


def keep_evaluations(reader: Reader, results: Sequence[ControlResult]) -> bool:
    """Adds results to the history. False if that would mean waiting for a run, or the store cannot be written."""
    if not results or not reader.snapshot.manifest.versions:
        return False
    rows = CONTROL_HISTORY.from_rows(control_rows(results, reader.workspace.clock()))
    try:
        with reader.workspace.store.writing(refuse_to_wait) as writer:
            writer.append(CONTROL_HISTORY, rows)
            writer.publish()
    except (OSError, BehaviourError):
        return False
    return True


def results_frame(results: Sequence[ControlResult], evaluated_at: int) -> pd.DataFrame:
    return _frame(CONTROL_HISTORY.from_rows(control_rows(results, evaluated_at)))


def _frame(rows: pa.Table) -> pd.DataFrame:
    return with_times(CONTROL_HISTORY.frame(rows), "window_start", "window_end", "evaluated_at")
