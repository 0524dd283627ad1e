"""Each release's stored log still opens and gives the same answers, and its work can resume."""

import asyncio
import json
from datetime import datetime, timedelta

import pytest

from infra.release import scenario, stored_logs
from infra.release.app import app
from infra.release.releases import Releases, is_current
from tasktrail import testing
from tasktrail.adapters.store.exports.archive import check_export
from tasktrail.adapters.worker import checking
from tests.support.database import on_log

LOGS = stored_logs.stored_logs()
RELEASED = [log for log in LOGS if Releases().is_released(log.folder.name)]
each_log = pytest.mark.parametrize("log", LOGS, ids=lambda log: log.folder.name)


def as_pinned(now, pinned):
    """`now` without the fields that a later release has added."""
    if isinstance(now, dict) and isinstance(pinned, dict):
        return {name: as_pinned(now[name], pinned[name]) for name in now if name in pinned}
    if isinstance(now, list) and isinstance(pinned, list) and len(now) == len(pinned):
        return list(map(as_pinned, now, pinned))
    return now


async def assert_answers(client, notes):
    for answer in notes["answers"]:
        result = await client.query(answer["query"], **answer["fields"])
        assert as_pinned(result, answer["result"]) == answer["result"], answer["query"]


async def assert_repeats_are_recognized(client, ids):
    again = await client.jobs.spawn("order", key="order", input="tea")
    once = await client.jobs.spawn(
        "echo", command_id="once", input=scenario.AWKWARD, tags=scenario.PINNED
    )
    assert (again.job_id, once.job_id) == (ids["order"], ids["awkward"])
    assert (await client.tasks.get(key="daily")).task_id == ids["daily"]


async def assert_values_are_whole(client, ids):
    assert json.dumps(await client.jobs.result(ids["awkward"])) == json.dumps(scenario.AWKWARD)
    assert await client.jobs.result(ids["large"]) == scenario.LARGE
    assert await client.files.read(ids["file"]) == b"a note"


async def assert_jobs_go_on(client, ids):
    reserve, _ = (await client.jobs.steps(ids["order"])).items
    await client.jobs.signal(ids["order"], "approve", "yes")
    assert await client.jobs.result(ids["order"], timeout=60) == {
        "key": reserve.output,
        "price": {"net": 12.5, "currency": "EUR"},
        "began": scenario.START.isoformat(),
        "receipt": "sent",
        "packed": [1, 2],
        "forecast": "4 C in Oslo",
        "approval": "yes",
        "ran_again": [],
    }
    assert await client.jobs.result(ids["blocked"], timeout=60) == 1
    [parked] = (await client.query("parked.list"))["items"]
    await client.command("parked.retry", parked_id=parked["parked_id"])
    assert await client.jobs.result(ids["stuck"], timeout=60) == "woken"


async def assert_a_race_goes_on(client, job_id):
    await client.jobs.signal(job_id, "no", "declined", wait_key="no")
    output = await client.jobs.result(job_id, timeout=60)
    assert [text[0] for text in output.pop("pair")] == ["a", "b"]
    assert output == {"patched": True, "won": "declined", "ran_again": []}


async def assert_the_tree_goes_on(engine, tree_id):
    client = engine.client
    await client.jobs.signal((await client.trees.turn(tree_id, 2)).wait.job_id, "answer", "Bye")
    await engine.settle()
    answer = (await client.trees.turn(tree_id, 2)).answer
    context = await client.trees.context(tree_id, answer.id)
    said = [node.content.data for node in context if node.content.type == "message"]
    assert said == ["Hello", "Hi", "And then?", "Bye"]


async def assert_tasks_and_timers_go_on(engine, ids):
    client = engine.client
    await engine.advance(timedelta(days=1))
    _, run = (await client.tasks.runs(task_id=ids["daily"])).items
    assert run.scheduled_for == scenario.START + timedelta(days=2, hours=1)
    assert await client.tasks.run(run.run_key).result() == "morning"
    [candidate] = await client.tasks.receive("email", "m2", address="ann@example.com")
    assert candidate.task_id == ids["mail"]
    await client.tasks.pause(ids["daily"])
    await engine.advance(timedelta(days=30))
    assert await client.jobs.result(ids["nap"], timeout=0) == "rested"


@each_log
@pytest.mark.parametrize("stored", ["sqlite", "postgres", "sqlite, with no snapshots"])
async def test_a_stored_log_opens_whole_and_its_work_goes_on(log, stored, request, tmp_path):
    if stored == "postgres":
        db = await asyncio.to_thread(log.restore_postgres, request.getfixturevalue("postgres_db"))
    else:
        db = log.restore_sqlite(tmp_path)
    if stored.endswith("no snapshots"):
        on_log(db, "DELETE FROM snapshots", "DELETE FROM writer_checkpoint")
    notes = log.notes()
    async with testing.engine(app, db=db, now=datetime.fromisoformat(notes["now"])) as engine:
        client, ids = engine.client, notes["ids"]
        assert (await client.audit.verify(head=notes["head"])).ok
        await assert_answers(client, notes)
        await client.projections.rebuild()
        assert (await client.projections.verify()).ok
        await assert_answers(client, notes)
        await assert_repeats_are_recognized(client, ids)
        await assert_values_are_whole(client, ids)
        await assert_jobs_go_on(client, ids)
        if "race" in ids:
            await assert_a_race_goes_on(client, ids["race"])
        await assert_the_tree_goes_on(engine, ids["chat"])
        await assert_tasks_and_timers_go_on(engine, ids)
        assert (await client.audit.verify(head=notes["head"])).ok


@each_log
async def test_the_live_jobs_of_a_stored_log_fit_the_code_that_made_them(log, tmp_path):
    notes, db = log.notes(), log.restore_sqlite(tmp_path)
    async with testing.engine(app, db=db, now=datetime.fromisoformat(notes["now"])) as engine:
        findings = {one.job_id: one async for one in checking.check(engine.client._connection, app)}
    assert notes["ids"]["order"] in findings
    assert [one for one in findings.values() if one.verdict != "fits"] == []


@each_log
def test_a_stored_export_verifies(log):
    assert check_export(log.export()).head == log.notes()["head"]


def test_every_event_type_is_in_a_stored_log_in_its_present_version():
    events = [json.loads(line) for log in LOGS for line in log.export()]
    stored = {(one["name"], json.loads(one["envelope"])["v"]) for one in events if "name" in one}
    present = {(name, version) for name, version, _ in stored_logs.event_forms()}
    advice = "add them to infra/release/scenario.py, and run python -m infra.release log VERSION"
    assert present - stored == set(), advice


@pytest.mark.parametrize("log", RELEASED, ids=lambda log: log.folder.name)
def test_an_event_whose_fields_have_changed_has_a_new_version(log):
    """With a new version, an older release asks for an upgrade and does not report damage."""
    present = {(name, version): fields for name, version, fields in stored_logs.event_forms()}
    changed = [
        name
        for name, version, fields in log.notes()["events"]
        if present.get((name, version), fields) != fields
    ]
    assert changed == [], "give each an upcaster, even one that changes nothing"


def test_the_log_of_the_unreleased_version_is_as_it_would_be_written_now():
    stale = [log.folder.name for log in LOGS if log not in RELEASED and not is_current(log)]
    assert stale == [], "make it anew: python -m infra.release log VERSION"
