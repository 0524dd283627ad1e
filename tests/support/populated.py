"""Fills a server with one of each thing that somebody can own, for the tests of every route."""

import base64
import hashlib
from dataclasses import dataclass

import orjson

from tasktrail import drafts
from tasktrail.commands.engine.requests import Decision
from tasktrail.domain import limits
from tasktrail.domain.log import parking
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.wire.messages import Done

SECRET = "hush"
"""This word is in every name, text, tag and value, so that a test can see when one leaks."""
NOW, SLOT = "2027-01-15T08:00:00Z", "2027-01-15T08:30:00Z"
TEAM = "team:ops"
_NO_ID, _NO_NODE, _NO_DIGEST = "0" * 32, "A" * 43, "0" * 64


@dataclass
class Things:
    """The ids and tokens of what `populate` has made. The defaults name nothing that exists."""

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
    replay: str = _NO_ID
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
    hold: str = _NO_ID
    erasure: int = 10**9

    @property
    def owner(self):
        return TEAM if self.destination == TEAM else "alice"


def encoded(data):
    return base64.b64encode(data).decode()


async def populate(wire, destination):
    """Makes one of each thing, for alice or for her team.

    The team's things are made by carol, who then leaves the team.
    """
    things = Things(destination, key=f"key-{next(wire.key_numbers)}")
    maker = "carol" if destination == TEAM else "alice"
    await wire.deploy()
    roomy = dict.fromkeys(("live_jobs", "running_jobs", "live_tasks"), 10_000)
    await wire.do("local", "quota.set", owner=things.owner, **roomy)
    await wire.do("local", "team.add_member", team="ops", principal="carol")
    await _make_jobs(wire, things, maker)
    await _make_tree(wire, things, maker)
    await _make_replay(wire, things, maker)
    await _make_tasks(wire, things, maker)
    await wire.do("local", "team.remove_member", team="ops", principal="carol")
    await _take_over_tasks(wire, things)
    await _run_jobs(wire, things)
    await _make_alices_own(wire, things)
    await _make_the_admins(wire, things)
    return things


async def _make_jobs(wire, things, maker):
    secret = f"{SECRET} {things.key}"
    owned = {"destination": things.destination, "tags": {"tag": SECRET}}
    spawn = {"handler": "h", "title": SECRET, **owned}
    job = await wire.do(maker, "job.spawn", **spawn, key=things.key, input=SECRET)
    things.job = job["job_id"]
    keyed = {"concurrency_key": secret, **spawn}
    things.failed_job = (await wire.do(maker, "job.spawn", **keyed))["job_id"]
    for _ in range(2):
        things.limited_job = (await wire.do(maker, "job.spawn", **keyed))["job_id"]
    thread = {"name": things.key, "append_id": "a", "entries": [SECRET]}
    await wire.do(maker, "thread.append", **thread, **owned)
    large = secret + "." * limits.INLINE_VALUE_BYTES
    things.blob_position = wire.server.position + 1
    things.asking_job = (await wire.do(maker, "job.spawn", **spawn, input=large))["job_id"]
    things.blob = hashlib.sha256(orjson.dumps(large)).hexdigest()


async def _make_tree(wire, things, maker):
    secret, place = f"{SECRET} {things.key}", {"destination": things.destination}
    owned = {**place, "tags": {"tag": SECRET}}
    file = {"name": SECRET, "data": encoded(secret.encode()), **place}
    things.file = (await wire.do(maker, "file.register", **file))["file_id"]
    tree = await wire.do(
        maker, "tree.say", text=secret, files=[things.file], key=things.key, entry_node="t", **owned
    )
    things.tree, (*_, things.node, things.call) = tree["tree_id"], tree["node_ids"][0]
    things.call_job, things.position = job_id_of(things.tree, things.call), wire.server.position
    stored = drafts.tool_definition(SECRET, SECRET)
    chain = [stored, drafts.message(SECRET, "user")]
    appended = await wire.do(
        maker, "tree.append", tree_id=things.tree, after=things.node, chains=chain
    )
    things.node = appended["node_ids"][0][-1]


async def _make_replay(wire, things, maker):
    place, call = {"destination": things.destination}, drafts.tool_call("t", {"a": SECRET})
    tree_id = (await wire.do(maker, "tree.append", chains=call, **place))["tree_id"]
    await wire.do(maker, "tree.cancel", tree_id=tree_id)
    things.replay = (await wire.do(maker, "tree.replay", tree_id=tree_id, **place))["tree_id"]


