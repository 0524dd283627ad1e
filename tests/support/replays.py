"""Conversations for tests of replays."""

from tasktrail.testing import Reply
from tests.support.agent import dialogue

AGENT = {"entry_node": "entryNode", "tool_settings": {"entryNode": {"use_tool_chooser": False}}}


def calls(*made):
    """A reply that makes these calls, each given as a tool and its `order`."""
    return Reply(calls=[(tool, {"order": order}) for tool, order in made])


async def converse(client, model, *turns, **options):
    """Each turn is the user's text, and then the model's replies. Returns the tree's id."""
    where = AGENT | options
    for text, *replies in turns:
        model.script += replies
        where = {"tree_id": (await client.trees.say(text, timeout=90, **where)).tree_id}
    return where["tree_id"]


async def replayed(client, model, tree_id, *replies, **options):
    model.script += replies
    return await client.trees.replay(tree_id, timeout=90, **options)


async def replayed_alike(client, model, tree_id, *replies, **options):
    """Replays with the replies that the original got, and checks that the model sees the same."""
    before = [dialogue(request) for request in model.requests[-len(replies) :]]
    report = await replayed(client, model, tree_id, *replies, **options)
    assert (report.status, report.difference) == ("completed", None)
    assert [dialogue(request) for request in model.requests[-len(replies) :]] == before
    return report


def difference(report):
    """The first difference as (turn, old call, new call), with each call as (name, arguments)."""
    found = report.difference
    return found.turn, *(
        one and (one.name, one.arguments) for one in (found.original, found.replay)
    )
