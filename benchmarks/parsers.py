"""What the JSON parsers on offer need for OTLP, in CPU seconds a million spans, beside our whole reader."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import arro3.io
import msgspec
import pyarrow as pa
import pyarrow.json
from measure import Cost, arguments, in_turn, report, workload

from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.files import plan, read
from behaviour_assets.readers.otlp_json import Requests

TEXT = pa.string()
VALUE = pa.struct({"stringValue": TEXT, "intValue": TEXT, "doubleValue": pa.float64()})
ATTRIBUTES = {"attributes": pa.list_(pa.struct({"key": TEXT, "value": VALUE}))}
SPAN = pa.struct(
    dict.fromkeys(("traceId", "spanId", "parentSpanId", "name", "startTimeUnixNano", "endTimeUnixNano"), TEXT)
    | {"status": pa.struct({"code": pa.int32(), "message": TEXT}), **ATTRIBUTES}
)
GROUP = pa.struct({"resource": pa.struct(ATTRIBUTES), "scopeSpans": pa.list_(pa.struct({"spans": pa.list_(SPAN)}))})
SCHEMA = pa.schema({"resourceSpans": pa.list_(GROUP)})


def parsers(path: Path) -> dict[str, Callable[[], Iterable[object]]]:
    lines, settings = path.read_bytes().splitlines(), ReadingSettings()
    one_thread = pa.json.ReadOptions(use_threads=False)
    known_fields = pa.json.ParseOptions(explicit_schema=SCHEMA, unexpected_field_behavior="ignore")
    return {
        "msgspec, only checking the JSON": partial(map, msgspec.json.Decoder(msgspec.Raw).decode, lines),
        "msgspec, an object for each span": partial(map, Requests(Conventions(settings)).decode, lines),
        "arro3 (arrow-rs), to nested Arrow": partial(arro3.io.read_json, path, SCHEMA, batch_size=8),
        "pyarrow.json, to nested Arrow": partial(pa.json.open_json, path, one_thread, known_fields),
        "Our reader, to canonical rows": partial(read, plan(SourceFile(str(path), path.stat().st_size, 0)), settings),
    }


def per_million(parse: Callable[[], Iterable[object]], spans: int) -> Cost:
    began = time.process_time()
    deque(parse(), maxlen=0)
    return Cost((time.process_time() - began) / spans * 1e6, 0)


if __name__ == "__main__":
    gc.disable()
    with arguments(__doc__, ()) as options:
        first = min(workload(options.data, traces=106_000, files=8).iterdir())
        count = first.read_bytes().count(b'"spanId"')
        jobs = {name: partial(per_million, parse, count) for name, parse in parsers(first).items()}
        for name, cost in in_turn(options.rounds, jobs).items():
            report(name, cost)
