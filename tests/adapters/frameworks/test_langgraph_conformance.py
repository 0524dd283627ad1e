"""LangGraph's own suite for checkpointers."""

from langgraph.checkpoint.conformance import checkpointer_test, validate

from tasktrail.langgraph import TasktrailSaver


async def test_the_saver_has_every_required_capability_and_copies_threads(start):
    client = (await start()).client

    @checkpointer_test(name="TasktrailSaver")
    async def saver():
        yield TasktrailSaver(client)

    results = (await validate(saver)).results
    assert [failure for one in results.values() for failure in one.failures] == []
    passed = {name: one.tests_passed for name, one in results.items() if one.passed}
    assert passed.pop("copy_thread") > 0
    assert passed.keys() == {"put", "put_writes", "get_tuple", "list", "delete_thread"}
    assert sum(passed.values()) == 58
