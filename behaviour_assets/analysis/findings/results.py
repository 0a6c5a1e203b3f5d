"""What the search reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.findings import NoteKind
from behaviour_assets.model.times import iso


@dataclass(frozen=True)
class Finding:
    """A counter that moved in a segment. `mix_part + behaviour_part` is `mean - reference_mean`."""

    counter: str
    key: str | None
    segment: str | None
    """A cut, or None for all traces."""
    mean: float
    reference_mean: float
    p_value: float
    """Two-sided, for this counter and segment alone."""
    examples: tuple[str, ...]
    """Trace ids of the release."""
    mix_part: float
    behaviour_part: float
    traces: int
    reference_traces: int
    """Both count the traces that have a value."""
    supporting: bool
    """True if it is reported for moving with a stronger finding, and would not have been alone."""

    @property
    def behaviour(self) -> Behaviour:
        return Behaviour(self.counter, self.key)


@dataclass(frozen=True)
class Story:
    """Findings that tell of one change."""

    text: str
    segment: str | None
    examples: tuple[str, ...]
    findings: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        counters = dict.fromkeys(str(finding.behaviour) for finding in self.findings)
        return {"text": self.text, "segment": self.segment, "counters": list(counters), "examples": list(self.examples)}


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    segment: str | None = None
    time: int | None = None
    """When a step began."""
    behaviours: tuple[Behaviour, ...] = ()
    """The counters that it is about."""
    examples: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "text": self.text,
            "segment": self.segment,
            "time": None if self.time is None else iso(self.time),
            "counters": list(map(str, self.behaviours)),
            "examples": list(self.examples),
            **self.details,
        }
