"""A conversation never outgrows its window. The stand-in counts tokens, and refuses too many."""

import re
import threading

import pytest

from tasktrail import drafts
from tests.support.agent import dialogue, message_of, recorded_requests, say
from tests.support.database import on_both_databases
from tests.support.expecting import eventually
from tests.support.providers import rules
from tests.support.providers.server import Say, refusal
from tests.support.trees import call, finished, user

WINDOW = 2_000
PADDING = " and so on" * 40


def is_for_summary(request):
    return "Now write its summary" in request["messages"][-1]["content"]


def facts_in(request):
    return re.findall(r"fact-\w+", str(request["messages"]))


def faithful(request):
    """A model whose summaries keep every fact that it is shown."""
    text = " ".join(dict.fromkeys(facts_in(request))) or "Nothing."
    return Say(text if is_for_summary(request) else "Noted.", input_tokens=rules.tokens_in(request))


@pytest.fixture
def provider(provider):
    provider.rules += [rules.window_of(WINDOW)]
    provider.otherwise = faithful
    return provider


async def summaries_in(client, tree_id):
    return [node for node in await client.trees.get(tree_id) if "summary" in (node.label or ())]


async def conversation(client, turns, chain=(), **settings):
    """A tree that has had this many turns already, each with a fact."""
    past = [
        draft
        for number in range(turns)
        for draft in (user(f"fact-{number}{PADDING}"), drafts.message("Noted."))
    ]
    options = {"entry_node": "entryNode", "tool_settings": {"entryNode": settings}}
    return await finished(client, [*chain, *past], **options)


@on_both_databases
@pytest.mark.parametrize("settings", [{"context_window": WINDOW}, {}], ids=["set", "refused"])
async def test_every_fact_stays_in_view_and_every_node_in_the_tree(start, provider, settings):
    engine = await start()
    client = engine.client
    tree_id = await conversation(client, 10, **settings)
    for number in range(10, 24):
        if number == 18 and settings:
            await engine.restart()
            client = engine.client
        assert (await say(client, f"fact-{number}{PADDING}", tree_id)).status == "answered"
        assert facts_in(provider.requests[-1]) == [f"fact-{n}" for n in range(number + 1)]
    assert len(provider.refused) == (0 if settings else 1)
    assert 2 <= len(await summaries_in(client, tree_id)) <= 4
    assert sum(node.role == "user" for node in await client.trees.get(tree_id)) == 24
    assert set(await recorded_requests(client, tree_id)) <= set(provider.bodies)
    assert "fact-" not in repr(await client.trees.stream(tree_id, timeout=0))


async def test_the_window_of_a_known_model_needs_no_setting(app, start, provider):
    app.model, provider.rules = provider.model("openrouter:openai/gpt-4"), []
    client = (await start()).client
    tree_id = await conversation(client, 60)
    await say(client, "More", tree_id)
    assert await summaries_in(client, tree_id)
    assert max(map(rules.tokens_in, provider.requests)) < 8_192


@pytest.mark.parametrize(
    "rule",
    [
        rules.window_of(WINDOW),
        rules.window_of(WINDOW, is_stated=False),
        rules.window_of(WINDOW, lambda request: 3 * rules.tokens_in(request)),
    ],
    ids=["stated", "unstated", "dense"],
)
async def test_a_history_of_many_windows_is_summarized_in_parts(start, provider, rule):
    provider.rules = [rule]
    provider.otherwise = lambda request: Say(faithful(request).text, input_tokens=0)
    client = (await start()).client
    tree_id = await conversation(client, 40, allowedTools=[])
    assert (await say(client, "fact-new", tree_id)).status == "answered"
    assert facts_in(provider.requests[-1]) == [*(f"fact-{n}" for n in range(40)), "fact-new"]
    assert len(await summaries_in(client, tree_id)) >= 2 and len(provider.refused) <= 6


async def test_one_long_turn_is_cut_between_calls_and_no_label_changes_its_meaning(
    app, start, provider
):
    app.tool(name="read")(lambda page: f"fact-{page}{PADDING}")
    pages = iter(range(12))

    def model(request):
        if is_for_summary(request) or (page := next(pages, None)) is None:
            return faithful(request)
        calls = [("read", {"page": f"{page}{half}"}) for half in "ab"]
        return Say(calls=calls, thought="on", input_tokens=rules.tokens_in(request))

    provider.otherwise, client = model, (await start()).client
    turn = await say(client, "Read it all", context_window=WINDOW, allowedTools=["read"])
    assert turn.status == "answered" and not provider.refused
    assert len(set(facts_in(provider.requests[-1]))) == 24
    assert dialogue(provider.requests[-1])[-1].startswith("tool: [result24] fact-11b")
    assert len(await summaries_in(client, turn.tree_id)) >= 2


async def test_a_huge_result_is_cut_to_the_window(app, start, provider):
    app.tool(name="dump")(lambda: "x" * 50_000)
    provider.script += [Say(calls=[("dump", {})])]
    assert (await say((await start()).client)).status == "answered"
    assert len(provider.refused) == 1 and b"Cut here: 48,000 more" in provider.bodies[-1]


@pytest.mark.parametrize(("settings", "refusals"), [({"context_window": WINDOW}, 0), ({}, 1)])
async def test_an_oversized_message_fails_its_own_turn_only(start, provider, settings, refusals):
    client = (await start()).client
    tree_id = await conversation(client, 2, **settings)
    file = await client.files.register(b"long " * 5_000, name="a.txt")
    for text, files in [("huge " * 5_000, None), ("Read this", [file.file_id])]:
        message = message_of(await say(client, text, tree_id, files))
        assert "is 2,000; the newest message or result is too long" in message
    assert len(provider.bodies) == refusals
    assert (await say(client, "Sorry", tree_id)).status == "answered"
    assert facts_in(provider.requests[-1]) == ["fact-0", "fact-1"]


