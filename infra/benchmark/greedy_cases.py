"""What one principal without a role does to the server, in each row of the part `greedy`.

A case runs in a process of its own, so that its work does not delay the client that measures.
"""

import asyncio
import base64
import hashlib
import json
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import orjson

from tasktrail import App, Client, Context, TasktrailError, connect, drafts
from tasktrail.adapters.nats.transport import NatsTransport, connected
from tasktrail.domain import limits

PRINCIPAL = "greedy"
_HELD_S = 15
_PATIENCE_S = 600

app = App()


@app.job
async def batch(ctx: Context, size: int) -> None:
    """No worker offers the children's handler, so they stay queued."""
    await ctx.spawn_children("all", [{"worker_kind": "nobody", "input": n} for n in range(size)])
    await ctx.wait_for_signal("never", "never")


@app.job
async def tick(ctx: Context) -> None:
    pass


@dataclass
class Sender:
    client: Client
    admin: Client
    wire: NatsTransport
    """Sends bytes as they are, and does not send them again."""
    many: int

    def begin(self) -> None:
        """The preparations are over, and the measuring starts."""
        print("begin", flush=True)

    async def send(self, route: str, body: bytes) -> str:
        """Returns `ok`, or the reason or code of the refusal."""
        try:
            error = orjson.loads(await self.wire.send(route, body, _PATIENCE_S)).get("error")
        except TasktrailError as lost:
            return lost.code
        return (error.get("reason") or error["code"]) if error else "ok"

    async def send_all(self, route: str, bodies: Iterable[bytes]) -> list[str]:
        return await asyncio.gather(*(self.send(route, body) for body in bodies))

    async def put(self, digest: str, part: int, data: bytes) -> str:
        fields = {"digest": digest, "part": part, "data": base64.b64encode(data).decode()}
        return await self.send("command.blob.put", orjson.dumps(fields))

    async def upload(self, whole: bytes) -> str:
        digest, size = hashlib.sha256(whole).hexdigest(), limits.BLOB_PART_BYTES
        for part, start in enumerate(range(0, len(whole), size)):
            await self.put(digest, part, whole[start : start + size])
        return digest

    async def spawn_batches(self, count: int) -> list[str]:
        """Returns the parents' ids once each has spawned all its children."""
        spawn = self.client.jobs.spawn
        parents = [(await spawn("batch", input=self.many)).job_id for _ in range(count)]
        for parent in parents:
            while await self._status(parent) in ("queued", "running"):
                await asyncio.sleep(0.5)
        return parents

    async def _status(self, job_id: str) -> str:
        return str((await self.client.query("job.wait", job_id=job_id, timeout_s=0))["status"])


async def padded_waits(sender: Sender) -> list[str]:
    job = await sender.client.jobs.spawn("nobody")
    body = orjson.dumps({"job_id": job.job_id, "timeout_s": _HELD_S}).ljust(1_000_000)
    sender.begin()
    waits = []
    for _ in range(311):
        waits.append(asyncio.create_task(sender.send("query.job.wait", body)))
        # If the server fell 64 MB behind, NATS would drop it as a slow consumer.
        await asyncio.sleep(0)
        await sender.send("query.server.status", b"{}")
    return await asyncio.gather(*waits)


async def streams(sender: Sender) -> list[str]:
    body = orjson.dumps({"tree_id": "quiet", "timeout_s": _HELD_S})
    sender.begin()
    return await sender.send_all("query.tree.stream", [body] * min(sender.many, 20_000))


