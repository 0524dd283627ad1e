"""Checks on the tool calls and the turns of trees."""

from infra.simulation.checks.violations import (
    IN_ORDER,
    ONE_CALL_RESULT,
    Violation,
    require_pairs,
    require_unique,
)
from infra.simulation.history import History
from tasktrail.domain.log.events import Event


def calls_have_one_result(history: History) -> None:
    nodes = history.named("node.appended")
    calls = [one.subject for one in nodes if one.body.type == "functioncall"]
    for name in ("tree.call_ended", "tree.call_finished"):
        require_pairs(ONE_CALL_RESULT, name, calls, map(_call, history.named(name)))
    require_unique(ONE_CALL_RESULT, "started", map(_call, history.named("tree.call_started")))
    said = {_turn(one) for one in history.named("tree.turn_started", "tree.turn_queued")}
    require_pairs(
        ONE_CALL_RESULT, "turns", sorted(said), map(_turn, history.named("tree.turn_ended"))
    )


def calls_run_in_order(history: History) -> None:
    nodes = {one.subject: one for one in history.named("node.appended")}
    started = {_call(one): one.position for one in history.named("tree.call_started")}
    finished = {_call(one): one.position for one in history.named("tree.call_finished")}

    def linked(name: str, link: str) -> str:
        return f"{name.partition('/')[0]}/{nodes[name].body.node.get(link)}"

    for name, end in finished.items():
        prior = linked(name, "priorID")
        while prior in nodes and prior not in finished:
            prior = linked(prior, "priorID")
        if finished.get(prior, 0) > started.get(name, end):
            raise Violation(IN_ORDER, f"{name} began before {prior} had finished")
        if nodes[name].position < finished.get(linked(name, "parentID"), 0) < end:
            raise Violation(IN_ORDER, f"the parent of {name} finished before it")


def _call(event: Event) -> str:
    return f"{event.subject}/{event.body.node_id}"


def _turn(event: Event) -> tuple[str, int]:
    return event.subject, event.body.turn
