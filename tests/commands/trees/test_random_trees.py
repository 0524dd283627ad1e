"""Seeded random commands on trees, with restarts. Every call ends once, in the right order."""

import random

from tasktrail.commands.engine.index.index import Index
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine import inspection
from tasktrail.projections.engine.projector import Projector
from tests.support.bare_writer import expiry, request
from tests.support.trees import call, user

CLAIM = {"worker_id": "w", "handlers": {"tool:t": "1"}, "concurrency": 1000}
ERROR = {"code": "c", "message": "m"}


def random_chains(dice):
    def chain():
        return dice.choices(
            [call("t"), call("t"), call("unknown"), user("m")], k=dice.randint(1, 3)
        )

    return [chain() for _ in range(dice.randint(1, 2))]


def random_request(dice, nodes, leases):
    (tree_id, node_id), lease = dice.choice(nodes[-30:]), dice.choice(leases[-6:])
    chains = {"chains": random_chains(dice), "on_error": dice.choice(["continue", "stop"])}
    busy = dice.choice(["queue", "queue", "fork", "cancel"])
    return dice.choice(
        [
            request("tree.append", **chains, entry_node=dice.choice([None, "t"])),
            request("tree.append", **chains, tree_id=tree_id, after=dice.choice([None, node_id])),
            request("tree.say", text="hi", tree_id=tree_id, on_busy=busy),
            request("tree.cancel", tree_id=tree_id, node_id=dice.choice([None, *[node_id] * 4])),
            request(dice.choice(["tree.pause", "tree.resume"]), tree_id=tree_id),
            request("job.cancel", job_id=lease["job_id"]),
            *[request("lease.end_call", **lease, **chains)] * 3,
            *[request("lease.end_call", **lease, value=1)] * 2,
            request("lease.fail", **lease, error=ERROR),
            request("lease.wait_for_signal", **lease, key="w", name="s", timeout_s=3),
            request("lease.append", **lease, key="a", chains=call("t")),
            expiry(lease),
        ]
    )


def claim(writer):
    jobs = writer.send("worker.claim", **CLAIM)["jobs"]
    return [{"job_id": job["job_id"], "token": job["token"]} for job in jobs]


def summary(index):
    return (
        {owner: heap._ranks for owner, heap in index.timers._of_owner.items()},
        index.stalled_calls._group,
        index.started_trees._group,
    )


def test_every_call_ends_once_and_starts_only_after_its_prior_has_finished(writer, seed):
    dice = random.Random(seed)
    writer.send("tool.register", name="t")
    first = writer.send("tree.append", chains=call("t"))
    nodes, leases = [(first["tree_id"], first["node_ids"][0][0])], claim(writer)
    for turn in range(120):
        requests = [random_request(dice, nodes, leases) for _ in range(dice.randint(1, 4))]
        for answer in writer.batch(*requests):
            assert getattr(answer, "code", "") != "internal"
        appended = [event for event in writer.commit.events if event.name == "node.appended"]
        nodes += [tuple(event.subject.split("/")) for event in appended]
        leases += claim(writer)
        writer.advance(dice.random())
        world = writer.writer.world
        assert summary(world.index) == summary(Index(world.state))
        if turn % 25 == 10:
            writer.writer.checkpoint(force=True)
        if turn % 25 == 20:
            Projector(writer.store.generations, PROJECTIONS).catch_up()
            writer.restart()
            assert writer.writer.world.state.live == world.state.live

    trees = [event.subject for event in writer.events("tree.created")]
    writer.batch(*(request("tree.resume", tree_id=tree_id) for tree_id in trees))
    writer.batch(*map(expiry, leases))
    for _ in range(200):
        writer.batch(*(request("lease.end_call", **lease, chains=[]) for lease in claim(writer)))
        writer.advance(10)
        if not any(name.startswith("tree/") for name in writer.writer.world.state.live):
            break

    def when(name):
        found = writer.events(name)
        positions = {f"{one.subject}/{one.body.node_id}": one.position for one in found}
        assert len(positions) == len(found)
        return positions

    started, ended, finished = map(
        when, ("tree.call_started", "tree.call_ended", "tree.call_finished")
    )
    appended = {event.subject: event for event in writer.events("node.appended")}
    calls = {name for name, event in appended.items() if event.body.type == "functioncall"}
    assert len(calls) > 100 and calls == ended.keys() == finished.keys()
    for name in calls:
        tree_id, event = name.partition("/")[0], appended[name]
        prior = f"{tree_id}/{event.body.node.get('priorID')}"
        while prior in appended and prior not in calls:
            prior = f"{tree_id}/{appended[prior].body.node.get('priorID')}"
        assert finished.get(prior, 0) < started.get(name, finished[name])
        above = finished.get(f"{tree_id}/{event.body.node.get('parentID')}", 0)
        assert above < event.position or above > finished[name]
    turns = [(one.subject, one.body.turn) for one in writer.events("tree.turn_ended")]
    said = writer.events("tree.turn_started") + writer.events("tree.turn_queued")
    assert sorted(turns) == sorted({(one.subject, one.body.turn) for one in said})
    assert writer.events("engine.parked") == [] and writer.verify().ok
    assert inspection.verify(writer.store.generations, PROJECTIONS).ok
