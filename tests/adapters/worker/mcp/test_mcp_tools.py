import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tasktrail import testing
from tasktrail.adapters.worker.mcp.transports import Address
from tests.support.agent import calling, say
from tests.support.expecting import eventually, refused
from tests.support.trees import call, outcome_of

COMMAND = [sys.executable, str(Path(__file__).with_name("server.py"))]
KEY = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        descriptor = listening.fileno()
        with subprocess.Popen(
            [*COMMAND, str(descriptor)], pass_fds=[descriptor], start_new_session=True
        ) as server:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture(params=["stdio", "http", "http with sessions"])
def address(request):
    if request.param == "stdio":
        return {"server": COMMAND, "env": {"TOKEN": "sesame"}}
    old = {"X-Old": "1"} if "sessions" in request.param else {}
    return {"server": request.getfixturevalue("url"), "headers": KEY | old}


async def test_a_servers_tools_run_as_the_workers_own_and_outlive_its_death(app, address):
    app.mcp(**address)
    async with testing.engine(app) as engine:
        client = engine.client
        listed = {tool.name: tool for tool in await client.tools.list()}
        assert len(listed) == 8 and listed["math_add"].description == "Add two numbers."
        assert await outcome_of(client, call("math_add", {"a": 1, "b": 2})) == {"sum": 3}
        assert await outcome_of(client, call("repeat", {"words": ["a", "é"]})) == "a\né"
        assert [one["type"] for one in await outcome_of(client, call("picture"))] == [
            "text",
            "image",
        ]
        before = await outcome_of(client, call("state"))
        for draft, code, saying in [
            (call("math_add", {"a": "1"}), "bad_arguments", "arguments.a"),
            (call("fail"), "exception", "the shelf is empty"),
            (call("refuse"), "exception", "not today"),
            (call("fail", {"saying": "no such token: KEY"}), "exception", "no such token: …"),
            (call("refuse", {"saying": "got Bearer KEY"}), "exception", "…"),
            (call("die"), "unavailable", "it may have acted"),
        ]:
            error = await outcome_of(client, draft)
            assert error["code"] == code and saying in error["message"]
        assert (await outcome_of(client, call("state")))["pid"] != before["pid"]


async def test_a_cancel_reaches_the_server_and_its_process_ends_with_the_worker(app, monkeypatch):
    monkeypatch.setenv("TOKEN", "the worker's")
    app.mcp(COMMAND, env={"TOKEN": "given"}, prefix="shop_", only=["wait", "state"])
    async with testing.engine(app) as engine:
        client = engine.client

        async def waiting(count):
            return (await outcome_of(client, call("shop_state")))["waiting"] == count

        assert [tool.name for tool in await client.tools.list()] == ["shop_state", "shop_wait"]
        tree_id = (await client.trees.append(call("shop_wait"))).tree_id
        await eventually(lambda: waiting(1))
        await client.trees.cancel(tree_id)
        await eventually(lambda: waiting(0))
        state = await outcome_of(client, call("shop_state"))
    assert state["token"] == "given"
    with pytest.raises(ProcessLookupError):
        os.kill(state["pid"], 0)


@pytest.mark.parametrize(
    ("options", "code", "saying"),
    [
        ({"headers": {"Authorization": "Bearer wrong"}}, "unavailable", "HTTP status 401"),
        ({"headers": KEY, "only": ["absent"]}, "invalid", "it has: math.add"),
        ({"headers": KEY | {"X-Clash": "1"}}, "conflict", "would both be named 'math_add'"),
        ({"headers": KEY, "only": ["fail"]}, "conflict", "two tools are named 'fail'"),
        ({"server": ["/no/such/program", "--key=wrong"]}, "unavailable", "/no/such/program"),
        ({"server": ["/no/such/program", "wrong"]}, "unavailable", "/no/such/program"),
        ({"server": ["/no/such/npx", "-y", "shop", "-k", "wrong"]}, "unavailable", "npx shop`"),
        ({"headers": {"Authorization": "Bearer wrong\n"}}, "invalid", "'Authorization'"),
        ({"server": "http://ann:wrong/x@127.0.0.1/mcp"}, "invalid", "percent-encode"),
    ],
)
async def test_a_worker_that_cannot_offer_them_says_why_and_no_secret(
    app, url, options, code, saying
):
    app.tool(name="fail")(lambda: None)
    app.mcp(**{"server": url} | options)
    with refused(code, saying) as caught:
        async with testing.engine(app):
            pass
    assert "wrong" not in str(caught.value)


def test_a_command_given_as_one_string_is_refused(app):
    with pytest.raises(ValueError, match="a command such as"):
        app.mcp("uvx some-server")


def test_keys_in_a_url_or_a_command_are_masked_and_other_settings_are_not():
    key = "a1b2c3d4e5f6a7b8c9"
    remote = Address(f"https://ann:p%40ss@example.com/s/{key}/mcp?api_key=k-1&v=2", None, None)
    assert str(remote) == "MCP server `https://example.com`"
    assert remote.masked(f"/s/{key}/mcp, p@ss, k-1, v=2") == "/s/…/mcp, …, …, v=2"

    env = {"ROOT": "/srv/files", "DB": "postgresql://ann:hunter22@db/shop"}
    local = Address(["shop", "--token", "t-1", "--api-key=k-2", "--mode", "read-only"], env, None)
    assert local.masked("t-1 k-2 hunter22 /srv/files read-only") == "… … … /srv/files read-only"


async def test_a_servers_tools_can_need_an_approval(app, url):
    app.mcp(url, headers=KEY, only=["math.add"], approval=["bob"])
    async with testing.engine(app) as engine:
        tree = await engine.client.trees.append(call("math_add", {"a": 1, "b": 2}))
        await engine.settle()
        bob = engine.client_for("bob")
        [job] = (await bob.jobs.list(waiting_for="approval")).items
        await bob.jobs.answer(job.job_id, job.waiting_for, True)
        assert await outcome_of(engine.client, [], tree_id=tree.tree_id) == {"sum": 3}


async def test_a_schema_that_cannot_be_checked_leaves_its_tool_usable(app, url):
    app.mcp(url, headers=KEY | {"X-Odd": "1"})
    async with testing.engine(app) as engine:
        client = engine.client
        listed = {tool.name: tool.parameters for tool in await client.tools.list()}
        described = listed["lookahead"]["properties"]["name"]["description"]
        assert described == "A user. It must match ^(?!root)"
        named = await outcome_of(client, call("lookahead", {"name": "ann"}))
        assert named == {"name": "ann", "page": 1}
        for name in ("elsewhere", "huge"):
            assert await outcome_of(client, call(name, {"a": [1]})) == {"a": [1]}
        for draft in (call("lookahead", {"name": 1}), call("elsewhere", {"b": "x"})):
            assert (await outcome_of(client, draft))["code"] == "bad_arguments"


async def test_an_image_goes_to_the_model_as_an_image(app, url):
    app.mcp(url, headers=KEY, only=["picture"])
    with testing.scripted_model(calling("picture"), "A dot.") as model:
        app.model = model.model
        async with testing.engine(app) as engine:
            await say(engine.client)
    *_, result, shown = model.requests[1]["messages"]
    assert "a dot" in result["content"] and "AAAA" not in result["content"]
    urls = [part["image_url"]["url"] for part in shown["content"] if "image_url" in part]
    assert urls == ["data:image/png;base64,AAAA"]
