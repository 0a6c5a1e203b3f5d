"""Cuts work into groups of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def packed(
    items: Iterable[Item], weight: Callable[[Item], int], limit: int | Callable[[], int]
) -> Iterator[list[Item]]:
    """The items in order, in groups that close once they reach the limit."""
    group: list[Item] = []
    total = 0
    for item in items:
        group.append(item)
        total += weight(item)
        if total >= (limit if isinstance(limit, int) else limit()):
            yield group
            group, total = [], 0
    if group:
        yield group
