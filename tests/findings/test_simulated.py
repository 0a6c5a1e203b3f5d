"""A few seeded trials of the study's cases, and cases that the study does not have."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from behaviour_assets.analysis.findings import screen
from behaviour_assets.analysis.findings.calibration import calibrate
from behaviour_assets.analysis.findings.explanation import explain
from behaviour_assets.analysis.samples import EMPTY_SAMPLE, Sample
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.side_by_side import side_by_side
from behaviour_assets.api.work import no_progress
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.settings.findings import FindingOptions
from behaviour_assets.model.times import HOUR, MINUTE
from benchmarks import findings as study
from benchmarks.findings_simulator import FIRST_HOUR, World, comparison_of, draw, draw_pair
from benchmarks.findings_week import WEEK, hours_worth_a_look

pytestmark = pytest.mark.filterwarnings("error")
DEFAULTS = FindingOptions()


def pair(world=World(), seed=0, **changes):  # noqa: B008 (it is frozen)
    return draw_pair(world, np.random.default_rng(seed), **changes)


def with_column(sample, name, values):
    values = [values] * len(sample) if isinstance(values, str | None) else values
    place = sample.rows.schema.get_field_index(name)
    return Sample(sample.rows.set_column(place, name, pa.array(values, sample.rows.schema.field(name).type)))


def relabelled(comparison, name, label):
    """Moves the agent's name into another column."""
    sides = [
        with_column(with_column(side, name, list(map(label, side.rows["agent"].to_pylist()))), "agent", None)
        for side in (comparison.reference_sample, comparison.sample)
    ]
    return comparison_of(*sides)


def outcomes(name, trials):
    return [study.ROWS[name](np.random.default_rng(seed)) for seed in range(trials)]


@pytest.mark.parametrize(
    "name", ["No change, 50 traces", "No change, heavy tails", "No change, threads of 8", "Only the mix shifts"]
)
def test_no_false_alarm(name):
    assert not any(outcome["Findings"] or outcome["Steps"] for outcome in outcomes(name, 8))


@pytest.mark.parametrize(
    "name", ["Loops go from 1 % to 4 %", "15 % more tool calls", "Ten times the errors in a small agent"]
)
def test_what_the_bands_miss_is_found_in_its_segment(name):
    assert all(outcome["Right segment"] and not outcome["Bands"] for outcome in outcomes(name, 5))


def test_a_small_change_in_many_traces_is_no_finding_unless_asked_for():
    comparison = pair(World(100_000), calls=1.03)
    assert not explain(comparison, DEFAULTS).findings
    assert "tool_calls" in {finding.counter for finding in explain(comparison, FindingOptions(least_effect=1)).findings}


@pytest.mark.parametrize(
    ("column", "label", "segment"),
    [
        ("environment", str, "environment:billing"),
        ("tags", lambda name: json.dumps([name, "web"]), "tag:billing"),
        ("metadata", lambda name: json.dumps({"plan": f"{name} plan"}), 'metadata.plan:"billing plan"'),
    ],
)
def test_other_fields_are_traffic_and_segments_too(column, label, segment):
    options = FindingOptions(metadata=("plan",))
    shifted = relabelled(pair(mix=(0.3, 0.6, 0.1)), column, label)
    found = explain(shifted, options)
    assert not found.findings
    assert Behaviour("tool_calls") in found.mix_only
    assert explain(relabelled(pair(errors=(1, 1, 10)), column, label), options).findings[0].segment == segment


def test_an_ignored_tag_is_no_traffic():
    shifted = relabelled(
        pair(mix=(0.28, 0.7, 0.02)), "tags", lambda name: '["escalated"]' if name == "research" else None
    )
    assert not explain(shifted, DEFAULTS).findings
    assert explain(shifted, FindingOptions(ignored_tags=("escalated",))).findings


def test_a_move_to_another_model_is_behaviour_and_not_mix():
    found = explain(relabelled(pair(mix=(0.3, 0.6, 0.1)), "models", lambda name: [name]), DEFAULTS)
    assert found.findings[0].segment is None
    assert not found.mix_only
    assert {note.segment for note in found.notes if note.kind == "model"} == {"model:support", "model:research"}


