"""The commands that write: run, demo and backfill, and ui, which keeps on running."""

import os
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.controls import print_controls
from behaviour_assets.cli.output import print_json, progress_bar, records, say, warn
from behaviour_assets.cli.pages import write_report
from behaviour_assets.cli.threads import print_states
from behaviour_assets.cli.verdicts import print_verdict
from behaviour_assets.model.wording import counted

if TYPE_CHECKING:
    from behaviour_assets.api.project import Project
    from behaviour_assets.api.runs import Run
    from behaviour_assets.cli.recorder import Recorder

_MOST_LINES = 50


def run(
    context: typer.Context,
    paths: Annotated[
        list[str] | None, typer.Argument(help="Files, folders or URLs. By default, `sources`.", show_default=False)
    ] = None,
    release: Annotated[str | None, typer.Option(metavar="NAME", help="The release of traces that have none.")] = None,
    reread: Annotated[bool, typer.Option("--reread", help="Read known files again, with today's settings.")] = False,
    as_json: options.Json = False,
) -> None:
    """Take in traces, bring every asset up to date, and judge the newest release."""
    from behaviour_assets.api.workers import prepare_workers

    prepare_workers(paths or ())
    from behaviour_assets.api.runs import Run

    recorder, project = _start_recorder(context), _open_for_own_traces(context, paths or ())
    _finish(_execute(Run(project, paths or (), release=release, reread=reread), recorder), as_json)


def demo(context: typer.Context, as_json: options.Json = False) -> None:
    """Run on made-up traces whose newest release has a planted fault."""
    from behaviour_assets.api.demo import prepare_demo
    from behaviour_assets.api.project import Project
    from behaviour_assets.api.runs import Run
    from behaviour_assets.api.workspace import DEMO_CONFIG, find_home

    recorder, home = _start_recorder(context), find_home(context.obj.home)
    prepare_demo(home, time.time_ns())
    project = Project(home, home / DEMO_CONFIG)
    _finish(_execute(Run(project), recorder), as_json)
    report = write_report(project, (home / DEMO_CONFIG).with_name("report.html"))
    if not as_json:
        say()
        print_controls(records(project.controls()))
        say()
        print_states(project.threads())
        say()
        say("These traces are made up. Try `behaviour` with explain, detections, controls, threads, serve or ui.")
    (warn if as_json else say)(f"The report is at {report}", "")


def backfill(
    context: typer.Context,
    release: Annotated[str | None, typer.Argument(help="By default, every release.", show_default=False)] = None,
    since: Annotated[str | None, typer.Option("--since", "--from", metavar="DAY", help="The first day.")] = None,
    to: Annotated[str | None, typer.Option(metavar="DAY", help="The last day; included.")] = None,
    stream: options.Stream = None,
    as_json: options.Json = False,
) -> None:
    """Recompute a release or a range of days from the stored spans."""
    from behaviour_assets.api.runs import Run, mark_backfill

    recorder, project = _start_recorder(context), options.open_project(context)
    partitions = mark_backfill(project, release, stream, since, to)
    _execute(Run(project, read_sources=False), recorder)
    if as_json:
        print_json({"partitions": partitions})
    else:
        say(f"Recomputed {counted(partitions, 'partition')}, and the verdicts that read them.")


def ui(context: typer.Context, port: Annotated[int, typer.Option(min=1, max=65535)] = 3000) -> None:
    """Open the Dagster UI on this home, with its sensors and schedules running."""
    from behaviour_assets.orchestration.instance import instance_home

    project = _open_for_own_traces(context, ())
    folder = instance_home(project)
    environment = {
        **os.environ,
        "DAGSTER_HOME": str(folder),
        "BEHAVIOUR_HOME": str(project.home),
        "BEHAVIOUR_CONFIG": str(project.config or ""),
    }
    warn(f"The Dagster UI is starting at http://127.0.0.1:{port}; Ctrl-C stops it.", "")
    command = [
        "-m",
        "dagster",
        "dev",
        "-m",
        "behaviour_assets.orchestration.definitions",
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
    ]
    os.execve(
        sys.executable,
        [sys.executable, "-W", "ignore:Function `dev_command`", *command, "--log-level", "warning"],
        environment,
    )


def _start_recorder(context: typer.Context) -> "Recorder":
    from behaviour_assets.cli.recorder import Recorder

    recorder = Recorder()
    context.call_on_close(recorder.close)
    return recorder


def _open_for_own_traces(context: typer.Context, paths: Sequence[str]) -> "Project":
    from behaviour_assets.api.demo import remove_demo

    project = options.open_project(context)
    are_own = any(not Path(path).absolute().is_relative_to(project.home) for path in paths or project.sources)
    if are_own and remove_demo(project.home):
        warn(f"The demo's made-up traces were removed from {project.home}.")
        return options.open_project(context)
    return project


def _execute(planned: "Run", recorder: "Recorder") -> "Run":
    if planned.has_work or any(planned.snapshot.manifest.unreported.values()):
        with progress_bar() as progress:
            recorder.follow(planned.workspace, planned.stages(progress))
    return planned


def _finish(done: "Run", as_json: bool) -> None:
    from behaviour_assets.api.explain import explained_verdict
    from behaviour_assets.api.reader import NothingToJudgeError

    summary = done.summary()
    _list(_note_lines(summary.notes), "")
    left_out = [f"Left out: {line}" for line in summary.left_out]
    if as_json:
        print_json(asdict(summary))
        _list(left_out, "yellow")
    else:
        stored = f"{counted(summary.traces, 'trace')} and {counted(summary.spans, 'span')}"
        say(f"Read {counted(summary.files_read, 'new or changed file')}. Stored: {stored}.")
        for line in left_out:
            say(line, "yellow")
        say()
        try:
            print_verdict(*explained_verdict(done.reader()))
        except NothingToJudgeError:
            say("There is no release to judge yet.")
    if summary.rejects:
        _list([f"Rejected: {reject}" for reject in summary.rejects], "red")
        warn("Everything else was stored. Mend or remove what was rejected, and run again.", "red")
        raise typer.Exit(2)


def _note_lines(notes: dict[str, str]) -> list[str]:
    """One line for all the files that have the same note."""
    urls_of: dict[str, list[str]] = {}
    for url, note in notes.items():
        urls_of.setdefault(note, []).append(url)
    return [
        f"Note: {first} and {counted(len(others), 'other file')}: {note}" if others else f"Note: {first}: {note}"
        for note, (first, *others) in urls_of.items()
    ]


def _list(lines: list[str], style: str) -> None:
    for line in lines[:_MOST_LINES]:
        warn(line, style)
    if len(lines) > _MOST_LINES:
        warn(f"... and {len(lines) - _MOST_LINES:,} more, which `run --json` lists.", style)


COMMANDS = (run, demo, ui, backfill)
