"""The list of traces, the page of one, and text that stays text."""

import csv

import pandas as pd
import pytest

from behaviour_assets.model.times import DAY, HOUR, SECOND
from behaviour_assets.web.app import PAGES
from behaviour_assets.web.export import csv_parts
from behaviour_assets.web.releases import report
from tests.traces import T0, add, load, run, runs, span, span_id, trace_id
from tests.web.site import LOOP, client, csv_rows, page, parse


def test_paging_gives_every_trace_under_the_cut_once_newest_first(project, visitor):
    expected = project.counters(cut="agent:support")["trace_id"].tolist()[::-1]
    listed, shown = [], page(visitor, "/traces", cut="agent:support")
    assert "Traces 240 Runs with an error 33.3% Runs with a loop 33.3% Cost per run $0.0100" in shown.text
    exported = csv_rows(visitor.get(shown.link("Export CSV")[1:]))
    while True:
        listed += [cell["title"] for cell in shown.all("span", **{"class": "id"})]
        if not shown.all("a", rel="next"):
            break
        shown = page(visitor, shown.link("Older"))
    assert listed == expected == [row["trace_id"] for row in exported]
    assert pd.Timestamp(exported[0]["start"]).value == T0 + 10 * DAY + 119 * HOUR


@pytest.mark.parametrize(
    ("cut", "tile"),
    [
        ("release:3.0 agent:billing", "Behaviour 0 of 16 outside bands"),
        ("release:1.0", "Behaviour No baseline"),
        ("release:3.0 duration:>100", None),
        ("release:2.0,3.0", ""),
        ("-release:1.0 -release:2.0", ""),
        ("release:9", ""),
        ("", ""),
    ],
)
def test_the_tile_is_there_when_the_cut_names_one_release(visitor, cut, tile):
    tiles = [link for link in page(visitor, "/traces", cut=cut).all("a") if link.text.startswith("Behaviour")]
    assert len(tiles) == (tile != "")
    if tile:
        assert tiles[0].text == tile
        assert cut.split()[0].replace("release:", "Release ") in page(visitor, tiles[0]["href"]).text


def test_the_tile_counts_what_is_outside(project, visitor):
    verdict = project.verdict()
    assert f"{len(verdict.outside)} of 16 outside bands" in page(visitor, "/traces", cut="release:3.0").text
    assert "Behaviour Below minimum" in page(visitor, "/traces", cut="release:3.0", range="24h").text


def test_a_trace_marks_its_errors_and_its_loop(visitor, looping):
    shown = page(visitor, "/trace", id=looping.trace_id.upper(), span=looping.span_id)
    assert [row[:2] for row in shown.part("Timeline").rows] == [
        ["agent agent", ""],
        ["model llm gpt-4o", ""],
        ["tool search", "TimeoutError Loop: 1 of 3"],
        ["tool search", "TimeoutError Loop: 2 of 3"],
        ["tool search", "Loop: 3 of 3"],
    ]
    assert "Loop: 3 of 3" in shown.all("tr", id="shown")[0].text
    assert shown.link("Open in your trace viewer") == f"https://viewer.example/t/{looping.trace_id}?full=1"


@pytest.mark.parametrize(("row", "narrowest"), [(0, "24h"), (16, "24h"), (17, "7d"), (79, "7d")])
def test_a_chip_leads_to_its_row_in_the_narrowest_range(project, visitor, row, narrowest):
    trace = project.detections(counter="has_loop").rows["trace_id"][row]
    link = page(visitor, "/trace", id=trace).link("Runs with a loop · Loop")
    assert f"counter=has_loop&range={narrowest}" in link
    (marked,) = page(visitor, link).all("tr", **{"aria-current": "true"})
    assert marked.all("span")[0]["title"] == trace


def test_a_trace_has_20_chips_at_most_and_none_without_detections(tmp_path):
    many = [f"tool{number}" for number in range(15)]
    visitor = client(load(tmp_path, runs("1", 30) + runs("2", 30, T0 + DAY, tools=many)))
    shown = page(visitor, "/trace", id=trace_id(("2", T0 + DAY, 0, None)))
    assert len(shown.part("Detections of this trace").all("a")) == 20
    assert len(shown.part("Detections").rows) > 30
    assert not page(visitor, "/trace", id=trace_id(("1", T0, 0, None))).all("ul", **{"class": "chips"})


