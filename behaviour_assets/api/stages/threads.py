"""`thread_audit`: looks again at the threads that new evidence or the clock has touched, and rewrites no record."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, flags, integers, whole
from behaviour_assets.analysis.threads.evidence import kept
from behaviour_assets.api.audit_records import changed_records, hash_key, latest_records, records_of
from behaviour_assets.api.stages.stage import Check, Facts, Stage
from behaviour_assets.api.stages.watermarks import mark_seen, seen_batch, unseen_files, whole_day
from behaviour_assets.api.thread_evidence import THREAD_INPUTS, Audit, Evidence, thread_ids_between, with_ids
from behaviour_assets.api.thread_parts import distinct_in_parts
from behaviour_assets.api.trace_lookup import rows_where
from behaviour_assets.api.upkeep import first_kept_day
from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import Cell
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.threads import CONFIRMED_OUTCOMES, STATES, THREAD_AUDIT
from behaviour_assets.model.times import DAY, HOUR, MINUTE
from behaviour_assets.model.wording import markdown_table
from behaviour_assets.store.snapshot import Snapshot, matching

_STAGE = THREAD_AUDIT.name
_LOOKED_AT, _FAULTY = f"{_STAGE} looked at", f"{_STAGE} cannot apply "
_STEP = MINUTE
"""With steady traffic some thread changes every second, so the clock's changes are recorded in steps."""
_ASKED_AGAIN_FOR = DAY


