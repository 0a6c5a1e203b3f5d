"""Parquet, a block of rows at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.tables import NUMBER, TEXT, TIME
from behaviour_assets.readers import limits
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.limits import UnreadableError
from behaviour_assets.readers.records import Origin, Records, plain_name
from behaviour_assets.readers.tabular import TableFile

MAGIC = b"PAR1"
_BYTES_OF_A_CELL = 10  # its code, and room for the work on it
_NAME_ENDINGS = ("id", "release", "version")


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
            places = list(zip(repeat(origin), range(done + 1, done + 1 + len(block))))
            table.add(Records(block.schema.names, partial(_column, block), places))
            done += len(block)
            yield block.nbytes + _BYTES_OF_A_CELL * len(block) * block.num_columns
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        raise UnreadableError("the Parquet data is damaged or cut short") from None


def _column(block: pa.RecordBatch, name: str) -> Coded:
    column = block.column(block.schema.get_all_field_indices(name)[-1])
    is_name = plain_name(name).endswith(_NAME_ENDINGS)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ns"), safe=False).cast(TIME)
    elif pa.types.is_decimal(column.type):
        column = column.cast(TEXT if is_name else NUMBER)  # a float would round a long id, and make 2.1 of 2.10
        if plain_name(name).endswith("id"):  # 17.000000000 and 0E-9 are the 17 and 0 of other tables
            column = pc.replace_substring_regex(column, r"\.0+$|^(0)E-\d+$", r"\1")
    elif pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(TEXT)
    elif column.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(column.type):
        decode = _name_in if is_name else partial(bytes.decode, errors="replace")
        return Coded.of([decode(value) if value else None for value in column.to_pylist()])
    elif isinstance(column.type, pa.UuidType):
        return Coded.of([value and str(value) for value in column.to_pylist()])
    elif isinstance(column.type, pa.BaseExtensionType):
        return Coded.of(column.to_pylist())
    return Coded.of(column)


def _name_in(value: bytes) -> str:
    """Some writers hold text as bytes, and others an id's own bytes."""
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else value.hex()
