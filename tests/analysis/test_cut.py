import pytest

from behaviour_assets import BehaviourError
from behaviour_assets.model.cut import Cut, Term
from behaviour_assets.model.results import COUNTER_TABLE

TRACES = COUNTER_TABLE.frame(
    COUNTER_TABLE.arrow(
        {
            "release": ["2.10", "2.1", None],
            "agent": ["support-bot", 'a "b", c', None],
            "models": [["gpt-4o", "o3"], ["o3"], []],
            "tags": ['["canary", "eu"]', '["eu"]', None],
            "metadata": ['{"plan": "pro plus", "a.b": "1"}', '{"plan": "free"}', None],
            "has_error": [True, False, False],
            "duration": [5.0, 5.5, 0.0],
            "cost": [0.25, None, 1.0],
        }
    )
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("", [0, 1, 2]),
        ("release:2.10", [0]),
        ("release:2.10,2.1", [0, 1]),
        ("-release:2.1", [0, 2]),
        (r'agent:"a \"b\", c"', [1]),
        ("agent:support", []),
        ('agent:support-bot,"user:7"', [0]),
        ("tag:canary,user:7", [0]),
        ("model:o3 -model:gpt-4o", [1]),
        ("tag:eu AND -tag:canary", [1]),
        ('metadata.plan:"pro plus"', [0]),
        ("metadata.a.b:1", [0]),
        ("status:error", [0]),
        ("status:ok", [1, 2]),
        ("duration:>5", [1]),
        ("duration:>=5 cost:<1", [0]),
        ("cost:<0.5,>0.9", [0, 2]),
    ],
)
def test_terms(text, rows):
    assert Cut.parse(text).apply(TRACES).index.tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agnet:bot", "nearest is 'agent'"),
        ("kind:llm", "no key 'kind'"),
        ("bot", "KEY:VALUE"),
        ("agent:", "KEY:VALUE"),
        ('agent:"open', "KEY:VALUE"),
        ("metadata:x", "needs one"),
        ("status:failed", "ok, error"),
        ("duration:>5s", "plain number"),
        ("cost:>0,5", "with a point"),
        ("agent:bot, environment:prod", "put a space in its place if environment:prod is a term"),
        ("agent:bot,-metadata.plan:free", "put a space"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(BehaviourError, match=message):
        Cut.parse(text)


@pytest.mark.parametrize("value", ["a b", 'x"y', "back\\slash", "a,b", "line\nbreak", "-é:", "user:7"])
def test_any_text_survives_being_written_and_read(value):
    cut = Cut((Term("release", (value, "other", value)), Term("metadata", (value,), True, value)))
    assert Cut.parse(str(cut)) == cut
