"""`task.due`, from an outside scheduler."""

from contextlib import closing

import pytest

from tasktrail.commands.engine.settings import Settings
from tasktrail.domain.wire import times
from tests.support.bare_writer import BareWriter
from tests.support.expecting import refused
from tests.support.tasks import DAY

HOURLY = {"name": "n", "description": "d", "entrypoint": "h", "repeat": {"frequency": "hourly"}}


@pytest.fixture
def writer(db):
    with closing(BareWriter(db, settings=Settings(scheduler="external"))) as bare:
        bare.send("team.add_member", team="ops", principal="alice")
        yield bare


def delivery(writer, principal="local", **fields):
    saved = writer.send("task.create", principal, **HOURLY, **fields)
    slot = {"scheduled_for": saved["next_due_at"], "activation_revision": "1.live"}
    return {"task_id": saved["task_id"], **slot}


def test_only_a_delivery_fires_and_a_repeat_gives_the_same_run(writer):
    due = delivery(writer)
    writer.advance(3600)
    assert writer.events("run.started") == []
    in_another_zone = due | {"scheduled_for": "2027-01-15T10:00:00+01:00"}
    first = writer.send("task.due", **in_another_zone)
    writer.advance(3600)
    later = due | {"scheduled_for": times.rfc3339(writer.now), "visibility_policy": "visible"}
    assert writer.send("task.due", **later)["instance_id"] == 1
    writer.send("task.cancel", task_id=due["task_id"])
    writer.restart()
    assert writer.send("task.due", **due) == first
    policies = [event.body.visibility_policy for event in writer.events("run.started")]
    assert policies == ["silent_by_default", "visible"]


def test_a_late_delivery_meets_the_missed_policy(writer):
    due = delivery(writer, missed="skip")
    writer.advance(DAY)
    skipped = {"run_key": None, "instance_id": None, "skipped": "missed"}
    assert [writer.send("task.due", **due) for _ in "12"] == [skipped] * 2
    assert writer.events("task.rearmed")[0].body.due == writer.now


@pytest.mark.parametrize(
    ("command", "fields", "reason"),
    [
        ("task.cancel", {}, "activation_missing"),
        ("task.delete", {}, "activation_missing"),
        ("task.pause", {}, "activation_missing"),
        ("task.update", {"repeat": None, "trigger": {"medium": "m"}}, "activation_kind_changed"),
        ("task.waive_certification", {"reason": "r"}, "execution_mode_changed"),
        ("task.update", {"name": "other"}, "activation_revision_mismatch"),
        ("task.update_instance", {"instance_id": 0, "name": "x"}, "activation_revision_mismatch"),
        (
            "task.update_instance",
            {"instance_id": 0, "status": "cancelled"},
            "scheduled_for_mismatch",
        ),
    ],
)
def test_a_stale_delivery_says_why_and_changes_nothing(writer, command, fields, reason):
    due = delivery(writer)
    writer.send(command, task_id=due["task_id"], **fields)
    with refused("stale", reason=reason):
        writer.send("task.due", **due)
    assert writer.commit.events == []


def test_the_revision_follows_authored_fields_alone(writer):
    due = delivery(writer)
    for command in ("task.execute", "task.pause", "task.resume", "review.open"):
        writer.send(command, task_id=due["task_id"])
    writer.send("task.update", task_id=due["task_id"], name="n", priority="Normal")
    assert writer.send("task.due", **due)["instance_id"] == 1


def test_a_stranger_learns_nothing_and_an_author_who_has_left_fires_nothing(writer):
    due = delivery(writer, "alice", destination="team:ops")
    for task_id in (due["task_id"], "absent"):
        with refused("stale", reason="activation_missing"):
            writer.send("task.due", "bob", **due | {"task_id": task_id})
    writer.send("team.remove_member", team="ops", principal="alice")
    for sender in ("alice", "local"):
        with refused("stale", reason="destination_membership_revoked"):
            writer.send("task.due", sender, **due)
