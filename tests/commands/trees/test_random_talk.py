"""Seeded random conversations with overtaken calls. Nothing is stuck, and no outcome is lost."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from tasktrail import TasktrailError, drafts
from tasktrail.domain.trees.tree import stream
from tests.support.manual_worker import claim_all, error
from tests.support.trees import call


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


def _entry_acts(dice, lease):
    def work(**fields):
        return call("work", {"n": dice.random()}, **fields)

    replies = [
        drafts.message("answer"),
        [*(work(label=["no-entry"]) for _ in range(dice.randint(1, 3))), call("entry")],
        [work(), work()],
        [[work()], [work()]],
    ]
    chains = dice.choices(replies, [6, 4, 1, 1])[0]
    lease("end_call", chains=chains, take_interjections=True)


def _work_acts(dice, lease, waiting):
    if (choice := dice.random()) < 0.5:
        lease("wait_for_signal", key=str(choice), name="go")
        waiting.append(lease.job_id)
    elif choice < 0.6:
        lease("fail", error=error())
    else:
        lease("end_call", value=choice)


def test_every_turn_ends_and_every_late_outcome_is_told_once(writer, seed):
    dice, waiting = random.Random(seed), []
    for tool in ("entry", "work"):
        writer.send("tool.register", name=tool)
    on = {"tree_id": writer.send("tree.append", chains=[], entry_node="entry")["tree_id"]}

    def tree():
        return writer.writer.world.state.find(stream(on["tree_id"]))

    def signal():
        with suppress(TasktrailError):  # It may have been cancelled.
            writer.send("job.signal", job_id=waiting.pop(dice.randrange(len(waiting))), name="go")

    for step in range(250):
        if (choice := dice.random()) < 0.2:
            on_busy = dice.choices(
                ["talk", "queue", "interject", "fork", "cancel"], [20, 1, 1, 1, 1]
            )
            writer.send("tree.say", text="hi", on_busy=on_busy[0], **on)
        elif choice < 0.23 and tree().calls:
            writer.send("tree.cancel", node_id=dice.choice(list(tree().calls)), **on)
        elif choice < 0.45 and waiting:
            signal()
        for lease in claim_all(writer.send, "tool:entry").values():
            _entry_acts(dice, lease)
        for lease in claim_all(writer.send, "tool:work").values():
            _work_acts(dice, lease, waiting)
        assert not tree().movable
        if step % 50 == 20:
            writer.writer.checkpoint(force=True)
        if step % 50 == 40:
            before = tree()
            writer.restart()
            assert tree() == before

    while waiting:
        signal()
    writer.send("tree.say", text="bye", **on)
    while leases := claim_all(writer.send, "tool:entry") | claim_all(writer.send, "tool:work"):
        for lease in leases.values():
            lease("end_call", chains=drafts.message("done"))

    assert not (tree().busy or tree().late or tree().rejoining) and tree().lap > 5
    ended = sorted(event.body.turn for event in writer.events("tree.turn_ended"))
    assert ended == list(range(1, tree().turns + 1))
    told = Counter(one for event in writer.events("tree.outcomes_told") for one in event.body.calls)
    assert set(told.values()) == {1}
