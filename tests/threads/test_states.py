"""Each state, both sides of each boundary, and what it takes to be verified."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from behaviour_assets import BehaviourError
from behaviour_assets.api.thread_replay import SHIPPED_CASES, Case, replay_cases, state_of
from behaviour_assets.model.settings.threads import ThreadPolicy
from behaviour_assets.model.threads import STATES
from behaviour_assets.model.times import SECOND, iso
from tests.commands import behaviour
from tests.traces import T0

TICK = 0.001


def time(seconds):
    return T0 + round(seconds * 1000) * SECOND // 1000


def state(at=5000, turns=((0, 10),), score=(0.9, 1000), receipt=(True, 20), selected=None, **policy):
    """Times are seconds. By default the thread is verified."""
    case = Case(
        name="thread",
        expect="verified",
        turns=[{"start": iso(time(turn[0])), "end": iso(time(turn[1])), **dict(*turn[2:])} for turn in turns],
        score=score and {"value": score[0], "time": iso(time(score[1]))},
        receipt=receipt and {"ok": receipt[0], "time": iso(time(receipt[1]))},
        selected=selected,
    )
    return state_of(case, ThreadPolicy(**policy), time(at))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, "verified"),
        # The cooldown, then the grace period.
        ({"score": None, "at": 910 - TICK}, "active"),
        ({"score": None, "at": 910}, "scoring_pending"),
        ({"score": None, "at": 1210 - TICK}, "scoring_pending"),
        ({"score": None, "at": 1210}, "scoring_overdue"),
        ({"score": None, "at": 100, "cooldown": "1m", "grace": "30s"}, "scoring_overdue"),
        # The score against the last activity, and against the time of the look.
        ({"score": (0.9, 10 - TICK)}, "score_stale"),
        ({"score": (0.9, 10)}, "verified"),
        ({"score": (0.9, 5), "at": 1000}, "score_stale"),
        ({"at": 1000 - TICK}, "scoring_pending"),
        ({"at": 1000}, "verified"),
        # The threshold.
        ({"score": (0.7, 1000)}, "verified"),
        ({"score": (0.6999, 1000)}, "quality_alert"),
        ({"score": (0.3, 1000), "better": "lower", "threshold": 0.3}, "verified"),
        ({"score": (0.31, 1000), "better": "lower", "threshold": 0.3}, "quality_alert"),
        # The receipt against the start of the last turn, and against the time of the look.
        ({"receipt": (True, -TICK)}, "outcome_unverified"),
        ({"receipt": (True, 0)}, "verified"),
        ({"receipt": (True, 5000)}, "verified"),
        ({"receipt": (True, 5000 + TICK)}, "outcome_unverified"),
        ({"receipt": (False, 20)}, "outcome_unverified"),
        ({"receipt": None}, "outcome_unverified"),
        # A later turn, present or missing, against the time of the look.
        ({"turns": [(0, 10), (5000 + TICK, 5010)]}, "verified"),
        ({"turns": [(0, 10), (5000, 5010)]}, "active"),
        ({"turns": [(0, 10), (100, 9000)]}, "active"),
        ({"turns": [(0, 10), (5000 + TICK, 5010, {"arrived": False})]}, "verified"),
        ({"turns": [(0, 10), (5000, 5010, {"arrived": False})]}, "telemetry_missing"),
        # Sampling.
        ({"selected": False}, "coverage_excluded"),
        ({"score": None, "sampling_rate": 0.5}, "coverage_excluded"),
        ({"score": None, "sampling_rate": 0.5, "selected": True}, "scoring_overdue"),
        ({"sampling_rate": 0.5}, "verified"),
        # Precedence, where two states apply.
        ({"turns": [(0, 10, {"thread_id": "other"}), (1, 2, {"arrived": False})]}, "telemetry_missing"),
        ({"turns": [(0, 10, {"thread_id": "other"})], "at": 20}, "thread_fragmented"),
        ({"selected": False, "at": 20}, "active"),
        ({"selected": False, "score": None, "at": 1000}, "coverage_excluded"),
        ({"score": (0.1, 5)}, "score_stale"),
        ({"score": (0.1, 1000), "receipt": None}, "quality_alert"),
    ],
)
def test_states_and_their_boundaries(facts, expected):
    assert state(**facts) == expected


def test_another_scale_needs_its_own_threshold():
    with pytest.raises(BehaviourError, match="give it a `threshold`"):
        state(score=(2, 1000))
    assert state(score=(2, 1000), threshold=4) == "quality_alert"


@st.composite
def verified_threads(draw):
    starts = draw(st.lists(st.integers(0, 3000), min_size=1, max_size=4))
    turns = [(start, start + draw(st.integers(0, 99)), {"expected": draw(st.booleans())}) for start in starts]
    last, cooldown = max(turn[1] for turn in turns), draw(st.integers(1, 2000))
    at = last + cooldown + draw(st.integers(0, 500))
    return {
        "at": at,
        "turns": turns,
        "score": (draw(st.floats(0.7, 1)), draw(st.integers(last, at))),
        "receipt": (True, draw(st.integers(max(starts), at))),
        "selected": draw(st.sampled_from([None, True])),
        "cooldown": cooldown,
        "grace": draw(st.integers(0, 600)),
        "sampling_rate": draw(st.sampled_from([0.1, 1])),
    }


@settings(max_examples=100, deadline=None, database=None)
@given(verified_threads(), st.integers(1, 600), st.data())
def test_verified_is_unreachable_without_any_one_of_the_four_facts(facts, by, data):
    turns, at = facts["turns"], facts["at"]
    last_start, last_end = (max(turn[side] for turn in turns) for side in (0, 1))
    without = {
        "identity": [{"turns": [*turns, (0, 0, fault)]} for fault in ({"arrived": False}, {"thread_id": "other"})],
        "eligibility": [{"selected": False}, {"cooldown": at - last_end + by}],
        "a fresh score": [{"score": score} for score in (None, (1, last_end - by), (1, at + by), (0.69, at))],
        "an outcome": [{"receipt": r} for r in (None, (False, at), (True, last_start - by), (True, at + by))],
    }
    assert state(**facts) == "verified"
    for fact, ways in without.items():
        assert state(**facts | data.draw(st.sampled_from(ways))) != "verified", fact


def test_the_shipped_cases_are_one_per_state():
    outcomes = replay_cases(SHIPPED_CASES)
    assert [outcome.state for outcome in outcomes] == [outcome.expected for outcome in outcomes] == list(STATES)


def test_a_surprise_in_a_replay_is_told_and_fails_the_command(tmp_path):
    cases = behaviour(tmp_path, "threads", "--cases", "--json").stdout
    (tmp_path / "cases.json").write_text(cases)
    behaviour(tmp_path, "threads", "--replay", "cases.json")
    (tmp_path / "cases.json").write_text(cases.replace('"value": 0.92', '"value": 0.2'))
    assert "is quality_alert, not verified" in behaviour(tmp_path, "threads", "--replay", "cases.json", status=2).stderr


@pytest.mark.parametrize("text", ["", "cases: []", "at: noon", "- a list", "{"])
def test_a_file_with_no_cases_does_not_pass(tmp_path, text):
    (tmp_path / "cases.yaml").write_text(text)
    with pytest.raises(BehaviourError, match=r"cases\.yaml"):
        replay_cases(tmp_path / "cases.yaml")
