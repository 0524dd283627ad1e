"""Context selection: the worked examples, and the index against a naive walk of random trees."""

import random
import shutil

from tasktrail import drafts, testing
from tasktrail.adapters.server.reading.projection_queries import ProjectionQueries
from tasktrail.domain import limits
from tests.support.expecting import refused
from tests.support.trees import call, finished, user, word, words


def tasks_of(spelled):
    """From `U P{a | b} V`. A word before a brace is a call."""
    tokens = spelled.replace("{", " { ").replace("}", " } ").split()
    tasks, parents, prior = [], [], None
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token == "{":
            parents.append(prior)
        if token in "{|}":
            prior = parents.pop() if token == "}" else None
            continue
        draft = call(token) if following == "{" else user(token)
        draft = drafts.chain_end() if token == "return" else draft
        links = {"parentID": parents[-1] if parents else None, "priorID": prior}
        draft |= {name: link for name, link in links.items() if link}
        tasks.append(draft | {"id": (prior := drafts.node_id(draft))})
    return tasks


FIRST = "U P{a1 D{n1 n2} a2 return | b1 b2} V"
SECOND = "U P{c1 c2} V"
THIRD = "U F{R entry{C{M return}}} G"
FLAT = {"strategy": "flattened"}
TABLE = [
    (FIRST, "V", {}, "U P a2 b2 V"),
    (FIRST, "V", {"subtask_results": "none"}, "U P V"),
    (FIRST, "V", FLAT, "U P a1 D n1 n2 a2 return V"),
    (FIRST, "V", FLAT | {"limit": 3}, "P return V"),
    (FIRST, "V", FLAT | {"until": "P"}, "V"),
    (FIRST, "b1", {}, "U P b1"),
    (FIRST, "b1", FLAT, "U P b1"),
    (SECOND, "V", {"limit": 2}, "c2 V"),
    (SECOND, "V", FLAT | {"limit": 3}, "P c2 V"),
    (THIRD, "G", {}, "U F R G"),
    (THIRD, "G", FLAT, "U F R entry C M return G"),
]


async def test_the_worked_examples(start):
    trees = (await start()).client.trees
    for spelled, origin, selection, expected in TABLE:
        tree_id = (await trees.import_archive(tasks_of(spelled), entry_node="entry")).tree_id
        ids = {word(node): node.id for node in await trees.get(tree_id)}
        options = selection | {"until": ids.get(selection.get("until"))}
        assert words(await trees.context(tree_id, ids[origin], **options)) == expected, selection


async def test_render_options_hide_calls_and_not_their_children(app, start):
    app.tool(name="quiet", hide_from=["llm"])(lambda: "result")
    client = (await start()).client
    stored = drafts.tool_definition("stored", "'value'", hide_from=["chat", "vector"])
    tree_id = await finished(client, [stored, call("quiet"), call("stored"), user("V")])
    last = (await client.trees.view(tree_id))[0][-1].node.id
    for strategy in ("lineage", "flattened"):
        for audience, expected in {
            None: "quiet result stored value V",
            "llm": "result stored value V",
            "chat": "quiet result value V",
            "vector": "quiet result value V",
        }.items():
            nodes = await client.trees.context(tree_id, last, strategy=strategy, audience=audience)
            assert words(nodes) == f"def:stored {expected}"
    assert words(await client.trees.context(tree_id, last, audience="chat", limit=3)) == (
        "result value V"
    )


async def test_a_growing_context_is_sent_from_where_it_is_new(start):
    client = (await start()).client
    data = drafts.structured({"list": [1]})
    first = await client.trees.append([user("a"), data])
    tree_id, [[a, early]] = first.tree_id, first.node_ids
    [[late]] = (await client.trees.append(user("c"), tree_id=tree_id)).node_ids
    [[fork]] = (await client.trees.append(user("f"), tree_id=tree_id, after=a)).node_ids

    async def page(node_id, known=None):
        found = await client.query("tree.context", tree_id=tree_id, node_id=node_id, known=known)
        return found["mark"], (found["kept"], [node["id"] for node in found["items"]])

    mark, sent = await page(early)
    assert sent == (0, [a, early])
    assert (await page(late, mark))[1] == (2, [late])
    assert (await page(early, mark))[1] == (2, [])
    assert (await page(fork, mark))[1] == (0, [a, fork])
    assert (await page(a, mark))[1] == (0, [a])
    assert (await page(early, "nonsense"))[1] == (0, [a, early])

    before = await client.trees.context(tree_id, early)
    before[1].content.data["list"].append("a reader's own change")
    after = await client.trees.context(tree_id, late)
    assert [node.content.data for node in after] == ["a", {"list": [1]}, "c"]
    assert after[0] is before[0]
    assert words(await client.trees.context(tree_id, fork)) == "a f"


