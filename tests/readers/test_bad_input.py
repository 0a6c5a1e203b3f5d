import gzip
import json
import random
import tracemalloc

import pytest

from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers import limits
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.readers.files import plan, read
from benchmarks.readers import WRITERS, framed, lines, protobuf_messages, steps, zstd
from tests.readers.support import damaged, line, mistyped, read_files, request, source, span


def numbers(found):
    return sorted(int(row["span_id"], 16) for row in found.spans)


@pytest.mark.parametrize(
    "bad",
    [
        "SECRET words",
        line(9)[:70],
        '{"resourceSpans": [',
        '{"resourceSpans": "SECRET"}',
        '{"SECRET": 1}',
        "[1, 2]",
        '{"a":' + "[" * 100_000,
        json.dumps(request(span(9, traceId=None))),
        json.dumps(request(span(9, startTimeUnixNano="SECRET"))),
        json.dumps(request(span(9, attributes=[7]))),
    ],
    ids=lambda bad: bad[:20],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_bad_line_blocks_no_other(reading, bad, place):
    text = [line(1), line(2)]
    text.insert(place, bad + "\n")
    found = reading("".join(text), "a.jsonl")
    assert numbers(found) == [1, 2]
    assert [line for line, _ in found.causes] == [place + 1]
    assert "SECRET" not in found.causes[0][1]


@pytest.mark.parametrize("fault", [{"spanId": None}, {"attributes": [7]}, {"status": "bad"}, {"events": [3]}])
def test_a_bad_span_blocks_no_other_of_its_line(reading, fault):
    found = reading(request(span(1), span(2, **fault), span(3)))
    assert (numbers(found), len(found.rejects)) == ([1, 3], 1)


def test_a_bad_protobuf_attribute_costs_only_its_span(reading):
    runs = steps(1)
    found = reading(b"".join(protobuf_messages(runs)).replace(b"thread-0", b"thread-\xff"), "a.binpb")
    assert (len(found.spans), found.causes) == (len(runs) - 1, [(None, "not a valid OTLP protobuf message")])


def test_a_bad_document_among_pretty_ones(reading):
    first, second, third = (json.dumps(request(span(number)), indent=2) + "\n" for number in (1, 2, 3))
    found = reading(first + second.replace('"step"', "step") + third)
    assert (numbers(found), [line for line, _ in found.causes]) == ([1, 3], [first.count("\n") + 1])


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_an_array_is_read_item_by_item(reading, indent, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100_000)
    monkeypatch.setattr(limits, "READ_BYTES", 1000)
    found = reading(json.dumps([request(span(number)) for number in range(1, 1001)], indent=indent))
    assert (numbers(found), found.rejects, found.unfinished) == (list(range(1, 1001)), [], {})


def test_nan_and_half_an_emoji_cost_no_span(reading):
    found = reading(request(span(1, {"gen_ai.usage.cost": float("nan"), "input.value": "NaN \ud83d"}, name="NaN")))
    assert [(row["name"], row["cost"]) for row in found.spans] == [("NaN", None)]


def test_a_half_written_line_is_read_next_time(reading, tmp_path):
    found, path = reading(line(1) + line(2)[:50], "a.jsonl"), tmp_path / "a.jsonl"
    assert (numbers(found), found.rejects, found.unfinished) == ([1], [], {str(path): len(line(1))})
    path.write_text(line(1) + line(2) + "oops\n")
    found = read_files(path, offset=len(line(1)))
    assert (numbers(found), [line for line, _ in found.causes]) == ([2], [3])


def test_a_line_may_be_cut_anywhere(tmp_path):
    last = json.dumps(request(span(2, {"é": 1.5e-7, "b": "\U0001f600"}, status=None, flag=True)), ensure_ascii=False)
    last = last.replace('"step"', json.dumps("\U0001f600")).encode()
    paths = [tmp_path / f"{length}.jsonl" for length in range(1, len(last))]
    for length, path in enumerate(paths, 1):
        path.write_bytes(line(1).encode() + last[:length])
    found = read_files(*paths)
    assert (found.rejects, found.unfinished) == ([], dict.fromkeys(map(str, paths), len(line(1))))


def test_a_half_written_frame_waits_and_the_file_is_read_from_its_top(reading, tmp_path):
    runs = steps(2)
    data = framed(protobuf_messages(runs))
    found = reading(data[:-9], "a.pb")
    assert (found.rejects, list(found.unfinished.values())) == ([], [0])
    assert 0 < len(found.spans) < len(runs)
    (tmp_path / "a.pb").write_bytes(data)
    assert len(read_files(tmp_path / "a.pb", offset=100).spans) == len(runs)


def test_a_document_that_is_cut_short_is_refused(reading):
    assert reading(json.dumps(request(span()), indent=2)[:90]).causes == [(1, "the JSON ends too early")]


def test_a_cut_gzip_keeps_what_came_before(reading):
    data = gzip.compress("".join(map(line, range(1, 2001))).encode())
    found = reading(data[:-100], "a.jsonl.gz")
    assert len(found.spans) > 1000
    assert found.causes == [(None, "the gzip data is damaged or cut short")]


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a"])
@pytest.mark.parametrize("compress", [gzip.compress, zstd])
def test_a_compressed_file_cut_near_its_start_is_not_called_empty(reading, compress, name):
    found = reading(compress(line(1).encode())[:30], name)
    assert found.notes == {}
    assert [cause.split(" data ")[1] for _, cause in found.causes] == ["is damaged or cut short"]


def test_pieces_cover_a_file_once_and_count_lines_from_its_top(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_BYTES", 5000)
    monkeypatch.setattr(limits, "PENDING_BYTES", 750)
    monkeypatch.setattr(limits, "BATCH_ROWS", 30)
    path = tmp_path / "a.jsonl"
    path.write_text("".join(line(number) if number != 170 else "{oops}\n" for number in range(1, 201)))
    pieces, found = plan(source(path)), read_files(path)
    assert len(pieces) > 5
    assert (numbers(found), found.causes[0][0]) == ([n for n in range(1, 201) if n != 170], 170)
    assert max(len(batch.tables.get("spans", ())) for batch in read(pieces, ReadingSettings())) < 70


def test_rejects_are_capped_and_counted(reading):
    found = reading(line(1) + "{oops}\n" * 100, "a.jsonl")
    assert (len(found.rejects), found.rejects[-1].cause) == (limits.LISTED_REJECTS + 1, "and 80 more rejects")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("README.md", "# Traces\n" + line(1)),
        ("notes.txt", "Exported on Monday, by Ann.\n"),
        ("project.json", '{"id": "1", "name": "shop", "created_at": "2026-09-01"}'),
        ("manifest.json", '{\n "version": 1,\n "files": [{"key": "a"}]\n}\n'),
        ("experiment_1.json", '{"experiment": {}, "items": [{"id": "1", "trace_id": "t"}], "downloaded_at": "2026"}'),
        ("export_manifest.db", b"SQLite format 3\0\x10\0"),
        ("_SUCCESS", ""),
    ],
)
def test_what_is_not_data_is_passed_over_with_a_note(reading, name, content):
    found = reading(content, name)
    assert (found.spans, found.rejects, [note.split(":")[0] for note in found.notes.values()]) == (
        [],
        [],
        ["passed over"],
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "not json\n"),
        ("a.json", '{"data": [{"traceID": "1", "spans": [{"spanID": "2"}], "processes": {}}]}'),
        ("a.csv", "a,b\n1,2\n"),
        ("a.csv", "thread_id,selected\n".encode("utf-16")),
        ("a.parquet", b"PAR1 and no more"),
        ("a.binpb", b"\n\x05\n\x12\xff\xff"),
        ("a.xlsx", b"PK\x03\x04"),
    ],
)
def test_what_should_be_data_and_is_not_is_refused(reading, name, content):
    found = reading(content, name)
    assert (len(found.rejects), found.notes) == (1, {})


