"""The command for alerts."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.output import print_json, print_table, progress_bar, records, say, warn
from behaviour_assets.model.cells import Release
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.wording import counted, minute

if TYPE_CHECKING:
    from behaviour_assets.api.project import Project

Row = dict[str, Any]

_STYLES = {"firing": "bold red", "reminder": "red", "failed": "red", "no_value": "yellow", "queued": "yellow"}


def alerts(
    context: typer.Context,
    at: options.At = None,
    cut: options.CutText = None,
    send: Annotated[bool, typer.Option("--send", help="Also deliver, as the sensor does.")] = False,
    test: Annotated[str | None, typer.Option(metavar="CHANNEL", help="Send a test message to a channel.")] = None,
    log: Annotated[bool, typer.Option("--log", help="Show the open incidents and the latest deliveries.")] = False,
    replay: Annotated[bool, typer.Option("--replay", help="Show when the rules would have fired.")] = False,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Replay this rule alone.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Where the replay begins.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Where the replay ends.")] = None,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="The replay's step, such as 1h.")] = None,
    as_json: options.Json = False,
) -> None:
    """Evaluate the alert rules. Nothing is sent without --send or --test."""
    if send + (test is not None) + log + replay + (cut is not None) > 1:
        raise BehaviourError("give only one of --send, --test, --log, --replay and --cut")
    if not replay and any(option is not None for option in (rule, since, until, every)):
        raise BehaviourError("--rule, --since, --until and --every go with --replay")
    project = options.open_project(context)
    if test is not None:
        _test(project, test, as_json)
    elif log:
        _log(project, as_json)
    elif replay:
        with progress_bar() as progress:
            events = project.replay_alerts(rule=rule, since=since, until=until or at, every=every, progress=progress)
        _print_replay(records(events), as_json)
    elif send:
        _send(project, at, as_json)
    else:
        _print_readings(records(project.alerts(at=at, cut=cut)), as_json)


def _send(project: "Project", at: str | None, as_json: bool) -> None:
    done = project.send_alerts(at=at)
    _print_readings(done.readings, as_json)
    warn(done.summary, "")
    for line in done.warnings:
        warn(line)
    if done.errors:
        raise BehaviourError("\n".join(done.errors))


def _test(project: "Project", channel: str, as_json: bool) -> None:
    error = project.test_channel(channel)
    if as_json:
        print_json({"channel": channel, "delivered": error is None, "error": error})
    if error:
        raise BehaviourError(f"channel {channel} did not take the test message: {error}")
    if not as_json:
        say(f"Channel {channel} took the test message.", "green")


def _log(project: "Project", as_json: bool) -> None:
    if as_json:
        return print_json(records(project.deliveries()))
    for row in records(project.incidents()):
        say(f"Open since {minute(row['opened_at'])} UTC: {row['name']}, {_subject(row)}", "bold red")
    rows = records(project.deliveries(limit=50))
    if not rows:
        return say("No message has been queued.")
    cells = [
        [
            *(minute(row["time"]), row["name"], _subject(row), _words(row["event"]), row["channel"]),
            *(str(row["attempt"]), _words(row["status"]) + (f": {row['error']}" if row["error"] else "")),
        ]
        for row in rows
    ]
    header = ["Time (UTC)", "Rule", "Release", "Event", "Channel", "Attempt", "Result"]
    return print_table(header, cells, ["Attempt"], [_STYLES.get(row["status"]) for row in rows])


def _print_readings(rows: list[Row], as_json: bool) -> None:
    if as_json:
        return print_json(rows)
    if not rows:
        return say("There is no rule. Add one to behaviour.yaml: `alerts: [{name: drift, metric: behaviour_drift}]`.")
    cells = [[row["name"], _subject(row), _words(row["state"]), row["summary"]] for row in rows]
    return print_table(["Rule", "Release", "State", "Value"], cells, (), [_STYLES.get(row["state"]) for row in rows])


def _print_replay(rows: list[Row], as_json: bool) -> None:
    if as_json:
        return print_json(rows)
    if rows:
        cells = [[minute(r["time"]), r["name"], _subject(r), _words(r["event"]), r["summary"]] for r in rows]
        header = ["Time (UTC)", "Rule", "Release", "Event", "Value"]
        print_table(header, cells, (), [_STYLES.get(row["event"]) for row in rows])
    incidents = counted(sum(row["event"] == "firing" for row in rows), "incident")
    return say(f"There would have been {incidents} and {counted(len(rows), 'message')}. Nothing was sent.")


def _subject(row: Row) -> str:
    stream = row["stream"] or ""
    return str(Release(stream, row["release"])) if row["release"] else stream or "all traffic"


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


COMMANDS = (alerts,)