async def test_a_remembered_context_loses_what_its_reader_may_no_longer_see(start):
    engine = await start()
    admin, bob = engine.client, engine.client_for("bob")
    await admin.command("team.add_member", team="sales", principal="bob")
    made = await admin.trees.append([user("a", acl=["team:sales"]), user("b", acl=["bob"])])
    assert words(await bob.trees.context(made.tree_id, made.node_ids[0][1])) == "a b"
    await admin.command("team.remove_member", team="sales", principal="bob")
    assert words(await bob.trees.context(made.tree_id, made.node_ids[0][1])) == "b"


async def test_a_long_context_comes_in_pages_of_one_state_of_the_tree(start):
    client = (await start()).client
    texts = [f"{n}" + "x" * 1500 for n in range(limits.PAGE_ITEMS + 50)]
    appended = await client.trees.append([user(text) for text in texts])
    place = {"tree_id": appended.tree_id, "node_id": appended.node_ids[0][-1]}
    assert 0 < len((await client.query("tree.context", **place))["items"]) < limits.PAGE_ITEMS
    assert [node.content.data for node in await client.trees.context(**place)] == texts
    with refused("invalid", field="cursor"):
        await client.query("tree.context", **place, cursor="7")
    with refused("not_found", field="until"):
        await client.trees.context(**place, until="A" * 43)


def random_tasks(dice, size):
    tasks = []
    for number in range(size):
        draft = dice.choice(
            [call("t"), call("t"), call("entry"), user("m"), drafts.error(1), drafts.chain_end()]
        ) | {"name": str(number)}
        anchor = dice.choice(tasks[-dice.choice([1, 3, size]) :]) if tasks else None
        if anchor and anchor["content"]["type"] == "functioncall" and dice.random() < 0.55:
            draft["parentID"] = anchor["id"]
        elif anchor:
            draft["priorID"] = anchor["id"]
            draft |= {"parentID": anchor["parentID"]} if "parentID" in anchor else {}
        tasks.append(draft | {"id": drafts.node_id(draft)})
    return tasks


class Naive:
    """The rules as the manual states them, by recursion over a list of nodes."""

    def __init__(self, nodes):
        self.nodes = nodes
        self.by_id = {node.id: node for node in nodes}

    def branches(self, parent):
        """Each runs from its head to a leaf. Of one head's, the one begun last comes first."""

        def onward(path, begun):
            followers = [node for node in self.nodes if node.priorID == path[-1].id]
            if not followers:
                yield self.nodes.index(begun), path
            for node in followers:
                yield from onward([*path, node], begun if node is followers[0] else node)

        heads = [one for one in self.nodes if one.parentID == parent.id and not one.priorID]
        return [
            path
            for head in heads
            for _, path in sorted(onward([head], head), key=lambda found: -found[0])
        ]

    def path(self, node):
        """Each node, and whether it was reached by a `priorID` link."""
        found = [(node, False)]
        while link := node.priorID or node.parentID:
            found.insert(0, (self.by_id[link], bool(node.priorID)))
            node = found[0][0]
        return found

    def terminal(self, branch, nested):
        last = branch[-2:][0] if word(branch[-1]) in ("return", "entry") else branch[-1]
        if last.content.type in ("message", "error"):
            return [last]
        last = last if word(branch[-1]) == "return" else branch[-1]
        below = self.branches(last) if nested else []
        return [node for one in below for node in self.terminal(one, nested)]

    def lineage(self, start, results, nested=False):
        chosen = []
        for node, by_prior in self.path(start):
            branches = self.branches(node) if by_prior and results else []
            terminals = [one.id for branch in branches for one in self.terminal(branch, nested)]
            chosen += [node.id, *reversed(dict.fromkeys(reversed(terminals)))]
        return chosen

    def flattened(self, steps, limit):
        chosen = []
        for node, expands in reversed(steps):
            if len(chosen) == limit:
                break
            first = next(iter(self.branches(node) if expands else []), [])
            # A leaf is not reached by `priorID`, but is expanded like the rest of its branch.
            inside = self.flattened([(one, True) for one in first], limit - len(chosen) - 1)
            chosen = [node.id, *inside, *chosen]
        return chosen


