"""What passes between the readers and their caller."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

REVISION = 1
"""Raise it when readers make something else of the same bytes, so that `--reread` replaces what they made before."""
PASSED_OVER = "passed over: "
"""Begins the note on a file that is not data at all."""


class SourceFile(NamedTuple):
    url: str
    """An absolute path, or an object-store URL."""
    size: int
    modified: int
    """Nanoseconds since 1970."""


class Piece(NamedTuple):
    """Bytes of a file that can be read apart from the rest, in any process."""

    file: SourceFile
    start: int
    stop: int


class Reject(NamedTuple):
    url: str
    line: int | None
    """Counted from the top of the file; empty where the whole file is refused."""
    cause: str
    """Never quotes content."""

    def __str__(self) -> str:
        return f"{self.url}{'' if self.line is None else f', line {self.line}'}: {self.cause}"


@dataclass
class Batch:
    """A bounded amount of what some pieces held."""

    tables: dict[str, pa.Table] = field(default_factory=dict)
    """Rows by the name of their table in `model.inputs`, in its schema."""
    rejects: list[Reject] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """By URL: why a file was passed over, or what of it waits for next time."""
    unfinished: dict[str, int] = field(default_factory=dict)
    """By URL: the offset of a half-written end, from which the file is to be read again."""
    failed: set[str] = field(default_factory=set)
    """The URLs that could not be opened or read to the end, which may go better next time."""
