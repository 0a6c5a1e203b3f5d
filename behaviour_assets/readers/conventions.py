"""Which attribute holds which field, in every convention. To read a new one, add its rows.

A key that starts with `@` is one that a reader fills from a field of its own format, and `metadata.KEY` is a key of
the span's metadata. Rows of one field are in order of preference.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from behaviour_assets.model.settings.reading import ReadingSettings, SpanField
from behaviour_assets.readers.records import plain_name
from behaviour_assets.readers.values import decoded, is_set


class Convention(NamedTuple):
    field: str
    key: str
    read: Callable[[Any], Any] | None = None
    """Turns the attribute's value into the field's, or into None where it does not tell."""
    on: str | None = None
    """The only kind of span on which the attribute means this."""


_KINDS = {
    "llm": "llm chat text_completion completion generate_content generation chat_model dogenerate dostream",
    "tool": "tool execute_tool toolcall",
    "agent": "agent invoke_agent generatetext streamtext",
    "retriever": "retriever retrieval",
}
KIND_OF_WORD = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_SAYS_NOTHING = ("span", "general", "unknown", "")
_KIND_KEYS = (
    "ai.operationId",
    "@kind",
    "langfuse.observation.type",
    "openinference.span.kind",
    "mlflow.spanType",
    "gen_ai.operation.name",
    "traceloop.span.kind",
    "llm.request.type",
)
_EXPERIMENT_ENVIRONMENTS = ("sdk-experiment", "langfuse-prompt-experiment")
_GUESSED_RELEASES = ("@version", "langfuse.version", "metadata.revision_id")


def _kind_word(value: Any) -> str:
    return str(decoded(value)).strip().rpartition(".")[2].lower()


def _named_kind(value: Any) -> str | None:
    return KIND_OF_WORD.get(_kind_word(value))


def _other_kind(value: Any) -> str | None:
    return None if _kind_word(value) in _SAYS_NOTHING else "other"


def _own_kind(value: Any) -> str:
    return _named_kind(value) or "other"


def _means(meaning: Any) -> Callable[[Any], Any]:
    return lambda value: None if value == "" else meaning


def _is_one_of(*words: str) -> Callable[[Any], bool | None]:
    return lambda value: str(value).lower() in words or None


def _is_set(value: Any) -> bool | None:
    return is_set(value) or None


def _pydantic_tool(message: Any) -> str | None:
    return str(message).partition("running tool: ")[2] or None


def _rows(field: str, keys: str, read: Callable[[Any], Any] | None = None, on: str | None = None) -> list[Convention]:
    return [Convention(field, key, read, on) for key in keys.split()]


def _usage(field: str, *, gen_ai: str, openinference: str, vercel: str) -> list[Convention]:
    prefixed = {"gen_ai.usage.": gen_ai, "llm.token_count.": openinference, "ai.usage.": vercel}
    return [Convention(field, prefix + name) for prefix, names in prefixed.items() for name in names.split()]


CONVENTIONS = (
    # A kind that some convention names beats "chain" in another, which beats a guess from the attributes present.
    *(Convention("kind", key, _named_kind) for key in _KIND_KEYS),
    *(Convention("kind", key, _other_kind) for key in _KIND_KEYS),
    *_rows("kind", "gen_ai.tool.name tool_arguments ai.toolCall.name", _means("tool")),
    *_rows("kind", "agent_name", _means("agent")),
    *_rows("kind", "gen_ai.request.model gen_ai.response.model llm.model_name", _means("llm")),
    *_rows("kind", "@kind langfuse.observation.type", _means("other")),
    *_rows("project", "openinference.project.name"),
    *_rows("release", "langfuse.release service.version " + " ".join(_GUESSED_RELEASES)),
    *_rows("service", "service.name"),
    *_rows("environment", "langfuse.environment deployment.environment.name deployment.environment"),
    *_rows("agent", "gen_ai.agent.name agent.name agent_name ai.telemetry.functionId metadata.agent_name"),
    *_rows("agent", "traceloop.entity.name", on="agent"),
    *_rows("thread_id", "gen_ai.conversation.id langfuse.session.id"),
    *_rows("thread_id", "session.id", decoded),
    *_rows("thread_id", "metadata.thread_id metadata.session_id metadata.sessionId metadata.conversation_id"),
    *_rows("user_id", "langfuse.user.id"),
    *_rows("user_id", "user.id", decoded),
    *_rows("user_id", "enduser.id metadata.user_id metadata.userId"),
    *_rows("exit_status", "exit_status agent.exit_status", decoded),
    *_rows("exit_status", "metadata.exit_status metadata.agent.exit_status"),
    *_rows("experiment", "langfuse.experiment.id metadata.mlflow.eval.requestId", _means(True)),
    *_rows("experiment", "langfuse.environment", _is_one_of(*_EXPERIMENT_ENVIRONMENTS)),
    *_rows("tool", "gen_ai.tool.name tool.name ai.toolCall.name traceloop.entity.name", on="tool"),
    *_rows("tool", "logfire.msg", _pydantic_tool, on="tool"),
    *_rows("input", "gen_ai.tool.call.arguments tool_arguments ai.toolCall.args ai.toolCall.input input.value"),
    *_rows("input", "traceloop.entity.input langfuse.observation.input mlflow.spanInputs"),
    *_rows("input", "gcp.vertex.agent.tool_call_args"),
    *_rows("output", "gen_ai.tool.call.result tool_response ai.toolCall.result ai.toolCall.output output.value"),
    *_rows("output", "traceloop.entity.output langfuse.observation.output mlflow.spanOutputs"),
    *_rows("output", "gcp.vertex.agent.tool_response"),
    *_rows("error", "langfuse.observation.level", _is_one_of("error")),
    *_rows("error", "error.type", _means(True)),
    *_rows("is_update", "@is_update"),
    *_rows("error_code", "error.type rpc.response.status_code rpc.grpc.status_code rpc.jsonrpc.error_code", decoded),
    *_rows("exception_type", "exception.type"),
    *_rows("http_status", "http.response.status_code http.status_code"),
    *_rows("error_text", "exception.message langfuse.observation.status_message error.message"),
    *_rows("model", "gen_ai.response.model ai.response.model llm.model_name gen_ai.request.model ai.model.id"),
    *_rows("model", "langfuse.observation.model.name embedding.model_name"),
    *_rows("model", "mlflow.llm.model", decoded),
    *_rows("model", "metadata.ls_model_name", on="llm"),
    *_rows("provider", "gen_ai.provider.name gen_ai.system llm.provider llm.system ai.model.provider"),
    *_rows("provider", "mlflow.llm.provider", decoded),
    *_rows("provider", "metadata.ls_provider", on="llm"),
    *_usage(
        "input_tokens",
        gen_ai="input_tokens prompt_tokens",
        openinference="prompt",
        vercel="inputTokens promptTokens tokens",
    ),
    *_usage(
        "output_tokens",
        gen_ai="output_tokens completion_tokens",
        openinference="completion",
        vercel="outputTokens completionTokens",
    ),
    *_usage(
        "cache_read_tokens",
        gen_ai="cache_read.input_tokens cache_read_input_tokens input_tokens.cached details.cache_read_tokens",
        openinference="prompt_details.cache_read",
        vercel="inputTokenDetails.cacheReadTokens cachedInputTokens",
    ),
    *_usage(
        "cache_write_tokens",
        gen_ai="cache_write.input_tokens cache_creation.input_tokens cache_creation_input_tokens "
        "details.cache_write_tokens",
        openinference="prompt_details.cache_write",
        vercel="inputTokenDetails.cacheWriteTokens",
    ),
    *_rows("cache_apart", "ai.model.provider", lambda provider: "anthropic" in str(provider) or None),
    *_rows("cache_inside", "ai.usage.inputTokenDetails.noCacheTokens @usage"),
    *_rows("cost", "gen_ai.usage.cost operation.cost llm.cost.total"),
    *_rows("input_cost", "llm.cost.prompt"),
    *_rows("output_cost", "llm.cost.completion"),
    # Objects that hold several of the fields above; `usage.py` reads them.
    *_rows("usage", "@usage langfuse.observation.usage_details mlflow.chat.tokenUsage"),
    *_rows("costs", "@costs langfuse.observation.cost_details mlflow.llm.cost"),
    *_rows("tags", "langfuse.trace.tags tag.tags logfire.tags ai.telemetry.metadata.tags"),
    *_rows("metadata", "@metadata langfuse.observation.metadata langfuse.trace.metadata metadata"),
)

METADATA_PREFIXES = (
    "metadata.",
    "langfuse.observation.metadata.",
    "langfuse.trace.metadata.",
    "traceloop.association.properties.",
    "ai.telemetry.metadata.",
    "mlflow.traceTag.",
)
EVALUATION_PREFIXES = tuple(
    f"{target}{noun}." for target in ("", "trace.", "session.") for noun in ("evaluations", "annotations")
)
_READ_OWN = {"kind": _own_kind, "error": _is_set, "experiment": _is_set}


class Conventions:
    """The table with the user's own names added."""

    def __init__(self, settings: ReadingSettings) -> None:
        self.settings = settings
        self.own: dict[str, list[Convention]] = {}
        self.standard: dict[str, list[Convention]] = {
            field: [] if field == "kind" else [Convention(field, f"@{field}")] for field in get_args(SpanField)
        }
        for row in CONVENTIONS:
            # A commit id that a platform adds by itself must not compete with the release that the user names.
            if not (settings.release_key and row.key in _GUESSED_RELEASES):
                self.standard.setdefault(row.field, []).append(row)
        for field, given in settings.attributes.items():
            keys = [key for name in given.names for key in (name, f"metadata.{name}")]
            self.own[field] = [Convention(field, key, _READ_OWN.get(field, _unquoted)) for key in keys]
            if given.only:
                self.standard[field] = []
        if name := settings.release_key:
            named = [Convention("release", key, _unquoted) for key in (f"metadata.{name}", "@release_tag", name)]
            self.own.setdefault("release", []).extend(named)
        tables: tuple[Mapping[str, list[Convention]], ...] = (self.own, self.standard)
        self._keys = {row.key for table in tables for rows in table.values() for row in rows}
        self._spellings = {plain_name(key): key for key in sorted(self._keys)}

    def wants(self, key: str) -> bool:
        return key in self._keys or key.startswith(("@", *METADATA_PREFIXES, *EVALUATION_PREFIXES))

    def as_spelled(self, key: str) -> str:
        """The convention's spelling of a column's name whose letter case was changed."""
        return key if key in self._keys else self._spellings.get(plain_name(key), key)

    def wants_inside(self, key: str) -> bool:
        """Whether an object under this key could hold an attribute that is read."""
        return any(wanted.startswith(f"{key}.") for wanted in (*self._keys, *METADATA_PREFIXES))


def _unquoted(value: Any) -> Any:
    """MLflow writes every attribute as JSON, text too."""
    return decoded(value) if isinstance(value, str) and value.startswith('"') else value
