"""The tries of a parent share its batch, and each child keeps the limit that it was given."""


def test_a_retry_with_a_higher_limit_does_not_raise_it_for_the_children_of_the_first_try(writer):
    def spawn_three(lease, work, limit):
        children = [{"handler": "h", "input": f"{work} {n}"} for n in range(3)]
        fields = {"key": "batch", "children": children, "max_concurrency": limit}
        writer.send("lease.spawn_children", **lease, **fields)

    writer.spawn()
    [parent] = writer.claim()
    spawn_three(parent, "old", 1)
    [old] = writer.claim()
    writer.send("lease.fail", **parent, error={"code": "c", "message": "m"})
    writer.send("job.retry", job_id=parent["job_id"])
    [retry] = writer.claim()
    spawn_three(retry, "new", 2)
    [new] = writer.claim()

    for lease in (old, new):
        writer.send("lease.succeed", **lease)
    [second] = writer.claim()
    assert writer.job(second["job_id"])["input"] == "old 1"
