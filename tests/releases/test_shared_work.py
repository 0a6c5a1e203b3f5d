"""Work that is reused, or spread over threads and processes, gives what it would give alone."""

import gc
import weakref

import pytest

from behaviour_assets import BehaviourError
from behaviour_assets.analysis.caching import Recent
from behaviour_assets.api import side_by_side
from behaviour_assets.api.explain import explained_verdict
from behaviour_assets.api.pipeline import run_stage, stored_cells, take_in_alone
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.runs import Run
from behaviour_assets.api.sources import list_files
from behaviour_assets.api.stages import detections
from behaviour_assets.api.stages.traces import COUNTERS_STAGE, TRACES_STAGE
from behaviour_assets.model.results import DETECTION_MATCHES, DETECTIONS
from behaviour_assets.model.times import DAY, HOUR, MINUTE
from tests.production.tables import assert_same_tables, contents
from tests.traces import T0, load, runs, write_otlp

LOOP = [{"tool": "x", "input": "same", "error": "TimeoutError"}] * 3
SPANS = [
    *runs("1.9", 60, every=HOUR),
    *runs("1.10", 60, T0 + 3 * DAY, every=HOUR, tools=LOOP),
    *runs("1.11", 60, T0 + 6 * DAY, every=HOUR, tools=LOOP),
]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return load(tmp_path_factory.mktemp("alone"), SPANS)


def test_threads_and_workers_change_no_result(tmp_path, monkeypatch, alone):
    trend = alone.releases(cut="-agent:nobody")
    monkeypatch.setattr(side_by_side, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(detections, "_RELEASES_PER_WRITE", 1)
    spread = load(tmp_path, SPANS)
    assert_same_tables(spread, contents(alone))
    for table in (DETECTIONS, DETECTION_MATCHES):
        found, expected = (sorted(map(repr, each.store.snapshot().read(table).to_pylist())) for each in (spread, alone))
        assert found == expected != []
    assert spread.releases(cut="-agent:nobody").equals(trend)


def test_the_verdict_after_a_run_takes_in_what_has_settled_meanwhile(tmp_path):
    project = load(tmp_path, runs("1", 40), now=T0 + DAY + 38 * MINUTE)
    run = Run(project, [str(write_otlp(tmp_path / "more.jsonl", runs("2", 40, T0 + DAY, tools=LOOP)))])
    list(run.stages())
    sizes = []
    for _ in range(2):
        resumed, fresh = explained_verdict(run.reader()), project.explained_verdict()
        assert [each.to_dict() for each in resumed] == [each.to_dict() for each in fresh]
        sizes.append(resumed[0].traces)
        project.clock.now += HOUR
    assert sizes[0] < sizes[1] == 40


def test_one_sample_is_explained_against_each_reference_and_keeps_none_alive(alone):
    reader = Reader(alone)
    changed, unchanged = (explained_verdict(reader, "1.11", against=name)[1] for name in ("1.9", "1.10"))
    assert changed.comparison.sample is unchanged.comparison.sample
    assert (changed.status, unchanged.status) == ("changed", "unchanged")
    reference = weakref.ref(changed.comparison.reference_sample)
    del reader, changed
    gc.collect()
    assert reference() is None


def test_row_counts_follow_the_tables_while_the_index_lags(tmp_path):
    project = load(tmp_path, runs("1", 40))
    take_in_alone(project, list_files(project, [str(write_otlp(tmp_path / "more.jsonl", runs("1", 5, T0 + HOUR)))]))
    (cell,) = stored_cells(project.store.snapshot())
    counts = []
    for stage in (TRACES_STAGE, COUNTERS_STAGE):
        run_stage(project, stage, [cell])
        snapshot = project.store.snapshot()
        counts.append(
            [each.describe(snapshot, project.settings, [cell])[cell] for each in (TRACES_STAGE, COUNTERS_STAGE)]
        )
    assert counts == [[{"rows": 45}, {"rows": 40}], [{"rows": 45}, {"rows": 45}]]


def test_the_trend_counts_findings_only_where_they_are_known(tmp_path):
    project = load(tmp_path, SPANS)
    found = len(project.explain("1.10").findings)
    assert found > 0
    assert project.releases()["findings"].fillna(-1).tolist() == [-1, found, 0]
    assert project.releases(cut="-agent:nobody")["findings"].isna().all()
    with pytest.raises(BehaviourError, match="give its whole name"):
        load(tmp_path / "prefix", runs("1.10", 1)).mark("1.1", "bad")
    project.mark("1.10", "bad")
    assert project.releases()["findings"].isna().iloc[-1]
    project.run()
    assert project.releases()["findings"].iloc[-1] == len(project.explain("1.11").findings) > 0


def test_a_cache_drops_what_was_asked_for_longest_ago():
    cache = Recent(4, len)
    for key in ("aa", "bb", "aa", "c"):
        assert cache.get(key, key.upper) == key.upper()
    assert [key in cache for key in ("aa", "bb", "c")] == [True, False, True]
    assert cache.get("too large", "too large".upper) == "TOO LARGE"
    assert "c" not in cache
