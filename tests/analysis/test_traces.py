import json
from itertools import permutations

from behaviour_assets.model.times import MINUTE, SECOND
from tests.analysis.spans import count, count_all, root, row
from tests.traces import T0


def test_a_trace_runs_from_its_earliest_start_to_its_latest_end():
    trace = count(root(at=5, seconds=2), row("a", at=3, seconds=1), row("b", at=6, seconds=4))
    assert (trace["start"], trace["end"], trace["duration"]) == (T0 + 3 * SECOND, T0 + 10 * SECOND, 7)


def test_a_trace_settles_two_minutes_after_its_newest_span_or_fifteen_while_it_runs():
    assert count(root(seconds=0))["settles_at"] == T0 + 2 * MINUTE
    assert count(row("a", seconds=0))["settles_at"] == T0 + 15 * MINUTE
    assert count(root(seconds=None))["settles_at"] == T0 + 15 * MINUTE
    assert count(row("a", seconds=0), settle_without_root="1h")["settles_at"] == T0 + 60 * MINUTE


def test_a_gateway_does_not_label_the_agent_behind_it():
    gateway = root(kind="other", release="gateway-9", service="gateway", agent="front", thread_id="outer")
    agent = row("a", at=2, kind="agent", release="1.0", service="bot", agent="bot", thread_id="inner", user_id="u")
    trace = count(gateway, row("early", at=1, release="proxy-1"), agent)
    assert (trace["release"], trace["service"]) == ("1.0", "bot")
    assert (trace["agent"], trace["thread_id"], trace["user_id"]) == ("front", "outer", "u")
    assert count(gateway, row("early", at=-1, release="proxy-1"))["release"] == "gateway-9"
    assert count(root(), row("late", at=2, release="b"), row("early", at=1, release="a"))["release"] == "a"


def test_a_label_only_fills_in_for_a_trace_with_no_release():
    assert count(root(fallback_release="label"), row("a", release="own"))["release"] == "own"
    assert count(root(fallback_release="label"))["release"] == "label"
    first, second = root(fallback_release="a", batch=1, reading=0), root(fallback_release="b", batch=2, reading=0)
    assert count(first, second)["release"] == "a"
    assert count(first, second | {"reading": 1})["release"] == "b"
    assert count(first, root(batch=2, reading=1))["release"] == "a"


def test_repeats_merge_field_by_field_in_any_order():
    deliveries = [
        root(seconds=None, user_id="only here", agent="z", thread_id="z"),
        root(seconds=5, agent="a", thread_id="a"),
        root(seconds=5, thread_id="b"),
    ]
    for order in permutations(deliveries):
        trace = count(*order)
        assert (trace["steps"], trace["duration"]) == (1, 5)
        assert (trace["user_id"], trace["agent"], trace["thread_id"]) == ("only here", "a", "b")


def test_a_later_reading_supersedes_an_earlier_one():
    trace = count(root(release="z", agent="wrong", reading=0), root(release="a", reading=1))
    assert (trace["release"], trace["agent"]) == ("a", None)


def test_the_same_span_id_in_another_trace_is_another_span():
    counted = count_all([root(), root(trace_id="other"), row("a", trace_id="other")])
    assert {name: trace["steps"] for name, trace in counted.items()} == {"t": 1, "other": 2}


def test_a_trace_record_gives_fields_and_is_no_step():
    record = row("", None, at=-50, release="1.0", thread_id="th", experiment=True, tags='["x"]')
    trace = count(record, root(seconds=3))
    assert (trace["release"], trace["thread_id"], trace["experiment"], trace["tags"]) == ("1.0", "th", True, '["x"]')
    assert (trace["steps"], trace["duration"], trace["has_error"]) == (1, 3, False)
    assert count(record | {"error": True}, root())["has_error"]


def test_a_turn_with_no_spans_is_activity_in_its_thread_but_in_no_release():
    turn = row("", None, seconds=4, release="1.0", fallback_release="x", thread_id="th")
    counted = count_all([turn, row("", None, trace_id="no thread", release="1.0")])
    assert [(t["thread_id"], t["duration"], t["release"]) for t in counted.values()] == [("th", 4, None)]


def test_tags_are_united_and_the_root_wins_in_metadata():
    child = row("a", at=-1, tags='["b", "c"]', metadata='{"plan": "child", "node": "n"}')
    trace = count(root(tags='["a", "b"]', metadata='{"plan": "root"}'), child)
    assert json.loads(trace["tags"]) == ["a", "b", "c"]
    assert json.loads(trace["metadata"]) == {"plan": "root", "node": "n"}


def test_streams_never_share_a_label():
    def label(agent, environment):
        return count(root(agent=agent, environment=environment), streams=["agent", "environment"])["stream"]

    assert label("bot", "prod") == "bot/prod"
    assert len({label("a/b", "c"), label("a", "b/c"), label("a%2Fb", "c"), label(None, "a"), label("a", None)}) == 5


def test_include_keeps_other_traffic_out():
    assert not count(root(agent="health"), include="-agent:health")["included"]
    assert count(root(agent="bot"), include="-agent:health")["included"]


def test_deep_chains_and_cycles_are_counted():
    chain = [row(f"s{n}", f"s{n - 1}", kind="llm", input_tokens=5, cost=0.5) for n in range(10_000)]
    assert (count(*chain)["model_calls"], count(*chain)["cost"]) == (1, 0.5)
    cycle = [row("a", "b", kind="tool", tool="x"), row("b", "a", kind="tool", tool="x"), row("c", "c", kind="llm")]
    trace = count(*cycle)
    assert (trace["steps"], trace["tool_calls"], trace["model_calls"]) == (3, 2, 1)


def test_the_metadata_of_repeats_merges_key_by_key():
    deliveries = [
        root(seconds=1, metadata='{"a": "x", "b": "z"}'),
        root(metadata='{"b": "y"}'),
        root(),
        row("c"),
        row("c"),
    ]
    for order in permutations(deliveries):
        assert json.loads(count(*order)["metadata"]) == {"a": "x", "b": "y"}
