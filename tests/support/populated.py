"""A server that is spoken to in bytes, and one of each thing that somebody can own."""

import asyncio
import base64
import hashlib
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count

import orjson

from tasktrail import drafts, projection
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Decision
from tasktrail.domain import limits
from tasktrail.domain.log import parking
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.wire import times
from tasktrail.domain.wire.messages import Done

SECRET = "hush"
"""It is in every name, text, tag and value of the things."""
NOW, SLOT = "2027-01-15T08:00:00Z", "2027-01-15T08:30:00Z"
TEAM = "team:ops"
_NO_ID, _NO_NODE, _NO_DIGEST = "0" * 32, "A" * 43, "0" * 64


@dataclass
class Things:
    """The defaults name nothing that exists."""

    destination: str
    key: str = "no-key"
    job: str = _NO_ID
    token: int = 10**9
    entry: int = 1
    child: str = _NO_ID
    send: str = _NO_ID
    asking_job: str = _NO_ID
    failed_job: str = _NO_ID
    limited_job: str = _NO_ID
    tree: str = _NO_ID
    node: str = _NO_NODE
    call: str = _NO_NODE
    call_job: str = _NO_ID
    call_token: int = 10**9
    position: int = 10**9
    file: str = _NO_NODE
    upload: str = _NO_DIGEST
    blob: str = _NO_DIGEST
    blob_position: int = 10**9
    task: str = _NO_ID
    revision: str = "1.live"
    triggered_task: str = _NO_ID
    attempt_token: str = _NO_ID
    run: str = f"{_NO_ID}-0-explicit"
    run_job: str = _NO_ID
    run_token: int = 10**9
    contact: str = "no-contact"
    function: str = ""
    public_key: str = _NO_NODE
    http_token: str = "no-token"
    client_tool: str = "tool:none@alice"
    operation: str = _NO_ID
    parked: int = 10**9

    @property
    def owner(self):
        return TEAM if self.destination == TEAM else "alice"


class _Embedder:
    name = "flat"

    def embed(self, texts):
        return [[1.0, 0.0] for _ in texts]


@projection("job.spawned")
def titles(event, rows):
    rows.set(event.stream, event.body["title"])


def encoded(data):
    return base64.b64encode(data).decode()


