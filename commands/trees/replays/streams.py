"""Reading and writing a replay's stream, and finding the replay that a tree or a job works for."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import known_tree
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log.events import Body
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import node
from tasktrail.domain.trees.replays.events import TurnPlanned
from tasktrail.domain.trees.replays.replay import Replay, plan_version, stream
from tasktrail.domain.trees.tree import Tree


def known_replay(unit: Unit, tree: Tree) -> Replay:
    found = unit.find(stream(tree.id), Replay)
    assert found, f"tree {tree.id} is a replay, but that is not in the log"
    return found


def replay_above(unit: Unit, tree: Tree | None) -> Replay | None:
    """The replay that this tree is, or else the one whose live tool has made it, at any depth."""
    while tree and tree.parent_job_id:
        tree = tree_of_job(unit, unit.known_job(tree.parent_job_id))
    return known_replay(unit, tree) if tree and tree.replay_of else None


def tree_of_job(unit: Unit, job: Job) -> Tree | None:
    place = node.called_at(unit.known_job(job.root_id).origin)
    return known_tree(unit, place[0]) if place else None


def planned_turn(unit: Unit, replay: Replay, turn: int) -> TurnPlanned:
    return unit.event(stream(replay.tree_id), plan_version(turn)).body_as(TurnPlanned)


def record_in_replay(
    unit: Unit, tree: Tree, body: Body, restriction: Restriction | None = None
) -> None:
    unit.emit(stream(tree.id), body, tree.owner, tree.tags, restriction=restriction)