@pytest.mark.parametrize(
    ("column", "before", "after"),
    [("agent", "bot", "bot-2"), ("environment", "prod", "canary"), ("tags", None, '["new"]'), ("thread_id", "x", "x")],
)
def test_a_label_of_the_whole_release_hides_no_change(column, before, after):
    comparison = pair(World(1000), calls=1.6)
    sides = with_column(comparison.reference_sample, column, before), with_column(comparison.sample, column, after)
    found = explain(comparison_of(*sides), DEFAULTS)
    assert "tool_calls" in {finding.counter for finding in found.findings}
    assert not found.mix_only


def test_a_change_behind_a_new_tag_is_not_adjusted_away():
    comparison = pair(calls=(1, 2, 1))
    flags = ['["flag"]' if name == "research" else None for name in comparison.sample.rows["agent"].to_pylist()]
    found = explain(replace(comparison, sample=with_column(comparison.sample, "tags", flags)), DEFAULTS)
    assert found.findings[0].segment == "agent:research"


def test_a_change_is_split_into_mix_and_behaviour():
    comparison = pair(mix=(0.3, 0.6, 0.1), calls=1.3)
    found = explain(comparison, DEFAULTS)
    whole = next(each for each in found.findings if (each.counter, each.segment) == ("tool_calls", None))
    new, old = (side.frame.groupby("agent")["tool_calls"] for side in (comparison.sample, comparison.reference_sample))
    assert whole.behaviour_part == pytest.approx(((new.mean() - old.mean()) * new.size()).sum() / 5000)
    assert whole.mix_part == pytest.approx((old.mean() * (new.size() - old.size())).sum() / 5000)
    assert whole.behaviour not in found.mix_only
    assert "like with like" in found.stories[0].text


def test_two_changes_make_two_stories():
    found = explain(pair(calls=(1, 1.5, 1), errors=(1, 1, 15)), DEFAULTS)
    assert {story.segment for story in found.stories} == {"agent:research", "agent:billing"}
    assert len({(each.behaviour, each.segment) for each in found.findings}) == len(found.findings)


def test_a_canary_is_compared_with_the_same_hours():
    rng = np.random.default_rng(0)
    reference = draw(World(20_000, 100, step=(90, 2)), rng)
    same, worse = (comparison_of(reference, draw(World(1000, 10, calls=calls), rng, 90)) for calls in (2, 2.6))
    assert Verdict.of(same).status == "outside"
    assert not explain(same, DEFAULTS).findings
    assert explain(worse, DEFAULTS).findings


@pytest.mark.parametrize("has_reference", [True, False])
def test_a_step_is_reported_with_its_time(has_reference):
    rng = np.random.default_rng(0)
    reference = draw(World(), rng) if has_reference else EMPTY_SAMPLE
    release = draw(World(10_000, 100, step=(97.4, 2), hourly_noise=0.05), rng, 168)
    (step,) = explain(comparison_of(reference, release), DEFAULTS).steps
    assert step.segment is None
    assert abs(step.time - (FIRST_HOUR + 168 + 97.4) * HOUR) < 10 * MINUTE
    assert Behaviour("tool_calls") in step.behaviours


def test_a_change_that_began_midway_is_a_finding_too():
    found = explain(pair(step=(100, 2)), DEFAULTS)
    assert found.findings
    assert len(found.steps) == 1


def test_a_shift_of_traffic_inside_a_release_is_no_step():
    rng = np.random.default_rng(0)
    parts = [draw(World(3000, 48), rng, 168), draw(World(3000, 48, mix=(0.1, 0.8, 0.1)), rng, 216)]
    release = Sample(pa.concat_tables(part.rows for part in parts))
    assert not explain(comparison_of(draw(World(), rng), release), DEFAULTS).steps


def test_with_one_hour_a_side_a_modest_change_is_a_note_until_the_noise_is_ruled_out():
    comparison = pair(World(hours=1), calls=1.15)
    found = explain(comparison, DEFAULTS)
    assert not found.findings
    assert [note.kind for note in found.notes] == ["few_hours"]
    assert explain(comparison, FindingOptions(hourly_noise=0)).findings


