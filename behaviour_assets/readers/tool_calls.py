"""What is kept of a tool's input and result: a digest of the one, and whether the other reports a failure."""

import re
from collections.abc import Collection
from itertools import repeat
from typing import Any

import msgspec
import xxhash

from behaviour_assets.readers.limits import DIGEST_CHARACTERS
from behaviour_assets.readers.values import Json, structure

_ARGUMENT_KEYS = ("args", "arguments", "input", "tool_input", "tool_arguments", "parameters", "function", "tool_call")
_TOOL_CALL_ID_KEYS = frozenset({"tool_call_id", "toolCallId", "tool_use_id"})
_CALL_ID_KEYS = frozenset({*_TOOL_CALL_ID_KEYS, "call_id", "callId"})
_ENVELOPE_KEYS = frozenset({*_CALL_ID_KEYS, "id", "name", "toolName", "tool_name"})
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function", "function_call", "tool_call_with_context")
_SOLE_WRAPPERS = ("input", "inputs", "tool_input", "tool_arguments", "kwargs", "tool_call")
_WRAPPER_KEYS = frozenset({*_ARGUMENT_KEYS, *_CALL_ID_KEYS, *_SOLE_WRAPPERS, "input_str"})
_RESULT_WRAPPERS = ("output", "result", "response", "tool_response", "artifact", "kwargs", "data")
_FAILURE_HINT = re.compile(r"is_?[eE]rror|status\W{2,6}error")
_PRINTED_FAILURE = re.compile(r"\bis_?[eE]rror=True\W*$")
_MOST_WRAPPERS = 6
_encode = msgspec.json.Encoder(enc_hook=str).encode


def digest(given: Any, tool: str | None, redacted: Collection[str]) -> int | None:
    """The same for the same arguments, whatever the format wraps them in and however it spaces them."""
    try:
        arguments = structure(given)
        for _ in range(_MOST_WRAPPERS):
            if not isinstance(arguments, dict) or _WRAPPER_KEYS.isdisjoint(arguments):
                break
            arguments, wrapper = _unwrapped(arguments, tool), arguments
            if arguments is wrapper:
                break
            arguments = structure(arguments)
        if _is_blank(arguments, redacted):
            return None
        if not isinstance(arguments, str):
            arguments = msgspec.json.format(_encode(arguments), indent=0).decode()
    except (RecursionError, TypeError, ValueError):
        arguments = given if isinstance(given, str) else None
    if arguments is None:
        return None
    return xxhash.xxh3_64_intdigest(arguments[:DIGEST_CHARACTERS].encode(errors="replace")) - 2**63


def reports_failure(result: Any, depth: int = 0) -> bool:
    """MCP's `isError: true`, or LangChain's tool message with an error status."""
    if isinstance(result, str):
        if not _FAILURE_HINT.search(result):
            return False
        result = structure(result)
        if isinstance(result, str):
            return bool(_PRINTED_FAILURE.search(result[-200:]))
    if not isinstance(result, dict) or depth > _MOST_WRAPPERS:
        return False
    if result.get("isError") is True or result.get("is_error") is True:
        return True
    if result.get("status") == "error" and "tool_call_id" in result:
        return True
    return any(reports_failure(result[key], depth + 1) for key in _RESULT_WRAPPERS if key in result)


def _unwrapped(value: Json, tool: str | None) -> Any:
    """The arguments inside a framework's envelope, whose ids and step numbers differ from call to call."""
    if len(value) == 1 and (key := next(iter(value))) in _SOLE_WRAPPERS:
        return value[key]
    if "input_str" in value and "kwargs" in value:
        return value.get("inputs") or value["input_str"]
    if value.keys() == {"args", "kwargs"} and isinstance(value["args"], list):
        if not value["args"]:
            return value["kwargs"]
        if len(value["args"]) == 1 and not value["kwargs"]:
            return value["args"][0]
    inner = next((key for key in _ARGUMENT_KEYS if key in value), None)
    name = value.get("name", value.get("toolName", value.get("tool_name")))
    is_call = value.get("type", value.get("__type")) in _CALL_TYPES
    has_id = not _CALL_ID_KEYS.isdisjoint(value)
    # A name other than the tool's own is an argument, as for a tool that dispatches to others.
    is_own = name == tool if name else is_call or has_id
    if inner and is_own and (is_call or value.keys() <= {inner, *_ENVELOPE_KEYS}):
        return value[inner]
    # Outside an envelope `call_id` is an argument, as for a tool that looks up a phone call.
    ids = _CALL_ID_KEYS if inner and name and is_own else _TOOL_CALL_ID_KEYS
    ids = _CALL_ID_KEYS | {"id"} if is_call else ids
    return value if ids.isdisjoint(value) else {key: item for key, item in value.items() if key not in ids}


def _is_blank(value: Any, redacted: Collection[str]) -> bool:
    """No input, or placeholders and nothing else. A call with no arguments is not blank."""
    return value is None or (isinstance(value, str) and not value.strip()) or _is_redacted(value, redacted)


def _is_redacted(value: Any, redacted: Collection[str]) -> bool:
    if isinstance(value, str):
        return value.strip() in redacted
    if not value or not isinstance(value, dict | list):
        return False
    return all(map(_is_redacted, value.values() if isinstance(value, dict) else value, repeat(redacted)))
