"""The release gate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.output import print_json, say, warn
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.wording import markdown_text, printable

if TYPE_CHECKING:
    from behaviour_assets.analysis.gate import GateResult

_STYLES = {"pass": "green", "fail": "bold red", "cannot_judge": "yellow"}
_WORDS = {"pass": "Passed", "fail": "Failed", "cannot_judge": "Cannot judge"}
_INTERRUPTED = 130


def gate(
    context: typer.Context,
    release: options.Release = None,
    stream: options.Stream = None,
    against: options.Against = None,
    cut: options.CutText = None,
    sensitivity: options.Sensitivity = None,
    since: options.Since = None,
    until: options.Until = None,
    at: options.At = None,
    wait: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Take in `sources` and look again, for up to this long.")
    ] = None,
    controls: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="The controls that count, with commas; or none, or all.")
    ] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result for a pull request.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JUnit XML.")] = None,
    as_json: options.Json = False,
) -> None:
    """For CI: exit 0 if the release passes, 1 if it changed or a control failed, 3 if it cannot be judged."""
    told: set[str] = set()

    def on_wait(result: "GateResult") -> None:
        for check in result.checks:
            if check.status == "cannot_judge" and (line := " ".join([check.text, *check.details])) not in told:
                told.add(line)
                warn(f"Waiting: {line}", "")

    try:
        project = options.open_project(context)
        result = project.gate(
            release,
            at=at,
            controls=_control_names(controls, {control.name for control in project.settings.controls}),
            wait=wait,
            on_wait=on_wait,
            stream=stream,
            against=against,
            cut=cut,
            sensitivity=sensitivity,
            since=since,
            until=until,
        )
        for path, render in ((markdown, gate_markdown), (junit, gate_junit)):
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(render(result), encoding="utf-8")
        _print(result, as_json)
    except BehaviourError:
        raise
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    # Left alone, a crash, a panic in a library or a closed pipe exits with 1, which CI would read as a verdict.
    except BaseException as error:
        raise BehaviourError(f"the gate did not finish: {type(error).__name__}: {error}") from error
    raise typer.Exit(result.exit_status)


def _control_names(given: list[str] | None, known: set[str]) -> list[str] | None:
    """A control's own name wins over `all`, `none` and the commas."""
    if given is None or (given == ["all"] and "all" not in known):
        return None
    if given == ["none"] and "none" not in known:
        return []
    return [name for text in given for name in ([text] if text in known else map(str.strip, text.split(",")))]


def _print(result: "GateResult", as_json: bool) -> None:
    for warning in result.warnings:
        warn(warning)
    if as_json:
        return print_json(result.to_dict())
    for check in result.checks:
        say(f"{_WORDS[check.status]}: {check.text}", _STYLES[check.status])
        for line in check.details:
            say(f"  {line}")
    return say(result.headline, _STYLES[result.status])


def gate_markdown(result: "GateResult") -> str:
    lines = [f"### {markdown_text(result.headline)}", ""]
    lines += [f"> {markdown_text(warning)}\n" for warning in result.warnings]
    for check in result.checks:
        lines.append(f"- **{_WORDS[check.status]}:** {markdown_text(check.text)}")
        lines += [f"  - {markdown_text(line)}" for line in check.details]
    return "\n".join(lines) + "\n"


def gate_junit(result: "GateResult") -> str:
    """A check that cannot be judged is an error, since most readers of JUnit show a skipped test as green."""
    from xml.etree import ElementTree

    def text(words: str) -> str:
        return printable(words).translate({0xFFFE: None, 0xFFFF: None})  # XML cannot hold these two

    statuses = [check.status for check in result.checks]
    totals = {"tests": len(statuses), "failures": statuses.count("fail"), "errors": statuses.count("cannot_judge")}
    counts = {name: str(number) for name, number in totals.items()}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="behaviour gate")
    for check in result.checks:
        name = check.name + (f" [{check.stream}]" if check.stream and len(result.judgements) > 1 else "")
        case = ElementTree.SubElement(suite, "testcase", classname="behaviour.gate", name=text(name))
        tag = {"fail": "failure", "cannot_judge": "error", "pass": "system-out"}[check.status]
        body = ElementTree.SubElement(case, tag, {} if check.status == "pass" else {"message": text(check.text)})
        body.text = "\n".join(map(text, [check.text, *check.details]))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


COMMANDS = (gate,)