def test_a_long_trace_from_several_files_and_days_is_one_tree(tmp_path):
    start = T0 + DAY - 600 * SECOND
    chain = [span("t", n, n - 1 if n else "root", start=start + n * SECOND, tool=f"s{n}") for n in range(1200)]
    chain[1100] |= {"error": "ValueError"}
    project = load(tmp_path, chain[:700])
    # The sibling starts before most of the chain, and still comes after all of it.
    add(project, [*chain[500:], span("t", "root", start=start), span("t", "x", "root", start=start + 1, tool="late")])
    visitor = client(project)
    first = page(visitor, "/trace", id=trace_id("t"))
    assert "1 to 250 of 1,202" in first.text
    last = page(visitor, first.link("First error"))
    assert [row[0].split()[-1] for row in last.rows] == [*(f"s{n}" for n in range(999, 1200)), "late"]
    assert last.all("tr", id="shown")[0].all("th")[0]["title"] == f"Span {span_id(1100)}"


def test_traces_that_are_in_no_sample_say_so(tmp_path):
    spans = run("fresh", T0 + HOUR, None) + run("trial", experiment="e") + run("probe", agent="health")
    visitor = client(load(tmp_path, spans, now=T0 + HOUR + 10 * SECOND, include="-agent:health"))
    assert [row["trace_id"] for row in csv_rows(visitor.get("/traces.csv"))] == [trace_id("fresh"), trace_id("trial")]
    for name, words in {"fresh": "may still be running", "trial": "experiment run", "probe": "include"}.items():
        assert words in page(visitor, "/trace", id=trace_id(name)).text


def test_text_from_traces_stays_text(tmp_path):
    odd = '=1+1 <blink a="b">\'&amp; {{7*7}} ../?#%41\u202e'
    tools = [call | {"tool": odd, "input": "same"} for call in LOOP]
    fields = {"agent": odd, "thread": odd, "user": odd, "tags": [odd], "metadata": {odd: odd}, "exit_status": odd}
    project = load(tmp_path, runs("1", 30, agent=odd) + runs(odd, 30, T0 + DAY, tools=tools, **fields))
    with (table := tmp_path / "odd.csv").open("w", newline="", encoding="utf-8") as file:
        header = ["trace_id", "span_id", "start", "end", "name", "release"]
        csv.writer(file).writerows([header, [odd, odd, "2026-09-02T05:00:00Z", "2026-09-02T05:00:01Z", odd, odd]])
    project.run(table)
    visitor, spelled = client(project), odd.replace("\u202e", "\\u202e")
    detected = project.detections().rows["trace_id"][0]
    shown = [page(visitor, f"/{name}") for name in PAGES if name != "trace"]
    shown += [page(visitor, "/trace", id=name) for name in (odd, detected)] + [parse(report(project, {}))]
    for one in shown:
        assert not one.all("blink")
        assert "\u202e" not in one.text
    for one in (*shown[:4], *shown[-3:]):
        assert spelled in one.text
    for link in shown[-2].part("Fields").all("a") + shown[-2].part("Detections of this trace").all("a")[:1]:
        assert detected[:7] in page(visitor, link["href"]).text
    assert csv_rows(visitor.get("/traces.csv"))[0]["trace_id"] == f"'{odd}"
    assert csv_rows(visitor.get("/releases.csv"))[1]["release"] == f"'{odd}"
    assert f"'{odd}" in {row["key"] for row in csv_rows(visitor.get("/detections.csv"))}


def test_csv_disarms_formulas_and_nothing_else():
    formulas, plain = ["=1", "+1", "-1", "@a", "\t=1", "\r=1", "  =1"], ["a=1", 'say "é",\nthen', "2.10"]
    frame = pd.DataFrame({"text": [*formulas, *plain, None], "number": [-1.5] * 10 + [None]})
    text = b"".join(csv_parts([frame[:4], frame[4:]])).decode("utf-8-sig")
    rows = list(csv.reader(text.splitlines(keepends=True)))
    assert rows == [["text", "number"], *([f"'{t}", "-1.5"] for t in formulas), *([t, "-1.5"] for t in plain), ["", ""]]
