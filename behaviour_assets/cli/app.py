"""The global options and the list of commands."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from behaviour_assets.cli import alerts, controls, detections, explain, gate, pages, releases, running, threads
from behaviour_assets.cli.options import Globals
from behaviour_assets.cli.output import warn
from behaviour_assets.model.errors import BehaviourError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (running, releases, detections, explain, controls, threads, alerts, gate, pages):
    for command in module.COMMANDS:
        app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("behaviour-assets"))
        raise typer.Exit


@app.callback()
def behaviour(
    context: typer.Context,
    home: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Where data and state live. [BEHAVIOUR_HOME, or ./.behaviour]")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="The settings. [BEHAVIOUR_CONFIG, or ./behaviour.yaml]")
    ] = None,
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Does this release of your AI agent behave differently from the last, and may you trust it?"""
    context.obj = Globals(home, config)
    if context.invoked_subcommand != "serve":  # which lives long, and should give memory back
        bytes(30 * 2**20)  # once glibc has freed a block this large, it reuses smaller ones and asks for no new pages


def run_app() -> None:
    # Python gives None for a stream that the caller closed.
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open("w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may hold any character, and a terminal may not
    try:
        if any(argument.encode(errors="replace").decode() != argument for argument in sys.argv[1:]):
            raise BehaviourError("an argument is not UTF-8 text")
        app(prog_name="behaviour")
    except (BehaviourError, OSError) as error:
        for line in f"Error: {error}".split("\n"):
            warn(line, "red")
        sys.exit(2)
