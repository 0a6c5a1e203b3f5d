"""Prints a list that may not fit in memory."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

from behaviour_assets.cli.output import records, write

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 20_000


def print_json_list(frames: Iterable["pd.DataFrame"]) -> None:
    """Nothing is printed before the first rows are there, so that a refusal leaves no half of a document."""
    before = "["
    for frame in frames:
        for row in range(0, len(frame), _ROWS_AT_ONCE):
            write(before + json.dumps(records(frame[row : row + _ROWS_AT_ONCE]), allow_nan=False)[1:-1])
            before = ", "
    write("[]\n" if before == "[" else "]\n")
