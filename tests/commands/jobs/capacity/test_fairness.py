def flood(writer, owner, count, handler="h", **fields):
    spawn = {"handler": handler, **fields}
    return [writer.send("job.spawn", owner, **spawn)["job_id"] for _ in range(count)]


def served(writer, count, handlers="h"):
    """The claims that a worker with one slot gets."""
    claims = []
    for _ in range(count):
        offered = dict.fromkeys(handlers, "1")
        [claim] = writer.send("worker.claim", worker_id="w", handlers=offered)["jobs"]
        writer.send("lease.succeed", job_id=claim["job_id"], token=claim["token"])
        claims.append(claim)
    return claims


def initials(claims):
    return "".join(claim["owner"][0] for claim in claims)


def test_owners_take_turns_whatever_their_backlog_and_priorities(writer):
    flood(writer, "alice", 6, priority=100)
    flood(writer, "bob", 3)
    assert initials(served(writer, 3)) == "aba"
    flood(writer, "carol", 2)
    assert initials(served(writer, 8)) == "bacbacaa"


def test_within_an_owner_priority_and_then_age_decide_across_handlers(writer):
    writer.send("handler.register", name="g")
    old, young = flood(writer, "alice", 1, "g") + flood(writer, "alice", 1)
    [urgent] = flood(writer, "alice", 1, priority=1)
    assert [claim["job_id"] for claim in served(writer, 3, "gh")] == [urgent, old, young]


def test_many_handlers_give_an_owner_no_more_turns(writer):
    for name in "gf":
        writer.send("handler.register", name=name)
    for name in "hgf":
        flood(writer, "alice", 2, name)
    flood(writer, "bob", 3)
    assert initials(served(writer, 6, "hgf")) == "ababab"


def test_a_turn_at_one_kind_of_worker_costs_none_at_another(writer):
    writer.send("handler.register", name="g")
    flood(writer, "alice", 4, "g")
    for owner in ("alice", "bob"):
        flood(writer, owner, 4)
    rounds = [served(writer, 1, "g") + served(writer, 1, "h") for _ in range(4)]
    assert initials(claims[1] for claims in rounds) == "abab"


def test_owners_share_the_places_of_a_limited_handler(writer):
    writer.send("handler.register", name="h", concurrency=1)
    flood(writer, "alice", 4)
    flood(writer, "bob", 2)
    assert initials(served(writer, 6)) == "ababaa"


def test_after_a_restart_the_owner_of_the_oldest_job_begins(writer):
    flood(writer, "bob", 3)
    flood(writer, "alice", 2)
    assert initials(served(writer, 1)) == "b"
    writer.restart()
    assert initials(served(writer, 4)) == "baba"
