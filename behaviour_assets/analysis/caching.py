"""Two ways of keeping what has been worked out."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class kept(Generic[Value]):
    """As `functools.cached_property`, which in Python 3.11 lets only one thread at a time into all instances."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, _owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


class Recent(Generic[Value]):
    """The values that were asked for last, up to a total size."""

    def __init__(self, capacity: int, size_of: Callable[[Value], int]) -> None:
        self._room, self._size_of = capacity, size_of
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._entries:
            value = make()
            self._entries[key] = value, (size := self._size_of(value))
            self._room -= size
        self._entries.move_to_end(key)
        while self._room < 0 and len(self._entries) > 1:
            self._room += self._entries.popitem(last=False)[1][1]
        return self._entries[key][0]
