"""Generated handlers do the same on plain asyncio, straight through, and with forced re-entries."""

import pytest

from infra.differential import durable
from infra.differential.comparing import compare
from tasktrail.adapters.worker.replay.journal import Entry
from tasktrail.adapters.worker.replay.notes import Notes


async def test_a_few_programs_do_the_same_in_every_way():
    totals = await compare(range(40))
    assert totals.differences == {}
    assert totals.entries["cold"] > 5 * totals.entries["straight"]


@pytest.mark.full
@pytest.mark.parametrize("first", range(0, 10_000, 500))
async def test_ten_thousand_programs_do_the_same_in_every_way(first):
    assert (await compare(range(first, first + 500))).differences == {}


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (Entry, "rank", property(lambda entry: (1, -entry.fields["entry"]))),
        (Notes, "add_abandonment", lambda notes, call: None),
    ],
    ids=["outcomes in another order", "no abandonment"],
)
async def test_a_planted_fault_is_found(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    monkeypatch.setattr(durable, "TIMEOUT_S", 1)
    assert (await compare(range(12))).differences
