"""The command that lists detections."""

from typing import Annotated

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.output import print_json, print_table, records, say
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.wording import UNKNOWN, class_text, mode_text, stored_text, value_text


def detections(
    context: typer.Context,
    release: options.Release = None,
    counter: Annotated[str | None, typer.Option(metavar="ID[:KEY]", help="A counter, `loop` or `limit_exit`.")] = None,
    stream: options.Stream = None,
    cut: options.CutText = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest to show. JSON has them all.")] = 30,
    as_json: options.Json = False,
) -> None:
    """The traces that were outside a band or matched a fixed rule, newest first."""
    project = options.open_project(context)
    found = project.detections(release, stream=stream, counter=counter, cut=cut)
    rows, totals = records(found.rows), records(found.totals)
    if as_json:
        return print_json({"release": found.release.name, "rows": rows, "totals": totals, "truncated": found.truncated})
    if not totals:
        others = records(project.detections(release, stream=stream, cut=cut).totals) if counter else []
        names = ", ".join(str(Behaviour(total["counter"], total["key"])) for total in others)
        return say(f"Release {found.release} has no stored detections{f' of {counter}; it has {names}' * bool(names)}.")
    say(f"Detections of release {found.release}", "bold")
    behaviours = [Behaviour(total["counter"], total["key"]) for total in totals]
    print_table(
        ["Behaviour", "--counter", "Traces"],
        [
            [behaviour.title, str(behaviour), stored_text(total["stored"], total["matched"])]
            for behaviour, total in zip(behaviours, totals, strict=True)
        ],
        ["Traces"],
    )
    say()
    print_table(
        ["Trace", "Span", "Behaviour", "Value", "Mode", "Class", "Review"],
        [
            [
                row["trace_id"],
                row["span_id"] or UNKNOWN,
                Behaviour(row["counter"], row["key"]).title,
                value_text(row),
                mode_text(row["reference"]),
                class_text(row["class"]),
                row["review"] or UNKNOWN,
            ]
            for row in rows[:limit]
        ],
    )
    if len(rows) > limit:
        say(f"These are the newest {limit:,} of {len(rows):,} rows; see also --counter, --limit and --json.")
    return (
        say("More than 5,000 stored rows matched, so the list looked at the newest 5,000.") if found.truncated else None
    )


COMMANDS = (detections,)
