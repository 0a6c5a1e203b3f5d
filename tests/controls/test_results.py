"""What a control says where data is missing, odd or at the threshold."""

import json
import re

import pytest
from pydantic import ValidationError

from behaviour_assets import Settings
from behaviour_assets.api.controls import evaluate_controls
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.scores import stored_scores
from behaviour_assets.model.times import DAY, HOUR, MINUTE, SECOND, iso
from behaviour_assets.store.tables import STORED_SPANS
from tests.controls.plain import AT, project_with, root, take_in, with_settings
from tests.traces import add, load, run, trace_id

NOON = AT - HOUR


def result(project, model, aggregation, *, at=AT, settings=None, **fields):
    control = {"name": "it", "model": model, "aggregation": aggregation, **fields}
    control |= {} if "below" in fields else {"above": fields.get("above", 100)}
    kept = project.settings.model_dump(include={"include"}) | (settings or {})
    return evaluate_controls(Reader(with_settings(project, controls=[control], **kept), at))[0]


def outcome(*arguments, **fields):
    found = result(*arguments, **fields)
    return found.status, found.value


def child(trace, span, start=NOON, **fields):
    return root(trace, start, **fields) | {"span_id": span, "parent_id": "root"}


def score(value, time=NOON + MINUTE, name="quality", **target):
    return {"name": name, "value": value, "time": time, **target}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    spans = [
        *(root(name, NOON, agent="priced", cost=cost) for name, cost in {"a": 0.1, "b": 0.2}.items()),
        root("c", NOON, agent="mixed"),
        child("c", "known", kind="llm", model="gpt-4o", cost=2),
        child("c", "unknown", kind="llm", model="home-made", input_tokens=10, output_tokens=5),
        root("d", NOON, agent="free", release=None),
        child("d", "running", kind="tool", name="wait", release=None) | {"end": None},
        root("ping", NOON, agent="health", thread_id="pings"),
    ]
    scores = [
        score(0.9, trace_id="a"),
        score(0.2, trace_id="b"),
        score(0, trace_id="ping"),
        score(0, thread_id="pings"),
    ]
    return project_with(tmp_path_factory.mktemp("shop"), spans, scores, include="-agent:health")


def test_a_value_equal_to_the_threshold_passes(shop):
    for side in ("above", "below"):
        assert outcome(shop, "trace", "total_cost", cut="agent:priced", **{side: 0.3}) == ("pass", 0.3)
    assert result(shop, "trace", "total_cost", cut="agent:priced", above=0.29999).status == "fail"
    assert result(shop, "trace", "total_cost", cut="agent:priced", below=0.30001).status == "fail"


def test_no_errors_are_zero_only_among_real_traffic(shop):
    assert outcome(shop, "trace", "trace_count", cut="agent:priced status:error duration:>9", above=0) == ("pass", 0)
    assert outcome(shop, "span", "error_count", above=0) == ("pass", 0)
    assert outcome(shop, "trace", "trace_count", cut="agent:misspelt status:error", above=0) == ("no_data", None)
    assert outcome(shop, "trace", "avg_latency", cut="status:error") == ("no_data", None)


@pytest.mark.parametrize("model", ["trace", "span", "thread", "annotation"])
def test_silence_fails_a_minimum_and_passes_nothing(shop, model):
    assert outcome(shop, model, f"{model}_count", at=AT + 9 * DAY, below=1) == ("fail", None)
    assert outcome(shop, model, f"{model}_count", at=AT + 9 * DAY, above=1) == ("no_data", None)


@pytest.mark.parametrize("model", ["trace", "span"])
def test_a_total_that_lacks_prices_never_passes(shop, model):
    assert outcome(shop, model, "total_cost", above=2) == ("fail", 2.3)
    for limit in ({"above": 50}, {"below": 50}):
        unknown = result(shop, model, "total_cost", **limit)
        assert (unknown.status, unknown.value) == ("no_data", None)
        assert "home-made" in unknown.text
    assert outcome(shop, model, "total_cost", cut="agent:free") == ("no_data", None)


def test_a_running_span_has_no_latency_and_takes_its_traces_fields(shop):
    assert outcome(shop, "span", "span_count", cut="agent:free tool:wait") == ("pass", 1)
    assert outcome(shop, "span", "avg_latency", cut="kind:tool") == ("no_data", None)


def test_a_span_takes_labels_from_its_root_and_not_from_a_sibling(tmp_path):
    spans = [
        root("a", NOON, tags="canary", **{"metadata.plan": "pro"}),
        child("a", "rerank", tags="slow", **{"metadata.step": "rerank", "metadata.plan": "trial"}),
        child("a", "answer"),
    ]
    project = project_with(tmp_path, spans)
    counts = {"tag:canary": 3, "tag:slow": 1, "-tag:slow": 2, "metadata.plan:pro": 2, "metadata.step:rerank": 1}
    assert {cut: result(project, "span", "span_count", cut=cut).value for cut in counts} == counts


