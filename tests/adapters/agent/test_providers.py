"""Each provider's own API, against a stand-in that enforces its rules."""

import json

import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tasktrail import Model
from tasktrail.adapters.sdk.model_requests import sent_for
from tasktrail.adapters.worker.model import from_environment, locate
from tests.support.agent import message_of, recorded_requests, say
from tests.support.expecting import everything, refused
from tests.support.providers import anthropic, google, rules
from tests.support.providers.server import KEY, Raw, Say, refusal, stand_in

OPENAI, CLAUDE, GEMINI = "openai:gpt-6.1-sol", "anthropic:claude-sonnet-5-6", "google:gemini-4-neon"
NATIVE = [OPENAI, CLAUDE, GEMINI]
PATHS = {
    OPENAI: "/v1/responses",
    CLAUDE: "/v1/messages",
    GEMINI: "/v1beta/models/gemini-4-neon:streamGenerateContent",
    "deepseek:deepseek-flash": "/v1/chat/completions",
}
BOTH = [("weather", {"city": "Oslo"}), ("weather", {"city": "Atlantis"})]


@pytest.mark.parametrize("name", PATHS)
async def test_reasoning_comes_back_and_every_request_is_recorded(app, start, provider, name):
    app.model = provider.model(name)
    engine = await start()
    provider.script += [Say(calls=BOTH, thought="two cities"), Say("Cold.", thought="done"), "Bye."]
    turn = await say(engine.client, "Where is it warm?", reasoning_effort="low")
    assert turn.answer.content.data == "Cold."
    await engine.restart()
    assert (await say(engine.client, "Thanks", turn.tree_id)).answer.content.data == "Bye."

    assert not provider.refused and {path.partition("?")[0] for path in provider.paths} == {
        PATHS[name]
    }
    assert all(b"call_1_0" in body and b"no such city" in body for body in provider.bodies[1:])
    assert await recorded_requests(engine.client, turn.tree_id) == provider.bodies
    usage = await engine.client.usage(tree_id=turn.tree_id)
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (300, 150, 60)
    # Anthropic does not count its reasoning apart.
    assert usage.reasoning_tokens == (0 if name == CLAUDE else 10) and usage.cost > 0
    assert KEY not in repr(await everything(engine.client.audit.log))


@pytest.mark.parametrize("name", [*NATIVE, "openrouter:anthropic/claude-sonnet-5.6", "unknown"])
async def test_a_schema_a_tuple_a_limit_and_a_cut_reply(app, start, provider, name):
    @app.tool
    def move(to: tuple[int, str]):
        return to

    app.model = provider.model(name)
    provider.rules += [rules.arrays_have_items]
    client = (await start()).client
    provider.script += ['{"n": 1}', Say("Once upon", is_cut=True)]
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    assert (await say(client, schema=schema)).answer.content.data == {"n": 1}
    answer = (await say(client, max_tokens=777)).answer
    assert (answer.content.data, answer.label) == ("Once upon", ["cut"])
    assert not provider.refused and b"777" in provider.bodies[1]
    assert (b"cache_control" in provider.bodies[1]) == ("claude" in name)


@pytest.mark.parametrize("name", NATIVE)
async def test_a_forced_tool_that_is_refused_gives_way_to_all_tools(app, start, provider, name):
    def no_forcing(path, request):
        mode = request.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        forced = google.refusal("Forced function calling (ANY mode) is unsupported")
        return forced if mode == "ANY" else rules.no_forced_tool(path, request)

    app.model = provider.model(name)
    provider.rules += [no_forcing]
    client = (await start()).client
    provider.otherwise = "Fine."
    for _ in range(2):
        assert (await say(client, tool_chooser_min_tools=1)).answer.content.data == "Fine."
        assert b"weather" in provider.bodies[-1] and b"entryNode" not in provider.bodies[-1]
    assert len(provider.refused) <= 1 and len(provider.bodies) == 2 + len(provider.refused)


