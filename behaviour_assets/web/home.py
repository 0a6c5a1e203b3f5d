"""Home: a card for each thing that may need a look. One that cannot be read says so, and hides no other."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from behaviour_assets.api.controls import evaluate_controls
from behaviour_assets.api.overview import behaviour_card, last_start, streams_by_recency
from behaviour_assets.api.threads import summarise_threads
from behaviour_assets.web.checks import readings, state_counts
from behaviour_assets.web.failures import Failure
from behaviour_assets.web.visit import Context, Visit

_STREAMS_PER_PAGE = 6


def home_page(visit: Visit) -> Context:
    # Alerts reuse the samples of the Behaviour card. The other two share nothing, so they run beside it.
    with ThreadPoolExecutor() as pool:
        beside = {
            name: pool.submit(_card, read, Visit(visit.project, visit.page, visit.query))
            for name, read in {"controls": _controls, "threads": _threads}.items()
        }
        cards = {"behaviour": _card(_behaviour, visit), "alerts": _card(_alerts, visit)}
    cards |= {name: card.result() for name, card in beside.items()}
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


def _threads(visit: Visit) -> Context:
    return {"counts": state_counts(summarise_threads(visit.reader))}


def _controls(visit: Visit) -> Context:
    return {"results": evaluate_controls(visit.reader)}


def _alerts(visit: Visit) -> Context:
    return {"readings": readings(visit)}
