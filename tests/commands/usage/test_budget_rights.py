"""Who may set, see and remove a budget, and whose work it covers."""

import pytest

from tasktrail import TasktrailError

ACME = {"customer": "acme"}


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


def refusal(writer, *arguments, **fields):
    with pytest.raises(TasktrailError) as refused:
        writer.send(*arguments, **fields)
    assert writer.commit.events == []
    return refused.value.code


def test_an_owners_tags_cover_its_own_work_and_an_admins_everyones(writer, calls):
    own = writer.send("budget.set", "alice", tags=ACME, tokens=100)
    everyones = writer.send("budget.set", tags=ACME, tokens=100)
    both_tags = writer.send("budget.set", tags=ACME | {"plan": "free"}, tokens=100)
    calls.settle(calls.lease("alice", tags=ACME), 1)
    calls.settle(calls.lease("bob", tags=ACME | {"plan": "free"}), 10)
    calls.settle(calls.lease("alice", tags={"customer": "other"}), 50)
    assert [calls.figures(one)[0] for one in (own, everyones, both_tags)] == [1, 11, 10]
    assert [len(calls.listed(name)) for name in ("alice", "bob", "local")] == [1, 0, 3]
    assert len(calls.listed(tags={"plan": "free"})) == len(calls.listed(owner="alice")) == 1


def test_an_owner_cannot_replace_or_lift_what_an_admin_has_set(writer, calls):
    admins = writer.send("budget.set", owner="alice", tokens=10)
    own = writer.send("budget.set", "alice", owner="alice", tokens=1000)
    with pytest.raises(TasktrailError, match="an admin can raise it"):
        calls.reserve(calls.lease("alice"), 11)
    assert writer.send("budget.remove", "alice", owner="alice")["budget_ids"] == [own["budget_id"]]
    assert refusal(writer, "budget.remove", "alice", owner="alice") == "forbidden"
    assert refusal(writer, "budget.remove", "alice", budget_id=admins["budget_id"]) == "forbidden"
    assert refusal(writer, "budget.remove", "bob", budget_id=admins["budget_id"]) == "not_found"
    assert refusal(writer, "budget.set", "bob", owner="alice", tokens=0) == "forbidden"
    assert refusal(writer, "price.set", "alice", model="m", input=0, output=0) == "forbidden"
    assert [one["by_admin"] for one in calls.listed("alice")] == [True]


def test_a_child_cannot_shed_its_parents_tag_or_owner(writer, calls):
    writer.send("team.add_member", team="ops", principal="alice")
    tagged = writer.send("budget.set", tags=ACME, tokens=100)
    owned = writer.send("budget.set", owner="alice", tokens=100)
    parent = calls.lease("alice", tags=ACME)
    escape = {"tags": {"customer": "other"}, "destination": "team:ops"}
    writer.send("lease.spawn", **parent, handler="h", key="child", **escape)
    [child] = writer.claim()
    writer.send("lease.spawn", **child, handler="h", key="grandchild")
    [grandchild] = writer.claim()
    for ancestor in (parent, child):
        writer.send("lease.succeed", **ancestor)
    writer.restart()
    calls.reserve(grandchild, 30)
    assert calls.figures(tagged) == calls.figures(owned) == (0, 30, 0)


@pytest.mark.parametrize(
    "fields",
    [
        {"tokens": 1},
        {"tags": {}, "tokens": 1},
        {"owner": "local"},
        {"owner": "local", "tokens": 1, "cost": 1},
        {"owner": "local", "cost": -1},
        {"owner": "local", "tokens": 1, "per": "week"},
        {"owner": "local", "tree_id": "t", "tokens": 1},
    ],
)
def test_a_budget_that_makes_no_sense_is_refused(writer, fields):
    with pytest.raises(TasktrailError) as refused:
        writer.send("budget.set", **fields)
    assert refused.value.code == "invalid" and writer.events("budget.set") == []
