"""Home, the list of releases, the release page and the report."""

import pytest

from behaviour_assets import Project, Settings
from behaviour_assets.analysis.bands import CounterVerdict, Interval
from behaviour_assets.api.stages.verdicts import VERDICTS_STAGE
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.times import DAY, HOUR, SECOND, iso
from behaviour_assets.web.app import EXPORTS, PAGES
from behaviour_assets.web.pictures import band_picture, common_reach
from behaviour_assets.web.releases import report
from tests.traces import T0, add, load, runs
from tests.web.site import LOOP, client, csv_rows, page, parse


def test_home_names_the_three_largest_ratios(project, visitor):
    card, outside = page(visitor, "/").part("Behaviour"), project.verdict().outside
    assert [item.all("span")[0].text for item in card.all("li")] == [row.behaviour.title for row in outside[:3]]
    assert f"and {len(outside) - 3} more" in card.text
    assert page(visitor, card.link("View release")).all("h1")[0].text == "Release 3.0"
    assert page(visitor, card.link("Release trend")).all("h1")[0].text == "Releases"


def test_home_passes_over_a_release_with_too_few_settled_traces(tmp_path):
    spans = runs("1", 30) + runs("2", 30, T0 + DAY) + runs("3", 40, T0 + 2 * DAY)
    project = load(tmp_path, spans, now=T0 + 2 * DAY + 20 * 60 * SECOND)
    card = page(client(project), "/").part("Behaviour").text
    assert "Release 2 is inside its bands." in card
    assert "Release 3 is newer, but has too few settled traces" in card
    assert "No release of this range has 30 settled traces" in page(client(project), "/", range="1h").text
    project.clock.now += DAY
    assert "Release 3 is inside its bands." in page(client(project), "/").text


def test_a_failed_read_is_an_error_with_retry(tmp_path):
    project = load(tmp_path, runs("1", 30) + runs("2", 30, T0 + DAY))
    visitor, table = client(project), project.home / "tables" / "counter_table"
    table.rename(tmp_path / "away")
    card = page(visitor, "/", 500).part("Behaviour")
    assert "The read failed" in card.text
    assert "inside" not in card.text.lower()
    assert "Retry" in page(visitor, "/release", 500).text
    (tmp_path / "away").rename(table)
    assert "Release 2 is inside its bands." in page(visitor, card.link("Retry")).text


def test_an_empty_home_says_how_to_begin_and_stays_empty(tmp_path):
    visitor = client(Project(tmp_path / "home", Settings()))
    for name in set(PAGES) - {"trace", "release"}:
        assert page(visitor, f"/{name}").all("div", **{"class": "empty"}), name
    for name in set(EXPORTS) - {"detections.csv"}:
        assert csv_rows(visitor.get(f"/{name}")) == [], name
    assert "behaviour run PATH" in page(visitor, "/release", 404).text
    assert not (tmp_path / "home").exists()


def test_the_trend_and_the_table_have_chips(project, visitor):
    listed, verdict = page(visitor, "/releases"), project.verdict()
    chips = [f"{len(verdict.outside)} of {len(verdict.judged)} outside", "Inside", "No baseline yet"]
    assert [row[:2] for row in listed.rows] == [list(pair) for pair in zip(["3.0", "2.0", "1.0"], chips, strict=True)]
    assert [item.text for item in listed.part("Trend").all("li")] == [" ".join(row[:2]) for row in listed.rows]
    under_cut = page(visitor, "/releases", cut="agent:billing")
    assert [(row[1], row[3]) for row in under_cut.rows] == [("Inside", "40"), ("Inside", "40"), (chips[2], "40")]
    assert "cut agent:billing" in page(visitor, under_cut.link("3.0")).text
    assert page(visitor, "/releases", cut="release:9").rows == []


