"""The test statistic and its approximations, against exact calculations and scipy."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from behaviour_assets.analysis.findings import evidence
from behaviour_assets.analysis.findings.contrast import Contrast
from behaviour_assets.analysis.findings.screen import screen
from behaviour_assets.analysis.findings.search import Limits, against_reference
from behaviour_assets.analysis.findings.traffic import Traffic
from behaviour_assets.model.counters import SENSITIVITIES, Behaviour
from behaviour_assets.model.settings.findings import FindingOptions
from benchmarks.findings_simulator import World, draw_pair

CALLS = Behaviour("tool_calls")


def traffic_of(world, seed=0, **changes):
    comparison = draw_pair(world, np.random.default_rng(seed), **changes)
    return Traffic(comparison.reference_sample, comparison.sample, FindingOptions())


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_in_one_stratum_the_statistic_is_mann_whitneys(heavy_tails):
    traffic = traffic_of(World(3000, mix=(0, 1, 0), heavy_tails=heavy_tails), traces=700, calls=1.1)
    sides = traffic.release.values(CALLS), traffic.reference.values(CALLS)
    expected = stats.mannwhitneyu(*sides, alternative="greater", use_continuity=False).pvalue
    assert screen(traffic, [CALLS], 30).z[0, 0] == pytest.approx(stats.norm.isf(expected))


def test_the_variance_is_that_of_every_shuffle_inside_the_strata():
    scores = np.array([0, 1, 1, 5, 2, 9, 9, 3, 4.0])
    strata, later = np.array([0] * 5 + [1] * 4), np.array([1, 1, 0, 0, 0, 1, 0, 0, 0], bool)
    shuffles = product(combinations(scores[:5], 2), combinations(scores[5:], 1))
    sums = np.array([sum(first) + sum(second) for first, second in shuffles])
    contrast = Contrast(strata, later, np.ones(9))
    assert contrast.variance(scores, scores**2) == pytest.approx(sums.var())
    assert contrast.z(scores, scores**2) == pytest.approx((scores[later].sum() - sums.mean()) / sums.std())


def test_a_rare_event_in_a_small_release_gets_about_fishers_tail():
    events, count = np.array([20.0, 3.0]), np.array([10_000.0, 50.0])
    contrast = Contrast(np.zeros(2, int), np.array([False, True]), count)
    plain = contrast.z(events, events)
    corrected = evidence._skewed_to_normal(plain, contrast.skewness(events, events, events))
    exact = stats.norm.isf(stats.fisher_exact([[3, 47], [20, 9980]], alternative="greater").pvalue)
    assert plain > 2 * exact
    assert corrected == pytest.approx(exact, abs=0.3)


@pytest.mark.parametrize("freedom", [4, 12, 200])
def test_the_approximations_are_close_to_scipy(freedom):
    for t in (2, 6, 20):
        assert evidence._student_to_normal(t, freedom) == pytest.approx(
            stats.norm.isf(stats.t.sf(t, freedom)), rel=0.04
        )
    for z in (-1.28, 1.28):
        expected = stats.chi2.ppf(stats.norm.cdf(z), freedom) / freedom
        assert evidence._chi_square_ratio(freedom, z) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("world", [World(1000, thread_length=10), World(3000, hours=12, hourly_noise=0.2)])
def test_the_allowances_bring_an_overdispersed_statistic_back_to_the_normal(world):
    limits = Limits.of(SENSITIVITIES["normal"], FindingOptions())
    plain, allowed = [], []
    for seed in range(60):
        traffic = traffic_of(world, seed)
        plain.append(screen(traffic, [CALLS], 30).z[0, 0])
        allowed.append(against_reference(traffic.reading(CALLS), 0, limits).z)
    assert np.mean(np.square(plain)) > 4
    assert 0.4 < np.mean(np.square(allowed)) < 1.5
