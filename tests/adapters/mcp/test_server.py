"""The official client talks to `tasktrail mcp` in a real process."""

import json
import shlex
import shutil
import subprocess
import sys

from mcp import Client, StdioServerParameters

from tasktrail import connect, embedded
from tests.adapters.cli import shop
from tests.support.expecting import ended
from tests.test_guides import blocks, commands


def assistant(*arguments):
    return Client(
        StdioServerParameters(command=sys.executable, args=["-m", "tasktrail", *arguments])
    )


async def call(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    answer = json.loads(result.content[0].text)
    assert result.is_error == (answer.keys() == {"error"})
    return answer


async def test_an_assistant_finds_out_why_a_job_failed_with_its_principals_rights(processes, nats):
    [settings] = map(json.loads, blocks("mcp.md", "json"))
    arguments = settings["mcpServers"]["tasktrail"]["args"]
    arguments[arguments.index("--nats") + 1] = nats.url
    allowing = shlex.split(*commands("mcp.md"))[2:]
    shutil.copy(shop.__file__, processes.folder)

    # It starts before the server does.
    async with assistant(*arguments, *allowing) as client:
        processes.serve("sqlite:///trail.db", nats)
        processes.worker("shop:app", nats)
        async with (
            connect(nats.url, principal="alice") as alice,
            connect(nats.url, principal="bob") as bob,
        ):
            mine = (await ended(alice, "complain", input="no stock")).job_id
            theirs = (await ended(bob, "complain", input="a secret")).job_id

        tools = (await client.list_tools()).tools
        changing = {tool.name for tool in tools if not tool.annotations.read_only_hint}
        assert changing == {"job_retry", "run_interject", "run_pause", "run_resume", "run_stop"}

        [failed] = (await call(client, "job_list", status="failed"))["items"]
        assert failed["job_id"] == mine and "no stock" in failed["error"]["message"]
        [step] = (await call(client, "job_steps", job_id=mine))["items"]
        assert step["key"] == "no stock"
        assert (await call(client, "audit_why", id=mine))["items"][0]["type"] == "job.failed"
        assert (await call(client, "query", name="access.whoami"))["principal"] == "alice"
        described = await call(client, "describe_query", name="outbound.list")
        assert "status" in described["fields"]["properties"]
        assert (await call(client, "job_retry", job_id=mine))["job_id"] != mine

        reading = {"name": "job.get", "fields": {"job_id": theirs}, "path": ["input"]}
        for tool, fields, code in [
            ("job_get", {"job_id": theirs}, "not_found"),
            ("job_retry", {"job_id": theirs}, "not_found"),
            ("read_value", reading, "not_found"),
            ("query", {"name": "audit.head"}, "forbidden"),
            ("job_cancel", {"job_id": mine}, "invalid"),
            ("query", {"name": "job.cancel", "fields": {"job_id": mine}}, "invalid"),
            ("query", {"name": "lease.journal"}, "invalid"),
            ("run_list", {"job_id": mine}, "invalid"),
            ("job_list", {"limit": "many"}, "invalid"),
        ]:
            assert (await call(client, tool, **fields))["error"]["code"] == code, (tool, fields)


async def test_on_a_database_it_prints_only_the_protocol_and_ends_with_its_input(sqlite_db):
    async with embedded(shop.app, sqlite_db) as client:
        job = await ended(client, "echo", input="two\nlines \u2028 🦦")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    command = [sys.executable, "-m", "tasktrail", "mcp", "--db", sqlite_db]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def send(method, params, **request):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **request}
            process.stdin.write(json.dumps(message).encode() + b"\n")
            process.stdin.flush()
            return request and json.loads(process.stdout.readline())["result"]

        assert "job_steps" in send("initialize", hello, id=1)["instructions"]
        send("notifications/initialized", {})
        tools = send("tools/list", {}, id=2)["tools"]
        got = send("tools/call", {"name": "job_get", "arguments": {"job_id": job.job_id}}, id=3)
        rest, _ = process.communicate()

    assert tools and all(tool["annotations"]["readOnlyHint"] for tool in tools)
    assert json.loads(got["content"][0]["text"])["output"] == job.output
    assert (rest, process.returncode) == (b"", 0)
