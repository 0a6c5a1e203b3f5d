"""Which stored verdicts a change to some days of some releases can alter."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from behaviour_assets.analysis.comparison import HORIZON, WINDOW
from behaviour_assets.analysis.history import History
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.times import DAY, END_OF_TIME

COMPARISON_COLUMNS = ["stream", "release", "day_start", "window_end", "first_seen", "reference", "reference_first_seen"]


def affected_verdicts(verdicts: pd.DataFrame, history: History, changed: Iterable[Cell]) -> set[Cell]:
    """`verdicts` holds `COMPARISON_COLUMNS` of stored rows, and `history` already has the changes."""
    days_by_release = defaultdict(list)
    for cell in changed:
        days_by_release[cell.release].append(cell.day)
    stream, name, reference = (verdicts[column].to_numpy() for column in ("stream", "release", "reference"))
    day = verdicts["day_start"].to_numpy() // DAY
    window_end, first_seen, reference_first_seen = (
        verdicts[column].to_numpy(np.int64, na_value=0)
        for column in ("window_end", "first_seen", "reference_first_seen")
    )
    horizon = window_end - HORIZON

    affected = np.zeros(len(verdicts), bool)
    for release, changed_days in days_by_release.items() if len(verdicts) else ():
        days = np.sort(changed_days)

        def changed_between(first_day: np.ndarray, last_day: np.ndarray, days: np.ndarray = days) -> np.ndarray:
            return np.asarray(days.searchsorted(first_day) < days.searchsorted(last_day, "right"))

        in_own_window = changed_between((window_end - WINDOW) // DAY, day)
        moves_first_seen = changed_between(horizon // DAY, first_seen // DAY)
        # Another release matters if it is the reference, or if it was first seen where it could become it.
        firsts, lasts = (np.append(starts, END_OF_TIME) for starts in history.start_ranges(release))
        row = lasts.searchsorted(horizon)
        latest_possible = np.where(firsts[row] < horizon, lasts[row], firsts[row])
        could_be_reference = (firsts[row] < first_seen) & (latest_possible >= reference_first_seen)
        as_reference = changed_between(horizon // DAY, day) & ((reference == release.name) | could_be_reference)
        affected |= (stream == release.stream) & np.where(
            name == release.name, in_own_window | moves_first_seen, as_reference
        )
    return {Cell(Release(stream[row], name[row]), int(day[row])) for row in np.flatnonzero(affected)}
