"""Times the alert rules, a round with delivery, a replay and the gate, on a copy of a home.

    python benchmarks/alerts.py HOME

Make the home with `behaviour --home HOME run FOLDER`, on the output of `workload.py`. Messages go to loopback.
"""

import argparse
import shutil
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from behaviour_assets import Project, Settings
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.times import HOUR

DRIFT = [{"name": "drift"}]
RULE_SETS = {
    "1 drift rule": DRIFT,
    "1 rule, live releases against stable": [{"name": "live", "releases": "live", "against": "stable"}],
    "1 rule with findings and steps": [{"name": "findings", "findings": True, "steps": True}],
    "1 silence rule with a cut": [{"name": "silence", "no_traces_for": "30m", "cut": "status:ok"}],
    "20 drift rules": [{"name": str(number), "above": 1 + number / 4} for number in range(20)],
}


class Accept(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def timed(what, work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    print(f"{what:<45}{time.perf_counter() - wall:>9.2f}{time.process_time() - cpu:>9.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    source = parser.parse_args().home
    with tempfile.TemporaryDirectory() as home, ThreadingHTTPServer(("127.0.0.1", 0), Accept) as server:
        shutil.copytree(source / "tables", Path(home) / "tables")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        channels = {"hook": {"url": f"http://127.0.0.1:{server.server_port}/", "secret": "whsec_YmVuY2htYXJr"}}
        index = Reader(Project(home, Settings())).index
        now = int(index["settles_at"].max()) + HOUR

        def project(rules):
            return Project(home, Settings(channels=channels, alerts=rules), clock=lambda: now)

        print(f"{index['stored'].sum():,} traces, {index['spans'].sum():,} spans")
        print(f"{'':<45}{'Wall, s':>9}{'CPU, s':>9}")
        for what, rules in RULE_SETS.items():
            timed(f"Evaluate {what}", project(rules).alerts)
        timed("First round, with its messages", project(DRIFT).send_alerts)
        timed("Later round", project(DRIFT).send_alerts)
        timed("Gate", project([]).gate)
        timed("Replay of 1 drift rule", project(DRIFT).replay_alerts)
        server.shutdown()


if __name__ == "__main__":
    main()
