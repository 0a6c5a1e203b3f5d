"""The audit of stored data: projects, policies, receipts, controls, and the kept records."""

import threading

import pytest

from behaviour_assets import BehaviourError
from behaviour_assets.api.pipeline import out_of_date
from behaviour_assets.api.stages.threads import THREAD_STAGES
from behaviour_assets.model.threads import THREAD_AUDIT
from behaviour_assets.model.times import DAY, HOUR, MINUTE, SECOND
from tests.controls.plain import AT, project_with, root, take_in, with_settings

START = AT - 2 * HOUR
POLICY = {"score": "coherence"}


def turn(thread, trace=None, start=START, **fields):
    return root(trace or f"trace of {thread}", start, thread_id=thread, **fields)


def score(thread, value=0.9, time=START + HOUR, name="coherence", **fields):
    return {"thread_id": thread, "name": name, "value": value, "time": time, **fields}


def receipt(thread, ok=True, time=START + MINUTE, **fields):
    return {"thread_id": thread, "ok": ok, "time": time, **fields}


def states(project, by="thread_id", **options):
    audited = project.threads(**options)
    assert audited[by].is_unique
    return dict(zip(audited[by], audited["state"], strict=True))


def records(project):
    return project.store.snapshot().read(THREAD_AUDIT).to_pylist()


def has_work(project):
    return out_of_date(project.store.snapshot(), project.settings, project.clock())


def test_the_same_id_in_another_project_is_another_thread(tmp_path):
    turns = [turn("t", name, project=name) for name in ("shop", "bank", "lab")]
    scores = [score("t", project="shop"), score("t", project="bank"), score("t")]
    project = project_with(tmp_path, turns, scores, [receipt("t", project="shop"), receipt("t")], threads=POLICY)
    assert states(project, "project") == {"shop": "verified", "bank": "outcome_unverified", "lab": "scoring_overdue"}
    assert len({record["thread_hash"] for record in records(project)}) == 3


def test_a_project_may_be_left_out_where_the_id_is_unambiguous(tmp_path):
    project = project_with(
        tmp_path,
        [turn("named", project="shop"), turn("other", project="shop"), turn("bare"), turn("claimed twice")],
        [score("named"), score("other", project="bank"), score("bare", project="shop")],
        [score("claimed twice", project=name) for name in ("shop", "bank")],
        [receipt("named"), receipt("bare")],
        [{"thread_id": "named", "trace_id": "trace of named"}],
        [{"thread_id": "bare", "trace_id": "trace of bare", "project": "shop"}],
    )
    overdue = dict.fromkeys(["other", "claimed twice"], "scoring_overdue")
    assert states(project) == {"named": "verified", "bare": "verified", **overdue}
    assert project.threads(state="verified")["identity"].tolist() == ["expected"] * 2


def test_expected_turns(tmp_path):
    expected = [
        {"thread_id": "no id", "trace_id": "bare"},
        {"thread_id": "split", "trace_id": "first"},
        {"thread_id": "split", "trace_id": "second"},
        {"thread_id": "lost", "trace_id": "nowhere"},
        {"thread_id": "misrouted", "trace_id": "trace of misrouted", "project": "shop"},
        {"thread_id": "health", "trace_id": "trace of health"},
    ]
    spans = [turn(None, "bare"), turn("split", "first"), turn("new id", "second"), turn("misrouted", project="default")]
    project = project_with(tmp_path, [*spans, turn("health", agent="ping")], expected, expected, include="-agent:ping")
    audited = project.threads().fillna({"project": ""})
    columns = ["thread_id", "project", "state", "identity", "missing_turns", "stray_turns"]
    assert sorted(audited[columns].itertuples(index=False, name=None)) == [
        ("lost", "", "telemetry_missing", "expected", 1, 0),
        ("misrouted", "default", "scoring_overdue", "observed", 0, 0),
        ("misrouted", "shop", "telemetry_missing", "expected", 1, 0),
        ("new id", "", "scoring_overdue", "observed", 0, 0),
        ("no id", "", "thread_fragmented", "expected", 0, 1),
        ("split", "", "thread_fragmented", "expected", 0, 1),
    ]
    assert audited.set_index("thread_id")["observed_ids"]["split"] == ["new id", "split"]
    assert states(project, at=START - DAY)["lost"] == "telemetry_missing"


def test_a_turn_whose_trace_has_expired_is_not_missing(tmp_path):
    old = AT - 9 * DAY
    expected = [{"thread_id": "t", "trace_id": "old", "time": old}, {"thread_id": "t", "trace_id": "new"}]
    project = project_with(tmp_path, [turn("t", "old", old), turn("t", "new")], expected, retention_days=3)
    assert states(project) == {"t": "scoring_overdue"}


def test_the_latest_score_receipt_and_decision_decide(tmp_path):
    names = ["rescored", "revoked", "tied", "picked later"]
    project = project_with(
        tmp_path,
        [turn(name) for name in names],
        [score("rescored", 0.1, START + 61 * MINUTE), *map(score, names)],
        [receipt("revoked", False, START + HOUR), *map(receipt, names), receipt("tied", False)],
        [{"thread_id": "picked later", "selected": False}],
    )
    project.clock.now += SECOND
    take_in(project, [{"thread_id": "picked later", "selected": True}])
    expected = ["quality_alert", "outcome_unverified", "outcome_unverified", "verified"]
    assert states(project) == dict(zip(names, expected, strict=True))


