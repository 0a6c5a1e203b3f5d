import numpy as np
import pytest
from scipy import stats

from behaviour_assets.analysis.bands import Interval, band_ratio, band_width, interval, judge, release_status, set_bands
from behaviour_assets.analysis.samples import Sample, behaviours_of
from behaviour_assets.model.counters import SENSITIVITIES, Sensitivity
from behaviour_assets.model.results import COUNTER_TABLE

NORMAL = SENSITIVITIES["normal"]


def sample(size, **columns):
    """Each column is one value for all traces, or a list with one for each."""
    counts = ["model_calls", "tool_calls", "tool_errors", "tool_retries", "longest_tool_run", "max_call_repeats"]
    usual = dict.fromkeys(counts, 0) | dict.fromkeys(["has_error", "has_tool_error", "has_loop"], False)
    usual |= {"steps": 10, "cost": 0.01, "duration": 5.0, "tools": (), "tool_counts": ()}
    given = {name: value if isinstance(value, list) else [value] * size for name, value in (usual | columns).items()}
    return Sample(COUNTER_TABLE.arrow(given))


def verdicts(release, reference, sensitivity=NORMAL):
    rows = judge(release, set_bands(reference, release, sensitivity), sensitivity)
    return {str(row.behaviour): row for row in rows}


def test_the_three_sensitivities():
    table = {name: (each.share, each.z, each.minimum) for name, each in SENSITIVITIES.items()}
    assert table == {"low": (0.4, 3.29, 50), "normal": (0.2, 2.58, 30), "high": (0.1, 1.96, 20)}


