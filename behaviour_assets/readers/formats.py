"""Tells a record's format from the names of its fields. To read a new format, add its module and a row here."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from behaviour_assets.readers import console, otlp_json
from behaviour_assets.readers.intake import Reader
from behaviour_assets.readers.records import plain_name


class Format(NamedTuple):
    reader: Reader
    fields: str
    """What a record must have. `a|b` is either."""


# The first that fits is taken.
FORMATS = (
    Format(otlp_json.read_variants, "resource_spans|batches"),
    Format(otlp_json.read_logs, "resource_logs"),
    Format(console.read_spans, "context start_time"),
)


@lru_cache(maxsize=1024)
def reader_of(names: tuple[str, ...]) -> Reader | None:
    present = set(map(plain_name, names))
    return next((format_.reader for format_ in FORMATS if not _lacking(format_, present)), None)


def _lacking(format_: Format, present: set[str]) -> list[str]:
    return [field for field in format_.fields.split() if present.isdisjoint(map(plain_name, field.split("|")))]


def looks_like_data(names: Iterable[str]) -> bool:
    return not {"traceid", "spanid", "threadid", "spans", "traces", "runtype"}.isdisjoint(map(plain_name, names))


def why_unknown(names: Iterable[str]) -> str:
    return "the fields are not those of any known format"
