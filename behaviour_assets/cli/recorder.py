"""Records a run in Dagster from a second process, so that Dagster's seconds pass on another core."""

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from traceback import format_exception

from behaviour_assets.api.pipeline import STAGES
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.workers import end_with
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.tables import SchemaViolationError

_DONE = None


class Recorder:
    """Make it before the store is opened, since Delta panics after a fork. Until `follow`, its process only waits."""

    def __init__(self) -> None:
        # A fork starts with pandas and the stages imported, but is not safe on macOS.
        context = get_context("fork") if sys.platform == "linux" else get_context("spawn")
        self._pipe, theirs = context.Pipe()
        with theirs:
            self._process = context.Process(target=_record, args=(theirs,))
            self._process.start()

    def close(self) -> None:
        self._process.kill()  # whoever started the command may have had SIGTERM ignored

    def follow(self, workspace: Workspace, stages: Iterable[Stage]) -> None:
        """Does the work. A fault of Dagster's does not stop it, and the next run records it."""
        self._send(workspace)
        try:
            for stage in stages:
                self._send(stage.name)
        except BaseException as error:
            self._finish(_portable(error))
            raise
        if fault := self._finish(_DONE):
            raise fault

    def _send(self, message: object) -> None:
        with suppress(ConnectionError):  # it has failed, which `_finish` tells
            self._pipe.send(message)

    def _finish(self, outcome: BaseException | None) -> BaseException | None:
        self._send(outcome)
        try:
            fault: BaseException | None = self._pipe.recv()
        except (EOFError, ConnectionError):
            return BehaviourError("Dagster cannot record the run: its process was ended. What was stored is whole")
        return fault


def _record(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches it as the outcome of the work
    end_with(parent_process().sentinel)  # type: ignore[union-attr]
    workspace = pipe.recv()
    try:
        from behaviour_assets.orchestration.instance import record_run

        record_run(workspace, _received(pipe))
    except BaseException as error:
        pipe.send(_portable(error))
    else:
        pipe.send(_DONE)


def _received(pipe: Connection) -> Iterator[Stage]:
    for message in iter(pipe.recv, _DONE):
        if isinstance(message, BaseException):
            raise message
        yield next(stage for stage in STAGES if stage.name == message)


def _portable(error: BaseException) -> BaseException:
    """Not every exception can be pickled, and none keeps its traceback."""
    if isinstance(error, BehaviourError | SchemaViolationError | OSError | KeyboardInterrupt):
        return error
    return RuntimeError("".join(format_exception(error)))
