"""Signing the log's head at intervals.

Each signed head goes to NATS and to a file, where someone who can edit the database cannot edit it.
"""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path

import nats.errors
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nats.aio.client import Client

from tasktrail.adapters.nats import subjects
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.exports.heads import signed_head

logger = logging.getLogger(__name__)


async def sign_heads(
    key: Ed25519PrivateKey, file: Path | None, every_s: float, server: Server, client: Client
) -> None:
    namespace, signed = server.store.namespace, 0

    async def sign() -> None:
        nonlocal signed
        # Sign the seal in the writer's memory. The one in the database could have been changed.
        if (seal := server.seal).position > signed:
            line = signed_head(key, namespace, seal, server.clock())
            with suppress(nats.errors.Error):
                await client.publish(subjects.heads(namespace), line)
            try:
                if file:
                    await asyncio.to_thread(_append, file, line)
                signed = seal.position
            except OSError as error:
                logger.error("could not add a signed head to %s: %s", file, error.strerror)

    try:
        while True:
            await sign()
            await asyncio.sleep(every_s)
    finally:
        await sign()


def _append(file: Path, line: bytes) -> None:
    with file.open("a+b") as heads:
        # An editor or a full disk may have left the last line without its line feed.
        heads.seek(max(0, heads.tell() - 1))
        lead = b"" if heads.read(1) in (b"", b"\n") else b"\n"
        heads.write(lead + line + b"\n")
        heads.flush()
        os.fsync(heads.fileno())
