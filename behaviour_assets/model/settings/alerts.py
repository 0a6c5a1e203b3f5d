"""Alert rules and the channels that they notify."""

import base64
import re
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from behaviour_assets.model.counters import COUNTERS, Behaviour
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.base import (
    AnyCase,
    Duration,
    Name,
    Names,
    OneOrMore,
    PositiveDuration,
    Section,
    SensitivityName,
    TraceCut,
)
from behaviour_assets.model.settings.controls import Control
from behaviour_assets.model.settings.threads import State
from behaviour_assets.model.threads import QUIET_STATES
from behaviour_assets.model.times import DAY, HOUR, SECOND

OUT_OF_SERVICE_AFTER = HOUR
LONGEST_TIMEOUT = 15 * SECOND
"""Two attempts in a row must fit in a sensor's tick, beside the evaluation."""

_HTTP_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)


class Channel(Section):
    url: SecretStr
    secret: SecretStr | None = None
    timeout: PositiveDuration = 10 * SECOND

    @property
    def is_http(self) -> bool:
        return bool(_HTTP_URL.fullmatch(self.url.get_secret_value()))

    @property
    def signing_key(self) -> bytes | None:
        """Base64, as the Standard Webhooks libraries read it. Text that they cannot read is its own key."""
        if self.secret is None:
            return None
        text = self.secret.get_secret_value()
        with suppress(ValueError):
            return base64.b64decode(text.removeprefix("whsec_") + "==") or text.encode()
        return text.encode()

    @field_validator("url", "secret")
    @classmethod
    def _is_given(cls, value: SecretStr | None) -> SecretStr | None:
        if value is not None and not value.get_secret_value().strip():
            raise ValueError("is empty")
        return value and SecretStr(value.get_secret_value().strip())  # a mounted secret often ends in a newline

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        url = self.url.get_secret_value()
        if not self.is_http and not re.fullmatch(r"(?!https?:)\w+://.*", url, re.IGNORECASE):
            raise ValueError("the url must be http(s)://... for a webhook, or an Apprise URL such as slack://...")
        if self.secret and not self.is_http:
            raise ValueError("only a webhook, with an http(s) url, is signed with a secret")
        if self.timeout > LONGEST_TIMEOUT:
            raise ValueError(f"the timeout is at most {LONGEST_TIMEOUT // SECOND}s")
        return self


def without_address(name: str) -> str:
    """For errors: a URL that was put in place of a channel's name is a secret all the same."""
    return re.sub(r"://.*", "://...", name, flags=re.DOTALL)


def named_behaviours(text: str) -> list[Behaviour]:
    """`ID`, `ID:KEY`, or `tool:NAME` for both counters of a tool."""
    if text.startswith("tool:") and (tool := text.removeprefix("tool:")):
        return [Behaviour(counter.id, tool) for counter in COUNTERS.values() if counter.by_tool]
    try:
        behaviour = Behaviour.parse(text)
    except BehaviourError as error:
        raise ValueError(f"{error}. A tool is named as tool:NAME") from None
    if behaviour.counter not in COUNTERS:
        raise ValueError(f"the fixed rule {text!r} has no band; name the counter has_loop or exit")
    return [behaviour]


def _behaviour(text: str) -> str:
    named_behaviours(text)
    return text


Behaviours = Annotated[tuple[Annotated[str, AfterValidator(_behaviour)], ...], OneOrMore]
Ratio = Annotated[float, Field(ge=0.5, le=10)]


class Rule(Section):
    name: Name
    channels: Names | None = None
    """By default, every channel."""
    cooldown: Duration = 6 * HOUR
    window: PositiveDuration = 7 * DAY
    cut: TraceCut = ""

    @property
    def may_page(self) -> bool:
        return True


class ThresholdRule(Rule):
    default_threshold: ClassVar[float]
    above: float | None = None
    at_or_above: float | None = None

    @property
    def threshold(self) -> float:
        return next(value for value in (self.above, self.at_or_above, self.default_threshold) if value is not None)

    @property
    def operator(self) -> str:
        return "above" if self.at_or_above is None else "at_or_above"

    def is_crossed_by(self, value: float) -> bool:
        return value > self.threshold if self.at_or_above is None else value >= self.threshold

    @model_validator(mode="after")
    def _has_one_threshold(self) -> Self:
        if self.above is not None and self.at_or_above is not None:
            raise ValueError("give above or at_or_above, not both")
        return self


