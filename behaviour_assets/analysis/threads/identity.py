"""A thread is an id within a project."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, encode, flags, integers, pick


class ThreadIndex:
    """Numbers the threads of some rows, each with a `project` and a `thread_id`."""

    def __init__(self, rows: pa.Table) -> None:
        id_code, self._ids = encode(rows["thread_id"])
        project_code, self._projects = encode(rows["project"])
        self._width = len(self._projects) + 2  # room for no project, and for one that no thread has
        self.of_row, self._pairs = encode(pa.array(id_code * self._width + project_code + 1, mask=id_code == NONE))
        """`NONE` for a row with no thread id."""
        pairs = integers(self._pairs, 0)
        self._id_code, self._project_code = pairs // self._width, pairs % self._width - 1
        self.thread_id, self.project = pick(self._ids, self._id_code), pick(self._projects, self._project_code)

    def __len__(self) -> int:
        return len(self._pairs)

    def find(self, rows: pa.Table) -> Integers:
        """The thread of each row, or `NONE`. Where either side names no project, an id that is unambiguous will do."""
        if not len(rows) or not len(self):
            return np.full(len(rows), NONE)
        id_code = integers(pc.index_in(rows["thread_id"], self._ids), NONE)
        named = flags(rows["project"].is_valid())
        project_code = integers(pc.index_in(rows["project"], self._projects), len(self._projects))
        project_code = np.where(named, project_code, NONE)

        only = np.full(len(self._ids) + 1, NONE)
        alone = np.flatnonzero(np.bincount(self._id_code)[self._id_code] == 1)
        only[self._id_code[alone]] = alone
        thread = only[id_code]
        shared = np.flatnonzero((id_code != NONE) & (thread == NONE))
        theirs = self._project_code[thread]
        thread[named & (theirs != NONE) & (theirs != project_code)] = NONE

        # A thread with no project cannot be of two.
        claims = np.flatnonzero(named & (thread != NONE) & (theirs == NONE))
        claimed, claimant = thread[claims], encode(rows["project"].take(claims))[0]
        one_claimant = np.full(len(self), NONE)
        one_claimant[claimed] = claimant
        thread[claims[np.isin(claimed, claimed[one_claimant[claimed] != claimant])]] = NONE
        if len(shared):
            pairs = id_code[shared] * self._width + project_code[shared] + 1
            thread[shared] = integers(pc.index_in(pairs, self._pairs), NONE)
        return thread
