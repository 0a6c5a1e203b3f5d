from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.readers.support import ISO_START, START, TRACE, picked, read_files

HEADER = "trace_id,span_id,start,end,kind,release,input_tokens,cost\n"
CLEAN = HEADER + "1e5,007,2026-09-14T13:00:00Z,2026-09-14T13:00:01.5Z,llm,2.10,1200,0.25\n"
GOOD = "t,ok,2026-09-14,2026-09-14,llm,1,1,1\n"
LATER = "2026-09-01T00:00:05Z"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Spans of September\n\n" + CLEAN + ",,,,,,,\n\n" + HEADER,
        CLEAN.replace(HEADER, "Trace ID, Span-ID ,START,End,Kind,Release,inputTokens,Cost\n").replace("llm", " LLM"),
        CLEAN.replace(",", "\t"),
        HEADER.replace(",", ";") + "1e5;007;14.09.2026 13:00;14.09.2026 13:00:01,5;llm;2.10;1.200;0,25\n",
        HEADER + '1e5,007,9/14/2026 1:00 PM,9/14/26 1:00:01.5 PM,llm,2.10,"1,200",$0.25',
        HEADER + '1e5,007,"Sep 14, 2026 13:00",2026/09/14 15:00:01.5 +02:00,llm,2.10,1200.0,2.5e-1\n',
        HEADER + "1e5,007,1789390800,1789390801.5,llm,2.10,\uff11\uff12\uff10\uff10,\uff10\uff0e25\n",
        HEADER + "1e5,007,1789390800,1789390801500,llm,2.10,1 200,.25\n",
        HEADER + "1e5,007,46279.5416666667,46279.5416840278,llm,2.10,1200,0.25\n",
    ],
)
def test_a_saved_sheet_reads_like_a_clean_file(reading, saved):
    clean, found = reading(CLEAN, "a.csv").spans, reading(saved, "b.csv")
    expected = {"trace_id": "1e5", "span_id": "007", "release": "2.10", "input_tokens": 1200, "cost": 0.25}
    assert picked(clean[0], expected) == expected
    assert (found.spans, found.rejects) == (clean, [])


def test_an_ambiguous_date_needs_a_setting_or_a_clearer_neighbour(reading):
    sheet = "thread_id,time,ok\na,03/09/2026,yes\n"
    third = START + 2 * 86_400 * 10**9
    ((line, cause),) = reading(sheet, "a.csv").causes
    assert line == 2
    assert "03/09/2026 is ambiguous: set date_order" in cause
    assert reading(sheet, "a.csv", date_order="day_first").tables["receipts"][0]["time"] == third
    assert reading(sheet + "b,14/09/2026,no\n", "a.csv").tables["receipts"][0]["time"] == third


def test_an_ambiguous_number_needs_a_setting_or_a_clearer_neighbour(reading):
    sheet = "name;value;time;trace_id\na;1,250;2026-09-01;t\n"
    assert "1,250 is ambiguous: set decimal_mark" in reading(sheet, "a.csv").causes[0][1]
    assert reading(sheet, "a.csv", decimal_mark="point").scores[0]["value"] == 1250
    assert reading(sheet + "a;0,5;2026-09-01;t\n", "a.csv").scores[0]["value"] == 1.25


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",s,2026-09-14,,llm,1,1,1", "trace_id is missing"),
        ("t,s,soon,,llm,1,1,1", "start is missing, or is not a time"),
        ("t,s,13:00:05,,llm,1,1,1", "start is missing, or is not a time"),
        ("t,s,2026-09-14,later,llm,1,1,1", "end is not a time"),
        ("t,s,2026-09-14,2026-09-13,llm,1,1,1", "end is before start"),
        ("t,s,2026-09-14,,robot,1,1,1", "kind is not one of"),
        ("t,s,2026-09-14,,llm,1,-1,1", "input_tokens is not a whole number"),
        ("t,s,2026-09-14,,llm,1,1,cheap", "cost is not a number"),
        ("t,s,2026-09-14,,llm,1,1,0,5", "the row has 9 cells"),
        ("1.23457E+15,s,2026-09-14,,llm,1,1,1", "rounded by a spreadsheet"),
        ('t,"s,2026-09-14,,llm,1,1,1', "a quote opens here"),
        ("t,caf\xe9,2026-09-14,,llm,1,1,1", "not UTF-8"),
    ],
)
def test_a_bad_row_is_refused_alone(reading, row, cause):
    found = reading(f"{HEADER}{GOOD}{row}\n{GOOD}".encode("latin-1"), "a.csv")
    assert [row["span_id"] for row in found.spans] == ["ok", "ok"]
    assert [(line, cause in given) for line, given in found.causes] == [(3, True)]


