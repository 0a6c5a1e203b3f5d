"""The commands that read the trend, a verdict and counters."""

from typing import Annotated, Any, Literal

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.lists import print_json_list
from behaviour_assets.cli.output import STYLES, print_json, print_table, records, say
from behaviour_assets.cli.verdicts import print_verdict
from behaviour_assets.model.cells import Release
from behaviour_assets.model.wording import UNKNOWN, figure, minute, second, trend_text

_SHOWN_COUNTERS = {
    "steps": "Steps",
    "model_calls": "Model calls",
    "tool_calls": "Tool calls",
    "tool_errors": "Tool errors",
    "tool_retries": "Retries",
    "longest_tool_run": "Longest run",
    "max_call_repeats": "Repeats",
}
_NO_RELEASE = (
    "No release is stored. Start with `behaviour run PATH`, adding `--release NAME` for traces that have none."
)


def releases(
    context: typer.Context, stream: options.Stream = None, cut: options.CutText = None, as_json: options.Json = False
) -> None:
    """The trend: every release, oldest first, each judged over its own last 7 days."""
    trend = options.open_project(context).releases(stream=stream, cut=cut)
    if as_json:
        return print_json(records(trend))
    if not len(trend):
        return say("No release matches." if cut else _NO_RELEASE)
    rows = records(trend)
    cells = [
        [
            str(Release(row["stream"] or "", row["release"])) + " (marked bad)" * row["rejected"],
            *(minute(row[name]) for name in ("first_seen", "last_seen")),
            f"{row['traces']:,}",
            trend_text(row),
            row["reference"] or UNKNOWN,
        ]
        for row in rows
    ]
    styles = ["yellow" if row["findings"] and not row["outside"] else STYLES.get(row["status"]) for row in rows]
    print_table(["Release", "First seen (UTC)", "Last seen", "Traces", "Status", "Against"], cells, ["Traces"], styles)
    if any(row["status"] == "inside" and row["findings"] is None for row in rows):
        say("Not all of these were searched for findings; `behaviour explain RELEASE` does that.")
    return None


def verdict(
    context: typer.Context,
    release: options.Release = None,
    stream: options.Stream = None,
    against: options.Against = None,
    cut: options.CutText = None,
    sensitivity: options.Sensitivity = None,
    since: options.Since = None,
    until: options.Until = None,
    as_json: options.Json = False,
) -> None:
    """Judge a release against the bands that its reference sets."""
    result, explanation = options.open_project(context).explained_verdict(
        release, stream=stream, against=against, cut=cut, sensitivity=sensitivity, since=since, until=until
    )
    if as_json:
        print_json(result.to_dict() | {"explanation": explanation.to_dict()})
    else:
        print_verdict(result, explanation)


def counters(
    context: typer.Context,
    release: Annotated[str | None, typer.Argument(help="By default, every trace.", show_default=False)] = None,
    stream: options.Stream = None,
    cut: options.CutText = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest to show. JSON has them all.")] = 50,
    as_json: options.Json = False,
) -> None:
    """One row per settled trace."""
    days = options.open_project(context).counters_by_day(release, stream=stream, cut=cut, newest_first=not as_json)
    if as_json:
        return print_json_list(days)
    newest: list[dict[str, Any]] = []
    for day in days:
        newest += records(day[::-1].head(limit + 1 - len(newest)))
        if len(newest) > limit:
            break
    rows = [
        [
            row["trace_id"],
            row["release"] or UNKNOWN,
            second(row["start"]),
            *(UNKNOWN if row[name] is None else f"{row[name]:,}" for name in _SHOWN_COUNTERS),
            *(figure(name, row[name]) for name in ("cost", "duration")),
        ]
        for row in newest[:limit]
    ]
    numbers = [*_SHOWN_COUNTERS.values(), "Cost", "Time"]
    print_table(["Trace", "Release", "Start (UTC)", *numbers], rows, numbers)
    return say(f"These are the newest {limit:,}; --json gives them all.") if len(newest) > limit else None


def mark(
    context: typer.Context,
    release: str,
    judgement: Annotated[Literal["good", "bad"], typer.Argument(metavar="good|bad")],
    stream: options.Stream = None,
    as_json: options.Json = False,
) -> None:
    """Reject a release, so that it is never a default reference, or take that back."""
    marked = options.open_project(context).mark(release, judgement, stream=stream)
    if as_json:
        print_json({"release": marked.name, "stream": marked.stream or None, "mark": judgement})
    else:
        say(f"Release {marked} {'is no longer' if judgement == 'bad' else 'can be'} a default reference.")


COMMANDS = (releases, verdict, counters, mark)