async def _make_tasks(wire, things, maker):
    place = {"destination": things.destination}
    task = {"name": SECRET, "description": SECRET, "entrypoint": "h", **place}
    timing = {"schedule": {"start_at": SLOT}, "repeat": {"frequency": "daily"}}
    things.task = (await wire.do(maker, "task.create", **task, **timing, key=things.key))["task_id"]
    things.run = (await wire.do(maker, "task.execute", task_id=things.task))["run_key"]
    await wire.do(maker, "review.open", task_id=things.task)
    triggered = await wire.do(maker, "task.create", **task, trigger={"medium": things.key})
    things.triggered_task = triggered["task_id"]
    message = {"medium": things.key, "source_ref": "1", "content": SECRET, **place}
    [candidate] = (await wire.do(maker, "inbound.receive", **message))["candidates"]
    things.attempt_token = candidate["trigger_attempt_token"]
    things.contact = (await wire.do(maker, "contact.save", name=SECRET, **place))["contact_id"]
    function = {"name": things.key, "code": repr(SECRET), **place}
    things.function = (await wire.do(maker, "function.store", **function))["function_id"]


async def _take_over_tasks(wire, things):
    for task_id in (things.task, things.triggered_task):
        await wire.do("alice", "task.update", task_id=task_id)


async def _run_jobs(wire, things):
    run = await wire.send("alice", "query.run.wait", {"run_key": things.run, "timeout_s": 0})
    things.run_job = run["result"]["job_id"]
    tokens = await wire.claim("worker", "h", "tool:t")
    things.token = tokens[things.job]
    things.call_token = tokens[things.call_job]
    things.run_token = tokens[things.run_job]

    async def as_worker(job_id, name, /, **fields):
        lease = {"job_id": job_id, "token": tokens[job_id]}
        return await wire.do("worker", f"lease.{name}", **lease, **fields)

    await as_worker(things.job, "complete_step", key=SECRET, fingerprint="f", output=SECRET)
    await as_worker(things.failed_job, "complete_step", key="step", fingerprint="f", output=SECRET)
    await as_worker(things.failed_job, "fail", error={"code": "c", "message": SECRET})
    things.child = (await as_worker(things.job, "spawn", key=SECRET, handler="h"))["job_id"]
    tokens |= await wire.claim("worker", "h")
    await as_worker(things.child, "succeed", output=SECRET)
    joined = await as_worker(
        things.job, "wait_for_dependencies", key=SECRET, dependencies={"c": things.child}
    )
    things.entry = joined["entry"]["entry"]
    things.send = (await as_worker(things.job, "reserve_send", key=SECRET))["send_id"]
    await as_worker(things.asking_job, "wait_for_signal", key="w", name="s", prompt=SECRET)
    await as_worker(things.call_job, "begin_call")
    asking = {"key": "call-approval", "approvers": ["alice"], "stay": True}
    await as_worker(things.call_job, "await_approval", **asking)
    digest = hashlib.sha256(SECRET.encode()).hexdigest()
    await as_worker(things.call_job, "record_request", pieces=[SECRET], digest=digest)
    await as_worker(things.call_job, "record_usage", key="u", model=SECRET, input_tokens=7)
    await as_worker(
        things.call_job, "stream", tree_id=things.tree, node_id=things.call, text=SECRET
    )


async def _make_alices_own(wire, things):
    data = orjson.dumps(f"{SECRET} upload {things.key}")
    things.upload = hashlib.sha256(data).hexdigest()
    await wire.do("alice", "blob.put", digest=things.upload, part=0, data=encoded(data))
    things.public_key = "B" * 43
    await wire.do("alice", "author.register_key", public_key=things.public_key)
    added = await wire.do("alice", "token.add", digest=things.upload, name=SECRET)
    things.http_token = added["token_id"]
    tool = {"name": "own", "description": SECRET, "worker_id": "w"}
    things.client_tool = (await wire.do("alice", "tool.register", **tool))["handler"]
    await wire.do("alice", "tree.append", chains=drafts.tool_call("own", {"a": SECRET}))


async def _make_the_admins(wire, things):
    def park(unit, message):
        parked = parking.Parked(kind="timer", stream=f"job/{things.child}", error=SECRET)
        return {"position": unit.emit(parking.STREAM, parked).position}

    reply = await wire.server.decide(Decision("park", Done, Done, park), Done())
    things.parked = reply["position"]
    things.hold = (await wire.do("local", "hold.set", tags={"a": "held"}, reason="r"))["hold_id"]
    await wire.do("local", "retention.set", handler="unused", days=30)
    if not wire.server.store.log.has_forgotten:
        job_id = (await wire.do("local", "job.spawn", handler="erased"))["job_id"]
        await wire.do("local", "data.erase", job_id=job_id, reason="r")
        await wire.server.forgotten()
    things.erasure = 1
    started = await wire.do("local", "projections.verify", names=["handlers"], command_id="v")
    things.operation = started["operation_id"]
    await wire.send(
        "local", "query.operation.get", {"operation_id": things.operation, "timeout_s": 60}
    )