def test_a_score_that_names_only_a_span_finds_its_trace(tmp_path):
    spans = [root("a", NOON - 3 * DAY), child("a", "own", NOON - 3 * DAY), root("b", NOON - 3 * DAY)]
    project = project_with(tmp_path, spans)
    note = {"name": "quality", "annotator_kind": "LLM", "updated_at": iso(NOON)}
    notes = [note | {"span_id": span, "result": {"score": value}} for span, value in {"own": 1, "root": 0}.items()]
    (tmp_path / "phoenix.json").write_text(json.dumps(notes))
    assert not project.run(tmp_path / "phoenix.json").rejects
    assert result(project, "metric", "avg_score", source="span").value == 0.5
    assert result(project, "metric", "avg_score", source="span", cut="release:1").value == 1


def test_include_keeps_traces_and_their_scores_out(shop):
    assert result(shop, "trace", "trace_count").value == 4
    assert result(shop, "metric", "avg_score", source="trace").value == 0.55
    assert result(shop, "metric", "avg_score", source="thread").status == "no_data"


def test_a_threshold_gives_scores_a_flag(shop):
    assert result(shop, "trace", "pass_rate").status == "no_data"
    for rule, rate in [(0.9, 50), (0.2, 100), ({"threshold": 0.1, "better": "lower"}, 0)]:
        settings = {"score_thresholds": {"quality": rule}}
        assert result(shop, "trace", "pass_rate", settings=settings).value == rate
        assert result(shop, "metric", "failure_rate", source="trace", settings=settings).value == 100 - rate


def test_a_stale_thread_score_is_left_out_in_its_own_project_alone(tmp_path):
    turns = [root(name, NOON, thread_id="t", project=name) for name in ("shop", "bank")]
    scores = [score(0.9, thread_id="t", project="shop"), score(0.5, thread_id="t", project="bank")]
    project = project_with(tmp_path, turns, scores, scores)
    assert result(project, "metric", "avg_score", source="thread").value == 0.7
    take_in(project, [root("again", NOON + 2 * MINUTE, thread_id="t", project="shop")])
    assert result(project, "metric", "avg_score", source="thread").value == 0.5
    assert result(project, "metric", "avg_score", source="thread", at=NOON + 90 * SECOND).value == 0.7
    assert sorted(stored_scores(project.store.snapshot(), 0, AT)["value"].to_pylist()) == [0.5, 0.9]


def test_experiments_are_test_runs_and_reviews_count_only_by_name(tmp_path):
    loop = [{"tool": "search", "input": "same"}] * 3
    project = load(tmp_path, run("real", NOON, tools=loop), now=AT - 1)
    add(project, run("trial", NOON, experiment="e1"))
    take_in(project, [score(1, trace_id=trace_id("real")), score(0, trace_id=trace_id("trial"))])
    project.review(trace_id("real"), "loop", "real-change")
    assert result(project, "trace", "trace_count").value == 1
    assert result(project, "metric", "avg_score", source="trace").value == 1
    assert result(project, "metric", "avg_score", source="test_run").value == 0
    assert result(project, "annotation", "annotation_count").status == "no_data"
    assert result(project, "annotation", "annotation_count", cut="name:behaviour-review.loop").value == 1


def test_a_control_that_raises_stops_no_other(tmp_path):
    controls = [
        {"name": model, "model": model, "aggregation": f"{model}_count", "above": 5} for model in ("span", "trace")
    ]
    project = project_with(tmp_path, [root("a", NOON)], controls=controls)
    for file in (project.home / "tables" / STORED_SPANS.name).rglob("*.parquet"):
        file.write_bytes(b"damaged")
    assert project.controls()["status"].tolist() == ["error", "pass"]


def test_per_release_takes_the_newest_release_at_the_time(tmp_path):
    project = project_with(tmp_path, [root("a", NOON - HOUR), root("b", NOON, release="2", error="boom")])
    assert result(project, "trace", "error_rate").value == 50
    assert result(project, "trace", "error_rate", per_release=True).value == 100
    assert result(project, "trace", "error_rate", per_release=True, at=NOON).value == 0
    assert result(project, "trace", "error_rate", per_release=True, at=NOON - DAY).status == "no_data"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"aggregation": "p95_latency"}, "the nearest is p9"),
        ({"below": 1}, "either `above` or `below`"),
        ({"above": None}, "either `above` or `below`"),
        ({"above": 101}, "in percent"),
        ({"window": "2d"}, "2d is longer"),
        ({"cut": "kind:llm"}, "no key 'kind'"),
        ({"aggregation": "unique_metadata_values"}, "`key`"),
        ({"model": "metric", "aggregation": "avg_score"}, "needs its `source`"),
        ({"model": "thread", "aggregation": "state_count", "state": "active", "channels": "a"}, "never pages"),
        ({"model": "thread", "aggregation": "state_count", "state": "stale"}, "a state is one of"),
    ],
)
def test_bad_settings_name_their_cause(fields, cause):
    with pytest.raises(ValidationError, match=re.escape(cause)):
        Settings(controls=[{"name": "it", "model": "trace", "aggregation": "error_rate", "above": 5} | fields])


@pytest.mark.parametrize("key", ["plan", "metadata.plan"])
def test_a_metadata_key_may_be_spelled_as_its_column(tmp_path, key):
    project = project_with(tmp_path, [root(plan, AT - DAY, **{"metadata.plan": plan}) for plan in ("free", "pro")])
    assert result(project, "trace", "unique_metadata_values", key=key).value == 2
