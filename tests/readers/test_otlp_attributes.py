"""Attribute lists are cut as text before they are decoded, which must never change what they say."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers import otlp_attributes, otlp_json
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.readers.files import plan, read

KEYS = {"user.id": "user_id", "gen_ai.agent.name": "agent", "gen_ai.conversation.id": "thread_id"}
SPELLINGS = [{"separators": (",", ":")}, {}, {"indent": 1}, {"separators": (" , ", " : ")}]
TRAPS = ['x{"key":"user.id","value":{"stringValue":"y"}},', "x][", "x{", "x\\", "x]\n[", "é", "plain"]


def attribute(key, value, value_first=False):
    return {"value": value, "key": key} if value_first else {"key": key, "value": value}


def request(lists):
    spans = [
        {
            "traceId": "a" * 32,
            "spanId": f"{row + 1:016x}",
            "startTimeUnixNano": "1788220800000000000",
            "attributes": given,
        }
        for row, given in enumerate(lists)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def read_text(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    (batch,) = read(plan(SourceFile(str(path), path.stat().st_size, 0)), ReadingSettings())
    return batch.tables["spans"].to_pylist(), [(reject.line, reject.cause) for reject in batch.rejects]


text_values = st.sampled_from(TRAPS).map(lambda text: {"stringValue": text})
own = st.builds(attribute, st.sampled_from(sorted(KEYS)), text_values, st.booleans())
objects = st.lists(own, max_size=3).map(lambda inner: {"kvlistValue": {"values": inner}})
arrays = st.lists(objects | text_values, max_size=2).map(lambda inner: {"arrayValue": {"values": inner}})
others = st.builds(attribute, st.sampled_from(["gen_ai.input.messages", "key"]), objects | arrays, st.booleans())
lists = st.lists(own | others | st.just({"key": "bare"}), max_size=5) | st.none()


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(lists, min_size=1, max_size=6), st.sampled_from(SPELLINGS))
def test_any_spelling_gives_the_top_level_attributes(tmp_path_factory, lists, spelling):
    rows, rejects = read_text(tmp_path_factory.getbasetemp() / "any.json", json.dumps(request(lists), **spelling))

    assert rejects == []
    for row, attributes in zip(rows, lists, strict=True):
        said = {item["key"]: item["value"]["stringValue"] for item in attributes or () if item["key"] in KEYS}
        assert {key: row[field] for key, field in KEYS.items() if row[field]} == said


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_standard_lists_are_decoded_in_one_call(tmp_path, monkeypatch, spelling):
    monkeypatch.delattr(otlp_attributes, "_decoded_or_none")
    user = attribute("user.id", {"stringValue": "u"})
    nested = attribute("messages", {"kvlistValue": {"values": [attribute("user.id", {"stringValue": "inner"})] * 2}})

    rows, _ = read_text(tmp_path / "t.json", json.dumps(request([[user], [], [user, nested], [nested]]), **spelling))

    assert [row["user_id"] for row in rows] == ["u", None, "u", None]


def test_a_span_with_unreadable_attributes_is_refused_and_its_neighbours_are_kept(tmp_path):
    user = attribute("user.id", {"stringValue": "u"})
    lines = [request([[user], [7]]), request([{"user.id": "map"}, [attribute("user.id", {"stringValue": "@"})]])]

    rows, rejects = read_text(tmp_path / "t.jsonl", "\n".join(map(json.dumps, lines)).encode().replace(b"@", b"\xff"))

    assert [row["user_id"] for row in rows] == ["u", "map"]
    assert rejects == [(1, "a field does not have the type that this format gives it"), (2, "the text is not UTF-8")]


@pytest.mark.parametrize("repeats", [True, False])
def test_lists_are_decoded_with_their_spans_once_they_prove_distinct(tmp_path, monkeypatch, repeats):
    monkeypatch.setattr(otlp_json, "_PACKED_BYTES", 1)
    decoded_whole, add_decoded = [], otlp_attributes.AttributeLists.add_decoded
    monkeypatch.setattr(
        otlp_attributes.AttributeLists, "add_decoded", lambda *given: decoded_whole.append(add_decoded(*given))
    )

    def attributes(number):
        prompt = attribute("gen_ai.input.messages", {"stringValue": str(0 if repeats else number) * 500})
        return [prompt, attribute("user.id", {"intValue": str(number)})] if number % 5 else []

    lines = [json.dumps(request([attributes(line * 10 + span) for span in range(10)])) for line in range(3)]
    rows, _ = read_text(tmp_path / "t.jsonl", "\n".join(lines))

    assert [row["user_id"] for row in rows] == [str(number) if number % 5 else None for number in range(30)]
    assert len(decoded_whole) == (0 if repeats else 2)


def test_a_plain_map_digests_alike_all_through_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(otlp_json, "_PACKED_BYTES", 1)
    line = json.dumps(request([{"gen_ai.tool.name": "pay", "gen_ai.tool.call.arguments": {"amount": 1.5}}]))
    as_text = json.dumps(request([{"gen_ai.tool.name": "pay", "gen_ai.tool.call.arguments": '{"amount": 1.5}'}]))
    rows, _ = read_text(tmp_path / "a.jsonl", "\n".join([line, line, as_text]))
    assert [row["input_digest"] for row in rows] == [rows[0]["input_digest"] or "some"] * 3


def test_a_span_with_a_null_end_changes_no_other(tmp_path):
    given = request([[attribute("service.version", {"doubleValue": 2.15})], []])
    given["resourceSpans"][0]["scopeSpans"][0]["spans"][1]["endTimeUnixNano"] = None
    rows, rejects = read_text(tmp_path / "a.jsonl", json.dumps(given).replace("2.15", "2.10"))
    assert ([(row["release"], row["end"]) for row in rows], rejects) == ([("2.10", None), (None, None)], [])
