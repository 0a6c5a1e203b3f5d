"""Builds traces for tests, and writes them as OTLP/JSON lines."""

import hashlib
import json
from itertools import groupby

from behaviour_assets import Project, Settings
from behaviour_assets.model.times import DAY, SECOND, to_nanoseconds

T0 = to_nanoseconds("2026-09-01T00:00:00Z")
LATER = T0 + 120 * DAY

_OPERATIONS = {"llm": "chat", "tool": "execute_tool", "agent": "invoke_agent", "retriever": "retrieval"}
_RESOURCE = {"release": "service.version", "service": "service.name", "environment": "deployment.environment.name"}
_ATTRIBUTES = {
    "agent": "gen_ai.agent.name",
    "tool": "gen_ai.tool.name",
    "input": "gen_ai.tool.call.arguments",
    "error": "error.type",
    "model": "gen_ai.request.model",
    "provider": "gen_ai.provider.name",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_write.input_tokens",
    "cost": "gen_ai.usage.cost",
    "thread": "gen_ai.conversation.id",
    "user": "user.id",
    "exit_status": "exit_status",
    "experiment": "langfuse.experiment.id",
    "tags": "tag.tags",
    "metadata": "metadata",
}


def trace_id(name):
    return hashlib.md5(str(name).encode()).hexdigest()


def span_id(name):
    return trace_id(name)[:16]


def span(trace, name, parent=None, *, start=T0, seconds=1, **fields):
    """`trace`, `name` and `parent` are any labels. `fields` are `kind` and the keys of the two tables above."""
    return {
        "trace": trace,
        "name": name,
        "parent": parent,
        "start": start,
        "end": start + int(seconds * SECOND),
        **fields,
    }


def run(trace, start=T0, release="1.0", tools=(), *, models=1, service=None, environment=None, **root):
    """A root, `models` model calls, then one call for each of `tools`: a name, or the fields of its span."""
    resource = {"release": release, "service": service, "environment": environment}
    calls = [{"kind": "llm", "model": "gpt-4o", "cost": 0.01}] * models
    for number, tool in enumerate(tools):
        calls.append({"kind": "tool", "input": f"call {number}", **({"tool": tool} if isinstance(tool, str) else tool)})
    children = [span(trace, n, "root", start=start + n * SECOND, **resource, **call) for n, call in enumerate(calls)]
    root = {"kind": "agent", "agent": "bot", "seconds": len(calls), **resource, **root}
    return [*children, span(trace, "root", start=start, **root)]


def runs(release, count, start=T0, every=60 * SECOND, tools=(), **fields):
    """`count` runs of a release. `tools` and each field may be a function of the run's number."""
    spans = []
    for n in range(count):
        given = {name: value(n) if callable(value) else value for name, value in {"tools": tools, **fields}.items()}
        spans += run((release, start, n, given.get("agent")), start + n * every, release, **given)
    return spans


def otlp_lines(spans):
    for resource, group in groupby(spans, lambda span: {key: span.get(field) for field, key in _RESOURCE.items()}):
        scope = {"spans": [_otlp_span(span) for span in group]}
        batch = {"resource": {"attributes": _attributes(resource)}, "scopeSpans": [scope]}
        yield json.dumps({"resourceSpans": [batch]}) + "\n"


def write_otlp(path, spans):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(otlp_lines(spans)))
    return path


class Clock:
    def __init__(self, now=LATER):
        self.now = now

    def __call__(self):
        return self.now


def load(folder, spans, now=LATER, **settings):
    """A project in `folder` that has taken the spans in, without Dagster. Move its time with `project.clock.now`."""
    project = Project(folder / "home", Settings(**settings), clock=Clock(now))
    add(project, spans)
    return project


def add(project, spans):
    """Takes more spans in, as a new file, and returns the run's summary."""
    folder = project.home.parent / "traces"
    summary = project.run(write_otlp(folder / f"{len(list(folder.glob('*')))}.jsonl", spans))
    assert not summary.rejects
    return summary


def _otlp_span(span):
    attributes = {key: span.get(field) for field, key in _ATTRIBUTES.items()}
    attributes["gen_ai.operation.name"] = _OPERATIONS.get(span.get("kind"))
    return {
        "traceId": trace_id(span["trace"]),
        "spanId": span_id(span["name"]),
        "parentSpanId": "" if span["parent"] is None else span_id(span["parent"]),
        "name": str(span.get("tool") or span.get("kind") or "step"),
        "startTimeUnixNano": str(span["start"]),
        "endTimeUnixNano": str(span["end"]),
        "attributes": _attributes(attributes | span.get("attributes", {})),
        "status": {"code": 2} if span.get("error") else {},
    }


def _attributes(values):
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    if isinstance(value, dict):
        value = json.dumps(value)
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}
