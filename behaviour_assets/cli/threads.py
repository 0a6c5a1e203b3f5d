"""The command for the thread audit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.lists import print_json_list
from behaviour_assets.cli.output import print_json, print_table, records, say, warn
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.wording import UNKNOWN, counted, second

if TYPE_CHECKING:
    import pandas as pd

    from behaviour_assets.api.threads import ThreadSummary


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
    elif as_json:
        print_json_list(options.open_project(context).threads_in_parts(at, state=state, cut=cut, policy=policy))
    else:
        from behaviour_assets.api.reader import Reader
        from behaviour_assets.api.threads import summarise_threads

        reader = Reader(options.open_project(context), at)
        summary = summarise_threads(reader, limit, state=state, cut=cut, policy=policy)
        if len(summary.counts):
            _print_counts(summary.counts)
            _print_threads(summary, limit)
        else:
            say("No thread matches." if any(modes) else "No trace has a thread id, and no turn is expected.")


def print_states(audited: "pd.DataFrame") -> None:
    """Takes the frame of `Project.threads`."""
    from behaviour_assets.api.threads import count_states

    _print_counts(count_states(audited))


def _print_counts(counted_states: "pd.DataFrame") -> None:
    from behaviour_assets.model.threads import NEXT_STEPS

    for policy, rows in counted_states.groupby("policy", dropna=False):
        counts, observed = rows.groupby("state")["threads"].sum(), rows["threads"][rows["identity"] == "observed"].sum()
        states = [state for state in NEXT_STEPS if state in counts]
        subject = f"by the score {policy}" if isinstance(policy, str) else "none of which has a score"
        say(f"{counted(counts.sum(), 'thread')}, {subject}", "bold")
        lines = [[state, f"{counts[state]:,}", NEXT_STEPS[state]] for state in states]
        print_table(["State", "Threads", "Next step"], lines, ["Threads"], list(map(_style, states)))
        if observed:
            say(f"Audited as observed, with no expected turns to show a lost or stray one: {observed:,}.")
        say()


def _print_threads(summary: "ThreadSummary", limit: int) -> None:
    """Those that need a person come first."""
    from behaviour_assets.model.threads import QUIET_STATES

    is_calm = summary.latest["state"].isin([*QUIET_STATES, "verified"]).to_numpy()
    rows = records(summary.latest.iloc[is_calm.argsort(kind="stable")[:limit]])
    columns = {"thread_id": "Thread", "project": "Project", "policy": "Policy", "state": "State", "score": "Score"}
    columns |= {"last_activity": "Last activity", "changes_at": "Changes at", "receipt_problem": "Receipt"}
    if summary.counts["policy"].nunique() < 2:
        del columns["policy"]
    _print_rows(rows, columns)
    if (total := summary.counts["threads"].sum()) > limit:
        say(f"These are {limit:,} of {total:,}; see also --state, --limit and --json.")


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
            return second(str(value))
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