@pytest.mark.slow
def test_many_releases_of_two_streams_are_each_listed_once(tmp_path):
    spans = [
        s
        for n in range(16)
        for name in ("a/b", None)
        for s in runs(f"v{n}", 1, T0 + n * HOUR, service=name, agent=name)
    ]
    visitor = client(load(tmp_path, spans, streams=["service"]))
    first = page(visitor, "/releases")
    links = [link for listed in (first, page(visitor, first.link("Older"))) for link in listed.part("Table").all("a")]
    links = [link["href"] for link in links if link.text.startswith("v")]
    assert len(links) == len(set(links)) == 32
    assert {page(visitor, link).all("h1")[0].text for link in links[:2]} == {"Release v15", "Release v15 a%2Fb"}
    assert len(page(visitor, "/").all("section", **{"aria-label": "Behaviour"})) == 2


def test_the_release_page_shows_the_verdict(visitor):
    shown = page(visitor, "/release")
    rows = {row[0]: row[1:] for row in shown.part("Behaviours").rows}
    # 80 of 120 runs make three calls where all made one.
    assert rows["Tool calls per run"][:5] == ["Outside", "", "2.33", "1.00", "0.80 to 1.20"]
    assert rows["Runs with a loop"][2:5] == ["66.7%", "0.0%", "0.0% to 5.0%"]
    statuses = [row[0] for row in rows.values()]
    assert statuses == sorted(statuses, reverse=True)
    assert len(shown.part("Behaviours").all("svg", role="img")) == len(rows)
    assert {row[0] for row in shown.part("Guards").rows} == {"Cost per run", "Time per run"}
    assert "Loop 80 runs" in shown.part("Fixed rules").text
    assert "Sensitivity: normal" in shown.text


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"against": "1.0"}, "outside its bands against 1.0"),
        ({"cut": "agent:billing"}, "inside its bands against 2.0"),
        ({"range": "24h"}, "25 traces against 120"),
        ({"since": iso(T0 + 13 * DAY)}, "48 traces against 120"),
        ({"until": iso(T0 + 10 * DAY)}, "Release 2.0 is inside"),
        ({"sensitivity": "low"}, "Sensitivity: low"),
        ({"release": "1"}, "Release 1.0: No baseline yet"),
        ({"release": "", "cut": "", "against": "", "range": "", "stream": ""}, "120 traces against 120"),
    ],
)
def test_the_url_sets_the_comparison(visitor, query, words):
    assert words in page(visitor, "/release", **query).text


def test_a_counter_the_cut_and_the_range_narrow_the_detections(visitor):
    shown = page(visitor, "/release", counter="has_loop")
    assert [row[0] for row in shown.part("Behaviours").rows] == ["Runs with a loop"]
    assert {tuple(row[2:6]) for row in shown.part("Detections").rows} == {
        ("Runs with a loop", "yes (band 0.0% to 5.0%)", "Against release 2.0", "Loop")
    }
    assert len(csv_rows(visitor.get(shown.link("Export CSV")[1:]))) == 80
    assert "76 to 80 of 80" in page(visitor, "/release", counter="has_loop", page=99).text
    assert len(page(visitor, "/release", counter="loop", range="24h").part("Detections").rows) == 17
    assert "No detection matches" in page(visitor, "/release", cut="agent:billing").text


def test_reasons_and_caps_are_told(tmp_path):
    blind = {"tool": "search", "input": None}
    spans = runs("1", 60, tools=[blind], models=0) + runs("2", 1100, T0 + DAY, tools=LOOP, models=0)
    shown = page(client(load(tmp_path, spans, sample_cap=1050)), "/release")
    rows = {row[0]: row[1:] for row in shown.rows}
    assert rows["Runs with a loop"][0].startswith("Needs content capture")
    assert rows["Cost per run"][0].startswith("No value on most runs")
    assert len(rows["Cost per run"]) == 1
    assert "holds the newest 1,050 traces" in shown.text
    assert "Loop Showing 1,000 of 1,100" in shown.text
    assert "More than 5,000 stored rows matched" in shown.text


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        ("/release", {"cut": "agnet:x"}, 400, "the nearest is 'agent'"),
        ("/release", {"counter": "lop"}, 400, "the nearest is 'loop'"),
        ("/release", {"range": "soon"}, 400, "not a duration"),
        ("/release", {"since": "today"}, 400, "not an ISO 8601 time"),
        ("/release", {"release": "9"}, 404, "no release '9'"),
        ("/traces", {"page": "two"}, 400, "a page is a number"),
        ("/traces.csv", {"cut": "?"}, 400, "cannot read the cut"),
        ("/trace", {"id": "nothing"}, 404, "no trace 'nothing'"),
        ("/trace", {}, 400, "give the id"),
        ("/nowhere", {}, 404, "No such page"),
    ],
)
def test_a_bad_request_names_its_cause_and_can_be_mended(visitor, path, query, status, words):
    shown = page(visitor, path, status, **query)
    assert words in shown.text
    fields = {field["name"]: field["value"] for field in shown.all("input")}
    assert fields == {name: value for name, value in query.items() if name != "page"}


