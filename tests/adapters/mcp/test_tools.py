"""Which tools there are, and how results are kept small."""

import json
import re
import sys
from contextlib import nullcontext

import jsonschema_rs
import pytest

from tasktrail import testing
from tasktrail.adapters.cli.main import main
from tasktrail.adapters.mcp import results, routes
from tasktrail.adapters.mcp.tools import Toolbox, tool_name
from tests.support.expecting import ended, refused
from tests.test_guides import ROOT


def tools_with(queries=(), commands=()):
    return Toolbox(routes.choose(queries, commands), None).tools


def test_the_usual_tools_are_few_small_read_only_and_in_the_guide():
    tools = tools_with()
    table = (ROOT / "docs/mcp.md").read_text().split("| tools |")[1].split("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == set(tools)
    assert all(tool.is_read_only for tool in tools.values())
    assert sum(len(tool.description + json.dumps(tool.schema)) for tool in tools.values()) < 16_000


def test_every_route_gives_a_tool_that_providers_accept():
    chosen = routes.choose(["*"], ["*"])
    tools = tools_with(["*"], ["*"])
    assert len(tools) == len(chosen.queries) + len(chosen.commands) + 3
    assert len(tools_with([], ["*"])) <= 128
    for name, tool in tools.items():
        assert re.fullmatch("[a-z][a-z_]{0,39}", name) and len(tool.description) < 2000
        assert not name.startswith(("lease_", "blob_")) and "token" not in tool.schema["properties"]
        assert tool.schema["type"] == "object" and "$ref" not in json.dumps(tool.schema)
        assert set(tool.schema.get("required", ())) <= tool.schema["properties"].keys()
        jsonschema_rs.meta.validate(tool.schema)
    changing = {name for name, tool in tools.items() if not tool.is_read_only}
    assert changing == set(map(tool_name, chosen.commands))
    assert changing.isdisjoint({"worker_claim", "worker_heartbeat", "handler_register"})


@pytest.mark.parametrize("pattern", ["job.rety", "lease.*", "job.get", ""])
def test_a_pattern_that_allows_nothing_is_refused(pattern):
    with refused("invalid", "matches no command"):
        routes.choose([], [pattern])


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.setattr(sys, "argv", ["tasktrail", "mcp"])
    with pytest.raises(SystemExit, match="1"):
        main()
    printed = capsys.readouterr()
    assert printed.out == "" and "tasktrail[mcp]" in printed.err


@pytest.mark.parametrize(
    "value",
    ["x" * 10**5, [0] * 10**5, dict.fromkeys(map(str, range(10**4))), {"k" * 10**5: 1}],
    ids=["text", "list", "object", "key"],
)
def test_any_shape_is_cut_to_size_and_says_so(value):
    text = results.as_text(results.shortened({"job_id": "j", "output": value}))
    assert len(text) <= results.RESULT_CHARS and "read_value" in text and '"job_id":"j"' in text


async def test_all_of_a_long_list_and_a_large_value_can_be_read(app):
    @app.job
    def repeat(ctx, input):
        return {"text": input * 40, "nothing": None}

    async with testing.engine(app) as engine:
        toolbox = Toolbox(routes.choose([], []), lambda: nullcontext(engine.client))
        jobs = [await ended(engine.client, "repeat", input=c * 200) for c in "abcdefg"]
        large = await ended(engine.client, "repeat", input='é"' * 1700)

        pages = [await toolbox.call("job_list", {})]
        while cursor := pages[-1].get("next"):
            pages.append(await toolbox.call("job_list", {"cursor": cursor}))
        listed = [job for page in pages for job in page["items"]]
        assert len(pages) > 1 and all(map(results.fits, pages))
        assert [job["job_id"] for job in listed] == [job.job_id for job in [*jobs, large]]
        assert listed[0]["output"] == jobs[0].output and "output_blob" in listed[-1]

        asked = {"name": "job.get", "fields": {"job_id": large.job_id}, "path": ["output", "text"]}
        parts = [await toolbox.call("read_value", asked)]
        while offset := parts[-1].get("next_offset"):
            parts.append(await toolbox.call("read_value", asked | {"offset": offset}))
        assert all(map(results.fits, parts))
        assert "".join(part["text"] for part in parts) == large.output["text"]
        with refused("not_found", field="path"):
            await toolbox.call("read_value", asked | {"path": ["outptu"]})