class DriftRule(ThresholdRule):
    default_threshold = 1.0
    metric: Literal["behaviour_drift"] = "behaviour_drift"
    above: Ratio | None = None
    at_or_above: Ratio | None = None
    behaviours: Behaviours = Field((), max_length=20)
    """By default, every counter but the guards."""
    ignore: Behaviours = ()
    direction: Annotated[Literal["both", "up", "down"], AnyCase] = "both"
    against: Name = "previous"
    sensitivity: SensitivityName | None = None
    minimum_traces: int | None = Field(None, ge=10, le=100_000)
    releases: Annotated[Literal["current", "live"], AnyCase] = "current"
    out_of_service_after: PositiveDuration = OUT_OF_SERVICE_AFTER
    findings: bool = False
    steps: bool = False

    @field_validator("sensitivity", mode="before")
    @classmethod
    def _project_is_the_default(cls, given: Any) -> Any:
        return None if str(given).strip().lower() == "project" else given

    @field_validator("behaviours", mode="before")
    @classmethod
    def _all_is_the_default(cls, given: Any) -> Any:
        return () if given in ("all", ["all"]) else given

    def watches(self, behaviour: Behaviour) -> bool:
        def among(names: tuple[str, ...]) -> bool:
            return any(named.covers(behaviour) for name in names for named in named_behaviours(name))

        wanted = among(self.behaviours) if self.behaviours else not COUNTERS[behaviour.counter].guard
        return wanted and not among(self.ignore)

    def minds(self, change: float) -> bool:
        """False for a move in the direction that the rule does not watch."""
        return self.direction in ("both", "up" if change > 0 else "down")


class SilenceRule(Rule):
    metric: Literal["no_traces_for"] = "no_traces_for"
    no_traces_for: PositiveDuration


class ThreadRule(ThresholdRule):
    default_threshold = 0.0
    metric: Literal["thread_state_count", "thread_state_share"]
    state: State
    policy: Name | None = None
    window: PositiveDuration = DAY

    @property
    def may_page(self) -> bool:
        return self.state not in QUIET_STATES

    @property
    def control(self) -> Control:
        """The control that measures the same thing."""
        same = {name: getattr(self, name) for name in ("name", "state", "policy", "cut", "window")}
        aggregation = self.metric.removeprefix("thread_")
        return Control.model_construct(model="thread", aggregation=aggregation, above=self.threshold, **same)

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        if self.channels and not self.may_page:
            raise ValueError(f"{self.state} never pages, so leave out `channels`")
        if self.threshold < 0 or (self.metric == "thread_state_share" and self.threshold > 100):
            raise ValueError("a count is never negative, and a share is in percent, from 0 to 100")
        return self


AlertRule = DriftRule | SilenceRule | ThreadRule
_RULES: dict[str, type[AlertRule]] = {
    "behaviour_drift": DriftRule,
    "no_traces_for": SilenceRule,
    "thread_state_count": ThreadRule,
    "thread_state_share": ThreadRule,
}


def _rule_of_its_metric(given: Any) -> Any:
    """Chosen here, so that an error is about the one kind of rule that was meant."""
    if isinstance(given, Rule):
        return given
    if not isinstance(given, dict):
        raise ValueError("a rule is a mapping, such as {name: drift, metric: behaviour_drift}")
    metric = str(given.get("metric") or ("no_traces_for" if given.get("no_traces_for") else "behaviour_drift"))
    if metric not in _RULES:
        raise ValueError(f"the metric is one of {', '.join(_RULES)}, not {metric!r}")
    return _RULES[metric].model_validate(given)


_JustUrl = BeforeValidator(lambda value: {"url": value} if isinstance(value, str) else value)


class AlertSettings(Section):
    channels: dict[Name, Annotated[Channel, _JustUrl]] = Field(default_factory=dict)
    alerts: tuple[Annotated[AlertRule, BeforeValidator(_rule_of_its_metric)], ...] = ()
    heartbeat_url: SecretStr | None = None
    """Called after each round of evaluation, so that another system notices when the rounds stop."""

    def channels_of(self, rule: Rule) -> tuple[str, ...]:
        return tuple(self.channels if rule.channels is None and rule.may_page else rule.channels or ())

    @field_validator("heartbeat_url")
    @classmethod
    def _heartbeat_is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not _HTTP_URL.fullmatch(url.get_secret_value().strip()):
            raise ValueError("must be an http(s) URL")
        return url and SecretStr(url.get_secret_value().strip())

    @field_validator("alerts")
    @classmethod
    def _rules_have_their_own_names(cls, rules: tuple[AlertRule, ...]) -> tuple[AlertRule, ...]:
        if twice := [name for name, uses in Counter(rule.name for rule in rules).items() if uses > 1]:
            raise ValueError(f"two rules are named {twice[0]!r}")
        return rules

    @model_validator(mode="after")
    def _name_known_channels(self) -> Self:
        for section in ("alerts", "controls"):
            for number, entry in enumerate(getattr(self, section, ())):
                if unknown := [name for name in entry.channels or () if name not in self.channels]:
                    known = ", ".join(self.channels) or "none"
                    shown = without_address(unknown[0])
                    cause = {"error": f"there is no channel {shown!r}; `channels` defines: {known}"}
                    place = (section, number, "channels")  # a plain ValueError would lose the place
                    raise ValidationError.from_exception_data(
                        "Settings", [{"type": "value_error", "loc": place, "input": shown, "ctx": cause}]
                    )
        return self
