"""A thread is an id within a project."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, encode, integers, pick


class ThreadIndex:
    """Numbers the threads of some rows, each with a `project` and a `thread_id`."""

    def __init__(self, rows: pa.Table) -> None:
        id_code, self._ids = encode(rows["thread_id"])
        project_code, self._projects = encode(rows["project"])
        self._width = len(self._projects) + 1
        self.of_row, self._pairs = encode(pa.array(id_code * self._width + project_code + 1, mask=id_code == NONE))
        """`NONE` for a row with no thread id."""
        self._id_code, project_code = np.divmod(integers(self._pairs, 0), self._width)
        self.thread_id, self.project = pick(self._ids, self._id_code), pick(self._projects, project_code - 1)

    def __len__(self) -> int:
        return len(self._pairs)

    def find(self, rows: pa.Table) -> Integers:
        """The thread of each row, or `NONE`. A row with no project is of the one thread that has its id."""
        if not len(rows):
            return np.zeros(0, np.int64)
        id_code = integers(pc.index_in(rows["thread_id"], self._ids), NONE)
        project_code = integers(pc.index_in(rows["project"], self._projects), NONE)
        is_named = np.asarray(rows["project"].is_valid())
        pair = pa.array(id_code * self._width + project_code + 1, mask=is_named & (project_code == NONE))
        exact = integers(pc.index_in(pair, self._pairs), NONE)
        only = np.full(len(self._ids) + 1, NONE)
        alone = np.flatnonzero(np.bincount(self._id_code)[self._id_code] == 1)
        only[self._id_code[alone]] = alone
        return np.where((exact == NONE) & ~is_named, only[id_code], exact)
