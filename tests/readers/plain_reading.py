"""A second reading of the public exports, with none of the package's code: each span's ids, type and tokens."""

import json
import re
from typing import NamedTuple

import pandas as pd


class Span(NamedTuple):
    trace: str
    id: str
    parent: str | None
    kind: str | None
    tokens: tuple[int, int]


MODEL_WORDS = {"llm", "chat_model", "generation", "chat", "generate_content"}
TOOL_WORDS = {"tool", "execute_tool"}
KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
TOKEN_KEYS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
)


def spans_of(path, format_):
    """`format_` is the name of the folder that holds the format's files."""
    read = {
        "langfuse": _langfuse,
        "mlflow": _mlflow,
        "langsmith": _langsmith,
        "otlp-json": _otlp,
        "otel-console-json": _console,
        "arize-parquet": _arize,
        "opik": _opik,
    }[format_]
    return list({(span.trace, span.id): span for span in read(path)}.values())


def model_calls(spans):
    """A model span whose tokens are the sum of the calls beneath it is those calls, recorded again."""

    def calls_from(span):
        beneath = [call for child in spans if (child.trace, child.parent) == span[:2] for call in calls_from(child)]
        total = sum(call.tokens[0] for call in beneath), sum(call.tokens[1] for call in beneath)
        return [*beneath, span] if span.kind == "llm" and not (beneath and total == span.tokens) else beneath

    known = {span[:2] for span in spans}
    return [call for span in spans if (span.trace, span.parent) not in known for call in calls_from(span)]


def _documents(path):
    rest = path.read_text().strip()
    while rest:
        document, end = json.JSONDecoder().raw_decode(rest)
        yield from document if isinstance(document, list) else [document]
        rest = rest[end:].lstrip()


def _object(value):
    return (json.loads(value) if isinstance(value, str) else value) or {}


def _kind(own_type, attributes):
    words = {str(word).lower() for word in (own_type, *map(attributes.get, KIND_KEYS))}
    if words & TOOL_WORDS or "gen_ai.tool.name" in attributes:
        return "tool"
    return "llm" if words & MODEL_WORDS else None


def _from_attributes(trace, span, parent, attributes):
    tokens = tuple(int(next(filter(None, map(attributes.get, keys)), 0)) for keys in TOKEN_KEYS)
    # Google's ADK gives its model spans usage and no type.
    return Span(trace, span, parent, _kind("llm" if any(tokens) else None, attributes), tokens)


def _langfuse(path):
    for given in json.loads(path.read_text())["observations"]:
        item = {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in given.items()}
        metadata = _object(item.get("metadata"))
        attributes = _object(metadata.get("attributes"))
        kind = _kind(item["type"], attributes)
        if attributes.get("ai.operationId") == "ai.generateText":  # the loop around the calls, typed as one of them
            kind = None
        if metadata.get("langgraph_node") == "tools" and item["name"] != "tools":  # what LangGraph's tool node ran
            kind = "tool"
        usage = item.get("usage_details") or {}
        tokens = tuple(sum(count for key, count in usage.items() if side in key) for side in ("input", "output"))
        yield Span(item["trace_id"], item["id"], item["parent_observation_id"], kind, tokens)


def _mlflow(path):
    for item in json.loads(path.read_text())["data"]["spans"]:
        attributes = {key: json.loads(value) for key, value in item["attributes"].items()}
        usage = attributes.get("mlflow.chat.tokenUsage", {})
        tokens = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
        kind = _kind(attributes["mlflow.spanType"], {})
        yield Span(item["trace_id"], item["span_id"], item["parent_span_id"], kind, tokens)


def _langsmith(path):
    runs = {}
    for record in _documents(path):
        runs.setdefault(record["id"], {}).update({key: value for key, value in record.items() if value})
    for run in runs.values():
        reply = json.dumps(run.get("outputs"))
        found = [re.search(rf'"{side}_tokens": (\d+)', reply) for side in ("input", "output")]
        tokens = tuple(int(match[1]) if match else 0 for match in found)
        yield Span(run["trace_id"], run["id"], run.get("parent_run_id"), _kind(run["run_type"], {}), tokens)


def _otlp(path):
    for request in _documents(path):
        for group in request.get("resourceSpans") or request["batches"]:
            for scope in group.get("scopeSpans") or group["instrumentationLibrarySpans"]:
                for item in scope["spans"]:
                    pairs = item.get("attributes", [])
                    attributes = {pair["key"]: next(iter(pair["value"].values()), None) for pair in pairs}
                    yield _from_attributes(item["traceId"], item["spanId"], item.get("parentSpanId"), attributes)


def _console(path):
    for item in _documents(path):
        context = item["context"]
        yield _from_attributes(context["trace_id"], context["span_id"], item["parent_id"], item["attributes"])


def _arize(path):
    for row in pd.read_parquet(path).to_dict("records"):
        attributes = {name.removeprefix("attributes."): value for name, value in row.items()}
        yield _from_attributes(row["context.trace_id"], row["context.span_id"], row["parent_id"], attributes)


def _opik(path):
    for entry in json.loads(path.read_text())["traces"]:
        for item in entry["spans"]:
            usage, kind = item.get("usage", {}), _kind(item["type"], item["metadata"])
            tokens = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
            yield Span(item["trace_id"], item["id"], item["parent_span_id"], kind, tokens)
