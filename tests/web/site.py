"""Two releases with a known fault, and ways to read the pages that show them."""

import csv
import io
from html.parser import HTMLParser

from starlette.testclient import TestClient

from behaviour_assets.model.times import DAY, HOUR
from behaviour_assets.web.app import create_app
from behaviour_assets.web.guard import Access
from tests.traces import T0, runs

TIMEOUT = {"tool": "search", "input": "same", "error": "TimeoutError"}
LOOP = [TIMEOUT, TIMEOUT, {"tool": "search", "input": "same"}]


def agent(number):
    return "billing" if number % 3 == 0 else "support"


def releases():
    """Three of 120 hourly runs. In 3.0, the 80 runs of `support` time out twice and so loop."""
    sound = {"every": HOUR, "agent": agent, "tools": ["search"]}
    faulty = sound | {"tools": lambda number: LOOP if agent(number) == "support" else ["search"]}
    return (
        runs("1.0", 120, T0, **sound)
        + runs("2.0", 120, T0 + 5 * DAY, **sound)
        + runs("3.0", 120, T0 + 10 * DAY, **faulty)
    )


def client(project, **access):
    return TestClient(create_app(lambda: project, Access(**access)), "http://127.0.0.1:8400")


def csv_rows(response):
    assert response.status_code == 200, response.text
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, attributes, []

    def __getitem__(self, name):
        return self.attributes[name]

    @property
    def text(self):
        parts = (child if isinstance(child, str) else f" {child.text} " for child in self.children)
        return "" if self.tag in ("style", "svg") else " ".join("".join(parts).split())

    def all(self, tag=None, **attributes):
        found = []
        for child in self.children:
            if not isinstance(child, str):
                if tag in (None, child.tag) and all(child.attributes.get(k) == v for k, v in attributes.items()):
                    found.append(child)
                found += child.all(tag, **attributes)
        return found

    def part(self, label):
        (found,) = self.all(**{"aria-label": label})
        return found

    def link(self, words):
        return next(link["href"] for link in self.all("a") if link.text.startswith(words))

    @property
    def rows(self):
        """The text of each cell of the tables' bodies."""
        rows = (row for body in self.all("tbody") for row in body.all("tr"))
        return [[cell.text for cell in row.all() if cell.tag in ("th", "td")] for row in rows]


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("document", {})]

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(element := Element(tag, dict(attributes)))
        if tag not in ("meta", "link", "input"):
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag, f"</{tag}> closes another element"

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(html):
    parser = _Parser()
    parser.feed(html)
    (document,) = parser.open
    return document


def page(visitor, path, status=200, **query):
    response = visitor.get(path.removeprefix("."), params=query or None)
    assert response.status_code == status, parse(response.text).text
    return parse(response.text)