def test_a_file_that_vanished_is_a_reject(tmp_path):
    (batch,) = read(plan(SourceFile(str(tmp_path / "gone"), 10**9, 0)), ReadingSettings())
    assert batch.rejects[0].cause.startswith("cannot be read")


def test_long_lines_are_ordinary_up_to_the_limit(reading, monkeypatch):
    text = line(1) + json.dumps(request(span(2, {"input.value": "x" * 5_000_000}))) + "\n" + line(3)
    assert numbers(reading(text, "a.jsonl")) == [1, 2, 3]
    monkeypatch.setattr(limits, "RECORD_BYTES", 2 * limits.MEGABYTE)
    found = reading(text, "a.jsonl")
    assert (numbers(found), found.causes) == ([1, 3], [(2, "the line or document is longer than the limit of 2 MB")])


@pytest.mark.parametrize("start", [b'{"a": "', line(1).encode(), b"thread_id,selected\n", b"\n\x05\n\x12"])
@pytest.mark.parametrize("filler", [b"x", b" ", b"\n"])
def test_a_compression_bomb_is_refused_in_bounded_memory(reading, monkeypatch, start, filler):
    monkeypatch.setattr(limits, "RECORD_BYTES", 2 * limits.MEGABYTE)
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 8 * limits.MEGABYTE)
    monkeypatch.setattr(limits, "EXPANSION", 100)
    monkeypatch.setattr(limits, "FRUITLESS_LINES", 1000)
    bomb = zstd(start) + zstd(filler * 10 * limits.MEGABYTE) * 400
    tracemalloc.start()
    found = reading(bomb, "a.zst")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert any("limit" in cause for _, cause in found.causes)
    assert peak < 60 * limits.MEGABYTE


@pytest.mark.parametrize("files", [10, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", WRITERS)
def test_fuzzed_files_never_raise_or_block_a_good_one(tmp_path, name, files):
    rng, data = random.Random(f"{name} {files}"), WRITERS[name](steps(2))
    paths = [tmp_path / f"{number}-{name}" for number in range(files)]
    for path in paths:
        if name.endswith(".jsonl") and rng.random() < 0.6:
            path.write_bytes(lines(mistyped(json.loads(record), rng) for record in data.splitlines()))
        else:
            path.write_bytes(damaged(data, rng))
    (good := tmp_path / "good.jsonl").write_text(line(77))
    found = read_files(*paths, good)
    assert f"{77:016x}" in {row["span_id"] for row in found.spans}
    assert found.rejects
    assert not any("SECRET" in cause for _, cause in found.causes)
