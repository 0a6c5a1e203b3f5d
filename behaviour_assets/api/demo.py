"""Made-up traces of a shop's agents, whose newest release has a planted fault, and the home that holds them."""

import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from behaviour_assets.api.demo_threads import write_demo_threads
from behaviour_assets.api.workspace import DEMO_CONFIG, Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import DAY, HOUR, SECOND
from behaviour_assets.store.tables import SOURCE_FILES

Json = dict[str, Any]

_RELEASES = ("2.2.0", "2.3.0", "2.4.0")
_TRACES_PER_RELEASE = 400
_TOOLS = {"support-bot": ("search_orders", "get_order", "send_email"), "billing-bot": ("get_invoice", "refund")}
_SETTINGS = Path(__file__).with_name("demo.yaml")


def prepare_demo(home: Path, now: int) -> Path:
    """Writes the demo's traces and settings into a home, and returns the folder of traces."""
    if not remove_demo(home) and Workspace(home, Settings()).store.snapshot().manifest.versions:
        raise BehaviourError(
            f"{home} holds your own traces; give the demo a home of its own: behaviour --home demo demo"
        )
    config = home / DEMO_CONFIG
    folder = config.with_name("traces")
    folder.mkdir(parents=True)
    shutil.copyfile(_SETTINGS, config)
    rng = random.Random(7)
    for age, release in enumerate(reversed(_RELEASES)):
        first = now - HOUR - 2 * DAY * (age + 1)
        starts = range(first, first + 2 * DAY, 2 * DAY // _TRACES_PER_RELEASE)
        lines = (json.dumps(_request(release, list(_run(rng, start, faulty=age == 0)))) + "\n" for start in starts)
        (folder / f"{release}.jsonl").write_text("".join(lines))
    write_demo_threads(folder, _RELEASES[-1], now)
    return folder


def remove_demo(home: Path) -> bool:
    """Empties a home that holds the demo and nothing else, so that made-up releases never judge real ones."""
    folder = (home / DEMO_CONFIG).parent
    if not (home / DEMO_CONFIG).exists():
        return False
    urls = Workspace(home, Settings()).store.snapshot().read(SOURCE_FILES, ["url"])["url"].to_pylist()
    if any(not url.startswith(f"{folder}/") for url in urls):
        return False
    for made in (home / "tables", home / "dagster", home / "state", folder):
        shutil.rmtree(made, ignore_errors=True)
    return True


def _run(rng: random.Random, start: int, *, faulty: bool) -> Iterator[Json]:
    """In the faulty release, `search_orders` often times out and is called again with the same input."""
    trace, root, clock = rng.randbytes(16).hex(), rng.randbytes(8).hex(), start
    agent = rng.choices(list(_TOOLS), [3, 1])[0]

    def step(name: str, seconds: float, attributes: Json) -> Json:
        nonlocal clock
        began, clock = clock, clock + int(seconds * SECOND)
        return _span(trace, rng.randbytes(8).hex(), name, began, clock, attributes) | {"parentSpanId": root}

    for _ in range(rng.randint(1, 4)):
        usage = {
            "gen_ai.usage.input_tokens": rng.randint(800, 3000),
            "gen_ai.usage.output_tokens": rng.randint(20, 200),
        }
        yield step("chat", rng.uniform(0.5, 2), {"gen_ai.request.model": "gpt-4o", **usage})
        tool = rng.choice(_TOOLS[agent])
        call = {"gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": json.dumps({"order": rng.randrange(10**4)})}
        for _attempt in range(4):
            if faulty and tool == "search_orders" and rng.random() < 0.6:
                yield step("execute_tool", 5, call | {"error.type": "TimeoutError"})
            elif rng.random() < 0.02:
                yield step("execute_tool", 0.1, call | {"error.type": "ConnectionError"})
            else:
                yield step("execute_tool", rng.uniform(0.1, 0.6), call)
                break
    outcome = {
        "exit_status": "completed" if rng.random() < 0.99 else "cost_limit",
        "user.id": f"user-{rng.randrange(90)}",
    }
    yield _span(trace, root, "invoke_agent", start, clock, {"gen_ai.agent.name": agent, **outcome})


def _span(trace: str, span: str, operation: str, start: int, end: int, attributes: Json) -> Json:
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(end)}
    described = _attributes({"gen_ai.operation.name": operation, **attributes})
    return {"traceId": trace, "spanId": span, "name": operation, **times, "attributes": described}


def _request(release: str, spans: list[Json]) -> Json:
    resource = {"service.name": "shop", "service.version": release, "deployment.environment.name": "prod"}
    return {"resourceSpans": [{"resource": {"attributes": _attributes(resource)}, "scopeSpans": [{"spans": spans}]}]}


def _attributes(values: Json) -> list[Json]:
    return [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in values.items()
    ]