def empty_arrays(mebibytes: int) -> Callable[[Sender], Awaitable[list[str]]]:
    async def spawn(sender: Sender) -> list[str]:
        await sender.admin.command("quota.set", owner=PRINCIPAL, live_jobs=0)
        digest = await sender.upload(b"[" + b"[]," * (mebibytes * limits.MIB // 3 - 2) + b"[]]")
        fields = {"handler": "nobody", "input_blob": digest}
        sender.begin()
        bodies = [orjson.dumps({"command_id": str(n), **fields}) for n in range(30)]
        return await sender.send_all("command.job.spawn", bodies)

    return spawn


def batches(count: int) -> Callable[[Sender], Awaitable[list[str]]]:
    async def spawn(sender: Sender) -> list[str]:
        sender.begin()
        return ["ok" for _ in await sender.spawn_batches(count)]

    return spawn


async def cancel(sender: Sender) -> list[str]:
    [parent] = await sender.spawn_batches(1)
    await sender.client.jobs.list(limit=1)
    sender.begin()
    return [await sender.send("command.job.cancel", orjson.dumps({"job_id": parent}))]


async def import_tree(sender: Sender) -> list[str]:
    nodes = [drafts.message(f"message {number}") for number in range(sender.many)]
    sender.begin()
    await sender.client.trees.import_archive(nodes)
    return ["ok"]


async def append(sender: Sender) -> list[str]:
    count = min(sender.many, limits.APPENDED_NODES)
    nodes = [drafts.message(f"message {number}") for number in range(count)]
    sender.begin()
    await sender.client.trees.append(nodes)
    return ["ok"]


async def schemas(sender: Sender) -> list[str]:
    def doubling(number: int) -> dict[str, Any]:
        levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(34)}
        last = {"d34": {"type": "null", "title": str(number)}}
        return {"$defs": levels | last, "$ref": "#/$defs/d0"}

    bodies = [orjson.dumps({"handler": "nobody", "input_schema": doubling(n)}) for n in range(10)]
    sender.begin()
    return await sender.send_all("command.job.spawn", bodies)


async def cron_tasks(sender: Sender) -> list[str]:
    count = min(sender.many, 1_000)
    due = (datetime.now(UTC) + timedelta(seconds=70)).replace(second=0, microsecond=0)
    cron = {"cron": f"{due.minute} {due.hour} * * *"}
    task = {"description": "tick", "repeat": [cron], "entrypoint": "tick", "timezone": "UTC"}
    await sender.client.tasks.create_many([{"name": f"t{n}", **task} for n in range(count)])
    await asyncio.sleep((due - datetime.now(UTC)).total_seconds() - 1)
    sender.begin()
    while (await sender.client.tasks.aggregate("run", state="completed"))[0].value < count:
        await asyncio.sleep(0.5)
    return ["ok"] * count


async def endless_uploads(sender: Sender) -> list[str]:
    """It stops at the first refusal, or at half as much again as all uploads may take."""
    data, outcomes = os.urandom(limits.BLOB_PART_BYTES), list[str]()
    sender.begin()
    for number in range(min(sender.many, 6_144) // 4):
        outcomes += await asyncio.gather(*(sender.put(f"{number:064}", n, data) for n in range(4)))
        if outcomes[-1] != "ok":
            break
    return outcomes


class Case(NamedTuple):
    title: str
    run: Callable[[Sender], Awaitable[list[str]]]


CASES = {
    "waits": Case("311 waits padded to 1 MB", padded_waits),
    "streams": Case("20,000 `tree.stream`", streams),
    "arrays": Case("30 spawns of 8 MiB of `[[],…]`, with no quota left", empty_arrays(8)),
    "oversized": Case("30 spawns of 31 MiB of `[[],…]`", empty_arrays(31)),
    "batch": Case("A batch of {many:,} children", batches(1)),
    "batches": Case("Four batches of {many:,} children", batches(4)),
    "cancel": Case("Cancelling {many:,} children", cancel),
    "import": Case("Importing {many:,} nodes", import_tree),
    "append": Case("Appending 15,000 nodes", append),
    "schemas": Case("Ten schemas that double 34 times", schemas),
    "cron": Case("1,000 cron tasks due at once", cron_tasks),
    "uploads": Case("Uploads without end", endless_uploads),
}


async def main(url: str, case: str, many: str) -> None:
    async with (
        connect(url, principal=PRINCIPAL, retry_for=_PATIENCE_S) as client,
        connect(url) as admin,
        connected(url, "default", PRINCIPAL, None) as wire,
    ):
        outcomes = await CASES[case].run(Sender(client, admin, wire, int(many)))
    print(json.dumps(Counter(outcomes)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
