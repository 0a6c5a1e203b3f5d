"""Tags and metadata, with anything that could be content left out."""

import re
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers.conventions import CONVENTIONS
from behaviour_assets.readers.limits import METADATA_CHARACTERS
from behaviour_assets.readers.raw import Sparse
from behaviour_assets.readers.values import Json, decoded, structure, text

_CONTENT_KEYS = {row.key for row in CONVENTIONS if row.field in ("input", "output", "error_text")}
_CONTENT_WORDS = (
    "input inputs output outputs prompt prompts completion completions message messages msg content contents text "
    "query question answer reply response request result results args arguments kwargs instruction instructions "
    "error exception traceback stacktrace reason reasoning explanation thought body preview statement"
)
_ENDS_IN_CONTENT = re.compile(rf"(?:^|[^a-z])(?:{'|'.join(_CONTENT_WORDS.split())})(?:[._]\d+)?$")
_COPIED_ATTRIBUTES = (
    *("attributes", "resourceAttributes", "gen_ai.", "llm.", "ai.", "traceloop.", "logfire.", "pydantic_ai."),
    *("input.", "output.", "tool.", "retrieval.", "embedding.", "exception.", "mlflow.trace", "mlflow.span"),
)
_WORDS_OF_A_SENTENCE = 3
_encode = msgspec.json.Encoder(enc_hook=str, order="sorted").encode
_encode_content = msgspec.json.Encoder(enc_hook=str).encode


def tag_lists(given: Sparse) -> dict[int, list[str]]:
    return {row: tags for row, value in given.items() if value and (tags := _tags(value))}


def tagged_values(tags: dict[int, list[str]], key: str) -> Sparse:
    """The VALUE of each row's tag `KEY:VALUE` or `KEY=VALUE`."""
    starts = (f"{key}:", f"{key}=")
    return {row: tag[len(key) + 1 :].strip() for row, some in tags.items() for tag in some if tag.startswith(starts)}


def json_column(values: Sparse, rows: int) -> pa.Array:
    if not values:
        return pa.nulls(rows, TEXT)
    return pa.array([_encode(value) if (value := values.get(row)) else None for row in range(rows)], TEXT)


def kept_metadata(metadata: dict[int, Json], *contents: Sparse) -> dict[int, dict[str, str]]:
    """Short scalars under keys that name no content, unless they repeat words of the span's own input or output."""
    allowed = set(filter(_may_keep, set().union(*metadata.values())))
    kept = {}
    for row, values in metadata.items():
        kept[row] = {
            key: spelled
            for key, value in values.items()
            if key in allowed
            and (spelled := value if type(value) is str else text(value))
            and len(spelled) <= METADATA_CHARACTERS
            and spelled[0] not in "{["
            and not (" " in spelled and _is_quoted(spelled, row, contents))
        }
    return kept


def _tags(value: Any) -> list[str]:
    value = structure(value)
    if isinstance(value, str):
        value = [tag.strip(" '\"") for tag in re.split(r"[,;|]", value.strip("[]"))]
    tags = map(text, value if isinstance(value, list) else [value])
    return [tag for tag in tags if tag and len(tag) <= METADATA_CHARACTERS]


@lru_cache(maxsize=4096)
def _may_keep(key: str) -> bool:
    if len(key) > METADATA_CHARACTERS or key in _CONTENT_KEYS or key.startswith(_COPIED_ATTRIBUTES):
        return False
    return not _ENDS_IN_CONTENT.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower())


def _is_quoted(value: str, row: int, contents: tuple[Sparse, ...]) -> bool:
    if value.count(" ") + 1 < _WORDS_OF_A_SENTENCE:
        return False
    escaped = _encode(value)[1:-1]
    return any(escaped in _encode_content(decoded(content[row])) for content in contents if row in content)
