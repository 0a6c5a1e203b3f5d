"""From files to counters: the same runs, and the usual miscounts, in every format."""

import time
from dataclasses import replace

import pandas as pd
import pytest

from behaviour_assets.api.project import Project
from behaviour_assets.model.settings import Settings
from benchmarks.readers import WRITERS, Step, steps
from tests.readers.support import START, read_files

SECOND = 10**9
SETTINGS = Settings(
    release_key="version",
    polling_tools="wait",
    prices={"own": {"input": 10, "output": 20, "cache_read": 1}},
)


def tool(span, parent=1, name="search", **fields):
    return Step("", f"{span:016x}", f"{parent:016x}", "tool", name, span * SECOND, (span + 1) * SECOND, **fields)


def model(span, parent=1, name="own", **fields):
    return replace(tool(span, parent, name, model=name, **fields), kind="llm")


def root(**fields):
    return Step("", f"{1:016x}", None, "agent", "bot", 0, 60 * SECOND, **fields)


CASES = {
    "a parent repeats its children's usage": (
        [root(tokens=(30, 3), cost=0.3), model(2, tokens=(10, 1), cost=0.1), model(3, tokens=(20, 2), cost=0.2)],
        {"model_calls": 2, "cost": pytest.approx(0.3)},
    ),
    "two instrumentors record one call": (
        [root(), model(2, tokens=(10, 1), cost=0.1), model(3, 2, tokens=(10, 1), cost=0.1),
         tool(4, input={"q": 1}), tool(5, 4, input={"q": 1})],
        {"steps": 5, "model_calls": 1, "tool_calls": 1, "cost": pytest.approx(0.1)},
    ),
    "cached tokens have their own rate, once": (
        [root(), model(2, tokens=(1000, 100), cached=800)],
        {"cost": pytest.approx((200 * 10 + 800 * 1 + 100 * 20) / 1e6)},
    ),
    "an unknown model has no price": (
        [root(), model(2, tokens=(10, 1), cost=0.1), model(3, name="homemade-7", tokens=(10, 1))],
        {"model_calls": 2, "cost": None},
    ),
    "a span is delivered many times": (
        [root(), *[tool(2, input={"q": 1})] * 3],
        {"steps": 2, "tool_calls": 1, "has_loop": 0},
    ),
    "a pause for approval is no error": (
        [root(error="ParentCommand"), tool(2, error="GraphInterrupt")],
        {"tool_errors": 0, "has_error": 0},
    ),
    "a tool fails with an OK status": (
        [root(), tool(2, output={"content": [], "isError": True}), tool(3, output={"isError": False})],
        {"tool_errors": 1, "tool_retries": 1},
    ),
    "redacted inputs are no loop": (
        [root(), *(tool(span, input="__REDACTED__") for span in (2, 3, 4))],
        {"tool_calls": 3, "has_loop": None},
    ),
    "a loop is one": (
        [root(), *(tool(span, input={"q": "é"}) for span in (2, 3, 4))],
        {"max_call_repeats": 3, "has_loop": 1},
    ),
    "a polling tool is exempt": (
        [root(), tool(2, input={"q": 1}), *(tool(span, name="wait", input={"job": 1}) for span in (3, 4, 5))],
        {"tool_calls": 4, "has_loop": 0},
    ),
}  # fmt: skip


def trace_id(format_, number):
    return f"{list(WRITERS).index(format_) + 1:016x}{number:016x}"


@pytest.fixture(scope="module")
def counters(tmp_path_factory):
    """Every case and the generated runs, written once in each format, in one folder."""
    folder = tmp_path_factory.mktemp("formats")
    generated = steps(20)
    numbers = {trace: number for number, trace in enumerate(dict.fromkeys(step.trace for step in generated), 100)}
    for name, write in WRITERS.items():
        runs = [replace(step, trace=trace_id(name, numbers[step.trace])) for step in generated]
        for number, (spans, _) in enumerate(CASES.values()):
            runs += [replace(s, trace=trace_id(name, number), start=START + s.start, end=START + s.end) for s in spans]
        (folder / name).write_bytes(write(runs))
    project = Project(tmp_path_factory.mktemp("home"), SETTINGS, clock=lambda: max(time.time_ns(), 2 * START))
    summary = project.run(folder)
    assert (summary.rejects, summary.notes, summary.unpriced_models) == ([], {}, ["homemade-7"])
    return project.counters().set_index("trace_id")


@pytest.mark.parametrize("case", CASES)
def test_in_every_format(counters, case):
    expected = CASES[case][1]
    rows = {name: counters.loc[trace_id(name, list(CASES).index(case))] for name in WRITERS}
    found = {name: {key: None if pd.isna(row[key]) else row[key] for key in expected} for name, row in rows.items()}
    assert found == dict.fromkeys(WRITERS, expected)


@pytest.mark.parametrize("name", list(WRITERS)[1:])
def test_the_same_runs_give_the_same_counters(counters, name):
    def generated(format_):
        rows = counters.loc[[trace_id(format_, number) for number in range(100, 120)]]
        return rows.drop(columns=["agent", "service", "environment"], errors="ignore").reset_index(
            drop=True
        )  # not in all

    assert set(generated(name)["release"]) == {"2.9", "2.10"}
    pd.testing.assert_frame_equal(generated(name), generated("otlp.jsonl"))


@pytest.mark.parametrize("name", WRITERS)
def test_errors_are_classed_and_no_content_is_kept(tmp_path, name):
    spans = [root(exit="exit_cost"), tool(2, input={"q": "SECRET"}, output={"a": "SECRET"}, error="TimeoutError")]
    path = tmp_path / name
    path.write_bytes(WRITERS[name]([replace(s, trace="a" * 32, start=START, end=START) for s in spans]))
    rows = read_files(path).tables["spans"]
    assert [(row["error_type"], row["error_class"]) for row in rows if row["error"]] == [("TimeoutError", "timeout")]
    assert {row["exit_status"] for row in rows} == {"exit_cost", None}
    assert "SECRET" not in str(rows)
    assert "call failed" not in str(rows)
