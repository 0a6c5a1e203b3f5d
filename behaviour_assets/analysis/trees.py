"""Questions about spans above and beneath one another. `parent` holds each row's parent row, or `NONE`.

Nothing here recurses, so a chain may be any depth.
"""

import numpy as np

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, distinct, only


def without_cycles(parent: Integers) -> Integers:
    """Spans that never reach a root lose their parent."""
    return only(parent, nearest_above(parent, np.zeros(len(parent), bool)) == NONE)


def nearest_above(parent: Integers, marked: Flags) -> Integers:
    """Each row's nearest marked ancestor."""
    above = parent.copy()
    climbing = np.flatnonzero(above != NONE)
    # Each round doubles the distance covered.
    for _ in range(len(parent).bit_length() + 1):
        climbing = climbing[~marked[above[climbing]]]
        above[climbing] = above[above[climbing]]
        climbing = climbing[above[climbing] != NONE]
        if not len(climbing):
            break
    return above


def has_beneath(parent: Integers, marked: Flags) -> Flags:
    """True for each row that has a marked descendant."""
    found = np.zeros(len(parent), bool)
    frontier = parent[marked]
    while len(frontier := frontier[frontier != NONE]):
        frontier = distinct(frontier[~found[frontier]])
        found[frontier] = True
        frontier = parent[frontier]
    return found


def levels_from_below(parent: Integers) -> list[Integers]:
    """The rows that have a parent, in groups such that every row comes after all its children."""
    waiting = np.bincount(parent[parent != NONE], minlength=len(parent))
    level = np.flatnonzero((waiting == 0) & (parent != NONE))
    levels = []
    while len(level):
        levels.append(level)
        parents, children = np.unique(parent[level], return_counts=True)
        waiting[parents] -= children
        level = parents[(waiting[parents] == 0) & (parent[parents] != NONE)]
    return levels
