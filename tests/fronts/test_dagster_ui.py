import os
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from behaviour_assets.model.times import DAY
from tests import servers
from tests.commands import COMMAND, behaviour, free_port, wait_until
from tests.traces import T0, runs, write_otlp

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
MATERIALIZED = """{ assetNodeOrError(assetKey: {path: ["band_verdicts"]}) {
    ... on AssetNode { partitionStats { numMaterialized } } } }"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    behaviour(folder, "run", write_otlp(folder / "a.jsonl", runs("2.9", 40) + runs("2.10", 40, T0 + DAY, models=6)))
    return folder


def materialized(port):
    return servers.graphql(port, MATERIALIZED)["assetNodeOrError"].get("partitionStats", {}).get("numMaterialized")


def test_ui_shows_the_lineage_and_a_partition(folder):
    port, chromium = free_port(), servers.program("chromium")
    command = [*COMMAND, "--home", "home", "ui", "--port", port]
    with servers.running(command, folder / "ui.log", port, cwd=folder), sync_playwright() as playwright:
        assert wait_until(lambda: materialized(port)) == 2
        page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page(
            viewport={"width": 1900, "height": 1000}
        )
        page.goto(f"http://127.0.0.1:{port}/asset-groups")
        for name in ("settled_traces", "counter_table", "reference_baselines", "band_verdicts", "detections"):
            expect(page.get_by_text(name).first).to_be_visible(timeout=90_000)
        page.goto(f"http://127.0.0.1:{port}/assets/band_verdicts?view=partitions&partition=2026-09-02%7C2.10")
        expect(page.get_by_text("largest_ratio").first).to_be_visible(timeout=90_000)
        expect(page.get_by_text("outside", exact=True).first).to_be_visible()


def test_dagster_dev_in_the_checkout_finds_the_stored_partitions(folder):
    port, environment = free_port(), {**os.environ, "BEHAVIOUR_HOME": str(folder / "home")}
    # Copies of the two top-level files, since `dagster dev` leaves a folder where it is killed.
    (checkout := folder / "checkout").mkdir()
    for name in ("workspace.yaml", "dagster.yaml"):
        (checkout / name).write_text((ROOT / name).read_text())
    command = [Path(sys.executable).with_name("dagster"), "dev", "--host", "127.0.0.1", "--port", port]
    with servers.running(command, folder / "dev.log", port, cwd=checkout, env=environment):
        wait_until(lambda: materialized(port) == 2, 240, "the sensor's run")
