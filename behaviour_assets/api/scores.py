"""Reads the stored scores."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.scores import merge_scores
from behaviour_assets.model.inputs import SCORES
from behaviour_assets.model.times import DAY
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.tables import STORED_INPUTS

REVIEW_PREFIX = "behaviour-review."
STORED_SCORES = STORED_INPUTS[SCORES.name]


def stored_scores(
    snapshot: Snapshot, since: int, until: int, where: pc.Expression | None = None, reviews: Collection[str] = ()
) -> pa.Table:
    """As they stood at `until`: a score that was changed later has its earlier value."""
    name, time = pc.field("name"), pc.field("time")
    wanted = (time >= since) & (time < until)
    wanted &= ~pc.starts_with(name, REVIEW_PREFIX) | name.isin(pa.array(reviews, pa.string()))
    days = range(since // DAY, until // DAY + 1)
    return merge_scores(snapshot.read(STORED_SCORES, days=days, where=wanted if where is None else wanted & where))
