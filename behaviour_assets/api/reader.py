"""One consistent look at the store, for a command or a page that only reads."""

import re
from dataclasses import replace
from functools import cached_property
from typing import TypedDict, Unpack

import pandas as pd

from behaviour_assets.analysis.comparison import Against, Comparison, View, compare, newest_release
from behaviour_assets.analysis.history import History
from behaviour_assets.api.pipeline import changed_settings
from behaviour_assets.api.stages.traces import TRACES_STAGE
from behaviour_assets.api.stored_history import StoredHistory, default_view
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import NO_RELEASE, Release, stream_values
from behaviour_assets.model.counters import SENSITIVITIES
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import END_OF_TIME, Moment, iso, parse_duration, to_nanoseconds
from behaviour_assets.store.snapshot import Snapshot

_MOST_NAMES_SHOWN = 8


class Terms(TypedDict, total=False):
    """The options of a comparison, as on the command line."""

    stream: str | None
    against: str | None
    cut: str | Cut | None
    sensitivity: str | None
    since: Moment | None
    until: Moment | None


class Reader(StoredHistory):
    def __init__(self, workspace: Workspace, at: Moment | None = None, snapshot: Snapshot | None = None) -> None:
        """`at` stands in for now."""
        super().__init__(snapshot or workspace.store.snapshot())
        self.workspace = workspace
        self.settings = workspace.settings
        self.now = workspace.clock() if at is None else to_nanoseconds(at)
        if changed := changed_settings(self.snapshot, TRACES_STAGE, self.settings):
            raise BehaviourError(
                f"the stored traces were counted with other settings ({', '.join(changed)}): "
                "give the settings file that was used, or recount with `behaviour run`"
            )

    @classmethod
    def resuming(cls, workspace: Workspace, stored: StoredHistory) -> "Reader":
        """On the same snapshot, with all that has been loaded and worked out."""
        reader = cls(workspace, snapshot=stored.snapshot)
        reader.stretches, reader.index, reader.history = stored.stretches, stored.index, stored.history
        return reader

    @cached_property
    def stored_releases(self) -> list[Release]:
        """Those with experiment runs alone too."""
        pairs = self.index.loc[self.index["release"] != NO_RELEASE, ["stream", "release"]].drop_duplicates()
        return [Release(*pair) for pair in pairs.itertuples(index=False)]

    def default_view(self, cut: Cut | None = None) -> View:
        return replace(default_view(self.settings, self.snapshot, self.now), cut=Cut.parse(cut))

    def comparison(self, release: str | Release | None = None, **terms: Unpack[Terms]) -> Comparison:
        cut, sensitivity = Cut.parse(terms.get("cut")), (terms.get("sensitivity") or self.settings.sensitivity).lower()
        if sensitivity not in SENSITIVITIES:
            raise BehaviourError(f"the sensitivity is one of {', '.join(SENSITIVITIES)}, not {sensitivity!r}")
        since, until = (
            None if time is None else to_nanoseconds(time) for time in (terms.get("since"), terms.get("until"))
        )
        until = END_OF_TIME if until is None else until
        if since is not None and since >= until:
            raise BehaviourError(f"since ({iso(since)}) must be before until ({iso(until)})")
        judged = self.judged_release(release, terms.get("stream"), cut, until)
        view = replace(self.default_view(cut), sensitivity=SENSITIVITIES[sensitivity], since=since, until=until)
        return compare(self.history, judged, replace(view, against=self.find_reference(terms.get("against"), judged)))

    def find_reference(self, against: str | None, judged: Release) -> Against:
        """A release's own name wins over `previous`, `stable` and an age such as `7d`."""
        if against and all(release.name != against for release in self.stored_releases):
            if against in ("previous", "stable"):
                return "stable" if against == "stable" else "previous"
            if re.fullmatch(r"[1-9]\d?[dhw]", against):
                return parse_duration(against)
        return self.find_release(against, near=judged.stream) if against else "previous"

    def judged_release(
        self, release: str | Release | None, stream: str | None = None, cut: Cut | None = None, until: int = END_OF_TIME
    ) -> Release:
        """The release that is named, by itself or by the cut; else the one first seen last."""
        # The cut does not change the order of releases, but it does say which streams are meant.
        naming, lines = Cut.parse(cut).only("release"), Cut.parse(cut).only(*self.settings.streams)
        if stream is None and lines and len(meant := self._streams_under(lines)) == 1:
            stream = meant[0]
        if release is not None:
            found = release if isinstance(release, Release) else self.find_release(release, stream)
            if not naming.mask(pd.DataFrame({"release": [found.name]})).all():
                raise BehaviourError(f"the cut {naming} leaves out {found}, the release to be judged")
            return found
        naming &= lines
        history = History(naming.apply(self._index_with_stream_fields), self.stretches) if naming else self.history
        if newest := newest_release(history, self.find_stream(stream), until, self.now):
            return newest
        if not len(self.index):
            raise NothingToJudgeError(f"no traces are stored in {self.workspace.home}: start with `behaviour run PATH`")
        scope = (f" matching {naming}" if naming else "") + (f" before {iso(until)}" if until < END_OF_TIME else "")
        raise NothingToJudgeError(
            f"no stored trace has a release{scope}"
            + ("" if scope else ": set service.version in your tracing, or label them with `run --release NAME`")
        )

    def _streams_under(self, cut: Cut) -> list[str]:
        return sorted(set(cut.apply(self._index_with_stream_fields)["stream"]))

    @property
    def _index_with_stream_fields(self) -> pd.DataFrame:
        if not self.settings.streams:
            return self.index
        values = pd.DataFrame(map(stream_values, self.index["stream"]), self.index.index, self.settings.streams, "str")
        return self.index.join(values)

    def find_release(self, name: str, stream: str | None = None, *, near: str | None = None) -> Release:
        """By its name or a unique prefix. `near` is a stream to try first."""
        line = self.find_stream(stream)
        known = [release for release in self.stored_releases if line in (None, release.stream)]
        for pool in ([release for release in known if release.stream == near], known):
            found = [release for release in pool if release.name == name]
            found = found or [release for release in pool if name and release.name.startswith(name)]
            if len(found) == 1:
                return found[0]
            if found:
                hint = (
                    "give more of its name"
                    if len({release.name for release in found}) > 1
                    else "pick one with --stream"
                )
                raise BehaviourError(f"{name!r} could be {_listed(found)}: {hint}")
        newest = [release for release in reversed(self.history.releases) if line in (None, release.stream)]
        raise NothingToJudgeError(
            f"no release {name!r} is stored" + (f"; the newest: {_listed(newest)}" if newest else "")
        )

    def find_stream(self, text: str | None) -> str | None:
        """Takes a label as `releases` shows it, such as `bot/prod`, or terms, such as `agent:bot environment:prod`."""
        if text is None:
            return None
        if not self.settings.streams:
            raise BehaviourError("this project has one line of releases; set `streams` to have several")
        streams = sorted(self.index["stream"].unique())
        if text in streams:
            return text
        found = [stream for stream in streams if text in ("/".join(stream_values(stream)), *stream_values(stream))]
        if not found and text.partition(":")[0] in self.settings.streams:
            found = self._streams_under(Cut.parse(text, self.settings.streams))
        if len(found) != 1:
            raise BehaviourError(f"{text!r} does not name one stream; choose from {_listed(found or streams)}")
        return str(found[0])


class NothingToJudgeError(BehaviourError):
    """The request was well formed, but no stored release answers to it."""


def _listed(things: list[Release] | list[str]) -> str:
    more = len(things) - _MOST_NAMES_SHOWN
    return ", ".join(map(str, things[:_MOST_NAMES_SHOWN])) + (f" and {more} more" if more > 0 else "")
