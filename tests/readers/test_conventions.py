import json

import pytest

from benchmarks.readers import base64_id
from tests.readers.support import START, TRACE, picked, request, span

TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}


@pytest.fixture
def row(reading):
    def read(values, resource=None, fields=None, **settings):
        found = reading(request(span(1, values, **(fields or {})), resource=resource), **settings)
        assert found.rejects == []
        return found.spans[0]

    return read


@pytest.mark.parametrize(
    "values",
    [
        TOOL | {"gen_ai.tool.call.arguments": '{"q": "é"}'},
        {"openinference.span.kind": "TOOL", "tool.name": "search", "input.value": '{"q":"\\u00e9"}'},
        {"traceloop.span.kind": "tool", "traceloop.entity.name": "search",
         "traceloop.entity.input": '{"args": [], "kwargs": {"q": "é"}}'},
        {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "search", "ai.toolCall.args": '{"q":"é"}'},
        {"langfuse.observation.type": "tool", "langfuse.observation.input": "{'q': 'é'}"},
        {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": '{"q": "é"}'},
        {"logfire.msg": "running tool: search", "tool_arguments": '{"q": "é"}'},
    ],
)  # fmt: skip
def test_a_tool_call_in_each_convention(row, values):
    named = row(values, fields={"name": "search" if "search" not in str(values) else "span"})
    reference = row(TOOL | {"gen_ai.tool.call.arguments": '{"q": "é"}'})["input_digest"]
    assert reference is not None
    assert (named["kind"], named["tool"], named["input_digest"]) == ("tool", "search", reference)


@pytest.mark.parametrize(
    "values",
    [
        {"gen_ai.operation.name": "chat", "gen_ai.request.model": "asked", "gen_ai.response.model": "m",
         "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 7, "gen_ai.usage.cache_read.input_tokens": 80},
        {"gen_ai.request.model": "m", "gen_ai.usage.prompt_tokens": 20, "gen_ai.usage.completion_tokens": 7,
         "gen_ai.usage.cache_read_input_tokens": 80},
        {"openinference.span.kind": "LLM", "llm.model_name": "m", "llm.token_count.prompt": 100,
         "llm.token_count.completion": 7, "llm.token_count.prompt_details.cache_read": 80},
        {"ai.operationId": "ai.streamText.doStream", "ai.model.id": "m", "ai.usage.inputTokens": 100,
         "ai.usage.outputTokens": 7, "ai.usage.cachedInputTokens": 80},
        {"langfuse.observation.type": "generation", "langfuse.observation.model.name": "m",
         "langfuse.observation.usage_details": '{"input": 20, "input_cached_tokens": 80, "output": 5, '
                                               '"output_reasoning_tokens": 2, "total": 107}'},
        {"langfuse.observation.type": "generation", "langfuse.observation.model.name": "m",
         "langfuse.observation.usage_details": '{"prompt_tokens": 100, "completion_tokens": 7, '
                                               '"prompt_tokens_details": {"cached_tokens": 80}}'},
        {"mlflow.spanType": '"CHAT_MODEL"', "mlflow.llm.model": '"m"',
         "mlflow.chat.tokenUsage": '{"input_tokens": 100, "output_tokens": 7, "cache_read_input_tokens": 80}'},
    ],
)  # fmt: skip
def test_input_tokens_hold_the_cached_ones_once(row, values):
    expected = {"kind": "llm", "model": "m", "input_tokens": 100, "output_tokens": 7, "cache_read_tokens": 80}
    assert picked(row(values), expected) == expected


def test_vercel_5_leaves_anthropics_cache_out_and_6_does_not(row):
    values = {"ai.model.provider": "anthropic.messages", "ai.usage.inputTokens": 100, "ai.usage.cachedInputTokens": 30}
    assert row(values)["input_tokens"] == 130
    assert row(values | {"ai.usage.inputTokenDetails.noCacheTokens": 70})["input_tokens"] == 100


def test_what_a_span_does_not_say_is_null(row):
    given = {name for name, value in row({}).items() if value is not None}
    assert given == {"trace_id", "span_id", "start", "end", "name"}


@pytest.mark.parametrize("tokens", ["many", -5, 1.5, 10**30])
def test_a_count_that_is_none_is_unknown(row, tokens):
    assert row({"gen_ai.usage.input_tokens": tokens})["input_tokens"] is None


def test_a_span_beats_its_resource(row):
    resource = {"langfuse.release": "1", "service.name": "shop"}
    expected = {"release": "2.10", "service": "shop"}
    assert picked(row({"service.version": "2.10"}, resource), expected) == expected


def test_the_users_names_add_to_or_replace_the_conventions(row):
    resource = {"service.version": "1.0"}
    assert row({"prompt.version": "v7"}, resource, attributes={"release": "prompt.version"})["release"] == "v7"
    assert row({}, resource, attributes={"release": "prompt.version"})["release"] == "1.0"
    assert row({}, resource, attributes={"release": {"names": "prompt.version", "only": True}})["release"] is None
    own = {"kind": "step.type", "exit_status": ["outcome"], "error": "failed", "input_tokens": "n"}
    expected = {"kind": "tool", "exit_status": "exit_cost", "error": True, "input_tokens": 4}
    values = {"step.type": "Tool", "metadata": '{"outcome": "exit_cost"}', "failed": "yes", "n": 4}
    assert picked(row(values, attributes=own), expected) == expected


@pytest.mark.parametrize("values", [{"tag.tags": '["a", "build:2.10"]'}, {"metadata": '{"build": "2.10"}'}])
def test_the_release_in_a_tag_or_a_metadata_key(row, values):
    assert row(values, release_key="build")["release"] == "2.10"


def test_metadata_keeps_short_scalars_and_no_content(row):
    question = "where is my order today"
    metadata = {
        "plan": "pro plus",
        "seats": 3,
        "long": "x" * 201,
        "nested": {"a": 1},
        "userPrompt": "hi",
        "topic": question,
    }
    found = row({"metadata": json.dumps(metadata), "ai.telemetry.metadata.region": "eu", "input.value": question})
    assert json.loads(found["metadata"]) == {"plan": "pro plus", "seats": "3", "region": "eu"}


def test_an_envelope_with_further_keys_hides_no_loop(row):
    def digest(call):
        envelope = {"call_id": call, "name": "search", "arguments": {"q": 1}, "status": "completed"}
        return row({"gen_ai.tool.name": "search", "gen_ai.tool.call.arguments": json.dumps(envelope)})["input_digest"]

    assert digest("a") == digest("b") is not None


def test_metadata_keeps_no_secret(row):
    secrets = ("access_token", "OPENAI_API_KEY", "apiKey", "Authorization", "db.password", "client-secret", "x-api-key")
    secrets += ("jwt", "ssh_passphrase", "SENTRY_DSN", "DATABASE_URL", "db_uri", "connectionString", "auth_header")
    secrets += ("developer_token", "hash_secret")
    harmless = {"max_tokens": "5", "partition_key": "a", "secretary": "b", "has_api_key": "true", "isSecret": "false"}
    harmless |= {"time_to_first_token": "0.3", "costPerToken": "0.1"}
    assert json.loads(row({"metadata": json.dumps(dict.fromkeys(secrets, "s") | harmless)})["metadata"]) == harmless


@pytest.mark.parametrize("tags", ["{canary,eu}", '{"canary","eu"}', "[canary, eu]", "canary; eu"])
def test_tags_as_a_database_writes_a_list(row, tags):
    assert json.loads(row({"tag.tags": tags})["tags"]) == ["canary", "eu"]


@pytest.mark.parametrize("tags", ["canary,route:/orders/{id}", "{tenant}-eu", "a,list[str]"])
def test_a_tag_keeps_its_own_brackets(row, tags):
    assert json.loads(row({"tag.tags": tags})["tags"]) == tags.split(",")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda call: {"name": "search", "args": {"q": 1}, "id": call, "type": "tool_call"},
        lambda call: {"id": call, "type": "function", "function": {"name": "search", "arguments": '{"q":1}'}},
        lambda call: {"type": "tool_use", "id": call, "name": "search", "input": {"q": 1}},
        lambda call: {"toolCallId": call, "toolName": "search", "args": {"q": 1}},
        lambda call: {"q": 1, "tool_call_id": call},
        lambda call: {"call_id": call, "name": "search", "arguments": '{"q": 1}'},
        lambda call: {"type": "function_call", "call_id": call, "name": "search", "arguments": '{"q": 1}'},
        lambda call: {"input_str": "{'q': 1}", "metadata": {"step": call}, "inputs": {"q": 1}, "kwargs": {}},
        lambda call: {"args": [{"name": "search", "args": {"q": 1}, "id": call, "type": "tool_call"}], "kwargs": {}},
    ],
)
def test_an_id_around_the_arguments_hides_no_loop(row, wrap):
    digests = {
        row(TOOL | {"input.value": json.dumps(given)})["input_digest"] for given in (wrap("a"), wrap("b"), {"q": 1})
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("x" * 1000 + "a", "x" * 1000 + "b", True),
        ("é" * 999 + "a", "é" * 999 + "b", False),
        ('{"id": 1}', '{"id": 2}', False),
        ('{"call_id": "CA1"}', '{"call_id": "CA2"}', False),
        ('{"input": {"callId": 1, "as": "text"}}', '{"input": {"callId": 2, "as": "text"}}', False),
        ('{"id": 1, "name": "ls", "args": []}', '{"id": 2, "name": "rm", "args": []}', False),
        ('{"type": "function", "name": "a", "input": 1}', '{"type": "function", "name": "b", "input": 1}', False),
    ],
)
def test_the_first_thousand_characters_tell_calls_apart(row, one, other, same):
    assert (
        row(TOOL | {"input.value": one})["input_digest"] == row(TOOL | {"input.value": other})["input_digest"]
    ) == same


