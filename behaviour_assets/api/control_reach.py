"""The further days whose control results late data changes, since a trace or a thread may last for days."""

from collections.abc import Iterator, Sequence

import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import integers, whole
from behaviour_assets.api.scores import STORED_SCORES
from behaviour_assets.api.stages.watermarks import seen_batch, unseen_files
from behaviour_assets.api.thread_evidence import STORED_TURNS, THREAD_INPUTS, thread_ids_between, with_ids
from behaviour_assets.api.trace_lookup import in_packs
from behaviour_assets.api.work import Work
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import DAY
from behaviour_assets.store.snapshot import Snapshot, matching

_OF_A_SPAN_ALONE = pc.field("span_id").is_valid() & pc.field("trace_id").is_null()


def days_reached(work: Work, stage: str, changed: set[int], others: set[int]) -> set[int]:
    """Those of `others` that read the traces of the `changed` days, or inputs that the stage has not seen."""
    writer, controls, reached = work.writer, work.settings.controls, set[int]()

    def left_from(first: int) -> set[int]:
        return {day for day in others - reached if day >= first}

    def look_in(table: Table, where: pc.Expression, columns: Sequence[str], first: int) -> None:
        time, days = table.day_of or "time", left_from(first)
        for rows in in_packs(writer, table, [time, *columns], where, {*days, None}) if days else ():
            reached.update(days.intersection((integers(rows[time], 0) // DAY).tolist()))

    def look_for_turns(threads: pc.Expression, first: int) -> None:
        look_in(COUNTER_TABLE, threads, ["thread_id"], first)
        look_in(STORED_TURNS, threads, ["thread_id"], first)

    models, of_states = {control.model for control in controls}, any(control.state for control in controls)
    for day in changed if others else ():
        index = work.stored.index
        # The audit at the end of a day sees what happens at that very time.
        first = day - 1 if of_states and (index["first_start"] == day * DAY).any() else day
        if not left_from(first):  # as with today's traffic, which therefore costs nothing here
            continue
        if "span" in models:
            end = index.loc[index["day_start"] == day * DAY, "last_end"].to_numpy().max(initial=0)
            reached.update(later for later in left_from(day) if later <= end // DAY)
        if models & {"metric", "annotation"}:
            for traces in in_packs(writer, COUNTER_TABLE, ["trace_id", "thread_id"], days={day}):
                theirs = pc.field("trace_id").isin(whole(traces["trace_id"])) | _OF_A_SPAN_ALONE
                theirs |= with_ids(traces["thread_id"].drop_null())
                look_in(STORED_SCORES, theirs, ["trace_id", "span_id", "thread_id"], day)
        for ids in thread_ids_between(writer, day * DAY, (day + 1) * DAY) if of_states else ():
            look_for_turns(with_ids(ids), first)
    for threads, first in _threads_with_new_inputs(writer, stage) if of_states and others else ():
        look_for_turns(threads, first)
    return reached


def _threads_with_new_inputs(snapshot: Snapshot, stage: str) -> Iterator[tuple[pc.Expression, int]]:
    """With the first day on which those count. A sampling decision has no time, and counts on every day."""
    is_new = (pc.field("batch") > seen_batch(snapshot, stage)) & pc.field("thread_id").is_valid()
    for table in THREAD_INPUTS:
        times = ["time", "taken_at"] if "time" in table.schema.names else []
        for file in unseen_files(snapshot, stage, [table]):
            if len(rows := matching(snapshot.folder.read(table, [file], ["thread_id", "batch", *times]), is_new)):
                first = pc.min(pc.coalesce(*rows.select(times).columns)).as_py() if times else 0
                yield with_ids(rows["thread_id"]), (first - 1) // DAY