def test_inside_never_stands_alone_over_a_finding(tmp_path):
    def release(name, start, loops):
        def tools(n):
            return [{"tool": "search", "input": "same"}] * 3 if loops and n % 50 == 0 else ["search"] * 3

        return runs(name, 1000, start, tools=tools, models=0, agent=lambda n: "small" if n % 25 == 0 else "large")

    project = load(tmp_path, release("1", T0, False) + release("2", T0 + DAY, True))
    visitor, (story, *_) = client(project), project.explain().stories
    assert (project.verdict().status, story.segment) == ("inside", "agent:small")
    for shown in (page(visitor, "/"), parse(report(project, {})), page(visitor, "/release")):
        assert "But the findings show" in shown.text
        assert story.text in shown.text
    assert "But the findings show" in page(visitor, "/traces", cut="release:2").text
    for part in ("Trend", "Table"):
        assert f"Inside, but {len(project.explain().findings)} finding" in page(visitor, "/releases").part(part).text
    assert "Not all of these were searched" in page(visitor, "/releases", cut="agent:large").text
    assert "Loop: 3 of 3" in page(visitor, shown.link(story.examples[0][:7])).text
    assert "outside its bands" in page(visitor, shown.link("Cut to agent:small")).text


def test_a_picture_is_to_scale():
    halves = (Interval(13, 12, 14), Interval(15, 14, 16))
    row = CounterVerdict("steps", None, "outside", 14, 10, 1, 2, halves)
    band, (first, second), off_scale = band_picture(row, common_reach([row]))
    width = band.high - band.middle
    assert [(edge - band.middle) / width for edge in (band.low, *first, *second)] == pytest.approx(
        [-1, 2, 3, 4, 4, 5, 6], abs=0.01
    )
    assert off_scale == [0, 0]
    far = row._replace(halves=(halves[0], Interval(500, 400, 600)))
    drawn = band_picture(far, common_reach([far]))
    assert drawn.off_scale == [0, 1]
    assert drawn.halves[1].high < 100


def test_the_report_has_the_pages_figures_and_needs_no_server(project, visitor, looping):
    file, live = parse(report(project, {})), page(visitor, "/release")
    assert file.part("Behaviours").rows == live.part("Behaviours").rows
    assert not file.all("form")
    assert not file.all("script")
    links = {link["href"] for link in file.all("a")} - {"#main"}
    assert f"https://viewer.example/t/{looping.trace_id}?full=1" in links
    assert all(link.startswith("https://viewer.example/") for link in links)


def test_a_verdicts_partition_links_to_the_page_of_that_day(own_project):
    add(own_project, runs("4 & 5/6", 96, T0 + 20 * DAY, every=HOUR // 2, tools=["search"]))
    cell = Cell(Release("", "4 & 5/6"), T0 // DAY + 20)
    settings = Settings(pages_url="https://ops.example/behaviour/")
    facts = VERDICTS_STAGE.describe(own_project.store.snapshot(), settings, [cell])[cell]
    base, _, path = facts["release_page_url"].partition("/behaviour")
    assert base == "https://ops.example"
    shown = page(client(own_project), path)
    assert "48 traces against 120" in shown.text
    assert shown.part("Behaviours").rows[0][-1] == f"{facts['largest_ratio']:.1f}"
