"""The routes, and what a failure looks like."""

import gc
import socket
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from threading import Semaphore

import pandas as pd
import pyarrow as pa
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from behaviour_assets.api.links import page_path
from behaviour_assets.api.project import Project
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.web import checks, home, releases, traces
from behaviour_assets.web.export import csv_parts
from behaviour_assets.web.failures import Failure
from behaviour_assets.web.guard import PAGE_HEADERS, Access, Guard
from behaviour_assets.web.rendering import render
from behaviour_assets.web.visit import Context, Visit

PAGES: dict[str, Callable[[Visit], Context]] = {
    "": home.home_page,
    "releases": releases.releases_page,
    "release": releases.release_page,
    "traces": traces.traces_page,
    "trace": traces.trace_page,
    "controls": checks.controls_page,
    "alerts": checks.alerts_page,
    "threads": checks.threads_page,
}
EXPORTS: dict[str, Callable[[Visit], Iterator[pd.DataFrame]]] = {
    "releases.csv": releases.releases_csv,
    "detections.csv": releases.detections_csv,
    "traces.csv": traces.traces_csv,
    "controls.csv": checks.controls_csv,
    "alerts.csv": checks.alerts_csv,
    "deliveries.csv": checks.deliveries_csv,
    "threads.csv": checks.threads_csv,
}

_PAGES_AT_ONCE = 3  # each may hold two full samples in memory
_REVIEW_PATIENCE = 3.0


def create_app(open_project: Callable[[], Project], access: Access) -> Starlette:
    """The project is opened anew for each request, so changed settings and new runs show at once."""
    turn = Semaphore(_PAGES_AT_ONCE)

    def visit_of(request: Request) -> Visit:
        return Visit(open_project(), _page_name(request), request.query_params, read_only=access.read_only)

    def page(request: Request) -> Response:
        with turn:
            visit = visit_of(request)
            context = {"visit": visit, **PAGES[visit.page](visit)}
            return HTMLResponse(render(visit.page or "home", context), context.get("status", 200), PAGE_HEADERS)

    def export(request: Request) -> Response:
        with turn:
            visit = visit_of(request)
            parts = csv_parts(EXPORTS[visit.page](visit))
            first = next(parts)  # a bad request fails here, while it can still be told so
        headers = PAGE_HEADERS | {"Content-Disposition": f'attachment; filename="{visit.page}"'}
        return StreamingResponse(chain([first], parts), media_type="text/csv", headers=headers)

    def review(request: Request) -> Response:
        if access.read_only:
            raise HTTPException(403, "this server is read-only, so the review was not saved")
        trace_id, counter, judgement, back = (
            request.query_params.get(name, "") for name in ("trace", "counter", "judgement", "back")
        )
        open_project().review(trace_id, counter, judgement, patience=_REVIEW_PATIENCE)
        is_a_page = back.partition("?")[0] in map(page_path, PAGES)
        return RedirectResponse(back if is_a_page else page_path("trace", id=trace_id), 303)

    routes = [
        *(Route(f"/{name}", partial(_or_failure, page)) for name in PAGES),
        *(Route(f"/{name}", partial(_or_failure, export)) for name in EXPORTS),
        Route("/review", partial(_or_failure, review), methods=["POST"]),
    ]
    return Starlette(
        routes=routes, middleware=[Middleware(Guard, access)], exception_handlers={HTTPException: _failure_page}
    )


def serve(open_project: Callable[[], Project], access: Access, port: int, on_ready: Callable[[str], None]) -> None:
    """Until interrupted. `on_ready` is given the address once connections are accepted."""
    is_ipv6 = ":" in access.host
    try:
        listener = socket.create_server((access.host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise BehaviourError(f"cannot listen: {error.strerror}; choose another --port or --host") from None
    pages = create_app(open_project, access)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        await pages(scope, receive, send)
        gc.collect()  # else samples that are in cycles pile up until Python next looks for them
        pa.default_memory_pool().release_unused()  # else an idle server would hold all that its largest page took

    config = uvicorn.Config(answer, log_level="warning", ws="none", server_header=False, proxy_headers=False)
    gc.freeze()  # so that the collection after each request does not go through every imported module
    with listener:
        on_ready(f"http://{f'[{access.host}]' if is_ipv6 else access.host}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _page_name(request: Request) -> str:
    return str(request.scope["path"]).removeprefix("/")


def _or_failure(answer: Callable[[Request], Response], request: Request) -> Response:
    try:
        return answer(request)
    except Exception as error:
        return _failure_page(request, error)


def _failure_page(request: Request, error: Exception) -> Response:
    failure, name, query = Failure.of(error), _page_name(request), dict(request.query_params)
    context = {"failure": failure, "page": name, "query": query, "method": request.method, "visit": None}
    context["retry"] = page_path(name, **query)
    return HTMLResponse(render("failure", context), failure.status, PAGE_HEADERS)
