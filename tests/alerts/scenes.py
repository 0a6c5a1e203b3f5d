"""Releases whose figures can be worked out by hand: every run of one is the same, so a band is 20 % of its mean."""

import json

from behaviour_assets import Project, Settings
from behaviour_assets.model.times import HOUR, MINUTE, SECOND
from tests.traces import T0, Clock, runs

DEPLOY = T0 + 2 * HOUR
NOW = T0 + 4 * HOUR


def release(name, start, calls=5, count=40, every=MINUTE, tool="search", **fields):
    return runs(name, count, start, every, [tool] * calls, **fields)


def breach():
    """Tool calls go from 5 to 8, which is 3.0 bands of width 1."""
    return release("1.0", T0) + release("2.0", DEPLOY, calls=8)


def reopened(project, now=NOW, **settings):
    """As another process would see the same home, with other settings."""
    return Project(project.home, Settings(**settings), clock=Clock(now))


def readings(project, at=NOW, **rule):
    frame = reopened(project, alerts=[{"name": "rule", **rule}], streams=project.settings.streams).alerts(at=at)
    return json.loads(frame.to_json(orient="records"))


def write_settings(folder, **settings):
    (folder / "behaviour.yaml").write_text(json.dumps(settings))


def quiet_change(name, start, looping):
    """Of 500 runs, 100 are of a small agent, and every `looping`-th of those loops: too few for a band to notice."""

    def tools(n):
        return [{"tool": "search", "input": "same" if n % 5 == 0 and n // 5 % looping == 0 else k} for k in "abc"]

    return runs(name, 500, start, 10 * SECOND, tools, agent=lambda n: "big" if n % 5 else "small")
