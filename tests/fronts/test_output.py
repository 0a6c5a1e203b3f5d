import json
import os
import subprocess

import pandas as pd
import pytest

from behaviour_assets.cli import output
from behaviour_assets.cli.lists import print_json_list
from behaviour_assets.model.times import DAY
from tests.commands import COMMAND, behaviour
from tests.traces import T0, load, runs, write_otlp

ROWS = [
    [f"版本 {'é' * (number % 7)}[bold]\x1b[2J", f"{number**3:,}", "" if number % 5 else "x"] for number in range(150)
]


@pytest.mark.parametrize("right", [["Traces"], ["Release", "Note"]])
def test_a_long_table_looks_as_rich_would_draw_it(capsys, monkeypatch, right):
    drawn = []
    for long in (100, len(ROWS) + 1):
        monkeypatch.setattr(output, "_LONG_TABLE", long)
        output.print_table(["Release", "Traces", "Note"], ROWS, right, ["bold red", None] * 75)
        drawn.append(capsys.readouterr().out)
    assert drawn[0] == drawn[1]
    assert drawn[0].count("\n") == 152


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    load(tmp_path, runs("2.0→", 1))
    assert r"2.0\u2192" in behaviour(tmp_path, "releases", PYTHONIOENCODING="latin-1").stdout


@pytest.mark.parametrize("name", ["plain", "版本\x9b😀"])
def test_a_json_list_is_ascii_and_exact(capsys, name):
    times = pd.to_datetime(["2026-09-01T00:00:00.000000Z", "2026-09-01T00:00:00.000010Z", None])
    frame = pd.DataFrame({"name": [name, '"\x1b', None], "at": times, "cost": [0.1 + 0.2, 1e-30, None]})
    print_json_list([frame[:1], frame[:0], frame[1:]])
    text = capsys.readouterr().out
    assert text.isascii()
    assert json.loads(text) == [
        {"name": name, "at": "2026-09-01T00:00:00Z", "cost": 0.1 + 0.2},
        {"name": '"\x1b', "at": "2026-09-01T00:00:00.000010Z", "cost": 1e-30},
        {"name": None, "at": None, "cost": None},
    ]


@pytest.mark.parametrize("errors", ["closed", "unread"])
def test_the_result_and_its_status_do_not_depend_on_who_reads_the_warnings(tmp_path, errors):
    write_otlp(tmp_path / "in" / "traces.jsonl", runs("1.0", 2))
    (tmp_path / "in" / "manifest.json").write_text('{"about": "gives a note"}')
    reading, writing = os.pipe()
    os.close(reading)
    command = ["sh", "-c", '"$@" 2>&-' if errors == "closed" else '"$@"', "sh", *COMMAND, "run", "in"]
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=writing, text=True)
    os.close(writing)
    assert done.returncode == 0
    assert "Stored: 2 traces" in done.stdout


@pytest.mark.parametrize(("burst", "is_explained"), [(9, True), (1, False)])
def test_a_mean_beyond_its_band_that_counts_as_inside_is_explained(tmp_path, burst, is_explained):
    second_half_only = runs("2.0", 40, T0 + DAY, tools=lambda n: ["search"] * (burst if n >= 20 else 1))
    load(tmp_path, runs("1.0", 40, tools=["search"]) + second_half_only)
    printed = behaviour(tmp_path, "verdict").stdout
    assert "is inside its bands" in printed
    assert ("unless both halves" in printed) == is_explained
