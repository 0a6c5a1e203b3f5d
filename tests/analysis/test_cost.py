import pytest
from genai_prices import Usage, calc_price

from behaviour_assets.model.times import to_datetime
from tests.analysis.spans import count, root, row
from tests.traces import T0


def call(name, parent="root", tokens=(1000, 100), **fields):
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]} if tokens else {}
    return row(name, parent, **{"kind": "llm", "model": "gpt-4o", **usage, **fields})


def listed(model="gpt-4o", at=0, **tokens):
    usage = Usage(**(tokens or {"input_tokens": 1000, "output_tokens": 100}))
    return float(calc_price(usage, model, genai_request_timestamp=to_datetime(T0 + at * 10**9)).total_price)


def test_a_reported_cost_wins():
    assert count(call("a", cost=7.0), call("b"))["cost"] == pytest.approx(7 + listed())


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat"])
@pytest.mark.parametrize("input_tokens", [5000, 200_000, 200_001])
@pytest.mark.parametrize("at", [0, 12 * 3600])
def test_prices_agree_with_the_library_for_cached_tokens_tiers_and_hours(model, input_tokens, at):
    tokens = {"input_tokens": input_tokens, "output_tokens": 70, "cache_read_tokens": 3000, "cache_write_tokens": 500}
    assert count(call("a", model=model, at=at, **tokens))["cost"] == pytest.approx(listed(model, at, **tokens))


def test_a_fee_per_request_is_part_of_the_price():
    expected = calc_price(Usage(input_tokens=1000, output_tokens=100), "sonar", provider_id="perplexity")
    assert expected.model_price.requests_kcount
    assert count(call("a", model="sonar", provider="perplexity"))["cost"] == pytest.approx(float(expected.total_price))


@pytest.mark.parametrize("named", [{"model": "openai/gpt-4o"}, {"provider": "openai.chat"}, {"provider": "in-house"}])
def test_a_provider_may_be_spelled_in_several_ways(named):
    assert count(call("a", **named))["cost"] == pytest.approx(listed())


def test_what_has_no_price_is_empty_and_named():
    trace = count(call("a"), call("b", model="our-own-model"))
    assert (trace["cost"], trace["unpriced_models"]) == (None, ["our-own-model"])
    assert trace["priced_cost"] == pytest.approx(listed())
    assert count(root(cost=0.0), call("a", tokens=(0, 0)), call("b", tokens=None))["cost"] is None


@pytest.mark.parametrize("named", [{"provider": "Ollama"}, {"model": "ollama_chat/deepseek-r1"}, {"provider": "vllm"}])
def test_a_self_hosted_model_does_not_get_its_maker_s_price(named):
    local = call("a", **{"model": "deepseek-r1"} | named)
    assert count(call("a", model="deepseek-r1"))["cost"] > 0
    assert count(local)["cost"] is None
    assert count(local, prices={"deepseek-r1": {"input": 0, "output": 0}})["cost"] == 0


def test_own_prices_win_over_listed_ones():
    prices = {"GPT-4o": {"input": 1, "output": 10, "cache_read": 0.1}}
    cost = count(call("a", cache_read_tokens=400, cache_write_tokens=100), prices=prices)["cost"]
    assert cost == pytest.approx((600 * 1 + 400 * 0.1 + 100 * 10) / 1e6)


def test_a_parent_that_repeats_its_children_adds_nothing():
    parent = root(input_tokens=2000, output_tokens=200, cost=3.0)
    trace = count(parent, row("chain", cost=3.0), call("a", "chain", cost=1.0), call("b", "chain", cost=2.0))
    assert (trace["cost"], trace["model_calls"]) == (3, 2)


def test_usage_on_another_kind_counts_where_nothing_beneath_has_any():
    assert count(root(cost=3.0), call("a", tokens=None))["cost"] == 3


def test_a_cost_that_only_the_parent_reports_wins_over_prices():
    assert count(root(cost=3.0), call("a"), call("b", model="our-own-model"))["cost"] == pytest.approx(3)


def test_a_model_span_that_sums_those_beneath_it_is_no_call():
    outer = call("outer", tokens=(2000, 200))
    trace = count(outer, row("between", "outer"), call("a", "between"), call("b", "outer"), call("b again", "b"))
    assert (trace["steps"], trace["model_calls"]) == (5, 2)
    assert trace["cost"] == pytest.approx(2 * listed())


def test_nested_model_spans_with_other_usage_are_separate_calls():
    trace = count(call("outer", tokens=(999, 100), cost=1.0), call("inner", "outer", cost=2.0))
    assert (trace["model_calls"], trace["cost"]) == (2, 3)