def test_each_policy_has_its_own_score_and_cut(tmp_path):
    policies = [POLICY, {"score": "anger", "better": "lower", "threshold": 2, "cut": "metadata.plan:pro"}]
    project = project_with(
        tmp_path,
        [turn("pro", **{"metadata.plan": "pro"}), turn("free", agent="bot")],
        [score("pro"), score("pro", 4, name="anger"), score("free", 4, name="anger")],
        [{"thread_id": "lost", "trace_id": "nowhere"}],
        threads=policies,
    )
    assert states(project, policy="anger") == {"pro": "quality_alert", "lost": "telemetry_missing"}
    assert states(project, "policy", cut="thread:pro") == {"anger": "quality_alert", "coherence": "outcome_unverified"}
    assert states(project, cut="agent:bot") == {"free": "scoring_overdue"}
    for options, cause in [({"policy": "angry"}, "coherence, anger"), ({"state": "stale"}, "score_stale")]:
        with pytest.raises(BehaviourError, match=cause):
            project.threads(**options)


def test_a_policy_that_does_not_suit_its_score_fails_a_check_until_it_is_mended(tmp_path):
    project = project_with(tmp_path, [turn("t", start=AT - 3 * DAY)], [score("t", 1), score("u", 4)], threads=POLICY)

    def applies(project):
        return THREAD_STAGES[0].checks(project.store.snapshot(), project.settings, [])["policies_apply"].passed

    with pytest.raises(BehaviourError, match="has a value of 4"):
        project.threads()
    take_in(project, [turn("unrelated")])
    assert not applies(project)
    mended = with_settings(project, threads=POLICY | {"threshold": 4.5})
    mended.run()
    assert applies(mended)
    assert mended.thread_history("t")["state"].tolist() == ["quality_alert"]


def test_controls_watch_the_count_and_share_of_a_state(tmp_path):
    watching = {"model": "thread", "above": 0}
    controls = [
        watching | {"name": "count", "aggregation": "state_count", "state": "scoring_overdue"},
        watching | {"name": "share", "aggregation": "state_share", "state": "scoring_overdue"},
        watching | {"name": "none", "aggregation": "state_count", "state": "score_stale"},
        watching | {"name": "lost", "aggregation": "state_count", "state": "telemetry_missing", "cut": "agent:bot"},
    ]
    project = project_with(
        tmp_path,
        [turn("old", start=AT - 2 * DAY), turn("a"), turn("b"), turn("c")],
        [score("c")],
        [{"thread_id": "lost", "trace_id": "nowhere", "time": START}],
        controls=controls,
    )
    assert project.controls()["value"].tolist() == [2, 50, 0, 1]


def test_a_missing_turn_with_no_time_fails_a_control_at_an_earlier_look_too(tmp_path):
    lost = {"name": "lost", "model": "thread", "aggregation": "state_count", "state": "telemetry_missing", "above": 0}
    project = project_with(tmp_path, [turn("a")], [{"thread_id": "lost", "trace_id": "nowhere"}], controls=[lost])
    assert states(project, at=AT - HOUR)["lost"] == "telemetry_missing"
    assert [project.controls(at)["status"][0] for at in (AT - HOUR, AT + HOUR)] == ["fail", "fail"]


def test_records_follow_the_clock_and_keep_their_policy(tmp_path):
    first = POLICY | {"workspace": "acme", "evaluator": "judge", "rule_version": "1.10"}
    project = project_with(tmp_path, [turn("alice@example.com", start=AT - SECOND)], threads=first)
    assert project.threads()["changes_at"][0].value == AT + 15 * MINUTE
    # At 2 minutes the trace settles, which is work for other stages.
    for minutes, is_due in [(2, True), (14, False), (15, True), (19, False), (20, True), (600, False)]:
        project.clock.now = AT + minutes * MINUTE
        assert has_work(project) == is_due
        project.run()
    before = records(project)
    changed = with_settings(project, threads=first | {"cooldown": "1d"})
    changed.run()
    changed.clock.now += MINUTE
    changed.backfill()

    assert all(record in records(changed) for record in before)
    assert "alice" not in repr(records(changed))
    kept = changed.thread_history("alice@example.com")
    assert kept["state"].tolist() == ["active", "scoring_pending", "scoring_overdue", "active"]
    assert kept["cooldown_seconds"].tolist() == [900, 900, 900, 86_400]
    assert kept.loc[0, ["workspace", "evaluator", "rule_version", "threshold"]].tolist() == [
        "acme",
        "judge",
        "1.10",
        0.7,
    ]


