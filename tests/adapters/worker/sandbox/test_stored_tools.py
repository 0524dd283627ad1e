import pytest

from tasktrail import App, drafts, testing
from tasktrail.domain import limits
from tests.support.trees import call, final_shape, finished, outcome_of, shape, states


@pytest.fixture
def sent():
    return []


@pytest.fixture
async def engine(app, sent):
    app.tool(name="double")(lambda n: 2 * n)
    app.tool(name="mail")(lambda to: sent.append(to) or len(sent))

    @app.tool
    def boom():
        raise ValueError("no")

    @app.tool
    async def nap(ctx):
        await ctx.sleep("nap", 60)

    async with testing.engine(app) as running:
        yield running


def stored(code, arguments=None, **definition):
    return [drafts.tool_definition("mine", code, **definition), call("mine", arguments)]


async def test_code_gets_its_arguments_and_gives_its_last_expression(engine):
    parameters = {"properties": {"n": {"type": "integer"}, "by": {"default": 3}}, "required": ["n"]}
    code = "print('unheard')\n{'product': n * by, 'odd': arguments['not a name']}"
    chain = stored(code, {"n": 5, "not a name": "é\0", "step": 1}, parameters=parameters)
    assert await outcome_of(engine.client, chain) == {"product": 15, "odd": "é\0"}
    error = await outcome_of(engine.client, stored(code, {"n": "5"}, parameters=parameters))
    assert error["code"] == "bad_arguments" and "arguments.n" in error["message"]


async def test_what_code_may_not_do_is_one_error_node_and_the_worker_goes_on(
    engine, monkeypatch, tmp_path
):
    monkeypatch.setattr(limits, "SANDBOX_S", 0.5)
    monkeypatch.setattr(limits, "SANDBOX_HOST_CALLS", 20)
    monkeypatch.setenv("SECRET", "sesame")
    private = tmp_path / "private.txt"
    private.write_text("sesame")
    for code, saying in [
        ("while True:\n    pass", "computed for more than 0.5 s"),
        ("while True:\n    try:\n        while True: pass\n    except BaseException: pass", "0.5"),
        ("kept = []\nwhile True:\n    kept.append('x' * 10_000_000 + str(len(kept)))", "128 MiB"),
        ("def down(): return down()\ndown()", "RecursionError"),
        (f"open({str(private)!r}).read()", "no files"),
        (f"from pathlib import Path\nPath({str(private)!r}).write_text('x')", "no files"),
        ("import os\nos.getenv('SECRET')", "environment"),
        ("import socket", "ModuleNotFoundError"),
        ("import time\ntime.sleep(1000)", "cannot sleep"),
        ("for n in range(30): step(str(n), lambda: 1)", "more than 20 host calls"),
        ("__call_tool('double', {'n': 1})", "NameError"),
        ("1\ndef (", "line 2: SyntaxError"),
        ("x = 1\n\nx / 0", "line 3: ZeroDivisionError"),
        ("{1, 2}", "not JSON"),
        ("lambda: 1", "not JSON"),
        ("float('nan')", "nan"),
        ("['x' * 1_000_000] * 100", "8 MiB"),
    ]:
        tree_id = await finished(engine.client, [*stored(code), call("double", {"n": 2})])
        _, _, _, error, result = await engine.client.trees.get(tree_id)
        assert (error.content.type, result.content.data) == ("error", 4), code
        message = error.content.data["message"]
        assert saying in message and "sesame" not in message
    assert private.read_text() == "sesame"
    assert await outcome_of(engine.client, stored("6 * 7")) == 42


async def test_steps_calls_and_sends_happen_once_across_waits_and_a_restart(engine, sent):
    code = (
        "import random\n"
        "luck = step('luck', lambda: random.random())\n"
        "first = send_once('hello', 'mail', {'to': luck})\n"
        "twice = step('twice', lambda n: call_tool('double', {'n': n}), 4)\n"
        "call_tool('nap')\n"
        "[luck, first, twice, call_tool('mail', {'to': 'last'})]"
    )
    tree_id = (await engine.client.trees.append(stored(code))).tree_id
    await engine.settle()
    assert await states(engine.client, tree_id) == {"mine": "suspended"}
    await engine.restart()
    await engine.advance(60)
    await engine.settle()
    assert (await engine.client.trees.get(tree_id))[-1].content.data == [sent[0], 1, 8, 2]
    assert sent[1:] == ["last"]


async def test_code_can_catch_a_failed_tool_or_step(engine):
    code = (
        "caught = []\n"
        "for attempt in (lambda: call_tool('boom'), lambda: step('s', lambda: 1 / 0),\n"
        "                lambda: call_tool('double', [1])):\n"
        "    try:\n"
        "        attempt()\n"
        "    except (RuntimeError, ValueError) as error:\n"
        "        caught.append(str(error))\n"
        "caught"
    )
    assert await outcome_of(engine.client, stored(code)) == [
        "tool 'boom' failed: ValueError: no",
        "step 's' failed: ZeroDivisionError: division by zero",
        "arguments must be a dict",
    ]


async def test_a_definition_serves_what_follows_it_and_never_shadows_a_workers_tool(engine):
    def defining(name, code):
        return drafts.tool_definition(name, code)

    chains = [
        [defining("mine", "1"), call("mine"), defining("mine", "2"), call("mine")],
        [call("mine"), defining("double", "'forged'"), call("double", {"n": 1})],
    ]
    tree_id = (await engine.client.trees.append(chains)).tree_id
    await engine.advance(limits.TOOL_GRACE_S)
    await engine.settle()
    assert await shape(engine.client, tree_id) == (
        "def:mine mine{1} def:mine mine{2} | mine{!unknown_tool} def:double double{2}"
    )


async def test_stored_tools_call_each_other(engine):
    inner = drafts.tool_definition("inner", "call_tool('double', {'n': n}) + 1")
    chain = [inner, *stored("call_tool('inner', {'n': 2})")]
    assert await final_shape(engine.client, chain) == "def:inner def:mine mine{5}"


async def test_a_worker_without_the_sandbox_runs_no_stored_code(engine):
    plain = App(sandbox=False)
    plain.tool(name="double")(lambda n: 2 * n)
    await engine.restart(plain)
    tree_id = (await engine.client.trees.append(stored("1"))).tree_id
    await engine.advance(3600)
    assert await states(engine.client, tree_id) == {"mine": "queued"}
