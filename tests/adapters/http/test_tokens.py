"""A token that was created with another token never outlasts that one."""

import asyncio
import json

from tasktrail.adapters.cli.access.tokens import new_secret
from tasktrail.commands.access.tokens import ADD_SIGN_IN_LINK, AddToken
from tasktrail.domain.access.tokens import token_digest, token_id


def digest_of(headers):
    return token_digest(headers["Authorization"].removeprefix("Bearer "))


async def minted(api, headers, **fields):
    """The new token's headers, and when it ends."""
    new = {"Authorization": f"Bearer {new_secret()}"}
    fields |= {"digest": digest_of(new), "name": "n"}
    return new, (await api.post(headers, "command.token.add", fields)).json()["result"][
        "expires_at"
    ]


async def statuses(api, *tokens):
    return [(await api.post(one, "query.access.whoami")).status_code for one in tokens]


async def test_it_ends_no_later(api):
    parent = await api.headers_of("ann", expires_in_s=3600)
    [listed] = (await api.post(parent, "query.token.list")).json()["result"]["items"]

    child, end = await minted(api, parent)

    assert end == listed["expires_at"]
    assert (await minted(api, child, expires_in_s=86_400))[1] == end
    assert (await minted(api, child, expires_in_s=600))[1] < end
    assert (await minted(api, await api.headers_of("ann")))[1] is None


async def test_it_is_revoked_with_its_parent_and_never_the_other_way(api):
    root = await api.headers_of("local")
    parent, _ = await minted(api, root)
    sibling, _ = await minted(api, root)
    child, _ = await minted(api, parent, principal="bob")
    grandchild, _ = await minted(api, child)
    assert await statuses(api, child, grandchild) == [200, 200]

    await api.post(root, "command.token.revoke", {"token_id": token_id(digest_of(parent))})

    assert await statuses(api, root, sibling) == [200, 200]
    assert await statuses(api, parent, child, grandchild) == [401, 401, 401]


async def test_it_ends_with_a_sign_in_link_that_has_made_room(api):
    links = [{"Authorization": f"Bearer {new_secret()}"} for _ in range(6)]
    for link in links:
        added = AddToken(digest=digest_of(link), name="sign-in link", principal="local")
        await api.wire.server.decide(ADD_SIGN_IN_LINK, added)
        if link is links[0]:
            child, _ = await minted(api, link)

    assert await statuses(api, links[0], child, links[1]) == [401, 401, 200]


async def test_a_request_that_was_queued_behind_the_revocation_adds_none(api):
    parent = digest_of(await api.headers_of("ann"))
    await api.wire.do("ann", "token.revoke", token_id=token_id(parent))

    reply = asyncio.get_running_loop().create_future()
    body = json.dumps({"digest": token_digest("late"), "name": "n"}).encode()
    api.wire.server.handle("ann", "command.token.add", body, reply.set_result, parent)

    assert json.loads(await reply)["error"]["reason"] == "bad_token"
    assert api.wire.server.access.tokens_of("ann", 0) == {}
