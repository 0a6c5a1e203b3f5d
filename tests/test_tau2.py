"""Two real releases, against figures from a separate implementation."""

import json
import shlex

import pytest

from tests.commands import behaviour_json


def test_every_expected_figure(tmp_path, shared_data):
    assert behaviour_json(tmp_path, "run", shared_data / "tau2" / "traces")["traces"] == 280
    expectations = json.loads((shared_data / "tau2" / "expected.json").read_text())
    assert len(expectations) == 3
    for command, expected in expectations.items():
        verdict = behaviour_json(tmp_path, *shlex.split(command))
        counters = {(row["counter"], row["key"]): row for row in verdict["counters"]}
        for row in expected.pop("counters"):
            close = {name: pytest.approx(v, rel=1e-6) if isinstance(v, float) else v for name, v in row.items()}
            assert counters.pop((row["counter"], row["key"])) == close, command
        # These two depend on price and text tables, so the expectations leave them out.
        assert {counter for counter, _ in counters} == {"cost", "has_tool_error_class"}
        assert {name: verdict[name] for name in expected} == expected
