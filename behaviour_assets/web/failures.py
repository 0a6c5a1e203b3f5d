"""A failure, as a page tells it."""

import logging
from typing import NamedTuple

from starlette.exceptions import HTTPException

from behaviour_assets.api.reader import NothingToJudgeError
from behaviour_assets.api.reviews import StoreBusyError
from behaviour_assets.api.stored_trace import NoSuchTraceError
from behaviour_assets.model.errors import BehaviourError


class Failure(NamedTuple):
    status: int
    title: str
    cause: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, HTTPException):
            return cls(error.status_code, "Refused" if error.status_code == 403 else "No such page", error.detail)
        if isinstance(error, NothingToJudgeError | NoSuchTraceError):
            return cls(404, "Not found", str(error))
        if isinstance(error, StoreBusyError):
            return cls(503, "The store is busy", str(error))
        if isinstance(error, BehaviourError):
            return cls(400, "That did not work", str(error))
        logging.getLogger(__name__).error("A page could not be read", exc_info=error)
        # The text of an unforeseen error may hold a secret, so only the server's log has it.
        return cls(500, "The read failed", f"{type(error).__name__}; the server's log has the details")
