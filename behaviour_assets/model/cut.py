"""The cut: one filter language for traces, spans, threads and scores."""

import difflib
import json
import operator
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.errors import BehaviourError

Mask = npt.NDArray[np.bool_]

# Each key reads the first of its columns that the frame has.
_COLUMNS = {
    "release": ("release",),
    "project": ("project",),
    "service": ("service",),
    "agent": ("agent",),
    "environment": ("environment",),
    "model": ("models", "model"),
    "tool": ("tools", "tool"),
    "thread": ("thread_id",),
    "user": ("user_id",),
    "tag": ("tags",),
    "metadata": ("metadata",),
    "status": ("has_error", "error"),
    "duration": ("duration",),
    "cost": ("cost",),
    "kind": ("kind",),
    "name": ("name",),
}
SPAN_KEYS = frozenset(_COLUMNS)
SCORE_KEYS = SPAN_KEYS - {"kind"}
TRACE_KEYS = SCORE_KEYS - {"name"}

_CHOICES = {"status": ("ok", "error"), "kind": ("llm", "tool", "agent", "retriever", "other")}
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_COMPARISON = re.compile(r"(>=|<=|>|<|=)?((?:\d+\.?\d*|\.\d+)(?:[eE]-?\d+)?)")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_VALUE = rf'(?:{_QUOTED}|[^\s,"]+)'
_TERM = re.compile(rf'(-?)(\w+)(?:\.({_QUOTED}|[^\s:"]+))?:({_VALUE}(?:,\s*{_VALUE})*)(?:\s+(?:AND\s+)?|$)', re.DOTALL)
_START_OF_TERM = re.compile(rf"-?(?:{'|'.join(_COLUMNS)}|metadata\.[^:]+):")


@dataclass(frozen=True)
class Term:
    key: str
    values: tuple[str, ...]
    """Alternatives."""
    negated: bool = False
    field: str | None = None
    """The KEY of `metadata.KEY`."""

    def mask(self, frame: pd.DataFrame) -> Mask:
        """A row with no value matches nothing, and so passes every negated term."""
        column = frame[next(name for name in _COLUMNS[self.key] if name in frame)]
        matched = self._matches(column) if len(frame) else np.zeros(0, bool)
        return ~matched if self.negated else matched

    def _matches(self, column: pd.Series) -> Mask:
        if self.key in ("duration", "cost"):
            numbers = column.to_numpy(float, na_value=np.nan)
            tests = (_COMPARISON.findall(value)[0] for value in self.values)
            return np.asarray(np.any([_OPERATORS[sign or "="](numbers, float(bound)) for sign, bound in tests], axis=0))
        if self.key == "status":
            failed, known = column.to_numpy(bool, na_value=False), column.notna().to_numpy()
            return np.asarray(known & np.where(failed, "error" in self.values, "ok" in self.values))
        if self.key in ("tag", "metadata"):
            codes, documents = pd.factorize(column)
            return np.array([*map(self._in_document, documents.tolist()), False])[codes]
        values = pa.chunked_array(pa.array(column))
        if not pa.types.is_list(values.type):
            return self._among(values)
        matched = np.zeros(len(column), bool)
        matched[pc.list_parent_indices(values).to_numpy()[self._among(pc.list_flatten(values))]] = True
        return matched

    def _among(self, values: pa.ChunkedArray) -> Mask:
        return np.asarray(pc.is_in(values.cast(pa.large_string()), pa.array(self.values, pa.large_string())))

    def _in_document(self, document: str) -> bool:
        held = json.loads(document)
        return held.get(self.field) in self.values if self.field else any(tag in self.values for tag in held)

    def could_be_next(self, value: str) -> bool:
        """Whether a value after a comma reads as a term. Tags are often `KEY:VALUE` themselves."""
        return self.key != "tag" and bool(_START_OF_TERM.match(value))

    def __str__(self) -> str:
        later = (_quote(value, also=":" * self.could_be_next(value)) for value in self.values[1:])
        values = [*map(_quote, self.values[:1]), *later]
        field = f".{_quote(self.field, also=':')}" if self.field else ""
        return f"{'-' * self.negated}{self.key}{field}:{','.join(values)}"


@dataclass(frozen=True)
class Cut:
    """Terms joined by AND. With none, it keeps everything and is false."""

    terms: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, text: "str | Cut | None", keys: Collection[str] = TRACE_KEYS) -> "Cut":
        if isinstance(text, Cut):
            return text
        rest, terms = (text or "").strip(), []
        while rest:
            if not (match := _TERM.match(rest)):
                raise BehaviourError(
                    f'cannot read the cut at {rest[:60]!r}: a term is KEY:VALUE, as in agent:bot or metadata.plan:"a b"'
                )
            sign, key, field, values = match.groups()
            spelled = re.findall(_VALUE, values, re.DOTALL)
            term = Term(key.lower(), tuple(map(_unquote, spelled)), bool(sign), field and _unquote(field))
            if stray := next(filter(term.could_be_next, spelled[1:]), None):
                raise BehaviourError(
                    f"in the cut, a comma separates values of {key}: put a space in its place if {stray} is a term, "
                    "or quotes around that if it is a value"
                )
            terms.append(_checked(term, keys))
            rest = rest[match.end() :]
        return cls(tuple(terms))

    def mask(self, frame: pd.DataFrame) -> Mask:
        keep = np.ones(len(frame), bool)
        for term in self.terms:
            keep &= term.mask(frame)
        return keep

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame[self.mask(frame)] if self else frame

    def without(self, *keys: str) -> "Cut":
        return Cut(tuple(term for term in self.terms if term.key not in keys))

    def only(self, *keys: str) -> "Cut":
        return Cut(tuple(term for term in self.terms if term.key in keys))

    def columns(self, available: Iterable[str]) -> list[str]:
        """Those of the available columns that this cut reads."""
        wanted = {name for term in self.terms for name in _COLUMNS[term.key]}
        return [name for name in available if name in wanted]

    def __and__(self, other: "Cut") -> "Cut":
        return Cut(self.terms + other.terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return " ".join(map(str, self.terms))


def _checked(term: Term, keys: Collection[str]) -> Term:
    if term.key not in keys:
        nearest = difflib.get_close_matches(term.key, sorted(keys), n=1, cutoff=0)[0]
        raise BehaviourError(f"the cut has no key {term.key!r} here; the nearest is {nearest!r}")
    if (term.key == "metadata") != bool(term.field):
        raise BehaviourError(f"in {term}: only metadata takes a name after a dot, and it needs one: metadata.plan:pro")
    for value in term.values:
        if term.key in _CHOICES and value not in _CHOICES[term.key]:
            raise BehaviourError(f"in {term}: {term.key} is one of {', '.join(_CHOICES[term.key])}")
        if term.key in ("duration", "cost") and not _COMPARISON.fullmatch(value):
            raise BehaviourError(f"in {term}: {term.key} takes a comparison with a plain number, such as >5 or <=0.25")
    if term.key in ("duration", "cost") and any(value.isdigit() for value in term.values[1:]):
        raise BehaviourError(f"in {term}: a comma separates alternatives; write decimals with a point")
    return term


def _unquote(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if text.startswith('"') else text


def _quote(text: str, also: str = "") -> str:
    if re.fullmatch(rf'[^\s,"{also}]+', text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
