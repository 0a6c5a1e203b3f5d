"""Times the commands on traces of unusual shapes, each in two releases."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import count, islice

from measure import BEHAVIOUR, arguments, fresh, measure, report
from workload import FIRST_START, SECOND, SPANS_PER_LINE, Json, attributes, line

rng = random.Random(1)


def span(trace: int, number: int, parent: int | None, tool: str | None = None, text: str = "{}") -> Json:
    start = FIRST_START + trace * SECOND + number * 10**6
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": text}
    model = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 50}
    return {
        "traceId": f"{trace + 1:032x}",
        "spanId": f"{number + 1:016x}",
        "parentSpanId": "" if parent is None else f"{parent + 1:016x}",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 10**6),
        "attributes": attributes(call if tool else model),
    }


def many_tools(trace: int) -> Iterator[Json]:
    return (span(trace, n, 0 if n else None, f"tool_{int(2000 * rng.random() ** 3)}" if n else None) for n in range(10))


def one_wide_trace(trace: int) -> Iterator[Json]:
    return (span(trace, n, 0 if n else None, f"tool_{n % 5}", str(n)) for n in range(200_000))


def deep_chain(trace: int) -> Iterator[Json]:
    return (span(trace, n, n - 1 if n else None) for n in range(10_000))


def large_inputs(trace: int) -> Iterator[Json]:
    return (span(trace, n, 0 if n else None, "write", rng.randbytes(50_000).hex()) for n in range(5))


def one_span(trace: int) -> Iterator[Json]:
    yield span(trace, 0, None)


SHAPES = {
    "tools": ("2,000 tool names, 400,000 spans", many_tools, 20_000),
    "wide": ("2 traces of 200,000 spans", one_wide_trace, 1),
    "deep": ("20 chains 10,000 deep", deep_chain, 10),
    "inputs": ("100 kB inputs, 5,000 spans", large_inputs, 500),
    "single": ("1 million one-span traces", one_span, 500_000),
}

if __name__ == "__main__":
    with arguments(__doc__, list(SHAPES)) as options:
        for name in options.only:
            title, shape, traces = SHAPES[name]
            numbers, path = count(), options.scratch / "traces.jsonl"
            with path.open("w") as sink:
                for release in ("1", "2"):
                    spans = (each for trace in islice(numbers, traces) for each in shape(trace))
                    while some := list(islice(spans, 10 if name == "inputs" else SPANS_PER_LINE)):
                        sink.write(line(release, some))
            timed = partial(measure, BEHAVIOUR, "--home", fresh(options.scratch / "home"), cwd=options.scratch)
            reads = ("verdict", "explain", "detections", "counters")
            report(
                title, f"run {timed('run', path)}", *(f"{command} {timed(command).seconds:.2f} s" for command in reads)
            )
