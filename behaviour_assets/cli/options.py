"""The options that commands share, and the project that the global ones name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from behaviour_assets.api.project import Project


@dataclass(frozen=True)
class Globals:
    home: str | None
    config: str | None


def open_project(context: typer.Context) -> "Project":
    from behaviour_assets.api.project import Project

    return Project(context.obj.home, context.obj.config)


def _text(help_: str, metavar: str) -> object:
    return typer.Option(help=help_, metavar=metavar, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Release = Annotated[
    str | None,
    typer.Argument(help="A name or a unique prefix. By default, the one first seen last.", show_default=False),
]
Stream = Annotated[str | None, _text("The line of releases, where `streams` is set.", "LABEL")]
CutText = Annotated[str | None, _text("A filter, such as 'agent:bot -tag:canary'.", "TERMS")]
Against = Annotated[
    str | None, _text("A release; or `stable`, the busiest when this one began; or an age, such as 7d.", "RELEASE")
]
Sensitivity = Annotated[str | None, _text("In place of the one in the settings.", "low|normal|high")]
Since = Annotated[str | None, _text("Where the release's window begins; included.", "TIME")]
Until = Annotated[str | None, _text("Hides traces from this time on, from both sides.", "TIME")]
At = Annotated[str | None, _text("The time to take for now.", "TIME")]