def test_late_and_early_evidence_reaches_the_records(tmp_path):
    old = AT - 5 * DAY
    expected = [{"thread_id": "t", "trace_id": "a", "time": old}]
    project = project_with(tmp_path, expected, threads=POLICY)
    ahead = [receipt("t", time=AT + 8 * MINUTE)]
    for rows in ([turn("t", "a", old)], [score("t", time=old + HOUR)], ahead, [turn("unrelated")]):
        project.clock.now += MINUTE
        take_in(project, rows)
    project.clock.now = AT + 10 * MINUTE
    project.run()
    kept = project.thread_history("t")["state"].tolist()
    assert kept == ["telemetry_missing", "scoring_overdue", "outcome_unverified", "verified"]


def test_the_hash_depends_on_a_key_that_is_secret_or_given(tmp_path):
    def hash_in(name, **settings):
        return records(project_with(tmp_path / name, [turn("t")], threads=POLICY, **settings))[0]["thread_hash"]

    assert hash_in("a") != hash_in("b")
    assert hash_in("c", thread_hash_key="k" * 16) == hash_in("d", thread_hash_key="k" * 16)
    assert (tmp_path / "a/home/tables/thread-hash.key").stat().st_mode & 0o077 == 0


ASKED = []
HANGING = threading.Event()


def ticket_is_updated(key):
    ASKED.append(key)
    print("asking")
    if key == "hangs":
        HANGING.wait(60)
    if key == "raises":
        raise RuntimeError("the token is hunter2")
    return {"no": False, "vague": "yes"}.get(key, True)


def test_a_receipt_function_verifies_only_by_saying_yes_in_time(tmp_path, capsys):
    keys = ["yes", "no", "vague", "raises", "hangs", None]
    asking = {"receipt_function": f"{__name__}:ticket_is_updated", "correlation_key": "metadata.ticket"}
    project = project_with(
        tmp_path,
        [turn(f"t-{key}", **{"metadata.ticket": key}) for key in [*keys, "poor"]],
        [score("t-poor", 0.1), *(score(f"t-{key}") for key in keys)],
        threads=POLICY | asking | {"receipt_timeout": "1s"},
    )
    HANGING.set()
    assert sorted(ASKED) == sorted(filter(None, keys))
    kept = {key: project.thread_history(f"t-{key}").iloc[0] for key in keys}
    assert [key for key in keys if kept[key]["state"] != "outcome_unverified"] == ["yes"]
    assert kept["hangs"]["receipt_problem"] == "no answer in 1s"
    assert kept["raises"]["receipt_problem"] == "the check raised RuntimeError"
    assert not capsys.readouterr().out

    project.clock.now += HOUR
    project.run()
    assert project.thread_history("t-hangs")["state"].tolist() == ["outcome_unverified", "verified"]
    assert ASKED.count("yes") == 1
    with pytest.raises(BehaviourError, match="cannot import the receipt_function absent:check"):
        with_settings(project, threads=POLICY | {"receipt_function": "absent:check"}).threads()


def test_spans_that_begin_after_the_look_are_no_activity_yet(tmp_path):
    paused, running = turn("paused"), turn("running") | {"end": START + 100 * MINUTE}
    resumed = paused | {"span_id": "resumed", "start": START + 90 * MINUTE, "end": START + 91 * MINUTE}
    scores = [score(thread, time=START + 20 * MINUTE) for thread in ("paused", "running")]
    control = {"name": "fresh", "model": "metric", "source": "thread", "aggregation": "metric_count", "above": 5}
    project = project_with(tmp_path, [paused, resumed, running], scores, [receipt("paused")], controls=[control])
    assert states(project, at=START + HOUR) == {"paused": "verified", "running": "active"}
    assert project.controls(START + HOUR)["value"].tolist() == [1]
    assert states(project, at=AT)["paused"] == "score_stale"
    assert project.controls(AT)["status"].tolist() == ["no_data"]


def test_the_destination_is_asked_only_for_the_states_that_its_answer_decides(tmp_path):
    project = project_with(tmp_path, [turn("scored"), turn("unscored")], [score("scored")])

    def count(state):
        control = {"name": "n", "model": "thread", "aggregation": "state_count", "state": state, "above": 0}
        policy = POLICY | {"receipt_function": f"{__name__}:ticket_is_updated"}
        return with_settings(project, threads=policy, controls=[control]).controls()["value"].item()

    ASKED.clear()
    assert (count("scoring_overdue"), ASKED) == (1, [])
    assert (count("verified"), count("outcome_unverified")) == (1, 0)
    ASKED.clear()


def test_a_control_counts_a_thread_as_verified_only_under_all_its_policies(tmp_path):
    threads = ["sound", "unsafe", "unscored", "exempt"]
    safety = [score("sound", name="safety"), score("unsafe", 0.1, name="safety")]
    share = {"model": "thread", "aggregation": "state_share", "state": "verified", "below": 90}
    project = project_with(
        tmp_path,
        list(map(turn, threads)),
        [*map(score, threads), *safety],
        list(map(receipt, threads)),
        threads=[POLICY, {"score": "safety", "cut": "-thread:exempt"}],
        controls=[share | {"name": "all"}, share | {"name": "one", "policy": "coherence"}],
    )
    assert project.controls()[["status", "value"]].to_numpy().tolist() == [["fail", 50], ["pass", 100]]