def audit_days(work: Work, cells: set[Cell]) -> set[Cell]:
    if not work.settings.threads:
        return set()
    writer, today = work.writer, work.now // DAY
    days = {cell.day for cell in cells if cell.day <= today}
    touched = set(days)
    faults = {name: mark for name, mark in writer.manifest.marks.items() if name.startswith(_FAULTY)}
    if faults:  # what a faulty policy skipped is still to do
        days |= {file.day or 0 for file in writer.files(COUNTER_TABLE, range(today + 1))}
        writer.manifest.marks = {name: mark for name, mark in writer.manifest.marks.items() if name not in faults}
    audit = Audit(work.workspace, writer.copy(), work.now)  # a part need not read the records of the other parts
    for ids in distinct_in_parts(_ids_to_look_at(work, sorted(days)), partial(work.progress, "Auditing threads")):
        touched |= _look(work, Evidence(audit, with_ids(ids)))
    mark_seen(writer, _STAGE)
    writer.manifest.marks[_LOOKED_AT] = work.now
    ahead = writer.read(COUNTER_TABLE, ["start"], range(today, 2**31), pc.field("start") > work.now)["start"]
    _look_again(work, integers(ahead, 0) // DAY, integers(ahead, 0))
    return set(map(whole_day, touched))


def _ids_to_look_at(work: Work, days: list[int]) -> Iterator[pa.Array]:
    writer = work.writer
    for stretch in np.split(days, np.flatnonzero(np.diff(days) > 1) + 1) if days else ():
        yield from thread_ids_between(writer, int(stretch[0]) * DAY, (int(stretch[-1]) + 1) * DAY)
    seen, looked_at = seen_batch(writer, _STAGE), writer.manifest.marks.get(_LOOKED_AT, 0)
    for table in THREAD_INPUTS:
        is_new, times = pc.field("batch") > seen, ["time"] if "time" in table.schema.names else []
        # A row from a clock that runs ahead was no evidence yet when it came.
        wanted = (is_new | (pc.field("time") > looked_at)) if times else is_new
        files = [f for f in writer.files(table) if f.bounds["batch"][1] > seen or (f.day or 2**31) >= looked_at // DAY]
        for file in files:
            rows = writer.folder.read(table, [file], ["thread_id", "batch", *times])
            rows = matching(rows, wanted & pc.field("thread_id").is_valid())
            yield whole(rows["thread_id"])
            if times:
                ahead = integers(rows["time"].filter(pc.greater(rows["time"], work.now)), 0)
                _look_again(work, ahead // DAY, ahead)


def _look(work: Work, evidence: Evidence) -> set[int]:
    """Returns the days that got records."""
    writer, before, touched = work.writer, evidence.audit.snapshot, set()
    wanted = evidence.threads.dated >= first_kept_day(work.settings, work.now) * DAY
    key = hash_key(work.workspace, create=True)
    for policy in evidence.audit.policies():
        try:
            audited = evidence.under(policy, wanted)
        except BehaviourError as error:  # one policy's fault must not stop the others, nor the stages that follow
            writer.manifest.marks[f"{_FAULTY}{error}"] = work.now
            continue
        rows = kept(audited.rows, audited.covered)
        dated = integers(rows["dated"], 0)
        records = records_of(rows, policy, key, work.now)
        theirs = pc.field("thread_hash").isin(whole(records["thread_hash"]))
        earlier = rows_where(before, THREAD_AUDIT, None, theirs, set(np.unique(dated // DAY).tolist()))
        records = changed_records(records, earlier)
        writer.append(THREAD_AUDIT, records)
        writer.append(CONFIRMED_OUTCOMES, audited.confirmed)
        touched.update(np.unique(integers(records["dated"], 0) // DAY).tolist())

        due = integers(rows["changes_at"], NONE)
        if policy.receipt_function:
            is_open = flags(pc.equal(rows["state"], "outcome_unverified")) & (dated > work.now - _ASKED_AGAIN_FOR)
            due = np.where(is_open, (work.now // HOUR + 1) * HOUR, due)
        _look_again(work, dated[due != NONE] // DAY, due[due != NONE])
    return touched


def _look_again(work: Work, days: Integers, times: Integers) -> None:
    for day in np.unique(days).tolist():
        due = -(-int(times[days == day].min()) // _STEP) * _STEP
        work.writer.mark_pending(_STAGE, [whole_day(day)], due)


def _new_inputs(snapshot: Snapshot, settings: Settings, now: int) -> set[Cell]:
    return {whole_day(now // DAY)} if settings.threads and unseen_files(snapshot, _STAGE, THREAD_INPUTS) else set()


def _describe(snapshot: Snapshot, _settings: Settings, cells: Collection[Cell]) -> Mapping[Cell, Facts]:
    facts: dict[Cell, Facts] = {}
    for cell in cells:
        if len(records := snapshot.read(THREAD_AUDIT, ["thread_hash", "policy", "state", "looked_at"], {cell.day})):
            counts = latest_records(records).group_by(["policy", "state"]).aggregate([([], "count_all")]).to_pylist()
            counts.sort(key=lambda row: (row["policy"] or "", STATES.index(row["state"])))
            by_state = sum((Counter({row["state"]: row["count_all"]}) for row in counts), Counter[str]())
            lines = ([row["policy"] or "", row["state"], f"{row['count_all']:,}"] for row in counts)
            facts[cell] = {
                "rows": len(records),
                **{state: by_state[state] for state in STATES},
                "states_md": markdown_table(["Score", "State", "Threads"], lines),
            }
    return facts


def _check_names(settings: Settings) -> Mapping[str, str]:
    return (
        {"policies_apply": "Each policy suits its score's scale, and its function imports."} if settings.threads else {}
    )


def _checks(snapshot: Snapshot, settings: Settings, _cells: Collection[Cell]) -> Mapping[str, Check]:
    faults = [name.removeprefix(_FAULTY) for name in snapshot.manifest.marks if name.startswith(_FAULTY)]
    return dict.fromkeys(_check_names(settings), Check(not faults, {"faults": "; ".join(faults)} if faults else {}))


THREAD_STAGES = (
    Stage(
        THREAD_AUDIT,
        (COUNTER_TABLE.name, *(table.name for table in THREAD_INPUTS)),
        audit_days,
        _describe,
        grain="day",
        settings=("threads",),
        is_used=lambda settings: bool(settings.threads),
        also_writes=(CONFIRMED_OUTCOMES,),
        also_due=_new_inputs,
        check_names=_check_names,
        checks=_checks,
    ),
)
