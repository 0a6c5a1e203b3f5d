"""Asks a user's own function whether the destination holds a thread's outcome."""

import inspect
import pkgutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from queue import Empty, SimpleQueue
from threading import Thread

from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.threads import ThreadPolicy
from behaviour_assets.model.times import SECOND, duration_text

Answer = bool | str
"""What the destination said, or why it said nothing."""

NOT_ASKED = "not asked yet: other checks used up the time"

_AT_ONCE = 8
_MOST_HUNG = 24
_SECONDS_IN_ALL = 60


def receipt_function(workspace: Workspace, name: str) -> Callable[[str], object]:
    """A module beside the settings file is found too, as their other paths are relative to it."""
    if (folder := workspace.resolve(".")) not in sys.path:
        sys.path.append(folder)
    try:
        with redirect_stdout(sys.stderr):
            function = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, ImportError | AttributeError | SyntaxError) else type(error).__name__
        raise BehaviourError(f"cannot import the receipt_function {name}: {cause}") from None
    if not callable(function):
        raise BehaviourError(f"the receipt_function {name} is not a function")
    return function  # type: ignore[no-any-return]


def ask(
    function: Callable[[str], object], keys: Sequence[str], policy: ThreadPolicy, until: float
) -> dict[str, Answer]:
    """A few at a time, in order. A call cannot be stopped, so one that hangs is left behind in its thread.

    Nothing is waited for past `until`, a time of the monotonic clock.
    """
    answers: dict[str, Answer] = dict.fromkeys(keys, NOT_ASKED)
    waiting, hung = list(reversed(answers)), 0
    deadlines: dict[str, float] = {}
    replies: SimpleQueue[tuple[str, Answer]] = SimpleQueue()
    last_start = min(time.monotonic() + _SECONDS_IN_ALL, until)
    # What the function prints must not land in a command's JSON.
    with redirect_stdout(sys.stderr):
        while True:
            while waiting and len(deadlines) < _AT_ONCE and hung < _MOST_HUNG and time.monotonic() < last_start:
                deadlines[key := waiting.pop()] = time.monotonic() + policy.receipt_timeout / SECOND
                Thread(target=lambda key=key: replies.put((key, _answer(function, key))), daemon=True).start()
            if not deadlines:
                return answers
            oldest = next(iter(deadlines))
            try:
                key, answer = replies.get(timeout=max(0, min(deadlines[oldest], until) - time.monotonic()))
            except Empty:
                if until < deadlines[oldest]:
                    return answers
                key, answer, hung = oldest, f"no answer in {duration_text(policy.receipt_timeout)}", hung + 1
            if deadlines.pop(key, None):
                answers[key] = answer


def _answer(function: Callable[[str], object], key: str) -> Answer:
    """An error's text may hold a secret or content, so only its type is told."""
    try:
        answer = function(key)
        if inspect.iscoroutine(answer):
            import asyncio

            answer = asyncio.run(answer)
    except BaseException as error:
        return f"the check raised {type(error).__name__}"
    return answer if isinstance(answer, bool) else f"the check returned {type(answer).__name__}, not True or False"
