"""Replays cases with no content through the audit: a few facts about a thread, and the state that they should give."""

import json
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import yaml
from pydantic import BeforeValidator, Field, model_validator

from behaviour_assets.analysis.threads.evidence import Threads
from behaviour_assets.analysis.threads.states import Inputs, audit, check_scale
from behaviour_assets.api.settings_file import load_yaml
from behaviour_assets.api.thread_evidence import STORED_DECISIONS, STORED_TURNS
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.inputs import RECEIPTS, SCORES
from behaviour_assets.model.results import SETTLED_TRACES
from behaviour_assets.model.settings.base import Name, Section
from behaviour_assets.model.settings.threads import State, ThreadPolicy
from behaviour_assets.model.times import to_nanoseconds

SHIPPED_CASES = Path(__file__).with_name("thread_cases.yaml")


def _time(text: Any) -> int:
    try:
        return to_nanoseconds(str(text))
    except BehaviourError as error:
        raise ValueError(str(error)) from None


Time = Annotated[int, BeforeValidator(_time)]


class Turn(Section):
    start: Time
    end: Time | None = None
    thread_id: Name | None = None
    arrived: bool = True
    expected: bool = True


class Score(Section):
    value: float
    time: Time


class Receipt(Section):
    ok: bool
    time: Time


class Case(Section):
    name: Name
    expect: State
    at: Time | None = None
    policy: ThreadPolicy | None = None
    turns: tuple[Turn, ...] = Field(min_length=1)
    selected: bool | None = None
    score: Score | None = None
    receipt: Receipt | None = None


class Cases(Section):
    at: Time
    policy: ThreadPolicy = Field(default_factory=ThreadPolicy)
    cases: tuple[Case, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _stand_alone(self) -> Self:
        policies = [self.policy, *(case.policy for case in self.cases if case.policy)]
        if any(policy.cut or policy.receipt_function for policy in policies):
            raise ValueError("a case has no fields and asks no destination, so it takes no cut or receipt_function")
        return self


class Outcome(NamedTuple):
    name: str
    expected: str
    state: str


def shipped_cases(*, as_json: bool = False) -> str:
    text = SHIPPED_CASES.read_text()
    return json.dumps(yaml.safe_load(text), default=lambda time: time.isoformat()) + "\n" if as_json else text


def replay_cases(path: Path) -> list[Outcome]:
    """The file is YAML or JSON. A case's own time and policy take the place of the file's."""
    given = load_yaml(path, Cases)
    return [
        Outcome(case.name, case.expect, state_of(case, case.policy or given.policy, case.at or given.at))
        for case in given.cases
    ]


def state_of(case: Case, policy: ThreadPolicy, at: int) -> str:
    policy, thread = policy.model_copy(update={"score": policy.score or "score"}), {"thread_id": case.name}
    turns = {str(number): turn for number, turn in enumerate(case.turns)}
    traces = SETTLED_TRACES.from_rows(
        {"trace_id": trace, "thread_id": turn.thread_id or case.name, "included": True}
        | {"start": turn.start, "end": max(turn.start, turn.end or 0)}
        for trace, turn in turns.items()
        if turn.arrived
    )
    expected = STORED_TURNS.from_rows(
        thread | {"trace_id": trace, "time": turn.start} for trace, turn in turns.items() if turn.expected
    )
    inputs = Inputs(
        SCORES.from_rows([thread | {"name": policy.score} | case.score.model_dump()] if case.score else []),
        STORED_DECISIONS.from_rows([] if case.selected is None else [thread | {"selected": case.selected}]),
        RECEIPTS.from_rows([thread | case.receipt.model_dump()] if case.receipt else []),
    )
    check_scale(inputs.scores["value"], policy)
    threads = Threads(traces, expected, at)
    rows = audit(threads, inputs.linked_to(threads), policy)
    return next((str(row["state"]) for row in rows.to_pylist() if row["thread_id"] == case.name), "not a thread yet")
