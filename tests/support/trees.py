"""Describes a tree as a short string, which a test can compare with what it expects."""

from tasktrail import drafts
from tasktrail.adapters.client.trees.nesting import in_reading_order
from tasktrail.domain.trees.placeholders import as_text

call = drafts.tool_call


def user(text, **fields):
    return drafts.message(text, "user", **fields)


def word(node):
    """One word for a node: a call's tool, an error's code, or any other node's data."""
    kind, data = node.content.type, node.content.data
    if kind == "error" and isinstance(data, dict):
        return f"!{data['code']}"
    if kind in ("functioncall", "tooldefinition"):
        return data["name"] if kind == "functioncall" else f"def:{data['name']}"
    return "return" if kind == "return" else as_text(data)


def words(nodes):
    return " ".join(map(word, nodes))


def _as_string(chains):
    def one(view):
        children = f"{{{_as_string(view.children)}}}" if view.children else ""
        forks = f"<{_as_string(view.forks)}>" if view.forks else ""
        return word(view.node) + children + forks

    return " | ".join(" ".join(map(one, chain)) for chain in chains)


async def shape(client, tree_id):
    """For example `U P{a | b} V`. A node's child chains are in braces, and its forks in `<>`."""
    return _as_string(await client.trees.view(tree_id))


async def calls_of(client, tree_id):
    places = in_reading_order(await client.trees.view(tree_id))
    return [place.view for place in places if place.view.state]


async def states(client, tree_id):
    return {word(view.node): view.state for view in await calls_of(client, tree_id)}


async def finished(client, chains, **options):
    """Appends the chains, waits until no call is open, and returns the tree's id."""
    tree_id = (await client.trees.append(chains, **options)).tree_id
    assert await client.trees.wait(tree_id, timeout=90)
    return tree_id


async def outcome_of(client, chains, **options):
    """Appends the chains, waits until no call is open, and returns the last node's data."""
    return (await client.trees.get(await finished(client, chains, **options)))[-1].content.data


async def final_shape(client, chains, **options):
    return await shape(client, await finished(client, chains, **options))
