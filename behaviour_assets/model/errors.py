"""The error that users are meant to read."""


class BehaviourError(Exception):
    """Bad usage, settings or input. The message names the cause, and is shown without a traceback."""