def test_tags_and_metadata(reading):
    sheet = "TRACE_ID,SPAN_ID,START,END,TAGS,METADATA.REGION,ERROR\nt,s,2026-09-01,,a; b,NA,NULL\n"
    expected = {"tags": '["a","b"]', "metadata": '{"region":"NA"}', "error": None}
    assert picked(reading(sheet, "a.csv").spans[0], expected) == expected


def test_a_missing_column_is_named(reading):
    assert "spans also needs end" in reading("trace_id,span_id,start,stop\nt,s,1,2\n", "a.csv").causes[0][1]
    assert "receipts also needs ok" in reading("thread_id,time\na,1\n", "a.csv").causes[0][1]
    assert "scores also needs time" in reading("name,value,thread_id\na,1,t\n", "a.csv").causes[0][1]


def test_numbered_parents_that_a_frame_made_decimals(tmp_path):
    frame = pd.DataFrame({"trace_id": 1, "span_id": [1, 2], "parent_id": [None, 1], "start": START, "end": START})
    frame.to_parquet(tmp_path / "a.parquet")
    assert [row["parent_id"] for row in read_files(tmp_path / "a.parquet").spans] == [None, "1"]


def test_a_release_with_no_quotes_stays_text(reading):
    line = '{"trace_id": 1, "span_id": 2, "start": 1788220800, "end": null, "release": 2.10}'
    expected = {"trace_id": "1", "start": START, "release": "2.10"}
    assert picked(reading(line, "a.jsonl").spans[0], expected) == expected


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("table", "given", "more"),
    [
        ("scores", {"name": "a", "value": 0.5, "time": START, "thread_id": "th", "passed": False}, {"kind": "metric"}),
        ("scores", {"name": "a", "value": 1, "time": START, "trace_id": "t", "span_id": "s"}, {"target": "span"}),
        ("scores", {"name": "a", "value": 1, "time": START, "test_run_id": "r", "kind": "annotation"}, {}),
        ("expected_turns", {"thread_id": "th", "trace_id": "t", "project": "p"}, {"time": None}),
        ("sampling_decisions", {"thread_id": "th", "selected": False}, {}),
        ("receipts", {"thread_id": "th", "time": START, "ok": True}, {}),
    ],
)
def test_tables_are_told_apart_by_their_columns(tmp_path, form, table, given, more):
    frame, path = pd.DataFrame([given]), tmp_path / f"table.{form}"
    if "time" in given:
        frame["time"] = pd.to_datetime(frame["time"], utc=True)
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{form}")(path)
    assert [picked(row, given | more) for row in read_files(path).tables[table]] == [given | more]


def test_a_date_in_the_other_order_blocks_only_the_dates_with_two_readings(reading):
    found = reading("thread_id,time,ok\na,14/09/2026,yes\nb,09/14/2026,yes\nc,03/09/2026,yes\n", "a.csv")
    assert [row["time"] for row in found.tables["receipts"]] == [START + 13 * 86_400 * 10**9] * 2
    assert [line for line, _ in found.causes] == [4]


@pytest.mark.parametrize("word", ["NULL", "null", "None", "nan", "NaN"])
def test_a_word_for_no_value_is_an_id_or_a_release_unless_the_file_shows_otherwise(reading, word):
    def read(*rows):
        found = reading("\n".join(["trace_id,span_id,parent_id,release,thread_id,start,end,cost", *rows, ""]), "a.csv")
        names = ("trace_id", "span_id", "parent_id", "release", "thread_id")
        return [tuple(row[name] for name in names) for row in found.spans], found.causes

    times = "2026-09-01,2026-09-01"
    assert read(f"{word},{word},,{word},{word},{times},", f"{word},2,{word},1,,{times},") == (
        [(word, word, None, word, word), (word, "2", word, "1", None)],
        [],
    )
    assert read(f"t,1,{word},{word},{word},{times},1") == ([("t", "1", None, None, None)], [])
    assert read(f"{word},1,,1,,{times},{word}") == ([], [(2, "trace_id is missing")])
    assert reading(f"thread_id,selected\n{word},yes\n", "a.csv").tables["sampling_decisions"][0]["thread_id"] == word
    (score,) = reading(f"name,value,time,trace_id,thread_id\na,1,2026-09-01,{word},th\n", "a.csv").scores
    assert score["target"] == "thread"


@pytest.mark.parametrize(
    ("error", "expected"), [("f", None), ("0.0", None), ("[]", None), ("t", True), ("failed", True)]
)
def test_an_error_as_a_database_writes_it(reading, error, expected):
    table = f"trace_id,span_id,start,end,error,problem\nt,1,{ISO_START},,{error},\nt,2,{ISO_START},,,{error}\n"
    found = reading(table, "spans.csv", attributes={"error": "problem"})
    assert [row["error"] for row in found.spans] == [expected, expected]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_parent_is_found_though_a_data_frame_made_a_decimal_of_it(tmp_path, form):
    frame = pd.DataFrame({"trace_id": 7, "span_id": [1, 2], "parent_id": [None, 1], "start": ISO_START, "end": LATER})
    getattr(frame, f"to_{form}")(tmp_path / f"spans.{form}")
    assert [row["parent_id"] for row in read_files(tmp_path / f"spans.{form}").spans] == [None, "1"]


