import pytest

from tasktrail import drafts
from tests.support.expecting import everything, refused
from tests.support.trees import call, finished, shape, user

NOWHERE = "A" * 43


async def test_a_node_has_taskyons_id_and_gains_only_a_time(engine, client):
    vector = user("Test conversation", created_at=1786513434900)
    appended = await client.trees.append([vector, user("next", name="n", label=["l"])])
    first, second = (await client.query("tree.get", tree_id=appended.tree_id))["items"]
    assert first == {"id": "W-EvM5IkjnIwEvNBdPG6P9AmaXYFQ8xCeXE6op8byPI", **vector}
    assert second == user("next", name="n", label=["l"]) | {
        "id": drafts.node_id(second),
        "priorID": first["id"],
        "created_at": int(engine.now.timestamp() * 1000),
    }
    assert (await client.trees.append(vector)).node_ids == [[first["id"]]]


async def test_every_content_type_comes_back_exactly(client):
    file = await client.files.register(b"x", name="x.txt")
    odd = {"z": "\0", "a": [2**63, 0.1, None], "é": {}}
    chain = [
        drafts.message("", ann=[{"type": "url", "url": "https://example.org"}]),
        drafts.structured(odd),
        drafts.structured(None),
        drafts.tool_result("x" * 2_000_000),
        drafts.error(odd),
        drafts.attachments([file.file_id]),
        drafts.tool_definition("t", hide_from=["llm"]),
        drafts.chain_end("done"),
        call("echo", {"value": odd}),
    ]
    nodes = await client.trees.get(await finished(client, chain))
    sent = [draft["content"] for draft in [*chain, drafts.tool_result(odd)]]
    assert repr([node.content.model_dump(exclude_unset=True) for node in nodes]) == repr(sent)


async def test_identical_parallel_drafts_stay_distinct(client):
    appended = await client.trees.append([[user("same")]] * 3)
    times = [node.created_at for node in await client.trees.get(appended.tree_id)]
    assert times == [times[0], times[0] + 1, times[0] + 2]
    for _ in range(2):
        await client.trees.append(
            user("x"), tree_id=appended.tree_id, after=appended.node_ids[0][0]
        )
    await client.trees.append(user("newest"), tree_id=appended.tree_id)
    assert await shape(client, appended.tree_id) == "same<x newest> x | same | same"


async def test_a_key_or_a_command_id_makes_a_repeat_harmless(engine):
    chain = [user("a"), call("echo")]
    first = await engine.client.trees.append(chain, key="k")
    more = await engine.client.trees.append(user("b"), tree_id=first.tree_id, command_id="c")
    await engine.advance(5)
    await engine.restart()
    trees = engine.client.trees
    assert await trees.append(chain, key="k") == first
    assert await trees.append(user("b"), tree_id=first.tree_id, command_id="c") == more
    assert (await trees.info(key="k")).size == 4
    with refused("conflict", "another request", field="key"):
        await trees.append(user("other"), key="k")
    with refused("conflict", "cannot be changed", field="entry_node"):
        await trees.append(user("c"), tree_id=first.tree_id, entry_node="echo")


def content(kind, data, **more):
    return {"role": "system", "content": {"type": kind, "data": data, **more}}


BAD = [
    ("text", "invalid", "chains[1]", "must be a draft"),
    ({"content": {"type": "message", "data": ""}}, "invalid", "chains[1].role", "required"),
    (user("x") | {"role": "robot"}, "invalid", "chains[1].role", "'user'"),
    (user("x") | {"parentId": NOWHERE}, "invalid", "chains[1].parentId", "unknown field"),
    (content("note", ""), "invalid", "chains[1].content.type", "'message'"),
    (content("message", 5), "invalid", "chains[1].content.data", "string"),
    (content("return", None), "invalid", "chains[1].content.data", "required"),
    (content("message", "", ann=[{}]), "invalid", "chains[1].content.ann[0].type", "required"),
    (call("a b"), "invalid", "chains[1].content.data.name", "a-z"),
    (content("files", [NOWHERE]), "not_found", "chains[1].content.data[0]", "file.register"),
    (
        drafts.tool_definition("t", parameters={"type": 5}),
        "invalid",
        "chains[1].content.data.parameters",
        "",
    ),
    (user("x") | {"id": NOWHERE}, "invalid", "chains[1].id", "does not match"),
    (user("x", priorID=NOWHERE), "invalid", "chains[1].priorID", "in this place"),
    (user("x", parentID=NOWHERE), "invalid", "chains[1].parentID", "it has no parentID"),
    (user("x", authorId="bob"), "forbidden", "chains[1].authorId", "needs that author's sig"),
    (user("x", acl=["Bob!"]), "invalid", "chains[1].acl[0]", "principal"),
    (call("echo", use={"value": NOWHERE}), "not_found", None, "has no node"),
    (call("echo", {"$use": {"value": "x"}}), "invalid", None, "and not _t:"),
    (call("echo", {"value": 1}, use={"value": NOWHERE}), "invalid", None, "already has a literal"),
    (call("echo", use={"a": NOWHERE, "a.b": NOWHERE}), "invalid", None, "is a reference too"),
]


