"""What an agent's exit status means. No convention has one, so these are the spellings of known frameworks."""

import re
from collections.abc import Mapping

_STATUSES = {
    "normal": "submitted finished success ok completed done",
    "cost_limit": "exit_cost LimitsExceeded MaxBudgetReached MaxIterationsReached MaxTurnsExceeded max_steps_error "
    "UsageLimitExceeded error_max_budget_usd error_max_turns",
    "context_limit": "exit_context ContextWindowExceededError LLMContextWindowExceedError "
    "ModelContextWindowExceededError",
    "format_limit": "exit_format RepeatedFormatError OutputRetriesExceeded error_max_structured_output_retries",
    "early_exit": "exit_forfeit exit_command exit_error exit_api exit_environment_error exit_command_timeout "
    "exit_total_execution_time TimeExceeded stuck error error_during_execution",
}
_EXITS = {status.lower(): exit_ for exit_, statuses in _STATUSES.items() for status in (exit_, *statuses.split())}
_FORCED_SUBMISSION = re.compile(r"submitted \((.+)\)")


def classify_exit(status: str, own_map: Mapping[str, str]) -> str | None:
    """`normal`, one of the four limit exits, or None for a status that is not known. Letter case is ignored."""
    exits = _EXITS | {name.lower(): exit_ for name, exit_ in own_map.items()}
    spelled = status.strip().lower()
    if spelled not in exits and (forced := _FORCED_SUBMISSION.fullmatch(spelled)):
        spelled = forced[1]
    return exits.get(spelled)