def test_ids_that_have_dots_are_kept(reading):
    found = reading(f"trace_id,span_id,parent_id,start,end\nt,1.0,,{ISO_START},\nt,1.0.1,1.0,{ISO_START},\n", "a.csv")
    assert [(row["span_id"], row["parent_id"]) for row in found.spans] == [("1.0", None), ("1.0.1", "1.0")]


def test_a_numbered_thread_is_the_same_in_every_table(reading):
    rows = [
        {"trace_id": "t", "span_id": "s", "start": ISO_START, "end": None, "thread_id": 17.0, "user_id": 5.0},
        {"thread_id": 17.0, "name": "coherence", "value": 1, "time": LATER},
        {"thread_id": 17.0, "ok": True, "time": LATER},
    ]
    found = reading(rows)
    assert [row["thread_id"] for table in found.tables.values() for row in table] == ["17"] * 3
    assert found.spans[0]["user_id"] == "5"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("id trace_id span_id start_time end_time kind error release", "spans also needs start, end"),
        ("id trace_id parent_id start_time end_time kind error status", "not those of any known format"),
        ("id thread_id name value timestamp", "scores also needs time"),
        ("traceId id name timestamp duration tags localEndpoint", "not those of any known format"),  # Zipkin's
    ],
)
def test_other_records_with_an_id_are_not_taken_for_a_platform(reading, names, cause):
    found = reading([dict.fromkeys(names.split(), ISO_START)])
    assert not found.tables
    assert [cause in reject.cause for reject in found.rejects] == [True]


def test_a_table_of_spans_may_have_the_columns_of_its_database(reading):
    row = {"id": 9, "start_time": ISO_START, "trace_id": "t", "span_id": "s", "start": ISO_START, "end": LATER}
    assert picked(reading([row | {"kind": "tool"}]).spans[0], ["span_id", "kind"]) == {"span_id": "s", "kind": "tool"}


@pytest.mark.parametrize(
    ("given", "type_", "expected"),
    [
        (bytes.fromhex(TRACE), pa.binary(), TRACE),
        (bytes.fromhex(TRACE), pa.binary(16), TRACE),
        (TRACE.encode(), pa.binary(32), TRACE),
        ("città 1".encode(), pa.binary(), "città 1"),
        (UUID(TRACE).bytes, pa.uuid(), str(UUID(TRACE))),
        (Decimal(2**60 + 1), pa.decimal128(38, 0), str(2**60 + 1)),
        (Decimal(2**60 + 4), pa.decimal128(38, 9), str(2**60 + 4)),
        (Decimal(0), pa.decimal128(38, 9), "0"),
    ],
)
def test_ids_as_a_warehouse_types_them(tmp_path, given, type_, expected):
    ids = pa.array([given], type_)
    columns = {"trace_id": ids, "span_id": ids, "parent_id": pa.nulls(1, type_), "start": [ISO_START], "end": [LATER]}
    pq.write_table(pa.table(columns | {"release": [Decimal("2.10")], "cost": [Decimal("1.250")]}), tmp_path / "a")
    row = {"trace_id": expected, "span_id": expected, "parent_id": None, "release": "2.10", "cost": 1.25}
    assert [picked(span, row) for span in read_files(tmp_path / "a").spans] == [row]


def test_a_data_frame_saved_by_columns_is_told_how_to_save(reading):
    frame = pd.DataFrame({"trace_id": "t", "span_id": ["a", "b"], "start": ISO_START, "end": LATER})
    assert reading(frame.to_json()).causes == [(1, 'a data frame was saved by columns; give to_json orient="records"')]
    assert len(reading(frame.to_json(orient="records")).spans) == 2


@pytest.mark.parametrize(
    ("table", "header", "cells"),
    [
        ("receipts", "id,thread_id,time,ok,status", f"1,th,{ISO_START},true,200"),
        ("sampling_decisions", "id,thread_id,selected,user_id,timestamp", f"1,th,true,u,{ISO_START}"),
        ("scores", "thread_id,name,value,time,run_id,key", f"th,coherence,1,{ISO_START},r,k"),
        ("spans", "id,trace_id,span_id,start,end,thread_id,run_type", f"1,t,s,{ISO_START},{LATER},th,batch"),
    ],
)
def test_further_columns_do_not_make_a_table_a_platform_s_export(reading, table, header, cells):
    found = reading(f"{header}\n{cells}\n", "table.csv")
    assert ([row["thread_id"] for row in found.tables[table]], list(found.tables), found.causes) == (
        ["th"],
        [table],
        [],
    )