async def test_a_bad_node_is_refused_with_its_cause_and_nothing_is_appended(client):
    tree_id = await finished(client, user("first"))
    before = await everything(client.audit.log)
    for draft, code, field, saying in BAD:
        for target in (None, tree_id):
            with refused(code, saying, field=field):
                await client.command("tree.append", tree_id=target, chains=[call("echo"), draft])
    elsewhere = (await client.trees.get(tree_id))[0].id
    for fields, code, field in [
        ({"tree_id": "nope"}, "not_found", "tree_id"),
        ({"tree_id": tree_id, "after": NOWHERE}, "not_found", "after"),
        ({"after": elsewhere}, "not_found", "after"),
        ({"tree_id": tree_id, "key": "k"}, "invalid", "key"),
        ({"chains": call("echo", use={"value": elsewhere})}, "not_found", None),
        ({"chains": [[user("a")], user("b")]}, "invalid", "chains[1]"),
        ({"chains": [user("a")] * 15_001}, "too_large", "chains"),
        ({"destination": "team:ops"}, "forbidden", "destination"),
    ]:
        with refused(code, field=field):
            await client.command("tree.append", **{"chains": user("x"), **fields})
    assert await everything(client.audit.log) == before


@pytest.mark.parametrize("size", [0, 10, 3_000_000])
async def test_a_file_is_named_by_its_bytes_and_read_by_tools(app, start, size):
    @app.tool
    async def reverse(ctx, file_ids):
        data = await ctx.files.read(file_ids[0])
        return (await ctx.files.register(data[::-1], name="back")).file_id

    engine = await start()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    data = bytes(n % 251 for n in range(size))
    file = await alice.files.register(data, name="a\u202e.bin", type="x/y")
    assert (file.name, file.type, file.size) == ("a\u202e.bin", "x/y", size)
    assert await alice.files.register(data, name="again") == file
    attached = await alice.trees.append(drafts.attachments([file.file_id]))
    use = {"file_ids": attached.node_ids[0][0]}
    result = await alice.trees.run_tasks(
        call("reverse", use=use), "toolresult", tree_id=attached.tree_id, timeout=90
    )
    assert await alice.files.read(result.content.data) == data[::-1]
    with refused("not_found"):
        await bob.files.read(file.file_id)
    with refused("not_found", "file.register"):
        await bob.trees.append(drafts.attachments([file.file_id]))


async def test_bad_files_are_refused(client):
    assert (await client.files.register(b"abc", name="n")).file_id == (
        "ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0"
    )
    with refused("too_large", field="data"):
        await client.files.register(bytes(100 * 2**20 + 1), name="n")
    with refused("invalid", "not base64", field="data"):
        await client.command("file.register", name="n", data="?")
    with refused("invalid", "blob.put", reason="upload_missing"):
        await client.command("file.register", name="n", digest="0" * 64)
    with refused("invalid", "either data or digest"):
        await client.command("file.register", name="n")


async def test_trees_are_listed_by_status_and_tag(engine, client):
    idle = await finished(client, user("a"), tags={"t": "1"})
    busy = (await client.trees.append(call("hold"), key="k")).tree_id

    async def listed(**filters):
        return [one.tree_id for one in await everything(client.trees.list, limit=1, **filters)]

    assert await listed() == [idle, busy]
    assert await listed(newest_first=True) == [busy, idle]
    assert await listed(status="busy") == [busy]
    assert await listed(tags={"t": "1"}) == [idle]
