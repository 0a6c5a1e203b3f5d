"""The thread score audit."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.threads.evidence import kept
from behaviour_assets.api.audit_records import hash_key, thread_hashes
from behaviour_assets.api.frames import with_times
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.thread_evidence import Evidence
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.threads import AUDITED_THREADS, STATES, THREAD_AUDIT
from behaviour_assets.model.times import Moment

_EVERYTHING = Cut()
_TIMES = ("changes_at", "dated", "last_turn", "last_activity", "score_time", "receipt_time")


class Threads(Workspace):
    def threads(
        self,
        at: Moment | None = None,
        *,
        state: str | None = None,
        cut: str | Cut | None = None,
        policy: str | None = None,
    ) -> pd.DataFrame:
        """One row per thread and policy, the latest turn first. `policy` is the name of a score."""
        if state not in (None, *STATES):
            raise BehaviourError(f"there is no state {state!r}; the states are {', '.join(STATES)}")
        rows = _audited(Reader(self, at), Cut.parse(cut), policy, or_unseen=False)
        rows = rows.filter(pc.equal(rows["state"], state)) if state else rows
        order = [("dated", "descending"), *((name, "ascending") for name in ("project", "thread_id", "policy"))]
        order = pc.sort_indices(rows.select([name for name, _ in order]).combine_chunks(), order)
        return with_times(AUDITED_THREADS.frame(rows.take(order)), *_TIMES)

    def thread_history(self, thread_id: str) -> pd.DataFrame:
        """The records that runs have kept of the threads with this id, oldest first."""
        snapshot = Reader(self).snapshot
        projects = pc.unique(snapshot.read(THREAD_AUDIT, ["project"])["project"]).to_pylist()
        hashes = thread_hashes(hash_key(self) if projects else b"", projects, [thread_id] * len(projects))
        records = snapshot.read(THREAD_AUDIT, where=pc.field("thread_hash").isin(hashes)).sort_by("looked_at")
        return with_times(THREAD_AUDIT.frame(records), "looked_at", *_TIMES)


def audit_threads(reader: Reader, cut: Cut = _EVERYTHING, policy: str | None = None) -> pd.DataFrame:
    """Rows of `AUDITED_THREADS` at `reader.now`, in no order and with times in nanoseconds.

    A thread none of whose traces arrived has no fields that could rule it out, so it passes the cut.
    """
    return AUDITED_THREADS.frame(_audited(reader, cut, policy, or_unseen=True))


def _audited(reader: Reader, cut: Cut, policy: str | None, *, or_unseen: bool) -> pa.Table:
    evidence = Evidence(reader.workspace, reader.snapshot, reader.now, [cut])
    policies, wanted = evidence.policies(policy), evidence.threads.matching(cut, or_unseen=or_unseen)
    audits = (evidence.audit(policy, wanted) for policy in policies)
    return pa.concat_tables(kept(audited.rows, audited.covered) for audited in audits)
