"""Lists as CSV, a part at a time."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_UTF8_MARK = b"\xef\xbb\xbf"  # without it, Excel guesses another encoding
_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"


def csv_parts(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """The frames have the same columns, and the first gives the header."""
    for number, frame in enumerate(frames):
        rows = pa.table({name: _cells(pa.array(frame[name], from_pandas=True)) for name in frame.columns})
        sink = pa.BufferOutputStream()
        csv.write_csv(rows, sink, csv.WriteOptions(include_header=number == 0, quoting_header="none"))
        yield _UTF8_MARK * (number == 0) + sink.getvalue().to_pybytes()


def _cells(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring(values.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.string()), " ", "T")
    if pa.types.is_list(values.type):
        values = pc.binary_join(values.cast(pa.list_(pa.string())), " ")
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        # A spreadsheet would run such text as a formula, quoted or not.
        return pc.replace_substring_regex(values, _FORMULA, r"'\1", max_replacements=1)
    return values
