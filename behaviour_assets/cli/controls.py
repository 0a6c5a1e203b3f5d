"""The command for runtime controls."""

import json
from typing import Annotated, Any

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.output import print_json, print_table, records, say, warn
from behaviour_assets.model.cells import Release
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.wording import UNKNOWN, second

Row = dict[str, Any]

_STYLES = {"pass": "green", "fail": "bold red", "error": "bold red", "no_data": "yellow"}
_RESULT = ("Status", "Value", "Must be", "Rows", "Of")
_NUMBERS = ("Value", "Rows", "Definition")


def controls(
    context: typer.Context,
    at: options.At = None,
    history: Annotated[str | None, typer.Option(metavar="NAME", help="Show a control's kept evaluations.")] = None,
    release: Annotated[
        str | None, typer.Option(metavar="NAME", help="For `per_release` controls. By default, the newest.")
    ] = None,
    stream: options.Stream = None,
    cut: options.CutText = None,
    limit: Annotated[int, typer.Option(min=1, help="How much of a history to show. JSON has it all.")] = 50,
    as_json: options.Json = False,
) -> None:
    """The runtime controls, each over its trailing window."""
    project = options.open_project(context)
    if history is not None and (at or release or stream or cut):
        raise BehaviourError("--history shows what was kept, so it takes no --at, --release, --stream or --cut")
    found = project.controls(at, release=release, stream=stream, cut=cut) if history is None else None
    rows = records(project.control_history(history or "") if found is None else found)
    if as_json:
        print_json([row | {"definition": json.loads(row["definition"])} for row in rows])
    elif history is not None:
        _print_history(history, rows, limit)
    else:
        print_controls(rows)
    if rows and not rows[0].get("kept", True):
        warn("This evaluation is not in the history: the store is empty, read-only or being written by a run.", "")


def print_controls(rows: list[Row]) -> None:
    """Takes the records of `Project.controls`."""
    if not rows:
        return say("No controls are set. Add them under `controls` in behaviour.yaml.")
    say(f"Controls at {second(rows[0]['window_end'])}", "bold")
    lines = [[row["name"], *_result(row), row["reason"] or ""] for row in rows]
    return print_table(["Control", *_RESULT, "Note"], lines, _NUMBERS, [_STYLES[row["status"]] for row in rows])


def _print_history(name: str, rows: list[Row], limit: int) -> None:
    if not rows:
        return say(f"Control {name} has not been evaluated yet: `behaviour run` and `behaviour controls` do that.")
    numbers = {text: number for number, text in enumerate(dict.fromkeys(row["definition"] for row in rows), 1)}
    shown = rows[-limit:]
    say(f"Evaluations of {name}" + (f": the newest {limit:,} of {len(rows):,}" if len(rows) > limit else ""), "bold")
    print_table(
        ["Evaluated", "Window ends", *_RESULT, "Definition"],
        [
            [second(row["evaluated_at"]), second(row["window_end"]), *_result(row), str(numbers[row["definition"]])]
            for row in shown
        ],
        _NUMBERS,
        [_STYLES[row["status"]] for row in shown],
    )
    for text in sorted({row["definition"] for row in shown}, key=numbers.__getitem__):
        say(f"Definition {numbers[text]}: {text}")
    return None


def _result(row: Row) -> list[str]:
    from behaviour_assets.model.controls import limit_text, value_in_unit

    return [
        row["status"],
        value_in_unit(row["value"], row["unit"], row["threshold"]),
        limit_text(row["direction"], row["threshold"], row["unit"]),
        UNKNOWN if row["rows"] is None else f"{row['rows']:,}",
        "all traffic" if row["release"] is None else str(Release(row["stream"], row["release"])),
    ]


COMMANDS = (controls,)
