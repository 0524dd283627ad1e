"""Signing the log's head at intervals.

Each signed head goes to NATS and to a file, where someone who can edit the database cannot edit it.
"""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

import nats.errors
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nats.aio.client import Client

from tasktrail.adapters.hosting.authority import Authority
from tasktrail.adapters.hosting.stamping import Stamper
from tasktrail.adapters.nats import subjects
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.exports.heads import append_head, head_line
from tasktrail.domain.log.heads import SignedHead

logger = logging.getLogger(__name__)


async def sign_heads(
    key: Ed25519PrivateKey,
    file: Path | None,
    every_s: float,
    authority: Authority | None,
    server: Server,
    client: Client,
) -> None:
    namespace, signed = server.store.namespace, 0

    async def publish(head: SignedHead) -> bool:
        with suppress(nats.errors.Error):
            await client.publish(subjects.heads(namespace), head_line(head))
        try:
            if file:
                await asyncio.to_thread(append_head, file, head)
        except OSError as error:
            logger.error("could not add a signed head to %s: %s", file, error.strerror)
            return False
        return True

    async def sign() -> None:
        nonlocal signed
        # Sign the seal in the writer's memory. The one in the database could have been changed.
        if (seal := server.seal).position > signed:
            head = SignedHead.sign(seal, namespace, key, server.clock())
            if await publish(head):
                signed = seal.position
            if stamper:
                stamper.offer(head)

    stamper = Stamper(authority, publish, every_s) if authority else None
    try:
        while True:
            await sign()
            await asyncio.sleep(every_s)
    finally:
        await sign()
        if stamper:
            await stamper.close()
