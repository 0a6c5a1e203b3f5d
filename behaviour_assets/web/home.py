"""Home: a card for each thing that may need a look. One that cannot be read says so, and hides no other."""

from collections.abc import Callable

from behaviour_assets.api.overview import behaviour_card, last_start, streams_by_recency
from behaviour_assets.web.failures import Failure
from behaviour_assets.web.visit import Context, Visit

_STREAMS_PER_PAGE = 6


def home_page(visit: Visit) -> Context:
    cards = {"behaviour": _card(_behaviour, visit)}
    return {**cards, "status": max(card["failure"].status if card["failure"] else 200 for card in cards.values())}


def _card(read: Callable[[Visit], Context], visit: Visit) -> Context:
    try:
        return read(visit) | {"failure": None}
    except Exception as error:
        return {"failure": Failure.of(error)}


def _behaviour(visit: Visit) -> Context:
    reader = visit.reader
    streams, newest = streams_by_recency(reader), last_start(reader)
    since, pager = visit.since(newest), visit.pager(len(streams), _STREAMS_PER_PAGE)
    cards = [behaviour_card(reader, stream, since) for stream in streams[pager.rows]]
    return {"cards": cards, "pager": pager, "since": since, "newest": newest}
