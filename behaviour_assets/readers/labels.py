"""Tags and metadata, with anything that could be content or a secret left out."""

import re
from functools import lru_cache, partial
from typing import Any

import msgspec
import pyarrow as pa

from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers.coded import Coded, each_combination
from behaviour_assets.readers.conventions import CONVENTIONS
from behaviour_assets.readers.limits import METADATA_CHARACTERS
from behaviour_assets.readers.values import Json, decoded, structure, text

_CONTENT_KEYS = {row.key for row in CONVENTIONS if row.field in ("input", "output", "error_text")}
_CONTENT_WORDS = (
    "input inputs output outputs prompt prompts completion completions message messages msg content contents text "
    "query question answer reply response request result results args arguments kwargs instruction instructions "
    "error exception traceback stacktrace reason reasoning explanation thought body preview statement"
)
_SECRET_WORDS = (
    "password passwd secret token authorization cookie credential credentials (?:api|access|private|secret)[_-]?key "
    "passphrase jwt dsn auth[_-]?header connection[_-]?string (?:db|database)[_-]?ur[il]"
)
_IS_CONTENT, _IS_SECRET = (
    re.compile(rf"(?:^|[^a-z])(?:{'|'.join(words.split())})(?:[._]\d+)?$") for words in (_CONTENT_WORDS, _SECRET_WORDS)
)
_IS_FLAG_OR_MEASURE = re.compile(r"^(?:has|is|uses)_|(?:^|_)(?:first|per)_token$")
_COPIED_ATTRIBUTES = (
    *("attributes", "resourceAttributes", "gen_ai.", "llm.", "ai.", "traceloop.", "logfire.", "pydantic_ai."),
    *("input.", "output.", "tool.", "retrieval.", "embedding.", "exception.", "mlflow.trace", "mlflow.span"),
)
_WORDS_OF_A_SENTENCE = 3
_encode = msgspec.json.Encoder(enc_hook=str, order="sorted").encode
_encode_content = msgspec.json.Encoder(enc_hook=str).encode


def tags_column(tags: Coded) -> pa.Array:
    return tags.map(lambda some: _encode(some) if some else None).array(TEXT)


def tagged_value(key: str, tags: list[str]) -> str | None:
    """The VALUE of the last tag `KEY:VALUE` or `KEY=VALUE`."""
    starts = (f"{key}:", f"{key}=")
    return next((tag[len(key) + 1 :].strip() for tag in reversed(tags) if tag.startswith(starts)), None)


def metadata_column(metadata: Coded, *contents: Coded) -> pa.Array:
    """Short scalars under keys that name no content, unless they repeat words of the span's own input or output."""
    allowed = set(filter(_may_keep, set().union(*metadata.values)))
    kept = metadata.map(partial(_short_scalars, allowed))
    if (worded := kept.test(_sentences)).any():
        own = (content.only(worded).distinct() for content in contents)
        kept = each_combination(_without_quotes, worded, kept, *own).otherwise(kept)
    return kept.map(lambda values: _encode(values) if values else None).array(TEXT)


def tag_list(value: Any) -> list[str]:
    value = structure(value or None)
    if isinstance(value, str):
        words = value[1:-1] if value[:1] + value[-1:] in ("[]", "{}") else value
        value = [tag.strip(" '\"") for tag in re.split(r"[,;|]", words)]
    tags = map(text, value if isinstance(value, list) else [value])
    return [tag for tag in tags if tag and len(tag) <= METADATA_CHARACTERS]


@lru_cache(maxsize=4096)
def _may_keep(key: str) -> bool:
    if len(key) > METADATA_CHARACTERS or key in _CONTENT_KEYS or key.startswith(_COPIED_ATTRIBUTES):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
    is_secret = _IS_SECRET.search(words) and not _IS_FLAG_OR_MEASURE.search(words)
    return not is_secret and not _IS_CONTENT.search(words)


def _short_scalars(allowed: set[str], values: Json) -> dict[str, str]:
    return {
        key: spelled
        for key, value in values.items()
        if key in allowed
        and (spelled := value if type(value) is str else text(value))
        and len(spelled) <= METADATA_CHARACTERS
        and spelled[0] not in "{["
    }


def _sentences(values: dict[str, str]) -> list[str]:
    return [value for value in values.values() if " " in value and value.count(" ") + 1 >= _WORDS_OF_A_SENTENCE]


def _without_quotes(values: dict[str, str], *contents: Any) -> dict[str, str]:
    spelled = [_encode_content(decoded(content)) for content in contents]
    quoted = {value for value in _sentences(values) if any(_encode(value)[1:-1] in content for content in spelled)}
    return {key: value for key, value in values.items() if value not in quoted}
