"""The thread score audit."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import flags
from behaviour_assets.analysis.threads.evidence import kept
from behaviour_assets.api.audit_records import hash_key, thread_hashes
from behaviour_assets.api.frames import with_times
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.thread_evidence import Audit, Evidence
from behaviour_assets.api.trace_lookup import values_in
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.threads import AUDITED_THREADS, STATES, THREAD_AUDIT
from behaviour_assets.model.times import Moment

_ROWS_AT_ONCE = 250_000
_TIMES = ("changes_at", "dated", "last_turn", "last_activity", "score_time", "receipt_time")
_ORDER = [("dated", "descending"), *((name, "ascending") for name in ("project", "thread_id", "policy"))]


class ThreadSummary(NamedTuple):
    counts: pd.DataFrame
    """As `count_states` gives them."""
    latest: pd.DataFrame
    """Rows as `Project.threads` gives them: in each state, some with the latest turns."""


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
        return _in_order(pa.concat_tables(chain.from_iterable(_audited(Reader(self, at), state, cut, policy))))

    def threads_in_parts(
        self,
        at: Moment | None = None,
        *,
        state: str | None = None,
        cut: str | Cut | None = None,
        policy: str | None = None,
    ) -> Iterator[pd.DataFrame]:
        """As `threads`, for more than fit in memory. Each part is in order by itself."""
        return map(_in_order, map(pa.concat_tables, _audited(Reader(self, at), state, cut, policy)))

    def thread_history(self, thread_id: str) -> pd.DataFrame:
        """The records that runs have kept of the threads with this id, oldest first."""
        snapshot = Reader(self).snapshot
        projects = values_in(snapshot, THREAD_AUDIT, ["project"])
        hashes = thread_hashes(hash_key(self) if projects else b"", projects, [thread_id] * len(projects))
        records = snapshot.read(THREAD_AUDIT, where=pc.field("thread_hash").isin(hashes)).sort_by("looked_at")
        return with_times(THREAD_AUDIT.frame(records), "looked_at", *_TIMES)


def summarise_threads(
    reader: Reader, most: int = 0, *, state: str | None = None, cut: str | Cut | None = None, policy: str | None = None
) -> ThreadSummary:
    """`most` is how many threads of each state are kept."""

    def summary(rows: pa.Table) -> tuple[pd.DataFrame, pa.Table]:
        keys, places = rows.select([name for name, _ in _ORDER]), [np.zeros(0, np.int64)]
        for name in STATES if most else ():
            own = np.flatnonzero(flags(pc.equal(rows["state"], name)))
            places.append(own[np.asarray(pc.sort_indices(keys.take(own).combine_chunks(), _ORDER))[:most]])
        return count_states(rows), rows.take(np.concatenate(places))

    counts, latest = zip(*map(summary, chain.from_iterable(_audited(reader, state, cut, policy))), strict=True)
    return ThreadSummary(pd.concat(counts), _in_order(pa.concat_tables(latest)))


def count_states(audited: pa.Table | pd.DataFrame) -> pd.DataFrame:
    """Rows of `policy`, `state` and `identity`, whose `threads` add up to the audited rows."""
    keys = ["policy", "state", "identity"]
    counts = pa.table({name: audited[name] for name in keys}).group_by(keys).aggregate([([], "count_all")])
    return AUDITED_THREADS.frame(counts.select(keys)).assign(threads=counts["count_all"].to_numpy())


def check_state(state: str | None) -> None:
    if state not in (None, *STATES):
        raise BehaviourError(f"there is no state {state!r}; the states are {', '.join(STATES)}")


def _audited(
    reader: Reader, state: str | None, cut: str | Cut | None, policy: str | None
) -> Iterator[Iterator[pa.Table]]:
    """Rows of `AUDITED_THREADS`: for each part of the threads, those of a few policies at a time."""
    check_state(state)
    audit = Audit(reader.workspace, reader.snapshot, reader.now, [terms := Cut.parse(cut)])
    policies = audit.policies(policy)

    def rows_of(evidence: Evidence) -> Iterator[pa.Table]:
        wanted = evidence.threads.matching(terms, or_unseen=False)
        step = max(1, _ROWS_AT_ONCE // max(1, len(wanted)))
        for first in range(0, len(policies), step):
            audits = (evidence.under(policy, wanted) for policy in policies[first : first + step])
            rows = pa.concat_tables(kept(audited.rows, audited.covered) for audited in audits)
            yield rows.filter(pc.equal(rows["state"], state)) if state else rows

    return map(rows_of, audit.parts())


def _in_order(rows: pa.Table) -> pd.DataFrame:
    order = pc.sort_indices(rows.select([name for name, _ in _ORDER]).combine_chunks(), _ORDER)
    return with_times(AUDITED_THREADS.frame(rows.take(order)), *_TIMES)
