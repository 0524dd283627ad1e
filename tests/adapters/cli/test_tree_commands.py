import asyncio
import json

import pytest

from tasktrail import App, drafts, embedded
from tests.adapters.cli.conftest import HOSTILE
from tests.support.expecting import eventually
from tests.support.trees import call, states, user

AWKWARD = ["yes", "2026-03-01", "1e3", "0o7", " a\r\n\tb \n\n", "\0\x85\u2028😀", "", 1e21, 2**63]


async def _grow(db):
    app = App()
    app.tool(name="plan")(
        lambda ctx: ctx.create_subtasks_result([[call("fetch"), ctx.chain_end()], [call("ask")]])
    )
    app.tool(name="fetch")(lambda: {"z": AWKWARD, "a": "```"})
    app.tool(name="ask")(lambda ctx: ctx.wait_for_signal("w", "w"))
    async with embedded(app, db) as client:
        file = await client.files.register(b"\xff" * 600_000, name="f.bin")
        chain = [drafts.attachments([file.file_id]), user(HOSTILE), call("plan"), call("fetch")]
        tree_id = (await client.trees.append(chain, key="k", tool_settings={"ask": {}})).tree_id

        async def is_waiting():
            seen = await states(client, tree_id)
            return seen.get("ask") == "suspended" and (await client.trees.info(tree_id)).size == 8

        await eventually(is_waiting)
        return tree_id


@pytest.fixture
def tree(sqlite_db):
    return asyncio.run(_grow(sqlite_db)), "--db", sqlite_db


@pytest.fixture
def other(tmp_path):
    async def create():
        async with embedded(App(), url):
            pass

    url = f"sqlite:///{tmp_path}/other.db"
    asyncio.run(create())
    return "--db", url


def test_show_draws_the_tree_with_each_calls_state(cli, tree):
    shown = cli.run("tree", "show", *tree).stdout
    assert "\x1b" not in shown and "\u202e" not in shown
    drawn = shown.partition("\n\n")[2].splitlines()
    beginnings = [
        "└─ files ",
        '   user: "[red]x[/red]',
        "   plan()  [ended]",
        "   ├─ fetch()  [finished]",
        '   │  └─ toolresult {"z":["yes"',
        "   │  return",
        "   └─ ask()  [suspended, job ",
        "   fetch()  [pending]",
    ]
    assert [line[10:][: len(start)] for line, start in zip(drawn, beginnings, strict=True)] == (
        beginnings
    )
    assert len(cli.json("tree", "show", *tree)["nodes"]) == 8
    assert tree[0] in cli.run("tree", "list", "--status", "BUSY", *tree[1:]).stdout

    result = f"--node={drawn[4][:8]}"
    context = cli.run("tree", "context", *tree, result, "--limit", 3).stdout.splitlines()
    assert [line[10:15] for line in context] == ["plan(", "fetch", "toolr"]
    assert len(cli.json("tree", "context", *tree, "--strategy", "flattened")["items"]) == 7
    assert "job.claimed" in cli.run("audit", "why", *tree, result).stdout
    assert "pending" in cli.run("audit", "show", *tree).stdout
    assert "has no node" in cli.run("tree", "context", *tree, "--node", "?", code=1).stderr

    cli.run("tree", "pause", *tree)
    assert "busy (paused)" in cli.run("tree", "list", *tree[1:]).stdout
    cli.run("tree", "resume", *tree)
    assert cli.json("tree", "cancel", *tree) == {"cancelled_count": 2}
    assert "ask()  [finished: cancelled]" in cli.run("tree", "show", *tree).stdout


@pytest.mark.parametrize("name", ["tree.json", "tree.YAML"])
def test_an_export_is_imported_with_its_ids_and_files_and_runs_nothing(cli, tree, other, name):
    cli.run("tree", "export", tree[0], name, *tree[1:])
    copy = cli.run("tree", "import", name, "--key", "k", *other).stdout.strip()
    assert cli.json("tree", "import", name, "--key", "k", *other) == {"tree_id": copy, "size": 8}
    assert cli.run("tree", "export", copy, *other).stdout == cli.run("tree", "export", *tree).stdout
    shown = cli.json("tree", "show", copy, *other)
    assert {node.get("state") for node in shown["nodes"]} == {None, "imported"}
    assert (shown["status"], cli.json("job", "list", *other)["items"]) == ("idle", [])


def test_only_its_owner_can_read_an_export_even_over_an_older_file(
    cli, tree, tmp_path, usual_umask
):
    (tmp_path / "tree.md").write_text("an older export")
    for name in ("tree.json", "tree.yaml", "tree.md"):
        cli.run("tree", "export", tree[0], name, *tree[1:])
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


def test_markdown_keeps_users_text_inside_code_blocks(cli, tree, tmp_path):
    cli.run("tree", "export", tree[0], "tree.md", *tree[1:])
    text = (tmp_path / "tree.md").read_text()
    assert f"```text\n{HOSTILE}\n```" in text and "````json\n" in text
    assert "## 4. call of `fetch` (finished)" in text and ", under 3, after 4." in text


def test_a_typed_list_of_drafts_becomes_a_chain(cli, other, tmp_path):
    typed = """
        - role: user
          content: {type: message, data: no}

        - role: assistant
          content: {type: structured, data: {day: 2026-03-01 09:00:00}}
    """
    (tmp_path / "chat.yml").write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    tree_id = cli.json("tree", "import", "chat.yml", *other)["tree_id"]
    nodes = cli.json("tree", "context", tree_id, *other)["items"]
    assert [node["content"]["data"] for node in nodes] == ["no", {"day": "2026-03-01 09:00:00"}]


def test_a_bad_file_is_refused_with_its_cause_and_adds_nothing(cli, tree, other, tmp_path):
    good = cli.json("tree", "export", *tree)

    def changed(path, value):
        copy = inside = json.loads(json.dumps(good))
        for part in path[:-1]:
            inside = inside[part]
        inside[path[-1]] = value
        return json.dumps(copy)

    bomb = "\n".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]" for n in range(1, 14))
    before = cli.json("audit", "log", *other)
    for name, text, saying in [
        ("a.json", "{", "malformed JSON"),
        ("a.json", "7", "must be a list of drafts"),
        ("a.json", changed(["version"], 2), "version"),
        ("a.json", changed(["tasks", 1, "role"], "system"), "tasks[1].id does not match"),
        ("a.json", changed(["tasks", 1, "contentRef"], "x"), "not among the contents"),
        ("a.json", changed(["tasks"], good["tasks"][1:]), "which is not here"),
        ("a.json", changed(["tasks"], good["tasks"] * 2), "a second time"),
        ("a.json", changed(["tasks", 1, "sig"], "x"), "needs the authorId"),
        ("a.json", changed(["contents", next(iter(good["contents"])), "data"], []), "not the hash"),
        ("a.json", changed(["files", 0, "data"], "AAAA"), "files[0].id is not the hash"),
        ("a.json", changed(["files"], []), "there is no file"),
        ("a.yaml", "", "is empty"),
        ("a.yaml", "- a: 1\n  a: 2", "line 2"),
        ("a.yaml", "- !!python/object:os.x {}", "malformed YAML"),
        ("a.yaml", "&a [*a]", "nested deeper"),
        ("a.yaml", f"a0: &a0 x\n{bomb}", "stands for more than"),
        ("a.yaml", "- {role: user, content: {type: structured, data: .nan}}", "finite"),
    ]:
        (tmp_path / name).write_text(text)
        assert saying in cli.run("tree", "import", name, *other, code=1).stderr, text[:80]
    assert cli.json("audit", "log", *other) == before