class Wire:
    def __init__(self, server):
        self.server = server
        self._numbers = count()

    async def send(self, principal, route, body):
        reply = asyncio.get_running_loop().create_future()
        body = body if isinstance(body, bytes) else orjson.dumps(body)
        self.server.handle(principal, route, body, reply.set_result)
        return orjson.loads(await reply)

    async def do(self, principal, name, /, **fields):
        reply = await self.send(principal, f"command.{name}", fields)
        assert "result" in reply, (name, reply)
        return reply["result"]

    def events_after(self, position):
        log = self.server.store.log
        return [one for one in log.commits(position) if one.stream != "seal"]

    async def deploy(self):
        for handler in ("h", "errand"):
            await self.do("worker", "handler.register", name=handler)
        parameters = {"type": "object", "properties": {"a": {"default": 1}}}
        await self.do("worker", "tool.register", name="t", parameters=parameters)

    async def claim(self, principal, *handlers):
        """The token of each job."""
        poll = {"handlers": dict.fromkeys(handlers, "1"), "concurrency": 10_000, "timeout_s": 0}
        claims = await self.do(principal, "worker.claim", worker_id="w", **poll)
        return {claim["job_id"]: claim["token"] for claim in claims["jobs"]}

    async def populate(self, destination):
        """They are alice's, or the team's. Those of the team were made by carol, who has left."""
        things = Things(destination, key=f"key-{next(self._numbers)}")
        maker = "carol" if destination == TEAM else "alice"
        await self.deploy()
        roomy = dict.fromkeys(("live_jobs", "running_jobs", "live_tasks"), 10_000)
        await self.do("local", "quota.set", owner=things.owner, **roomy)
        await self.do("local", "team.add_member", team="ops", principal="carol")
        await self._make_work(things, maker)
        await self._make_tasks(things, maker)
        await self.do("local", "team.remove_member", team="ops", principal="carol")
        await self._take_over_tasks(things)
        await self._work(things)
        await self._make_alices_own(things)
        await self._make_the_admins(things)
        return things

    async def _make_work(self, t, maker):
        secret, place = f"{SECRET} {t.key}", {"destination": t.destination}
        owned = {**place, "tags": {"tag": SECRET}}
        spawn = {"handler": "h", "title": SECRET, **owned}
        t.job = (await self.do(maker, "job.spawn", **spawn, key=t.key, input=SECRET))["job_id"]
        keyed = {"concurrency_key": secret, **spawn}
        t.failed_job = (await self.do(maker, "job.spawn", **keyed))["job_id"]
        for _ in range(2):
            t.limited_job = (await self.do(maker, "job.spawn", **keyed))["job_id"]
        large = secret + "." * limits.INLINE_VALUE_BYTES
        t.blob_position = self.server.position + 1
        t.asking_job = (await self.do(maker, "job.spawn", **spawn, input=large))["job_id"]
        t.blob = hashlib.sha256(orjson.dumps(large)).hexdigest()
        file = {"name": SECRET, "data": encoded(secret.encode()), **place}
        t.file = (await self.do(maker, "file.register", **file))["file_id"]
        tree = await self.do(
            maker, "tree.say", text=secret, files=[t.file], key=t.key, entry_node="t", **owned
        )
        t.tree, (*_, t.node, t.call) = tree["tree_id"], tree["node_ids"][0]
        t.call_job, t.position = job_id_of(t.tree, t.call), self.server.position
        stored = drafts.tool_definition(SECRET, SECRET)
        chain = [stored, drafts.message(SECRET, "user")]
        appended = await self.do(maker, "tree.append", tree_id=t.tree, after=t.node, chains=chain)
        t.node = appended["node_ids"][0][-1]

    async def _make_tasks(self, t, maker):
        place = {"destination": t.destination}
        task = {"name": SECRET, "description": SECRET, "entrypoint": "h", **place}
        timing = {"schedule": {"start_at": SLOT}, "repeat": {"frequency": "daily"}}
        t.task = (await self.do(maker, "task.create", **task, **timing, key=t.key))["task_id"]
        t.run = (await self.do(maker, "task.execute", task_id=t.task))["run_key"]
        await self.do(maker, "review.open", task_id=t.task)
        triggered = await self.do(maker, "task.create", **task, trigger={"medium": t.key})
        t.triggered_task = triggered["task_id"]
        message = {"medium": t.key, "source_ref": "1", "content": SECRET, **place}
        [candidate] = (await self.do(maker, "inbound.receive", **message))["candidates"]
        t.attempt_token = candidate["trigger_attempt_token"]
        t.contact = (await self.do(maker, "contact.save", name=SECRET, **place))["contact_id"]
        function = {"name": t.key, "code": repr(SECRET), **place}
        t.function = (await self.do(maker, "function.store", **function))["function_id"]

    async def _take_over_tasks(self, t):
        for task_id in (t.task, t.triggered_task):
            await self.do("alice", "task.update", task_id=task_id)

    async def _work(self, t):
        run = await self.send("alice", "query.run.wait", {"run_key": t.run, "timeout_s": 0})
        t.run_job = run["result"]["job_id"]
        tokens = await self.claim("worker", "h", "tool:t")
        t.token, t.call_token, t.run_token = (tokens[j] for j in (t.job, t.call_job, t.run_job))

        async def under(job_id, name, /, **fields):
            lease = {"job_id": job_id, "token": tokens[job_id]}
            return await self.do("worker", f"lease.{name}", **lease, **fields)

        await under(t.job, "complete_step", key=SECRET, fingerprint="f", output=SECRET)
        await under(t.failed_job, "complete_step", key="step", fingerprint="f", output=SECRET)
        await under(t.failed_job, "fail", error={"code": "c", "message": SECRET})
        t.child = (await under(t.job, "spawn", key=SECRET, handler="h"))["job_id"]
        tokens |= await self.claim("worker", "h")
        await under(t.child, "succeed", output=SECRET)
        joined = await under(
            t.job, "wait_for_dependencies", key=SECRET, dependencies={"c": t.child}
        )
        t.entry = joined["entry"]["entry"]
        t.send = (await under(t.job, "reserve_send", key=SECRET))["send_id"]
        await under(t.asking_job, "wait_for_signal", key="w", name="s", prompt=SECRET)
        await under(t.call_job, "begin_call")
        await under(t.call_job, "record_usage", key="u", model=SECRET, input_tokens=7)
        await under(t.call_job, "stream", tree_id=t.tree, node_id=t.call, text=SECRET)

    async def _make_alices_own(self, t):
        data = orjson.dumps(f"{SECRET} upload {t.key}")
        t.upload = hashlib.sha256(data).hexdigest()
        await self.do("alice", "blob.put", digest=t.upload, part=0, data=encoded(data))
        t.public_key = "B" * 43
        await self.do("alice", "author.register_key", public_key=t.public_key)
        added = await self.do("alice", "token.add", digest=t.upload, name=SECRET)
        t.http_token = added["token_id"]
        tool = {"name": "own", "description": SECRET, "worker_id": "w"}
        t.client_tool = (await self.do("alice", "tool.register", **tool))["handler"]
        await self.do("alice", "tree.append", chains=drafts.tool_call("own", {"a": SECRET}))

    async def _make_the_admins(self, t):
        def park(unit, message):
            parked = parking.Parked(kind="timer", stream=f"job/{t.child}", error=SECRET)
            return {"position": unit.emit(parking.STREAM, parked).position}

        t.parked = (await self.server.decide(Decision("park", Done, Done, park), Done()))[
            "position"
        ]
        started = await self.do("local", "projections.verify", names=["handlers"], command_id="v")
        t.operation = started["operation_id"]
        await self.send(
            "local", "query.operation.get", {"operation_id": t.operation, "timeout_s": 60}
        )


@asynccontextmanager
async def wire_to(db):
    """The clock stands still, and no lease lapses."""
    now = times.span(1_800_000_000)
    with Store(db, create=True) as store:
        options = {"clock": lambda: now, "embedder": _Embedder(), "own": [titles]}
        async with Server(store, lease_s=10_000, **options) as server:
            wire = Wire(server)
            await wire.do("local", "team.add_member", team="ops", principal="alice")
            for principal in ("worker", "idler"):
                await wire.do("local", "role.grant", principal=principal, role="worker")
            await wire.deploy()
            yield wire
