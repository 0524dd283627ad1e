"""A job that another job holds up on its worker is not blamed for the time."""

from tasktrail.adapters.server.writing.leases import Heartbeat, Leases
from tasktrail.commands.jobs.expiry import TimeOut
from tasktrail.domain.wire import times


async def test_its_timeout_waits_while_heartbeats_say_that_it_is_held_up(writer):
    job_id, losses = writer.spawn(timeout_s=5), []
    [lease] = writer.claim()
    leases, caller = Leases(10, losses.append), writer.writer.world.access.caller("local")
    leases.observe(writer.commit.events)
    leases.find_overdue(lambda since: times.span(6))
    beat = {"worker_id": "w", "leases": {job_id: lease["token"]}}
    await leases.heartbeat(caller, Heartbeat(**beat, held_up=[job_id]))
    assert losses == []
    await leases.heartbeat(caller, Heartbeat(**beat))
    assert losses == [TimeOut(**lease)]


def test_it_gets_that_time_back_when_its_worker_leaves(writer):
    writer.spawn(timeout_s=5)
    writer.claim()
    writer.advance(62)
    writer.send("worker.leave", worker_id="w", held_up_s=60)
    writer.claim("healthy")
    assert writer.events("job.claimed")[-1].body.time_left_us == times.span(3)
