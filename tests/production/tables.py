"""The tables that must not depend on how the files came."""

from behaviour_assets.analysis.merging import merge_repeats
from behaviour_assets.model import results
from behaviour_assets.model.findings import FINDINGS
from behaviour_assets.store.tables import STORED_SPANS

NOT_HISTORIES = (
    results.SETTLED_TRACES,
    results.COUNTER_TABLE,
    results.RELEASE_INDEX,
    results.REFERENCE_BASELINES,
    results.BAND_VERDICTS,
    results.RELEASE_TREND,
    FINDINGS,
)


def contents(project):
    snapshot = project.store.snapshot()
    tables = {table.name: snapshot.read(table) for table in NOT_HISTORIES}
    tables["spans"] = merge_repeats(snapshot.read(STORED_SPANS))
    return {name: sorted(map(repr, rows.to_pylist())) for name, rows in tables.items()}


def assert_same_tables(project, expected):
    found = contents(project)
    for name, rows in expected.items():
        assert rows, f"{name} is empty, so the comparison shows nothing"
        different = sorted(set(found[name]) ^ set(rows))
        assert not different, f"{name}: {different[:2]}"
        assert len(found[name]) == len(rows), f"{name} has repeated rows"
