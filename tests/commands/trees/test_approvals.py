"""A tool with `approval` runs only after one of its approvers has seen the call and said yes."""

import base64
import json

import pytest

from tasktrail import App, Retry, TasktrailError, drafts
from tasktrail.adapters.worker.checking import check
from tests.support.expecting import refused, spawned
from tests.support.tasks import created
from tests.support.trees import call, outcome_of


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def paid():
    return []


def with_pay(app, paid, **options):
    @app.tool(**options)
    def pay(to, amount: int = 5):
        paid.append((to, amount))
        return "paid"

    return app


@pytest.fixture
def app(app, paid):
    @app.job
    async def payer(ctx, input):
        return await ctx.call_tool("pay", "pay", input)

    return with_pay(app, paid, approval=["bob", "team:finance"])


async def asked(engine, name="bob"):
    """The jobs that wait for this person, as that person sees them."""
    await engine.settle()
    return (await engine.client_for(name).jobs.list(waiting_for="approval")).items


async def decide(engine, answer, name="bob"):
    [job] = await asked(engine, name)
    await engine.client_for(name).jobs.answer(job.job_id, job.waiting_for, answer)
    await engine.settle()


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
async def test_only_an_approver_who_is_shown_the_final_arguments_lets_it_run(engine, paid):
    alice = engine.client_for("alice")
    tree = await alice.trees.append(drafts.structured("ann"), tool_settings={"pay": {"amount": 7}})
    await alice.trees.append(call("pay", use={"to": tree.node_ids[0][0]}), tree_id=tree.tree_id)
    [job] = await asked(engine)
    assert (job.status, job.owner, job.waiting_for.prompt) == (
        "suspended",
        None,
        "May alice call pay?",
    )
    assert job.waiting_for.details == {"tool": "pay", "arguments": {"amount": 7, "to": "ann"}}

    await alice.command(
        "tree.configure", tree_id=tree.tree_id, tool_settings={"pay": {"amount": 9}}
    )
    await engine.restart()
    for name, code in [("alice", "forbidden"), ("local", "forbidden"), ("carol", "not_found")]:
        with refused(code):
            await engine.client_for(name).jobs.signal(job.job_id, "approval", True)
    for unclear in ("yes", None, {}, {"approved": "no"}):
        with refused("invalid"):
            await engine.client_for("bob").jobs.signal(job.job_id, "approval", unclear)
    assert paid == []

    await engine.client.command("team.add_member", team="finance", principal="carol")
    await decide(engine, True, "carol")
    assert paid == [("ann", 7)]


async def test_a_no_is_the_outcome_however_the_tool_is_called(engine, client, paid):
    no = {"approved": False, "reason": "Too much."}
    tree = await client.trees.append(call("pay", {"to": "a"}))
    await decide(engine, no)
    assert await outcome_of(client, [], tree_id=tree.tree_id) == {
        "tool": "pay",
        "code": "refused",
        "message": "bob refused this call of pay, so it did not run: Too much.",
    }

    job_id = await spawned(client, "payer", input={"to": "b"})
    await decide(engine, False)
    assert "bob refused" in (await client.jobs.get(job_id)).error.message

    code = "call_tool('pay', {'to': 'c'})\nsend_once('once', 'pay', {'to': 'd'})"
    tree = await client.trees.append([drafts.tool_definition("stored", code), call("stored")])
    await decide(engine, {"approved": True})
    await decide(engine, no)
    assert "Too much." in (await outcome_of(client, [], tree_id=tree.tree_id))["message"]
    assert paid == [("c", 5)]


async def test_a_yes_that_is_early_or_for_another_call_does_not_count(engine, paid):
    bob = engine.client_for("bob")
    tree = await bob.trees.append([])
    await bob.trees.pause(tree.tree_id)
    await bob.trees.append([call("pay", {"to": "a"})] * 2, tree_id=tree.tree_id)
    [first] = (await bob.jobs.list()).items
    await bob.jobs.signal(first.job_id, "approval", True)
    await bob.trees.resume(tree.tree_id)
    assert len(await asked(engine)) == 1 and paid == []

    await decide(engine, True)
    with refused("conflict"):
        await bob.jobs.signal(first.job_id, "approval", True)
    [second] = await asked(engine)
    assert second.job_id != first.job_id and paid == [("a", 5)]


