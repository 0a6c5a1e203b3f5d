"""How much is read at once, and past what size input is refused."""

MEGABYTE = 2**20

PIECE_BYTES = 32 * MEGABYTE
READ_BYTES = MEGABYTE
HEAD_BYTES = 64 * 1024
"""What is looked at to tell a file's format."""
PENDING_BYTES = 4 * MEGABYTE
"""Input that is held as Python objects before it becomes columns."""
BLOCK_ROWS = 10_000
BATCH_ROWS = 200_000

RECORD_BYTES = 128 * MEGABYTE
"""One line, JSON document or protobuf message."""
EXPANSION = 500
FREE_EXPANSION_BYTES = 256 * MEGABYTE
"""A compressed file may expand to this, or to `EXPANSION` times its size if that is more."""
FRUITLESS_LINES = 200_000
"""Lines in a row that hold no record. A spreadsheet may end in ten times as many blank rows."""
MISTYPED_RECORDS = 500
"""Those of a file that are singled out. Further ones are refused with the records that are shaped like them."""
LISTED_REJECTS = 20
METADATA_CHARACTERS = 200
DIGEST_CHARACTERS = 1000


class UnreadableError(Exception):
    """The rest of a file cannot be read. The message is the cause, and quotes no content."""


TOO_FRUITLESS = "the limit on lines in a row with no record was passed"
TOO_EXPANDED = f"it expands to over {EXPANSION} times its size, which is the limit"


def most_expanded(size: int) -> int:
    return max(FREE_EXPANSION_BYTES, size * EXPANSION)


def too_mistyped(refused: int) -> str:
    return (
        f"{refused:,} more records were refused unchecked: they are shaped like others with a field of the wrong type, "
        f"and the limit of {MISTYPED_RECORDS} such records was passed"
    )


def too_long(what: str) -> str:
    return f"{what} is longer than the limit of {RECORD_BYTES // MEGABYTE} MB"
