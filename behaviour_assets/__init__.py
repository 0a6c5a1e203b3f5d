"""Does this release of an AI agent behave differently from the last?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from behaviour_assets.api.project import Project
    from behaviour_assets.model.errors import BehaviourError
    from behaviour_assets.model.settings import Settings
    from behaviour_assets.orchestration.build import build_definitions

__all__ = ["BehaviourError", "Project", "Settings", "build_definitions"]

_MODULES = {
    "BehaviourError": "model.errors",
    "Project": "api.project",
    "Settings": "model.settings",
    "build_definitions": "orchestration.build",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without pandas or Dagster.
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
