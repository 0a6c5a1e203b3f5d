"""The commands that serve and write pages, and the one that records a review."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.output import print_json, progress_bar, say, warn
from behaviour_assets.model.errors import BehaviourError

if TYPE_CHECKING:
    from behaviour_assets.api.project import Project


def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8400,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="BEHAVIOUR_TOKEN", metavar="SECRET", help="Asked of every visitor.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further host name by which the pages are reached.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse reviews.")] = False,
    as_json: options.Json = False,
) -> None:
    """Serve the live pages: releases, detections, traces, controls, alerts and threads."""
    from behaviour_assets.web import app
    from behaviour_assets.web.guard import Access

    def announce(url: str) -> None:
        if as_json:
            print_json({"url": url})
            sys.stdout.flush()  # a script waits for it, and this process does not end
        warn(f"The pages are at {url}{', read-only' * read_only}; Ctrl-C stops them.", "")

    access = Access(host, token, tuple(allow_host or ()), options.open_project(context).settings.pages_url, read_only)
    app.serve(lambda: options.open_project(context), access, port, announce)


def report(
    context: typer.Context,
    release: options.Release = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("report.html"),
    stream: options.Stream = None,
    against: options.Against = None,
    cut: options.CutText = None,
    sensitivity: options.Sensitivity = None,
    since: options.Since = None,
    until: options.Until = None,
    as_json: options.Json = False,
) -> None:
    """Write the release page as one HTML file, for a CI artifact or an e-mail."""
    if release == "":
        raise BehaviourError("the release name is empty")
    terms = {"against": against, "cut": cut, "sensitivity": sensitivity, "since": since, "until": until}
    path = write_report(options.open_project(context), out, release=release, stream=stream, **terms)
    if as_json:
        print_json({"path": str(path)})
    else:
        say(f"The report is at {path}")


def write_report(project: "Project", path: Path, **query: str | None) -> Path:
    """By default, of the newest release. Returns the absolute path."""
    from behaviour_assets.web import releases

    page = releases.report(project, {name: value for name, value in query.items() if value is not None})
    path = path.expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
    return path


def review(
    context: typer.Context,
    trace_id: str,
    counter: Annotated[str, typer.Argument(metavar="COUNTER[:KEY]")],
    judgement: Annotated[Literal["real-change", "not-a-problem"], typer.Argument(metavar="real-change|not-a-problem")],
    as_json: options.Json = False,
) -> None:
    """Record what you make of a detection, in place of any earlier review of it."""
    from behaviour_assets.api.reviews import REVIEW_WORDS

    with progress_bar() as progress:
        reviews = options.open_project(context).review(trace_id, counter, judgement, progress=progress)
    if as_json:
        print_json([{"trace_id": done.trace_id, **done.behaviour._asdict(), "review": judgement} for done in reviews])
    else:
        for done in reviews:
            say(f"{REVIEW_WORDS[judgement]}: {done.behaviour.title}, in trace {done.trace_id}.")


COMMANDS = (review, report, serve)
