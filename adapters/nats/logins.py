"""Refusing a NATS on which anyone on the network could act as the admin."""

import asyncio

from tasktrail.adapters.nats import link, subjects
from tasktrail.adapters.nats.address import Address, is_loopback
from tasktrail.adapters.nats.client import PromptClient
from tasktrail.domain.wire.errors import TasktrailError

_PATIENCE_S = 1


def has_logins(client: PromptClient) -> bool:
    """NATS takes any password if it asks for none, so its own word is what counts."""
    return bool(client.server_info.get("auth_required") or client.server_info.get("tls_verify"))


def is_open(address: Address, client: PromptClient) -> bool:
    """One that is reached on loopback may listen on every other interface too."""
    is_local = address.is_local and is_loopback(client.server_info.get("host", ""))
    return not (is_local or has_logins(client))


def refusal(address: Address) -> TasktrailError:
    message = (
        f"the NATS at {address} listens beyond loopback and has no login, so whoever reaches it "
        "could act as the admin; start it with `-a 127.0.0.1`, give it logins with "
        "`tasktrail nats-config`, or pass --allow-open-nats"
    )
    return TasktrailError("forbidden", message, "nats", "open_nats")


def refuse_early(url: str) -> None:
    """Before a store is made, and so that a standby does not find out only at a failover."""
    address = Address.parse(url)
    if not (address.is_local or address.has_credentials) or asyncio.run(_answers_as_open(url)):
        raise refusal(address)


async def _answers_as_open(url: str) -> bool:
    try:
        client = await link.connect(url, subjects.SERVER, _PATIENCE_S, lambda _: None)
    except TasktrailError as error:
        if not error.retryable:
            raise
        return False  # The server waits for it, and looks again when it has connected.
    try:
        return is_open(Address.parse(url), client)
    finally:
        await link.close(client)
