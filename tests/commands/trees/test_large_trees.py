"""Nothing recurses. The writer is driven by hand here, since 10,000 round trips take a while."""

import pytest

from tasktrail.adapters.cli.trees import display
from tasktrail.testing import engine as running
from tests.support.bare_writer import BareWriter, request
from tests.support.trees import call, user


def grow_deep(writer, calls):
    end = request("worker.claim", worker_id="w", handlers={"tool:t": "1"})
    claims = writer.send("worker.claim", worker_id="w", handlers={"tool:t": "1"})
    for _ in range(calls - 1):
        [job] = claims["jobs"]
        lease = {"job_id": job["job_id"], "token": job["token"]}
        end.answered = False
        _, claims = writer.batch(request("lease.end_call", **lease, chains=call("t")), end)
    return 1, calls + 2, calls + 2


def grow_wide(writer, calls):
    claim = {"worker_id": "w", "handlers": {"tool:t": "1"}, "concurrency": 500}
    [job] = writer.send("worker.claim", **claim)["jobs"]
    lease = {"job_id": job["job_id"], "token": job["token"]}
    writer.send("lease.end_call", **lease, chains=[[call("t")]] * calls)
    for _ in range(calls // 2 // 500):
        jobs = writer.send("worker.claim", **claim)["jobs"]
        ends = [request("lease.end_call", job_id=one["job_id"], token=one["token"]) for one in jobs]
        writer.batch(*ends)
    return calls // 2, 2 * calls + 2, 4


@pytest.mark.parametrize("grow", [grow_deep, grow_wide])
async def test_a_huge_tree_runs_is_cancelled_shown_and_rebuilt(app, sqlite_db, capsys, grow, full):
    writer = BareWriter(sqlite_db)
    writer.send("tool.register", name="t")
    appended = writer.send("tree.append", chains=[call("t"), user("V")])
    tree_id = appended["tree_id"]
    cancelled, size, context = grow(writer, 10_000 if full else 1000)
    assert writer.send("tree.cancel", tree_id=tree_id) == {"cancelled_count": cancelled}
    assert writer.send("tree.wait", tree_id=tree_id)["finished"]
    writer.writer.checkpoint(force=True)
    writer.close()

    async with running(app, db=sqlite_db) as engine:
        client = engine.client
        await client.projections.rebuild()
        display.draw(await client.trees.view(tree_id))
        lines = capsys.readouterr().out.splitlines()
        assert len(lines) == size and max(map(len, lines)) < 200
        assert sum("[finished: cancelled]" in line for line in lines) == cancelled
        last = appended["node_ids"][0][-1]
        flat = await client.trees.context(tree_id, last, strategy="flattened")
        assert len(flat) == context
