"""Parquet, a block of rows at a time."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from behaviour_assets.model.tables import NUMBER, TIME
from behaviour_assets.readers import limits
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.records import Origin, Records
from behaviour_assets.readers.tabular import TableFile
from behaviour_assets.readers.values import Values

MAGIC = b"PAR1"
_BYTES_OF_A_CELL = 40  # as a Python object


def read_parquet(file: pa.NativeFile, origin: Origin, intake: Intake) -> Iterator[int]:
    import pyarrow.parquet as pq

    origin.unit = "row"
    try:
        parquet = pq.ParquetFile(file, buffer_size=limits.READ_BYTES, pre_buffer=False)
        table = TableFile(tuple(parquet.schema_arrow.names), (origin, None), intake)
        about = parquet.metadata
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        if size > limits.most_expanded(origin.piece.file.size):
            raise UnreadableError(limits.TOO_EXPANDED)
        at_once = min(limits.BLOCK_ROWS, 1 + limits.PENDING_BYTES * about.num_rows // (size + 1))
        done = 0
        for block in parquet.iter_batches(at_once, use_threads=False) if table.reader else ():
            block.validate(full=True)
            table.add(Records(_Columns(block), [(origin, done + row + 1) for row in range(len(block))]))
            done += len(block)
            yield block.nbytes + _BYTES_OF_A_CELL * len(block) * block.num_columns
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        raise UnreadableError("the Parquet data is damaged or cut short") from None


class _Columns(Mapping[str, Values]):
    """Only the columns that are asked for become Python values."""

    def __init__(self, block: pa.RecordBatch) -> None:
        self._columns = dict(zip(block.schema.names, block.columns, strict=True))
        self._values: dict[str, Values] = {}

    def __getitem__(self, name: str) -> Values:
        if name not in self._values:
            self._values[name] = _values(self._columns[name])
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def _values(column: pa.Array) -> Values:
    if column.null_count == len(column):
        return [None] * len(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ns"), safe=False).cast(TIME)
    elif pa.types.is_decimal(column.type):
        column = column.cast(NUMBER)
    elif pa.types.is_binary(column.type):
        return [value and value.decode(errors="replace") for value in column.to_pylist()]
    values: Values = column.to_pylist(maps_as_pydicts="lossy") if column.type.num_fields else column.to_pylist()
    return values
