"""Reads `behaviour.yaml`, and other YAML files that people write."""

import difflib
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.alerts import without_address

Model = TypeVar("Model", bound=BaseModel)
Place = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_MISSPELLED_VARIABLE = re.compile(r"\$\{(?!\w+\}).*\}")
_CAUSES = {
    "extra_forbidden": "unknown key",
    "missing": "is required",
    "tuple_type": "must be a list",
    "dict_type": "must be lines of `key: value`",
    "model_type": "must be lines of `key: value`",
}
_MOST_VALUES = 100_000
_DEEPEST = 20


def load_yaml(path: Path, model: type[Model]) -> Model:
    """Every value is read as text and then converted by its field, so that release `2.10` stays `2.10`."""
    try:
        root = yaml.compose(path.read_text(encoding="utf-8-sig"), Loader=yaml.SafeLoader)
    except OSError as error:
        raise BehaviourError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BehaviourError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise BehaviourError(f"{path}{_syntax_fault(error)}") from None
    except (yaml.YAMLError, RecursionError):
        raise BehaviourError(f"{path} is not YAML text") from None

    document = _Document(path)
    values = {} if root is None or _is_empty(root) else document.plain(root, ())
    if not isinstance(values, dict):
        raise BehaviourError(f"{path}, line 1: the file must be lines of `key: value`")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise BehaviourError("\n".join(document.explain(failure, model) for failure in error.errors())) from None


def _syntax_fault(error: yaml.MarkedYAMLError) -> str:
    """The error's own text would quote the line, which may hold a secret."""
    mark, cause = error.problem_mark, ", ".join(filter(None, [error.context, error.problem]))
    if mark and mark.buffer and mark.buffer.startswith("${", mark.index - 1):
        cause = "inside braces or brackets, ${NAME} needs quotes around it"
    return (f", line {mark.line + 1}" if mark else "") + f": not valid YAML: {cause}"


def _is_empty(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


class _Document:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Place, int] = {}

    def plain(self, node: yaml.Node, place: Place) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        if len(place) > _DEEPEST or len(self._lines) > _MOST_VALUES:
            raise self._error(place[:1], f"more than {_DEEPEST} levels or {_MOST_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, (*place, number)) for number, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if _MISSPELLED_VARIABLE.search(node.value):
            raise self._error(place, "a variable is written ${NAME}, in letters, digits and underscores")
        if unset := [name for name in _VARIABLE.findall(node.value) if name not in os.environ]:
            raise self._error(place, f"the environment variable {unset[0]} is not set")
        return _VARIABLE.sub(lambda match: os.environ[match[1]], node.value)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if key.tag == "tag:yaml.org,2002:merge" and isinstance(value, yaml.MappingNode):
                merged |= self.plain(value, (*place, "<<"))
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(place, "a key must be plain text; put a value that holds braces in quotes")
            self._lines[(*place, key.value)] = key.start_mark.line + 1
            if key.value in own:
                raise self._error((*place, key.value), "given twice")
            own[key.value] = value
        return (
            dict.fromkeys(own)
            | merged
            | {key: self.plain(value, (*place, key)) for key, value in own.items() if not _is_empty(value)}
        )

    def explain(self, failure: Any, model: type[BaseModel]) -> str:
        place, cause = failure["loc"], _CAUSES.get(failure["type"], failure["msg"].removeprefix("Value error, "))
        if failure["type"] == "extra_forbidden":
            near = difflib.get_close_matches(place[-1], model.model_fields if len(place) == 1 else (), n=1)
            if ":" in place[-1]:
                self._lines[shown := (*place[:-1], place[-1].partition(":")[0] + ":...")] = self._lines.get(place, 1)
                place, cause = shown, f"{cause}; a colon needs a space after it"  # its value may be a secret
            elif near:
                cause += f"; did you mean {near[0]}?"
            elif failure["input"] is None:
                cause += "; if it belongs to the value before it, put that value in quotes or brackets"
        return str(self._error(place, cause))

    def _error(self, place: Place, cause: str) -> BehaviourError:
        known: Place = ()
        for step in place:  # a field may wrap one value in a list, which adds a step that the file does not have
            known = (*known, step) if (*known, step) in self._lines else known
        place = tuple(without_address(step) if isinstance(step, str) else step for step in place)
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
        return BehaviourError(f"{self._path}, line {self._lines.get(known, 1)}: {name + ': ' if name else ''}{cause}")