@pytest.mark.parametrize("on_busy", ["queue", "interject", "talk"])
async def test_a_message_that_comes_during_compaction_is_answered(start, provider, on_busy):
    client, may_go_on = (await start()).client, threading.Event()
    tree_id = await conversation(client, 12, context_window=WINDOW)
    provider.script += [lambda request: may_go_on.wait(90) and faithful(request)]
    await client.command("tree.say", tree_id=tree_id, text="fact-first")
    await eventually(lambda: provider.bodies)
    said = await client.command("tree.say", tree_id=tree_id, text="fact-late", on_busy=on_busy)
    may_go_on.set()
    assert (await client.trees.turn(tree_id, said["turn"], timeout=90)).status == "answered"
    assert is_for_summary(provider.requests[0])
    assert facts_in(provider.requests[-1])[-3:] == ["fact-11", "fact-first", "fact-late"]


@pytest.mark.parametrize(
    "bad",
    [[" \n"] * 2, [refusal("No.")], [refusal("max_tokens is too large.")]],
    ids=["empty", "refused", "refused setting"],
)
async def test_a_failed_summary_cuts_nothing(start, provider, bad):
    client = (await start()).client
    fitting, overflowing = [await conversation(client, n, context_window=WINDOW) for n in (9, 40)]
    provider.script += bad
    assert (await say(client, "More", fitting)).status == "answered"
    assert len(facts_in(provider.requests[-1])) == 9
    provider.script += bad
    assert "summary" in message_of(await say(client, "More", overflowing))
    assert not await summaries_in(client, fitting) and not await summaries_in(client, overflowing)
    assert (await say(client, "Again", overflowing)).status == "answered"
    assert len(facts_in(provider.requests[-1])) == 40


async def test_a_cancelled_compaction_and_a_fork_from_before_one_lose_nothing(start, provider):
    client, may_go_on = (await start()).client, threading.Event()
    tree_id = await conversation(client, 12, context_window=WINDOW)
    fourth_answer = (await client.trees.get(tree_id))[7]
    provider.script += [lambda request: may_go_on.wait(90) and "Lost."]
    await client.command("tree.say", tree_id=tree_id, text="One")
    await eventually(lambda: provider.bodies)
    await client.trees.cancel(tree_id)
    may_go_on.set()
    for _ in range(2):
        await say(client, "Two", tree_id)
    assert len(facts_in(provider.requests[-1])) == 12 and await summaries_in(client, tree_id)
    await finished(
        client, [user("Back"), call("entryNode")], tree_id=tree_id, after=fourth_answer.id
    )
    assert facts_in(provider.requests[-1]) == [f"fact-{n}" for n in range(4)]


async def test_a_summary_hides_what_an_acl_hides_and_loses_none_of_it(start, provider):
    engine = await start()
    for name in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    alice, bob = map(engine.client_for, ("alice", "bob"))
    chain = [user("fact-secret", acl=["alice"]), *(user(f"fact-{n}{PADDING}") for n in range(14))]
    settings = {"entryNode": {"context_window": WINDOW}}
    tree_id = await finished(
        alice, chain, entry_node="entryNode", tool_settings=settings, destination="team:ops"
    )
    for _ in range(2):
        await say(bob, "Public", tree_id)
        assert len(set(facts_in(provider.requests[-1]))) == 14
        private = [user("Private", acl=["alice"]), call("entryNode", acl=["alice"])]
        await finished(alice, private, tree_id=tree_id)
        assert "fact-secret" in facts_in(provider.requests[-1])
    assert len(await summaries_in(alice, tree_id)) > len(await summaries_in(bob, tree_id)) > 0
    seen = [await bob.trees.get(tree_id), await recorded_requests(bob, tree_id)]
    assert "secret" not in repr([*seen, await bob.audit.log(limit=1000)])
    assert b"secret" in b"".join(await recorded_requests(alice, tree_id))


async def test_without_compaction_the_error_says_what_to_change(start, provider):
    client = (await start()).client
    tree_id = await conversation(client, 30, compaction=False)
    assert "must be compacted" in message_of(await say(client, "More", tree_id))
    await client.trees.configure(tree_id, {"entryNode": {"compaction": None}})
    assert (await say(client, "More", tree_id)).status == "answered"
    assert "lower max_tokens" in message_of(await say(client, max_tokens=WINDOW))
    assert len(provider.refused) == 1


async def test_a_compacted_conversation_is_replayed_at_a_known_cost(start, provider):
    client = (await start()).client
    await client.prices.set(provider.model().name, input=1, output=1)
    tree_id = await conversation(client, 0, context_window=WINDOW)
    for number in range(12):
        await say(client, f"fact-{number}{PADDING}", tree_id)
    report = await client.trees.replay(tree_id, settings={"context_window": 3 * WINDOW // 4})
    assert (report.status, report.same_calls, len(report.turns)) == ("completed", True, 12)
    assert facts_in(provider.requests[-1]) == [f"fact-{n}" for n in range(12)]
    assert await summaries_in(client, tree_id) and await summaries_in(client, report.tree_id)
    assert report.replay.cost == (await client.usage(tree_id=report.tree_id)).cost > 0
