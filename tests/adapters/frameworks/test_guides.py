"""Each guide changes at most five lines of a framework's own agent, and the result runs."""

import shlex

import pytest

from tasktrail.testing import Reply
from tests.support.providers import responses
from tests.support.providers.server import KEY, Say, stand_in
from tests.test_guides import blocks, commands


@pytest.mark.parametrize("page", ["pydantic-ai.md", "langgraph.md", "openai-agents.md"])
def test_the_agent_of_a_guide_runs_and_its_calls_are_priced(
    page, processes, model, where, monkeypatch
):
    [diff] = blocks(page, "diff")
    lines = diff.splitlines()
    assert sum(line.startswith("+") for line in lines) <= 5
    code = "\n".join(line[1:] for line in lines if not line.startswith("-"))
    (processes.folder / "agent.py").write_text(code)
    calls = [("weather", {"city": "Oslo"})]

    # The stand-in's rules are those of an account that stores nothing, which is not the default.
    monkeypatch.setattr(responses, "check", lambda request, thoughts: ())
    # LangChain asks for chat completions, and the other two use the Responses API.
    with stand_in() as provider:
        provider.script += [Say(calls=calls, thought="I should look."), "Yes."]
        model.script += [Reply(calls=calls), "Yes."]
        url, key = where if page == "langgraph.md" else (f"{provider.url}/v1", KEY)
        env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key, "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        _, *arguments = shlex.split(commands(page)[0])
        assert processes.run(*arguments, env=env).stdout.strip() == '"Yes."'

    [_, second] = provider.requests or model.requests
    assert "It is sunny in Oslo." in str(second)
    assert page == "langgraph.md" or "reasoning" in [one.get("type") for one in second["input"]]
    usage = processes.json("query", "usage.get", "--db", "sqlite:///trail.db")["result"]
    assert (usage["calls"], usage["unpriced_calls"]) == (2, 0)
