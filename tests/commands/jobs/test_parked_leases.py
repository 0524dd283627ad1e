"""Taking a lease back can crash in the writer, and is then parked like a timer."""

import orjson
import pytest

from tasktrail.commands.engine.requests import Request
from tasktrail.commands.jobs import lifecycle
from tasktrail.commands.jobs.expiry import TIME_OUT, TimeOut
from tests.support.bare_writer import expiry


def timeout(lease):
    return Request(TIME_OUT, "@engine", TimeOut(**lease))


def crash(*_):
    raise RuntimeError("a bug")


def listed(writer):
    return orjson.loads(orjson.dumps(writer.send("parked.list")))["items"]


@pytest.mark.parametrize(
    ("kind", "loss", "function", "status"),
    [("lease_expiry", expiry, "lease_age", "queued"), ("timeout", timeout, "backoff", "failed")],
)
def test_it_is_parked_once_and_a_retry_runs_it(writer, monkeypatch, kind, loss, function, status):
    job_id = writer.spawn(timeout_s=5)
    [lease] = writer.claim()
    monkeypatch.setattr(lifecycle, function, crash)
    writer.batch(loss(lease))
    writer.restart()
    writer.batch(loss(lease))
    [parked] = listed(writer)
    assert (parked["kind"], parked["stream"]) == (kind, f"job/{job_id}")
    assert "a bug" in parked["error"] and writer.job(job_id)["status"] == "running"

    monkeypatch.undo()
    writer.send("parked.retry", parked_id=parked["parked_id"])
    assert writer.job(job_id)["status"] == status
    assert listed(writer) == []


def test_what_is_parked_for_one_lease_leaves_the_next_alone(writer, monkeypatch):
    job_id = writer.spawn()
    [first] = writer.claim()
    monkeypatch.setattr(lifecycle, "lease_age", crash)
    writer.batch(expiry(first))
    monkeypatch.undo()
    writer.send("lease.release", **first)
    writer.batch(expiry(*writer.claim()))
    assert writer.job(job_id)["status"] == "queued"

    writer.claim()
    [parked] = listed(writer)
    writer.send("parked.retry", parked_id=parked["parked_id"])
    assert writer.job(job_id)["status"] == "running"
