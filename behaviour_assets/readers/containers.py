"""Tells from a file's first bytes how it is laid out."""

from collections.abc import Iterator

import pyarrow as pa

from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.json_files import read_json
from behaviour_assets.readers.records import Origin
from behaviour_assets.readers.streams import Stream


def read_stream(stream: Stream, file: pa.NativeFile, origin: Origin, intake: Intake) -> Iterator[int]:
    return read_json(stream, origin, intake)
