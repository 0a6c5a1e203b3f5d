import random
from collections import Counter

import pytest

from tests.analysis.spans import count, count_all, root, row, tools


def test_steps_are_all_spans_and_calls_go_by_kind():
    trace = count(root(), row("m", kind="llm"), row("r", kind="retriever"), row("o"), *tools("a", "b", "a"))
    assert (trace["steps"], trace["model_calls"], trace["tool_calls"]) == (7, 1, 3)
    assert dict(zip(trace["tools"], trace["tool_counts"], strict=True)) == {"a": 2, "b": 1}
    assert trace["tool_spans"] == ["s0", "s1"]


def test_an_error_of_any_span_is_an_error_but_no_tool_error():
    trace = count(root(), row("m", kind="llm", error=True), *tools("a"))
    assert (trace["has_error"], trace["has_tool_error"], trace["tool_errors"]) == (True, False, 0)
    assert trace["error_span"] == "m"


def test_tool_errors_point_to_the_first_of_each_class():
    unclassed = row("x", at=9, kind="tool", tool="c", error=True)
    trace = count(root(), *tools("a", ("a", 1, "timeout"), ("b", 2, "timeout"), ("b", 3, "environment")), unclassed)
    assert trace["tool_errors"] == 4
    spans = [trace[f"{name}_span"] for name in ("timeout", "invalid_arguments", "environment", "unknown")]
    assert spans == ["s1", None, "s3", "x"]


def test_a_retry_follows_a_failed_call_of_the_same_tool():
    failed = ("a", 1, "timeout")
    assert count(*tools(failed, "a", "a"))["tool_retries"] == 1
    assert count(*tools(failed, "b", "a"))["tool_retries"] == 0
    assert count(*tools(failed, failed, "a"), row("m", at=0.5, kind="llm"))["tool_retries"] == 2


def test_the_longest_run_is_of_one_name_whatever_the_input():
    trace = count(*tools("a", "a", "b", "b", "b", "a"))
    assert (trace["longest_tool_run"], trace["longest_run_span"]) == (3, "s2")


def test_three_of_one_call_anywhere_in_a_run_are_a_loop():
    twice = count(*tools(("a", 1), ("b", 1), ("a", 2), ("a", 1)))
    assert (twice["max_call_repeats"], twice["has_loop"], twice["loop_span"]) == (2, False, None)
    thrice = count(*tools(("a", 1), "b", ("a", 1), "b", ("a", 1), ("a", 1)))
    assert (thrice["max_call_repeats"], thrice["has_loop"], thrice["loop_span"]) == (4, True, "s4")


def test_repeats_without_content_are_empty_and_without_tools_are_zero():
    hidden = count(*tools(*[("a", None)] * 4))
    assert (hidden["max_call_repeats"], hidden["has_loop"]) == (None, None)
    assert count(*tools(*[("a", None)] * 4, ("a", 1)))["max_call_repeats"] == 1
    assert (count(root())["max_call_repeats"], count(root())["has_loop"]) == (0, False)


def test_polling_tools_are_left_out_of_repeats_only():
    trace = count(*tools(*[("poll", 1)] * 5), polling_tools=["poll"])
    assert (trace["max_call_repeats"], trace["has_loop"], trace["longest_tool_run"]) == (0, False, 5)


def test_order_counters_read_2000_calls_and_repeats_read_all():
    trace = count(*tools(*[("a", 1, "timeout")] * 2100))
    assert (trace["tool_retries"], trace["longest_tool_run"], trace["max_call_repeats"]) == (1999, 2000, 2100)


def test_calls_are_ordered_by_start_then_end_then_span_id():
    a, b = {"kind": "tool", "tool": "a"}, {"kind": "tool", "tool": "b"}
    assert count(row("1", seconds=1, **a), row("2", seconds=3, **b), row("3", seconds=2, **a))["longest_tool_run"] == 2
    assert count(row("1", **a), row("3", **a), row("2", **b))["longest_tool_run"] == 1


@pytest.mark.parametrize(
    ("status", "exit_"),
    [
        ("submitted", "normal"),
        ("Done", "normal"),
        ("exit_cost", "cost_limit"),
        ("MaxTurnsExceeded", "cost_limit"),
        ("context_limit", "context_limit"),
        ("submitted (exit_format)", "format_limit"),
        ("exit_forfeit", "early_exit"),
        ("gave_up", "early_exit"),
        ("something else", None),
        (None, None),
    ],
)
def test_exit_statuses(status, exit_):
    assert count(root(exit_status=status), exit_statuses={"GAVE_UP": "early_exit"})["exit"] == exit_