async def test_the_index_agrees_with_a_naive_walk_before_and_after_a_rebuild(
    start, seed, full, monkeypatch
):
    engine, dice, cases = await start(), random.Random(seed), []
    client = engine.client
    for _ in range(8 if full else 4):
        tasks = random_tasks(dice, 45)
        tree_id = (await client.trees.import_archive(tasks, entry_node="entry")).tree_id
        # Appended one by one, these reach the index in batches of their own.
        for _ in range(4):
            await client.trees.append(user("m"), tree_id=tree_id, after=dice.choice(tasks)["id"])
            naive = Naive(await client.trees.get(tree_id))
        for node in dice.sample(naive.nodes[20:], 6):
            whole, limit = naive.lineage(node, True), dice.randint(1, 9)
            until = dice.choice(naive.path(node))[0].id
            flat = naive.flattened(naive.path(node), 999)
            after_until = naive.path(node)[
                [one.id for one, _ in naive.path(node)].index(until) + 1 :
            ]
            for selection, expected in [
                ({}, whole),
                ({"subtask_results": "none"}, naive.lineage(node, False)),
                ({"subtask_results": "terminal-nested"}, naive.lineage(node, True, nested=True)),
                ({"limit": limit}, whole[-limit:]),
                (FLAT, flat),
                (FLAT | {"limit": limit}, naive.flattened(naive.path(node), limit)),
                (FLAT | {"until": until}, naive.flattened(after_until, 999)),
            ]:
                cases.append((tree_id, node.id, selection, expected))
    assert max(len(expected) for *_, expected in cases) > 12
    for source in ("memory", "the live tables", "rebuilt tables"):
        for tree_id, node_id, selection, expected in cases:
            nodes = await client.trees.context(tree_id, node_id, **selection)
            assert [node.id for node in nodes] == expected, selection
        assert (await client.projections.verify()).ok
        if source == "memory":
            monkeypatch.setattr(ProjectionQueries, "from_memory", lambda *_: None)
        else:
            await client.projections.rebuild()


async def test_rights_that_change_between_two_pages_never_give_a_mixed_context(start, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_ITEMS", 3)
    engine = await start()
    admin, alice = engine.client, engine.client_for("alice")
    await admin.command("team.add_member", team="sales", principal="alice")
    chain = [user("secret", acl=["team:sales"]), *(user(one, acl=["alice"]) for one in "abcde")]
    made = await admin.trees.append(chain)
    ask = alice._connection.query

    async def ask_and_leave(*query):
        alice._connection.query = ask
        page = await ask(*query)
        assert page["next"]
        await admin.command("team.remove_member", team="sales", principal="alice")
        return page

    alice._connection.query = ask_and_leave
    for _ in ("while they change", "from the client's memory"):
        seen = await alice.trees.context(made.tree_id, made.node_ids[0][-1])
        assert [node.content.data for node in seen] == list("abcde")


async def test_two_copies_of_a_database_in_one_process_share_no_path(app, tmp_path):
    def opened(name):
        return testing.engine(app, db=f"sqlite:///{tmp_path}/{name}/trail.db")

    (tmp_path / "first").mkdir()
    async with opened("first") as engine:
        tree_id = (await engine.client.trees.append(user("root", acl=["bob"]))).tree_id
        await engine.client.trees.get(tree_id)
    for reader, expected in (("bob", ["root", "note", "tip"]), ("carol", ["root", "tip"])):
        shutil.copytree(tmp_path / "first", tmp_path / reader)
        async with opened(reader) as engine:
            chain = [user("note", acl=[reader]), user("tip", acl=["bob"])]
            made = await engine.client.trees.append(chain, tree_id=tree_id)
            seen = await engine.client_for("bob").trees.context(tree_id, made.node_ids[0][-1])
            assert [node.content.data for node in seen] == expected
