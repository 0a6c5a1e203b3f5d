"""The Dagster instance in a home, and the run that `behaviour run` records in it."""

import shutil
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import OperationalError

from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.orchestration.partitions import Grid
from behaviour_assets.orchestration.refresh import refresh_job
from behaviour_assets.orchestration.sqlite import quick_sqlite

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_SETTINGS = Path(__file__).with_name("dagster.yaml")


def instance_home(workspace: Workspace) -> Path:
    """Created at first use. Its `dagster.yaml` is then the user's to edit."""
    folder = workspace.home / "dagster"
    if "?" in str(folder):
        raise BehaviourError(
            f"Dagster cannot keep its databases in {workspace.home}: choose a home with no `?` in its path"
        )
    with FileLock(workspace.home / ".dagster.lock"):
        if not folder.exists():
            # Made aside and moved in, since Dagster cannot open databases whose creation was cut short.
            draft = workspace.home / ".dagster-draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            shutil.copyfile(_SETTINGS, draft / "dagster.yaml")
            with quick_sqlite(draft), dg.DagsterInstance.from_config(str(draft)) as instance:
                instance.get_run_ids(limit=1), instance.all_asset_keys(), instance.all_instigator_state()
            draft.rename(folder)
    return folder


def record_run(workspace: Workspace, stages: Iterable[Stage]) -> None:
    """Runs the refresh job in this process, over work that may already be under way."""
    try:
        folder = instance_home(workspace)
        with quick_sqlite(folder), dg.DagsterInstance.from_config(str(folder)) as instance:
            refresh_job(Grid(workspace), stages).execute_in_process(run_config=_QUIET, instance=instance)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except dg.Failure as failure:
        raise BehaviourError(failure.description) from None
    except (OperationalError, sqlite3.OperationalError) as error:
        cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise BehaviourError(f"Dagster cannot record the run: {cause}. What was stored is whole") from None
