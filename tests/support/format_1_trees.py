"""The app and the work behind `format_1_trees.jsonl.gz`, which a release of format 1 exported."""

from datetime import UTC, datetime
from pathlib import Path

from tasktrail import App, drafts

EXPORT = Path(__file__).with_suffix(".jsonl.gz")
NOW = datetime(2027, 1, 1, tzinfo=UTC)
app = App(sandbox=False)


@app.job
async def child(ctx, input):
    return input


@app.tool
def reply(ctx, greeting: str = "hello"):
    return ctx.create_subtasks_result(ctx.message(greeting))


@app.tool
async def work(ctx, word, fails=False):
    await ctx.step("step", lambda step: word)
    await ctx.send_once("send", lambda step: word)
    await ctx.record_usage("usage", word, input_tokens=1)
    spawned = await ctx.spawn("child", key="child", input=word)
    await ctx.wait_for_dependencies("join", {"it": spawned.job_id})
    made = await ctx.trees.append("tree", drafts.message(word))
    if fails:
        raise ValueError(word)
    await ctx.wait_for_signal("go", "go", prompt=word)
    return (await ctx.trees.get(made.tree_id))[0].content.data


async def make_trees(engine):
    """Shows how the export was made. No test calls it, since only format 1 can write that log."""
    for name in ("alice", "bob", "carol"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    trees, team = engine.client_for("carol").trees, {"destination": "team:ops"}
    failing = drafts.tool_call("work", {"word": "secret", "fails": True}, acl=["alice", "dave"])
    ended = await trees.append(failing, key="ended", entry_node="reply", **team)
    await engine.settle()
    await trees.say("open", tree_id=ended.tree_id)
    waiting = drafts.tool_call("work", {"word": "secret"}, acl=["alice"])
    await trees.append([waiting, waiting], key="waiting", **team)
    for key, settings in {
        "absent": {"weather": {"units": "C"}, "work": {"wrod": 1}},
        "misplaced": {"entry_node": {"greeting": "hi"}},
    }.items():
        await trees.say("one", key=key, entry_node="reply", tool_settings=settings)
    await engine.settle()
