import pytest

from behaviour_assets import BehaviourError, Project, Settings
from behaviour_assets.model.times import MINUTE


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "behaviour.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Project(tmp_path / "home", tmp_path / "behaviour.yaml").settings

    return read


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "streams:\nsensitivity: ~\n"])
def test_everything_is_optional(read, text):
    assert read(text) == Settings()


def test_values_stay_text_until_their_field_reads_them(read):
    settings = read("polling_tools: [2.10, no, 007]\nsettle: 90\nsettle_without_root: 1h30m\nsample_cap: 5000\n")
    assert settings.polling_tools == ("2.10", "no", "007")
    assert (settings.settle, settings.settle_without_root, settings.sample_cap) == (1.5 * MINUTE, 90 * MINUTE, 5000)


def test_a_refusal_in_python_shows_no_secret_either():
    with pytest.raises(ValueError, match="must be a URL") as refusal:
        Settings(database="mysql://user:SECRET@host")
    assert "SECRET" not in str(refusal.value)


def test_a_file_as_people_save_it(read):
    assert read("\ufeffsensitivity: High\r\nstreams: agent\r\n") == Settings(sensitivity="high", streams=["agent"])


def test_a_variable_is_one_value_and_never_yaml(read, monkeypatch):
    monkeypatch.setenv("TOOL", "a: [b, ${C}]")
    monkeypatch.setenv("CAP", "77")
    settings = read("polling_tools: ${TOOL}\nsample_cap: ${CAP}\n")
    assert (settings.polling_tools, settings.sample_cap) == (("a: [b, ${C}]",), 77)


def test_paths_are_relative_to_the_file(read, tmp_path):
    read("sources: [./traces, 's3://bucket/otel']")
    assert Project(tmp_path, tmp_path / "behaviour.yaml").sources == [str(tmp_path / "traces"), "s3://bucket/otel"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nsensitivty: low", "line 2: sensitivty: unknown key; did you mean sensitivity"),
        ("streams:\n  - agent\n  - team", r"line 3: streams\[1\]: Input should be 'agent'"),
        ("prices:\n  m:\n    input: 1\n    output: -1", "line 4: prices.m.output: .* greater than or equal to 0"),
        ("settle: soon", "line 1: settle: 'soon' is not a duration"),
        ("include: agnet:x", "line 1: include: .*nearest is 'agent'"),
        ("sensitivity: low\nsensitivity: high", "line 2: sensitivity: given twice"),
        ("storage: ${NOT_SET_ANYWHERE}", "line 1: storage: the environment variable NOT_SET_ANYWHERE is not set"),
        ("alerts: [{name: a, cut: environment:prod,staging}]", r"alerts\[0\].staging: unknown key; .* in quotes"),
        ("alerts: [{name: a, behaviours: steps, has_loop}]", "has_loop: unknown key"),
        ("\nthreads: {score: a, threshold:0.9}", "line 2: .*threshold:...: unknown key; a colon needs a space"),
        ("channels: {a: {url: 'http://h', secret: '${HOOK-SECRET}'}}", "secret: a variable is written"),
        ("channels: {a: 'http://h/${TOKEN:-none}'}", "channels.a: a variable is written"),
        ("channels: {a: {url: ${URL}}}", "needs quotes"),
        ("controls: {name: a}", "controls: must be a list"),
        ("sources:\n\t- a", "line 2: not valid YAML"),
        ("- a", "lines of `key: value`"),
        ("sources: &a [*a]", "more than 20 levels"),
        ("sensitivity: low".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_refused_with_its_place(read, text, message):
    with pytest.raises(BehaviourError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "database: mysql://user:SECRET@host",
        'database: "postgresql://user:SECRET@host',
        "channels: {a: {url:https://host/SECRET}}",
        "channels: {https://host/SECRET}",
        "alerts: [{name: a, channels: 'slack://SECRET'}]",
    ],
)
def test_a_refusal_never_shows_a_secret(read, text):
    with pytest.raises(BehaviourError) as refusal:
        read(text)
    assert "SECRET" not in str(refusal.value)
