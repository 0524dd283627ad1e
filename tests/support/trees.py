"""Ways to say what a tree holds."""

from tasktrail import drafts
from tasktrail.adapters.client.trees.nesting import in_reading_order
from tasktrail.domain.trees.placeholders import as_text

call = drafts.tool_call


def user(text, **fields):
    return drafts.message(text, "user", **fields)


def word(node):
    """A call is its tool's name, an error its code, and any other node its data."""
    kind, data = node.content.type, node.content.data
    if kind == "error" and isinstance(data, dict):
        return f"!{data['code']}"
    if kind in ("functioncall", "tooldefinition"):
        return data["name"] if kind == "functioncall" else f"def:{data['name']}"
    return "return" if kind == "return" else as_text(data)


def words(nodes):
    return " ".join(map(word, nodes))


def _spelled(chains):
    def one(view):
        children = f"{{{_spelled(view.children)}}}" if view.children else ""
        forks = f"<{_spelled(view.forks)}>" if view.forks else ""
        return word(view.node) + children + forks

    return " | ".join(" ".join(map(one, chain)) for chain in chains)


async def shape(client, tree_id):
    """As in `U P{a | b} V`, with a node's forks in angle brackets."""
    return _spelled(await client.trees.view(tree_id))


async def calls_of(client, tree_id):
    places = in_reading_order(await client.trees.view(tree_id))
    return [place.view for place in places if place.view.state]


async def states(client, tree_id):
    return {word(view.node): view.state for view in await calls_of(client, tree_id)}


async def finished(client, chains, **options):
    """The id of the tree, once it has no open call."""
    tree_id = (await client.trees.append(chains, **options)).tree_id
    assert await client.trees.wait(tree_id, timeout=90)
    return tree_id


async def outcome_of(client, chains, **options):
    """The data of the last node, once the tree has no open call."""
    return (await client.trees.get(await finished(client, chains, **options)))[-1].content.data


async def final_shape(client, chains, **options):
    return await shape(client, await finished(client, chains, **options))