async def test_a_retry_asks_neither_after_a_yes_nor_after_a_no(app, start):
    tries = []

    @app.tool(approval=["bob"], retry=Retry(max_attempts=3))
    async def flaky(ctx):
        await ctx.sleep("nap", 1)
        tries.append(await ctx.patched("new"))
        return 1 / (len(tries) - 1)

    engine = await start()
    for answer in (True, False):
        await engine.client.trees.append(call("flaky"))
        await decide(engine, answer)
        await engine.advance(600)
        assert (await asked(engine), tries) == ([], [True, True])


async def test_large_arguments_are_read_in_parts_and_only_while_asked(engine, client, paid):
    to = "x" * 600_000
    await client.trees.append(call("pay", {"to": to}))
    [job] = await asked(engine)

    async def read(name, part=0):
        found = await engine.client_for(name).query(
            "approval.arguments", job_id=job.job_id, part=part
        )
        return base64.b64decode(found["data"])

    text = await read("bob") + await read("bob", 1)
    assert json.loads(text) == {"to": to, "amount": 5}
    assert job.waiting_for.details == {"tool": "pay", "arguments_bytes": len(text)}
    with refused("not_found"):
        await read("carol")
    await decide(engine, True)
    with refused("not_found"):
        await read("bob")
    assert paid == [(to, 5)]


@pytest.mark.parametrize("options", [{}, {"approval": ["carol"]}])
async def test_those_who_were_asked_decide_whatever_a_deploy_changes(engine, paid, options):
    await engine.client.trees.append([[call("pay", {"to": to})] for to in "ab"])
    await engine.settle()
    await engine.restart(with_pay(App(sandbox=False), paid, **options))
    for job in await asked(engine):
        is_yes = job.waiting_for.details["arguments"]["to"] == "a"
        await engine.client_for("bob").jobs.answer(job.job_id, job.waiting_for, is_yes)
    assert (await asked(engine, "carol"), paid) == ([], [("a", 5)])


async def test_a_deploy_that_adds_an_approval_holds_a_call_that_is_under_way(engine, paid):
    def deploy(**options):
        app = App(sandbox=False)

        @app.tool(**options)
        async def later(ctx):
            await ctx.step("first", lambda step: paid.append("first"))
            await ctx.sleep("nap", 5)
            await ctx.step("second", lambda step: paid.append("second"))

        return engine.restart(app)

    await deploy()
    await engine.client.trees.append(call("later"))
    await engine.settle()
    await deploy(approval=["bob"])
    await engine.advance(10)
    assert paid == ["first"]
    await decide(engine, True)
    assert paid == ["first", "second"]


@pytest.mark.parametrize("approval", [[], "bob", True, ["Bob!"]])
def test_a_bad_list_of_approvers_is_refused_where_it_is_declared(approval):
    with pytest.raises(TasktrailError, match="approval"):
        with_pay(App(), [], approval=approval)
    with pytest.raises(TasktrailError, match="approval"):
        App().mcp(["server"], approval=approval)


async def test_an_offline_run_fails_the_call_and_asks_nobody(app, start, paid):
    app.tool(name="nightly", approval=["bob"])(lambda: paid.append("nightly"))
    engine = await start()
    task_id = await created(engine.client, None, entry_node="nightly")
    await engine.client.tasks.waive_certification(task_id, "a trial")
    run = await (await engine.client.tasks.execute(task_id)).wait(timeout=90)
    assert "nobody to ask" in run.error.message
    assert (await asked(engine), paid) == ([], [])


async def test_any_wait_shows_its_details_to_a_sender_who_has_no_other_access(app, start):
    @app.job
    async def review(ctx, input):
        return (await ctx.wait_for_signal("ok", "approval", senders=["bob"], details=input)).payload

    engine, details = await start(), {"lines": [1, None], "text": "\0"}
    job_id = await spawned(engine.client, "review", input=details)
    [listed] = await asked(engine)
    assert (listed.waiting_for.details, listed.input) == (details, None)
    assert await engine.client_for("bob").jobs.get(job_id) == listed
    assert await asked(engine, "carol") == []
    await decide(engine, "fine")
    assert await engine.client.jobs.result(job_id) == "fine"


async def test_a_held_call_fits_new_code_in_a_job_check(engine, client, paid):
    await client.trees.append(call("pay", {"to": "a"}))
    await engine.settle()
    for options in ({}, {"approval": ["carol"]}):
        findings = check(client._connection, with_pay(App(), paid, **options))
        assert [finding.verdict async for finding in findings] == ["fits"]
    assert paid == []