def test_the_result_does_not_depend_on_how_many_counters_are_screened_at_once(monkeypatch):
    comparison = pair(calls=1.3, step=(100, 2))
    expected = explain(comparison, DEFAULTS).to_dict()
    monkeypatch.setattr(screen, "_SUMS_AT_ONCE", 1)
    assert explain(comparison, DEFAULTS).to_dict() == expected


@pytest.mark.parametrize("seed", range(40))
def test_odd_samples_give_plain_json_and_no_warning(seed):
    rng = np.random.default_rng(seed)

    def side(first_hour):
        world = World(
            int(rng.choice([30, 31, 80, 400])),
            rng.choice([0.001, 1, 3, 300]),
            mix=tuple(rng.dirichlet([0.3] * 3)),
            calls=rng.choice([0, 0.05, 1, 40]),
            loops=rng.choice([0, 0.5, 1]),
            heavy_tails=rng.random() < 0.3,
            thread_length=rng.choice([1, 3, 500]),
            step=(rng.choice([1, 100]), rng.choice([1, 5])),
        )
        sample = draw(world, rng, first_hour)
        known = rng.random(len(sample)) < rng.choice([0, 0.05, 0.7, 1])
        sample = with_column(sample, "exit", np.where(known, rng.choice(["normal", "cost_limit"]), None))
        return with_column(sample, "max_call_repeats", np.where(known, sample.rows["max_call_repeats"], None))

    found = explain(comparison_of(side(0), side(rng.choice([0, 2, 300]))), DEFAULTS)
    for finding in json.loads(json.dumps(found.to_dict(), allow_nan=False))["findings"]:
        assert finding["examples"]
        assert 0 < finding["p_value"] < 0.02


def test_calibration_names_a_rise_that_does_show_and_half_of_which_mostly_does_not():
    world = World(1000)
    result = calibrate(pair(world), DEFAULTS, 10, no_progress, side_by_side)
    assert (result.split_by, result.splits, result.finding_alarms) == ("hour", 10, 0)
    loops = next(sight for sight in result.sights if sight.counter == "has_loop")

    def caught(rise):
        comparisons = [pair(world, seed, loops=0.01 + rise) for seed in range(12)]
        by_bands = sum(Verdict.of(each).status == "outside" for each in comparisons)
        return by_bands, sum(bool(explain(each, DEFAULTS, ()).findings) for each in comparisons)

    assert caught(loops.bands)[0] >= 7 > 3 >= caught(loops.bands / 2)[0]
    assert caught(loops.findings)[1] >= 7 > 4 >= caught(loops.findings / 2)[1]


def test_a_change_under_one_model_is_found_there_with_its_own_means():
    comparison, rng = pair(World(thread_length=3)), np.random.default_rng(1)
    models = rng.choice(["large", "small"], (2, 5000), p=[0.8, 0.2])
    old, new = (
        with_column(side, "models", own[:, None].tolist())
        for side, own in zip((comparison.reference_sample, comparison.sample), models, strict=True)
    )
    steps = np.asarray(new.rows["steps"]) + 6 * (models[1] == "small")
    lead = explain(comparison_of(old, with_column(new, "steps", steps)), DEFAULTS).findings[0]
    assert (lead.counter, lead.segment, lead.traces) == ("steps", "model:small", (models[1] == "small").sum())
    assert lead.mean == pytest.approx(steps[models[1] == "small"].mean())
    assert lead.reference_mean == pytest.approx(np.asarray(old.rows["steps"])[models[0] == "small"].mean())


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"calls": 1.085}, {"errors": (1, 1, 2)}, {"step": (100, 1.25)}])
def test_the_studys_short_cut_passes_over_no_hour_with_a_report(change):
    whole = pair(study.STEADY, **change)
    looks = {hour: study.until(whole.sample, WEEK + hour) for hour in range(1, WEEK + 1)}
    found = {hour: explain(replace(whole, sample=sample), DEFAULTS, ()) for hour, sample in looks.items()}
    reported = {hour for hour, each in found.items() if each.findings or each.steps}
    assert reported
    assert reported <= set(hours_worth_a_look(whole)) < set(looks)