@pytest.mark.parametrize(
    "given", ["", " ", "null", "__REDACTED__", '"__REDACTED__"', '{"q": "<risicare:content-omitted>"}']
)
def test_no_content_has_no_digest(row, given):
    assert row(TOOL | {"input.value": given})["input_digest"] is None


def test_own_placeholders_and_calls_with_no_arguments(row):
    assert row(TOOL | {"input.value": "***"}, redacted="***")["input_digest"] is None
    assert row(TOOL | {"input.value": "{}"})["input_digest"] is not None


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"content": [], "isError": true}', True),
        ('{"output": "{\\"isError\\":true}"}', True),
        ("{'isError': True}", True),
        ("meta=None content=[] isError=True", True),
        ('{"status": "error", "tool_call_id": "c"}', True),
        ('{"isError": false}', None),
        ('{"content": [{"text": "set isError: true to fail"}]}', None),
    ],
)
def test_a_failure_in_the_result_of_a_tool(row, result, failed):
    assert row(TOOL | {"gen_ai.tool.call.result": result}, fields={"status": {"code": 1}})["error"] is failed


@pytest.mark.parametrize(
    ("values", "message", "type_", "class_"),
    [
        ({"error.type": "TimeoutError"}, "", "TimeoutError", "timeout"),
        ({"error.type": "httpx.ConnectTimeout"}, "", "ConnectTimeout", "timeout"),
        ({"error.type": "504"}, "", "504", "timeout"),
        ({"error.type": "pydantic_core.ValidationError"}, "timed out", "ValidationError", "invalid_arguments"),
        ({"error.type": "_OTHER", "exception.type": "openai.RateLimitError"}, "", "RateLimitError", "environment"),
        ({"error.type": "RuntimeError", "http.response.status_code": 422}, "", "RuntimeError", "invalid_arguments"),
        ({"http.status_code": 503}, "timeout", None, "environment"),
        ({"http.status_code": 404}, "", None, None),
        ({"error.type": "RuntimeError"}, "it broke", "RuntimeError", None),
        ({"error.type": "mysql.connector.ProgrammingError"}, "", "ProgrammingError", None),
        ({"error.type": "the card of Ann was refused"}, "", None, None),
        ({}, "Error code: 429 - slow down", None, "environment"),
        ({}, "order 500 was not found", None, None),
        ({}, "Request timed out.", None, "timeout"),
        ({}, "JohnSmith", None, None),
        ({}, "GraphInterrupt((Interrupt(value='ok?'),))Traceback (most", "GraphInterrupt", None),
        ({}, "(Interrupt(value='ok?', id='1'),)", "GraphInterrupt", None),
        ({}, "langgraph.errors.ParentCommand: Command(goto='a')", "ParentCommand", None),
        ({}, 'Traceback (most recent call last):\n  File "a.py"\n    get(timeout=3)\nKeyError: 1', "KeyError", None),
    ],
)
def test_error_types_and_classes(row, values, message, type_, class_):
    found = row(TOOL | values, fields={"status": {"code": 2, "message": message}})
    assert (found["error"], found["error_type"], found["error_class"]) == (True, type_, class_)


