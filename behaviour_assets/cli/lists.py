"""Prints a list that may not fit in memory."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

from behaviour_assets.cli.output import plain_columns, write

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 20_000


def print_json_list(frames: Iterable["pd.DataFrame"]) -> None:
    """Nothing is printed before the first rows are there, so that a refusal leaves no half of a document."""
    before = "["
    for frame in frames:
        for row in range(0, len(frame), _ROWS_AT_ONCE):
            write(before + _items(frame[row : row + _ROWS_AT_ONCE]))
            before = ","
    write("[]\n" if before == "[" else "]\n")


def _items(frame: "pd.DataFrame") -> str:
    import msgspec

    columns = plain_columns(frame)
    rows = map(msgspec.defstruct("Row", columns, gc=False), *columns.values())
    text = msgspec.json.encode(list(rows)).decode()
    # Escaped like all our JSON, which then passes through any terminal and encoding.
    return (text if text.isascii() else json.dumps(json.loads(text), separators=(",", ":")))[1:-1]
