"""Sources in a real object store, behind a proxy that notes each request."""

import gzip
import random
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pyarrow import fs

from behaviour_assets import Project
from tests import servers
from tests.traces import otlp_lines, runs

pytestmark = pytest.mark.slow


@contextmanager
def noting_proxy(endpoint, requests):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            requests.append((self.command, self.path))
            upstream = HTTPConnection(endpoint.removeprefix("http://"))
            upstream.request(self.command, self.path, headers=dict(self.headers))
            response = upstream.getresponse()
            body = response.read()
            self.send_response_only(response.status)
            headers = {name.lower(): value for name, value in response.getheaders() if name != "Transfer-Encoding"}
            for name, value in ({"content-length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_objects_are_read_whole_in_few_requests(tmp_path, monkeypatch):
    def lines(release):
        return "".join(otlp_lines(runs(release, 5))).encode()

    noise = b'{"resourceSpans":[{"schemaUrl":"%s"}]}\n' % random.Random(1).randbytes(6 * 2**20).hex().encode()
    objects = {f"small-{number}.json.gz": gzip.compress(lines(f"1.{number}")) for number in range(40)}
    objects |= {"large.json.gz": gzip.compress(noise + lines("2.0"), 1), "large.jsonl": noise + lines("3.0")}
    objects["cut.json.gz"] = gzip.compress(lines("4.0"))[:30]
    requests = []
    with servers.s3(tmp_path) as environment, noting_proxy(environment["AWS_ENDPOINT_URL"], requests) as proxy:
        for name, value in (environment | {"AWS_ENDPOINT_URL": proxy}).items():
            monkeypatch.setenv(name, value)
        bucket = fs.S3FileSystem(endpoint_override=environment["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
        bucket.create_dir("otel")
        for name, content in objects.items():
            with bucket.open_output_stream(f"otel/{name}", compression=None) as sink:
                sink.write(content)

        summary = Project(tmp_path / "home").run("s3://otel")

    assert summary.traces == 42 * 5
    assert [reject.partition(":")[2].partition(":")[0] for reject in summary.rejects] == ["//otel/cut.json.gz"]
    downloads = {name: requests.count(("GET", f"/otel/{name}")) for name in objects}
    assert {count for name, count in downloads.items() if "large" not in name} == {1}
    assert 1 < downloads["large.json.gz"] <= 4
    assert 1 < downloads["large.jsonl"] <= 4