@pytest.mark.parametrize("name", ["GraphInterrupt", "langgraph.errors.GraphInterrupt", "ParentCommand"])
def test_a_pause_for_approval_is_no_error(name):
    paused = row("s", kind="tool", tool="ask", error=True, error_type=name)
    assert not count(root(), paused)["has_error"]
    assert count(root(), paused, control_flow_errors=["Other"])["tool_errors"] == 1


def test_a_tool_call_recorded_twice_is_one_call_and_two_steps():
    call = {"kind": "tool", "tool": "a", "input_digest": 1}
    inner = row("in", "out", **call, error=True, error_class="timeout")
    trace = count(row("out", **call), inner, row("inmost", "in", **call))
    assert (trace["steps"], trace["tool_calls"], trace["max_call_repeats"]) == (3, 1, 1)
    assert (trace["tool_errors"], trace["timeout_span"]) == (1, "out")
    assert count(row("out", **call), row("in", "out", **call | {"input_digest": 2}))["tool_calls"] == 2
    assert count(row("out", **call), row("in", "out", **call | {"tool": "b"}))["tool_calls"] == 2
    assert count(row("out", **call), row("between", "out"), row("in", "between", **call))["tool_calls"] == 2


def plain_counters(spans):
    calls = sorted((s for s in spans if s["kind"] == "tool"), key=lambda s: (s["start"], s["end"], s["span_id"]))
    retries = longest = length = 0
    previous = None
    for call in calls:
        same = previous is not None and previous["tool"] == call["tool"]
        retries += same and previous["error"]
        length = length + 1 if same else 1
        longest = max(longest, length)
        previous = call
    repeats = Counter((call["tool"], call["input_digest"]) for call in calls if call["input_digest"] is not None)
    most = max(repeats.values()) if repeats else None if calls else 0
    used = Counter(call["tool"] for call in calls)
    return {
        "steps": len(spans),
        "model_calls": sum(span["kind"] == "llm" for span in spans),
        "tool_calls": len(calls),
        "tool_errors": sum(call["error"] for call in calls),
        "has_tool_error": any(call["error"] for call in calls),
        "has_error": any(span["error"] for span in spans),
        "tool_retries": retries,
        "longest_tool_run": longest,
        "max_call_repeats": most,
        "has_loop": None if most is None else most >= 3,
        "tools": sorted(used),
        "tool_counts": [used[tool] for tool in sorted(used)],
        "tool_error_span": next((call["span_id"] for call in calls if call["error"]), None),
        "duration": (max(span["end"] for span in spans) - min(span["start"] for span in spans)) / 1e9,
    }


@pytest.mark.parametrize("seed", range(10))
def test_counters_agree_with_a_plain_loop(seed):
    rng = random.Random(seed)
    traces = {
        f"t{number}": [
            row(
                f"s{place}",
                at=rng.randrange(8),
                seconds=rng.randrange(3),
                trace_id=f"t{number}",
                kind=rng.choice(["tool", "tool", "tool", "llm", "other", None]),
                tool=rng.choice("abc"),
                input_digest=rng.choice([None, 1, -(2**63), 2**63 - 1]),
                error=rng.random() < 0.3,
            )
            for place in range(rng.randint(1, 20))
        ]
        for number in range(150)
    }
    deliveries = [span for spans in traces.values() for span in spans]
    deliveries += rng.choices(deliveries, k=300)
    rng.shuffle(deliveries)
    counted = count_all(deliveries)
    assert counted.keys() == traces.keys()
    for name, spans in traces.items():
        expected = plain_counters(spans)
        assert {field: counted[name][field] for field in expected} == expected


def test_an_input_that_one_record_lacks_hides_no_distinct_calls():
    wrapper = row("out", kind="tool", tool="a")
    inner = [row(f"in{n}", "out", kind="tool", tool="a", input_digest=n) for n in range(3)]
    assert (count(wrapper, inner[0])["tool_calls"], count(wrapper, inner[0])["max_call_repeats"]) == (1, 1)
    assert count(wrapper, *inner)["tool_calls"] == 4