@pytest.mark.parametrize(
    ("name", "overloaded"),
    [
        (CLAUDE, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        (OPENAI, {"type": "error", "code": "server_error", "message": "Overloaded"}),
        (GEMINI, {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}),
    ],
)
async def test_an_error_inside_a_native_stream_is_waited_out(
    app, start, provider, name, overloaded
):
    app.model = provider.model(name)
    engine = await start()
    provider.script += [Raw(200, (overloaded,)), "Here."]
    said = await engine.client.command("tree.say", text="hi", entry_node="entryNode")
    await engine.settle()
    assert len(provider.bodies) == 1
    await engine.advance(1)
    assert (await engine.client.trees.turn(said["tree_id"], 1)).answer.content.data == "Here."


@pytest.mark.parametrize(
    ("name", "too_long", "window"),
    [
        (CLAUDE, anthropic.refusal("prompt is too long: 9000 tokens > 2000 maximum"), "2,000"),
        (
            GEMINI,
            google.refusal(
                "The input token count (9000) exceeds the maximum number of tokens allowed (3000)."
            ),
            "3,000",
        ),
    ],
)
async def test_a_native_overflow_names_the_window(app, start, provider, name, too_long, window):
    app.model = provider.model(name)
    provider.script += [Raw(400, too_long)]
    assert f"is {window};" in message_of(await say((await start()).client, "long " * 5000))


@pytest.mark.parametrize(
    "make",
    [
        lambda url: OpenAIChatModel("m", provider=OpenAIProvider(f"{url}/v1", KEY)),
        lambda url: AnthropicModel("m", provider=AnthropicProvider(base_url=url, api_key=KEY)),
        lambda url: GoogleModel("m", provider=GoogleProvider(base_url=url, api_key=KEY)),
    ],
    ids=["openai", "anthropic", "google"],
)
async def test_a_users_own_model_is_recorded_exactly_and_keeps_its_key(app, start, provider, make):
    """This fails if an SDK has moved the HTTP client that `wiretap` looks for."""
    app.model = make(provider.url)
    client = (await start()).client
    provider.script += ["Hello.", refusal(f"you sent {KEY}")]
    turn = await say(client, model="other")
    assert await sent_for(client, turn.tree_id, turn.answer.id) == provider.bodies[0]
    assert "other" in provider.paths[0] + provider.bodies[0].decode()
    assert "you sent …" in message_of(await say(client)) and len(provider.bodies) == 2
    assert KEY not in repr(await everything(client.audit.log))


async def test_a_key_in_a_models_own_body_is_not_recorded(app, start, provider):
    settings = {"extra_body": {"provider": "x", "user": "ann", "api_key": "sk-in-the-body"}}
    own = OpenAIProvider(f"{provider.url}/v1", KEY)
    app.model = OpenAIChatModel("m", provider=own, settings=settings)
    client = (await start()).client
    turn = await say(client)
    [recorded] = await recorded_requests(client, turn.tree_id)
    assert recorded == provider.bodies[0].replace(b"sk-in-the-body", "…".encode())


async def test_a_model_without_http_is_recorded_as_it_was_handed_over(app, start):
    async def stream(messages, info):
        yield "Hello."

    app.model = FunctionModel(lambda *_: ModelResponse([TextPart("")]), stream_function=stream)
    client = (await start()).client
    turn = await say(client, "Hi there")
    recorded = json.loads(await sent_for(client, turn.tree_id, turn.answer.id))
    assert turn.answer.content.data == "Hello."
    assert recorded["pydantic_ai_messages"][0]["parts"][-1]["content"] == "Hi there"


async def test_a_list_falls_back_at_once_and_waits_only_when_all_have_failed(app, start, provider):
    with stand_in() as second:
        own = OpenAIChatModel("own", provider=OpenAIProvider(f"{second.url}/v1", KEY))
        app.model = [provider.model("first"), FallbackModel(own)]
        engine = await start()
        client = engine.client
        provider.script += [refusal("busy", 503)]
        second.script += ["From the second."]
        turn = await say(client)
        assert turn.answer.content.data == "From the second."
        assert (await client.usage(model="own")).calls == 1
        sent = [await sent_for(client, turn.tree_id, turn.answer.id, n) for n in (1, 2)]
        assert sent == [*provider.bodies, *second.bodies]

        provider.script += [refusal("no credit", 402)]
        second.script += [refusal("busy", 503), refusal("gone", 404)]
        said = await client.command("tree.say", text="hi", entry_node="entryNode")
        await engine.advance(1)
        message = message_of(await client.trees.turn(said["tree_id"], 1))
        assert "first: the model's server answered 402" in message and "own: " in message
        assert (len(provider.bodies), len(second.bodies)) == (2, 3)


async def test_a_tree_picks_only_among_its_workers_providers(app, start, provider):
    app.model = [provider.model("local:8b"), provider.model(CLAUDE)]
    client = (await start()).client
    provider.script += [Say(calls=BOTH[:1], thought="mine"), "One.", "Two."]
    turn = await say(client, model="anthropic:claude-haiku-5-5")
    assert provider.requests[0]["model"] == "claude-haiku-5-5"
    provider.thoughts.clear()
    await client.trees.configure(turn.tree_id, {"entryNode": {"model": "other:70b"}})
    await say(client, tree_id=turn.tree_id)
    assert provider.requests[-1]["model"] == "other:70b" and b"mine" not in provider.bodies[-1]
    assert "has only: compatible, anthropic" in message_of(await say(client, model=GEMINI))
    assert len(provider.bodies) == 3


async def test_settings_reach_the_provider_and_bad_ones_reach_nobody(start, provider):
    client = (await start()).client
    provider.script += ["Fine."]
    options = {"top_p": 0.5, "extra_body": {"min_p": 0.1}}
    await say(client, temperature=0.25, max_tokens=50, provider_options=options)
    [request] = provider.requests
    assert [request[name] for name in ("temperature", "max_tokens", "top_p", "min_p")] == [
        *(0.25, 50, 0.5, 0.1)
    ]
    with refused("invalid", "extra_headers"):
        await say(client, provider_options={"extra_headers": {"Authorization": "x"}})
    with refused("invalid", "temperature"):
        await say(client, temperature="warm")
    barred = await say(client, provider_options={"extra_body": {"max_tokens": 10**6}})
    assert "cannot set 'max_tokens'" in message_of(barred) and len(provider.bodies) == 1


def test_a_providers_usual_key_goes_to_nobody_else(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-anthropic")
    assert locate(from_environment("m")) == (
        "openai",
        "m",
        "https://api.openai.com/v1",
        "sk-openai",
    )
    assert locate(Model("anthropic:m")) == (
        *("anthropic", "m", "https://api.anthropic.com", "sk-anthropic"),
    )
    assert locate(Model("ollama:qwen:8b"))[1:] == ("qwen:8b", "http://localhost:11434/v1", None)
    assert locate(Model("m", "https://openrouter.ai/api/v1/")).provider == "openrouter"
    monkeypatch.setenv("TASKTRAIL_MODEL_URL", "http://127.0.0.1:8080/v1")
    for name, provider in [("m", "compatible"), ("anthropic:m", "anthropic")]:
        assert locate(from_environment(name))[::3] == (provider, None)


@pytest.mark.parametrize("name", [*NATIVE, "deepseek:m", "openrouter:a/m", "m"])
async def test_no_sdk_takes_a_key_from_the_environment(app, start, provider, monkeypatch, name):
    for prefix in ("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI", "DEEPSEEK", "OPENROUTER"):
        monkeypatch.setenv(f"{prefix}_API_KEY", "sk-for-another-server")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "sk-for-another-server")
    app.model = Model(name, provider.model(name).base_url)
    assert "TASKTRAIL_MODEL_KEY" in message_of(await say((await start()).client))
    assert len(provider.headers) == 1 and "another" not in repr(provider.headers + provider.paths)