def test_a_handled_exception_is_no_error(row):
    event = {"name": "exception", "attributes": [{"key": "exception.type", "value": {"stringValue": "OSError"}}]}
    assert picked(row({}, fields={"events": [event]}), ["error", "error_type"]) == {"error": None, "error_type": None}


@pytest.mark.parametrize(
    "trace_id",
    [TRACE.upper(), f"0x{TRACE}", base64_id(TRACE), list(bytes.fromhex(TRACE)), {"data": list(bytes.fromhex(TRACE))}],
)
def test_spellings_of_an_id(row, trace_id):
    assert row({}, fields={"traceId": trace_id})["trace_id"] == TRACE


def test_other_ids_stay_as_they_are_and_a_parent_of_zeros_is_none(row):
    expected = {"trace_id": "Run-1E5", "parent_id": None}
    assert picked(row({}, fields={"traceId": "Run-1E5", "parentSpanId": "0" * 16}), expected) == expected


def test_snake_case_with_a_plain_map_and_split_integers(reading):
    start = {"low": (START & 0xFFFFFFFF) - 2**32, "high": START >> 32}
    one = {"trace_id": TRACE, "span_id": "a", "start_time_unix_nano": start, "attributes": TOOL}
    one["status"] = {"code": "STATUS_CODE_ERROR"}
    group = {"resource": {"attributes": {"service.version": "3"}}, "scope_spans": [{"spans": [one]}]}
    expected = {"start": START, "end": None, "tool": "search", "error": True, "release": "3"}
    assert picked(reading({"resource_spans": [group]}).spans[0], expected) == expected
