"""Refusing a NATS on which anyone on the network could act as the admin."""

import asyncio

from tasktrail.adapters.nats import link, subjects
from tasktrail.adapters.nats.address import Address, is_loopback
from tasktrail.adapters.nats.client import LowLatencyClient
from tasktrail.domain.wire.errors import TasktrailError

_CONNECT_TIMEOUT_S = 1


def has_logins(client: LowLatencyClient) -> bool:
    """Ask the server. A password in our URL proves nothing: an open NATS accepts any password."""
    return bool(client.server_info.get("auth_required") or client.server_info.get("tls_verify"))


def is_open(address: Address, client: LowLatencyClient) -> bool:
    """Whether other machines can connect without a login.

    A loopback URL does not rule that out, since the server may listen on other interfaces too.
    """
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
    """Refuse an open NATS at start-up, before a store is created.

    A standby connects only when it takes over, which would be a bad time to find out.
    """
    address = Address.parse(url)
    if not (address.is_local or address.has_credentials) or asyncio.run(_answers_as_open(url)):
        raise refusal(address)


async def _answers_as_open(url: str) -> bool:
    try:
        client = await link.connect(url, subjects.SERVER, _CONNECT_TIMEOUT_S, lambda _: None)
    except TasktrailError as error:
        if not error.retryable:
            raise
        return False  # NATS is not up yet. The server checks again once it has connected.
    try:
        return is_open(Address.parse(url), client)
    finally:
        await link.close(client)
