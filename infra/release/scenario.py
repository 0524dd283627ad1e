"""The work in a stored log. It writes every event type, and leaves some work unfinished."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any
from unittest.mock import patch

from infra.release.app import app, weather
from tasktrail import App, Client, RateLimit, drafts
from tasktrail.commands.engine import chores, staging
from tasktrail.commands.jobs.reactions import wake_waiters
from tasktrail.commands.reactions import REACTIONS
from tasktrail.domain import limits
from tasktrail.domain.jobs.events import Cancelled
from tasktrail.domain.tasks import certification
from tasktrail.testing import Engine, engine

START = datetime(2027, 1, 15, 8, tzinfo=UTC)
LARGE = "large " * (limits.INLINE_VALUE_BYTES // 5)
AWKWARD = {"z": "é\0😀", "a": [2**63 - 1, 0.1, None]}
PINNED = {"story": "pinned"}

_EVIDENCE = {
    "risk_classification": "read_only",
    **{name: {"preserved": True, "bounded": True} for name in certification.CONTRACTS},
    "attestations": dict.fromkeys(certification.ATTESTATIONS, True),
}

Ids = dict[str, str]


async def run(db: str) -> dict[str, Any]:
    """Does the work. Returns the final time and head, the ids that it made, and query results."""
    async with engine(app, db=db, now=START) as running:
        await _access(running.client)
        ids = await _jobs(running) | await _trees(running) | await _tasks(running)
        ids |= await _parallel_calls(running)
        await _across_versions(running.client)
        await _restricted_access(running)
        await _budgets(running)
        await running.client.threads.append("chat", [AWKWARD], after=None, tags=PINNED)
        await _forgetting(running)
        await _flow_control(running)
        await _large_operations(running.client)
        await _lose_a_lease(running)
        ids |= await _parked_reactions(running)
        client = running.client
        answers = [
            {"query": name, "fields": fields, "result": await client.query(name, **fields)}
            for name, fields in _queries(ids)
        ]
        head = (await client.audit.head()).head
        return {"now": running.now.isoformat(), "head": head, "ids": ids, "answers": answers}


def _queries(ids: Ids) -> list[tuple[str, dict[str, Any]]]:
    return [
        ("access.list", {}),
        ("token.list", {}),
        ("job.list", {"tags": PINNED}),
        ("job.steps", {"job_id": ids["order"]}),
        ("tree.info", {"tree_id": ids["chat"]}),
        ("tree.view", {"tree_id": ids["chat"]}),
        ("task.list", {}),
        ("task.instances", {"task_id": ids["daily"]}),
        ("activation.list", {}),
        ("run.list", {}),
        ("outbound.list", {}),
        ("contact.list", {}),
        ("thread.read", {"name": "chat"}),
        ("usage.get", {}),
        ("audit.why", {"id": ids["ended_order"]}),
    ]


async def _access(client: Client) -> None:
    for principal in ("alice", "bob"):
        await client.command("role.grant", principal=principal, role="auditor")
        await client.command("team.add_member", team="ops", principal=principal)
    await client.command("role.revoke", principal="bob", role="auditor")
    await client.command("team.remove_member", team="ops", principal="bob")
    await client.command("token.add", digest="1" * 64, name="kept")
    revoked = await client.command("token.add", digest="2" * 64, name="revoked")
    await client.command("token.revoke", token_id=revoked["token_id"])
    await client.command("quota.set", owner="alice", live_jobs=10)
    await client.trees.register_key("A" * 43)
    await client.trees.revoke_key("A" * 43)


async def _budgets(running: Engine) -> None:
    client, tags = running.client, {"story": "budgeted"}
    await client.prices.set("priced-model", input=1, output=2)
    await client.budgets.set(tags=tags, tokens=50, on_exhausted="wait")
    await client.jobs.spawn("budgeted", tags=tags)
    await running.settle()
    budget = await client.budgets.set(tags=tags, tokens=100, on_exhausted="wait")
    await running.settle()
    await client.budgets.remove(budget.budget_id)
    await client.prices.remove("priced-model")


async def _forgetting(running: Engine) -> None:
    """Leaves digests, hashes of whole commits, tombstones, a kept event and streams with gaps."""
    client, data, tags = running.client, running.client.data, {"customer": "erased"}
    trigger = {"medium": "phone_call", "judge": "none"}
    await client.tasks.create("Calls", "Note it.", trigger=trigger, entrypoint="echo")
    contact_id = await client.tasks.save_contact("Erased")
    await client.tasks.receive("phone_call", "c1", contact_id=contact_id)
    await client.jobs.spawn("files", key="erased", input=LARGE.upper(), tags=tags)
    await client.jobs.spawn("files", input="kept")
    await client.jobs.spawn("budgeted", tags={"story": "retired"})
    await running.settle()
    await data.release(await data.hold(tags={"case": "closed"}, reason="A case."))
    await data.hold(tags={"case": "open"}, reason="Another case.")
    await data.erase(tags=tags, reason="Request 1.")
    await data.erase(owner="local", contact_id=contact_id, reason="Request 2.")
    policy_id = await data.set_retention(1e-6, tags={"story": "retired"})
    await running.advance(1)
    await data.remove_retention(policy_id)


async def _jobs(running: Engine) -> Ids:
    jobs = running.client.jobs
    order = await jobs.spawn("order", key="order", input="tea")
    ended = await jobs.spawn("order", input="coffee")
    blocked = await jobs.spawn("echo", input=1, dependencies={"o": order.job_id}, tags=PINNED)
    awkward = await jobs.spawn("echo", command_id="once", input=AWKWARD, tags=PINNED)
    large = await jobs.spawn("echo", input=LARGE, tags=PINNED)
    nap = await jobs.spawn("nap", tags=PINNED)
    doomed = await jobs.spawn("doomed", tags=PINNED)
    await running.settle()
    await jobs.signal(ended.job_id, "approve", True)
    await jobs.retry(doomed.job_id)
    await jobs.pause(nap.job_id)
    await jobs.resume(nap.job_id)
    await running.settle()
    made = {"order": order, "ended_order": ended, "blocked": blocked}
    made |= {"awkward": awkward, "large": large, "nap": nap}
    return {name: job.job_id for name, job in made.items()}


async def _trees(running: Engine) -> Ids:
    client = running.client
    file = await client.files.register(b"a note", name="note.txt", type="text/plain")
    first = await client.trees.say("Hello", files=[file.file_id], entry_node="assistant")
    assert first.wait
    await client.command("tree.say", tree_id=first.tree_id, text="And then?")
    await client.jobs.signal(first.wait.job_id, "answer", "Hi")
    await running.settle()
    await client.trees.pause(first.tree_id)
    await client.trees.resume(first.tree_id)

    held = await client.trees.append(drafts.tool_call("refund"), entry_node="acknowledge")
    await running.settle()
    await client.trees.configure(held.tree_id, {"acknowledge": {"word": "Noted"}})
    await client.trees.say("Any news?", tree_id=held.tree_id, on_busy="talk")
    [asking] = (await client.jobs.list(handler="tool:refund")).items
    await client.jobs.signal(asking.job_id, "approval", True)
    await running.settle()

    own = App(sandbox=False)
    own.tool(name="own_weather")(weather)
    async with client.tools.offer(own):
        await client.trees.append(drafts.tool_call("own_weather", {"city": "Bergen"}))
        await running.settle()
    asked = await client.trees.append(drafts.tool_call("weather", {"city": "Oslo"}))
    await running.settle()
    await client.trees.replay(asked.tree_id)
    await client.trees.append(drafts.tool_call("unknown"))
    await running.advance(limits.TOOL_GRACE_S)
    return {"chat": first.tree_id, "file": file.file_id}


async def _tasks(running: Engine) -> Ids:
    tasks = running.client.tasks
    daily = await tasks.create(
        "Daily",
        "Each morning.",
        key="daily",
        entrypoint="echo",
        input="morning",
        timezone="Europe/Oslo",
        repeat={"frequency": "daily", "time_of_day": "10:00"},
    )
    await running.advance(timedelta(hours=2))
    await tasks.edit(daily.task_id, missed="skip")
    await tasks.edit_instance(daily.task_id, 1, name="Daily, once otherwise")
    await tasks.pause(daily.task_id)
    await running.advance(timedelta(days=1))
    await tasks.resume(daily.task_id)

    contact_id = await tasks.save_contact("Ann", "ann@example.com")
    await tasks.remove_contact(await tasks.save_contact("Gone"))
    trigger = {"medium": "email", "from_contact_ids": [contact_id]}
    mail = await tasks.create("Mail", "Answer it.", trigger=trigger, entry_node="assistant")
    [offer] = await tasks.receive("email", "m1", address="ann@example.com", content="Hello")
    handle = await tasks.execute(mail.task_id, trigger_attempt_token=offer.trigger_attempt_token)
    await running.settle()
    await handle.pause()
    await handle.resume()
    await handle.interject("Be brief.")
    await handle.stop("enough")
    await _certify_and_delete(running.client)
    await running.settle()
    return {"daily": daily.task_id, "mail": mail.task_id}


async def _certify_and_delete(client: Client) -> None:
    tasks = client.tasks
    await tasks.store_function("one", "1")
    task_id = (await tasks.create("Routine", "The same each time.", entry_node="assistant")).task_id
    await tasks.open_review(task_id)
    await tasks.attach_entrypoint(
        task_id,
        "echo",
        rationale="It never varies.",
        equivalence_manifest={"steps": "kept"},
        anti_oversimplification_checklist=["branches"],
    )
    await tasks.submit_certification(task_id, _EVIDENCE, promotion_rationale="It only reads.")
    await tasks.cancel(task_id)
    await tasks.delete(task_id)


async def _parallel_calls(running: Engine) -> Ids:
    jobs = running.client.jobs
    race = await jobs.spawn("race", input=1, tags=PINNED)
    doomed = await jobs.spawn("doomed_fan_out")
    await running.settle()
    await jobs.retry(doomed.job_id)
    await running.settle()
    return {"race": race.job_id}


async def _across_versions(client: Client) -> None:
    for version in "12":
        await client.command("handler.register", name="versioned", version=version)
    await client.jobs.roll_back("versioned", "1")
    await client.jobs.move([(await client.jobs.spawn("versioned")).job_id], to_version="2")


async def _restricted_access(running: Engine) -> None:
    """A call with an `acl`, and a message that has more tags than the task that it is for."""
    alice = running.client_for("alice")
    call = drafts.tool_call("weather", {"city": "Tromsø"}, acl=["alice"])
    await alice.trees.append(call, destination="team:ops")
    await alice.tasks.create("Texts", "Answer it.", trigger={"medium": "sms"}, entrypoint="echo")
    await alice.command("inbound.receive", medium="sms", source_ref="t1", tags={"customer": "x"})
    await running.settle()


async def _flow_control(running: Engine) -> None:
    """A debounced job that starts under a rate limit, whose place is then freed."""
    for text in ("first", "last"):
        await running.client.jobs.spawn(
            "echo",
            input=text,
            debounce_key="edits",
            delay_s=0.1,
            max_delay_s=1,
            rate_key="edits",
            rate_limit=RateLimit(1, 0.1),
        )
    await running.advance(0.2)


async def _large_operations(client: Client) -> None:
    """A batch in slices, and a cancel in slices that reaches it halfway."""
    await client.command("handler.register", name="sliced")
    job_id = (await client.jobs.spawn("sliced")).job_id
    poll = {"worker_id": "w", "handlers": {"sliced": "1"}, "timeout_s": 0}
    [claim] = (await client.command("worker.claim", **poll))["jobs"]
    loop, next_part = asyncio.get_running_loop(), chores.next_part

    def cancel_halfway(unit: Any, chore: Any) -> Any:
        if chore.done == 2:
            asyncio.run_coroutine_threadsafe(client.jobs.cancel(job_id), loop)
            time.sleep(0.3)
        return next_part(unit, chore)

    with patch.object(limits, "SLICE_ITEMS", 1), patch.object(chores, "next_part", cancel_halfway):
        lease = {"job_id": job_id, "token": claim["token"]}
        children = [{"handler": "sliced"}] * 6
        await client.command("lease.spawn_children", **lease, key="all", children=children)
        await client.jobs.cancel(job_id)


async def _lose_a_lease(running: Engine) -> None:
    client = running.client
    await client.command("handler.register", name="elsewhere")
    await client.jobs.spawn("elsewhere")
    poll = {"worker_id": "w", "handlers": {"elsewhere": "1"}, "timeout_s": 0}
    [claim] = (await client.command("worker.claim", **poll))["jobs"]
    await client.command("lease.release", job_id=claim["job_id"], token=claim["token"])
    await client.command("worker.claim", **poll)
    await running.restart()
    await running.settle()


async def _parked_reactions(running: Engine) -> Ids:
    """Plants a fault that parks two reactions. One is retried, and the other stays parked."""

    @wraps(wake_waiters)
    def crash(*_: object) -> None:
        raise RuntimeError("a planted fault")

    client = running.client
    with (
        patch.dict(REACTIONS, {Cancelled: [crash]}),
        patch.object(staging.logger, "disabled", True),
    ):
        for _ in range(2):
            awaited = await client.jobs.spawn("elsewhere")
            stuck = await client.jobs.spawn(
                "echo",
                input="woken",
                dependencies={"a": awaited.job_id},
                failure_policy="all_settled",
            )
            await client.jobs.cancel(awaited.job_id)
    first, _ = (await client.query("parked.list"))["items"]
    await client.command("parked.retry", parked_id=first["parked_id"])
    await running.settle()
    return {"stuck": stuck.job_id}
