"""The command for the thread audit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.output import print_json, print_table, records, say, warn
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.wording import UNKNOWN, counted

if TYPE_CHECKING:
    import pandas as pd


def threads(
    context: typer.Context,
    at: options.At = None,
    state: Annotated[str | None, typer.Option(metavar="NAME", help="Only this state, such as score_stale.")] = None,
    cut: options.CutText = None,
    policy: Annotated[str | None, typer.Option(metavar="SCORE", help="Only the audit of this score.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many threads to list. JSON has them all.")] = 20,
    history: Annotated[str | None, typer.Option(metavar="THREAD", help="Show a thread's kept records.")] = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Run cases; exit 2 on a surprise.")] = None,
    cases: Annotated[bool, typer.Option("--cases", help="Print ten cases for --replay, one per state.")] = False,
    as_json: options.Json = False,
) -> None:
    """The state of each scored conversation, and what to do next."""
    modes = [history is not None, replay is not None, cases, bool(at or state or cut or policy)]
    if sum(modes) > 1:
        raise BehaviourError(
            "--history, --replay and --cases each stand alone, with no --at, --state, --cut or --policy"
        )
    if cases:
        from behaviour_assets.api.thread_replay import shipped_cases

        print(shipped_cases(as_json=as_json), end="")
    elif replay is not None:
        _replay(replay, as_json)
    elif history is not None:
        kept = options.open_project(context).thread_history(history)
        print_json(records(kept)) if as_json else _print_history(history, kept)
    else:
        audited = options.open_project(context).threads(at, state=state, cut=cut, policy=policy)
        if as_json:
            print_json(records(audited))
        elif not len(audited):
            say("No thread matches." if state or cut else "No trace has a thread id, and no turn is expected.")
        else:
            print_states(audited)
            _print_threads(audited, limit)


def print_states(audited: "pd.DataFrame") -> None:
    """Takes the frame of `Project.threads`."""
    from behaviour_assets.model.threads import NEXT_STEPS

    for policy, rows in audited[["policy", "state", "identity"]].groupby("policy", dropna=False):
        counts, observed = rows["state"].value_counts(), int((rows["identity"] == "observed").sum())
        states = [state for state in NEXT_STEPS if state in counts]
        subject = f"by the score {policy}" if isinstance(policy, str) else "none of which has a score"
        say(f"{counted(len(rows), 'thread')}, {subject}", "bold")
        lines = [[state, f"{counts[state]:,}", NEXT_STEPS[state]] for state in states]
        print_table(["State", "Threads", "Next step"], lines, ["Threads"], list(map(_style, states)))
        if observed:
            say(f"Audited as observed, with no expected turns to show a lost or stray one: {observed:,}.")
        say()


def _print_threads(audited: "pd.DataFrame", limit: int) -> None:
    """Those that need a person come first."""
    from behaviour_assets.model.threads import QUIET_STATES

    is_calm = audited["state"].isin([*QUIET_STATES, "verified"]).to_numpy()
    rows = records(audited.iloc[is_calm.argsort(kind="stable")[:limit]])
    columns = {"thread_id": "Thread", "project": "Project", "policy": "Policy", "state": "State", "score": "Score"}
    columns |= {"last_activity": "Last activity", "changes_at": "Changes at", "receipt_problem": "Receipt"}
    if audited["policy"].nunique() < 2:
        del columns["policy"]
    _print_rows(rows, columns)
    if len(audited) > limit:
        say(f"These are {limit:,} of {len(audited):,}; see also --state, --limit and --json.")


def _print_history(thread_id: str, kept: "pd.DataFrame") -> None:
    if not len(kept):
        return say(f"No record of thread {thread_id} is kept. Runs keep them once the settings have `threads`.")
    columns = {"looked_at": "Looked at", "project": "Project", "policy": "Policy", "state": "State", "score": "Score"}
    columns |= {"threshold": "Threshold", "cooldown_seconds": "Cooldown, s", "grace_seconds": "Grace, s"}
    return _print_rows(records(kept), columns | {"rule_version": "Rule", "evaluator": "Evaluator"})


def _replay(path: Path, as_json: bool) -> None:
    from behaviour_assets.api.thread_replay import replay_cases

    outcomes = replay_cases(path)
    surprises = [outcome for outcome in outcomes if outcome.state != outcome.expected]
    if as_json:
        print_json([outcome._asdict() | {"ok": outcome not in surprises} for outcome in outcomes])
    else:
        styles = ["bold red" if outcome in surprises else None for outcome in outcomes]
        print_table(["Case", "Expected", "State"], outcomes, styles=styles)
        say(f"{len(outcomes) - len(surprises):,} of {counted(len(outcomes), 'case')} gave the expected state.")
    for surprise in surprises:
        warn(f"Surprise: {surprise.name} is {surprise.state}, not {surprise.expected}.", "red")
    if surprises:
        raise typer.Exit(2)


def _print_rows(rows: list[dict[str, object]], columns: dict[str, str]) -> None:
    """Columns that are empty in every row are left out."""

    def cell(name: str, value: object) -> str:
        if name in ("looked_at", "last_activity", "changes_at") and value:
            return str(value)[:19].replace("T", " ")
        return UNKNOWN if value is None else f"{value:g}" if isinstance(value, float) else str(value)

    shown = [name for name in columns if any(row[name] is not None for row in rows)]
    lines = [[cell(name, row[name]) for name in shown] for row in rows]
    print_table(
        [columns[name] for name in shown], lines, ["Score", "Threshold"], [_style(str(row["state"])) for row in rows]
    )


def _style(state: str) -> str | None:
    from behaviour_assets.model.threads import QUIET_STATES

    return "green" if state == "verified" else None if state in QUIET_STATES else "yellow"


COMMANDS = (threads,)