@pytest.mark.parametrize("z", [1.96, 2.58, 3.29])
@pytest.mark.parametrize("size", [5, 29, 30, 500])
def test_intervals_agree_with_scipy(size, z):
    values, confidence = np.random.default_rng(size).exponential(3, size), 2 * stats.norm.cdf(z) - 1
    law = (
        stats.t(size - 1, values.mean(), stats.sem(values))
        if size < 30
        else stats.norm(values.mean(), stats.sem(values))
    )
    assert interval(values, "mean", z)[1:] == pytest.approx(law.interval(confidence))
    for hits in (0, 1, size // 2, size):
        wilson = stats.binomtest(hits, size).proportion_ci(confidence, "wilson")
        assert interval((np.arange(size) < hits) * 1.0, "share", z)[1:] == pytest.approx(tuple(wilson), abs=1e-12)


def test_the_width_is_the_largest_of_four():
    noisy = np.array([0.0, 20.0] * 20)
    assert band_width(noisy, "steps", NORMAL) == pytest.approx(2.58 * stats.sem(noisy))
    assert band_width(np.array([1.0] * 20 + [4.0] * 21), "steps", NORMAL) == 3
    assert band_width(np.full(1000, 10.0), "steps", NORMAL) == 2
    assert band_width(np.full(1000, 10.0), "steps", SENSITIVITIES["low"]) == 4
    floors = [band_width(np.zeros(1000), counter, NORMAL) for counter in ("steps", "has_loop", "duration", "cost")]
    assert floors == [0.2, 0.05, 0.2, 0.002]


@pytest.mark.parametrize(
    ("first", "second", "ratio"),
    [((14, 16), (16, 20), 2), ((2, 4), (5, 7), 1.5), ((9, 30), (20, 30), 0), ((2, 4), (16, 20), 0)],
)
def test_the_ratio_is_the_smaller_distance_when_both_halves_are_on_one_side(first, second, ratio):
    assert band_ratio([Interval(sum(ends) / 2, *ends) for ends in (first, second)], 10, 2) == ratio


def test_outside_takes_a_ratio_above_one():
    assert verdicts(sample(40, steps=12), sample(40))["steps"][2:7] == ("inside", 12, 10, 2, 1)
    assert verdicts(sample(40, steps=13), sample(40))["steps"][2:7] == ("outside", 13, 10, 2, 1.5)
    assert verdicts(sample(40, cost=0.036), sample(40, cost=0.03))["cost"].status == "inside"


def test_a_burst_that_fills_one_half_cannot_fire():
    assert verdicts(sample(60, steps=[10] * 30 + [500] * 30), sample(60))["steps"].ratio == 0


def test_each_side_needs_the_minimum_in_values_that_are_not_empty():
    assert verdicts(sample(30), sample(30))["steps"].status == "inside"
    for release, reference in ((29, 30), (30, 29)):
        assert verdicts(sample(release), sample(reference))["steps"][2:7] == ("below_minimum", None, None, None, None)
    assert verdicts(sample(40, cost=[None] * 11 + [0.01] * 29), sample(40))["cost"].status == "below_minimum"


def test_each_half_needs_five_values():
    tiny = Sensitivity("own", 0.2, 2.58, 6)
    assert [verdicts(sample(size), sample(40), tiny)["steps"].status for size in (9, 10)] == ["below_minimum", "inside"]


def test_empty_values_are_dropped_before_halving():
    cost = [None] * 30 + [0.01] * 15 + [0.5] * 16
    assert [half.mean for half in verdicts(sample(61, cost=cost), sample(40))["cost"].halves] == pytest.approx(
        [0.01, 0.5]
    )


def test_no_value_on_more_than_half_of_a_side_gives_no_figure():
    half, most = sample(100, cost=[None] * 50 + [0.01] * 50), sample(100, cost=[None] * 51 + [0.01] * 49)
    assert verdicts(half, half)["cost"].status == "inside"
    assert verdicts(most, half)["cost"].status == verdicts(half, most)["cost"].status == "no_values"
    assert verdicts(sample(5), most)["cost"].status == "no_values"


def test_repeats_need_content_on_most_traces_that_call_a_tool():
    hidden = {"max_call_repeats": [None] * 6 + [0] * 94, "has_loop": [None] * 6 + [False] * 94}
    rows = verdicts(sample(100, tool_calls=[1] * 11 + [0] * 89, **hidden), sample(100))
    assert rows["has_loop"].status == rows["max_call_repeats"].status == "needs_content"
    assert verdicts(sample(100, tool_calls=[1] * 12 + [0] * 88, **hidden), sample(100))["has_loop"].status == "inside"


def test_exits_show_only_where_a_side_has_an_exit_status():
    assert "exit:cost_limit" not in verdicts(sample(40), sample(40))
    assert verdicts(sample(40, exit="normal"), sample(40))["exit:cost_limit"].status == "no_values"
    assert verdicts(sample(40, exit="cost_limit"), sample(40, exit="normal"))["exit:cost_limit"].mean == 1


def test_guards_are_listed_last_and_never_decide():
    rows = verdicts(sample(40, cost=9.0, duration=99.0), sample(40))
    assert [(name, row.status) for name, row in rows.items()][-2:] == [("cost", "outside"), ("duration", "outside")]
    assert release_status(list(rows.values())) == "inside"
    assert release_status(list(verdicts(sample(5), sample(40)).values())) == "below_minimum"


def test_a_release_is_inside_while_some_behaviours_have_no_band():
    rows = verdicts(sample(40, tool_calls=1, max_call_repeats=None, has_loop=None), sample(40, tool_calls=1))
    assert (rows["has_loop"].status, release_status(list(rows.values()))) == ("needs_content", "inside")


def test_outside_behaviours_lead_by_their_ratio():
    assert list(verdicts(sample(40, steps=13, tool_calls=2), sample(40)))[:2] == ["tool_calls", "steps"]


def test_the_twenty_most_called_tools_among_those_in_a_twentieth_of_one_sample():
    common = tuple(f"t{number:02}" for number in range(25))
    release = sample(
        100, tools=[(*common, "rare")] * 4 + [common] * 96, tool_counts=[(1,) * 25 + (900,)] * 4 + [(1,) * 25] * 96
    )
    reference = sample(20, tools=[("gone", "t24")] + [()] * 19, tool_counts=[(500, 1)] + [()] * 19)
    tools = [key for counter, key in behaviours_of(release, reference) if counter == "uses_tool"]
    assert tools == ["gone", "t24", *common[:18]]


def test_a_tool_that_a_side_never_calls_counts_zero_there():
    rows = verdicts(sample(40, tools=("new",), tool_counts=(3,)), sample(40))
    assert (rows["calls_of_tool:new"].mean, rows["calls_of_tool:new"].reference_mean) == (3, 0)
    assert (rows["uses_tool:new"].mean, rows["uses_tool:new"].status) == (1, "outside")
